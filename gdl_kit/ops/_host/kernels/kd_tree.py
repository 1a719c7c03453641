"""A k-d tree for each cloud of a batch, all in the same arrays.

Node `c` is the root of cloud `c`. A node covers `order[FIRST:END]`; its children are `CHILD` and
`CHILD + 1`, or it is a leaf and `CHILD` is 0. `LOWEST` is the least index of its points. A leaf's
coordinates lie in `columns` one axis after another, so that its distances vectorise.
"""

import numpy as np

from gdl_kit.ops._host.kernels import inlined, kernel
from gdl_kit.ops._host.kernels.random import below, stream

FIRST, END, CHILD, LOWEST = range(4)
MAX_DEPTH = 64

# numba tests a signed index for being negative, which keeps a loop from vectorising.
_at = np.uint64


@kernel
def build(
    points: np.ndarray, ptr: np.ndarray, leaf_size: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Returns `nodes`, `boxes`, `order` and `columns`. No cloud of `ptr` may be empty."""
    count, width = points.shape
    used = len(ptr) - 1
    most = used + 2 * (count // (leaf_size // 2))
    nodes = np.zeros((most, 4), np.int64)
    boxes = np.empty((most, 2, width), points.dtype)
    order = np.arange(count)
    columns = np.empty(count * width, points.dtype)
    keys = np.empty(count, points.dtype)
    for cloud in range(used):
        nodes[cloud, FIRST], nodes[cloud, END] = ptr[cloud], ptr[cloud + 1]

    node = 0
    while node < used:
        first, end = nodes[node, FIRST], nodes[node, END]
        lowest = order[first]
        for axis in range(width):
            boxes[node, 0, axis] = boxes[node, 1, axis] = points[lowest, axis]
        for place in range(first, end):
            point = _at(order[place])
            lowest = min(lowest, order[place])
            for axis in range(width):
                boxes[_at(node), 0, axis] = min(boxes[_at(node), 0, axis], points[point, axis])
                boxes[_at(node), 1, axis] = max(boxes[_at(node), 1, axis], points[point, axis])
        nodes[node, LOWEST] = lowest

        if end - first <= leaf_size:
            for axis in range(width):
                start = first * width + axis * (end - first)
                for offset in range(end - first):
                    columns[start + offset] = points[order[first + offset], axis]
        else:
            widest = 0
            for axis in range(width):
                extent = boxes[node, 1, axis] - boxes[node, 0, axis]
                if extent > boxes[node, 1, widest] - boxes[node, 0, widest]:
                    widest = axis
            for place in range(first, end):
                keys[place] = points[order[place], widest]
            middle = (first + end) // 2
            _select(keys, order, first, end - 1, middle)
            nodes[node, CHILD] = used
            nodes[used, FIRST], nodes[used, END] = first, middle
            nodes[used + 1, FIRST], nodes[used + 1, END] = middle, end
            used += 2
        node += 1
    return nodes[:used], boxes[:used], order, columns


@inlined
def _select(keys: np.ndarray, order: np.ndarray, low: int, high: int, middle: int) -> None:
    """Hoare's quickselect, with scrambled pivots so that sorted input is no worst case."""
    state = stream(low, high)
    while low < high:
        state, drawn = below(state, high - low + 1)
        pivot = keys[low + drawn]
        left, right = low, high
        while left <= right:
            while keys[_at(left)] < pivot:
                left += 1
            while keys[_at(right)] > pivot:
                right -= 1
            if left <= right:
                keys[left], keys[right] = keys[right], keys[left]
                order[left], order[right] = order[right], order[left]
                left += 1
                right -= 1
        if middle <= right:
            high = right
        elif middle >= left:
            low = left
        else:
            low = high


@inlined
def box_distance(boxes: np.ndarray, node: int, queries: np.ndarray, query: int) -> float:
    """Squared. Summed in the order of `leaf_distances`, so rounding keeps it a lower bound."""
    zero = total = boxes.dtype.type(0)
    for axis in range(boxes.shape[2]):
        value = queries[_at(query), axis]
        gap = max(boxes[_at(node), 0, axis] - value, value - boxes[_at(node), 1, axis], zero)
        total += gap * gap
    return total


@inlined
def leaf_distances(
    columns: np.ndarray, first: int, size: int, queries: np.ndarray, query: int, out: np.ndarray
) -> None:
    """Squared, and from differences: expanding the square loses clouds far from the origin."""
    width = queries.shape[1]
    for offset in range(size):
        out[offset] = 0
    in_threes = width - width % 3
    for axis in range(0, in_threes, 3):
        start = first * width + axis * size
        x, y, z = queries[query, axis], queries[query, axis + 1], queries[query, axis + 2]
        for offset in range(size):
            dx = columns[_at(start + offset)] - x
            dy = columns[_at(start + size + offset)] - y
            dz = columns[_at(start + 2 * size + offset)] - z
            out[offset] = out[offset] + dx * dx + dy * dy + dz * dz
    for axis in range(in_threes, width):
        start = first * width + axis * size
        x = queries[query, axis]
        for offset in range(size):
            dx = columns[_at(start + offset)] - x
            out[offset] += dx * dx
