"""An assignment of a tensor's elements to groups, and the few operators that read it.

Everything here is `gather`, `scatter_add_` and `scatter_reduce_`. These stay on a Gaudi card in
releases 1.18 to 1.24. `segment_reduce` runs on the host, and until 1.21 so did `index_add_`, which
is also the backward pass of `index_select` (all read from Intel's source).
Large CPU tensors go to the kernels of `on_host.py` instead.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import torch
from torch import Tensor

from gdl_kit._internal.checks import check_range
from gdl_kit.ops import _checks
from gdl_kit.ops._host import sorted_rows
from gdl_kit.ops._scatter import on_host
from gdl_kit.ops._scatter.fused import WithGradient
from gdl_kit.ops._scatter.safe_gather import gather

_Result = TypeVar("_Result")


class Groups:
    """Element `i` along `dim` belongs to group `index[..., i, ...]`, one of `size`.

    `index` has the data's rank, and size 1 in the dimensions where it is broadcast.
    """

    prepared = False  # whether rows() is kept from call to call

    def __init__(self, index: Tensor, dim: int, size: int) -> None:
        self.index = index
        self.dim = dim
        self.size = size
        self._rows: sorted_rows.Rows | None = None

    def on_host(self, values: Tensor) -> bool:
        """Whether the kernels that always sort the index apply, and repay that sort."""
        if not self.fusable(values):
            return False
        width = self.width(values)
        return width >= sorted_rows.MIN_WIDTH or (self.prepared and width > 1)

    def fusable(self, values: Tensor) -> bool:
        """Whether a host kernel can take `values`, with one row for each element or each group."""
        if torch.compiler.is_compiling() or not values.numel():
            return False
        length = self.index.size(self.dim)
        return (
            sorted_rows.suits_host(values, length * self.width(values))
            and self.index.numel() == length
            and values.shape[: self.dim].numel() == 1
            and sorted_rows.is_not_traced(self.index)
        )

    def width(self, values: Tensor) -> int:
        return values.shape[self.dim + 1 :].numel()

    def rows(self) -> sorted_rows.Rows:
        if self._rows is None:
            self._rows = self.indexed(lambda: sorted_rows.Rows(self.index, self.size))
        return self._rows

    def filled(self, like: Tensor, value: float) -> Tensor:
        """One `value` per group."""
        return like.new_full(resized(like, self.dim, self.size), value)

    def add(self, src: Tensor) -> Tensor:
        if self.on_host(src):
            return on_host.Add.apply(src, self)
        start = self.filled(src, 0)
        return self.indexed(lambda: start.scatter_add_(self.dim, self.index.expand_as(src), src))

    def fold(self, src: Tensor, reduce: str, identity: float) -> Tensor:
        start = self.filled(src, identity)
        return self.indexed(
            lambda: start.scatter_reduce_(self.dim, self.index.expand_as(src), src, reduce)
        )

    def count(self, dtype: torch.dtype) -> Tensor:
        """Group sizes, in a shape that broadcasts against a reduction."""
        if not torch.compiler.is_compiling() and self._rows is not None:
            return align(
                torch.from_numpy(self._rows.ptr).diff().to(dtype), self.index.dim(), self.dim
            )
        if self.index.dim() > 1 and all(n == 1 for n in resized(self.index, self.dim, 1)):
            flat = Groups(self.index.flatten(), 0, self.size)  # torch is quicker on a vector
            return align(self.indexed(lambda: flat.count(dtype)), self.index.dim(), self.dim)
        return self.add(torch.ones(self.index.shape, dtype=dtype, device=self.index.device))

    def spread(self, per_group: Tensor) -> Tensor:
        """For each element, the value of its group."""
        if self.on_host(per_group):
            return self.indexed(lambda: on_host.Spread.apply(per_group, self))
        index = self.index.expand(resized(per_group, self.dim, self.index.size(self.dim)))
        return self.indexed(lambda: gather(per_group, self.dim, index))

    def fused(
        self,
        src: Tensor,
        fast: Callable[[Tensor], WithGradient],
        portable: Callable[[Tensor], Tensor],
    ) -> Tensor:
        """`portable(src)`, computed by `fast`, a function of `fused.py`, where that applies."""
        if self.fusable(src):
            return on_host.Fused.apply(src, self, fast, portable)
        return portable(src)

    def check_values(self) -> None:
        check_range("index", self.index, self.size)

    def indexed(self, operator: Callable[[], _Result]) -> _Result:
        """Calls an operator that reads the index, and says which value is bad if it fails.

        Values are examined only after a failure, so a valid call never waits for the device.
        """
        try:
            return operator()
        except (RuntimeError, IndexError):
            self.check_values()
            raise


def resized(like: Tensor, dim: int, size: int) -> list[int]:
    shape = list(like.shape)
    shape[dim] = size
    return shape


def align(index: Tensor, rank: int, dim: int) -> Tensor:
    """Adds dimensions of size 1 to `index` until it has `rank` of them.

    As in torch_scatter, a vector lies along `dim`, and any other index along the leading axes.
    """
    leading = dim if index.dim() == 1 else 0
    return index.reshape([1] * leading + list(index.shape) + [1] * (rank - leading - index.dim()))


def group_by_index(
    src: Tensor, index: Tensor, dim: int, out: Tensor | None, dim_size: Any
) -> Groups:
    """Check a scatter call's arguments. Reads `index` only when nothing else gives the size."""
    _checks.check_index("index", index, src)
    dim = _checks.as_dim(dim, src)
    aligned = align(index, src.dim(), dim)
    if any(got != 1 and got != want for got, want in zip(aligned.shape, src.shape, strict=False)):
        raise ValueError(
            f"expected index with {src.size(dim)} entries, one for each along dim {dim} of src "
            f"{list(src.shape)}, or of a shape that broadcasts to src; got {list(index.shape)}"
        )
    if out is not None:
        _checks.check_out(out, src, dim)
        size = out.size(dim)
    elif dim_size is not None:
        size = _checks.as_size("dim_size", dim_size)
    else:
        size = max(int(index.max()) + 1, 0) if index.numel() and src.size(dim) else 0
    return Groups(aligned.expand(resized(aligned, dim, src.size(dim))), dim, size)
