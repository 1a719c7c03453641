"""One hop along the edges of one type. Every sampler is built from such hops."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, NoReturn

import numpy as np
import torch

from gdl_kit._internal.checks import check_range
from gdl_kit.ops._host.arrays import draw_seed
from gdl_kit.ops._sampling.inputs import Csr, check_weights
from gdl_kit.ops._sampling.numbering import Numbering

_MAX_DRAWS = 2**40  # in one hop: more than fits in memory, but too few to overflow a count
_SCAN_EDGES = 2**20  # candidates held at a time while collecting induced edges


class Edges(NamedTuple):
    owners: np.ndarray  # the number of the node whose row holds the edge
    ends: np.ndarray  # the node at the other end, or its number
    ids: np.ndarray  # the position in `col`


def joined(parts: Sequence[Edges]) -> Edges:
    if len(parts) == 1:
        return parts[0]
    return Edges(*map(np.concatenate, zip(_no_edges(), *parts, strict=True)))


def _no_edges() -> Edges:
    return Edges(*(np.empty(0, np.int64) for _ in range(3)))


class Draws:
    """The options for drawing edges in one call, and that call's random streams."""

    def __init__(
        self, generator: torch.Generator | None, replace: bool = False, latest: bool = False
    ) -> None:
        self.replace = bool(replace)
        self.latest = latest
        self._seed = draw_seed(generator)
        self._streams = 0

    def next_stream(self) -> tuple[int, int]:
        self._streams += 1
        return self._seed, self._streams


@dataclass
class Relation:
    graph: Csr
    source: Numbering
    target: Numbering
    weight: np.ndarray | None = None
    time: np.ndarray | None = None  # of each edge, or of each target node
    time_on_nodes: bool = False
    seed_time: np.ndarray | None = None  # of each tree

    def expand(self, begin: int, end: int, count: int, draws: Draws) -> Edges:
        """Draw for the source nodes numbered `begin` to `end - 1`, and number the ends."""
        edges = self.draw(begin, end, count, draws)
        self.target.add(edges.ends, self._trees(edges))
        return edges

    def draw(self, begin: int, end: int, count: int, draws: Draws) -> Edges:
        """`count` edges for each of those nodes, or all if it is negative."""
        if begin == end or count == 0:
            return _no_edges()
        first, last = self._ranges(begin, end)
        if draws.latest and self.time is not None and count > 0:
            np.maximum(first, last - count, out=first)
        return self._take(begin, first, last, count, draws)

    def induced(self) -> Edges:
        """Every edge between two nodes of the sample."""
        first, last = self._ranges(0, self.source.count)
        pieces = np.cumsum(last - first) // _SCAN_EDGES
        bounds = [0, *(np.flatnonzero(np.diff(pieces)) + 1).tolist(), len(first)]
        spans = map(slice, bounds, bounds[1:])
        return joined(
            [self.inside(self._take(at.start, first[at], last[at], -1, None)) for at in spans]
        )

    def inside(self, edges: Edges) -> Edges:
        """The edges that end at a node of the sample, with that node replaced by its number."""
        kept = np.flatnonzero(self.target.find(edges.ends, self._trees(edges)) >= 0)
        return Edges(*(array[kept] for array in edges))

    def _trees(self, edges: Edges) -> np.ndarray | None:
        return self.source.trees[edges.owners] if self.source.disjoint else None

    def _ranges(self, begin: int, end: int) -> tuple[np.ndarray, np.ndarray]:
        from gdl_kit.ops._host.kernels.neighbors import drop_future, find_edges

        graph, nodes = self.graph, self.source.nodes[begin:end]
        first, last = np.empty_like(nodes), np.empty_like(nodes)
        if not find_edges(graph.rowptr, len(graph.col), nodes, first, last):
            check_range(f"a node to look up in rowptr{graph.where}", nodes, graph.num_rows)
            graph.explain_fault(self.target.size)
        if self.time is not None and self.seed_time is not None:
            now = self.seed_time[self.source.trees[begin:end]]
            if not drop_future(graph.col, self.time, self.time_on_nodes, now, first, last):
                self._explain_time()
        return first, last

    def _take(
        self, begin: int, first: np.ndarray, last: np.ndarray, count: int, draws: Draws | None
    ) -> Edges:
        from gdl_kit.ops._host.kernels import neighbors

        replace = draws is not None and draws.replace
        if replace and count * len(first) > _MAX_DRAWS:
            raise ValueError(f"cannot draw {count} neighbours for each of {len(first)} nodes")
        total, widest = neighbors.count_draws(first, last, count, replace)
        owners, ends, ids = (np.empty(total, np.int64) for _ in range(3))
        stream = (0, 0) if draws is None else draws.next_stream()
        task = (first, last, count, replace, widest, *stream, begin, owners, ids)
        if self.weight is None:
            neighbors.draw_uniform(*task)
        elif not neighbors.draw_weighted(*task, self.weight):
            check_weights(f"edge_weight{self.graph.where}", self.weight)
            raise ValueError(
                f"expected edge_weight{self.graph.where} to have a finite, positive sum over "
                "the edges of each node whose neighbours are sampled"
            )
        if not neighbors.read_ends(self.graph.col, ids, self.target.size, ends):
            self.graph.explain_fault(self.target.size)
        if self.time is not None and self.seed_time is not None:
            # Bisection assumes sorted times. An unsorted row must not let later edges through.
            now = self.seed_time[self.source.trees[owners]]
            if not (self.time[ends if self.time_on_nodes else ids] <= now).all():
                self._explain_time()
        return Edges(owners, ends, ids)

    def _explain_time(self) -> NoReturn:
        self.graph.check(self.target.size)
        name = "node_time" if self.time_on_nodes else "edge_time"
        raise ValueError(
            f"expected the edges of each node{self.graph.where} to be sorted by {name}, oldest "
            "first and without NaN; found a non-sorted temporal neighborhood"
        )
