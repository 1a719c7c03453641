"""PyG's `train_test_split_edges` makes a mask on the CPU, so its input must be there too."""

import ast
from collections.abc import Iterator

from migrate._analyses.devices import targets_gaudi
from migrate._analyses.placement import append_to
from migrate._analyses.syntax import last_name, receiver, string, within
from migrate._analyses.training import is_move
from migrate._cell import Note
from migrate._program import Program
from migrate._registry import Stage, rule


@rule("edge-split", on=Stage.RESULTS)
def edge_split(program: Program) -> Iterator[Note]:
    for call, cell in program.find(ast.Call):
        dotted = program.resolve(call.func)
        if not (within(dotted, "torch_geometric") and dotted.endswith(".train_test_split_edges")):
            continue
        data = call.args[0] if call.args else None
        if not isinstance(data, ast.Name) or not _is_moved(data, program):
            continue
        if not targets_gaudi(program):
            return
        # The function edits its argument, so a copy is the same only if the result replaces it.
        targets = getattr(program.parent(call), "targets", [])
        if [getattr(target, "id", None) for target in targets] == [data.id]:
            yield from append_to(data, ".clone().cpu()", "this split runs only on the CPU", cell)
            yield from append_to(
                call, f".to({data.id}.edge_index.device)", "moves the result back", cell
            )
        else:
            yield cell.note(call, f"this runs only on the CPU; split {data.id} before moving it")


def _is_moved(data: ast.Name, program: Program) -> bool:
    values = [binding.value for binding in program.bindings(data)]
    return any(
        last_name(call.func) == "ToDevice"
        or (
            is_move(call, program)
            and "cpu" not in map(string, call.args)
            and (call in values or getattr(receiver(call, "to", "cuda"), "id", None) == data.id)
        )
        for call, _ in program.find(ast.Call)
        if program.order[call] < program.order[data]
    )
