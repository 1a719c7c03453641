"""A string that names a CUDA device becomes the new device, and stays a string."""

import ast
from collections.abc import Iterator

from migrate._analyses import devices
from migrate._analyses.syntax import receiver
from migrate._cell import Cell, Note
from migrate._registry import rule


@rule("device-literal", on=(ast.Constant, ast.JoinedStr, ast.BinOp, ast.Call))
def device_literal(node: ast.expr, cell: Cell) -> Iterator[Note]:
    program = cell.program
    named = devices.device_argument(node, program)
    if not devices.is_cuda_string(named) or devices.is_for_another_framework(program):
        return
    parent = cell.parents[node]
    if isinstance(node, ast.Call) and named is not node:
        if _is_compared(node, cell):
            return
        text = devices.device_object(cell, node)
    elif not devices.is_used_as_device(node, program) or _is_compared(parent, cell):
        return
    elif program.options.portable and receiver(parent, "to"):
        text = devices.KIT_DEVICE
    else:
        text = devices.device_string(cell, node)
    if "#" not in cell.text(node):
        dropped = devices.DROPPED_INDEX if devices.has_index(node, program) else ""
        yield cell.replace(node, text, f"the device is now {devices.describe(program)}{dropped}")


def _is_compared(call: ast.AST, cell: Cell) -> bool:
    """Whether this `torch.device(...)` is compared, which the rule cuda-test deals with."""
    return (
        isinstance(call, ast.Call)
        and cell.program.resolve(call.func) == "torch.device"
        and isinstance(cell.parents[call], ast.Compare)
    )
