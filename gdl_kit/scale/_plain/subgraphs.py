"""The part of a graph that some nodes' outputs depend on, as one graph for an ordinary model."""

from __future__ import annotations

import enum
import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Data

from gdl_kit.ops._for_kit import sample_layers, to_array
from gdl_kit.scale._feature import Feature
from gdl_kit.scale._lookup import take
from gdl_kit.scale._topology import CSRTopo

_FEWEST_PADDED_NODES = 128


class Needs(enum.IntEnum):
    """What a model needs of the nodes within its hops. Each includes those before it."""

    PATHS = 0  # the edges that lead to the targets
    IN_DEGREES = 1  # every edge into these nodes
    DEGREES = 2  # every edge out of them too
    BOTH_DIRECTIONS = 3  # the hops also go against the edges


class Subgraph(NamedTuple):
    nodes: np.ndarray  # their ids in the whole graph, the targets first
    edge_index: np.ndarray
    edges: np.ndarray  # their ids in the whole graph
    # For each hop outwards: the numbers of its sources and targets, and of the edges up to its end.
    hops: Sequence[tuple[int, int, int]] = ()

    def padded(self, edges_per_node: float) -> Subgraph:
        """With a power of two of nodes, and edges in proportion. No real node reads the padding."""
        real = len(self.nodes)
        needed = max(real + 2, len(self.edges) / edges_per_node, _FEWEST_PADDED_NODES)
        nodes = 2 ** math.ceil(math.log2(needed))
        spare = math.ceil(nodes * edges_per_node) - len(self.edges)
        return Subgraph(
            np.pad(self.nodes, (0, nodes - real)),
            np.concatenate([self.edge_index, padding_edges(real, nodes, spare)], axis=1),
            np.pad(self.edges, (0, spare)),
        )


def padding_edges(first: int, end: int, count: int) -> np.ndarray:
    """Edges in a ring of spare nodes. Layers that remove self-loops would change the shape."""
    return first + (np.arange(count) + np.array([[0], [1]])) % (end - first)


class WholeGraph:
    """A graph's edges, and its fields with a row for each node or for each edge."""

    def __init__(self, data: Any) -> None:
        if not isinstance(data, Data | Mapping):
            raise TypeError(f"expected data to be a Data or a dict, got {type(data).__name__}")
        self.fields = {
            name: value.detach() if isinstance(value, Tensor) else value
            for name, value in data.items()
            if isinstance(value, Feature) or getattr(value, "layout", None) is torch.strided
        }
        self._constants = {
            name: value
            for name, value in data.items()
            if isinstance(value, int | float | str) and name != "num_nodes"
        }
        if not {"x", "edge_index"} <= self.fields.keys():
            raise ValueError(f"expected data with dense x and edge_index, got {list(self.fields)}")
        if any(getattr(value, "_ranks", 1) > 1 for value in self.fields.values()):
            raise TypeError("a Feature that is served must need no other rank")
        self.edge_index = self.fields.pop("edge_index").cpu()
        self.incoming = CSRTopo(self.edge_index, num_nodes=len(self.fields["x"]))
        self.node_count, self.edge_count = self.incoming.node_count, self.incoming.edge_count
        if not self.node_count:
            raise ValueError("expected a graph with at least one node")
        self._kinds = {name: self._kind_of(name, value) for name, value in self.fields.items()}

    def _kind_of(self, name: str, value: Tensor | Feature) -> str | None:
        counts = {"nodes": self.node_count, "edges": self.edge_count}
        likely = ("edges", "nodes") if "edge" in name else ("nodes", "edges")
        return next((kind for kind in likely if value.shape[:1] == (counts[kind],)), None)

    @cached_property
    def outgoing(self) -> CSRTopo:
        return CSRTopo(self.edge_index.flip(0), num_nodes=self.node_count)

    @cached_property
    def undirected(self) -> CSRTopo:
        both = torch.cat([self.edge_index, self.edge_index.flip(0)], 1)
        return CSRTopo(both, num_nodes=self.node_count)

    def followed(self, needs: Needs) -> CSRTopo:
        """The edges that the hops follow."""
        return self.undirected if needs is Needs.BOTH_DIRECTIONS else self.incoming

    def whole(self) -> Subgraph:
        edge_index = to_array(self.edge_index.long()).copy()
        return Subgraph(np.arange(self.node_count), edge_index, np.arange(self.edge_count))

    def around(
        self, targets: np.ndarray, fan_outs: Sequence[int], needs: Needs, seed: int = 0
    ) -> Subgraph:
        """What is reached from these distinct targets. A limited fan-out cannot keep degrees."""
        reached = _draw(self.followed(needs), targets, fan_outs, seed)
        is_limited = max(fan_outs) >= 0
        if needs is Needs.PATHS or (is_limited and needs is not Needs.BOTH_DIRECTIONS):
            return reached
        # One spare node stands for all the nodes outside. That keeps every degree right, without
        # the features of a further hop. What it sends does not get as far as the targets.
        nodes, spare = reached.nodes, len(reached.nodes)
        _, edge_index, edges, _ = _draw(self.incoming, nodes, [-1], seed)
        if is_limited:
            inside = edge_index[0] < spare
            return Subgraph(nodes, edge_index[:, inside], edges[inside])
        if needs >= Needs.DEGREES:
            out = _draw(self.outgoing, nodes, [-1], seed)
            leaves = out.edge_index[0] >= spare
            edge_index = np.concatenate([edge_index, out.edge_index[::-1, leaves]], axis=1)
            edges = np.concatenate([edges, out.edges[leaves]])
        return Subgraph(np.append(nodes, nodes[0]), np.minimum(edge_index, spare), edges)

    def data(self, part: Subgraph, device: torch.device) -> Data:
        """The part with its rows of each field, as new tensors on the device."""
        fields = {"edge_index": torch.from_numpy(part.edge_index)}
        for name, value in self.fields.items():
            if (kind := self._kinds[name]) is None:
                fields[name] = value[...].clone()
            else:
                rows = part.nodes if kind == "nodes" else part.edges
                fields[name] = take(value, rows) if isinstance(value, Tensor) else value[rows]
        return Data(**self._constants, **{name: value.to(device) for name, value in fields.items()})


def _draw(topology: CSRTopo, targets: np.ndarray, fan_outs: Sequence[int], seed: int) -> Subgraph:
    """As in PyG's `NeighborLoader`, a node draws its neighbours once, at the hop after its own."""
    arrays = topology.indptr.numpy(), topology._pairs.numpy()
    nodes, layers = sample_layers(*arrays, fan_outs, targets, seed, redraw=False)
    hops, count = [], 0
    for _, edges, size in layers:
        count += len(edges)
        hops.append((*size, count))
    edge_index = np.concatenate([layer[0] for layer in layers], axis=1)
    return Subgraph(nodes, edge_index, np.concatenate([layer[1] for layer in layers]), hops)
