"""Replaces CUDA's tensor types with `.to()`.

`torch.hpu.FloatTensor(2, 3)` is no substitute, since it reads its arguments as data, not as a
shape.
"""

import ast
from collections.abc import Iterator

from migrate._analyses import cuda
from migrate._analyses.syntax import last_name, receiver, string
from migrate._cell import Cell, Edit, Note
from migrate._program import Program
from migrate._registry import rule

_DTYPES = {
    f"torch.cuda.{kind}Tensor": dtype
    for kind, dtype in {
        "Float": "float32",
        "Double": "float64",
        "Half": "float16",
        "BFloat16": "bfloat16",
        "Long": "int64",
        "Int": "int32",
        "Short": "int16",
        "Char": "int8",
        "Byte": "uint8",
        "Bool": "bool",
    }.items()
}
_MESSAGE = "the CUDA tensor type is now a dtype and a device"


@rule("tensor-type", on=ast.Call)
def tensor_type(call: ast.Call, cell: Cell) -> Iterator[Note]:
    program = cell.program
    dotted = program.resolve(call.func)
    takes_type = receiver(call, "type") or dotted == "torch.set_default_tensor_type"
    kind = dotted
    if takes_type and len(call.args) == 1:
        kind = string(call.args[0]) or program.resolve(call.args[0])
    if kind not in _DTYPES or call.keywords or "#" in cell.text(call):
        return
    torch, device = cuda.torch_name(call, program), cuda.new_device(program)
    end = cell.span(call)[1]
    if torch is None:
        return
    if kind == dotted:
        if any(receiver(argument, "cuda", "to") for argument in call.args):
            return  # the CPU's constructor refuses a tensor from the device
        yield cell.replace(call.func, kind.replace("torch.cuda", torch), _MESSAGE)
        yield Edit(cell, end - 1, _MESSAGE, end, f").to({device})")
    elif receiver(call, "type"):
        start = cell.span(call.func)[1] - len("type")
        yield Edit(cell, start, _MESSAGE, end, f"to({device}, {torch}.{_DTYPES[kind]})")
    elif _DTYPES[kind] == "float32" and not _builds_default_type(program):
        yield cell.replace(call, f"{torch}.set_default_device({device})", _MESSAGE)


def _builds_default_type(program: Program) -> bool:
    """`torch.Tensor(...)` follows the default type, but not the default device."""
    return any(last_name(call.func) == "Tensor" for call, _ in program.find(ast.Call))
