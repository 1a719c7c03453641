"""Findings in eager code that need no device. test_audit_emulated.py runs them on one too."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
import torch.nn.functional as F
import torch_geometric.nn as pyg
from torch import nn
from torch_geometric.data import Data
from torch_geometric.loader import DataLoader
from torch_geometric.utils import coalesce

from gdl_kit import ops
from gdl_kit.gaudi import audit
from gdl_kit.gaudi._audit import locator as _locator
from gdl_kit.gaudi._audit import operators, rules
from tests.gaudi.audit_tools import DEVICE, GCN, HAS_CARD, graph, ids, marked, places, train


def test_a_backward_fallback_is_blamed_on_its_forward_line():
    report = train(GCN(), [10] * 3)
    assert places(report, "cpu-fallback") == {marked("conv", GCN.forward): 3}
    assert "index_add runs on the host in the backward pass" in str(report)
    assert (report.hpu_ops > 100) if HAS_CARD else (report.hpu_ops == 0)


def test_a_custom_backward_is_blamed_itself():
    class Fetch(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            return x * 2

        @staticmethod
        def backward(context, gradient):
            return gradient.sort(dim=0, stable=True).values  # here

    x = graph(5)[0].requires_grad_()
    with audit() as report:
        Fetch.apply(x).sum().backward()
    assert places(report, "cpu-fallback") == {marked(): 1}


@pytest.mark.parametrize(
    ("program", "expected"),
    [
        (lambda x, i: x.index_add(0, i, x[i]), "cpu-fallback"),
        (lambda x, i: x.index_select(0, i), None),
        (lambda x, i: i.sort(stable=True), "cpu-fallback"),
        (lambda x, i: i.sort(), None),
        (lambda x, i: x.sort(dim=1, stable=True), None),
        (lambda x, i: x.repeat(1, 10).sort(dim=1, stable=True), "cpu-fallback"),
        (lambda x, i: i.unique_consecutive(), "cpu-fallback"),
        (lambda x, i: torch.linalg.eigh(x.t() @ x), "cpu-fallback"),
        (lambda x, i: F.embedding_bag(i[None], x), "cpu-fallback"),
        (lambda x, i: x.index_reduce(0, i, x[i], "mean"), "cpu-fallback"),
        (lambda x, i: F.scaled_dot_product_attention(*[x[None, None]] * 3), None),
        (lambda x, i: i.gather(0, i), "int64-gather"),
        (lambda x, i: i.int().gather(0, i), None),
        (lambda x, i: i.scatter(0, i, i), "scatter-own-input"),
        (lambda x, i: i.scatter(0, i, i.clone()), None),
        (lambda x, i: i[None] @ i[:, None], "cpu-fallback"),
        (lambda x, i: x.sum().item(), "host-sync"),
        (lambda x, i: bool(x.any()), "host-sync"),
        (lambda x, i: x.tolist(), "host-sync"),
        (lambda x, i: x.cpu(), "host-sync"),
        (lambda x, i: x[x > 0], "host-sync"),
        (lambda x, i: x.nonzero(), "host-sync"),
        (lambda x, i: i.unique(), "host-sync"),
        (lambda x, i: repr(x), "host-sync"),
        (lambda x, i: i.repeat_interleave(i * 0 + 1), "host-sync"),
        (lambda x, i: i.repeat_interleave(i * 0 + 1, output_size=len(i)), None),
        (lambda x, i: x.__setitem__(x > 0, 0), None),
        (lambda x, i: x.copy_(1.0), None),
        (lambda x, i: torch.where(x > 0, x, 0)[i], None),
        (lambda x, i: ops.scatter_sum(x[i], i, 0), "host-sync"),
        (lambda x, i: ops.scatter_sum(x[i], i, 0, dim_size=5), None),
        (lambda x, i: x.double(), "float64"),
        (lambda x, i: x * torch.from_numpy(np.ones(4)).to(x.device), "float64"),
        (lambda x, i: x * torch.from_numpy(np.ones(4)).float().to(x.device) * 0.1, None),
        (lambda x, i: i * 0 + (2**31 - 1), None),
        (lambda x, i: i * 0 + 2**31, "int32-overflow"),
        (lambda x, i: torch.tensor([2**40, 1]).to(x.device).sort(), "int32-overflow"),
        (lambda x, i: i[:0] * 2**40, None),
    ],
)
@pytest.mark.filterwarnings("ignore:index_reduce")
def test_one_line_programs(program, expected):
    x, edge_index = graph(5)
    with audit() as report:
        program(x, edge_index[0])
    line = str(program.__code__.co_firstlineno)
    found = {(one.id, one.location.rpartition(":")[2]) for one in report.findings}
    assert found == ({(expected, line)} if expected else set())
    assert not report.unknown_operators


@pytest.mark.parametrize(("nodes", "expected"), [(46_340, False), (46_341, True)])
def test_edge_keys_overflow_from_46341_nodes(nodes, expected):
    edge_index = torch.tensor([[nodes - 1, 0], [nodes - 1, 1]]).to(DEVICE)
    with audit() as report:
        coalesce(edge_index, num_nodes=nodes)  # here
    assert set(places(report, "int32-overflow")) == ({marked()} if expected else set())


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_batch_norm_fails_only_in_eval_on_flat_input(mode):
    x = graph(6)[0]
    flat, image = nn.BatchNorm1d(4).to(DEVICE), nn.BatchNorm2d(4).to(DEVICE).eval()
    stateless = nn.BatchNorm1d(4, track_running_stats=False).to(DEVICE).eval()
    pixels = x[..., None, None]
    with audit() as report:
        flat(x).sum().backward()
        with mode():
            image(pixels), stateless(x)
            assert not report.findings
            flat.eval()(x)  # here
    assert places(report, "batchnorm-eval") == {marked(): 1}


def test_an_embedding_is_a_risk_only_when_it_trains():
    table, index = nn.Embedding(5, 2).to(DEVICE), graph(5)[1][0]
    with audit() as report:
        table(index)
        table.weight.gather(0, index[:, None].expand(-1, 2)).sum().backward()
        assert not report.findings
        rows = table(index)  # here
        rows.sum().backward()
    assert places(report, "embedding-grad") == {marked(): 1}


def test_sparse_and_complex_are_findings_even_if_the_error_is_caught():
    table, index = nn.Embedding(5, 2, sparse=True).to(DEVICE), graph(5)[1][0]
    with audit() as report:
        rows = table(index)  # sparse
        failures = 0
        try:
            rows.sum().backward()
        except RuntimeError:
            failures += 1
        try:
            torch.fft.fft(rows.detach())  # complex
        except RuntimeError:
            failures += 1
    assert failures == (2 if HAS_CARD else 0)
    assert marked("sparse") in places(report, "sparse")
    assert set(places(report, "complex")) == {marked("complex")}


def test_changing_sizes_are_slow_but_sound_in_eager_mode():
    report = train(GCN(), range(10, 22))
    assert set(places(report, "recompile")) == {marked("conv", GCN.forward)}
    assert not ids(report, "error", "risk")
    assert "recompile" not in ids(train(GCN(), [10, 20, 30, 40] * 4))


def test_many_node_types_are_not_changing_sizes():
    layer, inputs = nn.Linear(4, 2).to(DEVICE), [graph(size)[0] for size in range(5, 25)]
    with audit() as report:
        for _ in range(3):
            sum(layer(x).sum() for x in inputs).backward()
    assert not report.findings


@pytest.mark.parametrize("name", ["SGD", "Adam", "AdamW", "Adagrad", "RMSprop", "NAdam"])
@pytest.mark.parametrize("foreach", [False, True])
def test_optimizers_draw_nothing(name, foreach):
    layer, x = nn.Linear(4, 2).to(DEVICE), graph(5)[0]
    optimizer = getattr(torch.optim, name)(layer.parameters(), lr=0.1, foreach=foreach)
    with audit() as report:
        layer(x).sum().backward()
        nn.utils.clip_grad_norm_(layer.parameters(), 1.0)
        optimizer.step()
    assert (report.findings, report.unknown_operators) == ([], {})


def test_batching_and_loading_are_not_blamed():
    from gdl_kit import datasets

    graphs = [Data(torch.ones(size, 2), torch.zeros(2, 1).long()) for size in range(2, 30)]
    with audit() as report:
        list(DataLoader(graphs, batch_size=2, shuffle=True))
        datasets.load("mutag")[3]
    assert not report.findings


def test_common_gnn_training_uses_only_known_operators():
    x, edge_index = graph(12)
    batch, y = (torch.arange(12) // 4).to(DEVICE), (torch.arange(12) % 4).to(DEVICE)
    mlp = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4), nn.PReLU(), nn.LayerNorm(4))
    layers = [pyg.GINConv(mlp), pyg.APPNP(2, 0.1), pyg.SAGEConv(4, 4, "max", normalize=True)]
    layers += [kind(4, 4) for kind in (pyg.GCNConv, pyg.GATConv, pyg.GATv2Conv, pyg.GraphConv)]
    layers += [pyg.TransformerConv(4, 4), pyg.ChebConv(4, 4, 2), pyg.GatedGraphConv(4, 1)]
    layers = nn.ModuleList(layers).to(DEVICE)
    pool = pyg.TopKPooling(4).to(DEVICE)
    with audit() as report:
        for layer in layers:
            out = F.dropout(F.elu(layer(x, edge_index)), 0.5)
            loss = F.cross_entropy(out, y) + F.binary_cross_entropy_with_logits(out, x.sigmoid())
            for readout in (pyg.global_mean_pool, pyg.global_max_pool):
                loss = loss + F.mse_loss(readout(out, batch), x[:3])
            for reduce in (ops.scatter_softmax, ops.scatter_std, ops.scatter_logsumexp):
                loss = loss + reduce(out, batch, 0).sum() + ops.scatter_max(out, batch, 0)[0].sum()
            (loss + pool(out, edge_index, batch=batch)[0].sum()).backward()
            (out.argmax(1) == y).float().mean()
    assert not report.unknown_operators
    assert ids(report) == {"cpu-fallback", "host-sync"}


def test_an_operator_that_intel_does_not_confirm_is_unknown():
    index = graph(5)[1][0]
    with audit() as report:
        for _ in range(2):
            index.scatter_reduce(0, index, index + 1, "amax")
    assert (report.findings, report.unknown_operators) == ([], {"scatter_reduce of integers": 2})
    assert "scatter_reduce of integers (x2)" in str(report)


def test_an_operator_made_of_others_is_judged_by_its_parts():
    @torch.library.custom_op("audit_test::spectrum", mutates_args=())
    def spectrum(x: torch.Tensor) -> torch.Tensor:
        return torch.linalg.eigh(x.t() @ x).eigenvalues  # here

    x = graph(5)[0]
    with audit() as report:
        spectrum(x)
    assert (places(report, "cpu-fallback"), report.unknown_operators) == ({marked(): 1}, {})


@pytest.mark.skipif(torch.__version__ < "2.7", reason="the tables name later operators too")
def test_the_tables_name_real_operators():
    for name in operators.BUILT_FROM_KERNELS | operators.ATTENTION_ON_CPU | set(rules.RULES):
        assert hasattr(torch.ops.aten, name) or hasattr(torch.ops.aten, f"{name}_"), name


def test_max_aggregation_is_a_risk_only_for_learned_messages():
    x, edge_index = graph(10)
    x.requires_grad_()
    sage = pyg.SAGEConv(4, 4, "max").to(DEVICE)
    pointnet = pyg.PointNetConv(nn.Linear(8, 4), add_self_loops=False).to(DEVICE)
    with audit() as report:
        sage(x, edge_index).sum().backward()
        pointnet(x, x, edge_index)
        assert not ids(report, "risk")
        out = pointnet(x, x, edge_index)  # here
        out.sum().backward()
    assert places(report, "learned-max-grad") == {marked(): 1}


def test_torchscript_is_a_risk():
    x = graph(5)[0]
    traced, scripted = torch.jit.trace(torch.sin, x), torch.jit.script(nn.ReLU())
    with audit() as report:
        results = traced(x), scripted(x)  # here
    assert torch.equal(results[0], x.sin()) and torch.equal(results[1], x.relu())
    assert [(one.id, one.location) for one in report.findings] == [("torchscript", marked())] * 2


def test_the_kits_trips_to_the_host_are_counted():
    points = graph(9)[0]
    with audit() as report:
        ops.knn_graph(points, 2)
        ops.radius_graph(points, 1.0)
        ops.fps(points, ratio=0.5)
    assert [(one.id, one.message) for one in report.findings] == [
        ("host-sync", f"{name} works on the host") for name in ("knn_graph", "radius_graph", "fps")
    ]


def test_threads_that_start_in_the_block_are_watched_until_it_ends():
    x = graph(5)[0].requires_grad_()

    def work():
        rows = x.index_select(0, torch.zeros(2, dtype=torch.long, device=DEVICE))  # here
        rows.sum().backward()

    with ThreadPoolExecutor(2) as pool:
        with audit() as report:
            for job in [pool.submit(work) for _ in range(6)]:
                job.result()
        pool.submit(work).result()
    assert places(report, "cpu-fallback") == {marked(): 6}


def test_audits_nest_and_leave_torch_as_it_was():
    x = graph(5)[0]
    before = dict(vars(torch.Tensor))
    with audit() as outer:
        x.double()
        with audit() as inner:
            (x.long() * 2).sum().item()  # here
    x.sum().item()
    assert places(inner, "host-sync") == places(outer, "host-sync") == {marked(): 1}
    assert ids(outer) - ids(inner) == {"float64"}
    assert dict(vars(torch.Tensor)) == before
    assert torch._C._len_torch_dispatch_stack() == 0


def test_results_are_those_of_an_unaudited_run():
    x, edge_index = graph(10)
    model = GCN().to(DEVICE)
    expected = torch.autograd.grad(model(x, edge_index).square().sum(), model.parameters())
    with audit():
        got = torch.autograd.grad(model(x, edge_index).square().sum(), model.parameters())
    assert all(map(torch.equal, got, expected))


def test_a_long_run_keeps_little_and_fits_a_screen(monkeypatch):
    monkeypatch.setattr(_locator, "_NODES_KEPT", 100)
    model, batch = GCN().to(DEVICE), graph(10)
    session = audit()
    with session as report:
        for _ in range(200):
            model(*batch).sum().backward()
    locator = session._watcher._locator
    assert len(locator._forward) + len(locator._older) <= 200
    assert places(report, "cpu-fallback") == {marked("conv", GCN.forward): 200}
    assert len(str(report).splitlines()) <= 24


def test_cells_are_named_by_their_number():
    from IPython.core.interactiveshell import InteractiveShell
    from traitlets.config import Config

    x = graph(5)[0]
    shell = InteractiveShell.instance(config=Config(HistoryManager={"enabled": False}))
    shell.user_ns["x"] = x
    try:
        with audit() as report:
            exec(compile("\nx.tolist()", "<cell 7>", "exec"), {"x": x})
            shell.run_cell("def f():\n    pass\n    x.tolist()", store_history=True)
            shell.run_cell("f()", store_history=True)
    finally:
        shell.restore_sys_module_state()
        InteractiveShell.clear_instance()
    assert places(report, "host-sync") == {"cell 7:2": 1, "cell 1:3": 1}
