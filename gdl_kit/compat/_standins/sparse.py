"""torch_sparse: `SparseTensor`, its functions, and the operators that PyG's `EdgeIndex` calls."""

import importlib.util
import sys
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gdl_kit.ops import _checks
from gdl_kit.ops._sparse import (
    SparseStorage,
    SparseTensor,
    arguments,
    arithmetic,
    diagonal,
    functional,
    pattern,
    product,
    rearrange,
    reductions,
    sample,
    select,
)


def to_torch_sparse(index: Tensor, value: Tensor, m: int, n: int) -> Tensor:
    return torch.sparse_coo_tensor(index, value, (m, n), check_invariants=True)


def from_torch_sparse(A: Tensor) -> tuple[Tensor, Tensor]:
    return A.indices(), A.values()


def to_scipy(index: Tensor, value: Tensor, m: int, n: int) -> Any:
    from scipy.sparse import coo_matrix

    return coo_matrix((value.numpy(force=True), tuple(index.numpy(force=True))), (m, n))


def from_scipy(A: Any) -> tuple[Tensor, Tensor]:
    entries = A.tocoo()
    index = np.array([entries.row, entries.col], np.int64)
    return torch.from_numpy(index), torch.from_numpy(entries.data)


def spmm_sum(src: SparseTensor, other: Tensor) -> Tensor:
    return src.spmm(other)


def spmm_mean(src: SparseTensor, other: Tensor) -> Tensor:
    return src.spmm(other, "mean")


def spmm_min(src: SparseTensor, other: Tensor) -> tuple[Tensor, Tensor]:
    return product.spmm_extreme(src, other, largest=False)


def spmm_max(src: SparseTensor, other: Tensor) -> tuple[Tensor, Tensor]:
    return product.spmm_extreme(src, other, largest=True)


def spspmm_sum(src: SparseTensor, other: SparseTensor) -> SparseTensor:
    return src.spspmm(other)


@pattern.untraced
def ind2ptr(ind: Tensor, M: int) -> Tensor:
    rows = arguments.read_ids("ind", ind, _checks.as_size("M", M))
    if np.any(rows[1:] < rows[:-1]):
        raise ValueError("expected ind to be sorted")
    return torch.from_numpy(pattern.pointers(np.bincount(rows, minlength=M))).to(ind.device)


@pattern.untraced
def ptr2ind(ptr: Tensor, E: int) -> Tensor:
    rows = pattern.rows_from(arguments.read_pointers("ptr", ptr, E))
    return torch.from_numpy(rows).to(ptr.device)


def _csr(rowptr: Tensor, col: Tensor, value: Tensor | None) -> SparseTensor:
    return SparseTensor(rowptr=rowptr, col=col, value=value, is_sorted=True)


# The arguments that go unused here serve the compiled backward pass.
def csr_sum(
    row: Any,
    rowptr: Tensor,
    col: Tensor,
    value: Tensor | None,
    colptr: Any,
    csr2csc: Any,
    mat: Tensor,
) -> Tensor:
    return spmm_sum(_csr(rowptr, col, value), mat)


def csr_mean(
    row: Any,
    rowptr: Tensor,
    col: Tensor,
    value: Tensor | None,
    rowcount: Any,
    colptr: Any,
    csr2csc: Any,
    mat: Tensor,
) -> Tensor:
    return spmm_mean(_csr(rowptr, col, value), mat)


def csr_min(
    rowptr: Tensor, col: Tensor, value: Tensor | None, mat: Tensor
) -> tuple[Tensor, Tensor]:
    return spmm_min(_csr(rowptr, col, value), mat)


def csr_max(
    rowptr: Tensor, col: Tensor, value: Tensor | None, mat: Tensor
) -> tuple[Tensor, Tensor]:
    return spmm_max(_csr(rowptr, col, value), mat)


def _from(home: Any, names: str) -> dict[str, Any]:
    return {name: getattr(home, name) for name in names.split()}


def _allow_files_of_torch_sparse() -> None:
    """`torch.load` knows a class by the name in the file; before torch 2.6, only by its own."""
    spec = importlib.util.find_spec("torch_sparse")
    if spec is not None and spec.origin == "gdl_kit.compat" and torch.__version__ >= "2.6":
        torch.serialization.add_safe_globals(
            [
                (SparseTensor, "torch_sparse.tensor.SparseTensor"),
                (SparseStorage, "torch_sparse.storage.SparseStorage"),
            ]
        )


_HERE = sys.modules[__name__]
# By submodule: the names that torch_sparse also has at its top.
_PUBLIC = {
    "add": _from(arithmetic, "add add_ add_nnz add_nnz_"),
    "bandwidth": _from(sample, "reverse_cuthill_mckee"),
    "cat": _from(rearrange, "cat"),
    "coalesce": _from(functional, "coalesce"),
    "convert": _from(_HERE, "to_torch_sparse from_torch_sparse to_scipy from_scipy"),
    "diag": _from(diagonal, "remove_diag set_diag fill_diag get_diag"),
    "eye": _from(functional, "eye"),
    "index_select": _from(select, "index_select index_select_nnz"),
    "masked_select": _from(select, "masked_select masked_select_nnz"),
    "matmul": _from(product, "matmul"),
    "metis": _from(sample, "partition"),
    "mul": _from(arithmetic, "mul mul_ mul_nnz mul_nnz_"),
    "narrow": _from(select, "narrow __narrow_diag__"),
    "permute": _from(select, "permute"),
    "reduce": _from(reductions, "sum mean min max"),
    "rw": _from(sample, "random_walk"),
    "saint": _from(sample, "saint_subgraph"),
    "sample": _from(sample, "sample sample_adj"),
    "select": _from(select, "select"),
    "spadd": _from(functional, "spadd"),
    "spmm": _from(functional, "spmm"),
    "spspmm": _from(functional, "spspmm"),
    "storage": {"SparseStorage": SparseStorage},
    "tensor": {"SparseTensor": SparseTensor},
    "transpose": _from(rearrange, "t") | _from(functional, "transpose"),
}
_SUBMODULE_ONLY = {
    "matmul": {
        **_from(product, "spmm spspmm"),
        **_from(_HERE, "spmm_sum spmm_mean spmm_min spmm_max spspmm_sum"),
        "spmm_add": spmm_sum,
        "spspmm_add": spspmm_sum,
    },
    "reduce": _from(reductions, "reduction"),
    "storage": _from(arguments, "get_layout"),
}

EXPORTS = {
    "torch_sparse": {name: item for names in _PUBLIC.values() for name, item in names.items()},
    **{
        f"torch_sparse.{module}": names | _SUBMODULE_ONLY.get(module, {})
        for module, names in _PUBLIC.items()
    },
    "torch.ops.torch_sparse": {
        "ind2ptr": ind2ptr,
        "ptr2ind": ptr2ind,
        "spmm_sum": csr_sum,
        "spmm_mean": csr_mean,
        "spmm_min": csr_min,
        "spmm_max": csr_max,
    },
}

_allow_files_of_torch_sparse()
