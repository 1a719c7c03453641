"""Groups, filters and ranks operator times, for the table, the figure and the widget alike."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from gdl_kit.perf._step.result import OperatorTime

PHASES = ("forward", "backward", "optimizer")
GROUPINGS = ("operator", "category", "phase")


class Row(NamedTuple):
    name: str
    calls: float
    phase_ms: tuple[float, ...]  # in the order of PHASES
    share: float  # of the whole step, whatever was filtered out

    @property
    def total_ms(self) -> float:
        return sum(self.phase_ms)


def breakdown(
    operators: Sequence[OperatorTime], *, by: str, phase: str | None = None, text: str = ""
) -> list[Row]:
    """One row per group, longest first, of the operators whose name or category holds `text`."""
    if by not in GROUPINGS:
        raise ValueError(f"by must be one of {GROUPINGS}, got {by!r}")
    if phase is not None and phase not in PHASES:
        raise ValueError(f"phase must be None or one of {PHASES}, got {phase!r}")
    text = text.strip().casefold()
    groups = defaultdict(list)
    for entry in operators:
        found = text in entry.operator.casefold() or text in entry.category.casefold()
        if found and phase in (None, entry.phase):
            groups[getattr(entry, by)].append(entry)
    whole = sum(entry.time_ms for entry in operators)
    rows = []
    for name, entries in groups.items():
        times = tuple(sum(e.time_ms for e in entries if e.phase == part) for part in PHASES)
        share = sum(times) / whole if whole else 0.0
        rows.append(Row(name, sum(entry.calls for entry in entries), times, share))
    return sorted(rows, key=lambda row: (-row.total_ms, row.name))


def keep_top(rows: Sequence[Row], top: int) -> list[Row]:
    """The first `top` rows, then one for all the others, so that the total stays the same."""
    rest = rows[top:]
    if len(rest) <= 1:
        return list(rows)
    times = tuple(map(sum, zip(*(row.phase_ms for row in rest), strict=True)))
    calls, share = sum(row.calls for row in rest), sum(row.share for row in rest)
    return [*rows[:top], Row(f"{len(rest)} others", calls, times, share)]
