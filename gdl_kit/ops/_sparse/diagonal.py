"""The diagonals. Diagonal `k` holds the entries with `col - row == k`."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from gdl_kit.ops._host.arrays import untraced
from gdl_kit.ops._sparse.pattern import Pattern, order_by
from gdl_kit.ops._sparse.values import pick, take

if TYPE_CHECKING:
    from gdl_kit.ops._sparse.tensor import SparseTensor


@untraced
def remove_diag(src: SparseTensor, k: int = 0) -> SparseTensor:
    """The matrix without the entries on diagonal `k`."""
    old, value = src._parts()
    kept = np.flatnonzero(old.col - old.row != k)
    pattern = old.subset(kept).inherit([old], ["rowcount", "colcount"])
    return src._of(pattern, pick(value, kept, old))


@untraced
def set_diag(src: SparseTensor, values: Tensor | None = None, k: int = 0) -> SparseTensor:
    """The matrix with diagonal `k` filled with `values`, or with ones.

    A matrix without values gets the new entries, but still has no values.
    """
    old, value = src._parts()
    # Cached, because GCNConv and GATConv call this in every forward pass.
    pattern, source = old.remember(("diagonal", k), lambda: _with_diagonal(old, k))
    if value is None:
        return src._of(pattern or old, None)
    shape = (_length(old, k), *value.shape[1:])
    diagonal = torch.as_tensor(
        1 if values is None else values, dtype=value.dtype, device=old.device
    )
    try:
        diagonal = diagonal.expand(shape)
    except RuntimeError:
        raise ValueError(
            f"expected values of shape {list(shape)} for diagonal {k}, got {list(diagonal.shape)}"
        ) from None
    return src._of(pattern or old, take(torch.cat([value, diagonal]), source))


def fill_diag(src: SparseTensor, fill_value: float, k: int = 0) -> SparseTensor:
    """`set_diag` with one number."""
    value = src.storage.value()
    return set_diag(src, None if value is None else value.new_full((), fill_value), k)


@untraced
def get_diag(src: SparseTensor) -> Tensor:
    """The main diagonal as a dense tensor. If entries share a position, the last is used."""
    old = src.storage._pattern
    value = src._value_or_ones()
    source = np.full(min(old.shape), old.nnz)
    entries = np.flatnonzero(old.row == old.col)
    source[old.row[entries]] = entries
    return take(torch.cat([value, value.new_zeros(1, *value.shape[1:])]), old.upload(source))


def _length(pattern: Pattern, k: int) -> int:
    return max(0, min(pattern.shape[0] + min(k, 0), pattern.shape[1] - max(k, 0)))


def _with_diagonal(old: Pattern, k: int) -> tuple[Pattern | None, Tensor]:
    """The new pattern, and each entry's place among the old values followed by the diagonal's.

    None stands for the old pattern: repeated calls would otherwise keep a chain of copies alive.
    """
    kept = np.flatnonzero(old.col - old.row != k)
    steps = np.arange(_length(old, k))
    row = np.concatenate([old.row[kept], steps - min(k, 0)])
    col = np.concatenate([old.col[kept], steps + max(k, 0)])
    order = order_by(row, col)
    pattern = old.like(row[order], col[order])
    source = old.upload(np.concatenate([kept, steps + old.nnz])[order])
    return None if pattern.equals(old) else pattern, source
