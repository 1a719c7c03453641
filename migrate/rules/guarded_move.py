"""In `if a.is_cuda: b = b.cuda()`, the move becomes `b.to(a.device)`."""

import ast
from collections.abc import Iterator

from migrate._analyses.cuda_tests import guarding_tensor
from migrate._analyses.syntax import receiver
from migrate._cell import Cell, Edit, Note
from migrate._registry import rule


@rule("guarded-move", on=ast.Call)
def guarded_move(call: ast.Call, cell: Cell) -> Iterator[Note]:
    if not receiver(call, "cuda") or call.args or call.keywords:
        return
    start, end = cell.span(call.func)[1] - len("cuda"), cell.span(call)[1]
    if (tensor := guarding_tensor(call, cell.program)) and "#" not in cell.source[start:end]:
        yield Edit(
            cell, start, f"now moves to where {tensor.id} is", end, f"to({tensor.id}.device)"
        )
