"""Layers that weight each neighbour by the graph alone: GCN, GraphSAGE and GIN."""

import torch
import torch.nn.functional as F
import torch_geometric.nn as pyg
from torch import Tensor

from gdl_kit.nn import _layer
from gdl_kit.nn._layer import Pair, Size
from gdl_kit.ops import Graph


class GCNConv(pyg.GCNConv, _layer.Layer):
    """PyG's `GCNConv` on a `Graph` or an `edge_index`: `D^-1/2 (A + I) D^-1/2 X W + b`.

    A `Graph` is normalised once, so it needs no `cached=True`. As in PyG, `improved` acts only on
    a graph with edge weights.
    """

    _cached_graph: Graph | None = None

    def reset_parameters(self) -> None:
        super().reset_parameters()
        self._cached_graph = None

    def forward(
        self, x: Tensor, edge_index: Graph | Tensor, edge_weight: Tensor | None = None
    ) -> Tensor:
        if not isinstance(x, Tensor) or x.is_complex() or _layer.needs_pyg(self, edge_index):
            return super().forward(x, edge_index, edge_weight)
        graph = self._cached_graph if self.normalize else None
        if graph is None and self.normalize and self._cached_edge_index is not None:
            index, weight = self._cached_edge_index  # PyG's code filled it, before convert()
            graph = _layer.as_graph(self, index.to(x.device), (x, x))
            graph = self._keep(graph.with_weights(_per_edge(weight.to(x.device), graph)))
        if graph is None or graph.device != x.device:
            graph = _layer.as_graph(self, edge_index, (x, x))
            if edge_weight is not None:
                graph = graph.with_weights(_per_edge(edge_weight, graph))
            if self.normalize:
                doubled = self.improved and graph.edge_weight is not None
                graph = graph.normalized(self.add_self_loops, 2.0 if doubled else 1.0, x.dtype)
                if self.cached:
                    graph = self._keep(graph)
        if _aggregates_first(self, x):
            return F.linear(_layer.aggregate(self, graph, x), self.lin.weight, self.bias)
        out = _layer.aggregate(self, graph, self.lin(x))
        return out if self.bias is None else _layer.plus(out, self.bias)

    def _keep(self, graph: Graph) -> Graph:
        """As in PyG, `cached=True` keeps the first graph, whatever becomes of its origin."""
        self._cached_graph = Graph(
            graph.edge_index, graph.num_nodes, graph.edge_weight, graph.edge_mask
        )
        return self._cached_graph


def _aggregates_first(layer: GCNConv, x: Tensor) -> bool:
    """For a sum or mean both orders give the same result, and fewer channels are faster."""
    return (
        layer.aggr in ("mean", "sum", "add")
        and x.dim() == 2
        and layer.node_dim % 2 == 0
        and x.layout == torch.strided
        and x.is_floating_point()
        and x.size(1) == layer.in_channels <= layer.out_channels
        and _layer.is_plain_linear(layer.lin)
        and layer.lin.bias is None
    )


def _per_edge(weight: Tensor, graph: Graph) -> Tensor:
    """PyG also takes the weights as a column, and one weight for all edges."""
    if not isinstance(weight, Tensor) or weight.shape == (graph.num_edges,):
        return weight
    if weight.numel() in (1, graph.num_edges):
        return weight.reshape(-1).expand(graph.num_edges)
    return weight  # the graph refuses it, and names the shape


class SAGEConv(pyg.SAGEConv, _layer.Layer):
    """PyG's `SAGEConv` on a `Graph` or an `edge_index`: `W1 x[i] + W2 aggr(x[j]) + b`.

    `aggr` is "mean", "sum", "max" or "min". Like PyG's, it takes no account of edge weights.
    """

    def forward(self, x: Tensor | Pair, edge_index: Graph | Tensor, size: Size = None) -> Tensor:
        if _layer.needs_pyg(self, edge_index) or _layer.has_other_numbers(x, edge_index):
            return super().forward(x, edge_index, size)
        source, target = pair = _layer.as_pair(x)
        graph = _layer.as_graph(self, edge_index, pair, size).with_weights(None)
        if self.project:
            source = self.lin(source).relu()
        root = target if self.root_weight else None
        if root is not None and self._weights_go_first(source, graph):
            near = _layer.aggregate(self, graph, F.linear(source, self.lin_l.weight))
            out = F.linear(root, self.lin_r.weight, self.lin_l.bias)
            out = out.add_(near) if out.shape == near.shape else out + near
        else:
            out = self.lin_l(_layer.aggregate(self, graph, source))
            if root is not None:
                out = out + self.lin_r(root)
        return F.normalize(out, dim=-1) if self.normalize else out

    def _weights_go_first(self, source: Tensor, graph: Graph) -> bool:
        """Whether to apply the linear layer before aggregating, rather than after.

        For a sum or mean both orders give the same result, and aggregating fewer channels is
        faster. But aggregating first needs no backward pass if the input has no gradient.
        """
        return (
            self.aggr in ("mean", "sum", "add")
            and source.size(-1) >= self.out_channels * (1 if source.requires_grad else 2)
            and graph.num_sources <= graph.num_targets
            and self.node_dim % source.dim() != source.dim() - 1
            and _layer.is_plain_linear(self.lin_l)
            and _layer.is_plain_linear(self.lin_r)
            and self.lin_r.bias is None
        )


class GINConv(pyg.GINConv, _layer.Layer):
    """PyG's `GINConv` on a `Graph` or an `edge_index`: `nn((1 + eps) x[i] + sum(x[j]))`."""

    def forward(self, x: Tensor | Pair, edge_index: Graph | Tensor, size: Size = None) -> Tensor:
        if _layer.needs_pyg(self, edge_index) or _layer.has_other_numbers(x, edge_index):
            return super().forward(x, edge_index, size)
        source, target = pair = _layer.as_pair(x)
        graph = _layer.as_graph(self, edge_index, pair, size).with_weights(None)
        out = _layer.aggregate(self, graph, source)
        return self.nn(out if target is None else _layer.plus(out, (1 + self.eps) * target))
