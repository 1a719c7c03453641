"""Greedy heavy-edge matching."""

import numpy as np

from gdl_kit.ops._host.kernels import kernel


@kernel
def match(rowptr: np.ndarray, col: np.ndarray, weight: np.ndarray, turns: np.ndarray) -> np.ndarray:
    cluster = np.full(len(turns), -1, np.int64)
    for node in turns:
        if cluster[node] >= 0:
            continue
        partner, heaviest = node, 0.0
        for edge in range(rowptr[node], rowptr[node + 1]):
            other = col[edge]
            if other != node and cluster[other] < 0 and weight[edge] >= heaviest:
                partner, heaviest = other, weight[edge]
        cluster[node] = cluster[partner] = min(node, partner)
    return cluster
