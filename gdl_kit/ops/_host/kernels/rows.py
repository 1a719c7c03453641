"""Reductions over sorted edges: group `i` reduces the rows `x[col[p]]`, `ptr[i] <= p < ptr[i + 1]`.

Each kernel does the groups from `start` to `stop`. A group belongs to one thread and is reduced in
the order of its edges, so results do not depend on the number of threads.
"""

import numpy as np
from numpy import ndarray

from gdl_kit.ops._host.kernels import inlined, kernel
from gdl_kit.ops._host.kernels.machine import prefetch_row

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
