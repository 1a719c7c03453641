"""Small questions about syntax trees."""

import ast


def string(node: ast.AST | None) -> str | None:
    """The text of a string literal, or None for any other node."""
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else None


def is_literal(node: ast.AST | None, value: bool | None) -> bool:
    """Whether the node is this one of the constants True, False and None."""
    return isinstance(node, ast.Constant) and node.value is value


def last_name(node: ast.AST | None) -> str:
    """`x` for each of `x`, `a.x` and `a["x"]`."""
    if isinstance(node, ast.Name):
        return node.id
    if isinstance(node, ast.Attribute):
        return node.attr
    if isinstance(node, ast.Subscript):
        return string(node.slice) or ""
    return ""


def root(node: ast.AST) -> ast.AST:
    """`a` for `a.b[0].c`."""
    while isinstance(node, (ast.Attribute, ast.Subscript)):
        node = node.value
    return node


def receiver(node: ast.AST | None, *methods: str) -> ast.expr | None:
    """`x` if the node is `x.method(...)` for one of the methods."""
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
        return node.func.value if node.func.attr in methods else None
    return None


def keyword(call: ast.Call, name: str) -> ast.expr | None:
    return next((given.value for given in call.keywords if given.arg == name), None)


def within(dotted: str, *packages: str) -> bool:
    """Whether a dotted name is one of the packages, or something inside one."""
    return any(dotted == package or dotted.startswith(package + ".") for package in packages)
