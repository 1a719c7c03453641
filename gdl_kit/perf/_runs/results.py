"""What `profile` returns."""

from __future__ import annotations

import math
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gdl_kit.perf._runs.variants import OWN, VARIANTS
from gdl_kit.perf._step import categories
from gdl_kit.perf._step.breakdown import breakdown
from gdl_kit.perf._step.result import OperatorTime
from gdl_kit.perf._step.timing import percentile, quartiles

if TYPE_CHECKING:
    import pandas

IDENTITY = ("machine", "device", "model", "dataset", "batch_size", "label")
MEASURES = (
    "training_ms", "training_low_ms", "training_high_ms", "epoch_ms", "p50_ms", "p99_ms",
    "peak_bytes", "utilisation",
)  # fmt: skip

# Relative differences up to these are the rounding of float32. A gradient gets more room, because
# rounding can put a value on the other side of a ReLU.
OUTPUT_TOLERANCE, GRADIENT_TOLERANCE = 1e-3, 1e-2


@dataclass(frozen=True, kw_only=True, repr=False)
class Run:
    """One variant of one model, on one data set and machine. What was not measured is None.

    Attributes:
        status: "ok", "crashed", "timed out", "out of memory" or "unavailable"; `error` says more.
        batch_size: the target nodes or the graphs in each batch; None for one whole graph.
        setup_ms: for each repeat, the time to move the data, prepare the graph and build the model.
        first_epoch_ms: for each repeat, the time of the first epoch, which compiles and
            fills caches.
        repeats_ms: for each repeat, the time of each epoch after the warm-up.
        inference_ms: the time of each forward pass without gradients, from all the repeats.
        peak_bytes: the rise in memory from before the data is loaded to the peak of training.
        utilisation: the fraction of the time in which the device's kernels or the CPU's threads
            are busy.
        fingerprint: the loss and the gradient's norm at the initial weights, without dropout.
        trace: a Chrome trace of a few epochs.
        graphs: the number of graphs in the data set.
        changes: this and the rest are for the variants of a torch model. It holds those of the
            mode's changes that had an effect, such as "converted".
        notes: what each change did, in sentences.
        warm_up_ms: for each repeat, the total time of the steps before the timed ones. The first
            repeat starts with an empty compilation cache.
        output_difference: the relative difference of the outputs from the stock model's on the CPU.
        gradient_difference: the same for the gradient of the parameter that differs most.
        pitfalls: on the emulated device, what the audit found, as "id (severity)".
    """

    machine: str
    device: str
    model: str
    dataset: str
    label: str
    mode: str
    batch_size: int | None = None
    status: str = "ok"
    error: str = ""
    nodes: int = 0
    edges: int = 0
    setup_ms: tuple[float, ...] = ()
    first_epoch_ms: tuple[float, ...] = ()
    repeats_ms: tuple[tuple[float, ...], ...] = ()
    inference_ms: tuple[float, ...] = ()
    peak_bytes: int | None = None
    utilisation: float | None = None
    fingerprint: tuple[float, ...] = ()
    clock: str = "host"
    operators: tuple[OperatorTime, ...] = ()
    environment: dict[str, str] = field(default_factory=dict)
    trace: Path | None = field(default=None, compare=False)
    graphs: int = 1
    changes: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    warm_up_ms: tuple[float, ...] = ()
    output_difference: float | None = None
    gradient_difference: float | None = None
    pitfalls: tuple[str, ...] = ()

    @property
    def agrees(self) -> bool | None:
        """Whether a variant computes what the stock model does; None if that was not checked."""
        if self.output_difference is None or self.gradient_difference is None:
            return None
        return (
            self.output_difference <= OUTPUT_TOLERANCE
            and self.gradient_difference <= GRADIENT_TOLERANCE
        )

    @property
    def cold_start_ms(self) -> float | None:
        """The warm-up of the first repeat, which includes any compilation."""
        return self.warm_up_ms[0] if self.warm_up_ms else None

    @property
    def training_ms(self) -> float | None:
        """The total time of a repeat's timed epochs, as the median over the repeats."""
        return self._training(1)

    @property
    def training_low_ms(self) -> float | None:
        """The lower quartile of the repeats' total times."""
        return self._training(0)

    @property
    def training_high_ms(self) -> float | None:
        """The upper quartile of the repeats' total times."""
        return self._training(2)

    @property
    def epoch_ms(self) -> float | None:
        """The median of all the timed epochs."""
        times = [time for repeat in self.repeats_ms for time in repeat]
        return quartiles(times)[1] if times else None

    @property
    def p50_ms(self) -> float | None:
        """The median inference latency."""
        return percentile(self.inference_ms, 50)

    @property
    def p99_ms(self) -> float | None:
        """The 99th percentile of the inference latency; None with fewer than 100 passes."""
        return percentile(self.inference_ms, 99)

    @property
    def shares(self) -> dict[str, float]:
        """Each category's share of the profiled time, largest first."""
        return {row.name: row.share for row in breakdown(self.operators, by="category")}

    @property
    def classified(self) -> float | None:
        """The share of the profiled time that is in a named category."""
        return 1 - self.shares.get(categories.OTHER, 0.0) if self.operators else None

    def _training(self, quartile: int) -> float | None:
        totals = [sum(repeat) for repeat in self.repeats_ms]
        return quartiles(totals)[quartile] if totals else None

    def __repr__(self) -> str:
        return f"<Run {self.label!r}: {self.model} on {self.dataset}, {self.status}>"


def identity(run: Run) -> tuple[Any, ...]:
    return tuple(getattr(run, name) for name in IDENTITY)


class Results(Sequence[Run]):
    """A sequence of runs, from any number of machines.

    `a + b` merges two. A later run replaces an earlier one that has the same machine, device,
    model, data set, batch size and label.
    """

    def __init__(self, runs: Iterable[Run] = ()) -> None:
        self._runs = tuple({identity(run): run for run in runs}.values())

    def select(self, **wanted: Any) -> Results:
        """The runs whose fields have these values, or one of a list: `select(model="gcn")`."""
        if unknown := wanted.keys() - {*IDENTITY, "mode", "status"}:
            raise TypeError(f"cannot select by {unknown.pop()!r}; use {', '.join(IDENTITY)}")
        lists = {k: v if isinstance(v, list | tuple | set) else [v] for k, v in wanted.items()}
        return Results(run for run in self if all(getattr(run, k) in v for k, v in lists.items()))

    def to_frame(self) -> pandas.DataFrame:
        """One row for each run, with its headline measures."""
        import pandas

        columns = [*IDENTITY, "mode", "status", *MEASURES]
        frame = pandas.DataFrame([[getattr(r, c) for c in columns] for r in self], columns=columns)
        return frame.astype({"batch_size": "Int64", **dict.fromkeys(MEASURES, float)})

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write JSON that every later release can load. Traces go into a folder beside it."""
        from gdl_kit.perf._runs import storage

        storage.save(self, Path(path))

    @staticmethod
    def load(*paths: str | os.PathLike[str]) -> Results:
        """Read and merge files. A damaged one raises a ValueError that says what is wrong."""
        from gdl_kit.perf._runs import storage

        return Results(run for path in paths for run in storage.load(Path(path)))

    @staticmethod
    def published() -> Results:
        """The handbook's own results of `gdl-kit bench`."""
        return Results.load(*sorted(Path(__file__).with_name("published").glob("*.json")))

    def __add__(self, other: Results) -> Results:
        return Results([*self, *other]) if isinstance(other, Results) else NotImplemented

    def __getitem__(self, index: Any) -> Any:
        return Results(self._runs[index]) if isinstance(index, slice) else self._runs[index]

    def __iter__(self) -> Iterator[Run]:
        return iter(self._runs)

    def __len__(self) -> int:
        return len(self._runs)

    def __repr__(self) -> str:
        return f"<Results of {len(self)} runs>"


def disagreements(runs: Sequence[Run]) -> Iterator[str]:
    """A warning for each variant or translation that does not compute what the others do."""
    firsts: dict[str, Run] = {}  # by machine: other versions of torch may draw other weights
    for run in runs:
        if run.agrees is False:
            yield (
                f"{run.label} does not compute what the stock {run.model} does on the CPU: the "
                f"relative difference is {run.output_difference:.2g} in the outputs and "
                f"{run.gradient_difference:.2g} in the gradients."
            )
        if not run.fingerprint or run.mode in (OWN, *VARIANTS):
            continue
        first = firsts.setdefault(run.machine, run)
        pairs = zip(run.fingerprint, first.fingerprint, strict=False)
        if not all(math.isclose(a, b, rel_tol=2e-3, abs_tol=1e-6) for a, b in pairs):
            yield (
                f"{run.label} and {first.label} give {run.model} different losses or gradients "
                "from the same weights, so their times are not of the same work."
            )
