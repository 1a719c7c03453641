"""PyG's `device("auto")` tries CUDA, MPS and XPU, and never Gaudi."""

import ast
from collections.abc import Iterator

from migrate._analyses.devices import KIT_DEVICE, describe
from migrate._analyses.syntax import string
from migrate._cell import Cell, Note
from migrate._registry import rule


@rule("auto-device", on=ast.Call)
def auto_device(call: ast.Call, cell: Cell) -> Iterator[Note]:
    program = cell.program
    asks_for_auto = len(call.args) == 1 and string(call.args[0]) == "auto"
    if asks_for_auto and program.resolve(call.func) == "torch_geometric.device":
        text = KIT_DEVICE if program.options.portable else 'torch.device("hpu")'
        yield cell.replace(call, text, f"the device is now {describe(program)}")
