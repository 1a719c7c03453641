"""Describes what limits the speed of a run, and suggests what to try."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from gdl_kit.perf._analysis.measures import grouped, variant_names, workload
from gdl_kit.perf._analysis.verdict import comparisons
from gdl_kit.perf._compiler.lowering.module import BACKENDS
from gdl_kit.perf._runs.distortion import is_distorted, profiled_ms
from gdl_kit.perf._runs.results import Run, disagreements
from gdl_kit.perf._runs.variants import VARIANTS
from gdl_kit.perf._step import categories
from gdl_kit.perf._step.result import EMULATED
from gdl_kit.perf._views.labels import duration, milliseconds

# Fused kernels move work between these categories, so only their total can be compared.
_PASSING_CATEGORIES = (categories.GATHER, categories.AGGREGATE, categories.SOFTMAX)
PASSING = "message passing"
_REMEDIES = {
    PASSING: "Put the dense layer first if it narrows the rows, so that less travels along each "
    "edge, or train on sampled blocks.",
    categories.DENSE: "Every back end makes the same calls here, so changing framework will not "
    "help: try narrower layers, fewer input features, or bfloat16.",
    categories.GRAPH: "Prepare the graph once, outside the step; for sampled blocks, do it in the "
    "loader's workers.",
    categories.OVERHEAD: "The operators are too small to fill the device: use larger batches, or "
    "compile the model.",
    categories.RANDOM: "Drawing random masks is slow: drop out from narrow hidden layers only.",
    categories.ELEMENTWISE: "These operators wait for memory: compiling the model can fuse them.",
    categories.COPY: "Keep the data on the device, and look for cat, clone and casts in the step.",
    categories.OPTIMIZER: "Try the optimizer's fused=True, or a model with fewer weights.",
}
_FAILURES = {
    "out of memory": "Try batch_size, narrower layers, or a back end with fused aggregation.",
    "timed out": "Raise timeout, or lower epoch.",
}


def findings(runs: Sequence[Run]) -> list[str]:
    name = variant_names(runs)
    lines = [f"{title}: {found.conclusion()}" for title, found in comparisons(runs).items()]
    for title, group in grouped(runs, workload).items():
        others = [run for run in group if run.mode not in VARIANTS]
        if ranking := _ranking(others, list(map(name, others))):
            lines.append(f"{title}: {ranking}")
        lines += [f"{title}: {text}" for text in disagreements(group)]
        lines += [f"{title}, {name(run)}: {diagnose(run)}" for run in group]
    return lines


def diagnose(run: Run) -> str:
    if run.status != "ok":
        return f"{run.status}: {run.error.rstrip('.')}. {_FAILURES.get(run.status, '')}".strip()
    return " ".join([*run.notes, *_observations(run), run.error]).strip()


def distortion(run: Run) -> str:
    """A warning if the run's profile is far longer than its timed epoch; otherwise empty."""
    if not run.epoch_ms or not is_distorted(run.operators, run.epoch_ms):
        return ""
    ratio = profiled_ms(run.operators) / run.epoch_ms
    return (
        f"Under the profiler an epoch took {ratio:.1f} times as long as when it was timed, so the "
        "profile does not show where the time goes. Measure it again on an idle machine."
    )


def merged_shares(run: Run) -> dict[str, float]:
    """The run's shares, with the categories of message passing added up."""
    shares = run.shares
    shares[PASSING] = sum(shares.pop(category, 0.0) for category in _PASSING_CATEGORIES)
    return shares


def bottleneck(run: Run) -> tuple[str, float] | None:
    if not run.operators or distortion(run):
        return None
    return max(merged_shares(run).items(), key=lambda pair: pair[1])


def _observations(run: Run) -> Iterator[str]:
    if run.device == EMULATED:
        yield f"The audit found {', '.join(run.pitfalls) or 'no pitfall'}."
        return
    largest = bottleneck(run)
    if largest is None:
        yield distortion(run) or "No operators were recorded."
        return
    category, share = largest
    yield f"The largest cost is {category}, at {share:.0%} of the profiled time."
    backend = BACKENDS.get(run.mode)
    if category == PASSING and backend and backend.message_passing_advice:
        yield backend.message_passing_advice
    elif category in _REMEDIES and run.mode not in VARIANTS:  # their comparison is the advice
        yield _REMEDIES[category]
    if run.device != "cpu" and run.clock == "host":
        yield (
            "These shares measure only how long the host launches work and waits for it. The "
            "device's own times are in the trace."
        )
    if run.utilisation is not None and run.utilisation < 0.5:
        idle = "it waits for the host" if run.device != "cpu" else "other programs took the cores"
        yield (
            f"The device works for only {run.utilisation:.0%} of an epoch: either the operators "
            f"are too small, or {idle}."
        )
    if run.cold_start_ms is not None:
        yield f"The warm-up takes {duration(run.cold_start_ms)}."
    elif run.first_epoch_ms and run.training_ms and min(run.first_epoch_ms) > run.training_ms:
        first = milliseconds(min(run.first_epoch_ms))
        yield f"The first epoch alone takes {first}, more than all the timed ones."


def _ranking(group: Sequence[Run], names: Sequence[str]) -> str:
    pairs = zip(group, names, strict=True)
    timed = [
        (run.epoch_ms, run, name) for run, name in pairs if run.status == "ok" and run.epoch_ms
    ]
    if len(timed) < 2:
        return ""
    (best, fastest, winner), (second, rival, runner_up) = sorted(timed, key=lambda t: t[0])[:2]
    text = f"{winner} is fastest at {milliseconds(best)} an epoch"
    text += f"; {runner_up} takes {second / best:.2f} times as long."
    means = [[sum(repeat) / len(repeat) for repeat in run.repeats_ms] for run in (fastest, rival)]
    if min(map(len, means)) < 2:
        return f"{text} With one repeat, the noise is unknown."
    if max(means[0]) >= min(means[1]):
        return f"{text} Their repeats overlap, so this may be noise."
    return text
