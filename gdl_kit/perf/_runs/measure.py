"""What a worker measures. Each measure has a pass of its own, so that none disturbs another."""

from __future__ import annotations

import dataclasses
import gzip
import json
import math
import os
import statistics
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from importlib import metadata
from pathlib import Path
from typing import Any

import torch

from gdl_kit import device as devices
from gdl_kit import gaudi
from gdl_kit.perf._compiler.lowering.module import BACKENDS, DISTRIBUTIONS
from gdl_kit.perf._compiler.translation import import_file
from gdl_kit.perf._runs import primitives
from gdl_kit.perf._runs.agreement import UncheckableError, differences
from gdl_kit.perf._runs.changes import Changes, count_compiled_graphs
from gdl_kit.perf._runs.distortion import is_distorted, profiled_ms
from gdl_kit.perf._runs.job import EMULATED, TRACE, Job
from gdl_kit.perf._runs.variants import ADAPTED, COMPILED, STOCK, VARIANTS, changes_of
from gdl_kit.perf._runs.workload import Workload
from gdl_kit.perf._step.memory import peak_rise
from gdl_kit.perf._step.operators import operator_times
from gdl_kit.perf._step.profiler import describe_environment
from gdl_kit.perf._step.recording import record, torch_events
from gdl_kit.perf._step.result import OperatorTime
from gdl_kit.perf._step.timing import time_calls, time_for
from gdl_kit.perf._stored.names import slug

_TRACED_EPOCHS = 2
_PROFILE_ATTEMPTS = 4
_REHEARSED_STEPS = 12  # enough for the audit to see that shapes keep changing
# The categories of a trace's events that are work on the device. CUDA uses the first three, and so
# does Gaudi's bridge when it reports through Kineto. The bridge's older profiler uses the others
# (read from the source of releases 1.24.2 and 1.19).
_KERNELS = ("kernel", "gpu_memcpy", "gpu_memset", "Kernel", "Memcpy", "Memset")


class UnavailableError(Exception):
    """This variant cannot run on this machine."""


def measure(job: Job) -> Iterator[dict[str, Any]]:
    """Yields the fields of a `Run` as they become known."""
    changes = Changes()
    device, choices = _set_up(job, changes)
    yield {"environment": _environment(device) | choices}
    if job.mode in BACKENDS and (reason := BACKENDS[job.mode].why_unavailable(device)):
        raise UnavailableError(reason)
    # The user's files may import from the model's folder and from the working folder.
    sys.path[:0] = [str(Path(job.model).parent), ""]
    sys.argv = [job.model]  # a script may parse its arguments as it is imported
    code = import_file(job.model, "gdl_kit_variant")
    task = job.task and import_file(job.task, "gdl_kit_task")

    if job.plan.emulated:
        yield from _rehearse(Workload(job, code, task, device, changes), job, changes)
    else:
        yield from _time_and_profile(job, code, task, device, changes)
        if job.thorough:
            yield _memory(job, code, task, device)
    if job.thorough and job.mode in VARIANTS:
        stock = Workload(dataclasses.replace(job, mode=STOCK), code, task, torch.device("cpu"))
        try:
            yield differences(Workload(job, code, task, device), stock)
        except UncheckableError as error:
            yield {"notes": [*changes.notes, f"The results cannot be checked: {error}."]}


def _set_up(job: Job, changes: Changes) -> tuple[torch.device, dict[str, str]]:
    """The device, and the choices that belong in the run's `environment`."""
    if job.plan.emulated:
        gaudi.emulate()
    device = torch.device(job.plan.device)
    adapts = device.type == "hpu" and job.mode in BACKENDS and BACKENDS[job.mode].needs_adapt
    # setup() makes PyG use the kit's ops, so it is skipped wherever PyG can run without them.
    if device.type == "hpu" or job.mode not in BACKENDS:
        devices.setup(device, verbose=False, adapt=adapts)
    if device.type == "cuda":
        torch.cuda.set_device(device.index or 0)
    if devices.is_emulated(device) and not job.plan.emulated:
        raise UnavailableError(EMULATED)
    if ADAPTED in changes_of(job.mode):
        changes.adapt(device)
    if COMPILED in changes_of(job.mode):
        # A variant's first repeat compiles from nothing, and its later ones share that work.
        cache = slug(f"compiled {job.model} {job.graph} {job.plan.batch_size} {job.mode}")
        os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(Path(job.folder).with_name(cache))
    if job.plan.threads:
        torch.set_num_threads(job.plan.threads)
    choices = {"task": Path(job.task).name if job.task else "default"}
    if job.plan.batch_size and not job.has_many_graphs:
        choices["fan_out"] = str(job.plan.fan_out)
    if adapts:
        choices["adapted"] = "yes"
    return device, choices


def _rehearse(work: Workload, job: Job, changes: Changes) -> Iterator[dict[str, Any]]:
    """Train and evaluate under an audit. No clock is read, since the times would be the host's."""
    with gaudi.audit() as report:
        for _ in range(work.warm_up_steps):
            work.train()
        compiled_in_warm_up = count_compiled_graphs()
        for _ in range(min(job.plan.epoch, _REHEARSED_STEPS)):
            work.train()
        if COMPILED in changes_of(job.mode):
            changes.note_compilation(compiled_in_warm_up)
        work.inference()()
    # Something slow that happens once, outside the training steps, costs nothing.
    found = [f for f in report.findings if f.severity != "slow" or f.phase in ("training", "")]
    pitfalls = list(dict.fromkeys(f"{finding.id} ({finding.severity})" for finding in found))
    yield {"changes": changes.made, "notes": changes.notes, "pitfalls": pitfalls}


def _time_and_profile(
    job: Job, code: Any, task: Any, device: torch.device, changes: Changes
) -> Iterator[dict[str, Any]]:
    start = time.perf_counter()
    work = Workload(job, code, task, device, changes)
    devices.synchronize(device)
    setup = (time.perf_counter() - start) * 1e3
    warmup = time_calls(work.train, work.warm_up_steps, device)
    compiled_in_warm_up = count_compiled_graphs()
    busy = time.process_time()
    epochs = time_calls(work.train, job.plan.epoch, device)
    busy = (time.process_time() - busy) * 1e3 / torch.get_num_threads()
    is_compiled = COMPILED in changes_of(job.mode)
    if is_compiled:
        changes.note_compilation(compiled_in_warm_up)
    inference = work.inference()
    time_calls(inference, work.warm_up_steps - 1, device)
    fields: dict[str, Any] = {
        "setup_ms": _rounded([setup]),
        "first_epoch_ms": _rounded(warmup[:1]),
        "repeats_ms": [_rounded(epochs)],
        "inference_ms": _rounded(time_for(inference, sum(epochs) / 1e3, 3, 200, device)),
    }
    if job.mode in VARIANTS:
        fields["warm_up_ms"] = _rounded([sum(warmup)])
    if job.mode in VARIANTS and job.thorough:
        fields |= {"changes": changes.made, "notes": changes.notes}
    yield fields
    if not job.thorough:
        return

    # Marking replaces functions, which would make torch compile the model again.
    with nullcontext() if is_compiled else primitives.marked(code):
        profiler, clock, operators = _best_profile(work, statistics.median(epochs), device)
    rows = [dataclasses.replace(row, time_ms=round(row.time_ms, 4)) for row in operators]
    yield {"clock": clock, "operators": list(map(dataclasses.asdict, rows))}

    events = _export(profiler, Path(job.folder))
    if device.type == "cpu":
        utilisation = busy / sum(epochs)
    else:  # the profiler slows the host, so divide by the time of an epoch without it
        utilisation = kernel_ms(events) / (_TRACED_EPOCHS + 1) / statistics.median(epochs)
    yield {"utilisation": round(min(utilisation, 1), 4) or None}


def _memory(job: Job, code: Any, task: Any, device: torch.device) -> dict[str, Any]:
    """Memory is measured on a new workload. By now the libraries are loaded and do not count."""
    fingerprint: list[float] = []

    def build_and_train() -> None:
        fresh = Workload(job, code, task, device)
        if job.mode not in VARIANTS:  # those get a fuller check
            fingerprint.extend(fresh.fingerprint())
        time_calls(fresh.train, 2, device)

    compiled = count_compiled_graphs()
    peak = peak_rise(build_and_train, device)
    if device.type == "cpu" and count_compiled_graphs() > compiled:
        peak = 0  # it would be the compiler's memory
    if not all(abs(value) < 1e18 for value in fingerprint):  # NaN or too large to store
        fingerprint = []
    return {"peak_bytes": peak or None, "fingerprint": fingerprint}


def _best_profile(
    work: Workload, epoch_ms: float, device: torch.device
) -> tuple[Any, str, tuple[OperatorTime, ...]]:
    """The profiler, clock and operators of the first undistorted attempt, or of the shortest.

    The profiler's own small allocations split the heap's free blocks, so large tensors take fresh
    pages, and the page faults count as their operators' time. A later attempt reuses those pages.
    """
    attempts = []
    for _ in range(_PROFILE_ATTEMPTS):
        profiler = record(work.train, _TRACED_EPOCHS, device)
        clock, operators = operator_times(torch_events(profiler))
        attempts.append((profiler, clock, operators))
        if not is_distorted(operators, epoch_ms):
            break
    return min(attempts, key=lambda attempt: profiled_ms(attempt[2]))


def kernel_ms(events: Iterable[dict[str, Any]]) -> float:
    """The milliseconds in a Chrome trace during which at least one kernel is running."""
    spans = [
        (float(e["ts"]), float(e["dur"])) for e in events if e.get("cat") in _KERNELS and "dur" in e
    ]
    total, reached = 0.0, -math.inf
    for start, length in sorted(spans):
        total += max(start + length - max(start, reached), 0)
        reached = max(reached, start + length)
    return total / 1e3


def _export(profiler: Any, folder: Path) -> list[dict[str, Any]]:
    plain = folder / "trace.json"
    # `profiler.export_chrome_trace` forwards to this call. From torch 2.13 it adds an argument that
    # the override in Gaudi's bridge lacks, and so raises TypeError on release 1.24.2.
    profiler.profiler.export_chrome_trace(str(plain))
    trace = json.loads(plain.read_bytes().decode(errors="replace"), strict=False)
    for private in ("traceName", "host_name"):  # because users share their traces
        trace.pop(private, None)
    (folder / TRACE).write_bytes(gzip.compress(json.dumps(trace).encode()))
    return trace["traceEvents"]


def _environment(device: torch.device) -> dict[str, str]:
    known = {**describe_environment(device), "host": devices.name("cpu")}
    for package in (*DISTRIBUTIONS, "torch_scatter", "habana_torch_plugin"):
        found = next(iter(metadata.distributions(name=package)), None)
        if found is not None:
            known[package] = found.version
    return known


def _rounded(times: Iterable[float]) -> list[float]:
    return [max(round(value, 3), 0.001) for value in times]
