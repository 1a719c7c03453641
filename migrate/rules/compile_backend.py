"""Gaudi does not support inductor, the back end that a bare `torch.compile` uses."""

import ast
from collections.abc import Iterator

from migrate._analyses.devices import changed_device, targets_gaudi
from migrate._analyses.syntax import keyword, last_name, receiver, string
from migrate._analyses.training import file_obstacle
from migrate._cell import Cell, Edit, Note
from migrate._program import Program
from migrate._registry import Stage, rule

_BACKEND = 'backend="hpu_backend"'
_MESSAGE = "compiles with hpu_backend on Gaudi"
_NEUTRAL = {"dynamic", "fullgraph", "disable"}


@rule("compile-backend", on=Stage.COMPILE)
def compile_backend(program: Program) -> Iterator[Note]:
    uses = [
        (node, cell)
        for kind in (ast.Attribute, ast.Name)
        for node, cell in program.find(kind)
        if last_name(node) == "compile" and _is_torch_compile(node, program)
    ]
    if not uses or not targets_gaudi(program):
        return
    for node, cell in uses:
        parent = cell.parents[node]
        call = parent if isinstance(parent, ast.Call) and parent.func is node else None
        if call and string(keyword(call, "backend")) in ("hpu_backend", "eager", "aot_eager"):
            continue
        edit = _edit(node, call, cell) if call and program.options.compile != "never" else None
        yield edit or cell.note(
            node, f"on Gaudi, compile with {_BACKEND} and no inductor options, or not at all"
        )
        if edit and (obstacle := file_obstacle(program)):
            yield cell.note(node, f"try this without compiling first: {obstacle}")


def _is_torch_compile(node: ast.AST, program: Program) -> bool:
    if dotted := program.resolve(node):
        return dotted in ("torch.compile", "torch_geometric.compile")
    call = program.parent(node)  # Module.compile, unlike Keras's, takes only these keywords
    return (
        isinstance(call, ast.Call)
        and bool(receiver(call, "compile"))
        and not call.args
        and all(given.arg in {*_NEUTRAL, "backend", "mode", "options"} for given in call.keywords)
    )


def _edit(function: ast.AST, call: ast.Call, cell: Cell) -> Edit | None:
    program = cell.program
    if call in cell.enclosing_fstring or any(k.arg not in _NEUTRAL for k in call.keywords):
        return None
    if program.options.portable:
        if call.args and changed_device(program):  # so gdl_kit is imported
            return cell.replace(function, "gdl_kit.device.compile", _MESSAGE)
        return None
    given = [*call.args, *call.keywords]
    if not given:
        end = cell.span(call)[1] - 1
        return Edit(cell, end, _MESSAGE, end, _BACKEND)
    end = max(cell.span(argument)[1] for argument in given)
    if cell.source[end : cell.span(call)[1]].count(")") > 1:  # the last argument is in brackets
        return None
    return Edit(cell, end, _MESSAGE, end, f", {_BACKEND}")
