"""Reductions over sorted edges: group `i` reduces the rows `x[col[p]]`, `ptr[i] <= p < ptr[i + 1]`.

Each kernel does the groups from `start` to `stop`. A group belongs to one thread and is reduced in
the order of its edges, so results do not depend on the number of threads.
"""

import numpy as np
from numpy import ndarray

from gdl_kit.ops._host.kernels import inlined, kernel
from gdl_kit.ops._host.kernels.machine import exp_below_zero, prefetch_row

# How many edges ahead a row is requested from memory.
_AHEAD = 16


@inlined
def _look_ahead(x: ndarray, col: ndarray, p: int) -> None:
    prefetch_row(x, col[min(p + _AHEAD, len(col) - 1)])


@kernel
def counting_sort(index: ndarray, ptr: ndarray, order: ndarray) -> bool:
    """Fill `ptr` (zeros, one spare entry) and the stable `order`; False for a bad index."""
    for group in index:
        if group < 0 or group >= len(ptr) - 2:
            return False
        ptr[group + 2] += 1
    for group in range(2, len(ptr)):
        ptr[group] += ptr[group - 1]
    for edge, group in enumerate(index):
        order[ptr[group + 1]] = edge
        ptr[group + 1] += 1
    return True


@kernel
def multiply(start: int, stop: int, ptr: ndarray, col: ndarray, x: ndarray, out: ndarray) -> None:
    for i in range(start, stop):
        for k in range(x.shape[1]):
            out[i, k] = 1
        for p in range(ptr[i], ptr[i + 1]):
            _look_ahead(x, col, p)
            j = col[p]
            for k in range(x.shape[1]):
                out[i, k] *= x[j, k]


@kernel
def first_extreme(
    start: int,
    stop: int,
    ptr: ndarray,
    col: ndarray,
    edge: ndarray,
    scale: ndarray,
    absent: int,
    keep_nan: bool,
    x: ndarray,
    value: ndarray,
    winner: ndarray,
) -> None:
    """The largest `scale * x` and its edge. `scale` is [edges] or [1]; -1 finds a minimum.

    NaN and -inf never win, unless `keep_nan` is set. Then NaN beats every number.
    """
    width = x.shape[1]
    best, at = np.empty(width, x.dtype), np.empty(width, np.int64)
    for i in range(start, stop):
        for k in range(width):
            best[k], at[k] = -np.inf, absent
        for p in range(ptr[i], ptr[i + 1]):
            _look_ahead(x, col, p)
            j, e = col[p], edge[p]
            factor = scale[e if len(scale) > 1 else 0]
            if keep_nan:
                is_first = p == ptr[i]
                for k in range(width):
                    candidate, holder, place = factor * x[j, k], best[k], at[k]
                    wins = is_first | ((holder == holder) & (not candidate <= holder))
                    best[k] = candidate if wins else holder
                    at[k] = e if wins else place
                continue
            for k in range(width):
                candidate, holder, place = factor * x[j, k], best[k], at[k]
                best[k] = candidate if candidate > holder else holder
                at[k] = e if candidate > holder else place
        for k in range(width):
            value[i, k] = 0 if at[k] == absent else best[k]
            winner[i, k] = at[k]


@kernel
def squared_deviations(
    start: int, stop: int, ptr: ndarray, col: ndarray, x: ndarray, out: ndarray
) -> None:
    mean = np.empty(x.shape[1], x.dtype)
    for i in range(start, stop):
        for k in range(len(mean)):
            mean[k] = out[i, k] = 0
        for p in range(ptr[i], ptr[i + 1]):
            _look_ahead(x, col, p)
            j = col[p]
            for k in range(len(mean)):
                mean[k] += x[j, k]
        count = x.dtype.type(ptr[i + 1] - ptr[i])
        for k in range(len(mean)):
            mean[k] /= count
        for p in range(ptr[i], ptr[i + 1]):
            j = col[p]
            for k in range(len(mean)):
                out[i, k] += (x[j, k] - mean[k]) * (x[j, k] - mean[k])


@inlined
def _peak(first: int, last: int, col: ndarray, x: ndarray, peak: ndarray) -> None:
    """A group's maximum, ignoring NaN, and never below the lowest finite number."""
    for k in range(len(peak)):
        peak[k] = np.finfo(x.dtype).min
    for p in range(first, last):
        _look_ahead(x, col, p)
        j = col[p]
        for k in range(len(peak)):
            candidate, holder = x[j, k], peak[k]
            peak[k] = candidate if candidate > holder else holder


@kernel
def softmax(start: int, stop: int, ptr: ndarray, col: ndarray, x: ndarray, out: ndarray) -> None:
    peak, mass = np.empty(x.shape[1], x.dtype), np.empty(x.shape[1], x.dtype)
    for i in range(start, stop):
        _peak(ptr[i], ptr[i + 1], col, x, peak)
        for k in range(len(mass)):
            mass[k] = 0
        for p in range(ptr[i], ptr[i + 1]):
            _look_ahead(out, col, p)
            j = col[p]
            for k in range(len(mass)):
                weight = exp_below_zero(x[j, k] - peak[k])
                out[j, k] = weight
                mass[k] += weight
        for p in range(ptr[i], ptr[i + 1]):
            j = col[p]
            for k in range(len(mass)):
                out[j, k] /= mass[k]


@kernel
def softmax_gradient(
    start: int, stop: int, ptr: ndarray, col: ndarray, y: ndarray, grad: ndarray, out: ndarray
) -> None:
    mean = np.empty(y.shape[1], y.dtype)
    for i in range(start, stop):
        for k in range(len(mean)):
            mean[k] = 0
        for p in range(ptr[i], ptr[i + 1]):
            _look_ahead(y, col, p)
            _look_ahead(grad, col, p)
            j = col[p]
            for k in range(len(mean)):
                mean[k] += y[j, k] * grad[j, k]
        for p in range(ptr[i], ptr[i + 1]):
            _look_ahead(out, col, p)
            j = col[p]
            for k in range(len(mean)):
                out[j, k] = y[j, k] * (grad[j, k] - mean[k])


@kernel
def peak_and_mass(
    start: int,
    stop: int,
    ptr: ndarray,
    col: ndarray,
    ceiling: ndarray,
    skip_nan: bool,
    x: ndarray,
    peaks: ndarray,
    mass: ndarray,
) -> None:
    """Each group's maximum and its sum of `exp(x - maximum)`, with `x` clamped to `ceiling[0]`."""
    peak, top, zero = np.empty(x.shape[1], x.dtype), ceiling[0], x.dtype.type(0)
    for i in range(start, stop):
        _peak(ptr[i], ptr[i + 1], col, x, peak)
        for k in range(len(peak)):
            peak[k] = peaks[i, k] = top if peak[k] > top else peak[k]
            mass[i, k] = 0
        for p in range(ptr[i], ptr[i + 1]):
            j = col[p]
            for k in range(len(peak)):
                score = x[j, k]
                weight = exp_below_zero((top if score > top else score) - peak[k])
                mass[i, k] += zero if skip_nan and score != score else weight


@kernel
def subtract_twice(
    start: int, stop: int, index: ndarray, x: ndarray, first: ndarray, second: ndarray, out: ndarray
) -> None:
    """`x - first[index] - second[index]`, for the edges from `start` to `stop`."""
    for e in range(start, stop):
        _look_ahead(first, index, e)
        _look_ahead(second, index, e)
        i = index[e]
        for k in range(x.shape[1]):
            out[e, k] = x[e, k] - first[i, k] - second[i, k]
