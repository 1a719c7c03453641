"""The result of migrating one file, and the ways to show and save it."""

import difflib
import io
import os
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from migrate._errors import MigrateError
from migrate._side_by_side import SideBySide
from migrate._terminal import printable
from migrate._writing import default_output, write_safely

Status = Literal["done", "needs-a-look", "untouched", "failed"]


@dataclass(frozen=True)
class Finding:
    """A change or a warning. `cell` and `line` count from 1 and refer to the original."""

    rule: str
    cell: int | None
    line: int | None
    message: str

    def __str__(self) -> str:
        place = [f"{unit} {n}" for unit, n in (("cell", self.cell), ("line", self.line)) if n]
        return printable(f"{', '.join(place)} [{self.rule}] {self.message}".lstrip())


@dataclass(frozen=True, repr=False)
class Result:
    """One migrated file, in memory. Printing it lists the changes and warnings."""

    path: Path | None
    status: Status
    changes: tuple[Finding, ...] = ()
    warnings: tuple[Finding, ...] = ()
    text: str = ""
    _encoding: str = "utf-8"
    _rewritten: dict[int | None, tuple[str, str]] = field(default_factory=dict)

    def __repr__(self) -> str:
        lines = [printable(f"{self.path or '<source>'}: {self.status}")]
        lines += [f"  changed  {change}" for change in self.changes]
        lines += [f"  warning  {warning}" for warning in self.warnings]
        return "\n".join(lines)

    def diff(self, context: int = 3) -> str:
        """A unified diff of the code; for a notebook, cell by cell and without its outputs."""
        lines: list[str] = []
        for number, (old, new) in self._rewritten.items():
            name = printable(f"{self.path or '<source>'}{f' (cell {number})' if number else ''}")
            lines += difflib.unified_diff(_lines(old), _lines(new), name, name, n=context)
        is_script = self.path is not None and None in self._rewritten
        last = "\n\\ No newline at end of file\n" if is_script else "\n"  # as `patch` expects
        ends = {"\n": "", "\r": "\n"}
        return "".join(line + ends.get(line[-1], last) for line in lines)

    def side_by_side(self, context: int = 3) -> SideBySide:
        """The diff in two columns, then the warnings. End a Jupyter cell with it to see it."""
        cells = {n: (_lines(old), _lines(new)) for n, (old, new) in self._rewritten.items()}
        return SideBySide(self, cells, context)

    def write(self, output: str | os.PathLike[str] | None = None) -> Path:
        """Save to `output`, by default `NAME.hpu.EXT` beside the original, and return that path.

        A different file that is already there is kept as `.bak`, with a line on stderr to say so.
        """
        if output is not None:
            target = Path(output)
        elif self.path is not None:
            target = default_output(self.path)
        else:
            raise MigrateError("this result came from a string, so write() needs a path")
        if backup := write_safely(target, self._encoded(), like=self.path):
            print(printable(f"kept the previous {target} as {backup}"), file=sys.stderr)
        return target

    def _encoded(self) -> bytes:
        return self.text.encode(self._encoding)


def _lines(source: str) -> list[str]:
    return io.StringIO(source, newline="").readlines()  # splitlines() also breaks at form feeds
