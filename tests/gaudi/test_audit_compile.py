"""torch.compile under an audit. test_audit_emulated.py runs these on the emulated device too."""

import pytest
import torch
from torch import nn
from torch._dynamo.utils import counters
from torch_geometric.nn import DenseGCNConv, dense_diff_pool

from gdl_kit.gaudi import audit
from tests.gaudi.audit_tools import BACKEND, DEVICE, GCN, graph, ids, marked, places, train


@pytest.fixture(autouse=True)
def _fresh_compiler():
    torch._dynamo.reset()
    counters.clear()


def compiled(model, **options):
    return torch.compile(model, backend=BACKEND, **options)


class Fetch(nn.Module):
    def __init__(self, *layers):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(4, 4), *layers)

    def forward(self, x, edge_index):
        x = self.layers(x)  # layers
        x = x.index_select(0, edge_index[0])  # fetch
        return x.tanh()


@pytest.mark.parametrize("backend", [BACKEND, "eager"])
def test_it_compiles_once_and_operators_keep_their_lines(backend):
    report = train(torch.compile(Fetch(), backend=backend, fullgraph=True), [10] * 3)
    assert counters["stats"]["unique_graphs"] == 1
    assert places(report, "cpu-fallback") == {marked("fetch", Fetch.forward): 3}
    assert (ids(report), report.unknown_operators) == ({"cpu-fallback"}, {})


def test_gcn_is_a_risk_on_changing_batches_only():
    model = compiled(GCN())
    assert not ids(train(model, [10] * 3), "error", "risk")
    assert counters["stats"]["unique_graphs"] > 0
    report = train(model, [10, 11, 12])
    assert set(places(report, "compile-dynamic-shapes")) == {marked("conv", GCN.forward)}


def test_a_model_compiled_before_the_audit_is_read_too():
    model = compiled(GCN(), dynamic=True).to(DEVICE)
    model(*graph(10))
    assert not ids(train(model, [10, 10]), "risk")
    assert ids(train(model, [10, 11]), "risk") == {"compile-dynamic-shapes"}


def test_the_remedies_for_gcn_clear_the_risk():
    assert not ids(train(compiled(GCN(normalize=False)), [10, 11, 12]), "risk")
    torch._dynamo.reset()
    report = train(compiled(GCN(), dynamic=False), [10, 20, 30, 40] * 2)
    assert ids(report) == {"cpu-fallback", "host-sync"}


def test_batch_norm_with_relu_is_a_risk_on_changing_batches_only():
    model = compiled(Fetch(nn.BatchNorm1d(4), nn.ReLU()), fullgraph=True)
    report = train(model, [10, 10])
    assert (ids(report), report.unknown_operators) == ({"cpu-fallback"}, {})
    line = marked("layers", Fetch.forward)
    assert set(places(train(model, [10, 11]), "compile-dynamic-shapes")) == {line}
    assert places(train(model.eval(), [10]), "batchnorm-eval") == {line: 1}


def test_a_fifth_compilation_is_slow():
    report = train(compiled(Fetch(), dynamic=False), range(10, 16))
    assert places(report, "recompile") == {marked("step", train): 2}
    assert not ids(report, "risk")


def test_risks_are_read_from_the_graph_when_the_back_end_hides_its_operators(monkeypatch):
    def hpu_backend(module, inputs):
        def fused(*inputs):
            with torch._C._DisableTorchDispatch():
                return module(*inputs)

        return fused

    def model(index):
        rows = table(index)  # table
        return norm(rows)  # norm

    monkeypatch.setattr("gdl_kit.gaudi._audit.graphs.is_emulated", lambda device: False)
    table, norm = nn.Embedding(5, 2).to(DEVICE), nn.BatchNorm1d(2).to(DEVICE)
    index = graph(5)[1][0]
    fused = torch.compile(model, backend=hpu_backend)
    with audit() as report:
        fused(index)
        norm.eval()
        with torch.no_grad():
            fused(index)
    assert places(report, "embedding-grad") == {marked("table"): 1}
    assert places(report, "batchnorm-eval") == {marked("norm"): 1}
    assert "fused" in str(report)


def test_batch_norm_away_from_a_relu_is_no_risk():
    model = compiled(Fetch(nn.ReLU(), nn.Linear(4, 4), nn.BatchNorm1d(4)), fullgraph=True)
    assert not ids(train(model, [10, 11]), "risk")


def test_batch_norm_in_eval_stays_a_risk_in_a_compiled_model():
    norm, x = nn.BatchNorm1d(4).to(DEVICE).eval(), graph(5)[0]
    with audit("1.24") as report, torch.no_grad():
        norm(x)
        assert not report.findings
        compiled(lambda x: norm(x))(x)
    assert ids(report) == {"batchnorm-eval"}


def test_diffpool_is_a_risk_when_it_is_compiled_and_trained():
    x, adj = torch.ones(2, 6, 4).to(DEVICE), torch.ones(2, 6, 6).to(DEVICE)
    assign, norm = DenseGCNConv(4, 3).to(DEVICE), nn.BatchNorm1d(3).to(DEVICE)

    def model(x, adj):
        s = norm(assign(x, adj).permute(0, 2, 1)).permute(0, 2, 1)  # norm
        return dense_diff_pool(x, adj, s)[1]  # pool

    with audit() as report:
        model(x, adj).sum().backward()
        compiled(lambda x, adj: assign(x, adj))(x, adj).sum().backward()
        with torch.no_grad():
            compiled(model)(x, adj)
        assert not ids(report, "risk")
        compiled(model)(x, adj).sum().backward()
    assert places(report, "compile-diffpool") == {marked("norm"): 1, marked("pool"): 1}


def test_the_inside_of_a_control_flow_operator_is_reported_as_unseen():
    x = graph(5)[0]
    with audit() as report:
        torch.ops.higher_order.cond(x.sum() > 0, lambda x: (x.sin(),), lambda x: (x.cos(),), (x,))
    assert "unaudited" in ids(report)
