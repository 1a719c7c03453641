"""The two products of message passing, for any number of heads of any width.

`add` turns a number for each edge and head into a row for each group, and `dot` does the reverse.
As in `rows.py`, group `i` has the rows `x[col[p]]`, `ptr[i] <= p < ptr[i + 1]`. The numbers of edge
`p` are in row `edge[p]`, or in row `p` if `edge` is None. Each head has an equal share of a row.
"""

from typing import Any

import numpy as np
from numba.extending import register_jitable
from numpy import ndarray

from gdl_kit.ops._host.kernels import kernel_without_allocation
from gdl_kit.ops._host.kernels.lanes import (
    filled,
    if_positive,
    lanes_for,
    load_in_row,
    load_like,
    store,
    total,
    zeros,
)
from gdl_kit.ops._host.kernels.machine import prefetch

# How many edges ahead a row is requested from memory.
_AHEAD = 24
# The part of a row that one vector holds: its first column, its length and its head.
_Piece = tuple[int, int, int]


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
    layout = _layout(x.shape[1], 1 if weight is None else weight.shape[1])
    _add(start, stop, ptr, col, edge, weight, own, slope, x, out, *layout)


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
    layout = _layout(x.shape[1], out.shape[1])
    _dot(start, stop, ptr, col, edge, vector, slope, own, x, out, *layout)


def _layout(width: int, heads: int) -> tuple[int, tuple[int, ...], bool | None]:
    """A vector stays within one head, unless each column is a head and the lanes are the heads.

    The last value says which. It is None and not False, so that numba compiles only one case.
    """
    span = width if heads == width else width // heads
    return span, lanes_for(span), True if heads == width else None


# LLVM inlines these helpers. Having numba do it takes twice as long to compile.
_helper = register_jitable(forceinline=True, _nrt=False, error_model="numpy")


@_helper
def _after(piece: _Piece, span: int, width: int, lanes: int) -> _Piece:
    """The next piece. Past the end of the row, pieces are empty and stay in the same place."""
    first, head = piece[0] + piece[1], piece[2]
    if piece[1] == 0 or first == width:
        return piece[0], 0, head
    head += first == (head + 1) * span
    return first, min(lanes, (head + 1) * span - first), head


@_helper
def _prefetch_four(x: ndarray, row: int, first: int, end: int) -> None:
    quarter = (end - first) >> 2
    for k in range(4):
        prefetch(x, row + first + k * quarter)
    prefetch(x, row + end - 1)


@kernel_without_allocation
def _add(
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
    span: int,
    lanes: tuple[int, ...],
    head_per_lane: bool | None,
) -> None:
    width, last, size = x.shape[1], len(col) - 1, len(lanes)
    heads = 1 if weight is None else weight.shape[1]
    zero = zeros(x, lanes)
    one, leak = filled(zero, 1), filled(zero, slope)

    def upcoming_row(p: int) -> int:
        soon = np.uint64(min(p + _AHEAD, last))
        if weight is not None and edge is not None:
            prefetch(weight, edge[soon] * heads)
            prefetch(weight, edge[soon] * heads + heads - 1)
        return col[soon] * width

    def of_group(i: int, piece: _Piece) -> Any:
        return zero if own is None else load_like(zero, own, i * width + piece[0], piece[1])

    def term(p: int, piece: _Piece, near: Any) -> Any:
        first, length, head = piece
        values = load_in_row(zero, x, col[np.uint64(p)], first, length)
        if own is not None:
            values = if_positive(values + near, one, leak)
        if weight is not None:
            e = p if edge is None else edge[np.uint64(p)]
            if head_per_lane is not None:
                values = values * load_like(zero, weight, e * heads + first, length)
            else:
                values = values * filled(zero, weight[np.uint64(e), np.uint64(head)])
        return values

    for i in range(start, stop):
        edges, a = range(np.int64(ptr[i]), np.int64(ptr[i + 1])), (0, min(size, span), 0)
        # Four sums at a time fit the registers. For one or two, a loop of their own is faster.
        while size > 1 and a[1] > 0 and a[0] + a[1] < width:
            b = _after(a, span, width, size)
            if b[0] + b[1] == width:
                near_a, near_b, sum_a, sum_b = of_group(i, a), of_group(i, b), zero, zero
                for p in edges:
                    row = upcoming_row(p)
                    prefetch(x, row + a[0])
                    prefetch(x, row + b[0])
                    prefetch(x, row + b[0] + size - 1)
                    sum_a, sum_b = sum_a + term(p, a, near_a), sum_b + term(p, b, near_b)
                store(sum_a, out, i * width + a[0], a[1])
                store(sum_b, out, i * width + b[0], b[1])
                a = _after(b, span, width, size)
                break
            c = _after(b, span, width, size)
            d = _after(c, span, width, size)
            near = of_group(i, a), of_group(i, b), of_group(i, c), of_group(i, d)
            sum_a = sum_b = sum_c = sum_d = zero
            for p in edges:
                _prefetch_four(x, upcoming_row(p), a[0], d[0] + size)
                sum_a, sum_b = sum_a + term(p, a, near[0]), sum_b + term(p, b, near[1])
                sum_c, sum_d = sum_c + term(p, c, near[2]), sum_d + term(p, d, near[3])
            store(sum_a, out, i * width + a[0], a[1])
            store(sum_b, out, i * width + b[0], b[1])
            store(sum_c, out, i * width + c[0], c[1])
            store(sum_d, out, i * width + d[0], d[1])
            a = _after(d, span, width, size)
        if a[1] > 0:
            near_a, sum_a = of_group(i, a), zero
            for p in edges:
                row = upcoming_row(p)
                if size > 1:
                    prefetch(x, row + a[0])
                    prefetch(x, row + a[0] + size - 1)
                sum_a = sum_a + term(p, a, near_a)
            store(sum_a, out, i * width + a[0], a[1])


@kernel_without_allocation
def _dot(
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
    span: int,
    lanes: tuple[int, ...],
    head_per_lane: bool | None,
) -> None:
    width, heads, last, size = x.shape[1], out.shape[1], len(col) - 1, len(lanes)
    zero = zeros(x, lanes)
    leak = filled(zero, slope)

    def upcoming_row(p: int) -> int:
        soon = np.uint64(min(p + _AHEAD, last))
        if edge is not None:
            prefetch(out, edge[soon] * heads)
        return col[soon] * width

    def of_group(i: int, piece: _Piece) -> Any:
        factors = zero if vector is None else load_like(zero, vector, piece[0], piece[1])
        return load_like(zero, own, i * width + piece[0], piece[1]), factors

    def terms(p: int, piece: _Piece, near: Any) -> Any:
        far = load_like(zero, x, col[np.uint64(p)] * width + piece[0], piece[1])
        if vector is None:
            return near[0] * far
        both = near[0] + far
        return near[1] * if_positive(both, both, both * leak)

    def write(p: int, piece: _Piece, values: Any) -> None:
        first, length, head = piece
        e = p if edge is None else edge[np.uint64(p)]
        if head_per_lane is not None:
            store(values, out, e * heads + first, length)
        elif first == head * span and length > 0:
            out[np.uint64(e), np.uint64(head)] = total(values)
        else:
            out[np.uint64(e), np.uint64(head)] += total(values)

    for i in range(start, stop):
        edges, a = range(np.int64(ptr[i]), np.int64(ptr[i + 1])), (0, min(size, span), 0)
        while size > 1 and a[1] > 0 and a[0] + a[1] < width:
            b = _after(a, span, width, size)
            c = _after(b, span, width, size)
            d = _after(c, span, width, size)
            near = of_group(i, a), of_group(i, b), of_group(i, c), of_group(i, d)
            one_head = a[2] == d[2] and head_per_lane is None
            for p in edges:
                _prefetch_four(x, upcoming_row(p), a[0], d[0] + size)
                in_a, in_b = terms(p, a, near[0]), terms(p, b, near[1])
                in_c, in_d = terms(p, c, near[2]), terms(p, d, near[3])
                if one_head:
                    write(p, a, (in_a + in_b) + (in_c + in_d))
                else:
                    write(p, a, in_a)
                    write(p, b, in_b)
                    write(p, c, in_c)
                    write(p, d, in_d)
            a = _after(d, span, width, size)
        if a[1] > 0:
            near_a = of_group(i, a)
            for p in edges:
                row = upcoming_row(p)
                if size > 1:
                    prefetch(x, row + a[0])
                    prefetch(x, row + a[0] + size - 1)
                write(p, a, terms(p, a, near_a))
