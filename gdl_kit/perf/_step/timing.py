"""Wall-clock timing of a callable on a device that may run behind the host."""

from __future__ import annotations

import math
import statistics
from collections.abc import Callable, Sequence
from time import perf_counter
from typing import TYPE_CHECKING

from gdl_kit import device as devices

if TYPE_CHECKING:
    from gdl_kit.device import DeviceLike


def time_calls(step: Callable[[], object], calls: int, device: DeviceLike) -> tuple[float, ...]:
    """Milliseconds of each call, up to the moment that the device has finished its work."""
    times = []
    devices.synchronize(device)  # work queued earlier is not this step's
    for _ in range(calls):
        start = perf_counter()
        step()
        devices.synchronize(device)
        times.append((perf_counter() - start) * 1e3)
    return tuple(times)


def time_for(
    step: Callable[[], object], seconds: float, least: int, most: int, device: DeviceLike
) -> tuple[float, ...]:
    """As `time_calls`, with as many calls between `least` and `most` as fit in the time."""
    times = list(time_calls(step, least, device))
    while len(times) < most and sum(times) < seconds * 1e3:
        times += time_calls(step, 1, device)
    return tuple(times)


def percentile(times: Sequence[float], percent: int) -> float | None:
    """The nearest-rank percentile, or None if there are too few times for one to lie above it."""
    if not times or (percent > 50 and len(times) * (100 - percent) < 100):
        return None
    return sorted(times)[math.ceil(len(times) * percent / 100) - 1]


def quartiles(times: Sequence[float]) -> tuple[float, float, float]:
    """Lower quartile, median and upper quartile, never outside the measured range."""
    if len(times) == 1:
        return times[0], times[0], times[0]
    low, median, high = statistics.quantiles(times, n=4, method="inclusive")
    return low, median, high
