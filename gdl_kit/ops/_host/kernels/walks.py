"""Uniform walks. The kernel checks the graph as it reads it, and sets `fault[0]` if it is bad.

`nodes[:, 0]` holds the starts. `edges` has no rows if edge ids are not wanted.
"""

import numpy as np
from numpy import ndarray

from gdl_kit.ops._host.kernels import kernel
from gdl_kit.ops._host.kernels.random import below, stream

_ABREAST = 32  # walks that advance in step, so that their cache misses overlap


@kernel
def walk_uniformly(
    begin: int,
    end: int,
    rowptr: ndarray,
    col: ndarray,
    seed: int,
    nodes: ndarray,
    edges: ndarray,
    fault: ndarray,
) -> None:
    states = np.empty(_ABREAST, np.uint64)
    for block in range(begin, end, _ABREAST):
        width = min(_ABREAST, end - block)
        for lane in range(width):
            states[lane] = stream(seed, block + lane)
        for step in range(nodes.shape[1] - 1):
            for lane in range(width):
                node, edge = nodes[block + lane, step], -1
                first, last = int(np.int64(rowptr[node])), int(np.int64(rowptr[node + 1]))
                if not 0 <= first <= last <= len(col):
                    fault[0] = True
                    return
                if first < last:
                    states[lane], offset = below(states[lane], last - first)
                    edge = first + offset
                    node = col[edge]
                    if not 0 <= node < len(rowptr) - 1:
                        fault[0] = True
                        return
                nodes[block + lane, step + 1] = node
                if len(edges):
                    edges[block + lane, step] = edge


@kernel
def compress(row: ndarray, col: ndarray, rowptr: ndarray, sorted_col: ndarray) -> None:
    """Two counting sorts, by column and then by row. Ids must be in range, and `rowptr` zero."""
    colptr, rows_by_col = np.zeros_like(rowptr), np.empty_like(sorted_col)
    for edge in range(len(row)):
        rowptr[np.uint64(row[edge] + 1)] += 1
        colptr[np.uint64(col[edge] + 1)] += 1
    for node in range(1, len(rowptr)):
        rowptr[node] += rowptr[node - 1]
        colptr[node] += colptr[node - 1]
    free = colptr.copy()
    for edge in range(len(row)):
        target = np.uint64(col[edge])
        rows_by_col[np.uint64(free[target])] = row[edge]
        free[target] += 1
    free = rowptr.copy()
    for node in range(len(rowptr) - 1):
        for place in range(colptr[node], colptr[node + 1]):
            source = np.uint64(rows_by_col[np.uint64(place)])
            sorted_col[np.uint64(free[source])] = node
            free[source] += 1
