"""How far a step raises the bytes held by tensors, with one meaning on every device."""

from __future__ import annotations

import ctypes
import gc
import math
import sys
from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import TYPE_CHECKING, NamedTuple

from gdl_kit import device as devices
from gdl_kit.perf._step.operators import enclosing
from gdl_kit.perf._step.recording import STEP, record, torch_events

if TYPE_CHECKING:
    import torch

    from gdl_kit.device import DeviceLike

_CURVE_POINTS = 240


class Memory(NamedTuple):
    peak_bytes: int
    baseline_bytes: int | None = None
    peak_operator: str | None = None
    curve: tuple[int, ...] = ()


def measure_memory(step: Callable[[], object], device: torch.device) -> Memory:
    """Call `step` twice and measure the second call."""
    if device.type == "cpu":
        return _from_allocations(step, device)
    import torch

    step()  # as on the CPU, so that a profile trains a model equally far on every device
    devices.synchronize(device)
    devices.reset_peak_memory(device)
    # Gaudi 1.19 resets the peak to 0. The next allocation brings it up to the bytes in use.
    _held = torch.empty(1, device=device)
    devices.synchronize(device)
    baseline = devices.peak_memory(device)
    step()
    devices.synchronize(device)
    return Memory(max(devices.peak_memory(device) - baseline, 0), baseline)


def _from_allocations(step: Callable[[], object], device: torch.device) -> Memory:
    """Add up torch's allocations and releases.

    The process's resident size would say little, since the C allocator keeps what tensors free.
    """
    profiler = record(step, 1, device, memory=True)
    call = next(event for event in torch_events(profiler) if event.name == STEP)
    # events() keeps only each operator's net bytes, which hides the peaks inside operators.
    raw = profiler.profiler.kineto_results
    changes = [
        ((event.start_ns() - raw.trace_start_ns()) / 1e3, event.nbytes())
        for event in raw.events()
        if event.name() == "[memory]" and event.device_type().name == "CPU"
    ]
    changes = [change for change in changes if change[0] >= call.time_range.start]
    changes.sort(key=lambda change: change[0])
    levels = list(accumulate((size for _, size in changes), initial=0))
    peak = max(levels)
    if peak == 0:
        return Memory(0, curve=thin(levels))
    moment = changes[levels.index(peak) - 1][0]
    names = (event.name for event in enclosing([call], moment, moment))
    operator = next((name for name in names if name.startswith("aten::")), None)
    return Memory(peak, peak_operator=operator, curve=thin(levels))


def peak_rise(work: Callable[[], object], device: DeviceLike) -> int:
    """How many bytes memory rises by during the call. On the CPU that is the whole process's."""
    gc.collect()
    if sys.platform == "linux" and hasattr(libc := ctypes.CDLL(None), "malloc_trim"):
        libc.malloc_trim(0)  # or the call would reuse freed memory unseen
    devices.synchronize(device)
    devices.reset_peak_memory(device)
    before = devices.peak_memory(device)
    work()
    devices.synchronize(device)
    return max(devices.peak_memory(device) - before, 0)


def thin(levels: Sequence[int], points: int = _CURVE_POINTS) -> tuple[int, ...]:
    """At most `points` values, each the highest of those it replaces, to keep the peak."""
    stride = math.ceil(len(levels) / points)
    return tuple(max(levels[start : start + stride]) for start in range(0, len(levels), stride))
