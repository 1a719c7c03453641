"""Replaces all of `"cuda" if available else "cpu"`, which would silently pick the CPU on Gaudi.

A choice that involves a user's option or a third device keeps its structure. The rules
device-literal and availability then rewrite its parts.
"""

import ast
from collections.abc import Iterator

from migrate._analyses import devices
from migrate._analyses.syntax import string
from migrate._cell import Cell, Note
from migrate._registry import rule


@rule("device-choice", on=(ast.IfExp, ast.Call))
def device_choice(node: ast.expr, cell: Cell) -> Iterator[Note]:
    program = cell.program
    choice = devices.device_argument(node, program)
    if not isinstance(choice, ast.IfExp) or "#" in cell.text(node):
        return
    test, gpu, cpu = choice.test, choice.body, choice.orelse
    if isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
        test, gpu, cpu = test.operand, cpu, gpu
    named = devices.device_argument(gpu, program)
    if not (
        devices.tests_for_cuda(test, program)
        and devices.is_cuda_string(named)
        and string(devices.device_argument(cpu, program)) == "cpu"
    ):
        return
    if isinstance(node, ast.Call):
        text = devices.device_object(cell, node)
    elif isinstance(gpu, ast.Call) and named is not gpu:
        text = devices.device_object(cell, gpu)
    elif devices.is_used_as_device(node, program):
        text = devices.device_string(cell, gpu)
    else:
        return
    dropped = devices.DROPPED_INDEX if devices.has_index(gpu, program) else ""
    yield cell.replace(node, text, f"the device is now {devices.describe(program)}{dropped}")
