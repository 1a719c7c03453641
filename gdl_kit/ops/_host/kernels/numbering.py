"""Numbers nodes in the order in which they are met. Each kernel overwrites `ids` with numbers.

A table holds 0 for a node not yet met, and otherwise the node's number plus one. It is indexed by
the node itself, or is an open-addressing hash table of (tree, node) pairs whose length is a power
of two. Indices are unsigned so that numba does not test whether they are negative.
"""

import numpy as np
from numpy import ndarray

from gdl_kit.ops._host.kernels import inlined, kernel


@kernel
def number_directly(table: ndarray, nodes: ndarray, count: int, ids: ndarray) -> int:
    """Numbers `ids` with a table that is indexed by node, and returns the new count.

    Whether a node is new is unpredictable, so the loop uses arithmetic in place of a branch. It
    writes to `nodes` even for a known node, and therefore needs one spare place there.
    """
    for i in range(len(ids)):
        node = ids[i]
        entry = np.int64(table[np.uint64(node)])
        nodes[np.uint64(count)] = node
        fresh = int(entry == 0)
        count += fresh
        entry += count * fresh
        table[np.uint64(node)] = entry
        ids[i] = entry - 1
    return count


@inlined
def _slot(table: ndarray, trees: ndarray, nodes: ndarray, tree: int, node: int) -> int:
    bits = np.uint64(node) + np.uint64(tree) * np.uint64(0xD6E8FEB86659FD93)
    bits = (bits ^ (bits >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
    slot = int(np.int64(bits >> np.uint64(28))) & (len(table) - 1)
    while table[slot] and (nodes[table[slot] - 1] != node or trees[table[slot] - 1] != tree):
        slot = (slot + 1) & (len(table) - 1)
    return slot


@kernel
def fill_hashed(table: ndarray, trees: ndarray, nodes: ndarray, count: int) -> None:
    for i in range(count - 1, -1, -1):  # backwards, so that the first of equal seeds stays
        table[_slot(table, trees, nodes, trees[i], nodes[i])] = i + 1


@kernel
def number_hashed(
    table: ndarray,
    trees: ndarray,
    nodes: ndarray,
    count: int,
    ids: ndarray,
    id_trees: ndarray,
    admit: bool,
) -> int:
    """A node not yet met gets the next number if `admit`, and otherwise -1."""
    for i in range(len(ids)):
        slot = _slot(table, trees, nodes, id_trees[i], ids[i])
        if admit and table[slot] == 0:
            trees[count], nodes[count] = id_trees[i], ids[i]
            count += 1
            table[slot] = count
        ids[i] = table[slot] - 1
    return count
