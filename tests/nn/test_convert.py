"""A converted model computes what it did, with the same objects, and the report hides nothing."""

import copy
import io
import pickle

import pytest
import torch
import torch_geometric
import torch_geometric.nn as pyg
from torch.fx import _symbolic_trace
from torch.nn import BatchNorm1d, Embedding, Linear, ModuleDict, ReLU
from torch.testing import assert_close

import gdl_kit
from gdl_kit import nn
from tests.gaudi.audit_tools import DEVICE

EDGES = torch.tensor([[0, 0, 1, 2, 3, 3, 1, 4, 4], [1, 1, 1, 0, 0, 2, 2, 4, 0]])
WRITES, CITES, BY = ("a", "writes", "p"), ("p", "cites", "p"), ("p", "by", "a")


def plain():
    return torch.randn(6, 4), EDGES


def typed():
    writes = torch.tensor([[0, 1, 2, 2], [5, 0, 0, 3]])
    return (
        {"a": torch.randn(3, 4), "p": torch.randn(6, 4)},
        {WRITES: writes, CITES: EDGES, BY: writes.flip(0)},
    )


class Encoder(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.first = pyg.SAGEConv((-1, -1), 5)
        self.second = pyg.GATConv((-1, -1), 3, add_self_loops=False)

    def forward(self, x, edge_index):
        return self.second(self.first(x, edge_index).tanh(), edge_index)


def sequential():
    return pyg.Sequential(
        "x, edge_index",
        [
            (Embedding(9, 4, padding_idx=0), "x -> x"),
            (pyg.GCNConv(4, 5), "x, edge_index -> x"),
            BatchNorm1d(5),
            ReLU(),
            (pyg.GINConv(Linear(5, 2)), "x, edge_index -> x"),
        ],
    )


def to_hetero():
    if torch_geometric.__version__.startswith("2.6") and not hasattr(_symbolic_trace, "List"):
        pytest.skip("PyG 2.6's to_hetero needs names that this torch.fx no longer has")
    return pyg.to_hetero(Encoder(), (["a", "p"], [WRITES, CITES, BY]))


def hetero_conv():
    return pyg.HeteroConv(
        {WRITES: pyg.SAGEConv(4, 3), CITES: pyg.GCNConv(4, 3), BY: pyg.GINConv(Linear(4, 3))}
    )


def tokens():
    return torch.tensor([0, 3, 3, 8, 1, 2]), EDGES


# The model, its input, and how many modules must be swapped.
MODELS = {
    "one layer": (lambda: pyg.GCNConv(4, 2), plain, 1),
    "Sequential": (sequential, tokens, 4),
    "to_hetero": (to_hetero, typed, 6),
    "HeteroConv": (hetero_conv, typed, 3),
    "GCN": (lambda: pyg.GCN(4, 6, 2, norm="batch_norm", jk="cat"), plain, 6),
    "GraphSAGE": (lambda: pyg.GraphSAGE(4, 6, 2, 3, aggr="sum"), plain, 2),
    "GAT": (lambda: pyg.GAT(4, 6, 2, 3, heads=2), plain, 2),
    "GIN": (lambda: pyg.GIN(4, 6, 2, 3, norm="batch_norm"), plain, 8),
}


def run(model, inputs, device="cpu"):
    inputs = torch.utils._pytree.tree_map(lambda tensor: tensor.to(device), inputs)
    out = model(*inputs)
    return (torch.cat([out[key] for key in sorted(out)]) if isinstance(out, dict) else out).cpu()


def gradients(model):
    return {name: p.grad.cpu() for name, p in model.named_parameters() if p.grad is not None}


@pytest.mark.parametrize("name", MODELS)
def test_values_gradients_and_state_are_unchanged(device, name):
    build, make_inputs, count = MODELS[name]
    torch.manual_seed(0)
    inputs, original = make_inputs(), build()
    run(original, inputs)  # gives lazy layers their sizes, and batch norms some statistics
    model = copy.deepcopy(original)
    report = nn.convert(model)
    assert (len(report.swapped), report.left) == (count, {})
    assert all(type(model.get_submodule(n)).__module__.startswith("gdl") for n in report.swapped)

    model.to(device)
    close = {"atol": 1e-4, "rtol": 1e-4}
    got, expected = run(model, inputs, device), run(original, inputs)
    assert_close(got, expected, **close)
    upstream = torch.randn_like(expected)
    got.backward(upstream)
    expected.backward(upstream)
    assert_close(gradients(model), gradients(original), **close)
    assert_close(run(model.eval(), inputs, device), run(original.eval(), inputs), **close)
    assert list(model.state_dict()) == list(original.state_dict())
    assert_close(model.state_dict(), original.state_dict(), check_device=False, **close)


def test_lazy_layers_take_their_sizes_after_the_swap():
    model, inputs = to_hetero(), typed()
    assert len(nn.convert(model).swapped) == 6
    assert run(model, inputs).shape == (9, 3)


def test_the_optimizer_and_hooks_made_before_still_act():
    model, inputs, calls = sequential(), tokens(), []
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    model[1].register_forward_hook(lambda *_: calls.append("forward"))
    model[4].register_message_forward_hook(lambda *_: calls.append("message"))
    before = model[0].weight.detach().clone()
    nn.convert(model)
    run(model, inputs).square().sum().backward()
    optimizer.step()
    assert calls == ["forward", "message"]
    assert not torch.equal(model[0].weight, before)


def test_a_converted_model_can_be_copied_and_saved():
    model, inputs = pyg.GIN(4, 6, 2, norm="batch_norm").eval(), plain()
    nn.convert(model)
    file = io.BytesIO()
    torch.save(model.state_dict(), file)
    stock = pyg.GIN(4, 6, 2, norm="batch_norm").eval()
    stock.load_state_dict(torch.load(io.BytesIO(file.getvalue()), weights_only=True))
    for twin in (copy.deepcopy(model), pickle.loads(pickle.dumps(model)), stock):
        assert_close(run(twin, inputs), run(model, inputs))


@pytest.mark.skipif(torch.__version__ < "2.5.0a0", reason="Dynamo records the layer as one call")
def test_a_model_that_was_compiled_first_uses_the_new_layers():
    graphs = []
    model = torch.compile(Embedding(5, 2), backend=lambda graph, _: graphs.append(graph) or graph)
    index = torch.tensor([1, 4])
    expected = model(index)
    assert list(nn.convert(model).swapped) == ["_orig_mod"]
    assert_close(model(index), expected)
    assert "gather" in graphs[-1].code


def test_node2vec_keeps_its_loss_and_gradient(device):
    gdl_kit.compat.install()
    original = pyg.Node2Vec(EDGES, 4, walk_length=4, context_size=3, num_nodes=6)
    model = pyg.Node2Vec(EDGES, 4, walk_length=4, context_size=3, num_nodes=6)
    model.load_state_dict(original.state_dict())
    assert nn.convert(model).swapped == {"embedding": "Embedding"}
    walks = original.sample(torch.arange(6))
    got, expected = model.to(device).loss(*(w.to(device) for w in walks)), original.loss(*walks)
    got.backward()
    expected.backward()
    assert_close(got.cpu(), expected)
    assert_close(gradients(model), gradients(original))


def test_the_audits_findings_go_away():
    def findings(model):
        with gdl_kit.gaudi.audit("1.18") as report:  # the release on which all three were seen
            run(model.train(), tokens(), device).sum().backward()
            run(model.eval(), tokens(), device)
        return {finding.id for finding in report.findings}

    # Not the `device` fixture, with which a test fails at its first fallback.
    device = DEVICE
    model = sequential().to(device)
    known = {"embedding-grad", "batchnorm-eval", "cpu-fallback"}
    assert known <= findings(model)
    nn.convert(model)
    assert not known & findings(model)


class Doubled(pyg.SAGEConv):
    def message(self, x_j):
        return 2 * x_j


def patched():
    layer = pyg.GCNConv(4, 4)
    layer.message = lambda x_j, edge_weight: x_j
    return layer


@pytest.mark.parametrize(
    ("build", "reason"),
    [
        (lambda: Doubled(4, 4), "Doubled: a subclass of SAGEConv"),
        (patched, "its message was replaced"),
        (lambda: pyg.SAGEConv(4, 4, aggr="lstm"), "aggr='lstm'"),
        (lambda: pyg.SAGEConv(4, 4, aggr=["mean", "max"]), "aggr=['mean', 'max']"),
        (lambda: pyg.GATConv(4, 4, aggr="max"), "aggr='max'"),
        (lambda: pyg.GCNConv(4, 4, decomposed_layers=2), "decomposed_layers=2"),
        (lambda: pyg.SAGEConv(4, 4, flow="target_to_source"), "flow='target_to_source'"),
        (lambda: pyg.TransformerConv(4, 4, aggr="mean"), "aggr='mean'"),
        (lambda: pyg.GraphConv(4, 4), "GraphConv: the kit has no version"),
        (lambda: pyg.HeteroBatchNorm(4, 2), "no version"),
        (lambda: torch.nn.EmbeddingBag(4, 2), "no version"),
        (torch.nn.LazyBatchNorm1d, "run the model once"),
        (lambda: Embedding(4, 2, sparse=True), "sparse=True"),
        (lambda: Embedding(4, 2, max_norm=1.0), "max_norm=1.0"),
    ],
)
def test_what_is_left_is_untouched_and_explained(build, reason):
    layer = build()
    kind = type(layer)
    report = nn.convert(ModuleDict({"layer": layer}))
    assert type(layer) is kind
    assert report.swapped == {}
    assert reason in report.left["layer"]


@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_torchscript_is_reported_once():
    report = nn.convert(torch.jit.script(torch.nn.Sequential(Embedding(3, 2), BatchNorm1d(2))))
    assert repr(report).splitlines() == [
        "swapped 0, left 1",
        "  left     (model)  TorchScript: convert the Python model instead",
    ]


def test_the_report_reads_well_and_a_second_call_swaps_nothing():
    shared = pyg.GCNConv(4, 4)
    model = ModuleDict(
        {
            "edge": pyg.EdgeConv(torch.nn.Sequential(Linear(8, 4), BatchNorm1d(4))),
            "conv": shared,
            "again": shared,
            "ours": nn.GATConv(4, 4),
        }
    )
    assert repr(nn.convert(model)).splitlines() == [
        "swapped 2, left 1",
        "  swapped  edge.nn.1  BatchNorm1d",
        "  swapped  conv       GCNConv",
        "  left     edge       EdgeConv: the kit has no version of it",
    ]
    again = nn.convert(model)
    assert (again.swapped, list(again.left)) == ({}, ["edge"])
    assert repr(nn.convert(Linear(2, 2))) == "swapped 0, left 0"


@pytest.mark.parametrize(("given", "named"), [(pyg.GCN, "the class GCN"), ({}, "dict")])
def test_only_a_module_is_taken(given, named):
    with pytest.raises(TypeError, match=f"got {named}"):
        nn.convert(given)
