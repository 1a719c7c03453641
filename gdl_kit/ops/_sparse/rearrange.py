"""Transposing matrices, making them symmetric, and joining them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import torch

from gdl_kit.ops import _checks
from gdl_kit.ops._host.arrays import untraced
from gdl_kit.ops._sparse import arguments
from gdl_kit.ops._sparse.pattern import CACHED
from gdl_kit.ops._sparse.storage import SparseStorage, arrange, merged
from gdl_kit.ops._sparse.values import take

if TYPE_CHECKING:
    from gdl_kit.ops._sparse.tensor import SparseTensor


@untraced
def t(src: SparseTensor) -> SparseTensor:
    """The transpose."""
    old, value = src._parts()
    order = old.array("csr2csc")
    pattern = old.like(old.col[order], old.row[order], (old.shape[1], old.shape[0]))
    return src._of(pattern, None if value is None else take(value, old.tensor("csr2csc")))


@untraced
def to_symmetric(src: SparseTensor, reduce: str = "sum") -> SparseTensor:
    """`reduce` of the matrix and its transpose, made square. A sum doubles the diagonal."""
    _checks.check_choice("reduce", reduce, arguments.REDUCTIONS)
    old, value = src._parts()
    row, col = np.concatenate([old.row, old.col]), np.concatenate([old.col, old.row])
    value = None if value is None else torch.cat([value, value])
    size = max(old.shape)
    return src._of(*merged(row, col, value, (size, size), old.device, reduce))


@untraced
def is_symmetric(src: SparseTensor) -> bool:
    if not src.is_quadratic():
        return False
    old, value = src._parts()
    ordered = src._of(*arrange(old.row, old.col, value, old.shape, old.device))
    return ordered == t(ordered)


@untraced
def cat(tensors: Sequence[SparseTensor], dim: int | Sequence[int]) -> SparseTensor:
    """Joins matrices along `dim`, or along the diagonal for `dim=(0, 1)`.

    The result has values only if every matrix has.
    """
    if len(tensors) == 0:
        raise ValueError("expected at least one SparseTensor to join")
    first = tensors[0]
    if not isinstance(getattr(first, "storage", None), SparseStorage):
        raise TypeError(f"expected tensors to hold SparseTensors, got {type(first).__name__}")
    for tensor in tensors:
        first._check_peer("each of tensors", tensor)
    if isinstance(dim, Sequence):
        if sorted(dim) != [0, 1]:
            raise ValueError(f"expected dim to be one dimension or (0, 1), got {dim}")
        return _join(tensors, (True, True), ("rowptr", *CACHED))
    dim = arguments.as_dim(dim, first.dim())
    if dim == 0:
        return _join(tensors, (True, False), ("rowptr", "rowcount"))
    if dim == 1:
        return _join(tensors, (False, True), ("colptr", "colcount"))
    pattern = first.storage._pattern
    if not all(t.has_value() and pattern.equals(t.storage._pattern) for t in tensors):
        raise ValueError(f"to join along dim {dim}, all must have values at the same positions")
    return first._of(pattern, torch.cat([t._value_or_ones() for t in tensors], dim - 1))


def _join(
    tensors: Sequence[SparseTensor], stacked: tuple[bool, bool], inherited: Sequence[str]
) -> SparseTensor:
    parts = [tensor.storage._pattern for tensor in tensors]
    sizes = np.array([part.shape for part in parts], np.int64)
    corners = np.where(stacked, np.cumsum(sizes, axis=0) - sizes, 0)
    height, width = (corners + sizes).max(axis=0).tolist()
    shifts = np.repeat(corners, [part.nnz for part in parts], axis=0)
    row = np.concatenate([part.row for part in parts]) + shifts[:, 0]
    col = np.concatenate([part.col for part in parts]) + shifts[:, 1]
    valued = all(tensor.has_value() for tensor in tensors)
    value = torch.cat([tensor._value_or_ones() for tensor in tensors]) if valued else None
    pattern, value = arrange(row, col, value, (height, width), parts[0].device, stacked[0])
    return tensors[0]._of(pattern.inherit(parts, inherited), value)
