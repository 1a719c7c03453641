"""To and from dense tensors, torch's sparse layouts and SciPy."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from gdl_kit.ops import _checks
from gdl_kit.ops._host.arrays import to_array, untraced
from gdl_kit.ops._scatter.unsorted import broadcast
from gdl_kit.ops._sparse import arguments
from gdl_kit.ops._sparse.pattern import Pattern
from gdl_kit.ops._sparse.storage import SparseStorage
from gdl_kit.ops._sparse.values import pick, take

if TYPE_CHECKING:
    from gdl_kit.ops._sparse.tensor import SparseTensor


@untraced
def from_dense(mat: Tensor, has_value: bool) -> SparseStorage:
    _checks.check_tensor("mat", mat)
    if mat.dim() < 2:
        raise ValueError(f"expected mat with two dimensions or more, got {list(mat.shape)}")
    stored = to_array(mat != 0).any(axis=tuple(range(2, mat.dim())))
    cells = np.flatnonzero(stored)
    row, col = np.divmod(cells, max(mat.size(1), 1))
    pattern = Pattern(row, col, (mat.size(0), mat.size(1)), mat.device)
    return SparseStorage._of(
        pattern, pick(mat.flatten(0, 1) if has_value else None, cells, pattern)
    )


def from_torch(mat: Tensor, layout: torch.layout, has_value: bool) -> SparseStorage:
    _checks.check_tensor("mat", mat)
    if mat.layout != layout or mat.dim() - mat.dense_dim() != 2:
        raise ValueError(
            f"expected a matrix of layout {layout}, got {mat.layout} of shape {list(mat.shape)}"
        )
    if layout == torch.sparse_coo:
        mat = mat.coalesce()
        row, rowptr, col = mat.indices()[0], None, mat.indices()[1]
    else:
        row, rowptr, col = None, mat.crow_indices(), mat.col_indices()
    value = mat.values() if has_value else None
    return SparseStorage(row, rowptr, col, value, (mat.size(0), mat.size(1)), is_sorted=True)


def from_scipy(mat: Any, has_value: bool) -> SparseStorage:
    if not hasattr(mat, "tocsr"):
        raise TypeError(f"expected a SciPy sparse matrix, got {type(mat).__name__}")
    mat = mat.tocsr()
    rowptr, col = torch.tensor(mat.indptr), torch.tensor(mat.indices)
    value = torch.tensor(mat.data) if has_value else None
    return SparseStorage(None, rowptr, col, value, mat.shape, is_sorted=True)


@untraced
def to_dense(src: SparseTensor, dtype: torch.dtype | None = None) -> Tensor:
    """The matrix as a dense tensor. `dtype` applies only to a matrix without values.

    If entries share a position, the last is used. Call `coalesce` first to add them up instead.
    """
    pattern, value = src.storage._pattern, src._value_or_ones(dtype)
    rows, cols = pattern.shape
    dense = value.new_zeros(rows * cols, *value.shape[1:])
    cells = pattern.row * cols + pattern.col
    if not src.is_coalesced():
        cells, from_end = np.unique(cells[::-1], return_index=True)
        value = take(value, pattern.upload(pattern.nnz - 1 - from_end))
    dense.scatter_(0, broadcast(pattern.upload(cells), value, 0), value)
    return dense.view(src.sizes())


def to_torch_sparse_coo_tensor(src: SparseTensor, dtype: torch.dtype | None = None) -> Tensor:
    """A Gaudi card has no sparse layouts, so call `cpu()` before this or the CSR and CSC forms."""
    index = torch.stack(src.coo()[:2])
    value = src._value_or_ones(dtype)
    return torch.sparse_coo_tensor(index, value, src.sizes(), check_invariants=False)


def to_torch_sparse_csr_tensor(src: SparseTensor, dtype: torch.dtype | None = None) -> Tensor:
    rowptr, col, _ = src.csr()
    value = src._value_or_ones(dtype)
    return torch.sparse_csr_tensor(rowptr, col, value, src.sizes(), check_invariants=False)


def to_torch_sparse_csc_tensor(src: SparseTensor, dtype: torch.dtype | None = None) -> Tensor:
    colptr, row, value = src.csc()
    value = src._value_or_ones(dtype) if value is None else value
    return torch.sparse_csc_tensor(colptr, row, value, src.sizes(), check_invariants=False)


@untraced
def to_scipy(src: SparseTensor, layout: str | None = None, dtype: torch.dtype | None = None) -> Any:
    """A copy, as SciPy's `coo_matrix`, `csr_matrix` or `csc_matrix`."""
    from scipy import sparse

    if src.dim() > 2:
        raise ValueError(f"SciPy holds one value for each entry; this matrix is {src.sizes()}")
    pattern, data = src.storage._pattern, to_array(src._value_or_ones(dtype))
    layout = arguments.get_layout(layout)
    if layout == "coo":
        return sparse.coo_matrix((data, (pattern.row, pattern.col)), pattern.shape, copy=True)
    if layout == "csr":
        arrays = data, pattern.col, pattern.array("rowptr")
        return sparse.csr_matrix(arrays, pattern.shape, copy=True)
    order = pattern.array("csr2csc")
    arrays = data[order], pattern.row[order], pattern.array("colptr")
    return sparse.csc_matrix(arrays, pattern.shape, copy=True)
