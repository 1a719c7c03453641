"""A function of each edge, computed a piece at a time so that no edges x features tensor exists.

The backward pass computes each piece again, and lets autograd differentiate it.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor

from gdl_kit.ops._graph.edges import SOURCE, TARGET, Edges
from gdl_kit.ops._host.sorted_rows import is_not_traced

# What a tensor has a row for, beside SOURCE and TARGET. A SHARED tensor is passed whole.
EDGE, SHARED = 2, 3
# The elements of a piece. A CPU's should fit its cache, and a GPU's should keep it busy.
HOST_ELEMENTS, DEVICE_ELEMENTS = 2**19, 2**23

Input = tuple[Tensor | None, int]


def over_edges(
    function: Callable[..., Tensor], inputs: Sequence[Input], edges: Edges, width: int, onto: int
) -> Tensor:
    """Calls `function` with each edge's rows of the inputs, which must be of one type.

    Args:
        inputs: each tensor, and what it has a row for.
        width: how many elements the function's largest tensors have for each edge.
        onto: EDGE for each edge's result, or TARGET for their sum at each target.
    """
    tensors, kinds = zip(*inputs, strict=True)
    device = edges.index.device.type
    step = max(1, (HOST_ELEMENTS if device == "cpu" else DEVICE_ELEMENTS) // max(1, width))
    # Gaudi gets plain operators on whole tensors, so its compiler sees them and shapes stay fixed.
    if device == "hpu" or not is_not_traced(*tensors) or edges.index.size(1) <= 4 * step:
        return _at_once(function, tensors, kinds, edges, onto)
    return _InPieces.apply(function, kinds, edges, step, onto, *tensors)


def _at_once(
    function: Callable[..., Tensor],
    tensors: Sequence[Any],
    kinds: Sequence[int],
    edges: Edges,
    onto: int,
) -> Tensor:
    rows = [
        edges.spread(tensor, kind) if kind in (SOURCE, TARGET) else tensor
        for tensor, kind in zip(tensors, kinds, strict=True)
    ]
    result = function(*rows)
    if onto == EDGE:
        return result
    return edges.trim(edges.groups(onto, result.dim()).add(result.to(rows[0].dtype)), onto)


class _InPieces(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        function: Callable[..., Tensor],
        kinds: Sequence[int],
        edges: Edges,
        step: int,
        onto: int,
        *tensors: Tensor | None,
    ) -> Tensor:
        ctx.save_for_backward(edges.index, *tensors)
        ctx.function, ctx.kinds, ctx.edges, ctx.step, ctx.onto = function, kinds, edges, step, onto
        out = None
        for part, rows in _pieces(ctx, tensors):
            with torch.autocast(edges.index.device.type, enabled=False):  # as in the backward pass
                result = function(*rows)
            if out is None:
                length = edges.index.size(1) if onto == EDGE else edges.sizes[onto]
                out = result.new_zeros(length, *result.shape[1:])
            _add_to(out, onto, edges, part, result)
        assert out is not None
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        _, *tensors = ctx.saved_tensors
        wanted = [place for place, needed in enumerate(ctx.needs_input_grad[5:]) if needed]
        if torch.is_grad_enabled() or not is_not_traced(grad):
            found = _gradients_at_once(ctx, tensors, wanted, grad)
        else:
            found = _gradients_in_pieces(ctx, tensors, wanted, grad)
        by_place = dict(zip(wanted, found, strict=True))
        return *[None] * 5, *(by_place.get(place) for place in range(len(tensors)))


def _gradients_at_once(
    ctx: Any, tensors: Sequence[Any], wanted: list[int], grad: Tensor
) -> Sequence[Tensor]:
    """Gradients that can be differentiated again, or batched."""
    again = torch.is_grad_enabled()
    with torch.enable_grad():
        # A view tells apart two inputs that are one tensor, and keeps its hooks from firing twice.
        views = [None if tensor is None else tensor.view_as(tensor) for tensor in tensors]
        result = _at_once(ctx.function, views, ctx.kinds, ctx.edges, ctx.onto)
    leaves: list[Any] = [views[place] for place in wanted]
    return torch.autograd.grad(result, leaves, grad, create_graph=again)


def _gradients_in_pieces(
    ctx: Any, tensors: Sequence[Any], wanted: list[int], grad: Tensor
) -> Sequence[Tensor]:
    totals = [tensors[place].new_zeros(tensors[place].shape) for place in wanted]
    for part, rows in _pieces(ctx, tensors):
        leaves = [rows[place].requires_grad_() for place in wanted]
        with torch.enable_grad():
            result = ctx.function(*rows)
        found = torch.autograd.grad(result, leaves, _take(grad, ctx.onto, ctx.edges, part))
        for total, place, gradient in zip(totals, wanted, found, strict=True):
            _add_to(total, ctx.kinds[place], ctx.edges, part, gradient)
    return totals


def _pieces(ctx: Any, tensors: Sequence[Tensor | None]) -> Iterator[tuple[Tensor, list[Any]]]:
    """The ids of each piece's edges, without the masked ones, and its rows of the tensors."""
    edges = ctx.edges
    ids = torch.arange(edges.index.size(1), device=edges.index.device)
    if edges.mask is not None:
        edges.read_mask()
        ids = ids[edges.node(TARGET) < edges.sizes[TARGET]]
    for part in ids.split(ctx.step):
        rows = [
            None if tensor is None else _take(tensor.detach(), kind, edges, part)
            for tensor, kind in zip(tensors, ctx.kinds, strict=True)
        ]
        yield part, rows


def _take(tensor: Tensor, kind: int, edges: Edges, part: Tensor) -> Tensor:
    return tensor if kind == SHARED else tensor.index_select(0, _ids(kind, edges, part))


def _add_to(total: Tensor, kind: int, edges: Edges, part: Tensor, rows: Tensor) -> None:
    if kind == SHARED:
        total += rows
    else:
        total.index_add_(0, _ids(kind, edges, part), rows)


def _ids(kind: int, edges: Edges, part: Tensor) -> Tensor:
    return part if kind == EDGE else edges.index[kind].index_select(0, part)
