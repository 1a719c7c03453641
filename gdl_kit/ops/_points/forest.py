"""The k-d trees of a batch of clouds, and the one search behind knn, radius and nearest."""

import math

import numpy as np

from gdl_kit.ops._host.threads import in_parallel

_BLOCK = 1 << 20  # neighbours found between two allocations


class Forest:
    """One tree for each cloud that has points, so gaps in `batch` cost nothing."""

    def __init__(self, points: np.ndarray, batch: np.ndarray) -> None:
        from gdl_kit.ops._host.kernels.kd_tree import build

        self.points = points
        self.ptr = np.append(np.flatnonzero(np.diff(batch, prepend=-1)), len(batch))
        self.clouds = batch[self.ptr[:-1]]
        # In more dimensions, bounding boxes exclude fewer points, so larger leaves are faster.
        width = points.shape[1]
        leaf_size = 32 if width <= 4 else 128 if width <= 12 else 256
        nodes, boxes, self.order, columns = build(points, self.ptr, leaf_size)
        self.trees = (nodes, boxes, self.order, columns, leaf_size)

    def pairs(
        self,
        queries: np.ndarray,
        batch: np.ndarray,
        cap: int,
        radius: float = math.inf,
        skip_same_index: bool = False,
        query_row: int = 0,
    ) -> np.ndarray:
        """Pairs each query with its `cap` nearest points that are closer than `radius`.

        The result is `[2, pairs]`, sorted by query, with the queries in row `query_row`.
        """
        from gdl_kit.ops._host.kernels.point_search import search, write_pairs

        cap = min(cap, int(np.diff(self.ptr).max()))
        roots = np.searchsorted(self.clouds, batch).clip(max=len(self.clouds) - 1)
        roots[self.clouds[roots] != batch] = -1
        # In the tree's order, consecutive queries read the same leaves, which stay in the cache.
        turns = self.order if queries is self.points else np.arange(len(queries))
        with np.errstate(over="ignore"):
            limits = (cap, self.points.dtype.type(radius * radius), skip_same_index)
        counts = np.empty(len(queries), np.int64)
        blocks = []

        def answer(start: int, stop: int) -> None:
            while start < stop:
                rest = turns[start:stop]
                found = np.empty(min(len(rest) * cap, _BLOCK + 2 * cap), np.int64)
                done, filled = search(*self.trees, queries, roots, rest, *limits, counts, found)
                blocks.append((rest[:done], found[:filled]))
                start += done

        in_parallel(answer, len(queries), grain=256)
        ptr = np.concatenate([[0], np.cumsum(counts)])
        pairs = np.empty((2, ptr[-1]), np.int64)
        while blocks:
            write_pairs(*blocks.pop(), ptr, pairs[query_row], pairs[1 - query_row])
        return pairs
