"""What a worker measures. Each measure has a pass of its own, so that none disturbs another."""

from __future__ import annotations

import dataclasses
import gzip
import json
import math
import statistics
import sys
import time
from collections.abc import Iterable, Iterator
from importlib import metadata
from pathlib import Path
from typing import Any

import torch

from gdl_kit import device as devices
from gdl_kit.perf._runs import primitives
from gdl_kit.perf._runs.frameworks import import_dgl, import_file
from gdl_kit.perf._runs.job import EMULATED, TRACE, Job
from gdl_kit.perf._runs.workload import Workload
from gdl_kit.perf._step.memory import peak_rise
from gdl_kit.perf._step.operators import operator_times
from gdl_kit.perf._step.profiler import describe_environment
from gdl_kit.perf._step.recording import export_trace, record, torch_events
from gdl_kit.perf._step.timing import time_calls, time_for

_TRACED = 2
# Work on the device. CUDA and the Kineto route of Gaudi's bridge use the first three names, and the
# bridge's older route the others (read from its 1.24.2 and 1.19 source).
_KERNELS = ("kernel", "gpu_memcpy", "gpu_memset", "Kernel", "Memcpy", "Memset")


class UnavailableError(Exception):
    """This variant cannot run on this machine."""


def measure(job: Job) -> Iterator[dict[str, Any]]:
    """Fields of a `Run`, as they become known."""
    device = torch.device(job.plan.device)
    # setup() lends PyG the kit's ops. PyG is measured without them, where it can run so.
    if device.type == "hpu" or job.mode == "own":
        devices.setup(device, verbose=False)
    elif device.type == "cuda":
        torch.cuda.set_device(device.index or 0)
    if devices.is_emulated(device):
        raise UnavailableError(EMULATED)
    if job.plan.threads:
        torch.set_num_threads(job.plan.threads)
    choices = {"task": Path(job.task).name if job.task else "default"}
    if job.plan.batch_size:
        choices["fan_out"] = str(job.plan.fan_out)
    yield {"environment": _environment(device) | choices}
    _check_available(job.mode, device)
    sys.path.insert(0, str(Path(job.model).parent))
    code = import_file(job.model, "gdl_kit_variant")
    task = job.task and import_file(job.task, "gdl_kit_task")

    start = time.perf_counter()
    work = Workload(job, code, task, device)
    devices.synchronize(device)
    setup = (time.perf_counter() - start) * 1e3
    warmup = time_calls(work.train, work.period + 1, device)
    busy = time.process_time()
    epochs = time_calls(work.train, job.plan.epoch, device)
    busy = (time.process_time() - busy) * 1e3 / torch.get_num_threads()
    inference = work.inference()
    time_calls(inference, work.period, device)
    yield {
        "setup_ms": _rounded([setup]),
        "first_epoch_ms": _rounded(warmup[:1]),
        "repeats_ms": [_rounded(epochs)],
        "inference_ms": _rounded(time_for(inference, sum(epochs) / 1e3, 3, 200, device)),
    }
    if not job.thorough:
        return

    with primitives.marked(code):
        profiler = record(work.train, _TRACED, device)
    clock, operators = operator_times(torch_events(profiler))
    rows = [dataclasses.replace(row, time_ms=round(row.time_ms, 4)) for row in operators]
    yield {"clock": clock, "operators": list(map(dataclasses.asdict, rows))}

    events = _export(profiler, Path(job.folder))
    if device.type == "cpu":
        utilisation = busy / sum(epochs)
    else:  # the profiler slows the host, so its kernels are set against an epoch without it
        utilisation = kernel_ms(events) / (_TRACED + 1) / statistics.median(epochs)
    yield {"utilisation": round(min(utilisation, 1), 4) or None}

    # Built afresh, now that every library is loaded and compiled and so does not count.
    del work, inference, profiler, events
    fingerprint: list[float] = []

    def from_nothing() -> None:
        fresh = Workload(job, code, task, device)
        fingerprint.extend(fresh.fingerprint())
        time_calls(fresh.train, 2, device)

    peak = peak_rise(from_nothing, device)
    sound = all(abs(value) < 1e18 for value in fingerprint)  # false for NaN too
    yield {"peak_bytes": peak or None, "fingerprint": fingerprint * sound}


def kernel_ms(events: Iterable[dict[str, Any]]) -> float:
    """For how long at least one kernel of a Chrome trace runs."""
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
    export_trace(profiler, plain)
    trace = json.loads(plain.read_bytes().decode(errors="replace"), strict=False)
    for private in ("traceName", "host_name"):  # traces get passed around
        trace.pop(private, None)
    (folder / TRACE).write_bytes(gzip.compress(json.dumps(trace).encode()))
    return trace["traceEvents"]


def _check_available(mode: str, device: torch.device) -> None:
    if device.type == "hpu" and mode in ("dgl", "pyg-csr"):
        lacks = "DGL has no back end for" if mode == "dgl" else "Sparse tensors cannot be put on"
        raise UnavailableError(f"{lacks} Gaudi")
    if mode == "dgl":
        try:
            import_dgl().graph(([0], [0])).to(device)
        except Exception as error:
            first = str(error).strip().partition("\n")[0]
            raise UnavailableError(
                f"DGL does not run on {device.type} here ({first}). gdl-kit[perf] installs its "
                "CPU build; https://www.dgl.ai has those for CUDA."
            ) from error


def _environment(device: torch.device) -> dict[str, str]:
    known = {**describe_environment(device), "host": devices.name("cpu")}
    for package in ("torch_geometric", "dgl", "torch_scatter", "habana_torch_plugin"):
        found = next(iter(metadata.distributions(name=package)), None)
        if found is not None:
            known[package] = found.version
    return known


def _rounded(times: Iterable[float]) -> list[float]:
    return [max(round(value, 3), 0.001) for value in times]
