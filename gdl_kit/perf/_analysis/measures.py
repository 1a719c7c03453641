"""The measures that figures, tables and the explorer offer, and how runs are grouped for them."""

from __future__ import annotations

import statistics
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from gdl_kit.perf._runs.results import Run
from gdl_kit.perf._views.labels import duration, milliseconds, size


class Measure(NamedTuple):
    field: str
    title: str
    unit: str
    scale: float
    text: Callable[[float], str]

    def of(self, run: Run) -> float | None:
        return getattr(run, self.field) if run.status == "ok" else None

    def cell(self, run: Run) -> str:
        value = self.of(run)
        if value is None:
            return "not measured" if run.status == "ok" else run.status
        return self.text(value)


MEASURES = {
    "training_time": Measure("training_ms", "Training time", "s", 1e-3, milliseconds),
    "epoch_time": Measure("epoch_ms", "Time per epoch", "ms", 1, milliseconds),
    "warm_up": Measure("cold_start_ms", "Warm-up, with compilation", "s", 1e-3, duration),
    "peak_memory": Measure("peak_bytes", "Peak memory", "MB", 1e-6, size),
    "utilisation": Measure("utilisation", "Utilisation", "%", 100, "{:.0%}".format),
    "inference_p50": Measure("p50_ms", "Inference latency, p50", "ms", 1, milliseconds),
    "inference_p99": Measure("p99_ms", "Inference latency, p99", "ms", 1, milliseconds),
}


def epoch_with_range(run: Run) -> str:
    """The median epoch, and in brackets the medians of the fastest and the slowest repeat."""
    text = MEASURES["epoch_time"].cell(run)
    if len(run.repeats_ms) < 2:
        return text
    medians = sorted(map(statistics.median, run.repeats_ms))
    low, high = (milliseconds(end).removesuffix(" ms") for end in (medians[0], medians[-1]))
    return f"{text} ({low}–{high})"


def workload(run: Run) -> str:
    return f"{run.model}, {data_name(run)}"


def data_name(run: Run) -> str:
    return run.dataset + (f" in batches of {run.batch_size:,}" if run.batch_size else "")


def place(run: Run) -> str:
    return f"{run.machine} ({run.device})"


def variant_names(runs: Sequence[Run]) -> Callable[[Run], str]:
    """A function that names a run by its label, and by its machine too if there are several."""
    if len(set(map(place, runs))) > 1:
        return lambda run: f"{run.label} on {place(run)}"
    return lambda run: run.label


def grouped(runs: Iterable[Run], key: Callable[[Run], str]) -> dict[str, list[Run]]:
    groups = defaultdict(list)
    for run in runs:
        groups[key(run)].append(run)
    return dict(groups)


def comparable(measure: Measure, runs: Iterable[Run]) -> Measure:
    """`measure`, or the time per epoch where totals would cover different numbers of epochs."""
    if measure.field == "training_ms":
        for group in grouped(runs, workload).values():
            if len({len(repeat) for run in group for repeat in run.repeats_ms}) > 1:
                return MEASURES["epoch_time"]
    return measure
