"""`hl-smi` is Gaudi's `nvidia-smi`. Only a plain call is rewritten: the options differ."""

from collections.abc import Iterator

from migrate._analyses.shell import PLAIN_NVIDIA_SMI, TRY_HL_SMI
from migrate._cell import Edit, Note
from migrate._program import Program
from migrate._registry import Stage, rule


# The set-up lines go above the first edit. This runs later, to keep them below an install cell.
@rule("card-monitor", on=Stage.REVIEW)
def card_monitor(program: Program) -> Iterator[Note]:
    for cell in program.cells:
        for magic in cell.magics:
            if (found := PLAIN_NVIDIA_SMI.fullmatch(magic.text)) and not found["either"]:
                start, end = (magic.start + offset for offset in found.span("call"))
                text = TRY_HL_SMI + found["call"] if program.options.portable else "hl-smi"
                yield Edit(cell, start, "hl-smi lists Gaudi cards", end, text)
