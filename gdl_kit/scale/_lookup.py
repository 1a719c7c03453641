"""Indexing as a tensor would do it, for rows that are kept in several places."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gdl_kit.ops._host.arrays import to_array, to_tensor
from gdl_kit.ops._host.sorted_rows import suits_host
from gdl_kit.scale._arguments import as_integers


def as_rows(index: Any, count: int) -> np.ndarray:
    """The rows that `x[index]` would take, in its shape: for ids, a mask or a slice."""
    if isinstance(index, slice):
        return np.arange(*index.indices(count))
    if isinstance(index, tuple):
        raise TypeError("only rows can be looked up: write feature[ids][:, columns]")
    array = to_array(index) if isinstance(index, Tensor) else np.asarray(index)
    if array.dtype == bool and array.shape == (count,):
        return np.flatnonzero(array)
    ids = as_integers("ids", array)
    lowest, highest = ids.min(initial=0), ids.max(initial=-1)
    if lowest < -count or highest >= count:
        raise IndexError(
            f"id {highest if highest >= count else lowest} is not among the {count} rows"
        )
    return np.where(ids < 0, ids + count, ids) if lowest < 0 else ids


def take(table: Tensor, rows: np.ndarray) -> Tensor:
    if table.dim() == 2 and table.is_contiguous() and suits_host(table, 2**62):
        from gdl_kit.ops._host.kernels.blocks import copy_rows  # it asks for each row ahead of time

        values = to_array(table)
        out = np.empty((len(rows), values.shape[1]), values.dtype)
        if not table.requires_grad and copy_rows(values, rows, out):
            return torch.from_numpy(out)
    return table.index_select(0, to_tensor(rows, table.device))


def merge(parts: Sequence[tuple[np.ndarray, Tensor, np.ndarray | None]], count: int) -> Tensor:
    """`count` rows from parts `(positions, table, its rows or None for all in turn)`."""
    filled = [part for part in parts if len(part[0])] or parts[:1]
    if len(filled) == 1:
        _, table, rows = filled[0]
        return table[:count] if rows is None else take(table, rows)
    result = None
    for positions, table, rows in filled:
        # Whole-size reads and a choice, not a scatter, so that shapes do not follow the hits.
        source = np.zeros(count, np.int64)
        source[positions] = np.arange(len(positions)) if rows is None else rows
        own = np.zeros([count] + [1] * (table.dim() - 1), bool)
        own[positions] = True
        spread = take(table, source)
        result = (
            spread if result is None else torch.where(to_tensor(own, table.device), spread, result)
        )
    assert result is not None
    return result
