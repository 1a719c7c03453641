"""The scatter reductions as host kernels, with their gradients.

Every function here takes values for which `groups.on_host` is true.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from gdl_kit.ops._host.arrays import to_array
from gdl_kit.ops._host.sorted_rows import allocate, check_shape
from gdl_kit.ops._host.threads import in_parallel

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
        x = _matrix(per_group, groups)
        result, out = _result(per_group, x, groups, groups.index.numel())
        index = groups.index.reshape(-1)
        torch.index_select(torch.from_numpy(x), 0, index, out=torch.from_numpy(out))
        return result

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        return _kept(ctx)[0].add(grad), None


class Softmax(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, scores: Tensor, groups: Groups) -> Tensor:
        x = _matrix(scores, groups)
        result, out = _result(scores, x, groups, len(x))
        groups.rows().run("rows.softmax", x.shape[1], groups.rows().edge, x, out)
        _keep(ctx, groups, result)
        return result

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        groups, weight = _kept(ctx)
        if torch.is_grad_enabled() or not groups.on_host(grad):
            return weight * (grad - groups.spread(groups.add(weight * grad))), None
        y = _matrix(weight, groups)
        result, out = _result(weight, y, groups, len(y))
        rows = groups.rows()
        rows.run("rows.softmax_gradient", y.shape[1], rows.edge, y, _matrix(grad, groups), out)
        return result, None


class Fused(torch.autograd.Function):
    """`fast(src)`, with the gradient of `portable(src)`, which computes the same thing."""

    @staticmethod
    def forward(
        ctx: Any,
        src: Tensor,
        groups: Groups,
        fast: Callable[[Tensor], Tensor],
        portable: Callable[[Tensor], Tensor],
    ) -> Tensor:
        _keep(ctx, groups, src)
        ctx.portable = portable
        return fast(src)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        _, src = _kept(ctx)
        again = torch.is_grad_enabled()
        with torch.enable_grad():
            src = src.view_as(src)  # keeps the user's hooks on src from firing twice
            result = ctx.portable(src)
        return *torch.autograd.grad(result, src, grad, create_graph=again), None, None, None


def reduce(kernel: str, src: Tensor, groups: Groups, *options: Any) -> Tensor:
    x = _matrix(src, groups)
    result, out = _result(src, x, groups, groups.size)
    groups.rows().run(kernel, x.shape[1], groups.rows().edge, *options, x, out)
    return result


def extreme(src: Tensor, groups: Groups, largest: bool, keep_nan: bool) -> tuple[Tensor, Tensor]:
    x, rows = _matrix(src, groups), groups.rows()
    value, out = _result(src, x, groups, groups.size)
    position, winner = _result(src, x, groups, groups.size, torch.int64)
    sign = np.array([1 if largest else -1], x.dtype)
    arguments = rows.edge, rows.edge, sign, len(x), keep_nan, x, out, winner
    rows.run("rows.first_extreme", x.shape[1], *arguments)
    if not largest:
        value.neg_().add_(0.0)  # adding 0 turns an empty group's -0 into 0
    return value, position


def peak_and_mass(
    scores: Tensor, groups: Groups, ceiling: float = math.inf, skip_nan: bool = False
) -> tuple[Tensor, Tensor]:
    x, rows = _matrix(scores, groups), groups.rows()
    (peak, peaks), (mass, masses) = (_result(scores, x, groups, groups.size) for _ in range(2))
    top = np.array([ceiling], x.dtype)
    rows.run("rows.peak_and_mass", x.shape[1], rows.edge, top, skip_nan, x, peaks, masses)
    return peak, mass


def log_softmax(scores: Tensor, groups: Groups, eps: float) -> Tensor:
    from gdl_kit.ops._host.kernels.rows import subtract_twice

    peak, mass = peak_and_mass(scores, groups)
    x, *shifts = (_matrix(part, groups) for part in (scores, peak, mass.add_(eps).log_()))
    result, out = _result(scores, x, groups, len(x))
    grain = max(1, 2**19 // x.shape[1])
    in_parallel(subtract_twice, len(x), groups.rows().index, x, *shifts, out, grain=grain)
    return result


def _matrix(values: Tensor, groups: Groups) -> np.ndarray:
    return to_array(values).reshape(values.size(groups.dim), -1)


def _result(
    like: Tensor, x: np.ndarray, groups: Groups, length: int, dtype: Any = None
) -> tuple[Tensor, np.ndarray]:
    """A new tensor, `length` long along the groups' dimension, and its memory as a matrix."""
    shape = [*like.shape[: groups.dim], length, *like.shape[groups.dim + 1 :]]
    result = allocate(shape, dtype or like.dtype)
    return result, result.numpy().reshape(length, x.shape[1])


def _keep(ctx: Any, groups: Groups, *tensors: Tensor) -> None:
    # Saving the index makes autograd notice if it is overwritten before the backward pass.
    ctx.save_for_backward(groups.index, *tensors)
    ctx.groups, ctx.shapes = groups, [tensor.shape for tensor in tensors]


def _kept(ctx: Any) -> tuple[Any, ...]:
    tensors = ctx.saved_tensors[1:]
    for tensor, shape in zip(tensors, ctx.shapes, strict=True):
        check_shape(tensor, shape)
    return ctx.groups, *tensors
