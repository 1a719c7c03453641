"""The reductions behind the scatter and segment ops. They include the values in `out`, if given."""

import math

import torch
from torch import Tensor

from gdl_kit.ops._scatter import fused, on_host
from gdl_kit.ops._scatter.groups import Groups, align
from gdl_kit.ops._scatter.safe_gather import gather

# float32 holds every integer up to here.
_EXACT = 2**24


def widen(values: Tensor) -> Tensor:
    """Converts 16-bit floats to float32 before a sum. In bfloat16, 256 + 1 is still 256."""
    return values.float() if values.dtype in (torch.float16, torch.bfloat16) else values


def write_result(result: Tensor, src: Tensor, out: Tensor | None) -> Tensor:
    """`out` is written last, so a call that fails leaves it as it was."""
    return result.to(src.dtype) if out is None else out.copy_(result)


def by_name(
    reduce: str, src: Tensor, groups: Groups, out: Tensor | None, integer_rounding: str
) -> Tensor:
    """The reduction that a checked `reduce` argument names."""
    if reduce == "mean":
        return mean(src, groups, out, integer_rounding)
    if reduce == "mul":
        return product(src, groups, out)
    if reduce in ("min", "max"):
        return extreme(src, groups, out, largest=reduce == "max")[0]
    return total(src, groups, out)


def total(src: Tensor, groups: Groups, out: Tensor | None) -> Tensor:
    result = groups.add(widen(src))
    return write_result(result if out is None else result + out, src, out)


def mean(src: Tensor, groups: Groups, out: Tensor | None, integer_rounding: str) -> Tensor:
    exact = not (src.is_floating_point() or src.is_complex())
    result = groups.add(src.long() if exact else widen(src))
    if out is not None:
        result = result + out
    count = groups.count(result.dtype.to_real() if result.is_complex() else result.dtype)
    rounding = integer_rounding if exact else None
    return write_result(result.div_(count.clamp(min=1), rounding_mode=rounding), src, out)


def product(src: Tensor, groups: Groups, out: Tensor | None) -> Tensor:
    if src.numel() == 0:
        return total(src, groups, out)  # torch_scatter gives zeros here, not ones
    result = groups.fused(
        widen(src),
        lambda values: fused.product(values, groups),
        lambda values: groups.fold(values, "prod", 1),
    )
    # The backward pass needs out's old value, which write_result() overwrites.
    return write_result(result if out is None else result * out.clone(), src, out)


def extreme(
    src: Tensor, groups: Groups, out: Tensor | None, largest: bool, keep_nan: bool = False
) -> tuple[Tensor, Tensor]:
    """Each group's maximum or minimum, and the first position that holds it.

    The value is gathered from that position, so its gradient goes there whole. The gradient of
    `scatter_reduce` would be shared among ties, and even with the initial fill.

    As in torch_scatter, NaN never wins, nor does -inf a maximum or +inf a minimum. With `keep_nan`
    the values are PyG's: NaN beats every number, and the infinities are ordinary numbers.
    """
    if src.dtype == torch.bool or src.is_complex():
        raise TypeError(f"expected src of a floating point or integer type, got {src.dtype}")
    length = src.size(groups.dim)
    if src.numel() == 0:
        result = total(src, groups, out)
        return result, torch.full_like(result, length, dtype=torch.int64)
    values = src.detach()
    if groups.on_host(values):
        winner, position = on_host.extreme(values, groups, largest, keep_nan)
        if out is None and not (src.requires_grad and torch.is_grad_enabled()):
            return winner, position
        if out is None:
            kept = position.clone()  # the caller may change its own in place
            fast = lambda _: fused.winners(winner, groups, kept)  # noqa: E731
            return groups.fused(src, fast, lambda x: _value_at(x, groups, kept)), position
    elif keep_nan and values.is_floating_point():
        reduce, identity = ("amax", -math.inf) if largest else ("amin", math.inf)
        best = groups.spread(groups.fold(values, reduce, identity))
        position = _first_position((values == best) | (values != values), groups)
    else:
        position = _first_position(
            values == groups.spread(extreme_value(values, groups, largest)), groups
        )
    winner = _value_at(src, groups, position)
    if out is None:
        return winner, position
    found = (position < length) & (winner > out if largest else winner < out)
    return out.copy_(torch.where(found, winner, out)), torch.where(found, position, length)


def _value_at(src: Tensor, groups: Groups, position: Tensor) -> Tensor:
    """The element at each position, or 0 where the position is the length."""
    length = src.size(groups.dim)
    value = gather(src, groups.dim, position.clamp(max=length - 1))
    return torch.where(position < length, value, 0)


def extreme_value(values: Tensor, groups: Groups, largest: bool) -> Tensor:
    """Each group's maximum or minimum, ignoring NaN; the type's finite limit if there is none."""
    limits = torch.finfo(values.dtype) if values.is_floating_point() else torch.iinfo(values.dtype)
    identity = limits.min if largest else limits.max
    if values.is_floating_point():
        values = torch.where(values == values, values, identity)
    return groups.fold(values, "amax" if largest else "amin", identity)


def _first_position(hit: Tensor, groups: Groups) -> Tensor:
    """Where `hit` is first true in each group; the length if nowhere.

    Gaudi's `scatter_reduce` takes floats only, so positions are reduced as float32. Positions that
    are too large for it are split into two digits in base 2^24, and the high digit is found first.
    """
    length = hit.size(groups.dim)
    position = align(torch.arange(length, device=hit.device), hit.dim(), groups.dim)

    def least(digit: Tensor, among: Tensor, absent: int) -> Tensor:
        return groups.fold(torch.where(among, digit.float(), absent), "amin", absent)

    if length <= _EXACT:
        return least(position, hit, length).long()
    high = position // _EXACT
    first_high = least(high, hit, _EXACT)
    first_low = least(position % _EXACT, hit & (high == groups.spread(first_high)), _EXACT)
    found = first_high < _EXACT
    first = torch.where(found, first_high, 0).long() * _EXACT + first_low.long()
    return torch.where(found, first, length)
