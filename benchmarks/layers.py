"""One layer's forward and backward pass against PyG's and DGL's, with the same weights.

Each library prepares the graph beforehand, as far as it can.
"""

import argparse
import os
import warnings
from collections.abc import Callable, Iterable
from functools import cache, partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

import gdl_kit
from benchmarks import _race

Step = Callable[[], Tensor]


class Shape(NamedTuple):
    kind: str
    width: int
    heads: int = 1
    inputs: int = 64
    edge_dim: int | None = None

    def __str__(self) -> str:
        outputs = f"{self.heads}×{self.width}" if self.kind in ATTENTION else self.width
        features = f", {self.edge_dim} edge features" if self.edge_dim else ""
        return f"{self.kind}, {self.inputs} → {outputs}{features}"


ATTENTION = ("GAT", "GATv2", "Transformer")
USUAL = [Shape("GCN", 64), Shape("SAGE", 64), *(Shape(kind, 16, 4) for kind in ATTENTION)]
WITH_EDGE_FEATURES = [Shape(kind, 16, 4, edge_dim=8) for kind in ATTENTION[1:]]
# Pairs of input and output widths, and of heads and their width.
WIDTHS = [*((64, n) for n in (1, 2, 7, 16, 17, 40, 64, 65, 100, 256)), (129, 129), (256, 256)]
HEADS = [(1, 1), (1, 7), (2, 3), (8, 1), (4, 12), (4, 16), (8, 8), (16, 3), (3, 40), (4, 32)]
HEADS += [(5, 17), (1, 129), (1, 256)]


def build(library: Any, shape: Shape) -> torch.nn.Module:
    torch.manual_seed(0)
    layer = getattr(library, f"{shape.kind}Conv")
    if shape.kind in ATTENTION:
        return layer(shape.inputs, shape.width, shape.heads, edge_dim=shape.edge_dim)
    options = {"cached": library is not gdl_kit.nn} if shape.kind == "GCN" else {}
    return layer(shape.inputs, shape.width, **options)


def step(layer: torch.nn.Module, x: Tensor, upstream: Tensor, *inputs: Any) -> Tensor:
    """Returns the result, and leaves the gradients on `x` and the weights."""
    layer.zero_grad()
    x.grad = None
    result = layer(*inputs).flatten(1)
    result.backward(upstream)
    return result


def real_dgl(device: str) -> Any:
    os.environ.setdefault("DGLBACKEND", "pytorch")
    dgl = _race.real_extension("dgl", device)
    return None if dgl is None or (device == "cuda" and "cu" not in dgl.__version__) else dgl


@cache
def dgl_graph(dgl: Any, edge_index: Tensor, nodes: int, self_loops: bool) -> Any:
    graph = dgl.graph(tuple(edge_index), num_nodes=nodes)
    graph = graph.remove_self_loop().add_self_loop() if self_loops else graph
    graph.create_formats_()
    return graph


def dgl_layer(dgl: Any, shape: Shape, ours: Any) -> torch.nn.Module:
    if shape.kind == "GCN":
        layer = dgl.nn.GraphConv(shape.inputs, shape.width)
        weights = {"weight": ours.lin.weight.t(), "bias": ours.bias}
    elif shape.kind == "SAGE":
        layer = dgl.nn.SAGEConv(shape.inputs, shape.width, "mean")
        weights = {
            "fc_neigh.weight": ours.lin_l.weight,
            "fc_self.weight": ours.lin_r.weight,
            "fc_self.bias": ours.lin_l.bias,
        }
    elif shape.kind == "GAT":
        layer = dgl.nn.GATConv(shape.inputs, shape.width, shape.heads)
        weights = {"fc.weight": ours.lin.weight, "bias": ours.bias}
        weights |= {"attn_l": ours.att_src, "attn_r": ours.att_dst}
    else:  # DGL's has no bias on the result, and ours starts at 0
        layer = dgl.nn.GATv2Conv(shape.inputs, shape.width, shape.heads)
        weights = ours.lin_l.state_dict(prefix="fc_src.") | ours.lin_r.state_dict(prefix="fc_dst.")
        weights["attn"] = ours.att
    layer.load_state_dict(weights)
    return layer


def rivals(shape: Shape, edge_index: Tensor, x: Tensor, device: str) -> dict[str, Step]:
    import torch_geometric.nn as pyg
    from torch_geometric.utils import to_torch_csr_tensor

    nodes = len(x)
    upstream = torch.randn(nodes, shape.heads * shape.width).to(device)
    more = [torch.randn(edge_index.size(1), shape.edge_dim).to(device)] if shape.edge_dim else []
    ours, uncached = build(gdl_kit.nn, shape), build(pyg, shape)
    uncached.cached = False
    entries = {
        "kit": (ours, x, gdl_kit.ops.Graph(edge_index, nodes), *more),
        "kit, unprepared": (ours, x, edge_index, *more),
        "PyG": (build(pyg, shape), x, edge_index, *more),
        "PyG, unprepared": (uncached, x, edge_index, *more),
    }
    if shape in USUAL and shape.kind not in ATTENTION and device != "hpu":
        adjacency = to_torch_csr_tensor(edge_index.flip(0), size=nodes)
        entries["PyG with CSR"] = build(pyg, shape), x, adjacency
    if (dgl := real_dgl(device)) and shape.kind != "Transformer" and not shape.edge_dim:
        graph = dgl_graph(dgl, edge_index, nodes, shape.kind != "SAGE")
        entries["DGL"] = dgl_layer(dgl, shape, ours), graph, x
    return {
        name: partial(step, layer.to(device), x, upstream, *inputs)
        for name, (layer, *inputs) in entries.items()
    }


def large_graph(options: Any) -> Tensor:
    """Undirected and simple, since only then do all three libraries define GCN alike."""
    from torch_geometric.utils import remove_self_loops, to_undirected

    one_way = _race.skewed_graph(options.nodes, options.edges // 2)
    edge_index = to_undirected(remove_self_loops(one_way)[0])
    return edge_index[:, torch.randperm(edge_index.size(1))].to(options.device)


def features(shape: Shape, nodes: int, device: str) -> Tensor:
    return torch.randn(nodes, shape.inputs).to(device).requires_grad_()


def duel(work: str, steps: dict[str, Step], peer: str, rounds: int, device: str) -> float:
    """Time the kit against one peer. A third would evict the CPU's caches unevenly for the two."""
    name, comma, how = peer.partition(",")
    pair = {"kit": steps[f"kit{comma}{how}"], name: steps[peer]}
    check_agreement(work, *pair.values())
    times = _race.race(pair, rounds, device, warm=True)
    _race.report(work, times["kit"], name, times[name])
    return times[name] / times["kit"]


def check_agreement(work: str, ours: Any, theirs: Any) -> None:
    x = ours.args[1]
    (result, gradient), (expected, expected_gradient) = (ours(), x.grad), (theirs(), x.grad)
    torch.testing.assert_close(result, expected, rtol=1e-3, atol=1e-3, msg=f"{work} differs")
    # Among millions of inputs to a leaky ReLU, rounding puts a few on the other side of its kink.
    agree = torch.isclose(gradient, expected_gradient, rtol=1e-3, atol=1e-3)
    assert agree.float().mean() > 0.999, f"the gradients of {work} differ"


def sweep(options: Any) -> None:
    """Against DGL, the faster peer, where it is installed and has the layer; else against PyG."""
    edge_index, device = large_graph(options), options.device
    shapes = {kind: [Shape(kind, n, inputs=m) for m, n in WIDTHS] for kind in ("GCN", "SAGE")}
    shapes |= {kind: [Shape(kind, n, heads) for heads, n in HEADS] for kind in ATTENTION}
    shapes = {kind: shapes[kind] for kind in options.layers}
    _race.begin(f"Layers on {edge_index.size(1):,} edges, forward and backward", device)
    ratios: dict[str, dict[str, float]] = {kind: {} for kind in shapes}
    for kind in shapes:
        for shape in shapes[kind]:
            steps = rivals(shape, edge_index, features(shape, options.nodes, device), device)
            peer = "DGL" if "DGL" in steps else "PyG"
            rounds = min(options.rounds, 3) if kind in ATTENTION else 2 * options.rounds
            ratios[kind][str(shape)] = duel(str(shape), steps, peer, rounds, device)
    print("\n| Layer | Worst ratio | Best ratio |\n|---|---|---|")
    for kind, found in ratios.items():
        worst, best = min(found, key=found.__getitem__), max(found, key=found.__getitem__)
        print(f"| {kind} | {found[worst]:.2f}x ({worst}) | {found[best]:.2f}x ({best}) |")


def large(options: Any) -> None:
    edge_index, device = large_graph(options), options.device
    _race.begin(f"Layers on {edge_index.size(1):,} edges against PyG's", device)
    for shape in USUAL + WITH_EDGE_FEATURES:
        steps = rivals(shape, edge_index, features(shape, options.nodes, device), device)
        rounds = min(options.rounds, 3)
        if "PyG with CSR" in steps:
            duel(str(shape), steps, "PyG with CSR", rounds, device)
        duel(f"{shape}, from an edge_index", steps, "PyG, unprepared", rounds, device)


def memory(options: Any) -> None:
    """From an edge_index, so that what the kit prepares counts against it."""
    edge_index, device = large_graph(options), options.device
    others = [Shape(k, n, h) for k in ATTENTION[1:] for h, n in ((1, 1), (1, 7), (8, 8), (1, 256))]
    _race.begin("Peak memory of a forward and backward pass", device, "MB")
    for shape in USUAL + WITH_EDGE_FEATURES + others:
        steps = rivals(shape, edge_index, features(shape, options.nodes, device), device)
        steps["kit, unprepared"]()  # compiles the kernels
        ours, theirs = peaks([steps["kit, unprepared"], steps["PyG"]], device)
        _race.report(f"{shape}, memory", max(ours, 0.1), "PyG", theirs)


def peaks(steps: list[Any], device: str) -> Iterable[float]:
    for work in steps:
        work.args[1].grad = None  # or the step would reuse the memory of the last one's gradient
        yield _race.peak_megabytes(work, device)


def small(options: Any) -> None:
    cora, device = gdl_kit.datasets.load("cora").to(options.device), options.device
    _race.begin("Layers on Cora, forward and backward", device)
    for usual in USUAL:
        for inputs in (cora.num_features, usual.inputs):
            shape, x = usual._replace(inputs=inputs), cora.x[:, :inputs].clone().requires_grad_()
            steps, rounds = rivals(shape, cora.edge_index, x, device), 10 * options.rounds
            duel(f"{shape}, on Cora", steps, "PyG", rounds, device)
            duel(f"{shape}, on Cora, from an edge_index", steps, "PyG, unprepared", rounds, device)


def molecules(options: Any) -> None:
    """Each batch of small graphs is new, so nothing can be prepared."""
    from torch_geometric.data import Batch

    batch = Batch.from_data_list(list(gdl_kit.datasets.load("mutag")[:32])).to(options.device)
    _race.begin("Layers on a batch of 32 molecules, forward and backward", options.device)
    for shape in USUAL:
        x = features(shape, batch.num_nodes, options.device)
        steps, work = rivals(shape, batch.edge_index, x, options.device), f"{shape}, on molecules"
        duel(work, steps, "PyG, unprepared", 20 * options.rounds, options.device)


def growth(options: Any) -> None:
    def prepare(shape: Shape, nodes: int) -> Step:
        edges = options.edges * nodes // options.nodes
        graph = gdl_kit.ops.Graph(_race.skewed_graph(nodes, edges).to(options.device), nodes)
        x, layer = features(shape, nodes, options.device), build(gdl_kit.nn, shape)
        return partial(step, layer.to(options.device), x, torch.randn_like(x), x, graph)

    _race.begin_growth()
    for shape in USUAL:
        _race.growth(shape.kind, partial(prepare, shape), options)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    kinds = [shape.kind for shape in USUAL]
    parser.add_argument("--layers", nargs="+", choices=kinds, default=kinds, help="those to sweep")
    chosen = _race.workload(parser)
    warnings.filterwarnings("ignore", "Sparse CSR tensor support is in beta")
    for part in (sweep, large, memory, small, molecules, growth):
        if not chosen.only or part.__name__ in chosen.only:
            part(chosen)
