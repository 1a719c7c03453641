"""Softmax, log-sum-exp and standard deviation within groups. Arguments are as for `scatter`."""

import math
from functools import partial

import torch
from torch import Tensor

from gdl_kit.ops import _checks
from gdl_kit.ops._scatter import fused, on_host, passes
from gdl_kit.ops._scatter.groups import Groups, group_by_index
from gdl_kit.ops._scatter.reductions import extreme_value, widen, write_result


def scatter_softmax(
    src: Tensor, index: Tensor, dim: int = -1, dim_size: int | None = None
) -> Tensor:
    """`exp(src[j]) / sum(exp(src[k]) : index[k] == index[j])`, in src's shape.

    Large scores do not overflow, and a score of -inf gets weight 0.

    >>> scatter_softmax(torch.tensor([1000.0, 1000.0, -5.0]), torch.tensor([0, 0, 1]))
    tensor([0.5000, 0.5000, 1.0000])
    """
    groups = group_by_index(src, index, dim, None, dim_size)
    _checks.check_floating("scatter_softmax", src)
    return softmax(src, groups)


def scatter_log_softmax(
    src: Tensor, index: Tensor, dim: int = -1, eps: float = 1e-12, dim_size: int | None = None
) -> Tensor:
    """The logarithm of `scatter_softmax`, computed stably; `eps` is added under the logarithm."""
    groups = group_by_index(src, index, dim, None, dim_size)
    _checks.check_floating("scatter_log_softmax", src)

    def portable(scores: Tensor) -> Tensor:
        shifted = _below_maximum(scores, groups)
        return shifted - groups.spread((groups.add(shifted.exp()) + eps).log())

    fast = partial(fused.log_softmax, groups=groups, eps=eps)
    return groups.fused(widen(src), fast, portable).to(src.dtype)


def scatter_logsumexp(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
    eps: float = 1e-12,
) -> Tensor:
    """`log(exp(out) + sum(exp(src[j]) : index[j] == i))` for each group, computed stably.

    NaN and -inf add nothing, and a group with nothing in it gives 0 (or keeps out's value).
    A group with +inf gives the type's largest number.

    >>> scatter_logsumexp(torch.tensor([0.0, 0.0, 3.0]), torch.tensor([0, 0, 2]))
    tensor([0.6931, 0.0000, 3.0000])
    """
    groups = group_by_index(src, index, dim, out, dim_size)
    _checks.check_floating("scatter_logsumexp", src)
    peak, mass = _peak_and_mass(widen(src), groups, ceiling=torch.finfo(src.dtype).max)
    if out is not None:
        joint = torch.maximum(peak, out.detach())
        peak, mass = joint, mass * (peak - joint).exp() + (out - joint).exp()
    filled = mass > 0
    result = torch.where(filled, mass + eps, 1).log() + peak
    return write_result(torch.where(filled, result, 0 if out is None else out), src, out)


def scatter_std(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
    unbiased: bool = True,
) -> Tensor:
    """Each group's standard deviation: `sqrt((out + sum((src - mean)^2)) / (n + 1e-6))`.

    `n` is the group's size, less one if `unbiased`, and at least 1. A group with no spread gives
    0, with gradient 0. Integers give a floating point result.

    >>> scatter_std(torch.tensor([1.0, 3.0, 5.0]), torch.tensor([0, 0, 1]), unbiased=False)
    tensor([1.0000, 0.0000])
    """
    _checks.check_tensor("src", src)
    if not src.is_floating_point():
        src = src.to(torch.get_default_dtype())
    groups = group_by_index(src, index, dim, out, dim_size)
    values = widen(src)
    count = passes.count(groups, values) if groups.fusable(values) else groups.count(values.dtype)
    count = count.clamp(min=1)
    divisor = ((count - 1).clamp(min=1) if unbiased else count) + 1e-6

    def squared_deviations(x: Tensor) -> Tensor:
        return groups.add(groups.spread(groups.add(x) / count).sub_(x).square_())

    def root_of_mean(squares: Tensor) -> Tensor:
        variance = squares / divisor
        flat = variance == 0  # where the slope of sqrt is infinite
        return torch.where(flat, 0, torch.where(flat, 1, variance).sqrt())

    if out is None:
        fast = partial(fused.std, groups=groups, count=count, divisor=divisor)
        result = groups.fused(values, fast, lambda x: root_of_mean(squared_deviations(x)))
    else:
        fast = partial(fused.squared_deviations, groups=groups, count=count)
        result = root_of_mean(groups.fused(values, fast, squared_deviations) + out)
    return write_result(result, src, out)


def softmax(src: Tensor, groups: Groups) -> Tensor:
    scores = widen(src)
    if groups.fusable(scores):
        return on_host.Softmax.apply(scores, groups).to(src.dtype)
    weight = _below_maximum(scores, groups).exp()
    return (weight / groups.spread(groups.add(weight))).to(src.dtype)


def _below_maximum(scores: Tensor, groups: Groups) -> Tensor:
    # A softmax does not depend on the shift, so no gradient needs to flow through it.
    return scores - groups.spread(extreme_value(scores.detach(), groups, largest=True))


def _peak_and_mass(scores: Tensor, groups: Groups, ceiling: float) -> tuple[Tensor, Tensor]:
    """Each group's maximum, without gradient, and its sum of `exp(score - maximum)`."""

    def cleaned(values: Tensor) -> Tensor:
        return torch.where(values == values, values, -math.inf).clamp(max=ceiling)

    def mass_below_peak(clean: Tensor) -> Tensor:
        return groups.add((clean - groups.spread(peak)).exp())

    if groups.fusable(scores):
        peak = passes.fold("maximum", "itself", groups, scores).clamp_(max=ceiling)
        return peak, groups.fused(
            scores,
            lambda x: fused.mass_below_peak(x, groups, peak),
            lambda x: mass_below_peak(cleaned(x)),
        )
    clean = cleaned(scores)
    peak = extreme_value(clean.detach(), groups, largest=True)
    return peak, mass_below_peak(clean)
