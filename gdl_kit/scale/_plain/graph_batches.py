"""Joins the graphs of several requests into one batch, and pads it to one of a few shapes."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch_geometric.data import Batch

from gdl_kit.scale._plain.graph_format import CheckedGraph, GraphFormat
from gdl_kit.scale._plain.subgraphs import padding_edges

_SMALLEST_SHAPE = 4  # typical graphs


class Batcher:
    """Sizes are counted in typical graphs. Each shape has room for twice as many as the last."""

    def __init__(self, format_: GraphFormat, examples: Sequence[CheckedGraph]) -> None:
        self._format = format_
        self._typical = {
            kind: max(math.ceil(np.mean([graph.counts[kind] for graph in examples])), 1)
            for kind in ("nodes", "edges", "graphs")
        }

    def size_of(self, counts: dict[str, int]) -> float:
        return max(counts[kind] / typical for kind, typical in self._typical.items())

    def join(self, graphs: Sequence[CheckedGraph], pad: bool) -> Batch:
        """The padding comes last, in spare graphs that no edge joins to the real ones."""
        sizes = np.array([graph.counts["nodes"] for graph in graphs])
        starts = sizes.cumsum() - sizes
        edges = [graph.edge_index + start for graph, start in zip(graphs, starts, strict=True)]
        rows = real = {kind: sum(graph.counts[kind] for graph in graphs) for kind in self._typical}
        if pad:
            rows = self._shape_for(real)
            edges.append(padding_edges(real["nodes"], rows["nodes"], rows["edges"] - real["edges"]))
            # Evenly, since a model that makes the batch dense pays for its largest graph. The last
            # graph is never empty, because PyG's pooling counts the graphs by the last node's.
            spare_graphs = rows["graphs"] - real["graphs"]
            ends = np.arange(spare_graphs + 1) * (rows["nodes"] - real["nodes"]) // spare_graphs
            sizes = np.concatenate([sizes, np.diff(ends)])
        tensors = {
            "batch": torch.from_numpy(np.repeat(np.arange(len(sizes)), sizes)),
            "ptr": torch.from_numpy(np.concatenate([[0], sizes.cumsum()])),
        }
        if self._format.has_edges:
            tensors["edge_index"] = torch.from_numpy(np.concatenate(edges, axis=1))
        for name, field in self._format.fields.items():
            joined = np.concatenate([graph.arrays[name] for graph in graphs])
            # The padding repeats real rows, since a model need not accept zeros.
            padded = np.resize(joined, (rows[field.kind], *field.row))
            tensors[name] = torch.from_numpy(padded).to(field.dtype)
        return Batch(**tensors)

    def _shape_for(self, real: dict[str, int]) -> dict[str, int]:
        scale = 2 ** math.ceil(math.log2(max(self.size_of(real), _SMALLEST_SHAPE)))
        spare = {"nodes": 2, "edges": 0, "graphs": 1}
        return {kind: scale * typical + spare[kind] for kind, typical in self._typical.items()}
