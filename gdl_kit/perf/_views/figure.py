"""Draws profiles with matplotlib."""

from __future__ import annotations

from collections.abc import Sequence

import matplotlib.pyplot as plt
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from gdl_kit.perf._step.breakdown import PHASES, Row, breakdown, keep_top
from gdl_kit.perf._step.result import StepProfile
from gdl_kit.perf._views import labels

_NAME_WIDTH = 40


def draw(profiles: Sequence[StepProfile], by: str, top: int) -> Figure:
    tables = [keep_top(breakdown(profile.operators, by=by), top) for profile in profiles]
    # The size follows the arguments and not the data, because nbval compares it.
    bars = len(PHASES) if by == "phase" else top + 1
    height = 0.4 + len(profiles) * (0.9 + 0.22 * min(bars, 60))
    figure, grid = plt.subplots(len(profiles), figsize=(7.5, height), sharex=True, squeeze=False)
    figure.set_layout_engine("constrained", hspace=0.08)
    panels = zip(grid[:, 0], profiles, labels.run_names(profiles), tables, strict=True)
    for axes, profile, name, rows in panels:
        _draw_bars(axes, rows)
        step, peak = labels.milliseconds(profile.median_ms), labels.size(profile.peak_bytes)
        title = f"{_shorten(name)}: {step} a step, peak {peak}"
        axes.set_title(title, loc="left", fontsize=11, parse_math=False)
        caption = f"{labels.clock_name(profile)} under the profiler (ms per step, {profile.device})"
        caption = f"{caption}\n{labels.clock_caveat(profile)}".strip()
        axes.set_xlabel(caption, fontsize=9, parse_math=False)
    longest = max((row.total_ms for rows in tables for row in rows), default=0)
    grid[0, 0].set_xlim(0, 1.1 * longest or 1)
    keys = [Patch(color=color, label=phase) for phase, color in labels.PHASE_COLORS.items()]
    figure.legend(handles=keys, loc="outside upper right", ncols=len(keys), frameon=False)
    return figure


def _draw_bars(axes: Axes, rows: Sequence[Row]) -> None:
    places = range(len(rows))
    for index, phase in enumerate(PHASES):
        bars = axes.barh(
            places,
            [row.phase_ms[index] for row in rows],
            left=[sum(row.phase_ms[:index]) for row in rows],
            height=0.7,
            color=labels.PHASE_COLORS[phase],
        )
    axes.bar_label(bars, [f"{row.share:.0%}" for row in rows], padding=4, fontsize=9)
    axes.set_yticks(places, [_shorten(row.name) for row in rows], fontsize=9, parse_math=False)
    axes.invert_yaxis()
    axes.margins(y=0.02)
    axes.tick_params(axis="y", length=0)
    axes.tick_params(axis="x", labelbottom=True, labelsize=9)
    axes.grid(False, axis="y")
    axes.spines[["top", "right"]].set_visible(False)


def _shorten(text: str) -> str:
    return text if len(text) <= _NAME_WIDTH else text[: _NAME_WIDTH - 1] + "…"
