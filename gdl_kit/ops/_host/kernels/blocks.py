"""Kernels for inference on a sampled block.

A block is small and is used once, so sorting its edges or using threads would not pay off.
"""

import numpy as np
from numpy import ndarray

from gdl_kit.ops._host.kernels import kernel
from gdl_kit.ops._host.kernels.machine import prefetch_row

_AHEAD = 8


@kernel
def copy_rows(table: ndarray, rows: ndarray, out: ndarray) -> bool:
    """Sets `out` to `table[rows]`. Returns False if a row is out of range."""
    last = len(rows) - 1
    for i in range(len(rows)):
        if not 0 <= rows[i] < len(table):
            return False
        prefetch_row(table, rows[min(i + _AHEAD, last)])
        source, target = table[rows[i]], out[i]
        for k in range(len(source)):
            target[k] = source[k]
    return True


@kernel
def add_along(edge_index: ndarray, x: ndarray, mean: bool, out: ndarray) -> bool:
    """Writes the sum or mean of each target's sources into `out`, which must start as zeros.

    Returns False if an id is out of range.
    """
    counts, last = np.zeros(len(out), np.int64), edge_index.shape[1] - 1
    for e in range(last + 1):
        j, i = edge_index[0, e], edge_index[1, e]
        if not (0 <= j < len(x) and 0 <= i < len(out)):
            return False
        prefetch_row(x, edge_index[0, min(e + _AHEAD, last)])
        source, target = x[j], out[i]
        for k in range(len(source)):
            target[k] += source[k]
        counts[i] += 1
    for i in range(len(out) if mean else 0):
        target, share = out[i], x.dtype.type(1 / max(counts[i], 1))
        for k in range(len(target)):
            target[k] *= share
    return True
