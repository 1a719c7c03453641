"""node2vec's walk, with the arguments of the uniform one and three more.

`bias` holds the weights of a step back, a step to a neighbour of the previous node, and a step
outward. `repeats` starts as zeros and caches the result of `_most_repeats` for each row. `sieve` is
a Bloom filter of the edges, which shows for most pairs of nodes that no edge need be searched for.

The inner loops compute with booleans where an `if` would be plainer. Their conditions are random,
so the processor would often mispredict a branch.
"""

import numpy as np
from numpy import ndarray

from gdl_kit.ops._host.kernels import inlined, kernel
from gdl_kit.ops._host.kernels.random import below, stream, uniform

_ABREAST = 256  # walks that advance together, so that their cache misses overlap
_SHORT_ROW = 24  # up to here, scanning a row beats bisecting it
_SCAN = 255  # in `repeats`: the row is not sorted, or repeats a neighbour too often to note
_FREE_TRIES = 16

_u = np.uint64  # an unsigned index spares numba's test for a negative one


@inlined
def _signature(node: int, target: int, words: int) -> tuple[np.uint64, np.int64]:
    """An edge's word in the sieve, and its three bits there."""
    bits = (_u(node) * _u(0xD6E8FEB86659FD93) ^ _u(target)) * _u(0x9E3779B97F4A7C15)
    mask = _u(1) << (bits >> _u(58))
    mask |= _u(1) << (bits >> _u(52) & _u(63))
    mask |= _u(1) << (bits >> _u(46) & _u(63))
    return (bits >> _u(18)) & _u(words - 1), np.int64(mask)


@kernel
def fill_sieve(rowptr: ndarray, col: ndarray, sieve: ndarray) -> bool:
    for node in range(len(rowptr) - 1):
        if not 0 <= rowptr[node] <= rowptr[node + 1] <= len(col):
            return False
        for edge in range(rowptr[node], rowptr[node + 1]):
            word, mask = _signature(node, col[_u(edge)], len(sieve))
            sieve[word] |= mask
    return True


@kernel
def _most_repeats(col: ndarray, first: int, last: int) -> int:
    """The most edges that a sorted row has to one neighbour, or `_SCAN`."""
    drops = ties = 0
    for edge in range(first + 1, last):
        drops += col[_u(edge)] < col[_u(edge - 1)]
        ties += col[_u(edge)] == col[_u(edge - 1)]
    most = run = 1
    for edge in range(first + 1, last if ties else first):
        run = run + 1 if col[_u(edge)] == col[_u(edge - 1)] else 1
        most = max(most, run)
    return _SCAN if drops else min(most, _SCAN)


@kernel
def _edges_to(
    col: ndarray, repeats: ndarray, node: int, first: int, last: int, target: int, nth: int
) -> tuple[int, int]:
    """How many edges of `node` lead to `target`, and the `nth` of them or -1."""
    if last - first > _SHORT_ROW:
        if repeats[node] == 0:
            repeats[node] = _most_repeats(col, first, last)
        if repeats[node] != _SCAN:
            length = last - first
            while length > 1:
                half = length >> 1
                first += half * (col[_u(first + half - 1)] < target)
                length -= half
            last = min(last, first + repeats[node])
    count, found = 0, -1
    for edge in range(first, last):
        if col[_u(edge)] == target:
            found = edge if count == nth else found
            count += 1
    return count, found


@kernel
def _links(rowptr: ndarray, col: ndarray, repeats: ndarray, node: int, target: int) -> int:
    """How many edges lead from `node` to `target`, or -1 if the graph is invalid there."""
    count = -1
    if 0 <= node < len(rowptr) - 1:
        first, last = int(np.int64(rowptr[node])), int(np.int64(rowptr[node + 1]))
        if 0 <= first <= last <= len(col):
            count = _edges_to(col, repeats, node, first, last, target, 0)[0]
    return count


@kernel
def _weigh_all(
    rowptr: ndarray,
    col: ndarray,
    repeats: ndarray,
    sieve: ndarray,
    node: int,
    previous: int,
    bias: tuple[float, float, float],
    state: np.uint64,
) -> tuple[np.uint64, int]:
    """Draws an edge by weighted reservoir sampling. The edge is -1 if the graph is invalid."""
    total, kept = 0.0, -1
    for edge in range(rowptr[node], rowptr[node + 1]):
        end = int(np.int64(col[edge]))
        word, mask = _signature(end, previous, len(sieve))
        links = _links(rowptr, col, repeats, end, previous) if sieve[word] & mask == mask else 0
        if links < 0:
            return state, -1
        weight = bias[0] if end == previous else bias[1] if links else bias[2]
        total += weight
        state, fraction = uniform(state)
        if fraction * total < weight:
            kept = edge
    return state, kept


@kernel
def walk_with_bias(
    begin: int,
    end: int,
    rowptr: ndarray,
    col: ndarray,
    seed: int,
    nodes: ndarray,
    edges: ndarray,
    fault: ndarray,
    bias: tuple[float, float, float],
    repeats: ndarray,
    sieve: ndarray,
) -> None:
    """Rejection sampling: a dart is thrown at one column for each edge, all of height `top`.

    The edge is taken if the dart lands below its weight. If a step back weighs more than `top`, the
    excess gets extra columns (Yang et al., KnightKing, 2019). After about as many rejections as the
    node has edges, it is no slower to weigh all of them, so the walk does that. Both are exact.
    """
    back, near, far = bias
    floor, top = min(near, far), max(near, far)
    excess = max(back / top - 1, 0.0)  # columns for each edge that may lead back
    weights = np.array([far, near, back, back])
    states, heights = np.empty(_ABREAST, np.uint64), np.empty(_ABREAST)
    here, before = np.empty(_ABREAST, np.int64), np.empty(_ABREAST, np.int64)
    firsts, degrees = np.empty(_ABREAST, np.int64), np.empty(_ABREAST, np.int64)
    tried, ends = np.empty(_ABREAST, np.int64), np.empty(_ABREAST, np.int64)
    ways_back = np.zeros(_ABREAST, np.int64)  # an upper bound, until a dart lands there
    waiting, to_search = np.empty(_ABREAST, np.uint64), np.empty(_ABREAST, np.uint64)
    linked = np.zeros(_ABREAST, np.bool_)
    for block in range(begin, end, _ABREAST):
        width = min(_ABREAST, end - block)
        for lane in range(width):
            states[lane], here[lane] = stream(seed, block + lane), nodes[block + lane, 0]
            before[lane] = -1
        for step in range(nodes.shape[1] - 1):
            count = tries = 0
            for lane in range(width):
                node = _u(here[lane])
                first, last = int(np.int64(rowptr[node])), int(np.int64(rowptr[node + _u(1)]))
                if not 0 <= first <= last <= len(col):
                    fault[0] = True
                    return
                firsts[lane], degrees[lane] = first, last - first
                tried[lane], ends[lane] = -1, here[lane]
                waiting[_u(count)] = lane
                count += first < last
                if excess > 0:
                    if repeats[node] == 0:
                        repeats[node] = _most_repeats(col, first, last)
                    most = last - first if repeats[node] == _SCAN else repeats[node]
                    ways_back[lane] = most if step else 0

            while count:
                for i in range(count):  # propose an edge for each walk
                    at = waiting[i]
                    states[at], across = uniform(states[at])
                    column = across * (degrees[at] + ways_back[at] * excess)
                    if column < degrees[at]:
                        offset = int(column)  # the fraction that remains is the height
                        tried[at], heights[at] = firsts[at] + offset, (column - offset) * top
                    else:
                        states[at], nth = below(states[at], ways_back[at])
                        ways_back[at], edge = _edges_to(
                            col,
                            repeats,
                            here[at],
                            firsts[at],
                            firsts[at] + degrees[at],
                            before[at],
                            nth,
                        )
                        tried[at], heights[at] = max(edge, firsts[at]), np.inf if edge < 0 else 0.0
                    ends[at] = col[_u(tried[at])]
                if step == 0:  # there is no previous node, so all edges weigh the same
                    break

                doubtful = 0
                for i in range(count if floor < top else 0):  # ask the Bloom filter first
                    at = waiting[i]
                    word, mask = _signature(ends[at], before[at], len(sieve))
                    linked[at], to_search[_u(doubtful)] = False, at
                    doubtful += (sieve[word] & mask == mask) & (heights[at] >= floor)
                for i in range(doubtful):
                    at = to_search[i]
                    links = _links(rowptr, col, repeats, ends[at], before[at])
                    if links < 0:
                        fault[0] = True
                        return
                    linked[at] = links > 0

                missed = 0
                for i in range(count):  # accept or reject
                    at = waiting[i]
                    weight = weights[_u(2 * (ends[at] == before[at]) + linked[at])]
                    waiting[_u(missed)] = at
                    missed += (heights[at] >= weight) & (degrees[at] > 1)
                count, tries = missed, tries + 1

                if tries % _FREE_TRIES == 0:
                    count = 0
                    for i in range(missed):
                        at = waiting[i]
                        if degrees[at] > tries:
                            waiting[count] = at
                            count += 1
                            continue
                        states[at], tried[at] = _weigh_all(
                            rowptr, col, repeats, sieve, here[at], before[at], bias, states[at]
                        )
                        ends[at] = col[tried[at]] if tried[at] >= 0 else -1

            for lane in range(width):
                if not 0 <= ends[lane] < len(rowptr) - 1:
                    fault[0] = True
                    return
                before[lane], here[lane] = here[lane], ends[lane]
                nodes[block + lane, step + 1] = ends[lane]
                if len(edges):
                    edges[block + lane, step] = tried[lane]
