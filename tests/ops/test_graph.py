"""The prepared graph, against dense matrices, PyG's normalisation and gradcheck."""

import io
import math
import pickle
from pathlib import Path

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close
from torch_geometric import EdgeIndex
from torch_geometric.nn.conv.gcn_conv import gcn_norm

from gdl_kit.ops import Graph
from tests.ops import oracle

pytestmark = pytest.mark.usefixtures("both_paths")

# A duplicate edge, a self-loop, and the isolated node 3.
EDGES = torch.tensor([[0, 0, 1, 2, 2], [1, 1, 2, 2, 0]])
MASK = torch.tensor([True, True, False, True, True])
REDUCTIONS = ["sum", "mean", "max", "min"]


@st.composite
def graphs(draw, square=False):
    """(edge_index, sizes, mask or None, a generator for more)."""
    generator = torch.Generator().manual_seed(draw(st.integers(0, 10**6)))
    sources, count = draw(st.integers(1, 5)), draw(st.integers(0, 12))
    sizes = sources, sources if square else draw(st.integers(1, 5))
    index = torch.stack([torch.randint(size, [count], generator=generator) for size in sizes])
    mask = torch.rand(count, generator=generator) < 0.7 if draw(st.booleans()) else None
    return index, sizes, mask, generator


def live(mask, count):
    return torch.ones(count, dtype=torch.bool) if mask is None else mask


def looped_over(reduce, messages, target, size):
    index = target.view(-1, *[1] * (messages.dim() - 1)).expand_as(messages)
    return oracle.reduce(reduce, messages, index, 0, size)[0].float()


@pytest.mark.parametrize("reduce", REDUCTIONS)
@given(problem=graphs(), heads=st.sampled_from([None, 1, 2]))
def test_aggregate_and_scatter_equal_the_loop(reduce, problem, heads, device):
    index, sizes, mask, generator = problem
    x = torch.randn(sizes[0], 2, 3, generator=generator)
    weight = heads and torch.randn(index.size(1), heads, generator=generator)
    messages = x[index[0]] * (weight[:, :, None] if heads else 1)
    kept = live(mask, index.size(1))
    expected = looped_over(reduce, messages[kept], index[1, kept], sizes[1])
    graph = Graph(index, sizes, edge_mask=mask).to(device)
    got = graph.aggregate(x.to(device), reduce, weight.to(device) if heads else None)
    assert_close(got.cpu(), expected)
    assert_close(graph.scatter(messages.to(device), reduce).cpu(), expected)


@given(problem=graphs())
def test_degrees_gather_softmax_and_reversal(problem, device):
    index, sizes, mask, generator = problem
    kept, graph = live(mask, index.size(1)), Graph(index, sizes, edge_mask=mask).to(device)
    assert_close(graph.in_degree.cpu(), index[1, kept].bincount(minlength=sizes[1]).float())
    assert_close(graph.out_degree, graph.t().in_degree)
    y = torch.randn(sizes[1], 2, generator=generator)
    assert_close(graph.gather(y.to(device), "target").cpu(), y[index[1]] * kept[:, None])
    scores = torch.randn(index.size(1), 2, generator=generator)
    expected = torch.zeros_like(scores)
    for node in range(sizes[1]):
        into = kept & (index[1] == node)
        expected[into] = scores[into].softmax(0)
    assert_close(graph.softmax(scores.to(device)).cpu(), expected)


@given(problem=graphs(square=True), loops=st.booleans(), weighted=st.booleans())
def test_normalisation_equals_pygs(problem, loops, weighted, device):
    index, (size, _), mask, generator = problem
    weight = torch.rand(index.size(1), generator=generator) + 0.1
    kept = live(mask, index.size(1))
    given_weight = weight if weighted else torch.ones_like(weight)
    pairs, values = gcn_norm(index[:, kept], given_weight[kept], size, True, loops)
    expected = torch.zeros(size, size).index_put_((pairs[1], pairs[0]), values, accumulate=True)
    graph = Graph(index, size, weight if weighted else None, mask).to(device)
    got = graph.normalized(loops, fill_value=2.0).aggregate(torch.eye(size, device=device))
    assert_close(got.cpu(), expected)


@pytest.mark.parametrize("reduce", REDUCTIONS)
@pytest.mark.parametrize("heads", [1, 2])
@pytest.mark.parametrize("mask", [None, MASK], ids=["whole", "masked"])
def test_gradcheck_twice(reduce, heads, mask):
    torch.manual_seed(0)
    graph = Graph(EDGES, (4, 3), edge_mask=mask)
    x = torch.randn(4, 2, 3, dtype=torch.float64, requires_grad=True)
    weight = torch.randn(5, heads, dtype=torch.float64, requires_grad=True)

    def function(x, weight):
        return graph.aggregate(x, reduce, weight)

    assert torch.autograd.gradcheck(function, (x, weight), check_forward_ad=True)
    assert torch.autograd.gradgradcheck(function, (x, weight), fast_mode=True)


def test_gradcheck_through_attention_and_normalisation():
    torch.manual_seed(0)
    shapes = [(4, 2, 3), (4, 2), (4, 2), (9, 2), (5,)]
    inputs = [torch.rand(shape, dtype=torch.float64, requires_grad=True) for shape in shapes]
    graph = Graph(EDGES, 4)

    def function(x, source, target, edge, weight):
        attended, _ = graph.with_self_loops().attention(x, source - 0.5, target - 0.5, edge)
        return graph.with_weights(weight).normalized().aggregate(attended)

    assert torch.autograd.gradcheck(function, inputs)
    assert torch.autograd.gradgradcheck(function, inputs, fast_mode=True)


@pytest.mark.parametrize("reduce", REDUCTIONS)
def test_the_devices_gradients_are_the_cpus(reduce, device):
    def gradients(device):
        torch.manual_seed(0)
        x, weight = (torch.rand(n).to(device).requires_grad_() for n in [(4, 3), (5,)])
        result = Graph(EDGES, 4).to(device).with_weights(weight).normalized().aggregate(x, reduce)
        return [grad.cpu() for grad in torch.autograd.grad(result.square().sum(), [x, weight])]

    assert_close(gradients(device), gradients("cpu"))


@pytest.mark.parametrize("reduce", REDUCTIONS)
def test_no_edges_by_features_tensor_is_kept(reduce):
    graph = Graph(torch.randint(10, (2, 200)), 10)
    x, weight = torch.rand(10, 8, requires_grad=True), torch.rand(200, requires_grad=True)
    kept = []
    with torch.autograd.graph.saved_tensors_hooks(
        lambda t: kept.append(t.numel()) or t, lambda t: t
    ):
        graph.aggregate(x, reduce, weight)
    assert 0 < max(kept) <= 2 * 200


def test_bfloat16_is_summed_in_float32_under_autocast(device):
    star = Graph(torch.tensor([[0] * 1000, [1] * 1000]), 2).to(device)
    x = torch.ones(2, 4, dtype=torch.bfloat16, device=device, requires_grad=True)
    with torch.autocast(device.type, dtype=torch.bfloat16):
        total = star.aggregate(x, "sum", torch.ones(1000, device=device))
        assert star.aggregate(x, "mean")[1].tolist() == [1] * 4
    total.sum().backward()
    assert total.dtype == torch.bfloat16
    assert total[1].tolist() == x.grad[0].tolist() == [1000] * 4


def test_nan_and_infinity_reach_only_their_neighbours(device):
    x = torch.tensor([[math.inf] * 4, [math.nan] * 4, [1.0] * 4, [math.nan] * 4], device=device)
    graph = Graph(EDGES, 4, edge_mask=MASK).to(device)
    assert graph.aggregate(x)[:, 0].tolist() == [1, math.inf, 1, 0]
    assert graph.aggregate(x, "max")[:, 0].tolist() == [1, math.inf, 1, 0]


@pytest.mark.parametrize("nodes", [0, 3])
@pytest.mark.parametrize("reduce", REDUCTIONS)
def test_no_edges(nodes, reduce, device):
    graph = Graph(EDGES[:, :0], nodes).to(device)
    x = torch.ones(nodes, 2, device=device)
    assert_close(graph.aggregate(x, reduce), x * 0)
    assert_close(graph.normalized().aggregate(x, reduce), x)


def test_derived_graphs_are_made_once_and_can_train_after_inference():
    graph, x = Graph(EDGES, 4), torch.ones(4, 4, requires_grad=True)
    with torch.inference_mode():
        made = graph.normalized()
        made.aggregate(x, "mean")
    assert graph.normalized() is made and graph.to("cpu") is graph
    made.aggregate(x, "mean").sum().backward()
    assert x.grad[3].tolist() == [1] * 4


def test_inputs_as_people_have_them():
    x = torch.arange(3.0)
    for graph in (Graph(EDGES.int()), Graph(EdgeIndex(EDGES)), Graph(EDGES.t().contiguous().t())):
        assert pickle.loads(pickle.dumps(graph)).aggregate(x).tolist() == [2, 0, 3]
    assert repr(graph.normalized()) == "Graph(num_nodes=3, num_edges=8, weighted, masked)"
    torch.save(graph, file := io.BytesIO())
    assert torch.load(io.BytesIO(file.getvalue())).num_edges == 5


def test_a_graph_saved_in_format_1_opens():
    graph = torch.load(Path(__file__).with_name("recorded") / "graph_v1.pt", weights_only=True)
    assert graph.aggregate(torch.ones(3)).tolist() == [0, 2.5]


def test_compiles_whole_and_serves_other_graphs_of_the_same_shape(device):
    def layer(x, graph):
        attended, _ = graph.with_self_loops().attention(x[:, None], x[:, :1], x[:, 1:2])
        return graph.aggregate(graph.normalized().aggregate(attended[:, 0]), "max")

    torch.compiler.reset()
    backend = "hpu_backend" if device.type == "hpu" else "aot_eager"
    compiled = torch.compile(layer, fullgraph=True, backend=backend)
    for round in range(2):
        x = torch.randn(6, 3, device=device, requires_grad=True)
        graph = Graph(torch.randint(6, (2, 9)), 6).to(device)
        with torch._dynamo.config.patch(error_on_recompile=round > 0):
            results = compiled(x, graph), layer(x, graph)
        assert_close(*results)
        assert_close(*(torch.autograd.grad(result.sum(), x) for result in results))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: Graph(EDGES.t()), ValueError, r"\[2, E\], got .*\[5, 2\]"),
        (lambda: Graph(EDGES.float()), TypeError, "int64, got torch.float32"),
        (lambda: Graph(EDGES, 2), IndexError, r"source.*\[0, 2\), got 2"),
        (lambda: Graph(-EDGES, 3), IndexError, "got -1 at position 2"),
        (lambda: Graph(EDGES, (3, 2)), IndexError, r"target.*\[0, 2\), got 2"),
        (lambda: Graph(EDGES, 3, torch.ones(4)), ValueError, r"edge_weight with 5 rows.*\[4\]"),
        (lambda: Graph(EDGES, 3, None, MASK.long()), TypeError, "torch.bool, got torch.int64"),
        (lambda: Graph(EDGES, (3, 4)).normalized(), ValueError, "3 sources and 4 targets"),
        (lambda: Graph(EDGES).aggregate(torch.ones(4)), ValueError, r"x with 3 rows.*\[4\]"),
        (lambda: Graph(EDGES).aggregate(torch.ones(3, device="meta")), ValueError, "graph.to"),
        (lambda: Graph(EDGES).aggregate(torch.ones(3), "std"), ValueError, "got 'std'"),
        (
            lambda: Graph(EDGES).aggregate(torch.ones(3, 4), "sum", torch.ones(5, 2)),
            ValueError,
            r"got \[5, 2\] for x \[3, 4\]",
        ),
    ],
)
def test_message(call, error, message):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.parametrize("reduce", ["sum", "mean"])
def test_inference_on_a_block_equals_training(reduce):
    generator = torch.Generator().manual_seed(0)
    edge_index = torch.stack([torch.randint(n, (50,), generator=generator) for n in (30, 9)])
    x = torch.randn(7, 30, generator=generator).t()
    expected = Graph(edge_index, (30, 10)).aggregate(x, reduce)
    with torch.no_grad():
        torch.testing.assert_close(Graph(edge_index, (30, 10)).aggregate(x, reduce), expected)


def test_a_kept_graph_follows_its_weights():
    edge_index, x = torch.tensor([[2, 0, 1], [1, 1, 0]]), torch.tensor([[1.0], [2.0], [4.0]])
    graph = Graph(edge_index, 3, weight := torch.tensor([1.0, 10.0, 100.0]))
    for _ in range(3):
        assert graph.aggregate(x).flatten().tolist() == [200, 14, 0]
    weight *= 2
    assert graph.aggregate(x).flatten().tolist() == [400, 28, 0]
