"""The nodes of one type that a sample has reached, numbered in the order they were met."""

import numpy as np

_MAX_DIRECT = 2**30  # nodes; beyond this, a table's 32-bit entries could overflow

# All-zero tables, kept so that no call has to clear a whole one. Each sample borrows its own.
# There is no lock, which a fork could leave held: `pop` and `append` are atomic.
_spare_tables: list[np.ndarray] = []


class Numbering:
    """Gives the nodes of a sample consecutive numbers, starting with the seeds.

    For a disjoint sample, `trees` gives the subgraph of each seed, and a node is numbered anew in
    each subgraph that reaches it. A seed that is given twice gets two numbers.
    """

    def __init__(self, size: int, seeds: np.ndarray, trees: np.ndarray | None = None) -> None:
        self.size = size
        self.count = len(seeds)
        self.disjoint = trees is not None
        self._direct = not self.disjoint and size + len(seeds) <= _MAX_DIRECT
        self._nodes = seeds.astype(np.int64)
        self._trees = np.zeros(len(seeds), np.int64) if trees is None else trees
        self._table = _borrow(size) if self._direct else np.zeros(0, np.int64)
        if self._direct:
            self._table[seeds] = len(seeds)
            places = np.arange(1, len(seeds) + 1, dtype=np.int32)
            np.minimum.at(self._table, self._nodes, places)

    @property
    def nodes(self) -> np.ndarray:
        return self._nodes[: self.count]

    @property
    def trees(self) -> np.ndarray:
        return self._trees[: self.count]

    def add(self, ids: np.ndarray, trees: np.ndarray | None = None) -> np.ndarray:
        """Overwrites `ids`, which must be in range, with their numbers."""
        from gdl_kit.ops._host.kernels.numbering import number_directly

        if not self._direct:
            return self._hash(ids, trees, admit=True)
        self._nodes = _with_room(self._nodes, self.count, min(len(ids), self.size) + 1)
        self.count = number_directly(self._table, self._nodes, self.count, ids)
        return ids

    def find(self, ids: np.ndarray, trees: np.ndarray | None = None) -> np.ndarray:
        """Like `add`, but a node that is not in the sample is not added, and gets -1."""
        if not self._direct:
            return self._hash(ids, trees, admit=False)
        return np.subtract(self._table[ids], 1, out=ids)

    def close(self) -> np.ndarray:
        """Returns the nodes, or (tree, node) pairs if disjoint, and frees the table for reuse.

        After an error this is not called, so a table that was not cleared is never reused.
        """
        if self._direct:
            self._table[self.nodes] = 0
            _spare_tables.append(self._table)
        del self._table
        return np.stack([self.trees, self.nodes], axis=1) if self.disjoint else self.nodes.copy()

    def _hash(self, ids: np.ndarray, trees: np.ndarray | None, admit: bool) -> np.ndarray:
        from gdl_kit.ops._host.kernels.numbering import fill_hashed, number_hashed

        more = len(ids) if admit else 0
        self._nodes = _with_room(self._nodes, self.count, more)
        self._trees = _with_room(self._trees, self.count, more)
        if len(self._table) <= 2 * (self.count + more):
            self._table = np.zeros(1 << (2 * (self.count + more)).bit_length(), np.int64)
            fill_hashed(self._table, self._trees, self._nodes, self.count)
        trees = np.zeros(len(ids), np.int64) if trees is None else trees
        self.count = number_hashed(
            self._table, self._trees, self._nodes, self.count, ids, trees, admit
        )
        return ids


def _borrow(size: int) -> np.ndarray:
    try:
        table = _spare_tables.pop()
    except IndexError:
        return np.zeros(size, np.int32)
    return table if len(table) >= size else np.zeros(size, np.int32)


def _with_room(array: np.ndarray, used: int, more: int) -> np.ndarray:
    if len(array) >= used + more:
        return array
    larger = np.empty(used + more, np.int64)
    larger[:used] = array[:used]
    return larger
