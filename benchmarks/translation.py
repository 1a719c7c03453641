"""Times generated code against each framework's own layers, over a forward and a backward pass.

The two have the same weights, and are checked to give the same result. Each framework prepares
what it can beforehand.
"""

import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
import torch_geometric.nn as pyg
from torch import Tensor, nn
from torch_geometric.utils import remove_self_loops, to_undirected

import gdl_kit
from benchmarks import _race
from gdl_kit import perf
from gdl_kit.perf._compiler.lowering.dgl import Dgl
from gdl_kit.perf._runs.graphs import load_graph

Forward = Callable[[Tensor], Tensor]


def pyg_layer(library: Any, name: str, ours: Any) -> Any:
    """PyG's layer or the kit's, sharing the generated layer's weights."""
    if name == "gcn":
        layer = library.GCNConv(ours.linear.in_features, ours.linear.out_features, cached=True)
        layer.lin.weight, layer.bias = ours.linear.weight, ours.bias
    elif name == "sage":
        layer = library.SAGEConv(ours.own.in_features, ours.own.out_features)
        layer.lin_l.weight, layer.lin_r.weight = ours.neighbours.weight, ours.own.weight
        layer.lin_l.bias = ours.own.bias
    elif name == "gat":
        heads, width = ours.as_source.shape
        layer = library.GATConv(ours.linear.in_features, width, heads, add_self_loops=False)
        layer.lin.weight, layer.bias = ours.linear.weight, ours.bias
        layer.att_src.data, layer.att_dst.data = (
            ours.as_source.data[None],
            ours.as_target.data[None],
        )
    else:
        layer = library.GINConv(nn.Identity(), train_eps=True)
        layer.nn = nn.Sequential(ours.inner, nn.ReLU(), ours.outer)
    return layer


def dgl_layer(name: str, ours: Any) -> Any:
    library = Dgl.load().nn
    if name == "gcn":
        layer = library.GraphConv(ours.linear.in_features, ours.linear.out_features)
        layer.weight.data, layer.bias = ours.linear.weight.data.t().contiguous(), ours.bias
    elif name == "sage":
        layer = library.SAGEConv(ours.own.in_features, ours.own.out_features, "mean")
        layer.fc_self, layer.fc_neigh = ours.own, ours.neighbours
    elif name == "gat":
        heads, width = ours.as_source.shape
        layer = library.GATConv(ours.linear.in_features, width, heads)
        layer.fc, layer.bias = ours.linear, ours.bias
        layer.attn_l.data, layer.attn_r.data = ours.as_source.data[None], ours.as_target.data[None]
    else:
        layer = library.GINConv(nn.Sequential(ours.inner, nn.ReLU(), ours.outer), learn_eps=True)
    return layer


def own_layers(mode: str, name: str, model: Any, edge_index: Tensor, nodes: int) -> Forward:
    if name in ("gcn", "gat"):
        edge_index = torch.cat([edge_index, torch.arange(nodes).expand(2, -1)], dim=1)
    if mode == "dgl":
        graph = Dgl.load().graph(tuple(edge_index), num_nodes=nodes)
        layers = [partial(dgl_layer(name, ours), graph) for ours in (model.first, model.second)]
    else:
        library = pyg if mode == "pyg" else gdl_kit.nn
        edges = edge_index if mode == "pyg" else gdl_kit.ops.Graph(edge_index, nodes)
        made = [pyg_layer(library, name, ours) for ours in (model.first, model.second)]
        layers = [partial(layer, edge_index=edges) for layer in made]
    between = F.elu if name == "gat" else F.relu
    return lambda x: layers[1](between(layers[0](x).flatten(1))).flatten(1)


def step(forward: Forward, x: Tensor, y: Tensor) -> None:
    F.cross_entropy(forward(x), y).backward()


def compare(dataset: str, folders: dict[str, Path], rounds: int) -> None:
    data = load_graph(dataset)[1]
    x, y, edge_index = data["x"], data["y"], data["edge_index"]
    if dataset == "synthetic":  # undirected and simple, so that all three define GCN alike
        edge_index = to_undirected(remove_self_loops(edge_index[:, ::2])[0])
    for name, folder in folders.items():
        for mode, path in perf.translate(["pyg", "dgl", "kit"], None, folder).items():
            code = perf.load_translation(path)
            model = code.Model(x.size(1), int(y.max()) + 1).eval()
            generated = partial(model, g=code.prepare(edge_index, len(x)))
            theirs = own_layers(mode, name, model, edge_index, len(x))
            with torch.no_grad():
                expected = theirs(x)
                slack = 1e-4 * expected.abs().max().item()
                torch.testing.assert_close(generated(x), expected, rtol=1e-3, atol=slack)
            rivals = {"ours": partial(step, generated, x, y), "own": partial(step, theirs, x, y)}
            times = _race.race(rivals, rounds if mode == "pyg" else 3 * rounds)
            _race.report(f"{name}, {dataset}", times["ours"], f"{mode}'s layers", times["own"])


if __name__ == "__main__":
    _race.begin("Generated code, forward and backward")
    with tempfile.TemporaryDirectory() as scratch:
        models = perf.copy_models(scratch, ["gcn", "sage", "gat", "gin"])
        compare("pubmed", models, 7)
        compare("synthetic", models, 5)
