"""The layers equal PyG's, in values and in every gradient."""

import copy
import inspect

import pytest
import torch
import torch_geometric.nn as pyg
from torch.testing import assert_close
from torch_geometric.explain import Explainer, GNNExplainer

from gdl_kit import nn
from gdl_kit.ops import Graph

pytestmark = pytest.mark.usefixtures("both_paths")

# Directed, with a duplicate edge, self-loops, a node with no incoming edge (3) and an isolated one.
EDGES = torch.tensor([[0, 0, 1, 2, 3, 3, 1, 4, 4], [1, 1, 1, 0, 0, 2, 2, 4, 0]])
NODES, TARGETS = 6, 5
BOTH = [
    *[("SAGEConv", {"aggr": aggr}) for aggr in ("mean", "sum", "max", "min")],
    ("SAGEConv", {"normalize": True, "project": True, "bias": False}),
    ("SAGEConv", {"root_weight": False, "out_channels": 7}),
    ("GINConv", {}),
    ("GINConv", {"eps": 0.3, "train_eps": True, "aggr": "max"}),
    ("GATConv", {}),
    ("GATConv", {"heads": 2, "residual": True, "negative_slope": 0.5}),
    ("GATConv", {"heads": 2, "concat": False, "add_self_loops": False, "bias": False}),
    ("GATConv", {"in_channels": (6, 6), "heads": 3}),
    *[
        ("GATConv", {"heads": 2, "edge_dim": 2, "fill_value": fill})
        for fill in ("mean", "max", 0.5, torch.tensor([1.0, 2.0]))
    ],
    ("GATv2Conv", {}),
    ("GATv2Conv", {"heads": 2, "residual": True, "negative_slope": 0.5, "share_weights": True}),
    ("GATv2Conv", {"heads": 2, "concat": False, "add_self_loops": False, "bias": False}),
    ("GATv2Conv", {"in_channels": (6, 6), "heads": 2, "edge_dim": 2}),
    ("TransformerConv", {}),
    ("TransformerConv", {"heads": 2, "beta": True, "bias": False}),
    ("TransformerConv", {"heads": 2, "concat": False, "root_weight": False}),
    ("TransformerConv", {"in_channels": (6, 6), "heads": 2, "edge_dim": 2}),
]
GCN = [
    {},
    {"improved": True},
    {"add_self_loops": False},
    {"normalize": False, "bias": False},
    {"aggr": "mean"},
    {"aggr": "max"},
    {"out_channels": 7},
    {"out_channels": 7, "aggr": "max"},
]
ATTENTION = ["GATConv", "GATv2Conv", "TransformerConv"]
SQUARE = [
    *BOTH,
    *[("GCNConv", options) for options in GCN],
    *[(name, {"flow": "target_to_source"}) for name in ("GCNConv", "SAGEConv", "GINConv")],
    *[(name, {"flow": "target_to_source", "edge_dim": 2}) for name in ATTENTION],
]


def build(library, name, options):
    torch.manual_seed(0)
    if name == "GINConv":
        layer = library.GINConv(torch.nn.Linear(6, 3), **options)
    else:
        layer = getattr(library, name)(**{"in_channels": 6, "out_channels": 3, **options})
    if getattr(layer, "bias", None) is not None:
        torch.nn.init.normal_(layer.bias)
    return layer


def outcome(library, name, options, device, *, prepared=False, shapes=((NODES, 6),), extra=None):
    layer = build(library, name, options).to(device)
    inputs = [torch.randn(shape).to(device).requires_grad_() for shape in shapes]
    if "edge_dim" in options:
        extra = (EDGES.size(1), 2)
    more = [(torch.rand(extra) + 0.1).to(device).requires_grad_()] if extra else []
    sizes = shapes[0][-2], shapes[-1][-2]
    edges = (Graph(EDGES, sizes) if prepared else EDGES).to(device)
    result = layer(inputs[0] if len(inputs) == 1 else tuple(inputs), edges, *more)
    result.backward(torch.randn(result.shape).to(device))
    leaves = {**dict(enumerate(inputs + more)), **dict(layer.named_parameters())}
    return result.cpu(), {k: v.grad.cpu() for k, v in leaves.items() if v.grad is not None}


def assert_equal_to_pyg(name, options, device, **how):
    expected = outcome(pyg, name, options, "cpu", **how)
    for prepared in (False, True):
        assert_close(outcome(nn, name, options, device, prepared=prepared, **how), expected)


@pytest.mark.parametrize(("name", "options"), SQUARE, ids=str)
def test_equal_to_pyg(name, options, device):
    assert_equal_to_pyg(name, options, device)


@pytest.mark.parametrize(("name", "options"), BOTH, ids=str)
def test_bipartite(name, options, device):
    assert_equal_to_pyg(name, options, device, shapes=((NODES, 6), (TARGETS, 6)))


@pytest.mark.parametrize("options", GCN, ids=str)
def test_gcn_with_learned_edge_weights(options, device):
    assert_equal_to_pyg("GCNConv", options, device, extra=(EDGES.size(1),))


@pytest.mark.parametrize("name", ["GCNConv", "SAGEConv", "GINConv"])
def test_several_signals_on_one_graph(name, device):
    assert_equal_to_pyg(name, {}, device, shapes=((2, NODES, 6),))


@pytest.mark.parametrize("name", ["GCNConv", "SAGEConv", "GINConv", *ATTENTION])
class TestEveryLayer:
    def test_arguments_and_checkpoints_are_pygs(self, name):
        def defaults(function):
            return [(p.name, p.default) for p in inspect.signature(function).parameters.values()]

        ours, theirs = build(nn, name, {}), build(pyg, name, {})
        assert defaults(type(ours)) == defaults(type(theirs))
        assert defaults(ours.forward) == defaults(theirs.forward)
        assert_close(ours.state_dict(), theirs.state_dict())

    def test_no_edges_and_float64(self, name):
        x = torch.randn(NODES, 6, dtype=torch.float64)
        for edges in (EDGES[:, :0], EDGES):
            results = [build(library, name, {}).double()(x, edges) for library in (nn, pyg)]
            assert_close(*results, rtol=1e-12, atol=1e-12)

    def test_bfloat16_under_autocast(self, name, device):
        layer, x = build(nn, name, {}).to(device), torch.randn(NODES, 6).to(device)
        graph = Graph(EDGES, NODES).to(device)
        with torch.autocast(device.type, dtype=torch.bfloat16):
            lowered = layer(x, graph)
        lowered.sum().backward()
        assert lowered.dtype == torch.bfloat16
        assert_close(lowered.float(), layer(x, graph), rtol=0.05, atol=0.05)

    def test_compiles_whole(self, name, device):
        torch.compiler.reset()
        layer, x = build(nn, name, {}).to(device), torch.randn(NODES, 6).to(device)
        backend = "hpu_backend" if device.type == "hpu" else "aot_eager"
        compiled = torch.compile(layer, fullgraph=True, backend=backend)
        prepared = Graph(EDGES, NODES).to(device)
        expected = layer(x, prepared)
        for edges in (EDGES.to(device), prepared):
            assert_close(compiled(x, edges), expected)

    def test_an_unsupported_argument_is_refused(self, name):
        for options in ({"aggr": "std"}, {"aggr": ["sum", "max"]}, {"decomposed_layers": 2}):
            with pytest.raises(ValueError, match=f"does not support {next(iter(options))}="):
                build(nn, name, options)

    def test_a_graph_of_another_size_is_named(self, name):
        with pytest.raises(
            ValueError, match="graph has 7 sources and 7 targets, but x has 6 and 6"
        ):
            build(nn, name, {})(torch.ones(NODES, 6), Graph(EDGES, 7))

    def test_explainers_see_the_edges(self, name):
        def edge_mask(library):
            task = {"mode": "regression", "task_level": "node", "return_type": "raw"}
            layer = build(library, name, {})
            explainer = Explainer(layer, GNNExplainer(epochs=3), "model", task, None, "object")
            return explainer(torch.randn(NODES, 6), EDGES).edge_mask

        assert_close(edge_mask(nn), edge_mask(pyg))


@pytest.mark.parametrize("name", ATTENTION)
def test_attention_weights_are_pygs(name):
    x = torch.randn(NODES, 6)
    layers = [build(library, name, {"heads": 2}) for library in (nn, pyg)]
    assert_close(*(layer(x, EDGES, return_attention_weights=True) for layer in layers))


@pytest.mark.parametrize("name", ATTENTION)
def test_attention_dropout_acts_only_in_training(name):
    layer, x = build(nn, name, {"dropout": 0.5}), torch.randn(NODES, 6)
    assert not torch.equal(layer(x, EDGES), layer(x, EDGES))
    assert_close(layer.eval()(x, EDGES), build(pyg, name, {})(x, EDGES))


def test_targets_without_features():
    x = torch.randn(NODES, 6)
    for name in ("SAGEConv", "GINConv", "GATConv"):
        layers = [build(library, name, {}) for library in (nn, pyg)]
        assert_close(*(layer((x, None), EDGES, size=(NODES, TARGETS)) for layer in layers))


def test_cached_keeps_the_first_graph_until_reset():
    layer, x = build(nn, "GCNConv", {"cached": True}), torch.randn(NODES, 6)
    first = layer(x, EDGES)
    assert_close(copy.deepcopy(layer)(x, EDGES[:, :0]), first)
    layer.reset_parameters()
    assert_close(layer(x, EDGES[:, :0]), layer.lin(x))


def test_lazy_sizes_and_to_hetero():
    def result(library):
        class Model(torch.nn.Module):
            def __init__(self):
                super().__init__()
                self.layer = library.SAGEConv((-1, -1), 2)

            def forward(self, x, edge_index):
                return self.layer(x, edge_index)

        torch.manual_seed(0)
        kinds = [("a", "to", "b"), ("b", "back", "a")]
        x = {"a": torch.randn(NODES, 8), "b": torch.randn(TARGETS, 4)}
        return pyg.to_hetero(Model(), (["a", "b"], kinds))(x, dict.fromkeys(kinds, EDGES))

    assert_close(result(nn), result(pyg))
