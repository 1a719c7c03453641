"""One layer's forward and backward pass against PyG's and DGL's, with the same weights.

Each library prepares the graph beforehand, as far as it can.
"""

import os
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

import gdl_kit
from benchmarks import _race

FEATURES, HEADS = 64, 4
KINDS = ("GCN", "SAGE", "GAT")
Step = Callable[[], Tensor]


def build(library: Any, kind: str, features: int) -> torch.nn.Module:
    torch.manual_seed(0)
    if kind == "GAT":
        return library.GATConv(features, FEATURES // HEADS, HEADS)
    if kind == "GCN":
        return library.GCNConv(features, FEATURES, cached=library is not gdl_kit.nn)
    return library.SAGEConv(features, FEATURES)


def step(layer: torch.nn.Module, x: Tensor, upstream: Tensor, *inputs: Any) -> Tensor:
    """Returns the result, and leaves the gradients on `x` and the weights."""
    layer.zero_grad()
    x.grad = None
    result = layer(*inputs).flatten(1)
    result.backward(upstream)
    return result


def dgl_rival(kind: str, ours: Any, edge_index: Tensor, nodes: int, device: str) -> Any:
    os.environ.setdefault("DGLBACKEND", "pytorch")
    dgl = _race.real_extension("dgl", device)
    if dgl is None or (device == "cuda" and "cu" not in dgl.__version__):
        return None
    graph, features = dgl.graph(tuple(edge_index), num_nodes=nodes), ours.in_channels
    if kind != "SAGE":
        graph = graph.remove_self_loop().add_self_loop()
    graph.create_formats_()
    if kind == "GCN":
        layer = dgl.nn.GraphConv(features, FEATURES)
        weights = {"weight": ours.lin.weight.t(), "bias": ours.bias}
    elif kind == "SAGE":
        layer = dgl.nn.SAGEConv(features, FEATURES, "mean")
        weights = {
            "fc_neigh.weight": ours.lin_l.weight,
            "fc_self.weight": ours.lin_r.weight,
            "fc_self.bias": ours.lin_l.bias,
        }
    else:
        layer = dgl.nn.GATConv(features, FEATURES // HEADS, HEADS)
        weights = {"fc.weight": ours.lin.weight, "bias": ours.bias}
        weights |= {"attn_l": ours.att_src, "attn_r": ours.att_dst}
    layer.load_state_dict(weights)
    return layer.to(device), graph


def rivals(kind: str, edge_index: Tensor, x: Tensor, device: str) -> dict[str, Step]:
    """Each library's step, after checking that its result and gradient are PyG's."""
    import torch_geometric.nn as pyg
    from torch_geometric.utils import to_torch_csr_tensor

    nodes, features = x.shape
    upstream = torch.randn(nodes, FEATURES).to(device)
    ours, graph = build(gdl_kit.nn, kind, features).to(device), gdl_kit.ops.Graph(edge_index, nodes)
    entries = {
        "PyG": (build(pyg, kind, features).to(device), x, edge_index),
        "kit": (ours, x, graph),
        "kit, unprepared": (ours, x, edge_index),
    }
    uncached = build(pyg, kind, features).to(device)
    uncached.cached = False
    entries["PyG, unprepared"] = uncached, x, edge_index
    if kind != "GAT" and device != "hpu":
        adjacency = to_torch_csr_tensor(edge_index.flip(0), size=nodes)
        entries["PyG with CSR"] = build(pyg, kind, features).to(device), x, adjacency
    if found := dgl_rival(kind, ours, edge_index, nodes, device):
        entries["DGL"] = *found, x
    steps = {
        name: partial(step, layer, x, upstream, *inputs)
        for name, (layer, *inputs) in entries.items()
    }
    expected = steps["PyG"](), x.grad
    for name, rival in steps.items():
        got = rival(), x.grad
        torch.testing.assert_close(got, expected, rtol=1e-3, atol=1e-3, msg=f"{name} differs")
    return steps


def large_input(nodes: int, device: str) -> tuple[Tensor, Tensor]:
    """Undirected and simple, since only then do all three libraries define GCN alike."""
    from torch_geometric.utils import remove_self_loops, to_undirected

    edge_index = to_undirected(remove_self_loops(_race.skewed_graph(nodes, 5 * nodes))[0])
    edge_index = edge_index[:, torch.randperm(edge_index.size(1))]
    return edge_index.to(device), torch.randn(nodes, FEATURES).to(device).requires_grad_()


def duel(work: str, steps: dict[str, Step], peer: str, rounds: int, device: str) -> None:
    """Time the kit against one peer. A third would evict the CPU's caches unevenly for the two."""
    name, comma, how = peer.partition(",")
    times = _race.race({"kit": steps[f"kit{comma}{how}"], name: steps[peer]}, rounds, device)
    _race.report(work, times["kit"], name, times[name])


def large(options: Any) -> None:
    device = options.device
    edge_index, x = large_input(options.nodes, device)
    peaks = {}
    _race.begin(f"Layers on {edge_index.size(1):,} edges, forward and backward", device)
    for kind in KINDS:
        steps = rivals(kind, edge_index, x, device)
        for peer in sorted(name for name in steps if "kit" not in name):
            if peer == "PyG, unprepared":
                duel(f"{kind}, from an edge_index", steps, peer, options.rounds, device)
            elif peer == "DGL":
                duel(kind, steps, peer, 3 * options.rounds, device)
            else:
                duel(kind, steps, peer, options.rounds, device)
        # From an edge_index, so that what the kit prepares counts against it.
        peaks[kind] = [_race.peak_megabytes(steps[n], device) for n in ("kit, unprepared", "PyG")]
    _race.begin("Peak memory of that step", device, "MB")
    for kind, (ours, theirs) in peaks.items():
        _race.report(f"{kind}, memory", max(ours, 0.1), "PyG", theirs)


def small(options: Any) -> None:
    cora, device = gdl_kit.datasets.load("cora").to(options.device), options.device
    _race.begin("Layers on Cora, forward and backward", device)
    for kind in KINDS:
        for features in (cora.num_features, FEATURES):
            steps = rivals(
                kind, cora.edge_index, cora.x[:, :features].clone().requires_grad_(), device
            )
            work, rounds = f"{kind} on Cora, {features} features", 10 * options.rounds
            duel(work, steps, "PyG", rounds, device)
            duel(f"{work}, from an edge_index", steps, "PyG, unprepared", rounds, device)


def growth(options: Any) -> None:
    def prepare(kind: str, nodes: int) -> Step:
        edge_index = _race.skewed_graph(nodes, 10 * nodes).to(options.device)
        x = torch.randn(nodes, FEATURES).to(options.device).requires_grad_()
        layer, graph = build(gdl_kit.nn, kind, FEATURES), gdl_kit.ops.Graph(edge_index, nodes)
        return partial(step, layer.to(options.device), x, torch.randn_like(x), x, graph)

    _race.begin_growth()
    for kind in KINDS:
        _race.growth(kind, partial(prepare, kind), options)


if __name__ == "__main__":
    chosen = _race.workload(__doc__)
    warnings.filterwarnings("ignore", "Sparse CSR tensor support is in beta")
    for part in (large, small, growth):
        if not chosen.only or part.__name__ in chosen.only:
            part(chosen)
