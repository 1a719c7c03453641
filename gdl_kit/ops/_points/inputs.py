"""Checks coordinates, batch vectors and boundaries, and brings them to the host."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from gdl_kit._internal.checks import check_range
from gdl_kit.ops import _checks
from gdl_kit.ops._host.arrays import to_array, untraced

# Between these, squared distances neither overflow nor vanish in float32.
_FLOAT32_RANGE = (1e-10, 1e15)
_FLOAT64_LIMIT = 1e150


def as_numbers(name: str, values: Tensor) -> Tensor:
    """The values on the host, checked to be finite, with 16-bit floats converted to float32."""
    _checks.check_tensor(name, values)
    if values.is_complex():
        raise TypeError(f"expected {name} to hold real numbers, got {values.dtype}")
    values = values.detach().cpu()
    if values.is_floating_point():
        values = values if values.dtype == torch.float64 else values.float()
        finite = np.isfinite(values.numpy())
        if not finite.all():
            where = np.argwhere(~finite)[0].tolist()
            raise ValueError(
                f"expected {name} to be finite, got {float(values[tuple(where)])} at {where} "
                "(NaN and infinity are not allowed)"
            )
    return values


def as_rows(name: str, points: Tensor, flatten: bool = False) -> Tensor:
    points = as_numbers(name, points)
    shape = list(points.shape)
    width = math.prod(shape[1:])
    if not shape or (len(shape) > 2 and not flatten) or (shape[0] and not width):
        raise ValueError(f"expected {name} of shape [points, coordinates], got {shape}")
    return points.reshape(shape[0], width)


def as_points(name: str, points: Tensor, flatten: bool = False) -> np.ndarray:
    """The points as a matrix: float32 if its squared distances fit that type, else float64."""
    array = to_array(as_rows(name, points, flatten))
    largest = max(-float(array.min(initial=0)), float(array.max(initial=0)))
    if largest > _FLOAT64_LIMIT:
        raise ValueError(f"expected {name} within ±{_FLOAT64_LIMIT:g}, got {largest:g}")
    if array.dtype == np.float32 and _FLOAT32_RANGE[0] < largest < _FLOAT32_RANGE[1]:
        return array
    return array.astype(np.float64, copy=False)


def as_ids(name: str, ids: Tensor) -> np.ndarray:
    _checks.check_tensor(name, ids)
    if ids.is_floating_point() or ids.is_complex() or ids.dtype == torch.bool:
        raise TypeError(f"expected {name} to hold integers, got {ids.dtype}; use {name}.long()")
    if ids.dim() != 1:
        raise ValueError(f"expected {name} to be a vector, got shape {list(ids.shape)}")
    return to_array(ids).astype(np.int64, copy=False)


def as_batch(
    name: str, batch: Tensor | None, count: int, batch_size: int | None = None
) -> np.ndarray:
    """The cloud of each of `count` points."""
    if batch is None:
        return np.zeros(count, np.int64)
    ids = as_ids(name, batch)
    if len(ids) != count:
        raise ValueError(f"expected {name} with {count} entries, one per point, got {len(ids)}")
    _check_sorted(name, ids)
    if count and ids[0] < 0:
        raise ValueError(f"expected {name} with no negative entry, got {ids[0]}")
    if count and batch_size is not None and ids[-1] >= _checks.as_size("batch_size", batch_size):
        raise ValueError(f"expected {name} below batch_size, {batch_size}, got {ids[-1]}")
    return ids


def ptr_to_batch(name: str, ptr: Tensor | Sequence[int], count: int) -> Tensor:
    """The sorted index, on the host, that the boundaries `ptr` stand for."""
    bounds = as_ids(name, torch.as_tensor(ptr))
    _check_sorted(name, bounds)
    if not len(bounds) or bounds[0] != 0 or bounds[-1] != count:
        got = f"{bounds[0]} to {bounds[-1]}" if len(bounds) else "no entries"
        raise ValueError(f"expected {name} to run from 0 to {count}, got {got}")
    return torch.from_numpy(np.repeat(np.arange(len(bounds) - 1), np.diff(bounds)))


@untraced
def batch_to_ptr(batch: Tensor, size: int | None) -> Tensor:
    """Where each cloud of a batch vector starts, and where the last one ends."""
    ids = as_ids("batch", batch)
    _check_sorted("batch", ids)
    size = int(ids.max(initial=-1)) + 1 if size is None else size
    check_range("batch", ids, size)
    return torch.from_numpy(ids.searchsorted(np.arange(size + 1))).to(batch.device)


def _check_sorted(name: str, ids: np.ndarray) -> None:
    drops = np.flatnonzero(ids[1:] < ids[:-1])
    if len(drops):
        at = drops[0]
        raise ValueError(
            f"expected {name} to be sorted, got {ids[at]} then {ids[at + 1]} at position {at}"
        )
