"""Warns about every use of CUDA that no other rule rewrote."""

import ast
import re
from collections.abc import Iterator

from migrate._analyses.leftovers import VISIBLE, leftover, suspects
from migrate._analyses.shell import PLAIN_NVIDIA_SMI
from migrate._cell import Note
from migrate._program import Program
from migrate._registry import Stage, rule

_IN_MAGICS = {
    r"nvidia-smi": "use hl-smi, whose options and output differ",
    r"\bnvcc\b": "Gaudi has no CUDA compiler; remove it",
    r"CUDA_VISIBLE_DEVICES": VISIBLE,
    r"\bcuda\b|\bnccl\b": "this text is not rewritten; change it by hand, or migrate what it runs",
}


@rule("cuda-left", on=Stage.REVIEW)
def cuda_left(program: Program) -> Iterator[Note]:
    for node in suspects(program):
        if problem := leftover(node, program):
            cell = program.cell_of[node]
            start, end = cell.span(node)
            yield Note(cell, end - 1 if isinstance(node, ast.Attribute) else start, problem)
    for cell in program.cells:
        for magic in cell.magics:
            if PLAIN_NVIDIA_SMI.fullmatch(magic.text):
                continue
            for pattern, advice in _IN_MAGICS.items():
                for found in re.finditer(pattern, magic.text):
                    start = magic.start + found.start()
                    if not any(edit.start <= start < edit.end for edit in cell.edits):
                        yield Note(cell, start, f"{found[0]}: {advice}")
