"""Point search and sampling against torch_cluster and SciPy, and their growth with size."""

import argparse
import math
import statistics
import time
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from types import ModuleType

import numpy as np
import torch
from scipy.spatial import KDTree
from torch import Tensor

from benchmarks._race import array_megabytes, begin, race, real_extension, report
from gdl_kit import ops
from gdl_kit._internal.patching import replaced
from gdl_kit.ops._points import neighbors

POINTS = 100_000
Work = Callable[[ModuleType], Tensor]


def check_equal(ours: Tensor, theirs: Tensor, points: Tensor) -> None:
    """Equally distant neighbours may differ, so edges are compared by centre and length."""
    if ours.dim() == 1:
        torch.testing.assert_close(ours, theirs)
        return
    torch.testing.assert_close(ours[1], theirs[1])
    totals = []
    for source, target in (ours, theirs):
        lengths = (points[source] - points[target]).norm(dim=1)
        totals.append(torch.zeros(len(points)).scatter_add_(0, target, lengths))
    torch.testing.assert_close(*totals, rtol=1e-5, atol=1e-6)


def against_torch_cluster() -> None:
    torch_cluster = real_extension("torch_cluster", "cpu")
    if torch_cluster is None:
        print("\ntorch_cluster is not installed, so it is left out.")
        return

    def compare(name: str, points: Tensor, work: Work) -> None:
        check_equal(work(ops), work(torch_cluster), points)
        times = race({"kit": partial(work, ops), "peer": partial(work, torch_cluster)}, rounds=3)
        report(name, times["kit"], "torch_cluster", times["peer"])

    cloud, features = torch.rand(POINTS, 3), torch.randn(32 * 1024, 64)
    molecules, scans = torch.arange(POINTS) // 20, torch.arange(32 * 1024) // 1024
    begin("Points")
    name = "knn_graph, k = 16, 100,000 3-D points"
    compare(name, cloud, lambda module: module.knn_graph(cloud, 16))
    threads = torch.get_num_threads()
    torch.set_num_threads(1)  # torch_cluster's search uses no more
    compare(f"{name}, one thread", cloud, lambda module: module.knn_graph(cloud, 16))
    torch.set_num_threads(threads)
    compare(
        "knn_graph, k = 6, 5,000 clouds of 20",
        cloud,
        lambda module: module.knn_graph(cloud, 6, molecules),
    )
    compare(
        "knn_graph, k = 20, 32 clouds of 1,024 in 64-D",
        features,
        lambda module: module.knn_graph(features, 20, scans),
    )
    compare(
        "radius_graph, r = 0.03, 100,000 3-D points",
        cloud,
        lambda module: module.radius_graph(cloud, 0.03, max_num_neighbors=64),
    )
    compare(
        "fps, half of 32 clouds of 1,024",
        cloud,
        lambda module: module.fps(cloud[: len(scans)], scans, 0.5, False),
    )


class SciPyForest:
    """Takes the place of the kit's `Forest`, with one of SciPy's trees for each cloud.

    It does not put equally distant neighbours in order of index, which would cost it more time.
    """

    def __init__(self, points: np.ndarray, batch: np.ndarray) -> None:
        self.points, self.batch = points, batch

    def pairs(
        self,
        queries: np.ndarray,
        batch: np.ndarray,
        cap: int,
        radius: float = math.inf,
        skip_same_index: bool = False,
        query_row: int = 0,
    ) -> np.ndarray:
        found = self.search(queries, batch, cap + 1 if skip_same_index else cap, radius)
        keep = found >= 0
        if skip_same_index:
            keep &= found != np.arange(len(queries))[:, None]
        pairs = np.empty((2, keep.sum()), np.int64)
        pairs[query_row] = np.repeat(np.arange(len(queries)), keep.sum(axis=1))
        pairs[1 - query_row] = found[keep]
        return pairs

    def search(self, queries: np.ndarray, batch: np.ndarray, k: int, radius: float) -> np.ndarray:
        """Each query's `k` nearest points, with -1 where it has fewer."""
        found = np.empty((len(queries), k), np.int64)
        clouds = np.arange(self.batch[-1] + 2)
        point_ranges = pairwise(self.batch.searchsorted(clouds))
        query_ranges = pairwise(batch.searchsorted(clouds))
        for (start, stop), (first, last) in zip(point_ranges, query_ranges, strict=True):
            tree = KDTree(self.points[start:stop], leafsize=32, balanced_tree=False)
            # Like the kit, ask in the tree's order, so that consecutive queries share leaves.
            turns = first + tree.indices if queries is self.points else np.arange(first, last)
            _, nearest = tree.query(queries[turns], k, distance_upper_bound=radius)
            found[turns] = np.where(nearest < tree.n, nearest + start, -1).reshape(-1, k)
        return found


class SciPySingleTree(SciPyForest):
    """Avoids the loop over clouds: an extra coordinate moves them apart within one tree."""

    def search(self, queries: np.ndarray, batch: np.ndarray, k: int, radius: float) -> np.ndarray:
        extent = max(self.points.max(), queries.max()) - min(self.points.min(), queries.min())
        diameter = float(extent) * math.sqrt(queries.shape[1])
        points = np.column_stack([self.points, self.batch * 2 * diameter])
        same = queries is self.points
        queries = points if same else np.column_stack([queries, batch * 2 * diameter])
        one_cloud = SciPyForest(points, np.zeros_like(self.batch))
        return one_cloud.search(queries, np.zeros_like(batch), k, min(radius, 1.5 * diameter))


def search_cases() -> dict[str, Callable[[], Tensor]]:
    cloud, queries = torch.rand(POINTS + 3, 3), torch.rand(30_011, 3)
    scans, scan_batch = torch.rand(32 * 1024, 3), torch.arange(32 * 1024) // 1024
    centres, centre_batch = scans[::4], scan_batch[::4]
    features, embeddings = torch.randn(8 * 1024, 64), torch.randn(10_007, 8)
    atom_batch = torch.repeat_interleave(torch.randint(5, 30, (2_000,)))
    atoms = 8 * torch.rand(len(atom_batch), 3)
    return {
        "knn_graph, k = 16, 100,003 3-D points": partial(ops.knn_graph, cloud, 16),
        "knn_graph, k = 16, 1,009 3-D points": partial(ops.knn_graph, cloud[:1009], 16),
        "knn_graph, k = 20, 32 clouds of 1,024": partial(ops.knn_graph, scans, 20, scan_batch),
        "knn_graph, k = 6, 2,000 clouds of 5 to 29": partial(ops.knn_graph, atoms, 6, atom_batch),
        "knn_graph, k = 10, 10,007 8-D points": partial(ops.knn_graph, embeddings, 10),
        "knn_graph, k = 20, 8 clouds of 1,024 in 64-D": partial(
            ops.knn_graph, features, 20, scan_batch[: len(features)]
        ),
        "knn, k = 1, 30,011 queries in 100,003 3-D points": partial(ops.knn, cloud, queries, 1),
        "knn, k = 3, 32 clouds of 256 with 1,024 queries each": partial(
            ops.knn, centres, scans, 3, centre_batch, scan_batch
        ),
        "radius_graph, r = 0.03, 100,003 3-D points": partial(ops.radius_graph, cloud, 0.03),
        "radius_graph, r = 5, 2,000 clouds of 5 to 29": partial(
            ops.radius_graph, atoms, 5.0, atom_batch
        ),
        "radius, r = 0.2, 32 clouds of 1,024 with 256 queries each": partial(
            ops.radius, scans, centres, 0.2, scan_batch, centre_batch
        ),
    }


def against_scipy(rounds: int = 5) -> None:
    """Runs the public functions on each kind of tree in turn, and compares their CPU time.

    SciPy's time is that of its faster way to handle a batch.
    """
    trees = (neighbors.Forest, SciPyForest, SciPySingleTree)
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    begin("The kit's k-d tree against SciPy's, CPU time")
    for name, work in search_cases().items():
        times: dict[type, list[float]] = {tree: [] for tree in trees}
        expected = work()
        for _ in range(rounds):
            for tree in trees:
                with replaced(neighbors, "Forest", tree):
                    start = time.process_time()
                    result = work()
                    times[tree].append(1000 * (time.process_time() - start))
                # SciPy computes in float64, so it orders a few near ties differently.
                assert result.shape == expected.shape, f"{name}: another number of pairs"
                assert (result != expected).float().mean() < 1e-4, f"{name}: other neighbours"
        ours, *theirs = (statistics.median(times[tree]) for tree in trees)
        report(name, ours, "SciPy", min(theirs))
    torch.set_num_threads(threads)


def growth() -> None:
    clouds = {"small": torch.rand(POINTS, 3), "large": torch.rand(10 * POINTS, 3)}
    works: dict[str, Callable[[Tensor], Tensor]] = {
        "knn_graph, k = 16": lambda x: ops.knn_graph(x, 16),
        "radius_graph, all points in range, cap 32": lambda x: ops.radius_graph(x, 2.0),
        "fps, a quarter": lambda x: ops.fps(x, ratio=0.25),
    }
    print("\nFrom 100,000 to 1,000,000 3-D points (linear growth is 10x)\n")
    print("| Work | ms | ms at 10x | Growth | Peak MB | Peak MB at 10x | Growth |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for name, work in works.items():
        calls = {size: partial(work, cloud) for size, cloud in clouds.items()}
        times, peaks = race(calls, rounds=1).values(), map(array_megabytes, calls.values())
        cells = [f"{a:,.0f} | {b:,.0f} | {b / a:.1f}x" for a, b in (times, peaks)]
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    parts = {"torch_cluster": against_torch_cluster, "scipy": against_scipy, "growth": growth}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts, help="the parts to run")
    for part in parser.parse_args().only:
        torch.manual_seed(0)
        parts[part]()
