"""Gaudi reads its mode once, as torch loads, and up to release 1.20 the default is lazy mode."""

from collections.abc import Iterator

from migrate._analyses import setup
from migrate._analyses.devices import targets_gaudi
from migrate._cell import Note
from migrate._program import Program
from migrate._registry import Stage, rule


@rule("eager-mode", on=Stage.MODE)
def eager_mode(program: Program) -> Iterator[Note]:
    settings = list(setup.mode_settings(program))
    others = [(cell, start) for cell, start, value in settings if value != "0"]
    if others and targets_gaudi(program):
        for cell, start in others:
            yield Note(
                cell,
                start,
                f"this may select lazy mode, which needs mark_step() calls and cannot compile; "
                f'set {setup.MODE} to "0" before torch is imported',
            )
    if others or not setup.needs_manual_setup(program):
        return
    anchor, cell = setup.first_use(program)
    place = (cell.number or 0, cell.span(anchor)[0])
    if not any((where.number or 0, start) < place for where, start, _ in settings):
        lines = [] if setup.is_imported_above("os", anchor, program) else ["import os"]
        lines.append(f'os.environ["{setup.MODE}"] = "0"  # eager mode; set before torch loads')
        yield cell.insert_before(anchor, lines, "selects eager mode before torch loads")
