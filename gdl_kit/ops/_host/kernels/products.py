"""The two products of message passing, for any number of heads of any width.

`add` turns a number for each edge and head into a row for each group, and `dot` does the reverse.
As in `rows.py`, group `i` has the rows `x[col[p]]`, `ptr[i] <= p < ptr[i + 1]`. The numbers of edge
`p` are in row `edge[p]`, or in row `p` if `edge` is None. Each head has an equal share of a row.
"""

import numpy as np
from numpy import ndarray

from gdl_kit.ops._host.kernels import inlined, kernel
from gdl_kit.ops._host.kernels.lanes import LANES, filled, if_positive, load, store, total
from gdl_kit.ops._host.kernels.machine import prefetch_part, prefetch_row

# How many edges ahead a row is requested from memory.
_AHEAD = 16


@inlined
def _cut_row(width: int, span: int, share: int) -> ndarray:
    """Cuts each `span` columns into vectors: their first column, length and head, then spares."""
    pieces = np.zeros((width // span * -(-span // LANES) + 3, 3), np.int64)
    found = 0
    for first in range(0, width, span):
        for k in range(first, first + span, LANES):
            pieces[found, 0], pieces[found, 2] = k, k // share
            pieces[found, 1] = min(LANES, first + span - k)
            found += 1
    pieces[found:, 0] = pieces[found - 1, 0]
    return pieces


@kernel
def add(
    start: int,
    stop: int,
    ptr: ndarray,
    col: ndarray,
    edge: ndarray | None,
    weight: ndarray | None,
    own: ndarray | None,
    slope: float,
    x: ndarray,
    out: ndarray,
) -> None:
    """`out[i] = sum(weight * x[j])`, where `weight` is [edges, heads].

    With `own`, the derivative of a leaky ReLU at `own[i] + x[j]` takes the place of `x[j]`.
    """
    width, last = x.shape[1], len(col) - 1
    heads = 1 if weight is None else weight.shape[1]
    # A vector lies within one head, unless each column is a head and so has a weight of its own.
    by_column = heads == width
    pieces = _cut_row(width, width if by_column else width // heads, width // heads)
    count = len(pieces) - 3
    zero, one, leak = filled(x, 0), filled(x, 1), filled(x, slope)

    def piece(number: int) -> tuple[int, int, int]:
        return pieces[number, 0], pieces[number, 1], pieces[number, 2]

    def look_ahead(p: int, first: int, length: int) -> None:
        soon = np.uint64(min(p + _AHEAD, last))
        prefetch_part(x, col[soon] * width + first, length)
        if weight is not None and edge is not None:
            prefetch_part(weight, edge[soon] * heads + first * by_column, 1)

    def term(i: int, p: int, part: tuple[int, int, int]) -> float:
        first, length, head = part
        values = load(x, col[np.uint64(p)] * width + first, length)
        if own is not None:
            values = if_positive(values + load(own, i * width + first, length), one, leak)
        if weight is not None:
            e = p if edge is None else edge[np.uint64(p)]
            if by_column:
                values = values * load(weight, e * heads + head, length)
            else:
                values = values * filled(x, weight[np.uint64(e), np.uint64(head)])
        return values

    for i in range(start, stop):
        # Four sums at a time fit the registers, and hide the latency of an addition.
        for number in range(0, count - 1, 4):
            a, b, c, d = piece(number), piece(number + 1), piece(number + 2), piece(number + 3)
            sum_a = sum_b = sum_c = sum_d = zero
            for p in range(ptr[i], ptr[i + 1]):
                look_ahead(p, a[0], d[0] - a[0] + max(d[1], c[1], b[1]))
                sum_a, sum_b = sum_a + term(i, p, a), sum_b + term(i, p, b)
                sum_c, sum_d = sum_c + term(i, p, c), sum_d + term(i, p, d)
            store(sum_a, out, i * width + a[0], a[1])
            store(sum_b, out, i * width + b[0], b[1])
            store(sum_c, out, i * width + c[0], c[1])
            store(sum_d, out, i * width + d[0], d[1])
        if count % 4 == 1:
            a, sum_a = piece(count - 1), zero
            for p in range(ptr[i], ptr[i + 1]):
                look_ahead(p, a[0], a[1])
                sum_a = sum_a + term(i, p, a)
            store(sum_a, out, i * width + a[0], a[1])


@kernel
def dot(
    start: int,
    stop: int,
    ptr: ndarray,
    col: ndarray,
    edge: ndarray | None,
    vector: ndarray | None,
    slope: float,
    own: ndarray,
    x: ndarray,
    out: ndarray,
) -> None:
    """For each edge and head, `own[i] . x[j]`, or else `vector . leaky_relu(own[i] + x[j])`."""
    width, heads, last = x.shape[1], out.shape[1], len(col) - 1
    share = width // heads
    zero, leak = filled(x, 0), filled(x, slope)

    def terms(i: int, j: int, first: int, length: int) -> float:
        near, far = load(own, i * width + first, length), load(x, j * width + first, length)
        if vector is not None:
            both = near + far
            near, far = load(vector, first, length), if_positive(both, both, both * leak)
        return near * far

    for i in range(start, stop):
        for p in range(ptr[i], ptr[i + 1]):
            soon, j = np.uint64(min(p + _AHEAD, last)), col[np.uint64(p)]
            prefetch_row(x, col[soon])
            e = p
            if edge is not None:
                prefetch_row(out, edge[soon])
                e = edge[p]
            if share == 1:  # there is nothing to sum, so a vector can hold many heads
                for k in range(0, width, LANES):
                    store(terms(i, j, k, width - k), out, e * heads + k, width - k)
                continue
            for h in range(heads):
                sums = zero
                for k in range(0, share, LANES):
                    sums = sums + terms(i, j, h * share + k, share - k)
                out[np.uint64(e), np.uint64(h)] = total(sums)
