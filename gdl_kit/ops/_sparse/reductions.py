"""Reductions over the stored entries; the zeros between them take no part."""

from __future__ import annotations

from typing import TYPE_CHECKING

import torch
from torch import Tensor

from gdl_kit.ops import _checks
from gdl_kit.ops._scatter.unsorted import scatter
from gdl_kit.ops._sparse import arguments
from gdl_kit.ops._sparse.values import fold

if TYPE_CHECKING:
    from gdl_kit.ops._sparse.tensor import SparseTensor


def sum(src: SparseTensor, dim: int | None = None) -> Tensor:
    """Over `dim`, or over everything: `dim=1` gives one number for each row."""
    return reduction(src, dim, "sum")


def mean(src: SparseTensor, dim: int | None = None) -> Tensor:
    return reduction(src, dim, "mean")


def min(src: SparseTensor, dim: int | None = None) -> Tensor:
    return reduction(src, dim, "min")


def max(src: SparseTensor, dim: int | None = None) -> Tensor:
    return reduction(src, dim, "max")


def reduction(src: SparseTensor, dim: int | None = None, reduce: str = "sum") -> Tensor:
    _checks.check_choice("reduce", reduce, arguments.REDUCTIONS)
    reduce = "sum" if reduce == "add" else reduce
    storage, value = src.storage, src.storage.value()
    if dim is None:
        if value is not None:
            return getattr(value, reduce)()
        return torch.full(
            (), src.nnz() if reduce == "sum" else 1, dtype=src.dtype(), device=src.device()
        )
    dim = arguments.as_dim(dim, src.dim())
    if value is None:
        if reduce != "sum":
            return torch.ones(src.size(1 - dim), dtype=src.dtype(), device=src.device())
        return (storage.rowcount() if dim == 1 else storage.colcount()).to(src.dtype())
    if dim == 0:
        return scatter(value, storage.col(), 0, None, src.size(1), reduce)
    if dim == 1:
        return fold(value, storage.row(), src.size(0), reduce)
    result = getattr(value, reduce)(dim - 1)
    return result if isinstance(result, Tensor) else result.values
