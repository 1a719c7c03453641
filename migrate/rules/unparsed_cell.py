"""Warns about a cell that does not parse, which is left unchanged."""

from collections.abc import Iterator

from migrate._cell import Note
from migrate._program import Program
from migrate._registry import Stage, rule


@rule("unparsed-cell", on=Stage.REVIEW)
def unparsed_cell(program: Program) -> Iterator[Note]:
    for cell in program.cells:
        if cell.error:
            mention = ", and it mentions CUDA" if "cuda" in cell.source.lower() else ""
            yield Note(
                cell,
                cell.line_start(cell.error.lineno or 1),
                f"this cell is unchanged because it does not parse ({cell.error.msg}){mention}; "
                "fix it and migrate again",
            )
