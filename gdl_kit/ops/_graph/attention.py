"""The attention that GAT, GATv2 and graph transformers share."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

import torch.nn.functional as F
from torch import Tensor

from gdl_kit.ops._announcing import announced
from gdl_kit.ops._graph import arguments
from gdl_kit.ops._graph.edges import SOURCE, TARGET, Edges, full_precision
from gdl_kit.ops._graph.fused_attention import FusedAttention
from gdl_kit.ops._graph.pieces import EDGE, SHARED, over_edges
from gdl_kit.ops._host.sorted_rows import is_not_traced, suits_host
from gdl_kit.ops._scatter import composite
from gdl_kit.ops._scatter.reductions import widen

if TYPE_CHECKING:
    from gdl_kit.ops._graph.graph import Graph


def attend(
    graph: Graph,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    *,
    vector: Tensor | None = None,
    slope: float = 0.0,
    scale: float = 1.0,
    edge_features: Tensor | None = None,
    projection: Tensor | None = None,
    dropout: float = 0.0,
    return_weights: bool = False,
) -> tuple[Tensor, Tensor | None]:
    """Sums `value[j]` over the edges `j -> i`, weighted by the softmax of `scale` times a score.

    The score is `query[i] . key[j]`, or with a vector `vector . leaky_relu(query[i] + key[j])`.

    Args:
        query, key, value: `[nodes, H, F]`. The values may have another width.
        vector: `[H, F]`.
        edge_features: `[E, D]`. They are multiplied by the `[H * F, D]` projection, if there is
            one, and added to each edge's key. If there is no vector, they join its value as well.

    Returns:
        The result and, if they were asked for, the `[E, H]` weights. They are those after dropout
        if there is a vector and those before it otherwise, as in PyG's layers.
    """
    graph._follow_edits()
    edges = graph._edges
    _check(edges, query, key, value, vector)
    if not 0 <= dropout <= 1:
        raise ValueError(f"expected dropout between 0 and 1, got {dropout}")
    wide, width = widen(value), key.shape[1:].numel()
    inputs = query.to(wide.dtype), key.to(wide.dtype), wide, _in_type(vector, wide)
    features, matrix = _in_type(edge_features, wide), _in_type(projection, wide)

    def in_steps(
        query: Tensor, key: Tensor, value: Tensor, vector: Tensor | None, keep: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        of_edges = [(features, EDGE), (matrix, SHARED)]
        scored = [(query, TARGET), (key, SOURCE), (vector, SHARED), *of_edges]
        with full_precision(value):
            scores = over_edges(partial(_score, slope), scored, edges, width, EDGE)
            weight = edge_softmax(edges, scores if scale == 1 else scores * scale)
            dropped = F.dropout(weight, dropout) if keep is None else weight * keep
            out = graph.aggregate(value, "sum", dropped)
            if features is not None and vector is None:
                weighted = [(dropped, EDGE), *of_edges]
                out = out + over_edges(_weighted_features, weighted, edges, width, TARGET)
        return out, weight if vector is None else dropped

    if features is None and not return_weights and _can_fuse(edges, *inputs):
        again = lambda *tensors: in_steps(*tensors)[0]  # noqa: E731
        settings = float(slope), float(scale), dropout
        out = FusedAttention.apply(*inputs, edges, *settings, again)
        return out.to(value.dtype), None
    out, weight = in_steps(*inputs)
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


def _in_type(values: Tensor | None, like: Tensor) -> Tensor | None:
    return None if values is None else values.to(like.dtype)


def _project(features: Tensor, projection: Tensor | None, heads: int) -> Tensor:
    rows = features if projection is None else F.linear(features, projection)
    return rows.unflatten(1, (heads, -1))


def _score(
    slope: float,
    query: Tensor,
    key: Tensor,
    vector: Tensor | None,
    features: Tensor | None,
    projection: Tensor | None,
) -> Tensor:
    if features is not None:
        key = key + _project(features, projection, key.size(1))
    if vector is None:
        return (query * key).sum(2)
    return (F.leaky_relu(query + key, slope) * vector).sum(2)


def _weighted_features(weight: Tensor, features: Tensor, projection: Tensor | None) -> Tensor:
    return weight.unsqueeze(2) * _project(features, projection, weight.size(1))
