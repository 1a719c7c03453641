"""Attention on the host kernels. Of the edges, it keeps only one weight for each head.

The weights stay in the order of the sorted edges, so most passes read and write them in sequence.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gdl_kit.ops._announcing import announced
from gdl_kit.ops._dropout import dropout_mask
from gdl_kit.ops._graph.edges import SOURCE, TARGET, Edges, remember
from gdl_kit.ops._host.arrays import to_array
from gdl_kit.ops._host.sorted_rows import allocate, check_shape, is_not_traced


class FusedAttention(torch.autograd.Function):
    """`attend` without edge features. Its `in_steps` gives the gradients that kernels cannot."""

    @staticmethod
    def forward(
        ctx: Any,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        vector: Tensor | None,
        edges: Edges,
        slope: float,
        scale: float,
        dropout: float,
        in_steps: Callable[..., Tensor],
    ) -> Tensor:
        weight = _edge_products(edges, query, key, vector, slope)
        _softmax_step("attention.softmax", edges, value, scale, weight.numpy())
        keep = dropout_mask(weight, dropout) if dropout else None
        if any(ctx.needs_input_grad):
            edges.read_mask()
        ctx.save_for_backward(query, key, value, vector, weight, keep, edges.index)
        ctx.shapes = [None if part is None else part.shape for part in (query, key, value, vector)]
        ctx.edges, ctx.slope, ctx.scale, ctx.in_steps = edges, slope, scale, in_steps
        return _weighted_sum(edges, TARGET, _dropped(weight, keep), value)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        *inputs, weight, keep, _ = ctx.saved_tensors
        for part, shape in zip(inputs, ctx.shapes, strict=True):
            if part is not None:
                check_shape(part, shape)
        if torch.is_grad_enabled() or not is_not_traced(grad):
            gradients = _by_autograd(ctx, grad, inputs, keep)
        else:
            gradients = _by_kernels(ctx, grad.contiguous(), inputs, weight, keep)
        return *gradients, None, None, None, None, None


def _by_kernels(
    ctx: Any, grad: Tensor, inputs: list[Any], weight: Tensor, keep: Tensor | None
) -> list[Tensor | None]:
    query, key, value, vector = inputs
    edges, slope = ctx.edges, ctx.slope
    for_value = _weighted_sum(edges, SOURCE, _dropped(weight, keep), grad)
    for_score = _edge_products(edges, grad, value)
    if keep is not None:
        for_score *= keep
    arrays = to_array(weight), for_score.numpy()
    _softmax_step("attention.softmax_gradient", edges, value, ctx.scale, *arrays)
    if vector is None:
        for_query = _weighted_sum(edges, TARGET, for_score, key)
        return [for_query, _weighted_sum(edges, SOURCE, for_score, query), for_value, None]
    for_query = _weighted_sum(edges, TARGET, for_score, key, query, slope)
    for_key = _weighted_sum(edges, SOURCE, for_score, query, key, slope)
    if not ctx.needs_input_grad[3]:
        return [for_query.mul_(vector), for_key.mul_(vector), for_value, None]
    # A leaky ReLU is its input times its derivative, so this sum over edges is two over nodes.
    for_vector = (for_query * query).sum(0) + (for_key * key).sum(0)
    return [for_query.mul_(vector), for_key.mul_(vector), for_value, for_vector]


def _by_autograd(
    ctx: Any, grad: Tensor, inputs: list[Any], keep: Tensor | None
) -> list[Tensor | None]:
    """Gradients that can be differentiated again, or batched."""
    if keep is not None:
        keep = keep[torch.from_numpy(_places(ctx.edges)).long()]
    again = torch.is_grad_enabled()
    with torch.enable_grad():
        # A view tells apart two inputs that are one tensor, and keeps its hooks from firing twice.
        inputs = [None if part is None else part.view_as(part) for part in inputs]
        result = ctx.in_steps(*inputs, keep)
    needed = ctx.needs_input_grad[:4]
    wanted = [part for part, is_needed in zip(inputs, needed, strict=True) if is_needed]
    found = iter(torch.autograd.grad(result, wanted, grad, create_graph=again))
    return [next(found) if is_needed else None for is_needed in needed]


def _dropped(weight: Tensor, keep: Tensor | None) -> Tensor:
    if keep is None:
        return weight
    return torch.mul(weight, keep, out=allocate(weight.shape, weight.dtype))


@announced
def _edge_products(
    edges: Edges, own: Tensor, x: Tensor, vector: Tensor | None = None, slope: float = 0.0
) -> Tensor:
    result = allocate((edges.index.size(1), x.size(1)), x.dtype)
    factors = None if vector is None else to_array(vector).reshape(-1)
    arrays = _rows(own), _rows(x), result.numpy()
    _run("products.dot", edges, TARGET, x, edges.others(TARGET), None, factors, slope, *arrays)
    return result


@announced
def _weighted_sum(
    edges: Edges, end: int, weight: Tensor, x: Tensor, own: Tensor | None = None, slope: float = 0.0
) -> Tensor:
    result = allocate((edges.sizes[end], *x.shape[1:]), x.dtype)
    places = None
    if end == SOURCE:
        places = remember(edges.cache, "places", lambda: _places(edges).take(edges.rows(end).edge))
    arrays = to_array(weight), None if own is None else _rows(own), slope, _rows(x), _rows(result)
    _run("products.add", edges, end, x, edges.others(end), places, *arrays)
    return result


@announced
def _softmax_step(kernel: str, edges: Edges, x: Tensor, *arguments: Any) -> None:
    _run(kernel, edges, TARGET, x, *arguments)


def _run(kernel: str, edges: Edges, end: int, x: Tensor, *arguments: Any) -> None:
    edges.rows(end).run(kernel, x[0].numel(), *arguments, groups=edges.sizes[end])


def _places(edges: Edges) -> np.ndarray:
    """Each edge's position when the edges are sorted by target."""
    order = edges.rows(TARGET).edge
    places = np.empty_like(order)
    places[order] = np.arange(len(order), dtype=order.dtype)
    return places


def _rows(values: Tensor) -> np.ndarray:
    return to_array(values).reshape(len(values), -1)
