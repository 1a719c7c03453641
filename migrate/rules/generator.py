"""Warns about a `torch.Generator` on the card.

Up to release 1.21 a card has no generators of its own, and its operators accept the CPU's.
Switching to one is not a safe rewrite, because CUDA refuses it and later releases need no edit.
"""

import ast
from collections.abc import Iterator

from migrate._analyses import devices
from migrate._analyses.syntax import is_literal, keyword, last_name, string
from migrate._cell import Note
from migrate._program import Program
from migrate._registry import Stage, rule


@rule("generator", on=Stage.REVIEW)
def generator(program: Program) -> Iterator[Note]:
    made = [found for found in program.find(ast.Call) if _may_leave_the_cpu(found[0], program)]
    if not made or not devices.targets_gaudi(program):
        return
    for call, cell in made:
        yield cell.note(
            call,
            "a generator on hpu needs Gaudi release 1.22 or later; before that it raises an "
            "error, or on 1.20 and 1.21 may be the card's shared generator. On those releases "
            "use torch.Generator() with no device, which the card's operators accept",
        )


def _may_leave_the_cpu(call: ast.Call, program: Program) -> bool:
    """Whether this makes a generator on a device that is not plainly the CPU."""
    if last_name(call.func) != "Generator" or program.resolve(call.func) != "torch.Generator":
        return False
    given = call.args[0] if call.args else keyword(call, "device")
    if given is None or is_literal(given, None):
        return False
    return string(devices.device_argument(given, program)) != "cpu"
