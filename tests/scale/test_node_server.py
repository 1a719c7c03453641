import warnings

import pytest
import torch
import torch_geometric.nn as pyg
from torch_geometric.data import Data

from gdl_kit.scale import Feature, NodeServer, ServingWarning
from gdl_kit.scale._plain import node_server
from tests.scale.plain_models import AlwaysDrops, ByHand, Positions, SkipsOnData, Stack, Weighted

NODES = 600
_generator = torch.Generator().manual_seed(0)
# Directed and sparse, with isolated nodes, self-loops and duplicate edges.
_edges = torch.randint(NODES - 2, (2, 800), generator=_generator)
_edges = torch.cat([_edges, _edges[:, :30], _edges[0, :30].expand(2, -1)], 1)
DATA = Data(
    x=torch.randn(NODES, 8, generator=_generator),
    edge_index=_edges,
    edge_weight=torch.rand(860, generator=_generator) + 0.1,
    edge_attr=torch.randn(860, 2, generator=_generator),
)
PNA = (["mean", "max"], ["identity", "amplification"], torch.tensor([1, 3, 2]))
TRIMMED = "only the rows that later layers need"
LOCAL = {
    "sage": (lambda: Stack(pyg.SAGEConv(8, 6), pyg.SAGEConv(6, 3)), TRIMMED),
    "attention": (
        lambda: Stack(pyg.GATv2Conv(8, 3, 2), pyg.TransformerConv(6, 3), between=pyg.BatchNorm(6)),
        TRIMMED,
    ),
    "skips": (lambda: SkipsOnData(*(pyg.GATConv(8, 8, edge_dim=2) for _ in "ab")), TRIMMED),
    "cached": (
        lambda: Weighted(pyg.GCNConv(8, 6, cached=True), pyg.GCNConv(6, 3, cached=True)),
        "2 hops, and their degrees",
    ),
    "sgc": (lambda: Stack(pyg.SGConv(8, 3, K=2, cached=True)), "2 hops, and their degrees"),
    "appnp": (lambda: Stack(pyg.APPNP(10, 0.5)), "10 hops"),
    "cheb": (lambda: Stack(pyg.ChebConv(8, 3, K=3)), "2 hops, and their degrees"),
    "pna": (lambda: Stack(pyg.PNAConv(8, 6, *PNA), pyg.PNAConv(6, 3, *PNA)), "2 hops."),
    "against": (lambda: Stack(pyg.DirGNNConv(pyg.GCNConv(8, 3))), "1 hop in either direction"),
    "by hand": (lambda: ByHand(8, 3), "1 hop, and their degrees"),
}


class Classifies(Stack):
    def forward(self, x, edge_index):
        return super().forward(x, edge_index).argmax(1)


def with_norm(norm):
    return Stack(pyg.SAGEConv(8, 6), pyg.SAGEConv(6, 3), between=norm)


@torch.no_grad()
def full_inference(model):
    if isinstance(model, SkipsOnData):
        return model.eval()(DATA)
    weights = [DATA.edge_weight] if isinstance(model, Weighted) else []
    return model.eval()(DATA.x, DATA.edge_index, *weights)


def assert_answers(server, expected):
    for nodes in [*torch.randperm(NODES).split(40), [5, 9, 5], 7, NODES - 1]:
        torch.testing.assert_close(server.predict(nodes), expected[nodes], rtol=1e-4, atol=1e-5)


@pytest.fixture(autouse=True)
def strict():
    torch.manual_seed(0)
    with warnings.catch_warnings():
        warnings.simplefilter("error", ServingWarning)
        yield


@pytest.mark.parametrize("name", LOCAL)
def test_subgraphs_give_full_graph_inference(name, monkeypatch):
    monkeypatch.setattr(node_server, "_QUICK_PASS_BYTES", 0)  # as for a graph that is too large
    make, words = LOCAL[name]
    expected = full_inference(model := make())  # which also fills its caches
    with NodeServer(model, DATA, precompute=False, device="cpu") as server:
        assert server.exact and words in server.summary and "trial graph" in server.summary
        assert_answers(server, expected)
    assert all(not type(layer).__module__.startswith("gdl_kit") for layer in model.modules())


def test_padded_batches_have_few_shapes_and_the_same_answers(device):
    model, data = LOCAL["cached"][0](), DATA.to_dict()
    data["x"] = Feature(0, [device], "2K").from_cpu_tensor(DATA.x)
    with NodeServer(model, data, device=device, fixed_shapes=True) as server:
        assert "checked on this graph" in server.summary
        assert_answers(server, full_inference(model))
    assert server.metrics()["shapes"] <= 4


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: with_norm(pyg.GraphNorm(6)), r"GraphNorm \(between\) mixes all the nodes"),
        (lambda: with_norm(pyg.LayerNorm(6)), "LayerNorm"),
        (lambda: Classifies(pyg.GCNConv(8, 3)), "returns classes"),
        (lambda: Positions(NODES, by_length=True), "an embedding for each node"),
        (lambda: Positions(NODES, by_length=False), "runs only on the whole graph"),
    ],
)
def test_a_model_that_needs_the_whole_graph_is_answered_from_one_pass(make, words):
    with pytest.warns(ServingWarning, match=f"{words}.* one full-graph pass"):
        server = NodeServer(model := make(), DATA, device="cpu")
    with server:
        assert server.exact
        assert_answers(server, full_inference(model))


def test_without_memory_for_a_full_pass_it_samples_and_says_so(monkeypatch):
    monkeypatch.setattr(node_server, "_bytes_of_full_pass", lambda *_: 2**60)
    with pytest.warns(ServingWarning, match="PairNorm.* depends on the subgraph of its batch"):
        server = NodeServer(with_norm(pyg.PairNorm()), DATA, device="cpu")
    with server:
        assert not server.exact and server.predict(3).shape == (3,)


class ByGraphSize(Stack):
    """On the small trial graph it is an ordinary local model."""

    def forward(self, x, edge_index):
        return super().forward(x, edge_index) + (len(x) == NODES)


def test_what_only_the_real_graph_shows_is_caught_there():
    with pytest.warns(ServingWarning, match="Subgraphs do not give .* one full-graph pass"):
        server = NodeServer(model := ByGraphSize(pyg.SAGEConv(8, 3)), DATA, device="cpu")
    with server:
        assert_answers(server, full_inference(model))


class KeepsItsEdges(Stack):
    edges = None

    def forward(self, x, edge_index):
        self.edges = edge_index if self.edges is None else self.edges
        return super().forward(x, self.edges)


def test_a_cache_of_the_models_own_does_not_keep_the_trial_graph():
    with pytest.warns(ServingWarning, match="one full-graph pass"):
        server = NodeServer(model := KeepsItsEdges(pyg.SAGEConv(8, 3)), DATA, device="cpu")
    with server:
        assert_answers(server, full_inference(model))


class MasksAClass(Stack):
    def forward(self, x, edge_index):
        return super().forward(x, edge_index).masked_fill(x[:, :3] > 0, -1e9)


def test_a_huge_constant_among_the_outputs_hides_no_error():
    with NodeServer(model := MasksAClass(pyg.GCNConv(8, 3)), DATA, device="cpu") as server:
        assert_answers(server, full_inference(model))


def test_features_that_are_nearly_all_zero_hide_no_error():
    model, x = Stack(pyg.SGConv(8, 3, K=2)), torch.zeros(NODES, 8)
    x[5] = 1
    with NodeServer(model, {"x": x, "edge_index": _edges}, device="cpu") as server:
        assert "and their degrees" in server.summary
        assert_answers(server, model(x, _edges))


class Tempered(Stack):
    def forward(self, x, edge_index, temperature=1.0):
        self.logits = super().forward(x, edge_index)
        return self.logits / temperature


def test_a_number_in_the_data_reaches_a_model_that_keeps_its_activations():
    model = Tempered(pyg.SAGEConv(8, 3))
    expected = model(DATA.x, _edges, 2.0)  # with gradients, as in training
    data = Data(DATA.x, _edges, temperature=2.0, num_nodes=NODES)
    with NodeServer(model, data, device="cpu") as server:
        assert_answers(server, expected)


@pytest.mark.parametrize("precompute", [None, True, False])
def test_dropout_that_stays_on_is_named(precompute):
    with pytest.warns(ServingWarning, match="random even in eval mode"):
        server = NodeServer(with_norm(AlwaysDrops()), DATA, precompute=precompute, device="cpu")
    with server:
        assert not server.exact


def test_a_limited_fan_out_samples_and_says_so():
    model = LOCAL["sage"][0]()
    expected, degree = full_inference(model), torch.bincount(_edges[1], minlength=NODES)
    with pytest.warns(ServingWarning, match=r"\[2, 1\] answers are estimates. On \d+ nodes"):
        server = NodeServer(model, DATA, [2, 1], device="cpu")
    with server:
        wrong = (server.predict(range(NODES)) - expected).abs().amax(1) > 1e-4
    assert not server.exact and wrong[degree > 2].all() and not wrong[degree == 0].any()
    with NodeServer(model, DATA, int(degree.max()), device="cpu") as server:
        assert server.exact


def test_precompute_on_request():
    with NodeServer(model := LOCAL["sage"][0](), DATA, precompute=True, device="cpu") as server:
        assert "Nothing is sampled" in server.summary
        assert_answers(server, full_inference(model))


@pytest.mark.parametrize(
    ("model", "data", "fan_out", "words"),
    [
        (with_norm(None), DATA, [3, 3, 3], "takes 2 hops, and the fan-out gives 3"),
        (with_norm(None), {"x": DATA.x}, -1, "x and edge_index"),
        (Stack(pyg.SAGEConv(5, 3)), DATA, -1, "fails on the whole graph: RuntimeError"),
        (Stack(pyg.SAGEConv(8, 3), between=pyg.aggr.SumAggregation()), DATA, -1, "a row for each"),
    ],
)
def test_what_cannot_be_served_is_refused(model, data, fan_out, words):
    with pytest.raises(ValueError, match=words):
        NodeServer(model, data, fan_out, device="cpu")
