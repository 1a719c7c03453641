"""Neighbour sampling that gives one bipartite graph for each layer of a model."""

from collections.abc import Sequence

import numpy as np

from gdl_kit.ops._sampling.numbering import Numbering

# `edge_index`, the ids of its edges, and the numbers of sources and of targets.
Layer = tuple[np.ndarray, np.ndarray, tuple[int, int]]


def sample_layers(
    indptr: np.ndarray,
    pairs: np.ndarray,
    sizes: Sequence[int],
    targets: np.ndarray,
    seed: int,
    redraw: bool = True,
) -> tuple[np.ndarray, list[Layer]]:
    """Returns the sampled nodes, with `targets` first, and one layer for each hop in turn.

    Each hop draws up to its size of edges, without replacement, for every node reached so far.
    Without `redraw`, only the nodes that the hop before added draw, so the layers form one graph.
    Node `v` draws from `pairs[indptr[v]:indptr[v + 1]]`, whose rows are (source, edge id). The
    caller must have checked that the sources and `targets` are in range.
    """
    from gdl_kit.ops._host.kernels import neighbors

    numbering, layers = Numbering(len(indptr) - 1, targets), []
    done = 0
    for hop, size in enumerate(sizes):
        start, done = 0 if redraw else done, numbering.count
        frontier = numbering.nodes[start:]
        first, last = np.empty_like(frontier), np.empty_like(frontier)
        if not neighbors.find_edges(indptr, len(pairs), frontier, first, last):
            raise RuntimeError("the indptr of this CSRTopo was changed after it was made")
        total, widest = neighbors.count_draws(first, last, size, False)
        edge_index, e_id = np.empty((2, total), np.int64), np.empty(total, np.int64)
        neighbors.draw_uniform(
            first, last, size, False, widest, seed, hop, start, edge_index[1], e_id
        )
        neighbors.read_pairs(pairs, e_id, edge_index[0])
        numbering.add(edge_index[0])
        layers.append((edge_index, e_id, (numbering.count, done)))
    return numbering.close(), layers
