"""GNNPerf's third step: gather results, summarise them and draw them."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gdl_kit._internal import files
from gdl_kit.perf._analysis import advice
from gdl_kit.perf._analysis.measures import MEASURES, comparable
from gdl_kit.perf._analysis.verdict import comparisons
from gdl_kit.perf._compiler.translation import PathLike
from gdl_kit.perf._runs import results as stored
from gdl_kit.perf._runs.results import Results, Run
from gdl_kit.perf._runs.storage import RESULTS
from gdl_kit.perf._step.breakdown import PHASES, breakdown
from gdl_kit.perf._views.display import require

if TYPE_CHECKING:
    import pandas
    from matplotlib.figure import Figure

FORMAT, VERSION = "gdl_kit.perf_summary", 1

_KEYS = {
    "histogram": {"type", "save_fig", "bar", "y_label_bar"},
    "operator": {"type", "save_fig", "titles"},
    "scaling": {"type", "save_fig"},
}
_SPELLINGS = {"utilization": "utilisation", "memory": "peak_memory"}
_GNNPERF_CHARTS = (
    *({"type": "histogram", "bar": bar} for bar in ("training_time", "peak_memory", "utilisation")),
    {"type": "operator"},
)


@dataclass(frozen=True, repr=False)
class Analysis:
    """What `analyze` returns. `print()` it to read the findings.

    Attributes:
        results: the runs that were chosen.
        summary: what the JSON file holds.
        frame: one row for each run, with a column `verdict` if a torch model's variants ran.
        findings: which variant is fastest, each one's bottleneck, and what to try.
        figures: one for each chart.
    """

    results: Results
    summary: dict[str, Any]
    frame: pandas.DataFrame
    findings: list[str]
    figures: list[Figure]

    def __repr__(self) -> str:
        return f"<Analysis of {len(self.results)} runs, with {len(self.figures)} figures>"

    def __str__(self) -> str:
        return "\n".join(self.findings)


def analyze(
    model_prefix: PathLike | Results,
    models: Sequence[str] | None = None,
    datasets: Sequence[str] | None = None,
    labels: Sequence[str] | None = None,
    file_name: Any = None,
    charts: Any = None,
    *shifted: Any,
    GPU_clock_frequency: float | None = None,
) -> Analysis:
    """Summarise what `profile` measured.

    Args:
        model_prefix: the folder that holds the models' folders, a file of results, or `Results`.
        models, datasets, labels: which runs to take, and their order; None takes all.
        file_name: where to write the JSON summary; None writes none.
        charts: a dictionary for each figure, as in GNNPerf; None draws GNNPerf's four figures.
            `{"type": "histogram", "bar": MEASURE, "y_label_bar": ...}` draws one measure:
            "training_time", "epoch_time", "warm_up", "peak_memory", "utilisation", "inference_p50"
            or "inference_p99". `{"type": "operator", "titles": [...]}` draws the time by category.
            `{"type": "scaling"}` draws the speed against the batch size. In any of them,
            `"save_fig"` names a .pdf, .png or .svg file to write.
        GPU_clock_frequency: ignored, since nothing here is counted in cycles. As in GNNPerf, it may
            also come fifth, before `file_name`.
    """
    # A clock frequency in fifth place moves `file_name` and `charts` one place to the right.
    if isinstance(file_name, int | float) or len(shifted) == 1:
        file_name, charts, shifted = charts, next(iter(shifted), None), shifted[1:]
    if shifted:
        raise TypeError("analyze() takes at most 7 positional arguments")
    charts = [charts] if isinstance(charts, Mapping) else charts
    charts = [_checked(chart) for chart in (_GNNPERF_CHARTS if charts is None else charts)]
    require("analyze", "pandas")
    if charts:
        require("analyze", "seaborn")
    if file_name is not None:
        _check_summary_file(Path(file_name))
    runs = _choose(_gather(model_prefix), model=models, dataset=datasets, label=labels)
    findings = advice.findings(runs)
    summary = {
        "format": FORMAT,
        "version": VERSION,
        "runs": list(map(_summarise, runs)),
        "findings": findings,
    }
    figures = [_draw(runs, chart) for chart in charts]
    if file_name is not None:
        files.write_text(Path(file_name), json.dumps(summary, indent=1) + "\n")
    return Analysis(runs, summary, _frame(runs), findings, figures)


def _frame(runs: Results) -> pandas.DataFrame:
    verdicts = [verdict for found in comparisons(runs).values() for verdict in found.verdicts]
    outcomes = {stored.identity(verdict.run): verdict.outcome for verdict in verdicts}
    frame = runs.to_frame()
    if outcomes:
        frame["verdict"] = [outcomes.get(stored.identity(run)) for run in runs]
    return frame


def _gather(source: PathLike | Results) -> Results:
    if isinstance(source, Results):
        return source
    path = Path(source).expanduser()
    if path.is_file():
        return Results.load(path)
    found = sorted([*path.glob(RESULTS), *path.glob(f"*/{RESULTS}")])
    if not found:
        raise FileNotFoundError(
            f"There is no {RESULTS} in {path} or its folders: run profile() first"
        )
    return Results.load(*found)


def _choose(results: Results, **wanted: Sequence[str] | None) -> Results:
    runs = list(results)
    for field, given in reversed(wanted.items()):
        if given is None:
            continue
        names = [given] if isinstance(given, str) else list(given)
        known = list(dict.fromkeys(getattr(run, field) for run in results))
        by_case = {name.casefold(): name for name in known}
        names = [
            name if name in known else by_case.get(str(name).casefold(), name) for name in names
        ]
        if missing := [name for name in names if name not in known]:
            raise ValueError(f"No result has the {field} {missing[0]!r}. There are: {known}")
        runs = [run for name in names for run in runs if getattr(run, field) == name]
    if not runs:
        raise ValueError("No result has that combination of model, data set and label")
    return Results(runs)


def _checked(chart: Any) -> dict[str, Any]:
    if not isinstance(chart, Mapping) or chart.get("type") not in list(_KEYS):
        raise ValueError(f"a chart is a dict whose 'type' is one of {list(_KEYS)}; got {chart!r}")
    chart = dict(chart)
    if unknown := chart.keys() - _KEYS[chart["type"]]:
        raise ValueError(
            f"a {chart['type']} chart has no {unknown.pop()!r}; "
            f"it takes {sorted(_KEYS[chart['type']])}"
        )
    if chart["type"] == "histogram":
        bar = str(chart.get("bar", "training_time")).lower().removeprefix("gpu_")
        chart["bar"] = _SPELLINGS.get(bar, bar)
        if chart["bar"] not in MEASURES:
            raise ValueError(f"'bar' must be one of {list(MEASURES)}; got {bar!r}")
    if chart.get("save_fig") is not None:
        if Path(chart["save_fig"]).suffix.lower() not in (".pdf", ".png", ".svg"):
            raise ValueError(
                f"'save_fig' must end in .pdf, .png or .svg; got {chart['save_fig']!r}"
            )
        files.check_destination(Path(chart["save_fig"]))
    return chart


def _check_summary_file(path: Path) -> None:
    files.check_destination(path)
    if path.exists():
        with path.open("rb") as file:
            if b"gdl_kit.perf_results" in file.read(200):
                raise FileExistsError(f"{path} holds results, which a summary would replace")


def _draw(runs: Results, chart: dict[str, Any]) -> Figure:
    from gdl_kit.perf._analysis import charts

    if chart["type"] == "histogram":
        wanted = MEASURES[chart["bar"]]
        measure = comparable(wanted, runs)
        figure = charts.bars(runs, measure, chart.get("y_label_bar") if measure is wanted else None)
    elif chart["type"] == "operator":
        figure = charts.operators(runs, chart.get("titles"))
    else:
        figure = charts.scaling(runs)
    if chart.get("save_fig") is not None:
        figure.savefig(os.fspath(chart["save_fig"]))
    return figure


def _summarise(run: Run) -> dict[str, Any]:
    fields = (*stored.IDENTITY, "mode", "status", "error", *stored.MEASURES, "classified", "clock")
    by_category = breakdown(run.operators, by="category")
    bottleneck = advice.bottleneck(run)
    return {
        **{name: getattr(run, name) for name in fields},
        "repeats": len(run.repeats_ms),
        "epochs": len(run.repeats_ms[0]) if run.repeats_ms else 0,
        "categories_ms": {r.name: dict(zip(PHASES, r.phase_ms, strict=True)) for r in by_category},
        "bottleneck": bottleneck[0] if bottleneck else None,
        "environment": run.environment,
    }
