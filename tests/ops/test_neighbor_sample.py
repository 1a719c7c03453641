import itertools
import math
import tracemalloc
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from gdl_kit import ops
from gdl_kit.ops._sampling import relation, subgraphs
from tests.ops.distributions import assert_follows

T = torch.tensor
PATH = {"rowptr": T([0, 1, 2, 2]), "col": T([1, 2]), "seed": T([0]), "num_neighbors": [-1, -1]}
FORK = {"rowptr": T([0, 3, 3, 3]), "col": T([0, 1, 2])}
TIMED = {"disjoint": True, "seed_time": T([5])}
BUYS = ("user", "buys", "item")


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def random_graph(nodes=40, edges=200):
    row = torch.randint(nodes, (edges,)).sort().values
    return torch.searchsorted(row, torch.arange(nodes + 1)), row, torch.randint(nodes, (edges,))


def draws_of_a_hub(degree, count, repeats=12_000, **options):
    """The edge ids of many draws from one node, `[repeats, count]`."""
    col, seed = torch.zeros(degree, dtype=torch.long), torch.zeros(repeats, dtype=torch.long)
    return ops.neighbor_sample(T([0, degree]), col, seed, [count], **options)[3].view(repeats, -1)


def sets(draws):
    return Counter(frozenset(row) for row in draws.tolist())


def test_every_subset_is_equally_likely():
    subsets = map(frozenset, itertools.combinations(range(6), 3))
    assert_follows(sets(draws_of_a_hub(6, 3)), dict.fromkeys(subsets, 1))


@pytest.mark.parametrize(("degree", "count"), [(1100, 30), (1100, 1000)])
def test_a_hub_draws_evenly_and_never_repeats(degree, count):
    draws = draws_of_a_hub(degree, count, repeats=1000)
    assert (draws.sort().values.diff() > 0).all()
    assert_follows(Counter(draws.flatten().tolist()), dict.fromkeys(range(degree), 1))


@pytest.mark.parametrize("weights", [None, [1.0, 0.0, 3.0], [0, 2, 1]])
def test_draws_with_replacement_are_independent(weights):
    weight = None if weights is None else T(weights)
    draws = draws_of_a_hub(3, 4, replace=True, edge_weight=weight)
    share = weights or [1, 1, 1]
    expected = {(a, b): share[a] * share[b] for a in range(3) for b in range(3)}
    assert_follows(Counter(map(tuple, draws[:, 2:].tolist())), expected)


def test_weighted_draws_without_replacement_are_successive():
    weights = [0.0, 1.0, 4.0, 0.0, 2.0, 0.5]
    expected = Counter()
    for a, b in itertools.permutations(range(6), 2):
        expected[frozenset((a, b))] += weights[a] * weights[b] / (sum(weights) - weights[a])
    assert_follows(sets(draws_of_a_hub(6, 2, edge_weight=T(weights))), expected)


@pytest.mark.parametrize("weights", [None, [1.0, 2.0, 3.0, 50.0, 50.0]])
def test_temporal_draws_cover_the_past_and_only_the_past(weights):
    draws = draws_of_a_hub(
        5,
        1,
        edge_time=T([0.5, 1.5, 2.0, 2.5, 3.0]),
        seed_time=torch.full((12_000,), 2),
        disjoint=True,
        edge_weight=None if weights is None else T(weights),
    )
    expected = dict(zip(range(3), weights or [1, 1, 1], strict=False))
    assert_follows(Counter(draws.flatten().tolist()), expected)


@pytest.mark.parametrize("replace", [False, True])
@pytest.mark.parametrize("disjoint", [False, True])
@pytest.mark.parametrize("directed", [False, True])
def test_a_sample_is_a_subgraph(directed, disjoint, replace, device, monkeypatch):
    monkeypatch.setattr(relation, "_SCAN_EDGES", 16)
    rowptr, row, col = random_graph()
    seed, hops = T([5, 9, 5, 30]), [3, 2]
    given = (rowptr.to(device), col.to(device), seed.to(device), hops)
    out = ops.neighbor_sample(*given, replace=replace, directed=directed, disjoint=disjoint)
    assert {tensor.device.type for tensor in out[:4]} == {device.type}
    owners, ends, found, ids = (tensor.cpu() for tensor in out[:4])
    trees, nodes = found.t() if disjoint else (torch.zeros_like(found), found)
    pairs = list(zip(trees.tolist(), nodes.tolist(), strict=True))

    assert nodes[:4].tolist() == seed.tolist()
    assert len(set(pairs)) == len(pairs) - (0 if disjoint else 1)  # one seed is given twice
    assert (sum(out[4]), sum(out[5])) == (len(nodes), len(ids))
    assert torch.equal(nodes[owners], row[ids]) and torch.equal(nodes[ends], col[ids])
    assert torch.equal(trees[owners], trees[ends])
    fan_out = T([*hops, 0]).repeat_interleave(T(out[4]))
    for number, (tree, node) in enumerate(pairs):
        edges, taken = range(rowptr[node], rowptr[node + 1]), ids[owners == number].tolist()
        if not directed:
            assert taken == [edge for edge in edges if (tree, int(col[edge])) in pairs]
        elif replace and edges:
            assert len(taken) == fan_out[number]
        else:
            assert len(set(taken)) == len(taken) == min(fan_out[number], len(edges))


def test_nothing_to_sample():
    none = T([], dtype=torch.long)
    for directed in (True, False):
        out = ops.neighbor_sample(T([0]), none, none, [2], directed=directed, disjoint=True)
        assert out[0].shape == (0,) and out[2].shape == (0, 2)
    out = ops.neighbor_sample(T([0, 0]), none, T([0]), [2], replace=True)
    assert out[2].tolist() == [0] and out[4:] == ([1, 0], [0])


def test_a_type_without_rows_may_have_any_ids():
    graph = ({BUYS: T([0, 3])}, {BUYS: T([2**50, 7, 2**50])})
    _, cols, nodes, *_ = ops.hetero_neighbor_sample(*graph, {"user": T([0])}, {BUYS: [-1]})
    assert nodes["item"].tolist() == [2**50, 7] and cols[BUYS].tolist() == [0, 1, 0]


def test_a_call_neither_reads_nor_copies_the_whole_graph():
    size = 1_000_000
    rowptr, col = torch.arange(size + 1, dtype=torch.int32), torch.ones(size, dtype=torch.int32)
    col[-1] = -1  # a fault that no sample from node 0 meets
    ops.neighbor_sample(rowptr, col, T([0]), [2, 2])
    tracemalloc.start()
    nodes = ops.neighbor_sample(rowptr, col, T([0]), [2, 2])[2]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert nodes.tolist() == [0, 1] and peak < size // 10


def test_threads_do_not_disturb_each_other():
    rowptr, _, col = random_graph(5000, 50_000)

    def sample(number):
        generator = torch.Generator().manual_seed(number)
        out = ops.neighbor_sample(rowptr, col, torch.arange(200), [5, 5], generator=generator)
        return torch.cat(out[:4]).tolist()

    alone = [sample(number) for number in range(40)]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(sample, range(40))) == alone
    assert alone[0] != alone[1]


def test_it_runs_inside_a_compiled_function():
    compiled = torch.compile(lambda: ops.neighbor_sample(**PATH)[2] + 1, backend="eager")
    assert compiled().tolist() == [1, 2, 3]


def test_hgt_draws_by_the_square_of_the_budget():
    # Item 0 gives users 0 and 1 a half each, and item 1 gives user 1 a whole.
    given = ({BUYS: T([0, 2, 3])}, {BUYS: T([0, 1, 1])}, {"item": T([0, 1])})
    quotas = {"user": [1], "item": [1]}
    drawn = Counter(int(subgraphs.hgt_sample(*given, quotas, 1)[0]["user"]) for _ in range(800))
    assert_follows(drawn, {0: 0.5**2, 1: 1.5**2})


def test_hgt_names_the_edges_that_it_draws_from_a_hub():
    users = torch.arange(200)
    nodes, rows, _, ids = subgraphs.hgt_sample(
        {BUYS: T([0, 200])}, {BUYS: users}, {"item": T([0])}, {"user": [40], "item": [0]}, 1
    )
    assert len(nodes["user"]) == 40 and len(ids[BUYS])
    assert torch.equal(nodes["user"][rows[BUYS]], users[ids[BUYS]])


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"seed": T([3])}, IndexError, r"seed is out of range.*\[0, 3\), got 3"),
        ({"seed": T([-1])}, IndexError, "seed is out of range"),
        ({"seed": T([True, False, True])}, TypeError, "integer ids, got torch.bool"),
        ({"seed": T([[0]])}, ValueError, "one dimension"),
        ({"seed": [0]}, TypeError, "to be a tensor"),
        ({"col": T([1, 3])}, IndexError, "col is out of range.*position 1"),
        ({"col": T([1, -1])}, IndexError, "col is out of range"),
        ({"col": T([1])}, ValueError, "to the length of col, 1"),
        ({"rowptr": T([0, 1, 0, 2])}, ValueError, "never to decrease"),
        ({"rowptr": T([0, 1, 99, 2])}, IndexError, "rowptr is out of range"),
        ({"num_neighbors": 5}, TypeError, "list of integers"),
        ({"num_neighbors": [-2]}, ValueError, "0 or more, or -1"),
        ({"num_neighbors": [2**62], "replace": True}, ValueError, "cannot draw"),
        ({"edge_weight": T([1.0])}, ValueError, "edge_weight with 2 entries"),
        ({"edge_weight": T([1.0, -1.0])}, ValueError, "finite and 0 or more"),
        ({"edge_weight": T([math.nan, 1.0])}, ValueError, "finite and 0 or more"),
        ({"edge_weight": T([0, 0]), "num_neighbors": [1], "replace": True}, ValueError, "sum"),
        ({"node_time": T([0, 0, 0])}, ValueError, "needs disjoint"),
        ({"node_time": T([0, 0]), **TIMED}, ValueError, "node_time with 3 entries"),
        ({"node_time": T([0, 0, 0]), "col": T([1, 9]), **TIMED}, IndexError, "col is out"),
        ({"edge_time": T([0, 0]), "disjoint": True}, ValueError, "needs seed_time"),
        ({"edge_time": T([0, 0]), **TIMED, "seed_time": T([1, 2])}, ValueError, "for each seed"),
        ({"edge_time": T([0, 0]), **TIMED, "seed_time": T([math.nan])}, ValueError, "NaN"),
        ({"edge_time": T([0, 0]), "node_time": T([0, 0, 0])}, ValueError, "got both"),
        ({**FORK, "edge_time": T([3, 2, 1]), **TIMED}, ValueError, "sorted by edge_time"),
        ({**FORK, "node_time": T([7, 1, 8]), **TIMED}, ValueError, "sorted by node_time"),
        ({"temporal_strategy": "first"}, ValueError, "one of uniform, last"),
    ],
)
def test_bad_input_is_named_and_spoils_no_later_call(change, error, message):
    with pytest.raises(error, match=message):
        ops.neighbor_sample(**PATH | change)
    assert ops.neighbor_sample(**PATH)[2].tolist() == [0, 1, 2]


def test_heterogeneous_errors_name_the_type():
    seeds = {"user": T([0])}
    with pytest.raises(IndexError, match=r"col of \('user', 'buys', 'item'\) is out of range"):
        ops.hetero_neighbor_sample({BUYS: T([0, 1])}, {BUYS: T([-1])}, seeds, {BUYS: [1]})
    with pytest.raises(ValueError, match=r"num_neighbors_dict to have an entry for \('user'"):
        ops.hetero_neighbor_sample({BUYS: T([0, 1])}, {BUYS: T([0])}, seeds, {})
