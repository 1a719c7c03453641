"""torch_sparse's functions on a bare `index` of shape `[2, nnz]` and its `value`."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from gdl_kit.ops import _checks
from gdl_kit.ops._host.arrays import untraced
from gdl_kit.ops._sparse import arguments
from gdl_kit.ops._sparse.pattern import pointers, rows_from
from gdl_kit.ops._sparse.tensor import SparseTensor

Entries = tuple[Tensor, Tensor | None]


def coalesce(index: Tensor, value: Tensor | None, m: int, n: int, op: str = "add") -> Entries:
    """Sorts the entries of an `m` x `n` matrix by row, and reduces duplicates to one.

    `op` is "add" (or "sum"), "mean", "min" or "max".

    >>> coalesce(torch.tensor([[1, 0, 1], [0, 1, 0]]), torch.tensor([1, 2, 4]), 2, 2)[1]
    tensor([2, 5])
    """
    _checks.check_choice("op", op, arguments.REDUCTIONS)
    return _entries(_matrix(index, value, m, n).coalesce(op))


def transpose(
    index: Tensor, value: Tensor | None, m: int, n: int, coalesced: bool = True
) -> Entries:
    """The transpose of an `m` x `n` matrix; with `coalesced=False`, in the order given."""
    row, col = arguments.split_index("index", index)
    if not coalesced:
        return torch.stack([col, row]), value
    return _entries(SparseTensor(col, None, row, value, (n, m)).coalesce())


def spmm(index: Tensor, value: Tensor, m: int, n: int, matrix: Tensor) -> Tensor:
    """An `m` x `n` sparse matrix times a dense one, `[..., n, F]`.

    It sorts the entries in each call: to multiply repeatedly, keep a `SparseTensor`.
    """
    _checks.check_tensor("matrix", matrix)
    matrix = matrix.unsqueeze(1) if matrix.dim() == 1 else matrix
    if matrix.dim() == 0 or matrix.size(-2) != n:
        raise ValueError(f"expected matrix of shape [..., {n}, F], got {list(matrix.shape)}")
    sparse = _matrix(index, value, m, n)
    if value is not None:
        matrix = matrix.to(torch.promote_types(value.dtype, matrix.dtype))
    return sparse.spmm(matrix)


def spspmm(
    indexA: Tensor,
    valueA: Tensor | None,
    indexB: Tensor,
    valueB: Tensor | None,
    m: int,
    k: int,
    n: int,
    coalesced: bool = False,
) -> Entries:
    """The product of an `m` x `k` and a `k` x `n` sparse matrix, coalesced.

    The operands may be in any order and hold duplicates, whatever `coalesced` says.
    """
    return _entries(_matrix(indexA, valueA, m, k).spspmm(_matrix(indexB, valueB, k, n)))


def spadd(
    indexA: Tensor, valueA: Tensor, indexB: Tensor, valueB: Tensor, m: int, n: int
) -> Entries:
    """The sum of two `m` x `n` sparse matrices, coalesced."""
    return _entries(_matrix(indexA, valueA, m, n) + _matrix(indexB, valueB, m, n))


def eye(m: int, dtype: torch.dtype | None = None, device: Any = None) -> tuple[Tensor, Tensor]:
    """`index` and `value` of the `m` x `m` identity."""
    steps = torch.arange(_checks.as_size("m", m), device=device)
    return torch.stack([steps, steps]), torch.ones(len(steps), dtype=dtype, device=device)


@untraced
def ind2ptr(ind: Tensor, M: int) -> Tensor:
    """The row pointers of a matrix with `M` rows, from the sorted row of each entry."""
    rows = arguments.read_ids("ind", ind, _checks.as_size("M", M))
    if np.any(rows[1:] < rows[:-1]):
        raise ValueError("expected ind to be sorted")
    return torch.from_numpy(pointers(np.bincount(rows, minlength=M))).to(ind.device)


@untraced
def ptr2ind(ptr: Tensor, E: int) -> Tensor:
    """The row of each of `E` entries, from the row pointers."""
    rows = rows_from(arguments.read_pointers("ptr", ptr, E))
    return torch.from_numpy(rows).to(ptr.device)


def _matrix(index: Tensor, value: Tensor | None, m: int, n: int) -> SparseTensor:
    row, col = arguments.split_index("index", index)
    return SparseTensor(row, None, col, value, (m, n))


def _entries(matrix: SparseTensor) -> Entries:
    row, col, value = matrix.coo()
    return torch.stack([row, col]), value
