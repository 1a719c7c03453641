import math
import multiprocessing
import tracemalloc
from collections import Counter

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from gdl_kit import ops
from gdl_kit.ops._points import forest


def slow_pairs(x, y, batch_x, batch_y, cap, r=math.inf, skip=False):
    squared = (y.double()[:, None] - x.double()).square().sum(2).tolist()
    batch_x, pairs = batch_x.tolist(), []
    for query, cloud in enumerate(batch_y.tolist()):
        ranked = sorted(
            (distance, point)
            for point, distance in enumerate(squared[query])
            if batch_x[point] == cloud and distance < r * r and not (skip and point == query)
        )
        pairs += [[query, point] for _, point in ranked[:cap]]
    return pairs


def slow_fps(x, count):
    picks, distances = [0], torch.full([len(x)], math.inf)
    while len(picks) < count:
        distances = distances.minimum((x - x[picks[-1]]).square().sum(1))
        picks.append(int(distances.argmax()))
    return picks


def lattice(count, width, side=5):
    """Whole coordinates: exact distances, with many ties and duplicates."""
    return torch.randint(side, (count, width)).float()


@settings(max_examples=60)
@given(
    seed=st.integers(0, 999),
    count=st.sampled_from([0, 1, 2, 33, 150, 600]),
    width=st.sampled_from([1, 2, 3, 5, 14]),
    clouds=st.sampled_from([1, 3, 60]),
    cap=st.sampled_from([0, 1, 2, 7, 40, 10**12]),
    r=st.sampled_from([0, 1, 2.5, 7, math.inf]),
)
def test_searches_equal_a_full_sort(seed, count, width, clouds, cap, r):
    torch.manual_seed(seed)
    x, y = lattice(count, width), lattice(20, width)
    bx, by = (torch.randint(clouds, [n]).sort().values * 10**11 for n in (count, 20))
    assert ops.knn(x, y, cap, bx, by).t().tolist() == slow_pairs(x, y, bx, by, cap)
    assert ops.radius(x, y, r, bx, by, cap).t().tolist() == slow_pairs(x, y, bx, by, cap, r)
    x, bx, loop = x[:150], bx[:150], seed % 2 == 0
    edges = ops.knn_graph(x, cap, bx, loop)
    assert edges.flip(0).t().tolist() == slow_pairs(x, x, bx, bx, cap, skip=not loop)
    edges = ops.radius_graph(x, r, bx, loop, cap, "target_to_source")
    assert edges.t().tolist() == slow_pairs(x, x, bx, bx, cap, r, not loop)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "int64"])
def test_types_and_device(dtype, device):
    x = torch.tensor([0, 300, 900]).to(getattr(torch, dtype)).to(device)  # squares overflow half
    results = [
        (ops.knn_graph(x, 1), [[1, 0, 1], [0, 1, 2]]),
        (ops.radius_graph(x, 400), [[1, 0], [0, 1]]),
        (ops.nearest(x, x[1:]), [0, 0, 1]),
        (ops.fps(x, random_start=False), [0, 2]),
        (ops.grid_cluster(x, torch.tensor([400])), [0, 0, 2]),
        (ops.graclus_cluster(x[:0].long(), x[:0].long(), x[:0], 2), [0, 1]),
    ]
    for result, expected in results:
        assert (result.tolist(), result.dtype, result.device) == (expected, torch.int64, x.device)


@pytest.mark.parametrize("scale, shift", [(1e-30, 0), (1e30, 0), (1, 1e6)])
def test_scale_and_offset_do_not_matter(scale, shift):
    x = (torch.tensor([0.0, 1.0, 3.0]) * scale + shift)[:, None].expand(3, 40)
    assert ops.knn_graph(x.requires_grad_(), 1).tolist() == [[1, 0, 1], [0, 1, 2]]


def test_cosine_ranks_by_angle():
    torch.manual_seed(0)
    x, y = torch.randn(300, 16).double() * torch.rand(300, 1), torch.randn(20, 16).double()
    x[7] = 0
    similarity = torch.cosine_similarity(y[:, None], x, dim=2)
    found = ops.knn(x, y, 300, cosine=True)[1].view(20, 300)
    assert torch.equal(found, similarity.argsort(dim=1, descending=True))
    rays = torch.tensor([[1.0, 0.0], [0.9, 0.5], [50.0, 1.0]])
    assert ops.knn_graph(rays, 1, cosine=True)[0].tolist() == [2, 2, 0]


def test_identical_points_keep_the_cap():
    edges = ops.knn_graph(torch.ones(50_000, 3), 2)
    assert edges[0].view(-1, 2).tolist() == [[1, 2], [0, 2]] + [[0, 1]] * 49_998


def test_memory_follows_the_result():
    x = torch.rand(30_000, 3)
    ops.knn_graph(x[:5], 1)
    tracemalloc.start()
    dense = ops.radius_graph(x, 10.0, max_num_neighbors=8)
    uncapped = ops.radius_graph(x, 0.02, max_num_neighbors=10**9)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert torch.equal(dense, ops.knn_graph(x, 8)) and uncapped.size(1) > 10_000
    assert dense.nbytes < peak < 4 * dense.nbytes + torch.get_num_threads() * 10e6


def test_threads_and_blocks_do_not_change_results(monkeypatch):
    x, batch = torch.rand(3000, 3), torch.arange(3000) // 400
    results = []
    for threads, block in [(1, 1 << 20), (3, 50)]:
        monkeypatch.setattr(torch, "get_num_threads", lambda threads=threads: threads)
        monkeypatch.setattr(forest, "_BLOCK", block)
        results.append([ops.radius_graph(x, 0.2, batch), ops.fps(x, batch, random_start=False)])
    torch.testing.assert_close(*results)


@pytest.mark.parametrize("width, side", [(2, 12), (3, 100), (20, 4)])
def test_fps_equals_the_plain_algorithm(width, side):
    torch.manual_seed(0)
    x, batch = lattice(700, width, side), torch.tensor([1] * 600 + [4] * 100)
    expected = slow_fps(x[:600], 300) + [600 + pick for pick in slow_fps(x[600:], 50)]
    assert ops.fps(x, batch, random_start=False).tolist() == expected
    assert ops.fps(x, ptr=[0, 0, 600, 700], random_start=False).tolist() == expected
    ratios = torch.tensor([1, 0.5, 1, 1, 0.01])
    assert ops.fps(x, batch, ratios, False).tolist() == expected[:301]


def test_fps_starts_anywhere_equally_often():
    torch.manual_seed(0)
    starts = ops.fps(torch.rand(16_000, 2), torch.arange(16_000) // 4, 0.25)
    assert torch.equal(starts // 4, torch.arange(4000))
    assert ((starts % 4).bincount() - 1000).abs().max() < 120


def test_graclus_is_a_maximal_matching():
    torch.manual_seed(0)
    row, col = torch.randint(200, (2, 300))
    row, col = torch.cat([row, col, row[:9]]), torch.cat([col, row, row[:9]])
    cluster = ops.graclus_cluster(row, col, num_nodes=210)
    edges = set(zip(row.tolist(), col.tolist(), strict=True))
    sizes = cluster.bincount(minlength=210)[cluster]
    assert sizes.max() == 2 and torch.equal(cluster[cluster], cluster)
    assert all(
        low == n or (low < n and (low, n) in edges) for n, low in enumerate(cluster.tolist())
    )
    assert not ((sizes[row] == 1) & (sizes[col] == 1) & (row != col)).any()


@pytest.mark.parametrize("weight, share", [(None, 1 / 2), ([1, 1, 5, 5], 1 / 3)])
def test_graclus_distribution_on_paths(weight, share):
    """On 0-1-2, 0 pairs with 1 if it goes first, or if 1 goes first and chooses it."""
    torch.manual_seed(0)
    offsets = 3 * torch.arange(3000)[:, None]
    row, col = ((torch.tensor(ends) + offsets).flatten() for ends in ([0, 1, 1, 2], [1, 0, 2, 1]))
    cluster = ops.graclus_cluster(row, col, weight and torch.tensor(weight).repeat(3000))
    seen = Counter(map(tuple, (cluster.view(-1, 3) - offsets).tolist()))
    assert set(seen) == {(0, 0, 2), (0, 1, 1)}
    assert seen[0, 0, 2] / 3000 == pytest.approx(share, abs=0.04)


def draw(generator=None):
    ring = torch.arange(200)
    picks = ops.fps(ring.float(), ring // 20, 0.05, generator=generator)
    return torch.cat([picks, ops.graclus_cluster(ring, ring.roll(1), generator=generator)])


def test_random_ops_follow_seed_and_generator():
    torch.manual_seed(1)
    first, second = draw(), draw()
    torch.manual_seed(1)
    assert torch.equal(draw(torch.Generator().manual_seed(1)), first)
    assert torch.equal(draw(), first)
    assert not torch.equal(first[:10], second[:10]) and not torch.equal(first[10:], second[10:])


def draw_in_worker(_):
    return draw()


@pytest.mark.parametrize(
    "method", sorted({"fork", "spawn"} & {*multiprocessing.get_all_start_methods()})
)
def test_loader_workers_draw_differently(method):
    draw()
    first, second = torch.utils.data.DataLoader(
        range(2), num_workers=2, collate_fn=draw_in_worker, multiprocessing_context=method
    )
    assert not torch.equal(first, second)


def test_inside_a_compiled_function():
    def spread(x):
        source, target = ops.knn_graph(x * 2, 3)
        return (x[source] - x[target]).sum() + x[ops.fps(x, random_start=False)].sum()

    x = torch.rand(40, 3)
    torch.testing.assert_close(torch.compile(spread, backend="eager")(x), spread(x))


def test_no_points():
    none, ids = torch.empty(0, 3), torch.empty(0, dtype=torch.int64)
    assert ops.knn(torch.rand(4, 3), none, 2).shape == (2, 0)
    assert ops.radius_graph(none, 1.0, ids).shape == (2, 0)
    for result in (
        ops.fps(none, ids),
        ops.nearest(none, none),
        ops.grid_cluster(none, torch.ones(3)),
        ops.graclus_cluster(ids, ids),
    ):
        assert result.shape == (0,) and result.dtype == torch.int64


X, T = torch.arange(8.0).view(4, 2), torch.tensor
NAN = T([[0.0, 1.0], [2.0, math.nan]])
BAD_CALLS = {
    r"x to be finite, got nan at \[1, 1\]": lambda: ops.knn_graph(NAN, 1),
    "y to be finite, got inf": lambda: ops.radius(X, T([[0, math.inf]]), 1),
    "src to be finite": lambda: ops.fps(NAN),
    "pos to be finite": lambda: ops.grid_cluster(NAN, T([1, 1])),
    "x within": lambda: ops.knn_graph(X.double() * 1e200, 1),
    "x to be a tensor, got list": lambda: ops.knn_graph([1.0], 1),
    r"shape \[points, coordinates\], got \[1, 4, 2\]": lambda: ops.knn_graph(X[None], 1),
    "same number of coordinates": lambda: ops.knn(X, X.t(), 1),
    "sorted, got 1 then 0 at position 1": lambda: ops.knn_graph(X, 1, T([0, 1, 0, 1])),
    "batch with 4 entries": lambda: ops.fps(X, T([0, 0])),
    "no negative entry": lambda: ops.radius_graph(X, 1, T([-1, 0, 0, 0])),
    "batch to hold integers": lambda: ops.knn_graph(X, 1, torch.zeros(4)),
    "below batch_size": lambda: ops.knn_graph(X, 1, T([0, 0, 1, 2]), batch_size=2),
    "got only batch_x": lambda: ops.knn(X, X, 1, T([0, 0, 1, 1])),
    "none in cloud 1": lambda: ops.nearest(X, X, T([0, 0, 1, 1]), T([0, 0, 2, 2])),
    "k of 0 or more": lambda: ops.knn_graph(X, -1),
    "k to be an integer": lambda: ops.knn_graph(X, 1.5),
    "r of 0 or more, got nan": lambda: ops.radius_graph(X, math.nan),
    "max_num_neighbors of 0 or more": lambda: ops.radius(X, X, 1, max_num_neighbors=-1),
    "flow to be one of": lambda: ops.knn_graph(X, 1, flow="up"),
    "ratio above 0 and at most 1, got 2": lambda: ops.fps(X, ratio=2),
    "one ratio, or 1": lambda: ops.fps(X, ratio=T([0.5, 0.5])),
    "ptr to run from 0 to 4, got 0 to 9": lambda: ops.fps(X, ptr=[0, 9]),
    "size above 0": lambda: ops.grid_cluster(X, T([1, 0])),
    "start with 2 entries": lambda: ops.grid_cluster(X, T([1, 1]), T([0])),
    "end at or above start": lambda: ops.grid_cluster(X, T([1, 1]), T([5, 5]), T([0, 0])),
    "more voxels than int64": lambda: ops.grid_cluster(X, T([1e-12, 1e-12])),
    "col is out of range.*got 5": lambda: ops.graclus_cluster(T([0]), T([5]), num_nodes=2),
    "row is out of range.*got -1": lambda: ops.graclus_cluster(T([-1]), T([1])),
    "row and col of one length": lambda: ops.graclus_cluster(T([0, 1]), T([1])),
    "weight of shape": lambda: ops.graclus_cluster(T([0]), T([1]), T([1, 2])),
    "weight to be finite": lambda: ops.graclus_cluster(T([0]), T([1]), T([math.nan])),
}


@pytest.mark.parametrize("message", BAD_CALLS)
def test_bad_input(message):
    with pytest.raises((ValueError, TypeError, IndexError), match=message):
        BAD_CALLS[message]()
