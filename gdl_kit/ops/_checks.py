"""Argument checks. Only `check_pointer_values` reads values, which waits for the device."""

import operator
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from gdl_kit._internal.checks import check_range


def check_tensor(name: str, value: Any) -> None:
    if not isinstance(value, Tensor):
        raise TypeError(f"expected {name} to be a tensor, got {type(value).__name__}")


def check_index(name: str, index: Tensor, src: Tensor) -> None:
    check_tensor("src", src)
    check_tensor(name, index)
    if index.dtype != torch.int64:
        raise TypeError(
            f"expected {name} of type torch.int64, got {index.dtype}; use {name}.long()"
        )
    if index.device != src.device:
        raise ValueError(f"expected {name} on src's device, {src.device}, got {index.device}")
    if src.dim() == 0:
        raise ValueError("expected src with at least one dimension, got a scalar")
    if index.dim() > src.dim():
        raise ValueError(
            f"expected {name} with at most the {src.dim()} dimensions of src "
            f"{list(src.shape)}, got shape {list(index.shape)}"
        )


def check_floating(function: str, src: Tensor) -> None:
    if not src.is_floating_point():
        raise ValueError(f"{function} expected src of a floating point type, got {src.dtype}")


def check_out(out: Tensor, src: Tensor, dim: int, size: int | None = None) -> None:
    """`out` must match `src` except along `dim`. There it must have `size`, if that is given."""
    check_tensor("out", out)
    if out.dtype != src.dtype or out.device != src.device:
        raise TypeError(
            f"expected out to be {src.dtype} on {src.device} like src, "
            f"got {out.dtype} on {out.device}"
        )
    expected: list[int | None] = list(src.shape)
    expected[dim] = size
    if out.dim() != src.dim() or any(
        want is not None and want != got for want, got in zip(expected, out.shape, strict=False)
    ):
        shape = ", ".join("any" if want is None else str(want) for want in expected)
        raise ValueError(f"expected out of shape [{shape}], got {list(out.shape)}")


def check_choice(name: str, value: str, choices: Sequence[str]) -> None:
    if value not in choices:
        raise ValueError(f"expected {name} to be one of {', '.join(choices)}; got {value!r}")


def as_dim(dim: int, src: Tensor) -> int:
    if not -src.dim() <= dim < src.dim():
        raise IndexError(
            f"expected dim in [{-src.dim()}, {src.dim() - 1}] for src {list(src.shape)}, got {dim}"
        )
    return dim % src.dim()


def as_size(name: str, size: Any) -> int:
    """Accepts what people pass for a size: an int, a NumPy integer, `batch.max() + 1`."""
    if not isinstance(size, (int, torch.SymInt)):
        try:
            size = operator.index(size)
        except TypeError:
            raise TypeError(f"expected {name} to be an integer, got {size!r}") from None
    if size < 0:
        raise ValueError(f"expected {name} of 0 or more, got {size}")
    return size


def check_pointer_values(name: str, indptr: Tensor, length: int) -> None:
    indptr = indptr.cpu()
    check_range(name, indptr, length + 1)
    drops = (indptr[..., 1:] < indptr[..., :-1]).nonzero()
    if len(drops):
        *row, at = drops[0].tolist()
        before, after = indptr[(*row, slice(at, at + 2))].tolist()
        raise ValueError(
            f"expected {name} never to decrease, got {before} then {after} at position {at}"
        )
