"""Notes each use of CUDA that does nothing on Gaudi and can stay. cuDNN's flags share a note."""

import ast
from collections.abc import Iterator

from migrate._analyses.cuda import is_rewritten
from migrate._analyses.harmless import guards_only_harmless, why_harmless
from migrate._analyses.leftovers import suspects
from migrate._cell import Note
from migrate._program import Program
from migrate._registry import Stage, rule


@rule("cuda-harmless", on=Stage.REVIEW, advisory=True)
def cuda_harmless(program: Program) -> Iterator[Note]:
    noted_cudnn = False
    for node in suspects(program):
        cell = program.cell_of[node]
        is_assigned = isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)
        if is_assigned or is_rewritten(node, cell):
            continue
        if why := why_harmless(node, program):
            is_cudnn = program.resolve(node).startswith("torch.backends")
            if not (is_cudnn and noted_cudnn):
                yield cell.note(node, why)
            noted_cudnn |= is_cudnn
        elif any(guards_only_harmless(test, program) for test in (node, cell.parents[node])):
            yield cell.note(node, "this is false on Gaudi, and guards nothing that Gaudi needs")
