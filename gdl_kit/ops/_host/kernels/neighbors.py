"""The stages of one hop of neighbour sampling: find each node's edges, then draw among them.

Each stage is a short loop of its own, so the processor overlaps its cache misses. Checking a whole
graph would cost more than sampling it, so these check what they read and return False if it is bad.
Node `i` of the frontier may draw from the edges `first[i]` to `last[i] - 1`.
"""

import heapq

import numpy as np
from numpy import ndarray

from gdl_kit.ops._host.kernels import inlined, kernel
from gdl_kit.ops._host.kernels.machine import prefetch_row
from gdl_kit.ops._host.kernels.random import below, stream, uniform

_AHEAD = 32


@kernel
def find_edges(
    rowptr: ndarray, num_edges: int, nodes: ndarray, first: ndarray, last: ndarray
) -> bool:
    for i in range(len(nodes)):
        node = nodes[i]
        if not 0 <= node < len(rowptr) - 1:
            return False
        first[i], last[i] = rowptr[node], rowptr[node + 1]
        if not 0 <= first[i] <= last[i] <= num_edges:
            return False
    return True


@kernel
def drop_future(
    col: ndarray, time: ndarray, on_nodes: bool, now: ndarray, first: ndarray, last: ndarray
) -> bool:
    """Shortens each range, by bisection, to the edges that are no later than `now`.

    Returns False if a neighbour has no time, or if a range's first time is later than its last.
    """
    for i in range(len(first)):
        low, high = first[i], last[i]
        if low == high:
            continue
        oldest = np.int64(col[low]) if on_nodes else low
        newest = np.int64(col[high - 1]) if on_nodes else high - 1
        if min(oldest, newest) < 0 or max(oldest, newest) >= len(time):
            return False
        if not time[oldest] <= time[newest]:
            return False
        while low < high:
            middle = (low + high) >> 1
            at = np.int64(col[middle]) if on_nodes else middle
            if not 0 <= at < len(time):
                return False
            if time[at] <= now[i]:
                low = middle + 1
            else:
                high = middle
        last[i] = low
    return True


@inlined
def _takes_all(degree: int, count: int, replace: bool) -> bool:
    return count < 0 or degree == 0 or (count >= degree and not replace)


@kernel
def count_draws(first: ndarray, last: ndarray, count: int, replace: bool) -> tuple[int, int]:
    """How many edges a hop draws, and the largest degree that it meets."""
    total = widest = 0
    for i in range(len(first)):
        degree = last[i] - first[i]
        total += degree if _takes_all(degree, count, replace) else count
        widest = max(widest, degree)
    return total, widest


@kernel
def draw_uniform(
    first: ndarray,
    last: ndarray,
    count: int,
    replace: bool,
    widest: int,
    seed: int,
    number: int,
    first_owner: int,
    owners: ndarray,
    edges: ndarray,
) -> None:
    """Without replacement this is Floyd's selection: `count` draws, whatever the degree."""
    state = stream(seed, number)
    # `drawn_by` marks drawn edges, to find a repeat at once. For a node of very high degree, it is
    # cheaper to search the few earlier draws than to initialise that many marks.
    room = 0 if replace or count < 0 else min(widest, max(1024, min(count, 1 << 31) ** 2))
    drawn_by = np.full(room, -1, np.int64)
    at = 0
    for i in range(len(first)):
        start, degree, begin = first[i], last[i] - first[i], at
        if _takes_all(degree, count, replace):
            for offset in range(degree):
                owners[np.uint64(at)], edges[np.uint64(at)] = first_owner + i, start + offset
                at += 1
            continue
        for top in range(degree - count, degree):
            state, offset = below(state, degree if replace else top + 1)
            if degree <= room:
                offset = top if drawn_by[np.uint64(offset)] == i else offset
                drawn_by[np.uint64(offset)] = i
            elif not replace:
                for earlier in range(begin, at):
                    if edges[earlier] == start + offset:
                        offset = top
                        break
            owners[np.uint64(at)], edges[np.uint64(at)] = first_owner + i, start + offset
            at += 1


@kernel
def draw_weighted(
    first: ndarray,
    last: ndarray,
    count: int,
    replace: bool,
    widest: int,
    seed: int,
    number: int,
    first_owner: int,
    owners: ndarray,
    edges: ndarray,
    weight: ndarray,
) -> bool:
    """Draws edges in proportion to their weights.

    Without replacement, each edge gets an exponentially distributed time whose rate is its weight,
    and the `count` earliest are taken (Efraimidis and Spirakis, 2006). Returns False if a weight is
    negative or not finite, or for a draw with replacement among weights that are all zero.
    """
    state = stream(seed, number)
    running = np.empty(widest, np.float64)
    at = 0
    for i in range(len(first)):
        start, degree, begin = first[i], last[i] - first[i], at
        total = 0.0
        for offset in range(degree):
            total += weight[start + offset]
            running[offset] = total
            if not (weight[start + offset] >= 0 and total < np.inf):
                return False
        if _takes_all(degree, count, replace):
            for offset in range(degree):
                edges[at] = start + offset
                at += 1
        elif replace:
            if total == 0:
                return False
            for _ in range(count):
                state, fraction = uniform(state)
                low, high = 0, degree - 1
                while low < high:
                    middle = (low + high) >> 1
                    if running[middle] / total <= fraction:
                        low = middle + 1
                    else:
                        high = middle
                edges[at] = start + low
                at += 1
        else:
            winners = [(-np.inf, start + offset) for offset in range(count)]  # minus the time
            for edge in range(start, start + degree):
                state, fraction = uniform(state)
                rate = np.float64(weight[edge])
                if edge - start < count:
                    time = -np.log1p(-fraction) / rate if rate > 0 else np.inf
                    winners[edge - start] = (-time, edge)
                    if edge - start == count - 1:
                        heapq.heapify(winners)
                elif fraction < -winners[0][0] * rate:  # spares most logarithms: u <= -log(1 - u)
                    time = -np.log1p(-fraction) / rate
                    if -time > winners[0][0]:
                        heapq.heapreplace(winners, (-time, edge))
            for _, edge in winners:
                edges[at] = edge
                at += 1
        for slot in range(begin, at):
            owners[slot] = first_owner + i
    return True


@kernel
def read_ends(col: ndarray, edges: ndarray, size: int, ends: ndarray) -> bool:
    """Reads the node at the far end of each edge. Returns False if one is outside `range(size)`."""
    highest = np.uint64(0)
    for i in range(len(edges)):
        ends[i] = col[np.uint64(edges[i])]
        highest = max(highest, np.uint64(ends[i]))  # a negative id becomes a huge one
    return len(edges) == 0 or bool(highest < np.uint64(size))


@kernel
def read_pairs(pairs: ndarray, edges: ndarray, ends: ndarray) -> None:
    """Like `read_ends`, for checked rows of (end, id). It overwrites `edges` with the ids."""
    last = len(edges) - 1
    for i in range(len(edges)):
        prefetch_row(pairs, edges[min(i + _AHEAD, last)])
        at = np.uint64(edges[i])
        ends[i], edges[i] = pairs[at, 0], pairs[at, 1]
