"""The two passes that the composite scatter ops are made of, and the formulas that they apply.

A map computes a formula for each edge, and a fold also reduces those values within each group. A
formula is written for single numbers: `x` and `y` come from the edge's rows, and `a` and `b` from
its group's. Arrays are flat, with `width` numbers to a row, and None if the formula ignores them.

Edges are taken in blocks. The groups' rows are first copied to a buffer in the order of the edges,
so that the formula runs in one flat loop, with full vectors whatever the width.

The formulas stand beside the loops, because numba's cache notices changes only in a kernel's file.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numba.extending import register_jitable
from numpy import ndarray

from gdl_kit.ops._host.kernels import kernel, row_moves
from gdl_kit.ops._host.kernels.machine import exp_below_zero, prefetch_part

_Function = Callable[..., Any]
_jitable = register_jitable(error_model="numpy", forceinline=True)

# The ways in which a fold combines its terms. Each is a constant in the kernel.
COMBINATIONS = ("add", "mul", "maximum")
_ADD, _MUL = COMBINATIONS.index("add"), COMBINATIONS.index("mul")

# The numbers in a block, whose buffers stay in the first-level cache, and its least count of edges.
_BLOCK = 256
_LEAST_EDGES = 4
# How many blocks ahead the arrays that are read in order are requested from memory.
_BLOCKS_AHEAD = 2
# How many edges ahead a row is requested from memory, and how many of its numbers at most.
_AHEAD = 16
_PREFETCHED = 128
# These leave float32 and float64 as they are.
_ZERO: Any = np.float32(0)
_ONE: Any = np.float32(1)
_unsigned = np.uint64  # as an index, it spares the test for a negative one


@cache
def compile_map(formula: _Function) -> _Function:
    """The kernel for `out = formula(x, y, a, b)`, on the edges from `start` to `stop`."""

    def each_edge(
        start: int,
        stop: int,
        index: ndarray,
        size: int,
        width: int,
        x: ndarray,
        y: ndarray | None,
        a: ndarray,
        b: ndarray | None,
        out: ndarray,
    ) -> None:
        step = max(_LEAST_EDGES, _BLOCK // width)
        near_a, near_b = np.zeros(step * width, out.dtype), np.zeros(step * width, out.dtype)
        for first in range(start, stop, step):
            last, at = min(first + step, stop), first * width
            _request_block(index, first, step, 1)
            _request_block(x, first, step, width)
            _request_block(y, first, step, width)
            _request_block(out, first, step, width)
            _gather(a, size, index, first, last, width, near_a)
            _gather(b, size, index, first, last, width, near_b)
            for j in range((last - first) * width):
                value = formula(_read(x, at + j), _read(y, at + j), near_a[j], near_b[j])
                out[_unsigned(at + j)] = value

    return _compile(each_edge, formula.__name__)


@cache
def compile_unsorted_fold(formula: _Function, combine: int) -> _Function:
    """The kernel that reduces `formula(x, y, a, 0)` without sorting the edges.

    The edges are cut into equal runs, each with a table in `out`. A call does those from `start` to
    `stop`.
    """
    formula_is_needed = formula is not itself

    def unsorted_fold(
        start: int,
        stop: int,
        index: ndarray,
        size: int,
        width: int,
        initial: float,
        x: ndarray,
        y: ndarray | None,
        a: ndarray | None,
        out: ndarray,
    ) -> None:
        step = max(_LEAST_EDGES, _BLOCK // width)
        near_a, terms = np.zeros(step * width, out.dtype), np.zeros(step * width, out.dtype)
        for run in range(start, stop):
            table, end = out[run], len(index) * (run + 1) // len(out)
            table[:] = initial
            for first in range(len(index) * run // len(out), end, step):
                last, at = min(first + step, end), first * width
                _request_block(index, first, step, 1)
                _request_block(x, first, step, width)
                _request_block(y, first, step, width)
                if formula_is_needed:
                    _gather(a, size, index, first, last, width, near_a)
                    for j in range((last - first) * width):
                        terms[j] = formula(_read(x, at + j), _read(y, at + j), near_a[j], _ZERO)
                block = terms if formula_is_needed else x[at:]
                _scatter(combine, table, size, index[first:last], block, width)

    return _compile(unsorted_fold, formula.__name__, COMBINATIONS[combine])


@cache
def compile_sorted_fold(formula: _Function, combine: int) -> _Function:
    """The kernel that reduces `formula(x, y, a, 0)` in the groups from `start` to `stop`."""

    def sorted_fold(
        start: int,
        stop: int,
        ptr: ndarray,
        edge: ndarray,
        width: int,
        initial: float,
        x: ndarray,
        y: ndarray | None,
        a: ndarray | None,
        out: ndarray,
    ) -> None:
        for i in range(start, stop):
            row = i * width
            for k in range(width):
                out[_unsigned(row + k)] = initial
            for p in range(ptr[i], ptr[i + 1]):
                soon, at = edge[min(p + _AHEAD, len(edge) - 1)], edge[p] * width
                _request(x, soon, width)
                _request(y, soon, width)
                for k in range(width):
                    term = formula(_read(x, at + k), _read(y, at + k), _read(a, row + k), _ZERO)
                    out[_unsigned(row + k)] = _combine(combine, _read(out, row + k), term)

    return _compile(sorted_fold, formula.__name__, COMBINATIONS[combine])


def _compile(loop: _Function, *parts: str) -> _Function:
    # The name is that of the kernel's files in the cache.
    loop.__qualname__ = "_".join([loop.__name__, *parts])
    return kernel(loop)


@_jitable
def _read(array: ndarray | None, offset: int) -> Any:
    if array is None:
        return _ZERO
    return array[_unsigned(offset)]


@_jitable
def _request(array: ndarray | None, row: int, width: int) -> None:
    if array is not None:
        prefetch_part(array, row * width, min(width, _PREFETCHED))


@_jitable
def _request_block(array: ndarray | None, first: int, step: int, width: int) -> None:
    """Arrays are read in bursts, in which the processor's own prefetcher falls behind."""
    if array is not None:
        prefetch_part(array, (first + _BLOCKS_AHEAD * step) * width, step * width)


@_jitable
def _gather(
    table: ndarray | None,
    size: int,
    index: ndarray,
    first: int,
    last: int,
    width: int,
    block: ndarray,
) -> None:
    """Copies the rows `table[index[first:last]]` to `block`."""
    if table is None:
        return
    if width > row_moves.COLUMNS:
        for group in index[first + _AHEAD : last + _AHEAD]:
            _request(table, group, width)
    for column in range(0, width, row_moves.COLUMNS):
        if not row_moves.gather(table, size, index[first:last], block, width, column):
            raise IndexError("an index is out of range")


@_jitable
def _scatter(
    combine: int, table: ndarray, size: int, index: ndarray, block: ndarray, width: int
) -> None:
    """Combines the rows of `block` into `table[index]`."""
    for column in range(0, width, row_moves.COLUMNS):
        if combine == _ADD:
            valid = row_moves.add(table, size, index, block, width, column)
        elif combine == _MUL:
            valid = row_moves.mul(table, size, index, block, width, column)
        else:
            valid = row_moves.maximum(table, size, index, block, width, column)
        if not valid:
            raise IndexError("an index is out of range")


@_jitable
def _combine(combine: int, total: float, term: float) -> float:
    if combine == _ADD:
        return total + term
    if combine == _MUL:
        return total * term
    return term if term > total else total


# The formulas.


@_jitable
def itself(x: float, _y: float, _a: float, _b: float) -> Any:
    return x


@_jitable
def one(_x: float, _y: float, _a: float, _b: float) -> Any:
    return _ONE


@_jitable
def times(x: float, y: float, _a: float, _b: float) -> Any:
    return x * y


@_jitable
def weight(x: float, _y: float, peak: float, _b: float) -> Any:
    return exp_below_zero(x - peak)


@_jitable
def softmax(x: float, _y: float, peak: float, mass: float) -> Any:
    return exp_below_zero(x - peak) / mass


@_jitable
def softmax_gradient(share: float, grad: float, mean: float, _b: float) -> Any:
    return share * (grad - mean)


@_jitable
def log_softmax(x: float, _y: float, peak: float, log_mass: float) -> Any:
    return x - peak - log_mass


@_jitable
def log_softmax_gradient(x: float, grad: float, peak: float, scale: float) -> Any:
    return grad - exp_below_zero(x - peak) * scale


@_jitable
def clean_weight(x: float, _y: float, peak: float, _b: float) -> Any:
    """NaN weighs nothing, and +inf counts as the peak."""
    value = exp_below_zero(_ZERO if x > peak else x - peak)
    return value if x == x else _ZERO


@_jitable
def clean_weight_gradient(x: float, _y: float, peak: float, grad: float) -> Any:
    slope = exp_below_zero(x - peak) * grad
    return slope if x <= peak else _ZERO


@_jitable
def squared_deviation(x: float, _y: float, mean: float, _b: float) -> Any:
    return (x - mean) * (x - mean)


@_jitable
def squared_deviation_gradient(x: float, _y: float, mean: float, grad: float) -> Any:
    return (x - mean) * (grad + grad)


@_jitable
def is_zero(x: float, _y: float, _a: float, _b: float) -> Any:
    return _ONE if x == _ZERO else _ZERO


@_jitable
def one_for_zero(x: float, _y: float, _a: float, _b: float) -> Any:
    return _ONE if x == _ZERO else x


@_jitable
def product_gradient(x: float, _y: float, scaled_product: float, at_zero: float) -> Any:
    quotient = scaled_product / x
    return at_zero if x == _ZERO else quotient
