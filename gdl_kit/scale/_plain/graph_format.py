"""What a graph in a request must hold, learned from examples, and the check of each request."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Data

_LARGEST_EXACT_INTEGER = 2**53


class InvalidGraph(ValueError):
    """The graph cannot be given to the model. The message names the field and the fault."""

    __module__ = "gdl_kit.scale"


class GraphTooLarge(InvalidGraph):
    """The graph has more nodes or edges than the server takes."""


class Field(NamedTuple):
    kind: str  # it has a row for each of the "nodes" or "edges", or one for the "graphs"
    row: tuple[int, ...]
    dtype: torch.dtype
    lowest: Any = -math.inf  # for integers: what the model accepts, for each place in a row
    highest: Any = math.inf

    def __str__(self) -> str:
        return f"[{', '.join(map(str, [1 if self.kind == 'graphs' else self.kind, *self.row]))}]"


class CheckedGraph(NamedTuple):
    arrays: dict[str, np.ndarray]  # float64, whatever their fields' types
    edge_index: np.ndarray
    counts: dict[str, int]  # of the rows of each kind


class GraphFormat:
    def __init__(
        self, examples: Sequence[Mapping[str, Any]], max_nodes: int, max_edges: int
    ) -> None:
        self.max_nodes, self.max_edges = max_nodes, max_edges
        self.has_edges = "edge_index" in examples[0]
        self.fields: dict[str, Field] = {}
        counts = [_counts_of(example) for example in examples]
        for name, first in examples[0].items():
            # Labels are no input. PyG takes the others to hold ids, which a batch must shift.
            if "index" in name or name in ("y", "face", "batch", "ptr") or not _has_rows(first):
                continue
            lengths = [len(one[name]) if _has_rows(one.get(name)) else None for one in examples]
            likely = ("edges", "nodes") if "edge" in name else ("nodes", "edges")
            for kind in (*likely, "graphs"):
                if lengths == [count[kind] for count in counts]:
                    self.fields[name] = Field(kind, tuple(first.shape[1:]), first.dtype)
                    break
        if not any(field.kind == "nodes" for field in self.fields.values()):
            raise ValueError("expected examples with x, or another field with a row for each node")
        known = {*self.fields, "edge_index", "y", "batch", "ptr", "num_nodes"}
        self.unsendable = [name for name in examples[0] if name not in known]

    def keep(self, names: Sequence[str]) -> None:
        """Ask only for these fields, and for one that tells the number of nodes."""
        of_nodes = [name for name, field in self.fields.items() if field.kind == "nodes"]
        if not {*names} & {*of_nodes}:
            names = [*names, of_nodes[0]]
        self.fields = {name: field for name, field in self.fields.items() if name in names}
        has_edge_fields = any(field.kind == "edges" for field in self.fields.values())
        self.has_edges = self.has_edges and ("edge_index" in names or has_edge_fields)

    def shapes(self) -> dict[str, str]:
        """Such as `{"x": "[nodes, 7]", "edge_index": "[2, edges]"}`."""
        shapes = {name: str(field) for name, field in self.fields.items()}
        return {**shapes, "edge_index": "[2, edges]"} if self.has_edges else shapes

    def most_numbers(self) -> int:
        """How many numbers the largest graph that is taken holds."""
        rows = {"nodes": self.max_nodes, "edges": self.max_edges, "graphs": 1}
        in_fields = sum(rows[field.kind] * math.prod(field.row) for field in self.fields.values())
        return in_fields + 2 * self.max_edges

    def read(self, graph: Any) -> CheckedGraph:
        """A checked copy of the fields that the model needs. Any others are ignored."""
        if not isinstance(graph, Data | Mapping):
            raise InvalidGraph(
                f"expected a graph with {', '.join(self.shapes())}, got a {type(graph).__name__}"
            )
        for name, shape in self.shapes().items():
            if name not in graph or graph[name] is None:
                raise InvalidGraph(f"the graph lacks {name}, of shape {shape}")
        edge_index = np.zeros((2, 0))
        if self.has_edges:
            edge_index = _as_array("edge_index", graph["edge_index"])
            if edge_index.shape == (0,):
                edge_index = edge_index.reshape(2, 0)
            if edge_index.ndim != 2 or len(edge_index) != 2:
                got = list(edge_index.shape)
                raise InvalidGraph(f"expected edge_index of shape [2, edges], got {got}")
        counts, arrays = {"edges": edge_index.shape[1], "graphs": 1}, {}
        for name, field in self.fields.items():
            array = arrays[name] = _as_rows(name, graph[name], field)
            count = counts.setdefault(field.kind, len(array))
            if len(array) != count:
                raise InvalidGraph(
                    f"expected {name} of shape {field} with {count} rows, got {len(array)}"
                )
        if not counts["nodes"]:
            raise InvalidGraph("the graph has no nodes")
        for kind, most in (("nodes", self.max_nodes), ("edges", self.max_edges)):
            if counts[kind] > most:
                raise GraphTooLarge(f"a graph may have up to {most} {kind}, and has {counts[kind]}")
        _check_integers("edge_index", edge_index, 0, counts["nodes"] - 1)
        return CheckedGraph(arrays, edge_index.astype(np.int64), counts)


def _counts_of(example: Mapping[str, Any]) -> dict[str, int | None]:
    per_node = next((example[name] for name in ("x", "z", "pos") if name in example), None)
    edges = example["edge_index"].shape[-1] if "edge_index" in example else None
    nodes = example.get("num_nodes") if per_node is None else len(per_node)
    return {"nodes": nodes, "edges": edges, "graphs": 1}


def _has_rows(value: Any) -> bool:
    return isinstance(value, Tensor) and value.dim() > 0


def _as_array(name: str, value: Any) -> np.ndarray:
    try:
        if isinstance(value, Tensor):
            value = value.detach().cpu().double().numpy()
        array = np.array(value, np.float64)
    except (ValueError, TypeError, OverflowError):
        raise InvalidGraph(f"expected {name} to hold only numbers, in rows of one length") from None
    if not np.isfinite(array).all():
        raise InvalidGraph(f"{name} holds NaN, infinity or null")
    return array


def _as_rows(name: str, value: Any, field: Field) -> np.ndarray:
    array = _as_array(name, value)
    if array.shape == (0,):
        array = array.reshape(0, *field.row)
    if not array.ndim or array.shape[1:] != field.row:
        raise InvalidGraph(f"expected {name} of shape {field}, got {list(array.shape)}")
    if field.dtype.is_floating_point:
        if np.abs(array).max(initial=0) > torch.finfo(field.dtype).max:
            raise InvalidGraph(f"{name} holds a number that is too large for {field.dtype}")
    else:
        lowest, highest = _range_of(field.dtype)
        _check_integers(
            name, array, np.maximum(field.lowest, lowest), np.minimum(field.highest, highest)
        )
    return array


def _range_of(dtype: torch.dtype) -> tuple[int, int]:
    if dtype is torch.bool:
        return 0, 1
    limits = torch.iinfo(dtype)
    return max(limits.min, -_LARGEST_EXACT_INTEGER), min(limits.max, _LARGEST_EXACT_INTEGER)


def _check_integers(name: str, array: np.ndarray, lowest: Any, highest: Any) -> None:
    wrong = (array < lowest) | (array > highest) | (array != np.floor(array))
    if wrong.any():
        place = np.argwhere(wrong)[0].tolist()
        low, high = (np.broadcast_to(end, array.shape)[tuple(place)] for end in (lowest, highest))
        raise InvalidGraph(
            f"expected a whole number from {low:.0f} to {high:.0f} in {name}{place}, "
            f"got {array[tuple(place)]:g}"
        )
