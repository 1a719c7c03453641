"""Gaudi's mixed precision is bfloat16, which has float32's range and so needs no loss scaling."""

import ast
from collections.abc import Iterator

from migrate._analyses import cuda
from migrate._analyses.devices import is_cuda_string
from migrate._analyses.syntax import is_literal, keyword
from migrate._cell import Cell, Edit, Note
from migrate._program import Program
from migrate._registry import rule

_CUDA_AUTOCASTS = ("torch.cuda.amp.autocast", "torch.cuda.amp.autocast_mode.autocast")
_SCALERS = ("torch.cuda.amp.GradScaler", "torch.cuda.amp.grad_scaler.GradScaler")
_BFLOAT = "autocast now uses bfloat16, which Gaudi favours"
_HALF_PRECISION = ("torch.float16", "torch.half", "torch.bfloat16")


@rule("mixed-precision", on=ast.Call)
def mixed_precision(call: ast.Call, cell: Cell) -> Iterator[Note]:
    program = cell.program
    dotted = program.resolve(call.func)
    if edits := _new_autocast(call, dotted, program):
        yield from edits
    elif dotted in (*_SCALERS, "torch.amp.GradScaler") and _all_is_bfloat16(program):
        torch = cuda.torch_name(call, program)
        is_off = is_literal(keyword(call, "enabled"), False)
        if torch and not (is_off and not call.args):
            text = f"{torch}.amp.GradScaler(enabled=False)"
            yield from cuda.rewrite(call, cell, text, "the scaler is off: bfloat16 needs none")


def _arguments(call: ast.Call, dotted: str) -> dict[str | None, ast.expr]:
    names = (
        ["enabled", "dtype"] if dotted in _CUDA_AUTOCASTS else ["device_type", "dtype", "enabled"]
    )
    given: dict[str | None, ast.expr] = dict(zip([*names, "more"], call.args, strict=False))
    return given | {named.arg: named.value for named in call.keywords}


def _new_autocast(call: ast.Call, dotted: str, program: Program) -> list[Edit]:
    if dotted not in (*_CUDA_AUTOCASTS, *cuda.AUTOCASTS):
        return []
    given = _arguments(call, dotted)
    if dotted in cuda.AUTOCASTS:
        device = given.pop("device_type", None)
        if not is_cuda_string(device.body if isinstance(device, ast.IfExp) else device):
            return []
    dtype, enabled = given.pop("dtype", None), given.pop("enabled", None)
    if given or (dtype and program.resolve(dtype) not in _HALF_PRECISION):
        return []
    if any(isinstance(argument, ast.Starred) for argument in call.args):
        return []
    cell = program.cell_of[call]
    if "#" in cell.text(call):
        return []
    if program.options.portable:
        head, comma = "gdl_kit.device.autocast(", ""
    else:
        torch = cuda.torch_name(call, program)
        head, comma = f'{torch}.autocast("hpu", dtype={torch}.bfloat16', ", "
    if enabled is None:
        return [cell.replace(call, head + ")", _BFLOAT)]
    # The switch stays in place, since it may hold a test for CUDA that another rule rewrites.
    (start, end), (first, last) = cell.span(call), cell.span(enabled)
    edits = [Edit(cell, start, _BFLOAT, first, f"{head}{comma}enabled=")]
    return edits if end - last == 1 else [*edits, Edit(cell, last, _BFLOAT, end, ")")]


def _all_is_bfloat16(program: Program) -> bool:
    for call, _ in program.find(ast.Call):
        dotted = program.resolve(call.func)
        if dotted in (*_CUDA_AUTOCASTS, *cuda.AUTOCASTS) and not _new_autocast(
            call, dotted, program
        ):
            dtype = _arguments(call, dotted).get("dtype")
            # With no dtype, Gaudi takes bfloat16 and CUDA float16.
            if dtype is None and program.options.portable:
                return False
            if dtype is not None and program.resolve(dtype) != "torch.bfloat16":
                return False
    return True
