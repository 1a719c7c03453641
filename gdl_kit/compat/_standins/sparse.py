"""torch_sparse: `SparseTensor`, its functions, and the operators that PyG's `EdgeIndex` calls."""

import importlib.util
import sys
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gdl_kit import ops
from gdl_kit.ops import SparseStorage, SparseTensor
from gdl_kit.ops._for_kit import (
    get_layout,
    ind2ptr,
    ptr2ind,
    spadd,
    sparse_cat,
    sparse_reduction,
    spmm_extreme,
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
    return spmm_extreme(src, other, largest=False)


def spmm_max(src: SparseTensor, other: Tensor) -> tuple[Tensor, Tensor]:
    return spmm_extreme(src, other, largest=True)


def spspmm_sum(src: SparseTensor, other: SparseTensor) -> SparseTensor:
    return src.spspmm(other)


def _csr(rowptr: Tensor, col: Tensor, value: Tensor | None) -> SparseTensor:
    return SparseTensor(rowptr=rowptr, col=col, value=value, is_sorted=True)


# The arguments that are unused here are needed only by torch_sparse's own backward pass.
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
    """Lets `torch.load(weights_only=True)` read matrices that the real torch_sparse saved.

    That needs the kit's classes allowed under torch_sparse's names, which torch can do from 2.6.
    """
    spec = importlib.util.find_spec("torch_sparse")
    if spec is not None and spec.origin == "gdl_kit.compat" and torch.__version__ >= "2.6":
        torch.serialization.add_safe_globals(
            [
                (SparseTensor, "torch_sparse.tensor.SparseTensor"),
                (SparseStorage, "torch_sparse.storage.SparseStorage"),
            ]
        )


_HERE = sys.modules[__name__]
# For each submodule, the names that torch_sparse also has at its top level. Most are methods of
# SparseTensor, called with the matrix as their first argument.
_PUBLIC = {
    "add": _from(SparseTensor, "add add_ add_nnz add_nnz_"),
    "bandwidth": _from(SparseTensor, "reverse_cuthill_mckee"),
    "cat": {"cat": sparse_cat},
    "coalesce": _from(ops, "coalesce"),
    "convert": _from(_HERE, "to_torch_sparse from_torch_sparse to_scipy from_scipy"),
    "diag": _from(SparseTensor, "remove_diag set_diag fill_diag get_diag"),
    "eye": _from(ops, "eye"),
    "index_select": _from(SparseTensor, "index_select index_select_nnz"),
    "masked_select": _from(SparseTensor, "masked_select masked_select_nnz"),
    "matmul": _from(SparseTensor, "matmul"),
    "metis": _from(SparseTensor, "partition"),
    "mul": _from(SparseTensor, "mul mul_ mul_nnz mul_nnz_"),
    "narrow": _from(SparseTensor, "narrow __narrow_diag__"),
    "permute": _from(SparseTensor, "permute"),
    "reduce": _from(SparseTensor, "sum mean min max"),
    "rw": _from(SparseTensor, "random_walk"),
    "saint": _from(SparseTensor, "saint_subgraph"),
    "sample": _from(SparseTensor, "sample sample_adj"),
    "select": _from(SparseTensor, "select"),
    "spadd": {"spadd": spadd},
    "spmm": _from(ops, "spmm"),
    "spspmm": _from(ops, "spspmm"),
    "storage": {"SparseStorage": SparseStorage},
    "tensor": {"SparseTensor": SparseTensor},
    "transpose": _from(SparseTensor, "t") | _from(ops, "transpose"),
}
_SUBMODULE_ONLY = {
    "matmul": {
        **_from(SparseTensor, "spmm spspmm"),
        **_from(_HERE, "spmm_sum spmm_mean spmm_min spmm_max spspmm_sum"),
        "spmm_add": spmm_sum,
        "spspmm_add": spspmm_sum,
    },
    "reduce": {"reduction": sparse_reduction},
    "storage": {"get_layout": get_layout},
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
