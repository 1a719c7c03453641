"""The public class `Graph`."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable
from contextlib import nullcontext
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from gdl_kit._internal import torch_private
from gdl_kit.ops import _checks
from gdl_kit.ops._announcing import announced
from gdl_kit.ops._graph import arguments, attention, loops
from gdl_kit.ops._graph.edges import SOURCE, TARGET, Edges, full_precision, remember
from gdl_kit.ops._graph.products import (
    infer_on_block,
    neighbour_extreme,
    neighbour_mean,
    neighbour_sum,
)
from gdl_kit.ops._host.sorted_rows import is_not_traced
from gdl_kit.ops._scatter import composite, reductions
from gdl_kit.ops._watch import Watch

# In place of an edge_index, it tells the constructor that the caller fills the graph in.
_UNREAD: Any = object()
_EDITED_UNDER_COMPILE = (
    "this graph's edge_index, edge_weight or edge_mask was changed in place, which compiled code "
    "cannot follow; build a new Graph, or read graph.edge_index outside the compiled code first"
)


class Graph:
    """An edge list that caches what layers derive from it, such as degrees and sorted edges.

    Messages flow from `edge_index[0]` to `edge_index[1]`. Duplicate edges count twice. The graph
    keeps the tensors that it is given, and follows edits that are made to them in place. A graph
    that was derived from it before such an edit raises an error, and must be derived again.

    Args:
        edge_index: `[2, E]`, int64 or int32.
        num_nodes: a count, or `(sources, targets)` for a bipartite graph. By default it is the
            largest id plus one. Reading that waits for the device, and misses isolated nodes with
            higher ids.
        edge_weight: `[E]`. It may require gradients.
        edge_mask: `[E]`, bool. An edge marked False is ignored by every method, but keeps its place
            in per-edge tensors, so shapes stay fixed.

    >>> graph = Graph(torch.tensor([[0, 1, 2], [1, 2, 1]]), 3)
    >>> graph.aggregate(torch.tensor([1.0, 2.0, 5.0]), "mean")
    tensor([0., 3., 2.])
    """

    __module__ = "gdl_kit.ops"  # the name that saved graphs refer to

    def __init__(
        self,
        edge_index: Tensor,
        num_nodes: int | tuple[int, int] | None = None,
        edge_weight: Tensor | None = None,
        edge_mask: Tensor | None = None,
    ) -> None:
        self._origins: tuple[Watch, ...] = ()  # the tensors that this graph was derived from
        if edge_index is not _UNREAD:
            self._read_edges(edge_index, num_nodes, edge_weight, edge_mask)

    def _read_edges(
        self, index: Tensor, num_nodes: Any, weight: Tensor | None, mask: Tensor | None
    ) -> None:
        edges = arguments.as_edges(index, num_nodes, mask)
        self._read_weights(edges, weight)
        self._index, self._mask = index, mask
        converted = None if _is_int64_tensor(index) else edges.index
        self._edge_watch = Watch(index, mask, converted, values=True)

    def _read_weights(self, edges: Edges, weight: Tensor | None) -> None:
        arguments.check_weight(weight, edges)
        self._edges, self._weight = edges, weight
        self._weight_watch = Watch(weight, values=True)
        self._uses = 0
        self._derived: dict[Hashable, Graph] = {}

    @property
    def _was_edited(self) -> bool:
        """Leaves out learned weights, which are read afresh in every call."""
        is_learned = self._weight is not None and self._weight.requires_grad
        watches = (*self._origins, self._edge_watch, *([] if is_learned else [self._weight_watch]))
        return any(map(Watch.saw_edit, watches))

    def _follow_edits(self) -> None:
        """Drops whatever was derived from a tensor that has been edited since."""
        if torch.compiler.is_compiling():
            torch_private.refuse_in_compiled_code(self, "_was_edited", _EDITED_UNDER_COMPILE)
            return
        if any(map(Watch.saw_edit, self._origins)):
            raise RuntimeError(
                "this graph was derived from another, whose edge_index, edge_weight or edge_mask "
                "has since been changed in place; call normalized(), with_self_loops() or t() again"
            )
        if not self._edge_watch.is_current():
            self._read_edges(self._index, self._edges.sizes, self._weight, self._mask)
        elif not self._weight_watch.is_current():
            self._read_weights(self._edges, self._weight)

    @property
    def edge_index(self) -> Tensor:
        self._follow_edits()
        return self._index if _is_int64_tensor(self._index) else self._edges.index

    @property
    def edge_weight(self) -> Tensor | None:
        return self._weight

    @property
    def edge_mask(self) -> Tensor | None:
        return self._mask

    @property
    def num_sources(self) -> int:
        return self._edges.sizes[SOURCE]

    @property
    def num_targets(self) -> int:
        return self._edges.sizes[TARGET]

    @property
    def num_nodes(self) -> int:
        if self.num_sources != self.num_targets:
            raise ValueError(
                f"expected a graph with one set of nodes, got a bipartite one with "
                f"{self.num_sources} sources and {self.num_targets} targets"
            )
        return self.num_targets

    @property
    def num_edges(self) -> int:
        """The length of per-edge tensors, masked edges included."""
        return self._index.size(1)

    @property
    def device(self) -> torch.device:
        return self._index.device

    @property
    def in_degree(self) -> Tensor:
        """The number of edges into each target, as float32."""
        self._follow_edits()
        return self._edges.degree(TARGET).clone()

    @property
    def out_degree(self) -> Tensor:
        """The number of edges out of each source, as float32."""
        self._follow_edits()
        return self._edges.degree(SOURCE).clone()

    def to(self, device: torch.device | str, non_blocking: bool = False) -> Graph:
        """The graph on that device, with the self-loops and normalisation made so far."""
        self._follow_edits()
        # Nothing could be kept for inference tensors on a device, since their edits go unseen.
        inferring = not torch.compiler.is_compiling() and torch.is_inference_mode_enabled()
        with torch.inference_mode(False) if inferring else nullcontext():
            index = self._edges.index.to(device=device, non_blocking=non_blocking)
            if index is self._edges.index:
                return self
            mask, weight = (
                None if part is None else part.to(device=device, non_blocking=non_blocking)
                for part in (self._edges.mask, self._weight)
            )
        moved = _assemble(Edges(index, self._edges.sizes, mask), weight)
        moved._derived = {
            key: graph.to(device, non_blocking) for key, graph in self._derived.items()
        }
        return moved

    def t(self) -> Graph:
        """The graph with every edge reversed."""
        self._follow_edits()
        edges = self._edges

        def reverse() -> Edges:
            return Edges(edges.index.flip(0), (self.num_targets, self.num_sources), edges.mask)

        def make() -> Graph:
            return _assemble(remember(edges.cache, "t", reverse), self._weight)

        return self._derive("t", make, shares_weights=True)

    def with_weights(self, edge_weight: Tensor | None) -> Graph:
        """The graph with other weights, or with none. It shares this graph's sorted edges."""
        if edge_weight is self._weight:
            return self
        self._follow_edits()
        graph = _blank(self._index, self._mask, self._edge_watch, self._origins)
        graph._read_weights(self._edges, edge_weight)
        return graph

    def with_self_loops(self, fill_value: float = 1.0) -> Graph:
        """The graph with exactly one self-loop on each node.

        It has E + N edges: the N new loops come last, and the loops that were there are masked.
        If a node had a loop, its new loop has that weight. The other loops get `fill_value`.
        """
        self._follow_edits()

        def make() -> Graph:
            edges, weight = self._edges, self._weight
            if weight is None and fill_value != 1:
                weight = torch.ones(self.num_edges, device=self.device)
            if weight is not None:
                weight = loops.looped_weights(edges, weight, fill_value)
            return _assemble(remember(edges.cache, "loops", lambda: loops.looped(edges)), weight)

        return self._derive(("loops", fill_value), make)

    def normalized(
        self, add_self_loops: bool = True, fill_value: float = 1.0, dtype: torch.dtype | None = None
    ) -> Graph:
        """The graph with GCN's weights, `w / sqrt(d[source] * d[target])`.

        `d` is the weighted in-degree. The weights are float32, unless `dtype` or the graph's own
        weights are float64.
        """
        self._follow_edits()
        _ = self.num_nodes  # refuses a bipartite graph
        weight_type = None if self._weight is None else self._weight.dtype
        double = dtype == torch.float64 or weight_type == torch.float64
        precision = torch.float64 if double else torch.float32

        def make() -> Graph:
            graph = self.with_self_loops(fill_value) if add_self_loops else self
            weight = graph._weight
            if weight is None:
                weight = torch.ones(graph.num_edges, device=self.device)
            with full_precision(weight):
                weight = loops.symmetric_weights(graph._edges, weight.to(precision))
            return _assemble(graph._edges, graph._edges.keep_weights("normalized", weight))

        return self._derive(("normalized", add_self_loops, fill_value, double), make)

    @announced
    def aggregate(
        self,
        x: Tensor,
        reduce: str = "sum",
        edge_weight: Tensor | None = None,
        *,
        keep_nan: bool = False,
    ) -> Tensor:
        """`out[i] = reduce(w[e] * x[j] : e is an edge j -> i)`, and 0 where there is no edge.

        Args:
            x: `[sources, ...]`, floating point. 16-bit types are summed in float32.
            reduce: "sum" (or "add"), "mean", "max" or "min". A mean divides by the number of
                edges. Ties and NaN are treated as in `scatter_max`.
            edge_weight: `[E]`, or `[E, H]` for `x` of `[sources, H, ...]`. By default the graph's.
            keep_nan: whether "max" and "min" pass NaN and infinities on, as PyG's layers do.
        """
        self._follow_edits()
        _checks.check_choice("reduce", reduce, ("sum", "add", "mean", "max", "min"))
        arguments.check_rows("x", x, self.num_sources, "source", self._edges)
        _checks.check_floating("aggregate", x)
        weight = self._weight if edge_weight is None else edge_weight
        if weight is None and reduce not in ("max", "min"):
            quick = infer_on_block(x, self._edges, mean=reduce == "mean")
            if quick is not None:
                return quick
        if edge_weight is None and weight is not None and is_not_traced(x):
            self._uses += 1
            if self._uses == 2:  # the graph is being reused, so sorting its weights will pay off
                self._edges.keep_weights("own", weight)
        heads = arguments.count_heads(weight, x, self._edges)
        values = reductions.widen(x).reshape(len(x), heads, math.prod(x.shape[1:]) // max(heads, 1))
        if weight is not None:
            weight = weight.to(values.dtype).reshape(self.num_edges, heads)
        with full_precision(x):
            if reduce in ("max", "min"):
                result = neighbour_extreme(values, weight, self._edges, reduce == "max", keep_nan)
            elif reduce == "mean":
                result = neighbour_mean(values, weight, self._edges)
            else:
                result = neighbour_sum(values, weight, self._edges)
        return result.reshape(self.num_targets, *x.shape[1:]).to(x.dtype)

    @announced
    def gather(self, x: Tensor, end: str = "source") -> Tensor:
        """`[E, ...]`: for each edge, the row of `x` at its "source" or "target"; 0 if masked."""
        self._follow_edits()
        _checks.check_choice("end", end, ("source", "target"))
        side = SOURCE if end == "source" else TARGET
        arguments.check_rows("x", x, self._edges.sizes[side], end, self._edges)
        values = reductions.widen(x) if x.requires_grad else x  # the backward pass is a sum
        return self._edges.spread(values, side).to(x.dtype)

    @announced
    def scatter(self, messages: Tensor, reduce: str = "sum") -> Tensor:
        """Reduces `[E, ...]` messages onto their targets, reusing the graph's sorted edges."""
        self._follow_edits()
        _checks.check_choice("reduce", reduce, ("sum", "add", "mean", "mul", "max", "min"))
        arguments.check_rows("messages", messages, self.num_edges, "edge", self._edges)
        groups = self._edges.groups(TARGET, messages.dim())
        result = reductions.by_name(reduce, messages, groups, None, "floor")
        return self._edges.trim(result, TARGET)

    @announced
    def softmax(self, scores: Tensor) -> Tensor:
        """`[E, ...]`: a softmax among the edges into each target. A masked edge gets 0."""
        self._follow_edits()
        arguments.check_rows("scores", scores, self.num_edges, "edge", self._edges)
        _checks.check_floating("softmax", scores)
        groups, mask = self._edges.groups(TARGET, scores.dim()), self._edges.mask
        if mask is None:
            return composite.softmax(scores, groups)
        mask = mask.view(groups.index.shape)
        return torch.where(mask, composite.softmax(torch.where(mask, scores, 0), groups), 0)

    def attention(
        self,
        x: Tensor,
        source_score: Tensor,
        target_score: Tensor | None = None,
        edge_score: Tensor | None = None,
        *,
        negative_slope: float = 0.2,
        dropout: float = 0.0,
        return_weights: bool = True,
    ) -> tuple[Tensor, Any]:
        """GAT's sum: `x` weighted by the softmax of `leaky_relu(source + target + edge score)`.

        Args:
            x: `[sources, H, F]`.
            source_score, target_score, edge_score: `[sources, H]`, `[targets, H]` and `[E, H]`.
            dropout: the share of weights to drop; pass 0 outside training.
            return_weights: if False, None is returned in their place, which is faster on a CPU.

        Returns:
            The result, `[targets, H, F]`, and the weights, `[E, H]`, in at least float32.
        """
        if not return_weights and target_score is not None and edge_score is None:
            out = attention.fused_gat(self, x, source_score, target_score, negative_slope, dropout)
            if out is not None:
                return out, None
        with full_precision(x):
            scores = self.gather(reductions.widen(source_score))
            if target_score is not None:
                scores = scores + self.gather(reductions.widen(target_score), "target")
            if edge_score is not None:
                arguments.check_rows("edge_score", edge_score, self.num_edges, "edge", self._edges)
                scores = scores + edge_score
            weight = attention.edge_softmax(self._edges, F.leaky_relu(scores, negative_slope))
            weight = F.dropout(weight, dropout)
            out = self.aggregate(x, "sum", weight)
            return out, attention.without_masked(self._edges, weight) if return_weights else None

    def __repr__(self) -> str:
        sources, targets = self._edges.sizes
        nodes = sources if sources == targets else (sources, targets)
        fields = [f"num_nodes={nodes}", f"num_edges={self.num_edges}"]
        if self._weight is not None:
            fields.append("weighted")
        if self.edge_mask is not None:
            fields.append("masked")
        return f"Graph({', '.join(fields)})"

    def __reduce__(self) -> tuple[Any, ...]:
        """A saved graph (format 1) is a call of the constructor, so the internals may change."""
        return Graph, (self.edge_index, self._edges.sizes, self._weight, self.edge_mask)

    def _derive(
        self, key: Hashable, make: Callable[[], Graph], shares_weights: bool = False
    ) -> Graph:
        if self._weight is not None and self._weight.requires_grad:
            graph = make()  # each step has new values, and needs its own autograd graph
        else:
            graph = remember(self._derived, key, make)
        if not torch.compiler.is_compiling():
            weights = () if shares_weights else (self._weight_watch,)
            graph._origins = (*self._origins, self._edge_watch, *weights)
        return graph


def graph_for_one_call(edge_index: Tensor, sizes: tuple[int, int]) -> Graph:
    """A graph that is dropped before anyone could edit `edge_index`, and so need not watch it."""
    edges = arguments.as_edges(edge_index, sizes, None)
    graph = _blank(edges.index, None, Watch(), ())
    graph._read_weights(edges, None)
    return graph


def _assemble(edges: Edges, weight: Tensor | None) -> Graph:
    """A graph on edges that are already checked, and perhaps sorted."""
    # The graph hands out other views than those that the kernels read, as for a caller's tensors.
    index = arguments.own_view(edges.index)
    mask = None if edges.mask is None else arguments.own_view(edges.mask)
    graph = _blank(index, mask, Watch(index, mask), ())
    graph._read_weights(edges, weight)
    return graph


def _blank(index: Tensor, mask: Tensor | None, watch: Watch, origins: tuple[Watch, ...]) -> Graph:
    graph = Graph(_UNREAD)
    graph._index, graph._mask, graph._edge_watch, graph._origins = index, mask, watch, origins
    return graph


def _is_int64_tensor(index: Tensor) -> bool:
    return index.dtype == torch.int64 and type(index).__name__ != "EdgeIndex"
