"""CUDA code that runs on Gaudi and does nothing there, so that it can stay."""

import ast
import re

from migrate._analyses.cuda import is_seeded_anyway
from migrate._analyses.cuda_tests import branching, is_test
from migrate._analyses.syntax import last_name, receiver, string, within
from migrate._program import Program

SEEDS = ("torch.cuda.manual_seed", "torch.cuda.manual_seed_all")
_CARDS = re.compile(r"\d+(, ?\d+)*")
_TUNING = re.compile(r"CUDA_(DEVICE_ORDER|LAUNCH_BLOCKING)|PYTORCH_CUDA_ALLOC_CONF")
_PRINTS = ("print", "debug", "info", "warn", "warning")


def why_harmless(node: ast.AST, program: Program) -> str | None:
    """The note for a name or a string that needs no change."""
    if text := string(node):
        return _environment(node, text, program) if "CUDA_" in text else None
    if not isinstance(node, (ast.Attribute, ast.Name)):
        return None
    dotted = program.resolve(node)
    if within(dotted, "torch.backends.cudnn", "torch.backends.cuda"):
        return (
            "cuDNN and TF32 flags have no effect on Gaudi, and do not make a run there repeatable"
        )
    if dotted == "torch.cuda.empty_cache":
        return "torch.cuda.empty_cache does nothing on Gaudi, and can stay"
    if dotted in SEEDS and is_seeded_anyway(program.parent(node), program):
        return "the CUDA seed can stay: torch.manual_seed seeds Gaudi too"
    if dotted == "torch.version.cuda" and _is_only_printed(node, program):
        return "torch.version.cuda prints None on Gaudi"
    return None


def guards_only_harmless(test: ast.AST, program: Program) -> bool:
    branch = branching(test, program) if is_test(test, program) else None
    return (
        isinstance(branch, ast.If)
        and not branch.orelse
        and all(_does_nothing(statement, program) for statement in branch.body)
    )


def is_print(node: ast.AST | None) -> bool:
    return isinstance(node, ast.Call) and last_name(node.func) in _PRINTS


def _does_nothing(statement: ast.stmt, program: Program) -> bool:
    if isinstance(statement, ast.Assign):
        return all(why_harmless(target, program) for target in statement.targets)
    call = statement.value if isinstance(statement, ast.Expr) else None
    return isinstance(call, ast.Call) and bool(why_harmless(call.func, program))


def _is_only_printed(node: ast.AST, program: Program) -> bool:
    parent = program.parent(node)
    while isinstance(parent, (ast.FormattedValue, ast.JoinedStr)) or receiver(parent, "format"):
        assert parent is not None
        parent = program.parent(parent)
    return is_print(parent)


def _environment(node: ast.AST, name: str, program: Program) -> str | None:
    target = program.parent(node)
    statement = program.parent(target) if isinstance(target, ast.Subscript) else None
    if not isinstance(statement, ast.Assign) or target not in statement.targets:
        return None
    if _TUNING.fullmatch(name):
        return f"{name} has no effect on Gaudi"
    if name == "CUDA_VISIBLE_DEVICES" and _CARDS.fullmatch(string(statement.value) or ""):
        return (
            f"Gaudi ignores {name} and takes a free card; to choose, set "
            "HABANA_VISIBLE_MODULES=N HLS_MODULE_ID=N to its module id"
        )
    return None
