"""The nearest points of each query, up to a number and within a distance.

Points rank by (distance, index). Subtrees are pruned by the same pair, so a heap of identical
points costs no more than a spread-out cloud.
"""

import numpy as np

from gdl_kit.ops._host.kernels import inlined, kernel
from gdl_kit.ops._host.kernels.kd_tree import (
    CHILD,
    END,
    FIRST,
    LOWEST,
    MAX_DEPTH,
    box_distance,
    leaf_distances,
)

_at = np.uint64


@inlined
def _before(distance: float, index: int, other_distance: float, other_index: int) -> bool:
    return (distance < other_distance) | ((distance == other_distance) & (index < other_index))


@inlined
def _replace_top(
    distances: np.ndarray, indices: np.ndarray, size: int, distance: float, index: int
) -> None:
    hole, child = 0, 1
    while child < size:
        left, right = _at(child), _at(min(child + 1, size - 1))
        child += _before(distances[left], indices[left], distances[right], indices[right])
        if not _before(distance, index, distances[_at(child)], indices[_at(child)]):
            break
        distances[_at(hole)], indices[_at(hole)] = distances[_at(child)], indices[_at(child)]
        hole, child = child, 2 * child + 1
    distances[_at(hole)], indices[_at(hole)] = distance, index


@inlined
def _push(
    distances: np.ndarray, indices: np.ndarray, hole: int, distance: float, index: int
) -> None:
    while hole > 0:
        parent = (hole - 1) >> 1
        if _before(distance, index, distances[_at(parent)], indices[_at(parent)]):
            break
        distances[_at(hole)], indices[_at(hole)] = distances[_at(parent)], indices[_at(parent)]
        hole = parent
    distances[_at(hole)], indices[_at(hole)] = distance, index


@kernel
def search(
    nodes: np.ndarray,
    boxes: np.ndarray,
    order: np.ndarray,
    columns: np.ndarray,
    leaf_size: int,
    queries: np.ndarray,
    roots: np.ndarray,
    turns: np.ndarray,
    cap: int,
    squared_radius: float,
    skip_same_index: bool,
    counts: np.ndarray,
    found: np.ndarray,
) -> tuple[int, int]:
    """Answer the queries in `turns` until `found` may overflow. A root of -1 is an empty cloud.

    Returns how many were answered, and how much of `found` they filled.
    """
    distances = np.empty(cap, columns.dtype)
    indices = np.empty(cap, np.int64)
    in_leaf = np.empty(leaf_size, columns.dtype)
    pending = np.empty(MAX_DEPTH, np.int64)
    pending_gap = np.empty(MAX_DEPTH, columns.dtype)
    filled = 0
    for turn in range(len(turns)):
        if filled + cap > len(found):
            return turn, filled
        query = turns[turn]
        skipped = query if skip_same_index else -1
        worst, worst_index = squared_radius, -1
        size = 0
        pending[0], pending_gap[0] = roots[query], 0
        depth = 1 if roots[query] >= 0 else 0
        while depth:
            depth -= 1
            node = _at(pending[depth])
            if not _before(pending_gap[depth], nodes[node, LOWEST], worst, worst_index):
                continue
            near = nodes[node, CHILD]
            if near:
                far = near + 1
                near_gap = box_distance(boxes, near, queries, query)
                far_gap = box_distance(boxes, far, queries, query)
                if _before(far_gap, nodes[far, LOWEST], near_gap, nodes[near, LOWEST]):
                    near, far, near_gap, far_gap = far, near, far_gap, near_gap
                pending[depth], pending_gap[depth] = far, far_gap
                pending[depth + 1], pending_gap[depth + 1] = near, near_gap
                depth += 2
                continue
            first = nodes[node, FIRST]
            members = nodes[node, END] - first
            leaf_distances(columns, first, members, queries, query, in_leaf)
            for offset in range(members):
                distance = in_leaf[offset]
                if distance > worst:
                    continue
                index = order[_at(first + offset)]
                if index == skipped or not _before(distance, index, worst, worst_index):
                    continue
                if size < cap:
                    _push(distances, indices, size, distance, index)
                    size += 1
                else:
                    _replace_top(distances, indices, size, distance, index)
                if size == cap:
                    worst, worst_index = distances[0], indices[0]

        for last in range(size - 1, -1, -1):
            found[filled + last] = indices[0]
            _replace_top(distances, indices, last, distances[last], indices[last])
        counts[query] = size
        filled += size
    return len(turns), filled


@kernel
def write_pairs(
    turns: np.ndarray,
    found: np.ndarray,
    ptr: np.ndarray,
    query_row: np.ndarray,
    point_row: np.ndarray,
) -> None:
    """Move what `search` found to each query's own stretch of the result."""
    read = 0
    for query in turns:
        for place in range(ptr[query], ptr[query + 1]):
            query_row[place], point_row[place] = query, found[read]
            read += 1
