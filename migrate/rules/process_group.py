"""NCCL becomes HCCL, together with its import and with one card for each process.

Read from the 1.19 bridge: importing the module picks the card from torchrun's or MPI's variables,
and `initialize_distributed_hpu` does so for a process that was spawned.
"""

import ast
import re
from collections.abc import Iterator

from migrate._analyses import distributed
from migrate._analyses.devices import KIT_DEVICE, device_string
from migrate._analyses.syntax import is_literal, keyword, string
from migrate._cell import Cell, Note
from migrate._program import Program
from migrate._registry import rule

_MODULE = "habana_frameworks.torch.distributed.hccl"
_SEVERAL_NODES = re.compile(r"local_\w*rank|node_rank|nnodes", re.I)
_ANY_BACKEND = f'{{"hpu": "hccl", "cuda": "nccl"}}.get({KIT_DEVICE}.type, "gloo")'


@rule("process-group", on=ast.Call)
def process_group(call: ast.Call, cell: Cell) -> Iterator[Note]:
    program = cell.program
    if statement := distributed.movable_statement(call, program):
        portable = program.options.portable
        if not portable:  # otherwise gdl_kit.setup() loads it with the bridge
            yield cell.insert_before(statement, _setup(call, program), "gives each process a card")
        for name in distributed.backend_names(call):
            if string(name) == "nccl":
                text = (
                    _ANY_BACKEND if portable else device_string(cell, name).replace("hpu", "hccl")
                )
                yield cell.replace(name, text, "Gaudi's collectives use hccl")
    elif call.keywords and program.resolve(call.func).endswith(".DistributedDataParallel"):
        for given in call.keywords:
            is_set = not is_literal(given.value, None)
            names_card = given.arg in ("device_ids", "output_device") and is_set
            if names_card and distributed.has_card_per_process(program):
                yield cell.replace(
                    given.value, "None", "the model is already on this process's card"
                )


def _setup(call: ast.Call, program: Program) -> list[str]:
    rank, size = keyword(call, "rank"), keyword(call, "world_size")
    # Only on one machine is a process's rank also the number of its card.
    one_node = not any(_SEVERAL_NODES.search(cell.source) for cell in program.cells)
    is_spawned = distributed.calls(program, "spawn", "Process")
    if isinstance(rank, ast.Name) and size and one_node and is_spawned:
        own, world = ast.unparse(rank), ast.unparse(size)
        return [
            f"from {_MODULE} import initialize_distributed_hpu",
            f"initialize_distributed_hpu(world_size={world}, rank={own}, local_rank={own})",
        ]
    return [f"import {_MODULE}"]
