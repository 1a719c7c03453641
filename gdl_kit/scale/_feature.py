"""Node features in tiers: the device, other ranks' devices, host memory and a file."""

from __future__ import annotations

import math
import os
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gdl_kit._internal.checks import as_count
from gdl_kit.scale import _exchange
from gdl_kit.scale._arguments import Device, as_bytes, as_device, as_weights
from gdl_kit.scale._feature_file import FeatureFile
from gdl_kit.scale._lookup import as_rows, merge, take
from gdl_kit.scale._topology import CSRTopo, check_topology

_POLICIES = ("device_replicate", "p2p_clique_replicate")
_TIERS = ("device", "peer", "host", "file")


class Feature:
    """`feature[ids]` is `x[ids]` on the device, with the rows that are read most kept closest.

    Args:
        rank: this process's place in `device_list`.
        device_list: each rank's device; by default the one that `setup()` chose.
        device_cache_size: bytes on each device, such as `"200M"`.
        cache_policy: "device_replicate" caches the same rows on every rank.
            "p2p_clique_replicate" divides the most-read rows among the ranks, so that together
            they hold more. Every rank must then make each lookup at the same time.
        csr_topo: if given, the rows of the nodes with the highest out-degree are cached.
        probability: if given, the rows with the highest values are cached instead. Use the result
            of `access_probability`, for example. With neither argument, the first rows are cached.
            If the cache is divided among ranks, all of them must give the same values.
        host_cache_size: for features in a file, the bytes of host memory that cache the most-read
            rows after those on the device.

    Attributes:
        hits: the number of rows served so far by each of "device", "peer", "host" and "file".

    >>> feature = Feature(0, ["cpu"], device_cache_size=16).from_cpu_tensor(torch.arange(10, 15))
    >>> feature[[1, 4]], feature.hits["device"]
    (tensor([11, 14]), 1)
    """

    def __init__(
        self,
        rank: int = 0,
        device_list: Sequence[Device] | None = None,
        device_cache_size: int | str = 0,
        cache_policy: str = "device_replicate",
        csr_topo: CSRTopo | None = None,
        *,
        probability: Any = None,
        host_cache_size: int | str = 0,
    ) -> None:
        if cache_policy not in _POLICIES:
            raise ValueError(
                f"expected cache_policy to be one of {_POLICIES}, got {cache_policy!r}"
            )
        self.rank = as_count("rank", rank, least=0)
        if device_list is not None and (isinstance(device_list, str) or rank >= len(device_list)):
            raise ValueError(f"device_list has no device for rank {rank}: {device_list!r}")
        self.device = as_device(None if device_list is None else device_list[rank])
        self._ranks = 1
        if cache_policy == "p2p_clique_replicate":
            if device_list:
                self._ranks = len(device_list)
            elif torch.distributed.is_initialized():
                self._ranks = torch.distributed.get_world_size()
        if self._ranks > 1:
            _exchange.check_group(rank, self._ranks, None)
        if csr_topo is not None:
            check_topology(csr_topo)
            probability = csr_topo.out_degree if probability is None else probability
        self._heat = None if probability is None else as_weights("probability", probability)
        self._device_bytes = as_bytes("device_cache_size", device_cache_size)
        self._host_bytes = as_bytes("host_cache_size", host_cache_size)
        self._source: Tensor | FeatureFile | None = None
        self.reset_hits()

    def from_cpu_tensor(self, cpu_tensor: Tensor) -> Feature:
        """Fill it from a tensor. The tensor is not copied, so do not change it afterwards."""
        if not isinstance(cpu_tensor, Tensor) or cpu_tensor.layout != torch.strided:
            raise TypeError(
                f"expected a dense tensor, got {type(cpu_tensor).__name__}; see from_mmap"
            )
        if cpu_tensor.requires_grad:
            raise ValueError("a Feature is read-only and passes no gradients: give it x.detach()")
        return self._place(cpu_tensor.cpu())

    def from_mmap(self, np_array: np.ndarray | str | os.PathLike[str]) -> Feature:
        """Fill it from a `.npy` file or a mapped array. Only the cached rows are loaded."""
        return self._place(FeatureFile(np_array))

    @property
    def shape(self) -> torch.Size:
        return torch.Size(self._filled().shape)

    @property
    def dtype(self) -> torch.dtype:
        return self._filled().dtype

    def size(self, dim: int | None = None) -> Any:
        return self.shape if dim is None else self.shape[dim]

    def dim(self) -> int:
        return len(self.shape)

    def __len__(self) -> int:
        return self.shape[0]

    @property
    def hit_rate(self) -> float:
        """The share of rows that came from a device's cache."""
        return (self.hits["device"] + self.hits["peer"]) / max(sum(self.hits.values()), 1)

    def reset_hits(self) -> None:
        self.hits = dict.fromkeys(_TIERS, 0)

    def __getitem__(self, index: Any) -> Tensor:
        try:
            ids = as_rows(index, len(self))
        except (IndexError, TypeError, ValueError):
            if self._ranks > 1:
                _exchange.give_up(self.device, None)
            raise
        flat = ids.reshape(-1)
        places = self._places[flat].astype(np.int64)
        cold = np.flatnonzero(places >= self._hot)
        rows = self._from_host(flat[cold], places[cold] - self._hot)
        parts = [(cold, rows.to(self.device), None), *self._from_devices(places)]
        return merge(parts, len(flat)).reshape((*ids.shape, *self.shape[1:]))

    def __repr__(self) -> str:
        if self._source is None:
            return "Feature(empty)"
        return f"Feature(shape={list(self.shape)}, {len(self._cache)} rows on the device)"

    def _filled(self) -> Tensor | FeatureFile:
        if self._source is None:
            raise RuntimeError("this Feature is empty: call from_cpu_tensor() or from_mmap() first")
        return self._source

    def _place(self, source: Tensor | FeatureFile) -> Feature:
        """Sort the rows by how often they are read, and cache the first ones.

        A row's place is its position in that order. The first `_hot` places are on devices, and
        the next are in host memory.
        """
        if len(source.shape) == 0:
            raise ValueError("expected features with a row for each node, got a single number")
        count = source.shape[0]
        if self._heat is not None and len(self._heat) != count:
            raise ValueError(
                f"the features have {count} rows, and the ranking is of {len(self._heat)} nodes"
            )
        order = np.arange(count) if self._heat is None else np.argsort(-self._heat, kind="stable")
        row_bytes = max(math.prod(source.shape[1:]) * source.dtype.itemsize, 1)
        hot = min(self._device_bytes // row_bytes * self._ranks, count)
        if self._ranks > 1:
            _exchange.check_same("the ranking of the cached rows", order[:hot], self.device, None)
        cache = _read(source, order[self.rank % self._ranks : hot : self._ranks]).to(self.device)
        warm = self._host_bytes // row_bytes if isinstance(source, FeatureFile) else 0
        self._warm = _read(source, order[hot : hot + warm])
        self._source, self._cache, self._hot = source, cache, hot
        self._places = np.empty(count, np.int32 if count < 2**31 else np.int64)
        self._places[order] = np.arange(count)
        self.reset_hits()
        return self

    def _from_host(self, ids: np.ndarray, places: np.ndarray) -> Tensor:
        source, count = self._filled(), len(ids)
        in_file = int((places >= len(self._warm)).sum()) if isinstance(source, FeatureFile) else 0
        self.hits["host"] += count - in_file
        self.hits["file"] += in_file
        if self.device.type == "hpu" and count and self._hot:  # Gaudi compiles for each shape
            padding = (0, (1 << (count - 1).bit_length()) - count)
            ids, places = np.pad(ids, padding, "edge"), np.pad(places, padding, "edge")
        if isinstance(source, Tensor):
            return take(source, ids)
        warm, cold = (
            np.flatnonzero(side) for side in (places < len(self._warm), places >= len(self._warm))
        )
        rows = torch.empty(len(ids), *source.shape[1:], dtype=source.dtype)
        rows[torch.from_numpy(warm)] = take(self._warm, places[warm])
        rows[torch.from_numpy(cold)] = source.read(ids[cold])
        return rows

    def _from_devices(
        self, places: np.ndarray
    ) -> list[tuple[np.ndarray, Tensor, np.ndarray | None]]:
        hot = np.flatnonzero(places < self._hot)
        slots, holders = np.divmod(places[hot], self._ranks)
        mine = holders == self.rank % self._ranks
        self.hits["device"] += int(mine.sum())
        self.hits["peer"] += len(hot) - int(mine.sum())
        parts: list[Any] = [(hot[mine], self._cache, slots[mine])]
        if self._ranks > 1:
            theirs = [(holders == rank) & ~mine for rank in range(self._ranks)]
            rows = _exchange.exchange(
                [slots[chosen] for chosen in theirs],
                lambda asked: self._cache.index_select(0, asked.to(self.device)),
                self.device,
                None,
            )
            positions = np.concatenate([hot[chosen] for chosen in theirs])
            order = np.argsort(positions)
            parts.append((positions[order], rows, order))
        return parts


def _read(source: Tensor | FeatureFile, rows: np.ndarray) -> Tensor:
    return take(source, rows) if isinstance(source, Tensor) else source.read(rows)
