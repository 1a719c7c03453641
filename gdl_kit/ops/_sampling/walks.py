"""Uniform and node2vec walks, with torch_cluster's signature."""

import numpy as np
import torch
from torch import Tensor

from gdl_kit._internal.checks import check_range
from gdl_kit.ops import _checks
from gdl_kit.ops._host.arrays import draw_seed, untraced
from gdl_kit.ops._host.threads import in_parallel
from gdl_kit.ops._sampling.inputs import Csr, as_ids, as_result

_MAX_NODES = 2**31  # ids are held in 32 bits, so that more of the graph fits in the cache
_STEPS_PER_THREAD = 20_000  # fewer are not worth waking a thread for


@untraced
def random_walk(
    row: Tensor,
    col: Tensor,
    start: Tensor,
    walk_length: int,
    p: float = 1,
    q: float = 1,
    coalesced: bool = True,
    num_nodes: int | None = None,
    return_edge_indices: bool = False,
    *,
    generator: torch.Generator | None = None,
) -> Tensor | tuple[Tensor, Tensor]:
    """Walk `walk_length` steps along the edges `row -> col` from each node of `start`.

    Having come from `t`, a walk weighs an edge to `x` by `1 / p` if `x` is `t`, by 1 if `x` has an
    edge to `t`, and otherwise by `1 / q` (node2vec; Grover and Leskovec, 2016). At a dead end it
    stays where it is. Runs on the host; the results are on `start`'s device.

    >>> random_walk(torch.tensor([0, 1]), torch.tensor([1, 2]), torch.tensor([0]), 3)
    tensor([[0, 1, 2, 2]])

    Args:
        row: `[E]`, the sources.
        col: `[E]`, the targets.
        start: `[W]`, the first node of each walk.
        walk_length: The number of steps.
        p: Above 1, walks avoid stepping back.
        q: Above 1, walks stay near; below 1, they move outward.
        coalesced: Sort the edges by (row, col) first. If false, `row` must be sorted already.
        num_nodes: By default the largest id plus one.
        return_edge_indices: Also return the edges taken.
        generator: The source of randomness; by default torch's.

    Returns:
        The nodes, `[W, walk_length + 1]`, and if asked the edges, `[W, walk_length]`: positions in
        the edge list *after* sorting, and -1 at a dead end.
    """
    sources = as_ids("row", row)
    targets = as_ids("col", col, len(sources), "entry of row")
    given = {"row": sources, "col": targets, "start": as_ids("start", start)}
    if num_nodes is None:
        num_nodes = max(int(ids.max(initial=-1)) for ids in given.values()) + 1
    num_nodes = _checks.as_size("num_nodes", num_nodes)
    if num_nodes > _MAX_NODES:
        raise ValueError(f"expected at most {_MAX_NODES:,} nodes, got {num_nodes:,}")
    for name, ids in given.items():
        check_range(name, ids, num_nodes)

    graph = _compressed(sources, targets, num_nodes, coalesced)
    nodes, edges = _walk(graph, start, walk_length, p, q, return_edge_indices, generator)
    return (nodes, edges) if return_edge_indices else nodes


@untraced
def walk_csr(
    rowptr: Tensor,
    col: Tensor,
    start: Tensor,
    walk_length: int,
    p: float = 1.0,
    q: float = 1.0,
    *,
    generator: torch.Generator | None = None,
    with_edges: bool = True,
) -> tuple[Tensor, Tensor]:
    """`random_walk` on a CSR graph. It reads only the rows of visited nodes and their neighbours.

    Returns:
        The nodes, and the edges as positions in `col` (no rows unless `with_edges`).
    """
    return _walk(Csr(rowptr, col), start, walk_length, p, q, with_edges, generator)


def _compressed(row: np.ndarray, col: np.ndarray, num_nodes: int, sort: bool) -> Csr:
    from gdl_kit.ops._host.kernels.walks import compress

    rowptr = np.zeros(num_nodes + 1, np.int32 if len(row) < 2**31 else np.int64)
    if sort:
        unsorted, col = col, np.empty(len(col), np.int32)
        compress(row, unsorted, rowptr, col)
    elif (row[1:] < row[:-1]).any():
        raise ValueError("expected row to be sorted, since coalesced=False; pass coalesced=True")
    else:
        np.cumsum(np.bincount(row, minlength=num_nodes), out=rowptr[1:])
    return Csr(torch.from_numpy(rowptr), torch.from_numpy(col.astype(np.int32, copy=False)))


def _walk(
    graph: Csr,
    start: Tensor,
    walk_length: int,
    p: float,
    q: float,
    with_edges: bool,
    generator: torch.Generator | None,
) -> tuple[Tensor, Tensor]:
    from gdl_kit.ops._host.kernels.biased_walks import walk_with_bias
    from gdl_kit.ops._host.kernels.walks import walk_uniformly

    starts, steps = as_ids("start", start), _checks.as_size("walk_length", walk_length)
    check_range("start", starts, graph.num_rows)
    bias = _bias(p, q)
    nodes = np.empty((len(starts), steps + 1), np.int64)
    edges = np.empty((len(starts) if with_edges else 0, steps), np.int64)
    nodes[:, 0] = starts
    fault = np.zeros(1, np.bool_)
    task = (graph.rowptr, graph.col, draw_seed(generator), nodes, edges, fault)
    grain = _STEPS_PER_THREAD // (steps + 1) + 1
    if p == 1 and q == 1:
        in_parallel(walk_uniformly, len(starts), *task, grain=grain)
    else:
        repeats = np.zeros(graph.num_rows, np.uint8)
        sieve = _edge_sieve(graph, worthwhile=q != 1 and nodes.size > len(graph.col) // 8)
        in_parallel(walk_with_bias, len(starts), *task, bias, repeats, sieve, grain=grain)
    if fault[0]:
        graph.explain_fault(graph.num_rows)
    return as_result(nodes, start), as_result(edges, start)


def _edge_sieve(graph: Csr, worthwhile: bool) -> np.ndarray:
    """A Bloom filter of the edges.

    Building one reads the whole graph, which a few walks do not repay. They get a filter with all
    its bits set, which rules out no edge.
    """
    from gdl_kit.ops._host.kernels.biased_walks import fill_sieve

    if not worthwhile:
        return np.full(1, -1, np.int64)
    sieve = np.zeros(1 << (len(graph.col) // 8).bit_length(), np.int64)  # 8 to 16 bits an edge
    if not fill_sieve(graph.rowptr, graph.col, sieve):
        graph.explain_fault(graph.num_rows)
    return sieve


def _bias(p: float, q: float) -> tuple[float, ...]:
    """(1 / p, 1, 1 / q), scaled so that none overflows or underflows to 0."""
    for name, value in (("p", p), ("q", q)):
        if not value > 0:
            raise ValueError(f"expected {name} above 0, got {value}")
    costs = (float(p), 1.0, float(q))
    return tuple(max(min(costs) / cost, 1e-300) for cost in costs)
