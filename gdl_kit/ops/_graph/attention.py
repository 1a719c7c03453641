"""The attention that GAT, GATv2 and graph transformers share."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from gdl_kit.ops._announcing import announced
from gdl_kit.ops._graph import arguments
from gdl_kit.ops._graph.edges import SOURCE, TARGET, Edges, full_precision
from gdl_kit.ops._graph.fused_attention import FusedAttention
from gdl_kit.ops._host.sorted_rows import is_not_traced, suits_host
from gdl_kit.ops._scatter import composite
from gdl_kit.ops._scatter.reductions import widen

if TYPE_CHECKING:
    from gdl_kit.ops._graph.graph import Graph

# Where no kernel applies, the edges are done in pieces of at least this many elements.
PIECE_ELEMENTS = 2**22


def attend(
    graph: Graph,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    *,
    vector: Tensor | None = None,
    slope: float = 0.0,
    scale: float = 1.0,
    edge_term: Callable[[slice], Tensor] | None = None,
    dropout: float = 0.0,
    return_weights: bool = False,
) -> tuple[Tensor, Tensor | None]:
    """Sums `value[j]` over the edges `j -> i`, weighted by the softmax of `scale` times a score.

    The score is `query[i] . key[j]`, or with a vector `vector . leaky_relu(query[i] + key[j])`.

    Args:
        query, key, value: `[nodes, H, F]`. The values may have another width.
        vector: `[H, F]`.
        edge_term: gives `[edges, H, F]` for a slice of the edges, and may be called repeatedly.
            It is added to their keys and, if there is no vector, to their values as well.

    Returns:
        The result and, if they were asked for, the `[E, H]` weights. They are those after dropout
        if there is a vector and those before it otherwise, as in PyG's layers.
    """
    graph._follow_edits()
    edges = graph._edges
    _check(edges, query, key, value, vector)
    if not 0 <= dropout <= 1:
        raise ValueError(f"expected dropout between 0 and 1, got {dropout}")

    def in_steps(
        query: Tensor, key: Tensor, value: Tensor, vector: Tensor | None, keep: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        parts = _pieces(edges, query, key, value, vector)
        term = edge_term
        if edge_term is not None and parts is None:
            whole = edge_term(slice(None))
            term = lambda _: whole  # noqa: E731
        with full_precision(value):
            scores = _scores(graph, query, key, vector, slope, term, parts)
            weight = edge_softmax(edges, scores if scale == 1 else scores * scale)
            dropped = F.dropout(weight, dropout) if keep is None else weight * keep
            out = graph.aggregate(value, "sum", dropped)
            if term is not None and vector is None:
                out = out + _sum_of_terms(graph, dropped, term, parts)
        return out, weight if vector is None else dropped

    wide_value = widen(value)
    dtype = wide_value.dtype
    inputs = query.to(dtype), wide_value if key is value else key.to(dtype), wide_value
    wide_vector = None if vector is None else vector.to(dtype)
    if edge_term is None and not return_weights and _can_fuse(edges, *inputs, wide_vector):
        again = lambda *tensors: in_steps(*tensors)[0]  # noqa: E731
        settings = float(slope), float(scale), dropout
        out = fused_attention(*inputs, wide_vector, edges, *settings, again)
        return out.to(value.dtype), None
    out, weight = in_steps(*inputs, wide_vector)
    return out.to(value.dtype), without_masked(edges, weight) if return_weights else None


def fused_gat(
    graph: Graph, x: Tensor, source: Tensor, target: Tensor, slope: float, dropout: float
) -> Tensor | None:
    """GAT's sum, if the host kernels apply. Its scores are queries and keys of width 1."""
    if not (x.dim() == 3 and source.shape[1:] == target.shape[1:] == x.shape[1:2]):
        return None
    if not (x.is_cpu and _can_fuse(graph._edges, target, source, widen(x))):
        return None
    query, key, ones = target.unsqueeze(2), source.unsqueeze(2), x.new_ones(x.size(1), 1)
    return attend(graph, query, key, x, vector=ones, slope=slope, dropout=dropout)[0]


def _can_fuse(
    edges: Edges, query: Tensor, key: Tensor, value: Tensor, vector: Tensor | None = None
) -> bool:
    return (
        is_not_traced(query, key, value, vector)
        and key.numel() > 0
        and suits_host(value, edges.index.size(1) * value.shape[1:].numel())
    )


@announced
def fused_attention(*inputs: object) -> Tensor:
    return FusedAttention.apply(*inputs)


@announced
def edge_softmax(edges: Edges, scores: Tensor) -> Tensor:
    """Masked edges compete only with each other, and a sum over the edges ignores them."""
    return composite.softmax(scores, edges.groups(TARGET, scores.dim()))


def without_masked(edges: Edges, weight: Tensor) -> Tensor:
    return weight if edges.mask is None else weight * edges.mask.view(-1, *[1] * (weight.dim() - 1))


def _check(edges: Edges, query: Tensor, key: Tensor, value: Tensor, vector: Tensor | None) -> None:
    arguments.check_rows("query", query, edges.sizes[TARGET], "target", edges)
    arguments.check_rows("key", key, edges.sizes[SOURCE], "source", edges)
    arguments.check_rows("value", value, edges.sizes[SOURCE], "source", edges)
    shapes = [query.shape[1:], key.shape[1:], *([] if vector is None else [vector.shape])]
    same = all(shape == key.shape[1:] for shape in shapes)
    if not (same and key.dim() == value.dim() == 3 and key.size(1) == value.size(1)):
        got = ", ".join(str(list(shape)) for shape in (*shapes, value.shape[1:]))
        raise ValueError(f"expected the same heads and widths throughout attention, got {got}")


def _pieces(edges: Edges, key: Tensor, *others: Tensor | None) -> list[slice] | None:
    """Slices of the edges, or None if they are to be done at once.

    A piece has a gradient for every node, so it holds at least as many edges as there are nodes.
    Gaudi gets plain operators on whole tensors, so its compiler sees them and shapes stay fixed.
    """
    if key.device.type == "hpu" or not is_not_traced(key, *others):
        return None
    count = edges.index.size(1)
    step = max(*edges.sizes, PIECE_ELEMENTS // max(1, key.shape[1:].numel()), 1)
    if count <= 2 * step:
        return None
    return [slice(start, start + step) for start in range(0, count, step)]


def _recomputed(function: Callable[[slice], Tensor], part: slice) -> Tensor:
    """`function(part)`, which runs again in the backward pass and so keeps nothing until then."""
    return checkpoint(function, part, use_reentrant=False, preserve_rng_state=False)


def _scores(
    graph: Graph,
    query: Tensor,
    key: Tensor,
    vector: Tensor | None,
    slope: float,
    term: Callable[[slice], Tensor] | None,
    parts: list[slice] | None,
) -> Tensor:
    index = graph._edges.index

    def score(near: Tensor, far: Tensor, part: slice) -> Tensor:
        if term is not None:
            far = far + term(part)
        if vector is None:
            return (near * far).sum(2)
        return (F.leaky_relu(near + far, slope) * vector).sum(2)

    def of_piece(part: slice) -> Tensor:
        near = query.index_select(0, index[TARGET, part])
        return score(near, key.index_select(0, index[SOURCE, part]), part)

    if parts is None:
        return score(graph.gather(query, "target"), graph.gather(key), slice(None))
    return torch.cat([_recomputed(of_piece, part) for part in parts])


def _sum_of_terms(
    graph: Graph, weight: Tensor, term: Callable[[slice], Tensor], parts: list[slice] | None
) -> Tensor:
    edges = graph._edges
    if parts is None:
        return graph.scatter(term(slice(None)) * weight.unsqueeze(2))

    def of_piece(part: slice) -> Tensor:
        messages = term(part) * weight[part].unsqueeze(2)
        sums = messages.new_zeros(edges.count_groups(TARGET), *messages.shape[1:])
        return sums.index_add_(0, edges.node(TARGET)[part], messages)

    total = _recomputed(of_piece, parts[0])
    for part in parts[1:]:
        total = total + _recomputed(of_piece, part)
    return edges.trim(total, TARGET)
