"""Sums and products, entry by entry. A missing value counts as 1."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from gdl_kit.ops import _checks
from gdl_kit.ops._host.arrays import untraced
from gdl_kit.ops._sparse import arguments
from gdl_kit.ops._sparse.pattern import merge
from gdl_kit.ops._sparse.storage import merged
from gdl_kit.ops._sparse.values import take

if TYPE_CHECKING:
    from gdl_kit.ops._sparse.tensor import SparseTensor


def add(src: SparseTensor, other: Tensor | SparseTensor) -> SparseTensor:
    """Adds `[M, 1, ...]` or `[1, N, ...]` to the stored entries, or adds two sparse matrices.

    The sum of two matrices has values only if both have.
    """
    if isinstance(other, Tensor):
        return add_nnz(src, _per_entry(src, other), "coo")
    return _union(src, other)


def add_(src: SparseTensor, other: Tensor | SparseTensor) -> SparseTensor:
    if isinstance(other, Tensor):
        return add_nnz_(src, _per_entry(src, other), "coo")
    src.storage = _union(src, other).storage
    return src


def mul(src: SparseTensor, other: Tensor | SparseTensor) -> SparseTensor:
    """Scales rows by `[M, 1, ...]` or columns by `[1, N, ...]`, or multiplies two sparse matrices.

    The two matrices must be coalesced and have values.
    """
    if isinstance(other, Tensor):
        return mul_nnz(src, _per_entry(src, other), "coo")
    return _intersection(src, other)


def mul_(src: SparseTensor, other: Tensor | SparseTensor) -> SparseTensor:
    if isinstance(other, Tensor):
        return mul_nnz_(src, _per_entry(src, other), "coo")
    src.storage = _intersection(src, other).storage
    return src


def add_nnz(src: SparseTensor, other: Tensor, layout: str | None = None) -> SparseTensor:
    """Adds one number for each entry, given in the order of `layout`."""
    value, other = _operands(src, other, layout)
    return src.set_value(other + 1 if value is None else value + other, "coo")


def add_nnz_(src: SparseTensor, other: Tensor, layout: str | None = None) -> SparseTensor:
    value, other = _operands(src, other, layout)
    return src.set_value_(other + 1 if value is None else value.add_(other), "coo")


def mul_nnz(src: SparseTensor, other: Tensor, layout: str | None = None) -> SparseTensor:
    """Multiplies by one number for each entry, given in the order of `layout`."""
    value, other = _operands(src, other, layout)
    return src.set_value(other if value is None else value * other, "coo")


def mul_nnz_(src: SparseTensor, other: Tensor, layout: str | None = None) -> SparseTensor:
    value, other = _operands(src, other, layout)
    return src.set_value_(other if value is None else value.mul_(other), "coo")


def _operands(src: SparseTensor, other: Tensor, layout: str | None) -> tuple[Tensor | None, Tensor]:
    _checks.check_tensor("other", other)
    value = src.storage.value()
    if other.dim() > 0:
        arguments.check_device("other", other, src.device())
        if other.size(0) not in (1, src.nnz()) and other.dim() >= src.dim() - 1:
            raise ValueError(
                f"expected other of shape [{src.nnz()}, ...], one for each entry; "
                f"got {list(other.shape)}"
            )
    if arguments.get_layout(layout) == "csc" and other.shape[:1] == (src.nnz(),):
        other = take(other, src.storage.csc2csr())
    return value, other if value is None else other.to(value.dtype)


def _per_entry(src: SparseTensor, other: Tensor) -> Tensor:
    rows, cols = src.sparse_sizes()
    arguments.check_device("other", other, src.device())
    if other.shape[:2] == (rows, 1):
        return take(other.squeeze(1), src.storage.row())
    if other.shape[:2] == (1, cols):
        return take(other.squeeze(0), src.storage.col())
    raise ValueError(
        f"Size mismatch: expected other of shape [{rows}, 1, ...] or [1, {cols}, ...], "
        f"got {list(other.shape)}"
    )


def _side_by_side(
    src: SparseTensor, other: SparseTensor
) -> tuple[np.ndarray, np.ndarray, tuple[int, int]]:
    src._check_peer("other", other)
    a, b = src.storage._pattern, other.storage._pattern
    shape = (max(a.shape[0], b.shape[0]), max(a.shape[1], b.shape[1]))
    return np.concatenate([a.row, b.row]), np.concatenate([a.col, b.col]), shape


@untraced
def _union(src: SparseTensor, other: SparseTensor) -> SparseTensor:
    row, col, shape = _side_by_side(src, other)
    a, b = src.storage.value(), other.storage.value()
    value = None if a is None or b is None else torch.cat([a, b])
    return src._of(*merged(row, col, value, shape, src.device(), "sum"))


@untraced
def _intersection(src: SparseTensor, other: SparseTensor) -> SparseTensor:
    row, col, shape = _side_by_side(src, other)
    for name, matrix in (("src", src), ("other", other)):
        if not matrix.is_coalesced():
            raise ValueError(f"{name} is not coalesced: call coalesce() first")
    (old, a), b = src._parts(), other.storage.value()
    if a is None or b is None:
        raise ValueError("expected both matrices to have values: call fill_value(1.0) first")
    slot = merge(row, col)[2]
    _, left, right = np.intersect1d(
        slot[: old.nnz], slot[old.nnz :], assume_unique=True, return_indices=True
    )
    value = take(a, old.upload(left)) * take(b, old.upload(right))
    return src._of(old.like(old.row[left], old.col[left], shape), value)
