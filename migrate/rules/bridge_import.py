"""Importing Intel's bridge registers the hpu device. It goes after torch and before PyG."""

import ast
from collections.abc import Iterator

from migrate._analyses import setup
from migrate._cell import Note
from migrate._program import Program
from migrate._registry import Stage, rule

BRIDGE = "habana_frameworks.torch.core"


@rule("bridge-import", on=Stage.IMPORTS)
def bridge_import(program: Program) -> Iterator[Note]:
    if not setup.needs_manual_setup(program):
        return
    anchor, cell = setup.first_use(program)
    packages = {name.partition(".")[0] for name in setup.imported_modules(anchor)}
    after = packages - setup.TORCH_FREE == {"torch"} and cell.has_own_lines(anchor)
    lines = [] if BRIDGE in program.imports else [f"import {BRIDGE} as htcore"]
    if (lines and not after) or _edits_need_torch(program):
        lines.insert(0, "import torch")
    if lines:
        insert = cell.insert_after if after else cell.insert_before
        yield insert(anchor, lines, "loads Gaudi's bridge, which registers the hpu device")


def _edits_need_torch(program: Program) -> bool:
    """Whether an edit says `torch.` above any statement that binds that name."""
    for statement, cell in program.statements():
        if setup.imports_plainly(statement, "torch"):
            return False
        start, end = cell.span(statement)
        if any(start <= edit.start < end and edit.text.startswith("torch.") for edit in cell.edits):
            return not any(
                isinstance(node, ast.stmt) and setup.imports_plainly(node, "torch")
                for node in ast.walk(statement)
            )
    return False
