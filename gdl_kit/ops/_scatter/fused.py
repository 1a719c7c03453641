"""The composite reductions and their gradients on the host, each as a few folds and maps.

Each function returns its result and a function that turns the result's gradient into `x`'s. Between
the two, only a row or two for each group is kept. `Groups.fused` hands them to autograd.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from gdl_kit.ops._scatter.passes import allocate_rows, fold, map_edges

if TYPE_CHECKING:
    from gdl_kit.ops._scatter.groups import Groups

# The function takes `x` again, so that autograd alone holds on to it, and the result's gradient.
WithGradient = tuple[Tensor, Callable[[Tensor, Tensor], Tensor]]


def log_softmax(x: Tensor, groups: Groups, eps: float) -> WithGradient:
    peak = fold("maximum", "itself", groups, x)
    mass = fold("add", "weight", groups, x, a=peak).add_(eps)

    def gradient(x: Tensor, grad: Tensor) -> Tensor:
        scale = fold("add", "itself", groups, grad).div_(mass)
        return map_edges("log_softmax_gradient", groups, x, grad, a=peak, b=scale)

    return map_edges("log_softmax", groups, x, a=peak, b=mass.log()), gradient


def mass_below_peak(x: Tensor, groups: Groups, peak: Tensor) -> WithGradient:
    """Each group's sum of `exp(x - peak)`. NaN adds nothing, and +inf counts as the peak."""

    def gradient(x: Tensor, grad: Tensor) -> Tensor:
        return map_edges("clean_weight_gradient", groups, x, a=peak, b=grad)

    return fold("add", "clean_weight", groups, x, a=peak), gradient


def squared_deviations(x: Tensor, groups: Groups, count: Tensor) -> WithGradient:
    mean = fold("add", "itself", groups, x).div_(count)

    def gradient(x: Tensor, grad: Tensor) -> Tensor:
        # The deviations sum to zero, so nothing flows through the mean.
        return map_edges("squared_deviation_gradient", groups, x, a=mean, b=grad)

    return fold("add", "squared_deviation", groups, x, a=mean), gradient


def std(x: Tensor, groups: Groups, count: Tensor, divisor: Tensor) -> WithGradient:
    squares, through_squares = squared_deviations(x, groups, count)
    variance = squares.div_(divisor)

    def gradient(x: Tensor, grad: Tensor) -> Tensor:
        slope = variance.rsqrt().mul_(grad).div_(divisor).mul_(0.5)
        return through_squares(x, slope.masked_fill_(variance == 0, 0))

    return variance.sqrt(), gradient


def winners(value: Tensor, groups: Groups, position: Tensor) -> WithGradient:
    """Gives `value`, the maxima or minima that were found at `position`, their gradient."""

    def gradient(x: Tensor, grad: Tensor) -> Tensor:
        length = x.size(groups.dim)
        padded, _ = allocate_rows(x, groups, length + 1)  # the last row is for groups without one
        return padded.zero_().scatter_(groups.dim, position, grad).narrow(groups.dim, 0, length)

    return value, gradient


def product(x: Tensor, groups: Groups) -> WithGradient:
    whole = fold("mul", "itself", groups, x)

    def gradient(x: Tensor, grad: Tensor) -> Tensor:
        at_zero = None
        if not whole.abs().min() > 0:  # a zero makes its group's product 0 or NaN
            zeros, others = (
                fold("add", "is_zero", groups, x),
                fold("mul", "one_for_zero", groups, x),
            )
            at_zero = torch.where(zeros == 1, others, whole).mul_(grad)
        return map_edges("product_gradient", groups, x, a=whole * grad, b=at_zero)

    # The caller may change its result in place.
    return whole.clone(), gradient
