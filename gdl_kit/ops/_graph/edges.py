"""A graph's structure, without weights. Edges are grouped by either end when first needed."""

from collections.abc import Callable, Hashable
from contextlib import AbstractContextManager, nullcontext
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor

from gdl_kit._internal import torch_private
from gdl_kit._internal.checks import check_range
from gdl_kit.ops._host.arrays import to_array
from gdl_kit.ops._host.sorted_rows import Rows, is_not_traced
from gdl_kit.ops._scatter.groups import Groups, align
from gdl_kit.ops._watch import Watch

SOURCE, TARGET = 0, 1

_Value = TypeVar("_Value")


def remember(cache: dict[Any, Any], key: Hashable, make: Callable[[], _Value]) -> _Value:
    """Returns `cache[key]`, after storing `make()` there if it is missing.

    Under `torch.compile` or `torch.func` nothing new is stored, so `make` runs in every call.
    """
    if key in cache:
        return cache[key]
    if torch.compiler.is_compiling() or torch_private.in_function_transform():
        return make()
    with torch.inference_mode(False):  # what an evaluation caches must also work in training
        value = cache[key] = make()
    return value


def full_precision(like: Tensor) -> AbstractContextManager[Any]:
    """Turns off Gaudi's autocast, which computes even the terms of a long sum in bfloat16."""
    return torch.autocast("hpu", enabled=False) if like.device.type == "hpu" else nullcontext()


class Edges:
    """An edge that the mask switches off is put in a spare group, past the last node."""

    def __init__(self, index: Tensor, sizes: tuple[int, int], mask: Tensor | None) -> None:
        self.index = index
        self.sizes = sizes
        self.mask = mask
        self.cache: dict[Any, Any] = {}
        self._kept: dict[str, tuple[Tensor, Watch, dict[int, np.ndarray]]] = {}

    def check_values(self) -> None:
        """Checks the ids of a CPU graph. On a device this would wait, so it is left to torch."""
        if is_not_traced(self.index) and self.index.is_cpu and self.index.numel():
            highest = to_array(self.index).view(np.uint64).max(axis=1)  # a negative id is huge
            for end, name in enumerate(("a source in edge_index", "a target in edge_index")):
                if highest[end] >= self.sizes[end]:
                    check_range(name, self.index[end], self.sizes[end])

    def node(self, end: int) -> Tensor:
        """Each edge's group at that end."""
        mask = self.mask
        if mask is None:
            return self.index[end]
        return remember(
            self.cache, ("node", end), lambda: torch.where(mask, self.index[end], self.sizes[end])
        )

    def read_mask(self) -> None:
        """Reads the mask now for both ends, so that a backward pass is safe from edits to it."""
        self.node(SOURCE)
        self.node(TARGET)

    def count_groups(self, end: int) -> int:
        return self.sizes[end] if self.mask is None else self.sizes[end] + 1

    def groups(self, end: int, rank: int) -> Groups:
        return _PreparedGroups(self, end, rank)

    def rows(self, end: int) -> Rows:
        size = self.count_groups(end)
        return remember(self.cache, ("rows", end), lambda: Rows(self.node(end), size))

    def others(self, end: int) -> np.ndarray:
        """The node at the other end of each edge, in the order of `rows(end)`."""

        def in_order() -> np.ndarray:
            self.check_values()  # the kernels trust this array, and the index may have changed
            edge = self.rows(end).edge
            ids = edge.dtype if self.sizes[1 - end] < 2**31 else np.int64
            return to_array(self.index[1 - end]).astype(ids).take(edge)

        return remember(self.cache, ("others", end), in_order)

    def keep_weights(self, role: str, weight: Tensor) -> Tensor:
        """Records that these weights will be used again unchanged, so a sorted copy may be kept."""
        if is_not_traced(weight) and not weight.requires_grad and not weight.is_inference():
            self._kept[role] = weight, Watch(weight, values=True), {}
        return weight

    def weights(self, weight: Tensor, end: int) -> tuple[np.ndarray | None, np.ndarray]:
        """The position of the weight of each edge of `rows(end)`, and the weights.

        The positions are None if the weights are already in the order of those edges.
        """
        for kept, watch, by_end in self._kept.values():
            same = kept.data_ptr() == weight.data_ptr() and kept.numel() == weight.numel()
            if same and weight.is_contiguous() and watch.is_current():
                if end not in by_end:
                    by_end[end] = to_array(weight).take(self.rows(end).edge, axis=0)
                return None, by_end[end]
        return self.rows(end).edge, to_array(weight)

    def degree(self, end: int) -> Tensor:
        def count() -> Tensor:
            return self.trim(self.groups(end, 1).count(torch.float32), end)

        return remember(self.cache, ("degree", end), count)

    def spread(self, per_node: Tensor, end: int) -> Tensor:
        if self.mask is not None:
            per_node = torch.nn.functional.pad(per_node, [0, 0] * (per_node.dim() - 1) + [0, 1])
        return self.groups(end, per_node.dim()).spread(per_node)

    def trim(self, per_group: Tensor, end: int) -> Tensor:
        return per_group if self.mask is None else per_group[: self.sizes[end]]


class _PreparedGroups(Groups):
    prepared = True

    def __init__(self, edges: Edges, end: int, rank: int) -> None:
        super().__init__(align(edges.node(end), rank, 0), 0, edges.count_groups(end))
        self.edges = edges
        self.end = end

    def rows(self) -> Rows:
        self._rows = self.edges.rows(self.end)
        return self._rows

    def check_values(self) -> None:
        check_range("edge_index", self.index, self.size)
