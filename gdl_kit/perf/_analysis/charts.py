"""GNNPerf's four figures, and two for the benchmark, drawn with seaborn."""

from __future__ import annotations

import math
import textwrap
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib
import pandas
import seaborn
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import FuncFormatter, NullLocator

from gdl_kit.perf._analysis.advice import PASSING, distortion, merged_shares
from gdl_kit.perf._analysis.measures import Measure, data_name, grouped, variant_names, workload
from gdl_kit.perf._runs.results import Run
from gdl_kit.perf._step import categories

# Okabe and Ito's colours, which are safe for colour-blind readers. The explorer has every category.
_CATEGORY_COLORS = {
    PASSING: "#0072B2",
    categories.DENSE: "#E69F00",
    categories.ELEMENTWISE: "#009E73",
    categories.RANDOM: "#CC79A7",
}
_REST, _REST_COLOR = "all else", "#CCCCCC"


class ShownFigure(Figure):
    """A figure that a notebook can display, although it was not made through pyplot."""

    def _repr_png_(self) -> bytes:
        from io import BytesIO

        self.savefig(image := BytesIO(), format="png")
        return image.getvalue()

    def __repr__(self) -> str:
        return f"<Figure with {len(self.axes)} Axes>"


def bars(runs: Sequence[Run], measure: Measure, y_label: str | None = None) -> Figure:
    """A panel for each data set. Memory on a CPU and on a device never share a panel."""
    split = measure.field == "peak_bytes" and len({run.device == "cpu" for run in runs}) > 1

    def panel(run: Run) -> str:
        memory = "the process's memory" if run.device == "cpu" else "tensors on the device"
        return f"{data_name(run)}\n{memory}" if split else data_name(run)

    name, panels = variant_names(runs), grouped(runs, panel)
    colors = _colors(list(map(name, runs)))
    with _panels(len(panels), colors) as (figure, grid):
        for axes, (title, group) in zip(grid, panels.items(), strict=True):
            rows = [(r.model, name(r), value) for r in group for value in _samples(r, measure)]
            models, hues = list(dict.fromkeys(r.model for r in group)), list(colors)
            if rows:
                seaborn.barplot(
                    pandas.DataFrame(rows, columns=["model", "variant", "value"]),
                    x="model", y="value", hue="variant", order=models, hue_order=hues,
                    palette=colors, saturation=1, estimator="median", errorbar=("pi", 50),
                    err_kws={"linewidth": 1}, legend=False, ax=axes,
                )  # fmt: skip
            for run in group:
                if measure.of(run) is None:
                    offset = 0.8 * ((hues.index(name(run)) + 0.5) / len(hues) - 0.5)
                    at = models.index(run.model) + offset
                    style: dict[str, Any] = {"rotation": 90, "ha": "center", "fontsize": 8}
                    axes.text(
                        at, 0.02, measure.cell(run), transform=axes.get_xaxis_transform(), **style
                    )
            axes.set_xticks(range(len(models)), [_short(model, 14) for model in models])
            axes.set(title=title, xlabel="", xlim=(-0.5, len(models) - 0.5))
            axes.set_ylabel(y_label or f"{measure.title} ({measure.unit})")
    return figure


def operators(runs: Sequence[Run], titles: Sequence[str] | None = None) -> Figure:
    """A panel for each variant, with each workload's time split by category."""
    panels, rows = grouped(runs, variant_names(runs)), list(dict.fromkeys(map(workload, runs)))
    if titles is not None and len(titles) != len(panels):
        raise ValueError(f"expected a title for each of {list(panels)}, got {list(titles)}")
    colors = {**_CATEGORY_COLORS, _REST: _REST_COLOR}
    with _panels(len(panels), colors, height=1.1 + 0.3 * len(rows), columns=4) as (figure, grid):
        for index, (axes, (title, group)) in enumerate(zip(grid, panels.items(), strict=True)):
            for run in group:
                row, shares, left = rows.index(workload(run)), merged_shares(run), 0.0
                if not run.operators or distortion(run):
                    missing = "not measured" if run.status == "ok" else run.status
                    reason = "slowed by the profiler" if run.operators else missing
                    axes.text(2, row, reason, va="center", fontsize=8)
                    continue
                for category, color in colors.items():
                    width = 100 - left if category == _REST else 100 * shares.get(category, 0)
                    axes.barh(row, width, left=left, color=color, linewidth=0)
                    left += width
            is_leftmost = index % 4 == 0
            axes.set_yticks(range(len(rows)), [_short(r, 40) if is_leftmost else "" for r in rows])
            axes.set(xlim=(0, 100), ylim=(len(rows) - 0.5, -0.5), xlabel="Profiled time (%)")
            axes.set_title(_short(titles[index] if titles else title, 60, wrap=28))
            axes.grid(False)
    return figure


def scaling(runs: Sequence[Run]) -> Figure:
    """Target nodes trained on per second, against the batch size."""
    name = variant_names(runs)
    timed = [run for run in runs if run.batch_size and run.epoch_ms and run.status == "ok"]
    if not timed:
        raise ValueError("a scaling chart needs runs with a batch_size")
    panels = grouped(timed, lambda run: f"{run.model}, {run.dataset}")
    colors = _colors(list(map(name, timed)))
    with _panels(len(panels), colors) as (figure, grid):
        for axes, (title, group) in zip(grid, panels.items(), strict=True):
            sizes = [run.batch_size or 0 for run in group]
            rates = [1e3 * size / (r.epoch_ms or 1) for size, r in zip(sizes, group, strict=True)]
            hues = list(map(name, group))
            seaborn.lineplot(
                x=sizes, y=rates, hue=hues, palette=colors, marker="o", legend=False, ax=axes
            )
            axes.set(
                title=title, xscale="log", xlabel="Batch size", ylabel="Targets a second", ylim=0
            )
            axes.set_xticks(sorted(set(sizes)))
            axes.xaxis.set_minor_locator(NullLocator())
            for axis in (axes.xaxis, axes.yaxis):
                axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.0f}"))
    return figure


@contextmanager
def _panels(
    count: int, legend: dict[str, Any], height: float = 2.7, columns: int = 2
) -> Iterator[tuple[Figure, list[Axes]]]:
    # Without parse_math, a label with dollar signs stays text.
    style = {**seaborn.axes_style("whitegrid"), "text.parse_math": False, "font.size": 9}
    columns = min(count, columns)
    lines = math.ceil(count / columns)
    keys = [Patch(color=color, label=" " + _short(text, 70)) for text, color in legend.items()]
    across = max(1, min(5, 100 // (max(len(str(key.get_label())) for key in keys) + 6)))
    with matplotlib.rc_context(style):
        extent = 8.5, height * lines + 0.25 * math.ceil(len(keys) / across)
        figure = ShownFigure(figsize=extent, dpi=100, layout="constrained")
        grid = [figure.add_subplot(lines, columns, index + 1) for index in range(count)]
        yield figure, grid
        figure.legend(handles=keys, loc="outside lower center", ncols=across, frameon=False)
        for axes in grid:
            seaborn.despine(ax=axes)
            for text in (*axes.get_xticklabels(), *axes.get_yticklabels(), axes.title):
                text.set_parse_math(False)


def _samples(run: Run, measure: Measure) -> list[float]:
    value = measure.of(run)
    if value is None:
        return []
    spread = {
        "training_ms": [sum(repeat) for repeat in run.repeats_ms],
        "epoch_ms": [time for repeat in run.repeats_ms for time in repeat],
    }
    return [sample * measure.scale for sample in spread.get(measure.field, [value])]


def _colors(names: Sequence[str]) -> dict[str, Any]:
    distinct = list(dict.fromkeys(names))
    return dict(zip(distinct, seaborn.color_palette("colorblind", len(distinct)), strict=True))


def _short(text: str, limit: int, wrap: int = 200) -> str:
    return textwrap.fill(text if len(text) <= limit else text[: limit - 1] + "…", wrap)
