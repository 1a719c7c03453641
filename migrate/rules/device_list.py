"""A list of allowed devices gains "hpu"; otherwise an option would refuse its own new default."""

import ast
from collections.abc import Iterator

from migrate._analyses.cuda import lists_hpu
from migrate._analyses.devices import is_for_another_framework
from migrate._analyses.syntax import string
from migrate._cell import Cell, Edit, Note
from migrate._registry import rule


@rule("device-list", on=(ast.List, ast.Tuple, ast.Set))
def device_list(node: ast.List | ast.Tuple | ast.Set, cell: Cell) -> Iterator[Note]:
    entry = next((part for part in node.elts if string(part) == "cuda"), None)
    if entry is None or lists_hpu(node) or is_for_another_framework(cell.program):
        return
    parent = cell.parents[node]
    is_choices = isinstance(parent, ast.keyword) and parent.arg == "choices"
    is_check = (
        isinstance(parent, ast.Compare)
        and isinstance(parent.ops[0], (ast.In, ast.NotIn))
        and any(string(part) == "cpu" for part in node.elts)
    )
    start, end = cell.span(entry)
    is_bracketed = cell.source[:start].rstrip().endswith("(") and start - 1 > cell.span(node)[0]
    if (is_choices or is_check) and not (is_bracketed and not isinstance(node, ast.Tuple)):
        text = ", " + cell.text(entry).replace("cuda", "hpu")
        yield Edit(cell, end, '"hpu" is now among the allowed devices', end, text)
