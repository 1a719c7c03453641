"""The class `SparseTensor`. Many of its methods are functions of this package's other modules."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
from torch import Tensor

from gdl_kit.ops import _checks
from gdl_kit.ops._host.arrays import untraced
from gdl_kit.ops._sparse import (
    arguments,
    arithmetic,
    convert,
    diagonal,
    product,
    rearrange,
    reductions,
)

# Renamed because the class has methods called `sample` and `select`, which would hide the modules.
from gdl_kit.ops._sparse import sample as _sample
from gdl_kit.ops._sparse import select as _select
from gdl_kit.ops._sparse.pattern import Pattern
from gdl_kit.ops._sparse.placement import Placement
from gdl_kit.ops._sparse.storage import SparseStorage
from gdl_kit.ops._sparse.values import take


class SparseTensor(Placement):
    """A sparse matrix held as ordinary tensors, so that it can live on a Gaudi card.

    It has the methods of torch_sparse 0.6.18's class. Structure is worked out on the host, once;
    values stay on their device, and are differentiable through every method.

    Args:
        row: each entry's row, `[nnz]`. Entries may come in any order and may repeat.
        rowptr: instead of `row`, where each row's entries begin, `[M + 1]`.
        col: each entry's column, `[nnz]`.
        value: `[nnz, ...]`. Without it, every entry counts as 1.
        sparse_sizes: `(M, N)`. One that is left out is the largest index plus 1.
        is_sorted: keeps the given order within each row, provided that the rows ascend.
        trust_data: has no effect; indices are always checked.

    >>> adj = SparseTensor(row=torch.tensor([1, 2]), col=torch.tensor([0, 1]), sparse_sizes=(3, 3))
    >>> (adj.to_symmetric() @ torch.tensor([[1.0], [10.0], [100.0]])).tolist()
    [[10.0], [101.0], [10.0]]
    """

    __module__ = "gdl_kit.ops"  # the name in saved files

    def __init__(
        self,
        row: Tensor | None = None,
        rowptr: Tensor | None = None,
        col: Tensor | None = None,
        value: Tensor | None = None,
        sparse_sizes: tuple[int | None, int | None] | None = None,
        is_sorted: bool = False,
        trust_data: bool = False,
    ) -> None:
        self.storage = SparseStorage(row, rowptr, col, value, sparse_sizes, is_sorted=is_sorted)

    @classmethod
    def from_edge_index(
        cls,
        edge_index: Tensor,
        edge_attr: Tensor | None = None,
        sparse_sizes: tuple[int | None, int | None] | None = None,
        is_sorted: bool = False,
        trust_data: bool = False,
    ) -> SparseTensor:
        """Sources become rows. PyG's layers expect the transpose, `adj_t`."""
        row, col = arguments.split_index("edge_index", edge_index)
        return cls(row, None, col, edge_attr, sparse_sizes, is_sorted)

    @classmethod
    def from_dense(cls, mat: Tensor, has_value: bool = True) -> SparseTensor:
        return cls.from_storage(convert.from_dense(mat, has_value))

    @classmethod
    def from_torch_sparse_coo_tensor(cls, mat: Tensor, has_value: bool = True) -> SparseTensor:
        return cls.from_storage(convert.from_torch(mat, torch.sparse_coo, has_value))

    @classmethod
    def from_torch_sparse_csr_tensor(cls, mat: Tensor, has_value: bool = True) -> SparseTensor:
        return cls.from_storage(convert.from_torch(mat, torch.sparse_csr, has_value))

    @classmethod
    def from_scipy(cls, mat: Any, has_value: bool = True) -> SparseTensor:
        return cls.from_storage(convert.from_scipy(mat, has_value))

    @classmethod
    def eye(
        cls,
        M: int,
        N: int | None = None,
        has_value: bool = True,
        dtype: torch.dtype | None = None,
        device: torch.device | str | None = None,
        fill_cache: bool = False,
    ) -> SparseTensor:
        shape = _checks.as_size("M", M), _checks.as_size("N", M if N is None else N)
        steps = torch.arange(min(shape), device=device)
        value = torch.ones(min(shape), dtype=dtype, device=device) if has_value else None
        matrix = cls(steps, None, steps, value, shape)
        return matrix.fill_cache_() if fill_cache else matrix

    @classmethod
    def _of(cls, pattern: Pattern, value: Tensor | None) -> SparseTensor:
        return cls.from_storage(SparseStorage._of(pattern, value))

    def _parts(self) -> tuple[Pattern, Tensor | None]:
        return self.storage._pattern, self.storage._value

    def _check_peer(self, name: str, other: Any) -> None:
        if not isinstance(other, SparseTensor):
            raise TypeError(
                f"expected {name} to be a SparseTensor or, where that is allowed, a tensor; "
                f"got {type(other).__name__}"
            )
        arguments.check_device(name, other.storage._pattern, self.device())

    def coo(self) -> tuple[Tensor, Tensor, Tensor | None]:
        """`row, col, value`, sorted by row."""
        return self.storage.row(), self.storage.col(), self.storage.value()

    def csr(self) -> tuple[Tensor, Tensor, Tensor | None]:
        """`rowptr, col, value`."""
        return self.storage.rowptr(), self.storage.col(), self.storage.value()

    def csc(self) -> tuple[Tensor, Tensor, Tensor | None]:
        """`colptr, row, value`, sorted by column."""
        pattern, value = self._parts()
        value = None if value is None else take(value, pattern.tensor("csr2csc"))
        return pattern.tensor("colptr"), pattern.tensor("csc_row"), value

    def has_value(self) -> bool:
        return self.storage.has_value()

    def set_value(self, value: Tensor | None, layout: str | None = None) -> SparseTensor:
        """A copy with other values, given in the order of `layout`: "coo", "csr" or "csc"."""
        return self.copy().set_value_(value, layout)

    def set_value_(self, value: Tensor | None, layout: str | None = None) -> SparseTensor:
        self.storage.set_value_(value, layout)
        return self

    def fill_value(self, fill_value: float, dtype: torch.dtype | None = None) -> SparseTensor:
        return self.copy().fill_value_(fill_value, dtype)

    def fill_value_(self, fill_value: float, dtype: torch.dtype | None = None) -> SparseTensor:
        value = torch.full((self.nnz(),), fill_value, dtype=dtype, device=self.device())
        return self.set_value_(value, "coo")

    def is_coalesced(self) -> bool:
        return self.storage.is_coalesced()

    def coalesce(self, reduce: str = "sum") -> SparseTensor:
        """A copy in which the entries that share a position are reduced to one."""
        return self.from_storage(self.storage.coalesce(reduce))

    def fill_cache_(self) -> SparseTensor:
        self.storage.fill_cache_()
        return self

    def clear_cache_(self) -> SparseTensor:
        self.storage.clear_cache_()
        return self

    def sparse_sizes(self) -> tuple[int, int]:
        return self.storage.sparse_sizes()

    def sparse_size(self, dim: int) -> int:
        return self.storage.sparse_size(dim)

    def sparse_resize(self, sparse_sizes: tuple[int, int]) -> SparseTensor:
        return self.from_storage(self.storage.sparse_resize(sparse_sizes))

    def sparse_reshape(self, num_rows: int, num_cols: int) -> SparseTensor:
        return self.from_storage(self.storage.sparse_reshape(num_rows, num_cols))

    def sizes(self) -> list[int]:
        pattern, value = self._parts()
        return [*pattern.shape, *(() if value is None else value.shape[1:])]

    def size(self, dim: int) -> int:
        return self.sizes()[arguments.as_dim(dim, self.dim())]

    def dim(self) -> int:
        return len(self.sizes())

    def nnz(self) -> int:
        return self.storage._pattern.nnz

    def numel(self) -> int:
        value = self.storage.value()
        return self.nnz() if value is None else value.numel()

    def is_quadratic(self) -> bool:
        return self.size(0) == self.size(1)

    def density(self) -> float:
        return self.nnz() / max(self.size(0) * self.size(1), 1)

    def sparsity(self) -> float:
        return 1 - self.density()

    def avg_row_length(self) -> float:
        return self.nnz() / max(self.size(0), 1)

    def avg_col_length(self) -> float:
        return self.nnz() / max(self.size(1), 1)

    def bandwidth(self) -> int:
        return int(self._offsets().max(initial=0))

    def avg_bandwidth(self) -> float:
        return int(self._offsets().sum()) / max(self.nnz(), 1)

    def bandwidth_proportion(self, bandwidth: int) -> float:
        return int((self._offsets() <= bandwidth).sum()) / max(self.nnz(), 1)

    def _offsets(self) -> np.ndarray:
        return np.abs(self.storage._pattern.row - self.storage._pattern.col)

    @untraced
    def __eq__(self, other: object) -> bool:
        if not isinstance(other, SparseTensor):
            return False
        (pattern, value), (other_pattern, other_value) = self._parts(), other._parts()
        if not pattern.equals(other_pattern):
            return False
        if value is None or other_value is None:
            return value is other_value
        return value.shape == other_value.shape and bool((value == other_value).all())

    def __repr__(self) -> str:
        opening = f"{type(self).__name__}("
        fields = [
            f"{name}={tensor!r}".replace("\n", "\n" + " " * (len(name) + 1))
            for name, tensor in zip(("row", "col", "val"), self.coo(), strict=True)
            if tensor is not None
        ]
        fields.append(f"size={tuple(self.sizes())}, nnz={self.nnz()}, density={self.density():.2%}")
        return opening + ",\n".join(fields).replace("\n", "\n" + " " * len(opening)) + ")"

    to_dense = convert.to_dense
    to_scipy = convert.to_scipy
    to_torch_sparse_coo_tensor = convert.to_torch_sparse_coo_tensor
    to_torch_sparse_csr_tensor = convert.to_torch_sparse_csr_tensor
    to_torch_sparse_csc_tensor = convert.to_torch_sparse_csc_tensor

    t = rearrange.t
    to_symmetric = rearrange.to_symmetric
    is_symmetric = rearrange.is_symmetric

    remove_diag = diagonal.remove_diag
    set_diag = diagonal.set_diag
    fill_diag = diagonal.fill_diag
    get_diag = diagonal.get_diag

    sum = reductions.sum
    mean = reductions.mean
    min = reductions.min
    max = reductions.max

    narrow = _select.narrow
    __narrow_diag__ = _select.__narrow_diag__
    select = _select.select
    index_select = _select.index_select
    index_select_nnz = _select.index_select_nnz
    masked_select = _select.masked_select
    masked_select_nnz = _select.masked_select_nnz
    permute = _select.permute

    add = arithmetic.add
    add_ = arithmetic.add_
    add_nnz = arithmetic.add_nnz
    add_nnz_ = arithmetic.add_nnz_
    mul = arithmetic.mul
    mul_ = arithmetic.mul_
    mul_nnz = arithmetic.mul_nnz
    mul_nnz_ = arithmetic.mul_nnz_

    matmul = product.matmul
    spmm = product.spmm
    spspmm = product.spspmm

    sample = _sample.sample
    sample_adj = _sample.sample_adj
    random_walk = _sample.random_walk
    saint_subgraph = _sample.saint_subgraph
    partition = _sample.partition
    reverse_cuthill_mckee = _sample.reverse_cuthill_mckee

    __getitem__ = _select.getitem
    __add__ = __radd__ = arithmetic.add
    __iadd__ = arithmetic.add_
    __mul__ = __rmul__ = arithmetic.mul
    __imul__ = arithmetic.mul_
    __matmul__ = product.matmul


# Loading runs none of the file's code, and its indices are checked like any others.
torch.serialization.add_safe_globals([SparseTensor, SparseStorage])
