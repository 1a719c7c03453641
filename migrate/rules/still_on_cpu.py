"""Warns about a file that trains on the CPU. It raises no error, and so would look migrated."""

from collections.abc import Iterator

from migrate._analyses.devices import targets_gaudi
from migrate._analyses.placement import forced_cpu, moves_something
from migrate._analyses.training import backward_call
from migrate._cell import Note
from migrate._program import Program
from migrate._registry import Stage, rule


@rule("still-on-cpu", on=Stage.REVIEW)
def still_on_cpu(program: Program) -> Iterator[Note]:
    backward = backward_call(program)
    if backward is None or "place" in program.edited_by:
        return
    cell = program.cell_of[backward]
    flag = "" if program.options.place else "migrate with --place, or "
    if forced := list(forced_cpu(program)):
        for constant in forced:
            yield program.cell_of[constant].note(
                constant, f"still runs on the CPU: this line forces it; {flag}change the line"
            )
    elif not moves_something(program):
        yield cell.note(
            backward,
            f"still runs on the CPU: it trains, but moves nothing to a device; {flag}add "
            "device = gdl_kit.setup() at the top, and .to(device) to the model and the data",
        )
    elif not targets_gaudi(program):
        yield cell.note(
            backward,
            "may still run on the CPU: nothing here chooses Gaudi; make sure that the device is "
            '"hpu", for example from gdl_kit.setup()',
        )
