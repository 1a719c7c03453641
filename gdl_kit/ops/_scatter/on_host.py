"""The scatter reductions as host kernels, with their gradients.

`Softmax` and `Fused` take values for which `groups.fusable` is true, and the rest need
`groups.on_host`.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from gdl_kit.ops._host.sorted_rows import check_shape
from gdl_kit.ops._scatter.fused import WithGradient
from gdl_kit.ops._scatter.passes import allocate_rows, as_matrix, fold, map_edges

if TYPE_CHECKING:
    from gdl_kit.ops._scatter.groups import Groups


class Add(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, src: Tensor, groups: Groups) -> Tensor:
        _keep(ctx, groups)
        return reduce("products.add", src, groups, None, None, None, 0.0)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        return _kept(ctx)[0].spread(grad), None


class Spread(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, per_group: Tensor, groups: Groups) -> Tensor:
        _keep(ctx, groups)
        x = as_matrix(per_group, groups)
        result, out = allocate_rows(per_group, groups, groups.index.numel())
        index = groups.index.reshape(-1)
        torch.index_select(torch.from_numpy(x), 0, index, out=torch.from_numpy(out))
        return result

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        return _kept(ctx)[0].add(grad), None


class Softmax(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, scores: Tensor, groups: Groups) -> Tensor:
        scores = scores.contiguous()
        peak = fold("maximum", "itself", groups, scores)
        mass = fold("add", "weight", groups, scores, a=peak)
        weight = map_edges("softmax", groups, scores, a=peak, b=mass)
        _keep(ctx, groups, weight)
        return weight

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        groups, weight = _kept(ctx)
        if torch.is_grad_enabled() or not groups.fusable(grad):
            return weight * (grad - groups.spread(groups.add(weight * grad))), None
        grad = grad.contiguous()
        mean = fold("add", "times", groups, weight, grad)
        return map_edges("softmax_gradient", groups, weight, grad, a=mean), None


class Fused(torch.autograd.Function):
    """The result and gradient of `fast(src)`.

    `portable(src)` computes the same result. Its gradient is used where the backward pass is itself
    differentiated, batched or traced.
    """

    @staticmethod
    def forward(
        ctx: Any,
        src: Tensor,
        groups: Groups,
        fast: Callable[[Tensor], WithGradient],
        portable: Callable[[Tensor], Tensor],
    ) -> Tensor:
        _keep(ctx, groups, src)
        ctx.portable = portable
        result, ctx.gradient = fast(src.contiguous())
        return result

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        groups, src = _kept(ctx)
        again = torch.is_grad_enabled()
        if not again and groups.fusable(grad):
            return ctx.gradient(src.contiguous(), grad.contiguous()), None, None, None
        with torch.enable_grad():
            src = src.view_as(src)  # keeps the user's hooks on src from firing twice
            result = ctx.portable(src)
        return *torch.autograd.grad(result, src, grad, create_graph=again), None, None, None


def reduce(kernel: str, src: Tensor, groups: Groups, *options: Any) -> Tensor:
    x = as_matrix(src, groups)
    result, out = allocate_rows(src, groups, groups.size)
    groups.rows().run(kernel, x.shape[1], groups.rows().edge, *options, x, out)
    return result


def extreme(src: Tensor, groups: Groups, largest: bool, keep_nan: bool) -> tuple[Tensor, Tensor]:
    x, rows = as_matrix(src, groups), groups.rows()
    value, out = allocate_rows(src, groups, groups.size)
    position, winner = allocate_rows(src, groups, groups.size, torch.int64)
    sign = np.array([1 if largest else -1], x.dtype)
    arguments = rows.edge, rows.edge, sign, len(x), keep_nan, x, out, winner
    rows.run("rows.first_extreme", x.shape[1], *arguments)
    if not largest:
        value.neg_().add_(0.0)  # adding 0 turns an empty group's -0 into 0
    return value, position


def _keep(ctx: Any, groups: Groups, *tensors: Tensor) -> None:
    # Saving the index makes autograd notice if it is overwritten before the backward pass.
    ctx.save_for_backward(groups.index, *tensors)
    ctx.groups, ctx.shapes = groups, [tensor.shape for tensor in tensors]


def _kept(ctx: Any) -> tuple[Any, ...]:
    tensors = ctx.saved_tensors[1:]
    for tensor, shape in zip(tensors, ctx.shapes, strict=True):
        check_shape(tensor, shape)
    return ctx.groups, *tensors
