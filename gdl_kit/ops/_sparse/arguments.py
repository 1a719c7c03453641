"""Checks what users pass, and copies indices to the host."""

import warnings
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gdl_kit._internal.checks import check_range
from gdl_kit.ops import _checks
from gdl_kit.ops._sparse.pattern import Pattern, rows_from

REDUCTIONS = ("sum", "add", "mean", "min", "max")


def read_ids(name: str, ids: Any, below: int | None = None) -> np.ndarray:
    """The checked ids, copied to the host.

    A view would not be safe: the caller may change its tensor, or move it to shared memory, which
    frees the memory behind the view.
    """
    _checks.check_tensor(name, ids)
    if ids.dtype not in (torch.int64, torch.int32):
        raise TypeError(f"expected {name} of type torch.int64, got {ids.dtype}; use {name}.long()")
    if ids.dim() != 1:
        raise ValueError(f"expected {name} with one dimension, got shape {list(ids.shape)}")
    array = np.empty(ids.numel(), np.int64)
    torch.from_numpy(array).copy_(ids.cpu())
    check_range(name, array, below)
    return array


def read_pointers(name: str, ptr: Any, total: int) -> np.ndarray:
    array = read_ids(name, ptr)
    if len(array) == 0 or array[0] != 0 or array[-1] != total:
        got = f"{array[0]} to {array[-1]}" if len(array) else "an empty tensor"
        raise ValueError(f"expected {name} to run from 0 to {total}, the entry count; got {got}")
    drops = np.flatnonzero(array[1:] < array[:-1])
    if len(drops):
        raise ValueError(f"expected {name} never to decrease, but it does at position {drops[0]}")
    return array


def read_mask(mask: Any, length: int) -> np.ndarray:
    """The positions at which `mask` is true."""
    _checks.check_tensor("mask", mask)
    if mask.dtype != torch.bool:
        raise TypeError(f"expected mask of type torch.bool, got {mask.dtype}")
    if mask.shape != (length,):
        raise ValueError(f"expected mask of shape [{length}], got {list(mask.shape)}")
    return np.flatnonzero(mask.cpu().numpy())


def read_sizes(sizes: Any) -> tuple[int | None, int | None]:
    if sizes is None:
        return None, None
    if not hasattr(sizes, "__len__") or len(sizes) != 2:
        raise ValueError(f"expected sparse_sizes to be (rows, columns), got {sizes!r}")
    rows, cols = (None if n is None else _checks.as_size("sparse_sizes", n) for n in sizes)
    return rows, cols


def read_positions(
    row: Any, rowptr: Any, col: Any, sparse_sizes: Any
) -> tuple[np.ndarray, np.ndarray, tuple[int, int]]:
    """Rows, columns and shape, in the order given."""
    if col is None or (row is None and rowptr is None):
        raise ValueError("expected col=, and row= or rowptr=; pass them by keyword")
    height, width = read_sizes(sparse_sizes)
    cols = read_ids("col", col, width)
    if rowptr is not None:
        ptr = read_pointers("rowptr", rowptr, len(cols))
        if height not in (None, len(ptr) - 1):
            raise ValueError(f"expected rowptr for {height} rows, got one for {len(ptr) - 1}")
        height = len(ptr) - 1
    rows = rows_from(ptr) if row is None else read_ids("row", row, height)
    if len(rows) != len(cols):
        raise ValueError(f"expected row and col of one length, got {len(rows)} and {len(cols)}")
    for name, tensor in (("row", row), ("rowptr", rowptr)):
        if tensor is not None:
            check_device(name, tensor, col.device)
    height = int(rows.max(initial=-1)) + 1 if height is None else height
    width = int(cols.max(initial=-1)) + 1 if width is None else width
    return rows, cols, (height, width)


def split_index(name: str, index: Any) -> tuple[Tensor, Tensor]:
    """The two rows of a `[2, nnz]` tensor, or a pair of vectors."""
    if isinstance(index, Tensor) and (index.dim() != 2 or index.size(0) != 2):
        raise ValueError(f"expected {name} of shape [2, nnz], got {list(index.shape)}")
    if not isinstance(index, (Tensor, tuple, list)) or len(index) != 2:
        raise TypeError(f"expected {name} to be a tensor, got {type(index).__name__}")
    return index[0], index[1]


def check_device(name: str, tensor: Tensor | Pattern, device: torch.device) -> None:
    if tensor.device != device:
        raise ValueError(
            f"expected {name} on the same device as the sparse matrix, {device}; "
            f"got {tensor.device}"
        )


def check_value(value: Any, nnz: int, device: torch.device) -> None:
    _checks.check_tensor("value", value)
    if value.dim() == 0 or value.size(0) != nnz:
        raise ValueError(
            f"expected value of shape [{nnz}, ...], one for each entry; got {list(value.shape)}"
        )
    check_device("value", value, device)


def as_dim(dim: int, rank: int) -> int:
    if not -rank <= dim < rank:
        raise IndexError(f"expected dim in [{-rank}, {rank - 1}], got {dim}")
    return dim % rank


def get_layout(layout: str | None = None) -> str:
    if layout is None:
        warnings.warn('`layout` argument unset: taking entries in "coo" order', stacklevel=2)
        return "coo"
    _checks.check_choice("layout", layout, ("coo", "csr", "csc"))
    return layout
