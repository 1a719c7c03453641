"""NumPy 1.24 removed `np.float` and similar aliases of Python's own types."""

import ast
from collections.abc import Iterator

from migrate._cell import Cell, Note
from migrate._registry import rule

_REMOVED = ("float", "int", "object", "str", "complex")  # NumPy 2 has a bool again


@rule("numpy-alias", on=ast.Attribute)
def numpy_alias(node: ast.Attribute, cell: Cell) -> Iterator[Note]:
    program, name = cell.program, node.attr
    if name not in _REMOVED or not isinstance(node.ctx, ast.Load):
        return
    if program.resolve(node) != f"numpy.{name}":
        return
    if any(program.bindings_in(scope, name) for scope in program.scopes(node)):  # type: ignore[arg-type]
        yield cell.note(node, f"NumPy removed np.{name}; use Python's own {name}")
    else:
        yield cell.replace(node, name, f"NumPy removed np.{name}, which was Python's {name}")
