"""Parts of a matrix: ranges, chosen rows and columns, chosen entries."""

from __future__ import annotations

import operator
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from gdl_kit._internal.checks import check_range
from gdl_kit.ops import _checks
from gdl_kit.ops._host.arrays import untraced
from gdl_kit.ops._sparse import arguments
from gdl_kit.ops._sparse.pattern import order_by, spans
from gdl_kit.ops._sparse.values import pick, take

if TYPE_CHECKING:
    from gdl_kit.ops._sparse.tensor import SparseTensor


@untraced
def narrow(src: SparseTensor, dim: int, start: int, length: int) -> SparseTensor:
    """`length` rows, columns or features from `start`, which may count from the end."""
    dim = arguments.as_dim(dim, src.dim())
    start, stop = _span(start, length, src.size(dim))
    old, value = src._parts()
    if dim == 0:
        return __narrow_diag__(src, (start, 0), (stop - start, old.shape[1]))
    if dim > 1:
        assert value is not None
        return src.set_value(value.narrow(dim - 1, start, stop - start), "coo")
    kept = np.flatnonzero((old.col >= start) & (old.col < stop))
    pattern = old.like(old.row[kept], old.col[kept] - start, (old.shape[0], stop - start))
    return src._of(pattern, pick(value, kept, old))


@untraced
def __narrow_diag__(
    src: SparseTensor, start: tuple[int, int], length: tuple[int, int]
) -> SparseTensor:
    """One block of a block-diagonal matrix: the inverse of `cat(..., dim=(0, 1))`."""
    old, value = src._parts()
    top, bottom = _span(start[0], length[0], old.shape[0])
    left, right = _span(start[1], length[1], old.shape[1])
    first, last = np.searchsorted(old.row, [top, bottom]).tolist()
    row, col = old.row[first:last] - top, old.col[first:last] - left
    check_range("the block's col", col, right - left)
    pattern = old.like(row, col, (bottom - top, right - left))
    return src._of(pattern, None if value is None else value[first:last])


def select(src: SparseTensor, dim: int, idx: int) -> SparseTensor:
    """One row, column or feature. The dimension stays, with size 1."""
    return narrow(src, dim, idx, 1)


@untraced
def index_select(src: SparseTensor, dim: int, idx: Tensor) -> SparseTensor:
    """The rows, columns or features `idx`, in that order; they may repeat."""
    dim = arguments.as_dim(dim, src.dim())
    return _choose(src, dim, arguments.read_ids("idx", idx, src.size(dim)))


@untraced
def masked_select(src: SparseTensor, dim: int, mask: Tensor) -> SparseTensor:
    """The rows, columns or features at which `mask` is true."""
    dim = arguments.as_dim(dim, src.dim())
    return _choose(src, dim, arguments.read_mask(mask, src.size(dim)))


@untraced
def index_select_nnz(src: SparseTensor, idx: Tensor, layout: str | None = None) -> SparseTensor:
    """The entries `idx`, numbered in the order of `layout`. The shape stays."""
    return _keep(src, arguments.read_ids("idx", idx, src.nnz()), layout)


@untraced
def masked_select_nnz(src: SparseTensor, mask: Tensor, layout: str | None = None) -> SparseTensor:
    """The entries at which `mask`, in the order of `layout`, is true. The shape stays."""
    return _keep(src, arguments.read_mask(mask, src.nnz()), layout)


def permute(src: SparseTensor, perm: Tensor) -> SparseTensor:
    """Renumbers the nodes of a square matrix: new node `i` is old node `perm[i]`."""
    check_square("permute", src)
    return index_select(index_select(src, 0, perm), 1, perm)


@untraced
def getitem(src: SparseTensor, index: Any) -> SparseTensor:
    """Each item selects along its own dimension: `adj[rows, cols]` is a submatrix."""
    items = index if isinstance(index, tuple) else (index,)
    ellipses = sum(item is ... for item in items)
    skipped = src.dim() - (len(items) - ellipses)
    if ellipses > 1 or skipped < 0:
        raise IndexError(f"too many indices for a SparseTensor with {src.dim()} dimensions")
    dim = 0
    for item in items:
        if item is ...:
            dim += skipped
        else:
            src = _apply(src, dim, item)
            dim += 1
    return src


def check_square(function: str, src: SparseTensor) -> None:
    if not src.is_quadratic():
        raise ValueError(
            f"{function} expected a square matrix, got {src.sparse_sizes()}; "
            "pass sparse_sizes when you build it"
        )


def _apply(src: SparseTensor, dim: int, item: Any) -> SparseTensor:
    if isinstance(item, slice):
        start, stop, step = item.indices(src.size(dim))
        if step != 1:
            return _choose(src, dim, np.arange(start, stop, step))
        return narrow(src, dim, start, max(stop - start, 0))
    if isinstance(item, (list, tuple, range, np.ndarray)):
        item = torch.from_numpy(np.array(item, dtype=None if np.size(item) else np.int64))
    if isinstance(item, Tensor) and item.dtype == torch.bool:
        return masked_select(src, dim, item)
    if isinstance(item, Tensor) and item.dim() > 0:
        return index_select(src, dim, item)
    if not hasattr(item, "__index__"):
        raise TypeError(f"expected an integer, slice, list, array or tensor as index, got {item!r}")
    return select(src, dim, operator.index(item))


def _span(start: int, length: int, size: int) -> tuple[int, int]:
    start, length = operator.index(start), _checks.as_size("length", length)
    first = start + size if start < 0 else start
    if first < 0 or first + length > size:
        raise IndexError(f"start {start} with length {length} is out of range for size {size}")
    return first, first + length


def _choose(src: SparseTensor, dim: int, ids: np.ndarray) -> SparseTensor:
    old, value = src._parts()
    if dim > 1:
        assert value is not None
        return src._of(old, take(value, old.upload(ids), dim - 1))
    if dim == 0:
        entries, row = spans(old.array("rowptr"), ids)
        pattern = old.like(row, old.col[entries], (len(ids), old.shape[1]))
    else:
        by_column, col = spans(old.array("colptr"), ids)
        entries = old.array("csr2csc")[by_column]
        order = order_by(old.row[entries], col)
        entries = entries[order]
        pattern = old.like(old.row[entries], col[order], (old.shape[0], len(ids)))
    return src._of(pattern, pick(value, entries, old))


def _keep(src: SparseTensor, entries: np.ndarray, layout: str | None) -> SparseTensor:
    old, value = src._parts()
    if arguments.get_layout(layout) == "csc":
        entries = old.array("csr2csc")[entries]
    entries = np.sort(entries)
    return src._of(old.subset(entries), pick(value, entries, old))
