"""Samplers that choose nodes first and then take the edges between them."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor

from gdl_kit._internal.checks import check_range
from gdl_kit.ops import _checks
from gdl_kit.ops._host.arrays import draw_seed, untraced
from gdl_kit.ops._sampling.inputs import Csr, as_ids, as_result
from gdl_kit.ops._sampling.neighbors import EdgeType, as_fan_outs, neighbor_sample, open_graph
from gdl_kit.ops._sampling.numbering import Numbering
from gdl_kit.ops._sampling.relation import Draws, Edges, Relation

_HGT_FAN_OUT = 50  # torch_sparse's cap on the edges of a node that HGT sampling looks at


@untraced
def subgraph(
    rowptr: Tensor, col: Tensor, nodes: Tensor, return_edge_id: bool = True
) -> tuple[Tensor, Tensor, Tensor | None]:
    """The `rowptr`, `col` and edge ids of the subgraph that `nodes` induce, numbered as `nodes`."""
    graph, ids = Csr(rowptr, col), as_ids("nodes", nodes)
    check_range("nodes", ids, graph.num_rows)
    starts, edges = _induce(graph, ids)
    edge_id = as_result(edges.ids, nodes) if return_edge_id else None
    return as_result(starts, nodes), as_result(edges.ends, nodes), edge_id


@untraced
def ego_sample(
    rowptr: Tensor,
    col: Tensor,
    seed: Tensor,
    depth: int,
    num_neighbors: int,
    replace: bool = False,
    *,
    generator: torch.Generator | None = None,
) -> tuple[Tensor, ...]:
    """For each seed, the subgraph induced by a sampled neighbourhood (ShaDow; Zeng et al., 2021).

    Returns:
        Six tensors: `rowptr` and `col` of all the subgraphs joined into one graph; their nodes,
        ascending within each subgraph; their edge ids; the boundaries between the subgraphs; and
        the position of each seed.
    """
    graph, seeds = Csr(rowptr, col), as_ids("seed", seed)
    pairs = neighbor_sample(
        torch.from_numpy(graph.rowptr),
        torch.from_numpy(graph.col),
        torch.from_numpy(seeds.astype(np.int64)),
        [num_neighbors] * _checks.as_size("depth", depth),
        replace=replace,
        disjoint=True,
        generator=generator,
    )[2].numpy()
    order = np.lexsort((pairs[:, 1], pairs[:, 0]))
    trees, nodes = pairs[order, 0], pairs[order, 1]
    starts, edges = _induce(graph, nodes, trees)
    bounds = np.searchsorted(trees, np.arange(len(seeds) + 1))
    roots = np.flatnonzero(order < len(seeds))
    return tuple(as_result(a, seed) for a in (starts, edges.ends, nodes, edges.ids, bounds, roots))


@untraced
def hgt_sample(
    colptr_dict: Mapping[EdgeType, Tensor],
    row_dict: Mapping[EdgeType, Tensor],
    seed_dict: Mapping[str, Tensor],
    num_samples_dict: Mapping[str, Sequence[int]],
    num_hops: int,
    *,
    generator: torch.Generator | None = None,
) -> tuple[
    dict[str, Tensor], dict[EdgeType, Tensor], dict[EdgeType, Tensor], dict[EdgeType, Tensor]
]:
    """A fixed number of nodes of each type in each hop (HGT; Hu et al., 2020).

    Each node in the sample shares a budget of 1 among its neighbours of each edge type, and new
    nodes are drawn in proportion to the square of the budget that they have received.

    Returns:
        The nodes of each type that has any, and the `row`, `col` and ids of the edges among them.
    """
    relations, found = open_graph(colptr_dict, row_dict, seed_dict, csc=True)
    quotas, listed = as_fan_outs("num_samples", num_samples_dict, found)
    if _checks.as_size("num_hops", num_hops) > listed:
        raise ValueError(f"expected num_samples for {num_hops} hops, got {listed}")
    draws, random = Draws(generator), np.random.default_rng(draw_seed(generator))
    nothing: tuple[np.ndarray, np.ndarray] = (np.empty(0, np.int64), np.empty(0))
    budgets = {kind: [nothing] for kind in found}  # pairs of nodes and their shares
    expanded = dict.fromkeys(found, 0)
    for hop in range(num_hops):
        for (source_type, _, target_type), relation in relations.items():
            edges = relation.draw(
                expanded[target_type], found[target_type].count, _HGT_FAN_OUT, draws
            )
            budgets[source_type].append((edges.ends, 1 / np.bincount(edges.owners)[edges.owners]))
        for kind, nodes in found.items():
            expanded[kind] = nodes.count
            reached, shares = map(np.concatenate, zip(*budgets[kind], strict=True))
            outside = nodes.find(reached.copy()) < 0
            candidates, candidate_of_share = np.unique(reached[outside], return_inverse=True)
            budget = np.bincount(candidate_of_share, shares[outside])
            budgets[kind] = [(candidates, budget)]
            ranking = np.argsort(random.exponential(size=len(budget)) / budget**2)
            quota = quotas[kind][hop]
            nodes.add(candidates[ranking if quota < 0 else ranking[:quota]])

    like = next(iter(seed_dict.values()))
    among = {
        kind: relation.inside(relation.draw(0, relation.source.count, _HGT_FAN_OUT, draws))
        for kind, relation in relations.items()
    }
    closed = {kind: nodes.close() for kind, nodes in found.items()}
    return (
        {kind: as_result(nodes, like) for kind, nodes in closed.items() if len(nodes)},
        {kind: as_result(edges.ends, like) for kind, edges in among.items()},
        {kind: as_result(edges.owners, like) for kind, edges in among.items()},
        {kind: as_result(edges.ids, like) for kind, edges in among.items()},
    )


def _induce(
    graph: Csr, nodes: np.ndarray, trees: np.ndarray | None = None
) -> tuple[np.ndarray, Edges]:
    numbering = Numbering(graph.num_rows, nodes, trees)
    edges = Relation(graph, numbering, numbering).induced()
    numbering.close()
    return np.searchsorted(edges.owners, np.arange(len(nodes) + 1)), edges
