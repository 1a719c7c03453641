"""Sends each batch to the sampler that is fastest for its predicted size."""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from gdl_kit import device as devices
from gdl_kit._internal.checks import as_count
from gdl_kit.scale._arguments import as_nodes, as_weights
from gdl_kit.scale._metrics import sampled_graph_size
from gdl_kit.scale._sample import Sample

POLICIES = ("latency", "throughput")


@dataclass(frozen=True)
class LatencyCurve:
    """A sampler's mean and tail (95th percentile) milliseconds at rising predicted sizes."""

    sizes: Sequence[float]
    mean_ms: Sequence[float]
    tail_ms: Sequence[float]

    def __post_init__(self) -> None:
        if not len(self.sizes) == len(self.mean_ms) == len(self.tail_ms) >= 2:
            raise ValueError("a curve needs two or more sizes, and a mean and a tail for each")
        if not (np.diff(self.sizes) > 0).all():
            raise ValueError(f"expected a curve's sizes to rise, got {list(self.sizes)}")

    def at(self, size: Any, policy: str = "latency") -> Any:
        """The time at `size`: the tail under the policy "latency", the mean under "throughput".

        Beyond the largest size, the curve's last segment is extended.
        """
        times = self.tail_ms if policy == "latency" else self.mean_ms
        slope = (times[-1] - times[-2]) / (self.sizes[-1] - self.sizes[-2])
        return np.interp(size, self.sizes, times) + slope * np.maximum(size - self.sizes[-1], 0)


class Router:
    """Sends each batch to the fastest of several samplers. `print()` it to see its choices.

    Args:
        samplers: by name, samplers of one graph with the same fan-outs.
        curves: a `LatencyCurve` for each. `Router.calibrate` measures them.
        policy: "latency" compares the tails, and "throughput" the means. It can be changed later.
    """

    def __init__(
        self,
        samplers: Mapping[str, Any],
        curves: Mapping[str, LatencyCurve],
        policy: str = "latency",
    ) -> None:
        first = _check_alike(samplers)
        if curves.keys() != samplers.keys():
            raise ValueError(f"expected a curve for each of {list(samplers)}, got {list(curves)}")
        self.samplers, self.curves, self.policy = dict(samplers), dict(curves), policy
        self.csr_topo, self.sizes = first.csr_topo, first.sizes
        self.counts = dict.fromkeys(samplers, 0)
        self._predicted = sampled_graph_size(self.csr_topo, self.sizes).numpy()

    @classmethod
    def calibrate(
        cls,
        samplers: Mapping[str, Any],
        policy: str = "latency",
        *,
        batch_sizes: Sequence[int] = (1, 4, 16, 64, 256, 1024),
        repeats: int = 20,
        requests: Any = None,
    ) -> Router:
        """Time each sampler on this machine, on the same batches, until its device has finished.

        `requests` says how often each node is a target, as for `access_probability`.
        """
        first, random = _check_alike(samplers), np.random.default_rng(0)
        _check_policy(policy)
        places = [getattr(sampler, "device", "cpu") for sampler in samplers.values()]
        if any(map(devices.is_emulated, places)):
            raise devices.DeviceError("The device is emulated: its times would be the host's.")
        count, repeats = first.csr_topo.node_count, as_count("repeats", repeats)
        if len(set(batch_sizes)) < 2:
            raise ValueError(f"expected two or more different batch_sizes, got {batch_sizes}")
        weights = np.ones(count) if requests is None else as_weights("requests", requests, count)
        predicted = sampled_graph_size(first.csr_topo, first.sizes).numpy()
        sizes, times = [], np.zeros((len(samplers), len(batch_sizes), repeats + 1))
        for point, batch_size in enumerate(batch_sizes):
            shape = repeats + 1, as_count("a batch size", batch_size)
            batches = random.choice(count, shape, p=weights / weights.sum())
            sizes.append(predicted[batches].sum(1).mean())
            for repeat, batch in enumerate(batches):
                for index, sampler in enumerate(samplers.values()):
                    start = time.perf_counter()
                    sampler.sample(batch)
                    devices.synchronize(places[index])
                    times[index, point, repeat] = (time.perf_counter() - start) * 1e3
        rising, points = np.unique(sizes, return_index=True)
        warm = times[:, points, 1:]  # the first call of each shape may compile
        curves = {
            name: LatencyCurve(
                rising.tolist(), _monotone(own.mean(1)), _monotone(np.percentile(own, 95, axis=1))
            )
            for name, own in zip(samplers, warm, strict=True)
        }
        return cls(samplers, curves, policy)

    @property
    def policy(self) -> str:
        return self._policy

    @policy.setter
    def policy(self, policy: str) -> None:
        self._policy = _check_policy(policy)

    def choose(self, input_nodes: Any) -> str:
        """The name of the sampler for this batch."""
        nodes = as_nodes("input_nodes", input_nodes, len(self._predicted))
        return self._best(self._predicted[nodes].sum())

    def sample(self, input_nodes: Any) -> Sample:
        name = self.choose(input_nodes)
        self.counts[name] += 1
        return self.samplers[name].sample(input_nodes)

    def ranges(self) -> list[tuple[float, str]]:
        """Pairs `(size, name)`: from that size on, that sampler is the fastest.

        The first size is 0, and only the calibrated sizes are searched.
        """
        grid = self._grid()
        best = [self._best(size) for size in grid]
        changes = zip(grid[1:], pairwise(best), strict=True)
        return [(0.0, best[0]), *((float(size), b) for size, (a, b) in changes if a != b)]

    def budget(self, milliseconds: float) -> float:
        """The largest calibrated size that is sampled within that time, under the policy."""
        grid = self._grid()
        best = np.min([curve.at(grid, self.policy) for curve in self.curves.values()], axis=0)
        if best[0] > milliseconds:
            raise ValueError(f"even the smallest batch takes {best[0]:.3g} ms, not {milliseconds}")
        return float(grid[best <= milliseconds][-1])

    def __str__(self) -> str:
        (_, first), *later = self.ranges()
        if not later:
            return (
                f"For {self.policy}, {first} wins at every calibrated size: routing gains nothing."
            )
        steps = "".join(f", {name} from {size:,.0f} nodes" for size, name in later)
        return f"For {self.policy}: {first} for the smallest batches{steps}."

    def _best(self, size: float) -> str:
        return min(self.curves, key=lambda name: self.curves[name].at(size, self.policy))

    def _grid(self) -> np.ndarray:
        known = [size for curve in self.curves.values() for size in curve.sizes]
        return np.geomspace(max(min(known), 1), max(known), 1000)


def _check_policy(policy: str) -> str:
    if policy not in POLICIES:
        raise ValueError(f"expected policy to be one of {POLICIES}, got {policy!r}")
    return policy


def _check_alike(samplers: Mapping[str, Any]) -> Any:
    if not isinstance(samplers, Mapping) or not samplers:
        raise TypeError('expected samplers by name, such as {"host": a, "device": b}')
    first, *others = samplers.values()
    if any(s.csr_topo is not first.csr_topo or s.sizes != first.sizes for s in others):
        raise ValueError("the samplers must share one CSRTopo and have the same sizes")
    return first


def _monotone(times: np.ndarray) -> list[float]:
    """Lower each time to the least that was measured at its size or a larger one.

    More work never takes less time, and noise only adds time, so the lower figure is the truer.
    """
    return np.minimum.accumulate(times[::-1])[::-1].tolist()
