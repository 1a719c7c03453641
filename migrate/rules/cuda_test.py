"""Rewrites a test for CUDA to cover Gaudi, if the code that it guards should run there.

The test stays if that code still needs CUDA, or does nothing on Gaudi anyway. It also stays in a
file with DataParallel, where it may be asking whether the model is wrapped, and changing only some
such tests would break the program.
"""

import ast
from collections.abc import Iterator

from migrate._analyses import cuda
from migrate._analyses import cuda_tests as tests
from migrate._analyses.devices import KIT_DEVICE, device_argument, tests_for_cuda
from migrate._analyses.harmless import guards_only_harmless, is_print
from migrate._analyses.leftovers import enclosing_test, leftover, suspects
from migrate._analyses.syntax import receiver, string
from migrate._cell import Cell, Edit, Note
from migrate._program import Program
from migrate._registry import Stage, rule

_MESSAGE = "the test now covers Gaudi"
_NEEDS_NO_BRACKETS = (ast.stmt, ast.BoolOp, ast.IfExp, ast.keyword, ast.Call, ast.Dict)


@rule("cuda-test", on=Stage.TESTS)
def cuda_test(program: Program) -> Iterator[Note]:
    found = [enclosing_test(n, program) for n in suspects(program) if _may_test(n, program)]
    for test in reversed(dict.fromkeys(found)):  # inner tests first: the outer ones depend on them
        if test is not None and _should_rewrite(test, program):
            yield from _rewrite(test, program.cell_of[test])


def _may_test(node: ast.AST, program: Program) -> bool:
    return not isinstance(node, ast.Call) and leftover(node, program) is not None


def _should_rewrite(test: ast.AST, program: Program) -> bool:
    if guards_only_harmless(test, program):
        return False
    if isinstance(program.parent(test), ast.Lambda):
        return False  # an entry in a table of devices, which is about CUDA itself
    branch = tests.branching(test, program)
    condition = tests.whole_condition(test, program)
    if cuda.may_use_data_parallel(program) and not _is_only_printed(condition, program):
        return False
    inside = list(ast.walk(branch or condition))
    own = set(ast.walk(condition))
    for node in inside:
        if leftover(node, program) and not (node in own and enclosing_test(node, program)):
            return False
    if branch is None or tests_for_cuda(test, program):
        return True
    # What "this device is CUDA" implies is known only from what the branches do.
    cell = program.cell_of[test]
    return any(
        receiver(node, "to") or (isinstance(node, ast.expr) and cuda.is_rewritten(node, cell))
        for node in inside
        if node not in own
    ) or _only_reports(branch)


def _is_only_printed(condition: ast.AST, program: Program) -> bool:
    parent = program.parent(condition)
    return is_print(parent) or isinstance(parent, ast.FormattedValue)


def _only_reports(branch: ast.If | ast.IfExp) -> bool:
    if isinstance(branch, ast.IfExp):
        arms = (branch.body, branch.orelse)
        return all(isinstance(arm, (ast.Constant, ast.Dict)) for arm in arms)
    return all(
        isinstance(statement, ast.Raise) or is_print(getattr(statement, "value", None))
        for statement in branch.body + branch.orelse
    )


def _rewrite(test: ast.AST, cell: Cell) -> list[Edit]:
    program = cell.program
    portable = program.options.portable
    if tensor := tests.tested_tensor(test, program):
        if "cuda" in (text := ast.unparse(tensor)) or not isinstance(
            tensor, (ast.Name, ast.Attribute, ast.Subscript, ast.Call)
        ):
            return []
        check = '!= "cpu"' if portable else '== "hpu"'
        return _comparison(test, cell, f"{text}.device.type {check}")
    if named := tests.compared_cuda(test, program):
        return _either_device(test, named, cell) if portable else _gaudi_instead(named, cell)
    if portable:
        return _comparison(test, cell, f'{KIT_DEVICE}.type != "cpu"')
    torch = cuda.torch_name(getattr(test, "left", test), program)
    return cuda.rewrite(test, cell, f"{torch}.hpu.is_available()", _MESSAGE)


def _comparison(test: ast.AST, cell: Cell, text: str) -> list[Edit]:
    parent = cell.parents[test]
    is_negated = isinstance(parent, ast.UnaryOp)
    bare = isinstance(parent, _NEEDS_NO_BRACKETS) and not is_negated
    return cuda.rewrite(test, cell, text if bare else f"({text})", _MESSAGE)


def _gaudi_instead(named: ast.expr, cell: Cell) -> list[Edit]:
    text = "'hpu'" if "'" in cell.text(named) else '"hpu"'
    if isinstance(named, ast.Call) and device_argument(named, cell.program) is not named:
        text = f"{ast.unparse(named.func)}({text})"
    return cuda.rewrite(named, cell, text, _MESSAGE)


def _either_device(test: ast.AST, named: ast.expr, cell: Cell) -> list[Edit]:
    if string(device_argument(named, cell.program)) != "cuda":
        return []
    both = '("cuda", "hpu")'
    if isinstance(named, ast.Call):
        both = '({0}("cuda"), {0}("hpu"))'.format(ast.unparse(named.func))
    if not isinstance(test, ast.Compare):
        return cuda.rewrite(named, cell, both, _MESSAGE)
    other = test.comparators[0] if named is test.left else test.left
    if not isinstance(other, (ast.Name, ast.Attribute, ast.Subscript, ast.Call)):
        return []
    device, negated = ast.unparse(other), isinstance(test.ops[0], (ast.NotEq, ast.NotIn))
    if isinstance(test.ops[0], (ast.Eq, ast.NotEq)):
        return cuda.rewrite(
            test, cell, f"{device} {'not in' if negated else 'in'} {both}", _MESSAGE
        )
    if isinstance(other, ast.Name) and other.id.endswith("s"):
        return []  # a list of devices, and not one device's name
    text = f"{'not ' if negated else ''}{device}.startswith({both})"
    return cuda.rewrite(test, cell, text, _MESSAGE)
