"""torch_sparse's `SparseTensor` and functions, on ordinary tensors. See docs/sparse.md."""

from gdl_kit.ops._sparse.functional import coalesce, eye, spmm, spspmm, transpose
from gdl_kit.ops._sparse.product import matmul
from gdl_kit.ops._sparse.storage import SparseStorage
from gdl_kit.ops._sparse.tensor import SparseTensor

__all__ = [
    "SparseStorage",
    "SparseTensor",
    "coalesce",
    "eye",
    "matmul",
    "spmm",
    "spspmm",
    "transpose",
]
