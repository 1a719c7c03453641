"""Neighbour search. Neighbours are ranked by distance, then by index, and a cap keeps the first."""

import math

import numpy as np
from torch import Tensor

from gdl_kit.ops import _checks
from gdl_kit.ops._host.arrays import to_tensor, untraced
from gdl_kit.ops._points.forest import Forest
from gdl_kit.ops._points.inputs import as_batch, as_points

_ROW_OF_CENTRES = {"target_to_source": 0, "source_to_target": 1}


def knn(
    x: Tensor,
    y: Tensor,
    k: int,
    batch_x: Tensor | None = None,
    batch_y: Tensor | None = None,
    cosine: bool = False,
    num_workers: int = 1,
    batch_size: int | None = None,
) -> Tensor:
    """For each point of `y`, the `k` nearest points of `x` in the same cloud.

    Args:
        x: [N, F] or [N], the points to search.
        y: [M, F] or [M], the queries.
        k: The number of neighbours; all the points of a smaller cloud. Ties go to the lowest index.
        batch_x: [N], sorted: the cloud of each point.
        batch_y: [M], sorted: the cloud of each query.
        cosine: Rank by angle, not by Euclidean distance.
        num_workers: Ignored; the search uses `torch.get_num_threads()` threads.
        batch_size: The number of clouds; only checked.

    Returns:
        [2, pairs]. Row 0 holds indices into `y`, ascending. Row 1 holds indices into `x`, with
        each query's nearest neighbour first.

    >>> knn(torch.tensor([0.0, 1.0, 3.0]), torch.tensor([2.5]), 2).tolist()
    [[0, 0], [2, 1]]
    """
    return _between(x, y, batch_x, batch_y, batch_size, _checks.as_size("k", k), cosine=cosine)


def knn_graph(
    x: Tensor,
    k: int,
    batch: Tensor | None = None,
    loop: bool = False,
    flow: str = "source_to_target",
    cosine: bool = False,
    num_workers: int = 1,
    batch_size: int | None = None,
) -> Tensor:
    """Edges to each point from its `k` nearest, itself among them if `loop`. See `knn`.

    `flow="target_to_source"` swaps the two rows.

    >>> knn_graph(torch.tensor([0.0, 1.0, 3.0]), 1).tolist()
    [[1, 0, 1], [0, 1, 2]]
    """
    return _within(x, batch, batch_size, _checks.as_size("k", k), loop, flow, cosine=cosine)


def radius(
    x: Tensor,
    y: Tensor,
    r: float,
    batch_x: Tensor | None = None,
    batch_y: Tensor | None = None,
    max_num_neighbors: int = 32,
    num_workers: int = 1,
    batch_size: int | None = None,
    ignore_same_index: bool = False,
) -> Tensor:
    """For each point of `y`, the points of `x` closer than `r`. Arguments and result as in `knn`.

    A point at exactly `r` is left out. Of more than `max_num_neighbors`, the nearest are kept.
    `ignore_same_index` leaves out the pairs (i, i).

    >>> radius(torch.tensor([0.0, 1.0, 3.0]), torch.tensor([1.0]), 2.0).tolist()
    [[0, 0], [1, 0]]
    """
    cap = _checks.as_size("max_num_neighbors", max_num_neighbors)
    return _between(x, y, batch_x, batch_y, batch_size, cap, r, ignore_same_index)


def radius_graph(
    x: Tensor,
    r: float,
    batch: Tensor | None = None,
    loop: bool = False,
    max_num_neighbors: int = 32,
    flow: str = "source_to_target",
    num_workers: int = 1,
    batch_size: int | None = None,
) -> Tensor:
    """Edges to each point from those closer than `r`, itself among them if `loop`. See `radius`.

    >>> radius_graph(torch.tensor([0.0, 1.0, 3.0]), 1.5).tolist()
    [[1, 0], [0, 1]]
    """
    cap = _checks.as_size("max_num_neighbors", max_num_neighbors)
    return _within(x, batch, batch_size, cap, loop, flow, r)


@untraced
def nearest(
    x: Tensor, y: Tensor, batch_x: Tensor | None = None, batch_y: Tensor | None = None
) -> Tensor:
    """For each point of `x`, the index of the nearest point of `y` in the same cloud.

    Unlike in `knn`, `x` holds the queries. Each of their clouds needs a point in `y`.

    >>> nearest(torch.tensor([0.0, 1.0, 3.0]), torch.tensor([4.0, 0.5])).tolist()
    [1, 1, 0]
    """
    queries, points = _as_pair(x, y)
    query_batch = as_batch("batch_x", batch_x, len(queries))
    batch = as_batch("batch_y", batch_y, len(points))
    alone = query_batch[~np.isin(query_batch, batch)]
    if len(alone):
        raise ValueError(f"expected a point of y in each cloud of x, got none in cloud {alone[0]}")
    return to_tensor(_search(points, queries, batch, query_batch, 1)[1], x.device)


@untraced
def _between(
    x: Tensor,
    y: Tensor,
    batch_x: Tensor | None,
    batch_y: Tensor | None,
    batch_size: int | None,
    cap: int,
    r: float = math.inf,
    skip_same_index: bool = False,
    cosine: bool = False,
) -> Tensor:
    points, queries = _as_pair(x, y)
    batch = as_batch("batch_x", batch_x, len(points), batch_size)
    query_batch = as_batch("batch_y", batch_y, len(queries), batch_size)
    if (batch_x is None) != (batch_y is None) and (batch.any() or query_batch.any()):
        given = "batch_y" if batch_x is None else "batch_x"
        raise ValueError(f"expected both batch_x and batch_y for several clouds, got only {given}")
    pairs = _search(points, queries, batch, query_batch, cap, r, skip_same_index, cosine)
    return to_tensor(pairs, x.device)


@untraced
def _within(
    x: Tensor,
    batch: Tensor | None,
    batch_size: int | None,
    cap: int,
    loop: bool,
    flow: str,
    r: float = math.inf,
    cosine: bool = False,
) -> Tensor:
    _checks.check_choice("flow", flow, list(_ROW_OF_CENTRES))
    points = as_points("x", x)
    clouds = as_batch("batch", batch, len(points), batch_size)
    pairs = _search(points, points, clouds, clouds, cap, r, not loop, cosine, _ROW_OF_CENTRES[flow])
    return to_tensor(pairs, x.device)


def _as_pair(x: Tensor, y: Tensor) -> tuple[np.ndarray, np.ndarray]:
    first = as_points("x", x)
    second = first if y is x else as_points("y", y)
    if first.shape[1] != second.shape[1] and len(first) and len(second):
        raise ValueError(
            "expected x and y with the same number of coordinates, "
            f"got shapes {list(x.shape)} and {list(y.shape)}"
        )
    common = np.result_type(first, second)
    return first.astype(common, copy=False), second.astype(common, copy=False)


def _search(
    points: np.ndarray,
    queries: np.ndarray,
    batch: np.ndarray,
    query_batch: np.ndarray,
    cap: int,
    r: float = math.inf,
    skip_same_index: bool = False,
    cosine: bool = False,
    query_row: int = 0,
) -> np.ndarray:
    if not float(r) >= 0:
        raise ValueError(f"expected r of 0 or more, got {r}")
    if not (cap and len(points) and len(queries)):
        return np.empty((2, 0), np.int64)
    if cosine:
        same = queries is points
        points = _directions(points)
        queries = points if same else _directions(queries)
    forest = Forest(points, batch)
    return forest.pairs(queries, query_batch, cap, float(r), bool(skip_same_index), query_row)


def _directions(points: np.ndarray) -> np.ndarray:
    """Unit vectors, whose distances grow with the angle between them.

    A zero vector points along an extra axis, which puts it at right angles to all the others.
    """
    lengths = np.sqrt(np.square(points, dtype=np.float64).sum(1, keepdims=True))
    zero = lengths == 0
    directions = np.empty((len(points), points.shape[1] + 1), points.dtype)
    directions[:, :-1] = points / np.where(zero, 1, lengths)
    directions[:, -1:] = zero
    return directions
