"""Exact farthest point sampling, which revisits only the subtrees that a new sample can affect."""

import numpy as np

from gdl_kit.ops._host.kernels import kernel
from gdl_kit.ops._host.kernels.kd_tree import CHILD, END, FIRST, box_distance, leaf_distances


@kernel
def sample(
    start: int,
    stop: int,
    nodes: np.ndarray,
    boxes: np.ndarray,
    order: np.ndarray,
    columns: np.ndarray,
    leaf_size: int,
    points: np.ndarray,
    first_picks: np.ndarray,
    out_ptr: np.ndarray,
    out: np.ndarray,
) -> None:
    """Fill `out` for the clouds from `start` to `stop`."""
    to_samples = np.full(len(points), np.inf, points.dtype)
    reach = np.full(len(nodes), np.inf, points.dtype)  # the largest of a node's `to_samples`
    farthest = np.empty(len(nodes), np.int64)
    visits = np.empty(len(nodes), np.int64)
    in_leaf = np.empty(leaf_size, points.dtype)
    for cloud in range(start, stop):
        pick = first_picks[cloud]
        for slot in range(out_ptr[cloud], out_ptr[cloud + 1]):
            out[slot] = pick
            visits[0] = cloud
            done, queued = 0, 1
            while done < queued:
                left = nodes[visits[done], CHILD]
                done += 1
                if left:
                    for child in range(left, left + 2):
                        if box_distance(boxes, child, points, pick) < reach[child]:
                            visits[queued] = child
                            queued += 1

            for visit in range(queued - 1, -1, -1):
                node = visits[visit]
                left = nodes[node, CHILD]
                if left:
                    best, best_index = reach[left], farthest[left]
                    distance, index = reach[left + 1], farthest[left + 1]
                    if distance > best or (distance == best and index < best_index):
                        best, best_index = distance, index
                else:
                    first = nodes[node, FIRST]
                    members = nodes[node, END] - first
                    leaf_distances(columns, first, members, points, pick, in_leaf)
                    best, best_index = points.dtype.type(-1), -1
                    for offset in range(members):
                        distance = min(to_samples[first + offset], in_leaf[offset])
                        to_samples[first + offset] = distance
                        index = order[first + offset]
                        if distance > best or (distance == best and index < best_index):
                            best, best_index = distance, index
                reach[node], farthest[node] = best, best_index
            pick = farthest[cloud]
