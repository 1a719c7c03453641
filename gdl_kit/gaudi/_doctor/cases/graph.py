"""The prepared graph, and the layers on it. The last two nodes stay isolated."""

from collections.abc import Callable

import torch

from gdl_kit import nn
from gdl_kit.gaudi._doctor.cases import Case, Given
from gdl_kit.ops import Graph

_NODES, _EDGES, _FEATURES = 24, 96, 8


def _graph(given: Given) -> Graph:
    return Graph(given.index(2, _EDGES, below=_NODES - 2), _NODES)


def _aggregate(reduce: str) -> Case:
    return lambda given: _graph(given).aggregate(
        given.values(_NODES, _FEATURES), reduce, given.values(_EDGES)
    )


def _layer(build: Callable[[], torch.nn.Module]) -> Case:
    return lambda given: given.layer(build())(given.values(_NODES, _FEATURES), _graph(given))


CASES: dict[str, Case] = {
    **{f"ops.Graph:{how}": _aggregate(how) for how in ("sum", "mean", "max", "min")},
    "ops.Graph:softmax": lambda given: _graph(given).softmax(given.values(_EDGES, 2)),
    "nn.GCNConv": _layer(lambda: nn.GCNConv(_FEATURES, 4)),
    "nn.SAGEConv": _layer(lambda: nn.SAGEConv(_FEATURES, 4)),
    "nn.GATConv": _layer(lambda: nn.GATConv(_FEATURES, 4, heads=2)),
    "nn.GATv2Conv": _layer(lambda: nn.GATv2Conv(_FEATURES, 4, heads=2)),
    "nn.TransformerConv": _layer(lambda: nn.TransformerConv(_FEATURES, 4, heads=2, beta=True)),
    "nn.GINConv": _layer(lambda: nn.GINConv(torch.nn.Linear(_FEATURES, 4), train_eps=True)),
}
