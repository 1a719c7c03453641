"""Recognises tests for CUDA, and finds the code that each one guards."""

import ast
import re
from functools import lru_cache

from migrate._analyses.devices import device_argument, is_cuda_string, tests_for_cuda
from migrate._analyses.syntax import last_name, receiver, string
from migrate._program import Program

_SETTINGS = re.compile(r"self|cls|_?(args?|opts?|options|cfg|conf|config|h?params|flags)", re.I)
_GRAPHS = re.compile(r"(\w+_)?(data|batch|graph)|g")  # PyG's Data has .is_cuda but no .device
_DEVICE = re.compile(r"device|\bdev\b|\.type$", re.I)


def is_own_flag(node: ast.Attribute, program: Program) -> bool:
    """Whether `.is_cuda` is the user's setting, and not a tensor's property."""
    owner = node.value
    return bool(_SETTINGS.fullmatch(last_name(owner))) or ast.unparse(
        owner
    ) in _objects_with_own_flag(program)


@lru_cache(maxsize=1)
def _objects_with_own_flag(program: Program) -> set[str]:
    return {
        ast.unparse(node.value)
        for node, _ in program.find(ast.Attribute)
        if node.attr == "is_cuda" and isinstance(node.ctx, ast.Store)
    }


def tested_tensor(node: ast.AST, program: Program) -> ast.expr | None:
    """`x` for `x.is_cuda`, if `x` can be taken for a tensor."""
    if not isinstance(node, ast.Attribute) or node.attr != "is_cuda" or is_own_flag(node, program):
        return None
    is_called = getattr(program.parent(node), "func", None) is node
    is_graph = isinstance(node.value, ast.Name) and _GRAPHS.fullmatch(node.value.id)
    return None if is_called or is_graph else node.value


def compared_cuda(node: ast.AST, program: Program) -> ast.expr | None:
    """The CUDA side of `d == "cuda"`, `"cuda" in d` or `d.startswith("cuda")`, for a device `d`."""
    if isinstance(node, ast.Call) and (other := receiver(node, "startswith")) and node.args:
        cuda = node.args[0]
        return cuda if string(cuda) == "cuda" and _DEVICE.search(ast.unparse(other)) else None
    if not isinstance(node, ast.Compare) or len(node.ops) != 1:
        return None
    sides = [(node.left, node.comparators[0])]
    if isinstance(node.ops[0], (ast.Eq, ast.NotEq)):
        sides.append((node.comparators[0], node.left))
    elif not isinstance(node.ops[0], (ast.In, ast.NotIn)) or string(node.left) != "cuda":
        return None
    for cuda, device in sides:
        named = device_argument(cuda, program)
        if is_cuda_string(named) and (named is not cuda or _DEVICE.search(ast.unparse(device))):
            return cuda
    return None


def is_test(node: ast.AST, program: Program) -> bool:
    return bool(
        tested_tensor(node, program)
        or compared_cuda(node, program)
        or tests_for_cuda(node, program)
    )


def whole_condition(test: ast.AST, program: Program) -> ast.AST:
    """The test with the `and`, `or` and `not` around it."""
    parent = program.parent(test)
    while isinstance(parent, ast.BoolOp) or (
        isinstance(parent, ast.UnaryOp) and isinstance(parent.op, ast.Not)
    ):
        test, parent = parent, program.parent(parent)
    return test


def branching(test: ast.AST, program: Program) -> ast.If | ast.IfExp | None:
    """The `if` that the test decides."""
    condition = whole_condition(test, program)
    parent = program.parent(condition)
    return parent if isinstance(parent, (ast.If, ast.IfExp)) and parent.test is condition else None


def guarding_tensor(move: ast.AST, program: Program) -> ast.Name | None:
    """`a` for a move directly under `if a.is_cuda`."""
    inner = move
    for outer in program.cell_of[move].ancestors(move):
        if isinstance(outer, (ast.If, ast.IfExp)):
            tensor = tested_tensor(outer.test, program)
            body = outer.body if isinstance(outer, ast.If) else [outer.body]
            if not isinstance(tensor, ast.Name) or inner not in body:
                return None
            rebound = any(
                isinstance(name, ast.Name)
                and name.id == tensor.id
                and isinstance(name.ctx, ast.Store)
                for name in ast.walk(outer)
            )
            return None if rebound else tensor
        inner = outer
    return None
