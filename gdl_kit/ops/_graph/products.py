"""Sums and maxima over neighbours that keep no edges x features tensor for the backward pass.

Node values are [nodes, heads, width] and edge weights [edges, heads], in one floating point type.
`end` is the end of the edges, SOURCE or TARGET, at which results are collected. The gradient of the
sum uses the per-edge dot product, and the gradient of that product uses the sum.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gdl_kit.ops._graph.edges import SOURCE, TARGET, Edges, remember
from gdl_kit.ops._host.arrays import to_array
from gdl_kit.ops._host.sorted_rows import allocate, is_not_traced, suits_host
from gdl_kit.ops._scatter import reductions
from gdl_kit.ops._scatter.safe_gather import gather

# A GPU works through the edges in pieces of this many elements.
CHUNK_ELEMENTS = 2**25
# Up to this many elements, one thread on unsorted edges is faster than sorting for several threads.
BLOCK_ELEMENTS = 2**23


def neighbour_sum(x: Tensor, weight: Tensor | None, edges: Edges, end: int = TARGET) -> Tensor:
    # Gaudi gets plain operators on whole tensors, so its compiler sees them and shapes stay fixed.
    if x.device.type != "hpu" and is_not_traced(x, weight):
        return _Sum.apply(x, weight, edges, end)
    return edges.trim(edges.groups(end, 3).add(_messages(x, weight, edges, 1 - end)), end)


def neighbour_mean(x: Tensor, weight: Tensor | None, edges: Edges) -> Tensor:
    def count() -> Tensor:
        return edges.degree(TARGET).to(x.dtype).clamp(min=1)

    if not _on_host(x, edges):
        return neighbour_sum(x, weight, edges) / count()[:, None, None]
    # The kernel applies weights for free, which saves a pass and a tensor in each direction.
    share = remember(
        edges.cache,
        ("share", x.dtype),
        lambda: edges.keep_weights("share", edges.spread(1 / count(), TARGET)),
    )
    return neighbour_sum(x, share[:, None] if weight is None else share[:, None] * weight, edges)


def infer_on_block(x: Tensor, edges: Edges, mean: bool) -> Tensor | None:
    """An unweighted sum or mean in one call, if this is inference on a small sampled block."""
    fresh_block = edges.sizes[SOURCE] > edges.sizes[TARGET] and edges.mask is None
    if torch.is_grad_enabled() or not suits_host(x, BLOCK_ELEMENTS) or not fresh_block:
        return None
    if x.dim() != 2 or edges.cache or edges.index.size(1) * x.size(1) > BLOCK_ELEMENTS:
        return None
    from gdl_kit.ops._host.kernels.blocks import add_along

    values = to_array(x)
    out = np.zeros((edges.sizes[TARGET], values.shape[1]), values.dtype)
    return torch.from_numpy(out) if add_along(to_array(edges.index), values, mean, out) else None


def neighbour_extreme(
    x: Tensor, weight: Tensor | None, edges: Edges, largest: bool, keep_nan: bool
) -> Tensor:
    """Finds each winning edge without gradients, then fetches just the winners' values."""
    count = edges.index.size(1)
    if count == 0 or x.numel() == 0:
        return neighbour_sum(x, weight, edges)
    with torch.no_grad():
        winner = _winners(x, weight, edges, largest, keep_nan)
    edge = winner.clamp(max=count - 1)
    # These ids are the next gather's index, which Gaudi's bridge narrows to int32 in any case.
    source = gather(edges.index[SOURCE], 0, edge.flatten(), fits_int32=True)
    value = x.gather(0, source.view_as(edge))
    found = winner < count
    value = torch.where(found, value, 0)
    if weight is None:
        return value
    factor = weight.gather(0, edge.transpose(1, 2).flatten(0, 1))  # [nodes * width, heads]
    return value * torch.where(found, factor.view(len(edge), x.size(2), -1).transpose(1, 2), 0)


class _Sum(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor | None, edges: Edges, end: int) -> Tensor:
        ctx.save_for_backward(x if ctx.needs_input_grad[1] else None, weight, edges.index)
        ctx.edges, ctx.end = edges, end
        if any(ctx.needs_input_grad):
            edges.read_mask()
        shape = (edges.sizes[end], *x.shape[1:])
        if not _on_host(x, edges):
            out = x.new_zeros(shape[0] + 1, *shape[1:])
            for part in _chunks(x, edges):
                messages = x.index_select(0, edges.index[1 - end, part])
                if weight is not None:
                    messages *= weight[part, :, None]
                out.scatter_add_(0, edges.node(end)[part, None, None].expand_as(messages), messages)
            return out.resize_(shape)
        rows, result, width = edges.rows(end), allocate(shape, x.dtype), x[0].numel()
        weights = (None, None) if weight is None else edges.weights(weight, end)
        flat = to_array(x).reshape(-1, width), result.numpy().reshape(-1, width)
        rows.run(
            "products.add", width, edges.others(end), *weights, None, 0.0, *flat, groups=shape[0]
        )
        return result

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        x, weight, _ = ctx.saved_tensors
        for_x, for_weight = ctx.needs_input_grad[:2]
        grad = grad.contiguous()
        return (
            neighbour_sum(grad, weight, ctx.edges, 1 - ctx.end) if for_x else None,
            _edge_dot(grad, x, ctx.edges, ctx.end) if for_weight else None,
            None,
            None,
        )


def _edge_dot(own: Tensor, x: Tensor, edges: Edges, end: int) -> Tensor:
    if is_not_traced(own, x):
        return _Dot.apply(own, x, edges, end)
    return (edges.spread(own, end) * edges.spread(x, 1 - end)).sum(2)


class _Dot(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, own: Tensor, x: Tensor, edges: Edges, end: int) -> Tensor:
        ctx.save_for_backward(own, x)
        ctx.edges, ctx.end = edges, end
        result = x.new_zeros(edges.index.size(1), x.size(1))
        if _on_host(x, edges):
            rows = edges.rows(end)
            arrays = to_array(own.flatten(1)), to_array(x.flatten(1)), result.numpy()
            order = edges.others(end), rows.edge
            rows.run("products.dot", x[0].numel(), *order, None, 0.0, *arrays, groups=len(own))
            return result
        for part in _chunks(x, edges):
            near, far = edges.index[end, part], edges.index[1 - end, part]
            result[part] = own.index_select(0, near).mul_(x.index_select(0, far)).sum(2)
        return result if edges.mask is None else result.masked_fill_(~edges.mask[:, None], 0)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        own, x = ctx.saved_tensors
        edges, end = ctx.edges, ctx.end
        for_own, for_x = (
            neighbour_sum(x, grad, edges, end),
            neighbour_sum(own, grad, edges, 1 - end),
        )
        return for_own, for_x, None, None


def _winners(
    x: Tensor, weight: Tensor | None, edges: Edges, largest: bool, keep_nan: bool
) -> Tensor:
    if not (_on_host(x, edges) and is_not_traced(weight) and x.size(1) == 1):
        messages = _messages(x, weight, edges, SOURCE)
        _, position = reductions.extreme(messages, edges.groups(TARGET, 3), None, largest, keep_nan)
        return edges.trim(position, TARGET)
    rows, values = edges.rows(TARGET), to_array(x[:, 0])
    scale = np.ones(1, values.dtype) if weight is None else to_array(weight[:, 0])
    shape = (edges.sizes[TARGET], x.size(2))
    best, winner = allocate(shape, x.dtype), allocate(shape, torch.int64)
    scale = scale if largest else -scale
    arrays = edges.others(TARGET), rows.edge, scale, len(rows.edge), keep_nan, values
    rows.run("rows.first_extreme", shape[1], *arrays, best.numpy(), winner.numpy(), groups=shape[0])
    return winner.unsqueeze(1)


def _messages(x: Tensor, weight: Tensor | None, edges: Edges, origin: int) -> Tensor:
    messages = edges.spread(x, origin)
    return messages if weight is None else messages * weight.unsqueeze(2)


def _on_host(x: Tensor, edges: Edges) -> bool:
    return is_not_traced(x) and suits_host(x, edges.index.size(1) * x.size(1) * x.size(2))


def _chunks(x: Tensor, edges: Edges) -> Iterator[slice]:
    step = max(1, CHUNK_ELEMENTS // max(1, x.size(1) * x.size(2)))
    return (slice(start, start + step) for start in range(0, edges.index.size(1), step))
