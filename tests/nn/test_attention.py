"""The fused attention and its kernels, at every kind of width and against PyG's layers."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import torch_geometric.nn as pyg
from torch.testing import assert_close

from gdl_kit import nn
from gdl_kit.ops import Graph
from gdl_kit.ops._graph import pieces
from gdl_kit.ops._host import sorted_rows

NAMES = ["GATConv", "GATv2Conv", "TransformerConv"]
NODES, EDGES = 41, 300
# Heads narrower than a vector, as wide and wider, with each remainder of the four that run at once.
SHAPES = [(1, 1), (5, 1), (17, 1), (70, 1), (1, 7), (8, 8), (5, 2), (4, 12), (6, 16), (3, 40)]
SHAPES += [(2, 17), (1, 64), (1, 65), (3, 81), (1, 256)]


@pytest.fixture(autouse=True)
def _kernels_and_pieces_at_any_size(monkeypatch):
    monkeypatch.setattr(sorted_rows, "MIN_ELEMENTS", 0)
    monkeypatch.setattr(sorted_rows, "_ELEMENTS_PER_THREAD", 1)
    monkeypatch.setattr(pieces, "HOST_ELEMENTS", 200)


def edges(nodes=NODES, count=EDGES):
    """The last node has no edge, and some others have self-loops or duplicates."""
    return torch.randint(nodes - 1, (2, count), generator=torch.Generator().manual_seed(0))


def outcome(library, name, *arguments, graph=None, **options):
    torch.manual_seed(0)
    layer = getattr(library, name)(5, *arguments, **options)
    inputs = [torch.randn(NODES, 5, requires_grad=True)]
    if "edge_dim" in options:
        inputs.append(torch.randn(EDGES, options["edge_dim"], requires_grad=True))
    result = layer(inputs[0], edges() if graph is None else graph, *inputs[1:])
    leaves = [*inputs, *layer.parameters()]
    return result, torch.autograd.grad(result, leaves, torch.randn(result.shape))


def assert_near(found, expected):
    assert_close(found, expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(("heads", "width"), SHAPES)
@pytest.mark.parametrize("name", NAMES)
def test_any_heads_and_width(name, heads, width):
    assert_near(outcome(nn, name, width, heads), outcome(pyg, name, width, heads))


@pytest.mark.parametrize(("heads", "width"), SHAPES)
def test_a_weighted_sum_of_any_heads_and_width(heads, width):
    index = edges()
    x = torch.randn(NODES, heads, width, requires_grad=True)
    weight = torch.randn(EDGES, heads, requires_grad=True)
    expected = torch.zeros_like(x).index_add(0, index[1], x[index[0]] * weight[..., None])
    results = Graph(index, NODES).aggregate(x, "sum", weight), expected
    upstream = torch.randn_like(x)
    assert_near(*((y, torch.autograd.grad(y, (x, weight), upstream)) for y in results))


@pytest.mark.skipif(sys.platform == "win32", reason="needs mprotect")
@pytest.mark.parametrize("moves", ["masked", "plain"])
def test_the_kernels_of_either_processor_read_nothing_past_a_tensor(moves, tmp_path):
    program = Path(__file__).with_name("guarded_rows_program.py")
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    if moves == "plain":
        environment["NUMBA_CPU_NAME"] = "generic"
    subprocess.run([sys.executable, program, moves], env=environment, check=True)
    assert list(tmp_path.rglob("formulas.unsorted_fold*.nbc"))
    assert list(tmp_path.rglob("products._add*.nbc"))
    assert list(tmp_path.rglob("products._dot*.nbc"))


@pytest.mark.parametrize("name", NAMES[1:])
def test_edge_features_in_pieces(name):
    assert_near(*(outcome(library, name, 3, 2, edge_dim=4) for library in (nn, pyg)))


@pytest.mark.parametrize("name", NAMES[1:])
def test_pieces_skip_masked_edges_and_have_second_derivatives(name, monkeypatch):
    monkeypatch.setattr(pieces, "HOST_ELEMENTS", 12)
    layer = getattr(nn, name)(2, 2, 2, edge_dim=2).double()
    index, mask = edges(6, 14), torch.arange(14) % 3 > 0
    graph = Graph(index, 6, edge_mask=mask)
    x, attr = (torch.randn(n, 2, dtype=torch.float64, requires_grad=True) for n in (6, 14))
    assert_close(layer(x, graph, attr), layer(x, index[:, mask], attr[mask]))
    assert torch.autograd.gradcheck(lambda x, attr: layer(x, graph, attr), (x, attr))
    assert torch.autograd.gradgradcheck(lambda x, attr: layer(x, graph, attr), (x, attr))


@pytest.mark.parametrize("name", NAMES)
def test_masked_edges_are_left_out(name):
    mask = torch.arange(EDGES) % 3 > 0
    found = outcome(nn, name, 3, 2, graph=Graph(edges(), NODES, edge_mask=mask))
    assert_near(found, outcome(pyg, name, 3, 2, graph=edges()[:, mask]))


@pytest.mark.parametrize("edge_dim", [None, 2])
@pytest.mark.parametrize("name", NAMES[1:])
def test_no_edges_x_features_tensor_is_kept(name, edge_dim):
    def largest_kept(library):
        layer, sizes = getattr(library, name)(5, 16, 2, edge_dim=edge_dim), []
        more = [torch.randn(EDGES, edge_dim)] if edge_dim else []
        with torch.autograd.graph.saved_tensors_hooks(lambda t: sizes.append(t.numel()), id):
            layer(torch.randn(NODES, 5), edges(), *more)
        return max(sizes)

    assert largest_kept(nn) <= NODES * 32 < EDGES * 16 < largest_kept(pyg)


@pytest.mark.parametrize("name", NAMES)
def test_dropout_has_first_and_second_derivatives(name):
    torch.manual_seed(0)
    layer = getattr(nn, name)(2, 2, 2, dropout=0.4).double()
    graph, x = Graph(edges(6, 14), 6), torch.randn(6, 2, dtype=torch.float64, requires_grad=True)

    def with_one_mask(x):
        torch.manual_seed(1)
        return layer(x, graph)

    assert torch.autograd.gradcheck(with_one_mask, x)
    assert torch.autograd.gradgradcheck(with_one_mask, x)
    # The gradient that can be differentiated is computed another way, and must use the same mask.
    both = [
        torch.autograd.grad(with_one_mask(x).square().sum(), x, create_graph=again)
        for again in (False, True)
    ]
    assert_close(*both)


def test_dropout_drops_its_share_and_keeps_the_mean():
    ring = torch.arange(20_000).expand(2, -1)
    ones = torch.ones(20_000, 2, 2)
    graph, scores = Graph(ring), ones[..., 0]
    out, _ = graph.attention(ones, scores, scores, dropout=0.6, return_weights=False)
    assert (out == 0).float().mean() == pytest.approx(0.6, abs=0.01)
    assert out.mean() == pytest.approx(1, abs=0.03)
    assert not graph.attention(ones, scores, scores, dropout=1, return_weights=False)[0].any()


@pytest.mark.parametrize("name", NAMES)
def test_huge_and_missing_values_spread_as_in_pyg(name):
    x = torch.randn(NODES, 5, generator=torch.Generator().manual_seed(0)) * 30
    x[3, 0] = torch.nan

    def result(library):
        torch.manual_seed(0)
        return getattr(library, name)(5, 7, 3)(x, edges())

    assert 0 < result(nn).isnan().float().mean() < 0.5
    assert_close(result(nn), result(pyg), equal_nan=True, rtol=1e-3, atol=1e-2)


@pytest.mark.parametrize("name", NAMES)
def test_the_number_of_threads_changes_nothing(name, monkeypatch):
    results = []
    for threads in (1, 3):
        monkeypatch.setattr(torch, "get_num_threads", lambda threads=threads: threads)
        results.append(outcome(nn, name, 12, 4))
    assert_close(*results, rtol=0, atol=0)


def test_a_hook_on_the_edge_projection_runs_once():
    layer, calls = nn.TransformerConv(5, 3, edge_dim=2), []
    layer.lin_edge.register_forward_hook(lambda _, inputs, result: calls.append(len(result)))
    layer(torch.randn(NODES, 5), edges(), torch.randn(EDGES, 2)).sum().backward()
    assert calls == [EDGES]


def test_convert_swaps_both_layers():
    model = torch.nn.ModuleList([pyg.GATv2Conv(5, 4, 2), pyg.TransformerConv(8, 3)])
    x = torch.randn(NODES, 5)
    expected = model[1](model[0](x, edges()), edges())
    assert list(nn.convert(model).swapped.values()) == ["GATv2Conv", "TransformerConv"]
    graph = Graph(edges(), NODES)
    assert_near(model[1](model[0](x, graph), graph), expected)


def test_transformer_adds_raw_edge_features_as_pyg_does():
    def result(library):
        torch.manual_seed(0)
        layer = library.TransformerConv(5, 3, 2)
        return layer(torch.randn(NODES, 5), edges(), torch.randn(EDGES, 2, 3))

    assert_near(result(nn), result(pyg))


def test_mistakes_are_named():
    x, graph = torch.randn(NODES, 5), Graph(edges(), NODES)
    with pytest.raises(ValueError, match="built without edge_dim"):
        nn.GATv2Conv(5, 3)(x, graph, torch.ones(EDGES, 2))
    with pytest.raises(ValueError, match="expected edge_attr, since the layer has edge_dim=2"):
        nn.TransformerConv(5, 3, edge_dim=2)(x, graph)
    with pytest.raises(ValueError, match="expected edge_attr with 300 rows"):
        nn.TransformerConv(5, 3, edge_dim=2)(x, graph, torch.ones(7, 2))
    with pytest.raises(ValueError, match="needs the targets' features"):
        nn.GATv2Conv(5, 3)((x, None), graph)
    with pytest.raises(ValueError, match="dropout between 0 and 1"):
        nn.GATv2Conv(5, 3, dropout=1.5)(x, graph)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("SAGEConv", {}),
        ("GATConv", {"add_self_loops": False}),
        ("TransformerConv", {}),
        ("TransformerConv", {"edge_dim": 2}),
    ],
)
def test_a_mask_that_is_redrawn_before_the_backward_pass_changes_nothing(name, options):
    def gradient(redraw):
        torch.manual_seed(0)
        mask, x = torch.rand(EDGES) < 0.5, torch.randn(NODES, 5, requires_grad=True)
        more = [torch.randn(EDGES, 2)] if "edge_dim" in options else []
        out = getattr(nn, name)(5, 7, **options)(x, Graph(edges(), NODES, edge_mask=mask), *more)
        if redraw:
            mask.logical_not_()
        return torch.autograd.grad(out.square().sum(), x)

    assert_close(gradient(redraw=True), gradient(redraw=False))
