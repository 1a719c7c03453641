"""Layers that weight each neighbour by attention: GAT, GATv2 and the graph transformer."""

from collections.abc import Callable
from typing import Any

import torch
import torch_geometric.nn as pyg
from torch import Tensor

from gdl_kit.nn import _layer
from gdl_kit.nn._layer import Pair, Size
from gdl_kit.ops import Graph
from gdl_kit.ops._for_kit import attend, scatter_like_pyg


class GATConv(pyg.GATConv, _layer.Layer):
    """PyG's `GATConv` on a `Graph` or an `edge_index`.

    `return_attention_weights` gives PyG's edges and weights. Their number depends on how many
    self-loops the graph had, so asking for them waits for the device and breaks a compiled graph.
    """

    def forward(
        self,
        x: Tensor | Pair,
        edge_index: Graph | Tensor,
        edge_attr: Tensor | None = None,
        size: Size = None,
        return_attention_weights: bool | None = None,
    ) -> Any:
        if _layer.needs_pyg(self, edge_index):
            return super().forward(x, edge_index, edge_attr, size, return_attention_weights)
        source, target = pair = _as_matrices(x)
        given = _layer.as_graph(self, edge_index, pair, size).with_weights(None)
        graph = given.with_self_loops() if self.add_self_loops else given

        shared = self.lin is not None
        sent = (self.lin if shared else self.lin_src)(source)
        if shared and target is source:
            scores = self._scores(sent, torch.cat([self.att_src, self.att_dst]))
            source_score, target_score = scores[:, : self.heads], scores[:, self.heads :]
        else:
            source_score, target_score = self._scores(sent, self.att_src), None
            if target is not None:
                target_score = self._scores(
                    (self.lin if shared else self.lin_dst)(target), self.att_dst
                )
        edge_score = None
        if edge_attr is not None and self.lin_edge is not None:
            edge_attr = _edge_features(self, edge_attr, given, graph)
            edge_score = self._scores(self.lin_edge(edge_attr), self.att_edge)
        out, weight = graph.attention(
            sent.view(len(sent), self.heads, self.out_channels),
            source_score,
            target_score,
            edge_score,
            negative_slope=self.negative_slope,
            dropout=self.dropout if self.training else 0.0,
            return_weights=bool(return_attention_weights),
        )
        return _with_weights(self, _finish(self, out, target), graph, weight)

    def _scores(self, features: Tensor, vectors: Tensor) -> Tensor:
        """Each head's dot product with each of `[K, H, C]` vectors, as `[rows, K * H]`.

        It is one product with a block-diagonal matrix. `(features * vector).sum(-1)` would make a
        tensor as large as the features, and two more in the backward pass.
        """
        own_head = torch.eye(self.heads, dtype=vectors.dtype, device=vectors.device)
        blocks = vectors.permute(1, 2, 0).unsqueeze(3) * own_head[:, None, None, :]
        return features @ blocks.reshape(self.heads * self.out_channels, -1)


class GATv2Conv(pyg.GATv2Conv, _layer.Layer):
    """PyG's `GATv2Conv` on a `Graph` or an `edge_index`.

    On a CPU or CUDA it keeps no edges x features tensor. `return_attention_weights` is as in
    `GATConv`.
    """

    def forward(
        self,
        x: Tensor | Pair,
        edge_index: Graph | Tensor,
        edge_attr: Tensor | None = None,
        return_attention_weights: bool | None = None,
    ) -> Any:
        if _layer.needs_pyg(self, edge_index):
            return super().forward(x, edge_index, edge_attr, return_attention_weights)
        source, target = pair = _as_matrices(x)
        given = _layer.as_graph(self, edge_index, pair).with_weights(None)
        graph = given.with_self_loops() if self.add_self_loops else given
        if edge_attr is not None:
            edge_attr = _edge_features(self, edge_attr, given, graph)

        sent = _in_heads(self, self.lin_l, source)
        shared = self.share_weights and target is source
        out, weight = attend(
            graph,
            sent if shared else _in_heads(self, self.lin_r, target),
            sent,
            sent,
            vector=self.att[0],
            slope=self.negative_slope,
            **_edge_term(self, edge_attr),
            dropout=self.dropout if self.training else 0.0,
            return_weights=bool(return_attention_weights),
        )
        return _with_weights(self, _finish(self, out, target), graph, weight)


class TransformerConv(pyg.TransformerConv, _layer.Layer):
    """PyG's `TransformerConv` on a `Graph` or an `edge_index`.

    On a CPU or CUDA it keeps no edges x features tensor.
    """

    def forward(
        self,
        x: Tensor | Pair,
        edge_index: Graph | Tensor,
        edge_attr: Tensor | None = None,
        return_attention_weights: bool | None = None,
    ) -> Any:
        # Without `edge_dim`, PyG adds edge features to the messages as they are.
        raw_features = edge_attr is not None and self.lin_edge is None
        if _layer.needs_pyg(self, edge_index) or (raw_features and isinstance(edge_index, Tensor)):
            return super().forward(x, edge_index, edge_attr, return_attention_weights)
        source, target = pair = _as_matrices(x)
        graph = _layer.as_graph(self, edge_index, pair).with_weights(None)
        if edge_attr is not None:
            edge_attr = _edge_features(self, edge_attr, graph, graph)
        elif self.lin_edge is not None:
            raise ValueError(f"expected edge_attr, since the layer has edge_dim={self.edge_dim}")

        out, weight = attend(
            graph,
            _in_heads(self, self.lin_query, target),
            _in_heads(self, self.lin_key, source),
            _in_heads(self, self.lin_value, source),
            scale=self.out_channels**-0.5,
            **_edge_term(self, edge_attr),
            dropout=self.dropout if self.training else 0.0,
            return_weights=isinstance(return_attention_weights, bool),  # PyG's rule for this layer
        )
        out = out.flatten(1) if self.concat else out.mean(dim=1)
        if self.root_weight:
            root = self.lin_skip(target)
            if self.lin_beta is None:
                out = out + root
            else:
                beta = self.lin_beta(torch.cat([out, root, out - root], dim=-1)).sigmoid()
                out = beta * root + (1 - beta) * out
        return _with_weights(self, out, graph, weight)


def _as_matrices(x: Tensor | Pair) -> Pair:
    source, target = _layer.as_pair(x)
    if source.dim() != 2:
        raise ValueError(f"expected x of shape [nodes, features], got {list(source.shape)}")
    return source, target


def _in_heads(layer: Any, linear: Callable[[Tensor], Tensor], x: Tensor | None) -> Tensor:
    if x is None:
        raise ValueError(f"{type(layer).__name__} needs the targets' features, but x[1] is None")
    return linear(x).view(len(x), layer.heads, layer.out_channels)


def _finish(layer: Any, out: Tensor, target: Tensor | None) -> Tensor:
    """Joins the heads of either GAT layer, and adds its residual connection and bias."""
    out = out.flatten(1) if layer.concat else out.mean(dim=1)
    if layer.res is not None and target is not None:
        out = out + layer.res(target)
    return out if layer.bias is None else _layer.plus(out, layer.bias)


def _with_weights(layer: Any, out: Tensor, graph: Graph, weight: Tensor | None) -> Any:
    if weight is None:
        return out
    edges = graph.edge_index.flip(0) if layer.flow == "target_to_source" else graph.edge_index
    if graph.edge_mask is None:
        return out, (edges, weight)
    return out, (edges[:, graph.edge_mask], weight[graph.edge_mask])


def _edge_term(layer: Any, edge_attr: Tensor | None) -> dict[str, Any]:
    """The arguments with which `attend` projects the edges' features, a piece at a time."""
    if edge_attr is None:
        return {}
    if layer.lin_edge is None:
        raise ValueError("got edge_attr, but the layer was built without edge_dim")
    if _layer.is_plain_linear(layer.lin_edge) and layer.lin_edge.bias is None:
        return {"edge_features": edge_attr, "projection": layer.lin_edge.weight}
    return {"edge_features": layer.lin_edge(edge_attr)}  # it is called once, as PyG calls it


def _edge_features(layer: Any, edge_attr: Tensor, given: Graph, graph: Graph) -> Tensor:
    """The features as a matrix, with rows for the self-loops that `graph` adds to `given`."""
    if len(edge_attr) != given.num_edges:
        raise ValueError(
            f"expected edge_attr with {given.num_edges} rows, one for each edge; "
            f"got shape {list(edge_attr.shape)}"
        )
    if edge_attr.dim() == 1:
        edge_attr = edge_attr.unsqueeze(1)
    if graph is given:
        return edge_attr
    shape = graph.num_edges - given.num_edges, edge_attr.size(1)
    return torch.cat([edge_attr, _loop_features(layer, edge_attr, graph, shape)])


def _loop_features(layer: Any, edge_attr: Tensor, graph: Graph, shape: tuple[int, int]) -> Tensor:
    fill = layer.fill_value
    if isinstance(fill, Tensor):
        return fill.to(edge_attr).expand(shape)
    if not isinstance(fill, str):
        return edge_attr.new_full(shape, 1.0 if fill is None else fill)
    # PyG reduces over edge_index[1] whatever the flow, leaving out the loops that were there.
    given = len(edge_attr)
    row = 1 if layer.flow == "source_to_target" else 0
    target = graph.edge_index[row, :given]
    assert graph.edge_mask is not None
    target = torch.where(graph.edge_mask[:given], target, graph.num_targets)
    return scatter_like_pyg(edge_attr, target, 0, graph.num_targets + 1, fill)[: shape[0]]
