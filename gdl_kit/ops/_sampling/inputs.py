"""Turns arguments into host arrays, and says what is wrong with them."""

from typing import NoReturn

import numpy as np
import torch
from torch import Tensor

from gdl_kit.ops import _checks
from gdl_kit.ops._host.arrays import to_array

UNBOUNDED = 2**63 - 1  # the size of a set of nodes that no argument counts


def as_vector(name: str, tensor: Tensor, length: int | None = None, per: str = "") -> np.ndarray:
    """32 or 64 bits wide. A contiguous CPU tensor of such a type is not copied."""
    _checks.check_tensor(name, tensor)
    if tensor.dim() != 1:
        raise ValueError(f"expected {name} with one dimension, got shape {list(tensor.shape)}")
    if length is not None and tensor.numel() != length:
        raise ValueError(
            f"expected {name} with {length} entries, one for each {per}; got {tensor.numel()}"
        )
    if tensor.is_complex():
        raise TypeError(f"expected {name} of a real type, got {tensor.dtype}")
    if tensor.element_size() < 4:
        tensor = tensor.cpu().float() if tensor.is_floating_point() else tensor.cpu().long()
    return to_array(tensor)


def as_ids(name: str, tensor: Tensor, length: int | None = None, per: str = "") -> np.ndarray:
    ids = as_vector(name, tensor, length, per)
    # torch.tensor([]) is a float tensor, and a common way to write "none".
    if len(ids) and (ids.dtype.kind == "f" or tensor.dtype == torch.bool):
        raise TypeError(f"expected {name} to hold integer ids, got {tensor.dtype}")
    return ids if ids.dtype.kind == "i" else ids.astype(np.int64)


def check_range(name: str, ids: np.ndarray, size: int) -> None:
    if len(ids) and (ids.min() < 0 or ids.max() >= size):
        at = int(np.argmax((ids < 0) | (ids >= size)))
        expected = "of 0 or more" if size == UNBOUNDED else f"in [0, {size})"
        raise IndexError(
            f"{name} is out of range: expected values {expected}, got {ids[at]} at position {at}"
        )


def check_weights(name: str, weight: np.ndarray) -> None:
    wrong = ~np.isfinite(weight) | (weight < 0)
    if wrong.any():
        at = int(wrong.argmax())
        raise ValueError(
            f"expected {name} to be finite and 0 or more, got {weight[at]} at position {at}"
        )


def id_type(like: Tensor) -> torch.dtype:
    return torch.int32 if like.dtype == torch.int32 else torch.int64


def as_result(ids: np.ndarray, like: Tensor) -> Tensor:
    return torch.from_numpy(ids).to(id_type(like)).to(like.device)


class Csr:
    """Node `i` has edges to `col[rowptr[i]:rowptr[i + 1]]`. Building one reads two values."""

    def __init__(self, rowptr: Tensor, col: Tensor, where: str = "") -> None:
        self.where = where  # " of (edge type)", for messages
        self.rowptr = as_ids(f"rowptr{where}", rowptr)
        self.col = as_ids(f"col{where}", col)
        self.num_rows = len(self.rowptr) - 1
        if self.num_rows < 0:
            raise ValueError(f"expected rowptr{where} with one entry more than nodes, got none")
        if self.rowptr[0] != 0 or self.rowptr[-1] != len(self.col):
            raise ValueError(
                f"expected rowptr{where} to run from 0 to the length of col, {len(self.col)}; "
                f"got {self.rowptr[0]} to {self.rowptr[-1]}"
            )

    def check(self, num_cols: int) -> None:
        """Reads the whole graph."""
        name = f"rowptr{self.where}"
        _checks.check_pointer_values(name, torch.from_numpy(self.rowptr), len(self.col))
        check_range(f"col{self.where}", self.col, num_cols)

    def explain_fault(self, num_cols: int) -> NoReturn:
        self.check(num_cols)
        raise RuntimeError(f"rowptr or col{self.where} changed while it was being read")
