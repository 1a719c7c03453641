"""What a sampler returns, and how to give it a fixed shape."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor


class Adj(NamedTuple):
    """One hop. Its targets are the first `size[1]` of its `size[0]` sources."""

    edge_index: Tensor
    e_id: Tensor  # -1 on padding
    size: tuple[int, int]

    def to(self, *args: Any, **kwargs: Any) -> Adj:
        return Adj(self.edge_index.to(*args, **kwargs), self.e_id.to(*args, **kwargs), self.size)


class Sample(NamedTuple):
    """The nodes reached, targets first, and the hops, outermost first.

    In a sample of fixed shape, padding edges point to an extra target that no real node reads. Any
    model runs on it unchanged, and the first `batch_size` rows of its result are the answer.
    """

    n_id: Tensor
    batch_size: int
    adjs: list[Adj]

    def to(self, *args: Any, **kwargs: Any) -> Sample:
        adjs = [adj.to(*args, **kwargs) for adj in self.adjs]
        return Sample(self.n_id.to(*args, **kwargs), self.batch_size, adjs)


class Buckets:
    """Pads samples to one of a few shapes, each twice as large as the one before.

    The shapes have the proportions of a typical sample. `nodes` and `edges` give the mean numbers
    that one target reaches at each hop, from the target outwards. `limits` gives the numbers of
    nodes and edges in the graph.
    """

    def __init__(
        self, nodes: Sequence[float], edges: Sequence[float], limits: tuple[int, int]
    ) -> None:
        self._nodes, self._edges, self._limits = nodes, edges, limits

    def pad(self, sample: Sample) -> Sample:
        hops = sample.adjs[::-1]
        nodes = [hops[0].size[1], *(hop.size[0] for hop in hops)]
        edges = [len(hop.e_id) for hop in hops]
        scale = 8
        while True:
            # Repeated targets can outnumber the graph's nodes, and then so do their edges.
            rows = [min(round(scale * n), self._limits[0] + scale) + 1 for n in self._nodes]
            slots = [round(scale * max(e, 1)) for e in self._edges]
            capped = [min(count, max(self._limits[1], 1)) for count in slots]
            if all(map(operator.le, edges, capped)):
                slots = capped
            if all(map(operator.lt, nodes, rows)) and all(map(operator.le, edges, slots)):
                break
            scale *= 2
        padded = []
        for hop, count, sources, targets in zip(hops, slots, rows[1:], rows, strict=False):
            spare = count - len(hop.e_id)
            filler = hop.edge_index.new_tensor([[0], [targets - 1]]).expand(2, spare)
            e_id = F.pad(hop.e_id, (0, spare), value=-1)
            padded.append(Adj(torch.cat([hop.edge_index, filler], 1), e_id, (sources, targets)))
        return Sample(
            F.pad(sample.n_id, (0, rows[-1] - nodes[-1])), sample.batch_size, padded[::-1]
        )
