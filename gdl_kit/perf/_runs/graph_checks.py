"""Checks users' graphs, and gives their tensors the types and shapes that training expects."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor


def checked_graph(stored: Mapping[str, Any], where: str, for_training: bool) -> dict[str, Tensor]:
    """One graph's tensors. For training, `train_mask` and `labelled` mark the labelled nodes."""
    require = partial(_require, where)
    for key in ("x", "edge_index", "y") if for_training else ("x", "edge_index"):
        require(isinstance(stored.get(key), Tensor), f"a tensor {key!r}", list(stored))
    graph = _tensors(stored)
    x = graph["x"] = graph["x"].float()
    require(x.dim() == 2 and x.numel(), "x of shape [nodes, features]", list(x.shape))
    _check_structure(graph, len(x), where)
    if not for_training:
        graph |= _numbers(stored)
    if (y := graph.get("y")) is None:
        return graph
    require(y.shape[:1] == x.shape[:1] and y.dim() <= 2, "a row of y for each node", list(y.shape))
    y = _as_labels(y)
    if not for_training:
        return {**graph, "y": y}
    labelled = y >= 0 if y.dim() == 1 else y.isfinite().all(1)
    mask = stored.get("train_mask")
    if mask is not None:
        fits = isinstance(mask, Tensor) and mask.shape == x.shape[:1] and mask.max() <= 1
        require(fits, "train_mask with a bool for each node", getattr(mask, "shape", mask))
    mask = labelled if mask is None else mask.bool() & labelled
    require(mask.any(), "a labelled node to train on", "none")
    return {**graph, "y": y, "train_mask": mask, "labelled": labelled}


def checked_graphs(
    stored: Sequence[Mapping[str, Any]], where: str, for_training: bool
) -> list[dict[str, Tensor]]:
    """The tensors of each graph. `y` has one row for the graph, or one for each of its nodes.

    Features of type int64 stay as they are, since they may be the inputs of an embedding.
    """
    _require(where, stored, "at least one graph", "an empty list")
    graphs = [_tensors(graph) for graph in stored]
    counts = [count_nodes(graph) for graph in graphs]
    labels_nodes = all(
        "y" in graph and graph["y"].shape[:1] == (nodes,)
        for graph, nodes in zip(graphs, counts, strict=True)
    )
    for number, (graph, nodes) in enumerate(zip(graphs, counts, strict=True)):
        place = f"{where}, graph {number}"
        require = partial(_require, place)
        require(nodes, "a tensor 'x', 'z' or 'pos' with a row for each node", list(graph))
        if "x" in graph and graph["x"].dtype != torch.int64:
            graph["x"] = graph["x"].float()
        _check_structure(graph, nodes, place)
        if isinstance(label := stored[number].get("y"), int | float):
            graph["y"] = torch.tensor(label)
        require("y" in graph or not for_training, "a tensor 'y'", list(graph))
        if "y" in graph:
            y = graph["y"] = _as_labels(graph["y"].reshape(nodes if labels_nodes else 1, -1))
            require(
                y.dim() == 2 or y.min() >= 0, "classes that are numbered from 0", y.min().item()
            )
        require(_layout(graph) == _layout(graphs[0]), _layout(graphs[0]), _layout(graph))
    if for_training:
        return graphs
    return [_numbers(given) | graph for given, graph in zip(stored, graphs, strict=True)]


def count_nodes(graph: Mapping[str, Tensor]) -> int:
    rows = [graph[key] for key in ("x", "z", "pos") if key in graph and graph[key].dim()]
    return len(rows[0]) if rows else 0


def _require(where: str, holds: Any, expected: str, got: object) -> None:
    if not holds:
        raise ValueError(f"{where}: expected {expected}, got {got}")


def _tensors(stored: Mapping[str, Any]) -> dict[str, Tensor]:
    """The fields that are tensors, dense and with float32 as their only floating-point type."""
    found = {k: value.detach().to_dense() for k, value in stored.items() if _is_kept(k, value)}
    return {k: value.float() if value.is_floating_point() else value for k, value in found.items()}


def _numbers(stored: Mapping[str, Any]) -> dict[str, Any]:
    """A served model may read a plain number, and would silently use its default without it."""
    return {k: value for k, value in stored.items() if isinstance(value, int | float) and k != "y"}


def _is_kept(key: str, value: Any) -> bool:
    # A sparse adjacency matrix would not fit in memory once it is dense.
    is_usual = key in ("x", "edge_index", "y")
    return isinstance(value, Tensor) and (is_usual or value.layout == torch.strided)


def _check_structure(graph: dict[str, Tensor], nodes: int, where: str) -> None:
    require = partial(_require, where)
    if "x" in graph:
        require(graph["x"].isfinite().all(), "finite features in x", "NaN or infinity")
    if (edge_index := graph.get("edge_index")) is None:
        return
    shape = list(edge_index.shape)
    require(len(shape) == 2 and shape[0] == 2, "edge_index of shape [2, edges]", shape)
    is_whole = not edge_index.is_floating_point() or not edge_index.numel()
    require(is_whole, "integers in edge_index", edge_index.dtype)
    edge_index = graph["edge_index"] = edge_index.long()
    invalid = edge_index[(edge_index < 0) | (edge_index >= nodes)]
    require(not len(invalid), f"ids from 0 to {nodes - 1} in edge_index", invalid[:3].tolist())


def _as_labels(y: Tensor) -> Tensor:
    """Classes as int64 of shape [rows], and any other targets as float32 of [rows, targets]."""
    if y.dim() == 2 and y.size(1) == 1:
        y = y[:, 0]
    return y.float().reshape(len(y), -1) if y.is_floating_point() or y.dim() == 2 else y.long()


def _layout(graph: Mapping[str, Tensor]) -> str:
    """What graphs must have in common to be joined in a batch."""
    parts = []
    for key, value in sorted(graph.items()):
        has_width = value.dim() > 1 and "index" not in key and key != "face"
        parts.append(f"{key} of width {value.size(-1)}" if has_width else key)
    return "the fields " + ", ".join(parts)
