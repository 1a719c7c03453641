"""Decides whether a file's process group can move from NCCL to HCCL."""

import ast
from functools import lru_cache

from migrate._analyses.syntax import keyword, last_name, string
from migrate._program import Program


def backend_names(call: ast.Call) -> list[ast.expr]:
    """The strings that `init_process_group` may get as its back end."""
    if last_name(call.func) != "init_process_group":
        return []
    given = call.args[0] if call.args else keyword(call, "backend")
    arms = [given.body, given.orelse] if isinstance(given, ast.IfExp) else [given]
    return [arm for arm in arms if arm and string(arm)]


def calls(program: Program, *names: str) -> bool:
    return any(last_name(call.func) in names for call, _ in program.find(ast.Call))


def movable_statement(call: ast.Call, program: Program) -> ast.stmt | None:
    """The statement that starts an NCCL group, if it can start an HCCL one in its place."""
    if not any(string(name) == "nccl" for name in backend_names(call)):
        return None
    statement = program.parent(call)
    if (
        not isinstance(statement, ast.Expr)
        or not program.cell_of[call].has_own_lines(statement)
        or any(given.arg in ("device_id", "pg_options", None) for given in call.keywords)
    ):
        return None
    # The kit's set-up opens a card before a spawned process knows its rank; and on CUDA its
    # device is the right one only after set_device.
    if program.options.portable and (
        calls(program, "spawn", "Process") or not calls(program, "set_device")
    ):
        return None
    return statement


@lru_cache(maxsize=1)
def has_card_per_process(program: Program) -> bool:
    return any(movable_statement(call, program) for call, _ in program.find(ast.Call))
