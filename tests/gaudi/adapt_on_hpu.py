"""adapt()'s choices, and what it changes in PyG. test_adapt.py runs these in their own process."""

import copy
import gc
import pickle
import weakref

import pytest
import torch
import torch_geometric.nn as pyg
from torch_geometric import EdgeIndex
from torch_geometric.data import Batch, Data, HeteroData
from torch_geometric.loader import DataLoader, LinkNeighborLoader, NeighborLoader, PrefetchLoader
from torch_geometric.nn.conv.gcn_conv import gcn_norm
from torch_geometric.utils import (
    add_remaining_self_loops,
    add_self_loops,
    get_laplacian,
    remove_self_loops,
)

import gdl_kit
from gdl_kit.gaudi import adapt, audit
from gdl_kit.gaudi._adapt.reroutes import REROUTES
from tests.gaudi.adapt_tools import agrees, not_slow_or_fallback, waits

EVERYTHING = [*REROUTES, "self_loops"]
EDGES = torch.tensor([[0, 1, 1, 2, 3, 3, 1], [1, 0, 1, 3, 2, 3, 1]])  # node 1 has two loops


@pytest.fixture(autouse=True)
def adapted():
    torch.manual_seed(0)
    return adapt()


def test_it_says_what_it_did(adapted):
    assert list(adapted.reroutes) == EVERYTHING and not adapted.left_alone
    assert adapted.releases[0] == "1.18" and "torch_scatter" in adapted.stand_ins
    assert "untested on hardware" in str(adapted) and adapt() == adapted


def fallbacks():
    x = torch.randn(50, device="hpu", requires_grad=True)
    with audit() as report:
        x.index_select(0, x.argsort(stable=True)).sum().backward()
    return {one.message: one.fix for one in report.findings if one.id == "cpu-fallback"}


def test_one_reroute_can_be_turned_off_and_on_again():
    assert adapt(skip="sort").left_alone == {"sort": "it was skipped"}
    assert list(fallbacks()) == ["a stable sort runs on the host"]
    assert all("`gdl_kit.gaudi.adapt()` cures this" in fix for fix in fallbacks().values())
    adapt()
    assert not fallbacks()


def test_a_release_gets_only_what_it_needs():
    done = adapt(release="1.24.1")
    assert done.releases == ("1.24",) and "segment_reduce" in done.reroutes
    assert done.left_alone["index_add"] == "this release does not need it"
    assert len(fallbacks()) == 2  # judged for the older releases


def test_a_wrong_name_is_refused_and_changes_nothing():
    with pytest.raises(ValueError, match=r"'srot'; the reroutes are .*sort"):
        adapt(skip=["srot"])
    with pytest.raises(ValueError, match="knows the Gaudi releases"):
        adapt(release="2.0")
    assert not fallbacks()


def test_an_override_of_the_bridge_is_left_alone():
    adapt(skip="batch_norm")
    with torch.library._scoped_library("aten", "IMPL") as bridge:
        bridge.impl("batch_norm", lambda x, *options: x + 1, "AutogradHPU")
        assert "own override" in adapt().left_alone["batch_norm"]
        zeros = torch.zeros(2, 1, device="hpu")
        assert torch.nn.BatchNorm1d(1).to("hpu").eval()(zeros).tolist() == [[1], [1]]


@pytest.mark.parametrize(
    "edit",
    [
        lambda *inputs: remove_self_loops(*inputs),
        lambda *inputs: add_self_loops(*inputs),
        lambda *inputs: add_remaining_self_loops(*inputs),
        lambda edges, weight=None: add_remaining_self_loops(edges, weight, "mean", num_nodes=6),
        lambda edges, weight=None: gcn_norm(edges, weight, improved=True),
        lambda edges, weight=None: gcn_norm(edge_index=edges, edge_weight=weight, num_nodes=5),
        lambda edges, weight=None: get_laplacian(edges, weight, "sym"),
        lambda edges, weight=None: gcn_norm(*add_self_loops(*remove_self_loops(edges, weight))),
    ],
)
def test_an_edit_equals_pygs_and_waits_once(edit):
    def tensors(*inputs):
        return tuple(one for one in edit(*inputs) if one is not None)

    agrees(tensors, EDGES, order=0)
    agrees(tensors, EDGES, torch.rand(7) + 0.5, order=2)
    edges, weight = EDGES.to("hpu"), torch.rand(7, device="hpu")
    assert waits(lambda: (edit(edges), edit(edges, weight))) > 0
    assert waits(lambda: (edit(edges), edit(edges, weight * 2))) == 0


def through_an_old_alias(edges):
    alias = edges.data
    gcn_norm(edges)
    alias[0, 2] = 0


@pytest.mark.parametrize(
    "change",
    [
        lambda edges: edges[0].fill_(2),
        lambda edges: edges.copy_(edges.flip(1)),
        lambda edges: edges.detach().zero_(),
        lambda edges: edges.resize_(2, 3),
        lambda edges: edges.set_(edges + 1),
        lambda edges: torch.add(edges, 1, out=edges),
        lambda edges: edges.data[0].fill_(2),
        lambda edges: setattr(edges, "data", edges + 1),
        through_an_old_alias,
        torch.inference_mode()(lambda edges: edges.add_(1)),
        lambda edges: [result.zero_() for result in gcn_norm(edges)],
    ],
)
def test_a_result_is_never_stale(change):
    edges = EDGES.to("hpu")
    gcn_norm(edges)
    change(edges)
    torch.testing.assert_close([one.cpu() for one in gcn_norm(edges)], gcn_norm(edges.cpu()))


def test_the_number_of_graphs_is_read_once_and_again_after_an_edit():
    x, batch = torch.ones(4, 1, device="hpu"), torch.tensor([0, 0, 1, 1], device="hpu")
    for pool in (pyg.global_add_pool, pyg.SumAggregation()):
        batch[-1] = 1
        assert [waits(lambda pool=pool: pool(x, batch)) for _ in range(2)] == [1, 0]
        batch[-1] = 2
        assert pool(x, batch).tolist() == [[2], [1], [1]]


@pytest.mark.parametrize(
    ("call", "advised"),
    [
        (lambda x, edges: pyg.GATv2Conv(1, 1).to("hpu")(x, edges), "convert(model)"),
        (lambda x, edges: pyg.FeaStConv(1, 1).to("hpu")(x, edges), "add_self_loops=False"),
        (lambda x, edges: pyg.global_mean_pool(x, edges[0, :4]), "`size=`"),
        (lambda x, edges: pyg.MeanAggregation()(x, edges[0, :4]), "`dim_size=`"),
    ],
)
def test_the_wait_that_remains_for_a_new_graph_has_its_own_advice(call, advised):
    with audit() as report:
        call(torch.ones(4, 1, device="hpu"), EDGES.to("hpu"))
    (finding,) = report.findings
    assert "once for each graph" in finding.fix and advised in finding.fix


def test_a_graph_that_inference_mode_made_or_first_saw():
    edges, layer = EDGES.to("hpu"), pyg.GCNConv(2, 2).to("hpu")
    with torch.inference_mode():
        made_here = EDGES.to("hpu")
        gcn_norm(made_here)
        made_here[0] = 0
        assert gcn_norm(made_here)[0].tolist() == gcn_norm(made_here.cpu())[0].tolist()
        layer(torch.ones(4, 2, device="hpu"), edges)
    layer(torch.ones(4, 2, device="hpu"), edges).sum().backward()
    assert layer.lin.weight.grad.abs().sum() > 0


def test_autocast_does_not_leak_into_a_later_call():
    edges = EDGES.to("hpu")
    with gdl_kit.device.autocast("hpu"):
        gcn_norm(edges)
    assert torch.equal(gcn_norm(edges)[1].cpu(), gcn_norm(EDGES)[1])


def test_memory_does_not_grow():
    fixed = EDGES.to("hpu")

    def in_use_after(steps):
        for step in range(steps):
            edges = EDGES.to("hpu")
            gcn_norm(edges, add_self_loops=False), add_self_loops(*remove_self_loops(edges))
            gcn_norm(fixed.add_(0))
            add_self_loops(fixed, fill_value=float(step), num_nodes=4)
        alive = weakref.ref(edges)
        del edges
        assert alive() is None
        return torch.hpu.memory_allocated()

    gc.collect()
    assert in_use_after(2) >= in_use_after(100)


def test_a_chain_of_edits_does_not_keep_every_link():
    first = edges = EDGES.to("hpu")
    in_use = []
    for _ in range(60):
        edges, _ = remove_self_loops(edges)
        in_use.append(torch.hpu.memory_allocated())
    assert in_use[-1] <= max(in_use[:20]) and first is not edges


def test_skipping_self_loops_gives_pygs_own_behaviour():
    adapt(skip="self_loops")
    edges = EDGES.to("hpu")
    assert [waits(lambda: remove_self_loops(edges)) for _ in range(2)] == [1, 1]


@pytest.mark.parametrize("layer", [pyg.GCNConv, pyg.GATv2Conv])
def test_a_compiled_model_has_no_self_loop_edit_in_its_graphs(layer):
    def findings():
        torch.compiler.reset()
        model = gdl_kit.device.compile(layer(2, 2).to("hpu"), "hpu")
        with audit() as report:
            for size in (5, 8, 11):
                edges = torch.randint(size, (2, 3 * size), device="hpu")
                model(torch.randn(size, 2, device="hpu"), edges).sum().backward()
        return report

    assert not_slow_or_fallback(findings()) == []
    adapt(skip=EVERYTHING)
    assert "compile-dynamic-shapes" in dict(not_slow_or_fallback(findings()))


def test_many_edits_do_not_reach_dynamos_limit_on_compilations():
    def edited(edges):
        return gcn_norm(add_self_loops(remove_self_loops(edges)[0], num_nodes=4)[0])[1]

    torch.compiler.reset()
    with torch._dynamo.config.patch(recompile_limit=2, fail_on_recompile_limit_hit=True):
        actual = gdl_kit.device.compile(edited, "hpu")(EDGES.to("hpu"))
    assert torch.equal(actual.cpu(), edited(EDGES))


def test_on_the_cpu_nothing_is_remembered_and_a_compiled_graph_is_not_broken():
    assert gcn_norm(EDGES, add_self_loops=False)[0] is EDGES
    model = torch.compile(lambda e: add_self_loops(e, num_nodes=4), backend="eager", fullgraph=True)
    assert model(EDGES)[0].size(1) == 11


def test_an_adapted_model_and_its_graph_can_be_copied_and_stored():
    layer, edges = pyg.GATv2Conv(2, 2).to("hpu"), EDGES.to("hpu")
    x = torch.randn(4, 2, device="hpu")
    expected = layer(x, edges)
    again = pickle.loads(pickle.dumps((layer, edges, remove_self_loops)))
    assert torch.equal(again[0](x, again[1]), expected) and again[2] is remove_self_loops
    assert torch.equal(copy.deepcopy(layer)(x, copy.deepcopy(edges)), expected)


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("on_card", [["x"], ["x", "edge_index"]])
@pytest.mark.parametrize("loader", [NeighborLoader, LinkNeighborLoader])
def test_a_loader_with_workers_takes_features_on_the_card(loader, on_card):
    graph = Data(x=torch.randn(4, 2), edge_index=EDGES).to("hpu", *on_card)
    batch = next(iter(loader(graph, [-1], num_workers=1, timeout=30)))
    assert torch.equal(batch.x.cpu(), graph.x.cpu()[batch.n_id.cpu()])
    assert batch.x.device.type == "hpu"


def test_graphs_on_the_card_are_batched_on_the_card():
    plain = Data(x=torch.ones(4, 2), edge_index=EDGES)
    typed = HeteroData(user={"x": torch.ones(2, 1)}, item={"x": torch.ones(3, 1)})
    for graph in (plain, typed):
        expected = Batch.from_data_list([graph] * 2, follow_batch=["x"])
        batch = Batch.from_data_list([graph.clone().to("hpu")] * 2, follow_batch=["x"])
        for store, on_cpu in zip(batch.stores, expected.stores, strict=True):
            assert all(value.device.type == "hpu" for value in store.values())
            assert all(value.is_cpu for value in on_cpu.values())
            assert all(torch.equal(store[key].cpu(), on_cpu[key]) for key in on_cpu)


def test_prefetching_moves_the_batch():
    loader = DataLoader([Data(x=torch.ones(4, 2), edge_index=EDGES)] * 2)
    assert [batch.x.device.type for batch in PrefetchLoader(loader, "hpu")] == ["hpu"] * 2
    assert [batch.x.device.type for batch in PrefetchLoader(loader, "cpu")] == ["cpu"] * 2


@pytest.mark.parametrize("reduce", ["sum", "mean", "max"])
def test_the_product_with_an_edge_index_stays_on_the_card(reduce):
    def product(edges, x):
        edges = EdgeIndex(edges, sparse_size=(4, 4), sort_order="row")
        return edges.matmul(x, reduce=reduce)

    inputs = EDGES[:, :6], torch.randn(4, 3)
    agrees(product, *inputs)
    on_card = [one.to("hpu") for one in inputs]
    assert waits(lambda: product(*on_card)) == 0


def test_sparse_tensors_stay_on_the_host():
    matrix = torch.sparse_coo_tensor(EDGES, torch.ones(7), check_invariants=True).to("hpu")
    assert (matrix @ torch.ones(4, 1, device="hpu")).flatten().tolist() == [1, 3, 1, 2]
