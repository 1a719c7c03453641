"""A report that one can act on. test_audit_emulated.py runs these on the emulated device too."""

import io

import pytest
import torch
import torch_geometric.nn as pyg
from torch import nn
from torch_geometric.data import Data
from torch_geometric.loader import DataLoader
from torch_geometric.utils import to_dense_batch

import gdl_kit
from gdl_kit.gaudi import audit
from tests.gaudi.audit_tools import DEVICE, GCN, HAS_CARD, graph, marked, train


def only(report, id):
    (finding,) = [one for one in report.findings if one.id == id]
    return finding


class Around(nn.Module):
    def __init__(self, layer):
        super().__init__()
        self.first, self.layer = nn.Linear(4, 4), layer

    def forward(self, x, edge_index):
        return self.layer(self.first(x), edge_index)


def test_a_finding_names_the_module_and_the_innermost_library_line():
    model = Around(pyg.GPSConv(4, pyg.GINConv(nn.Linear(4, 4))))
    finding = only(train(model, [10]), "cpu-fallback")
    assert finding.module == "GPSConv > GINConv"
    file, line = finding.library.split(":")
    assert file == "torch_geometric/nn/conv/message_passing.py"
    with open(pyg.conv.message_passing.__file__) as source:
        assert "index_select" in source.readlines()[int(line) - 1]
    assert f"{finding.location} in GPSConv > GINConv at {finding.library}" in " ".join(
        str(train(model, [10])).split()
    )


def test_counts_are_per_step_with_set_up_and_evaluation_apart():
    layer, x = nn.Linear(4, 2).to(DEVICE), graph(5)[0]
    optimizer = torch.optim.SGD(layer.parameters(), lr=0.1)
    with audit() as report:
        x.tolist(), x.tolist()  # set-up
        for step in range(30):
            loss = layer(x).sum()
            loss.item(), loss.item()  # twice
            loss.backward()
            optimizer.step()
            loss.item()  # after the step
            if step % 10 == 9:
                loss.item()  # rare
        x.tolist()  # at the end
    found = {one.location: (one.phase, one.per_step, one.count) for one in report.findings}
    assert found == {
        marked("set-up"): ("set-up", None, 2),
        marked("twice"): ("training", 2, 60),
        marked("after the step"): ("training", 1, 30),
        marked("rare"): ("training", 0.1, 3),
        marked("at the end"): ("after training", None, 1),
    }
    fixes = {one.location: one.fix for one in report.findings}
    assert "once an epoch" in fixes[marked("twice")]
    assert "needs no change" in fixes[marked("rare")]
    assert "needs no change" in fixes[marked("at the end")]
    assert report.steps == 30 and "2 per step" in str(report)
    assert f"In set-up, which needs no change: 2 waits, at {marked('set-up')}" in " ".join(
        str(report).split()
    )


@pytest.mark.skipif(not HAS_CARD, reason="saving CPU tensors copies nothing")
def test_saving_is_one_line_apart():
    model = nn.Sequential(*[nn.Linear(2, 2) for _ in range(5)]).to(DEVICE)
    with audit() as report:
        torch.save(model.state_dict(), io.BytesIO())
    assert (only(report, "host-sync").phase, only(report, "host-sync").count) == ("saving", 10)
    assert "SLOW" not in str(report) and "In saving, which needs no change: 10" in str(report)


def test_changing_sizes_are_one_finding_for_a_model():
    layers = [(pyg.SAGEConv(4, 4), "x, edge_index -> x") for _ in range(3)]
    finding = only(
        train(Around(pyg.Sequential("x, edge_index", layers)), range(10, 22)), "recompile"
    )
    assert "PaddedLoader" in finding.fix and finding.per_step == 1


def test_the_advice_on_padding_suits_dense_batches_and_a_program_that_pads():
    graphs = [Data(*graph(size)).cpu() for size in range(5, 60, 4)]
    layer = nn.Linear(4, 2).to(DEVICE)
    with audit() as report:
        for batch in DataLoader(graphs):
            batch = batch.to(DEVICE)
            layer(to_dense_batch(batch.x, batch.batch)[0]).sum().backward()
    assert "dense=True" in only(report, "recompile").fix

    loader = gdl_kit.nn.PaddedLoader(DataLoader(graphs))
    with audit() as report:
        for batch in loader:
            batch = batch.to(DEVICE)
            layer(batch.x[batch.node_mask]).sum().backward()
    assert "padded already" in only(report, "recompile").fix


@pytest.mark.parametrize(
    ("layer", "id", "advised", "not_advised"),
    [
        (pyg.GCNConv(4, 4), "cpu-fallback", "convert(model)", "gather"),
        (pyg.GATConv(4, 4), "host-sync", "convert(model)", "cached"),
        (pyg.GATv2Conv(4, 4), "host-sync", "convert(model)", "cached"),
        (pyg.TransformerConv(4, 4), "cpu-fallback", "convert(model)", "gather"),
        (pyg.FeaStConv(4, 4), "cpu-fallback", "release 1.22 or later", "convert"),
        (pyg.FeaStConv(4, 4), "host-sync", "add_self_loops=False", "convert"),
        (pyg.SGConv(4, 4), "host-sync", "cached=True", "convert"),
    ],
)
def test_the_fix_suits_the_layer(layer, id, advised, not_advised):
    (fix,) = {one.fix for one in train(Around(layer), [10]).findings if one.id == id}
    assert advised in fix and not_advised not in fix


@pytest.mark.parametrize(
    ("program", "advised"),
    [
        (lambda x, batch: torch.linalg.eigh(x.t() @ x), "decomposition"),
        (lambda x, batch: pyg.global_mean_pool(x, batch), "`global_mean_pool`, as `size=`"),
        (lambda x, batch: pyg.SumAggregation()(x, batch), "`dim_size=` when you call"),
        (lambda x, batch: gdl_kit.ops.scatter_sum(x, batch, 0), "`dim_size=` to `scatter_sum`"),
        (lambda x, batch: to_dense_batch(x, batch, batch_size=2), "`max_num_nodes=`"),
        (lambda x, batch: batch.repeat_interleave(batch), "`output_size=`"),
    ],
)
def test_the_fix_suits_the_call(program, advised):
    x, batch = graph(6)[0], (torch.arange(6) // 3).to(DEVICE)
    with audit() as report:
        program(x, batch)
    assert advised in report.findings[0].fix and "GCN" not in str(report)


def test_a_dense_loader_does_not_hide_the_waits_of_other_batches():
    gdl_kit.nn.PaddedLoader(DataLoader([Data(*graph(5)).cpu()]), dense=True)
    x, batch = graph(6)[0], (torch.arange(6) // 3).to(DEVICE)
    with audit() as report:
        to_dense_batch(x, batch)
    assert "host-sync" in {finding.id for finding in report.findings}


def test_a_size_that_is_passed_is_not_asked_for():
    x, batch = graph(6)[0], (torch.arange(6) // 3).to(DEVICE)
    with audit() as report:
        to_dense_batch(x, batch, max_num_nodes=3)
    assert "`batch_size=`" in str(report) and "max_num_nodes" not in str(report)


def test_a_cached_layer_is_not_told_to_cache():
    finding = only(train(GCN(cached=True), [10] * 3), "host-sync")
    assert finding.phase == "set-up" and "cached" not in finding.fix


def test_a_second_derivative_is_blamed_on_the_forward_line():
    x, edge_index = graph(5)
    x.requires_grad_()
    with audit() as report:
        energy = x.index_select(0, edge_index[0]).pow(3).sum()  # here
        (forces,) = torch.autograd.grad(energy, x, create_graph=True)
        forces[forces.detach().argmax(0)].square().sum().backward()
        energy = x[x > 0].pow(3).sum()  # mask
        torch.autograd.grad(energy, x, create_graph=True)[0].square().sum().backward()
    assert {one.location for one in report.findings} == {marked(), marked("mask")}
