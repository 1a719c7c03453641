"""Walks and neighbour sampling against torch_cluster and pyg-lib, and their growth with size.

.peers/bin/python -m benchmarks.sampling [--rounds N] [--only walks|loader|growth]
"""

import argparse
from collections.abc import Callable
from functools import partial
from typing import Any

import pyg_lib
import torch
import torch_cluster
from torch import Tensor
from torch_geometric.data import Data
from torch_geometric.loader import NeighborLoader
from torch_geometric.sampler.utils import to_csc

from benchmarks._race import array_megabytes, begin, race, report, skewed_graph
from gdl_kit import ops
from gdl_kit._internal.patching import replaced
from gdl_kit.ops._sampling import numbering

NODES, EDGES = 100_000, 1_000_000
FAN_OUT, BATCH, BATCHES, FEATURES = [15, 10, 5], 1024, 20, 64
WALK_LENGTH = 20


def walks(rounds: int) -> None:
    begin(f"One walk of {WALK_LENGTH} steps from each node of an unsorted edge list")
    start = torch.arange(NODES)
    chain = (start, start.roll(1), start, WALK_LENGTH)  # each node has one edge to follow
    assert torch.equal(ops.random_walk(*chain), torch_cluster.random_walk(*chain))
    half = skewed_graph(NODES, EDGES // 2)
    row, col = torch.cat([half, half.flip(0)], dim=1)  # undirected, as node2vec is used
    for p, q in [(1, 1), (0.5, 2), (2, 0.5), (200, 1), (0.25, 4)]:
        task = (row, col, start, WALK_LENGTH, p, q)
        steps = ops.random_walk(*task)
        assert torch.isin(steps[:, :-1] * NODES + steps[:, 1:], row * NODES + col)[row].all()
        rivals = {"kit": ops.random_walk, "peer": torch_cluster.random_walk}
        ms = race({name: partial(walk, *task) for name, walk in rivals.items()}, rounds)
        report(f"p = {p}, q = {q}", ms["kit"], "torch_cluster", ms["peer"])


def loader(rounds: int) -> None:
    begin(f"{BATCHES} batches of {BATCH} seeds, fan-out {FAN_OUT}")
    data = Data(edge_index=skewed_graph(NODES, EDGES), num_nodes=NODES)
    seeds = torch.randperm(NODES)[: BATCH * BATCHES]
    colptr, row, _ = to_csc(data)
    rivals = {"kit": ops.neighbor_sample, "peer": pyg_lib.sampler.neighbor_sample}
    whole = [sample(colptr, row, seeds[:64], [-1, -1]) for sample in rivals.values()]
    torch.testing.assert_close(*whole, rtol=0, atol=0)

    def sample_all(sample: Callable[..., Any], **options: Any) -> int:
        return sum(len(sample(colptr, row, s, FAN_OUT, **options)[0]) for s in seeds.split(BATCH))

    for work, options in [("the operator alone", {}), ("the same, disjoint", {"disjoint": True})]:
        runs = {name: partial(sample_all, sample, **options) for name, sample in rivals.items()}
        assert abs(runs["kit"]() / runs["peer"]() - 1) < 0.02  # the same work: as many edges
        ms = race(runs, rounds)
        report(work, ms["kit"], "pyg-lib", ms["peer"])

    def epoch(batches: NeighborLoader, operator: Callable[..., Any]) -> None:
        with replaced(torch.ops.pyg, "neighbor_sample", operator):
            for _ in batches:
                pass

    operators = {"kit": ops.neighbor_sample, "peer": torch.ops.pyg.neighbor_sample}
    for features in (0, FEATURES):
        data.x = torch.randn(NODES, features) if features else None
        batches = NeighborLoader(data, FAN_OUT, input_nodes=seeds, batch_size=BATCH)
        ms = race({name: partial(epoch, batches, op) for name, op in operators.items()}, rounds)
        report(f"NeighborLoader, {features} features", ms["kit"], "pyg-lib", ms["peer"])


def _work_at(scale: int) -> dict[str, Callable[[], object]]:
    nodes = NODES * scale
    edge_index = skewed_graph(nodes, EDGES * scale)
    colptr, row, _ = to_csc(Data(edge_index=edge_index, num_nodes=nodes))
    everyone: Tensor = torch.randperm(nodes)
    walk = partial(ops.random_walk, *edge_index, everyone, WALK_LENGTH)
    sample = partial(ops.neighbor_sample, colptr, row, num_neighbors=FAN_OUT)
    return {
        "uniform walks from every node": walk,
        "biased walks from every node": partial(walk, 0.5, 2),
        "sampling from 1% of the nodes": partial(sample, everyone[: nodes // 100]),
        "sampling from 16 nodes": partial(sample, everyone[:16]),
    }


def _peak_megabytes(work: Callable[[], object]) -> float:
    numbering._spare_tables.clear()  # so that the table that calls share is counted
    return array_megabytes(work)


def growth(rounds: int) -> None:
    print("\nAt ten times the nodes and edges\n")
    print("| Work | ms | ms, 10x | Growth | Peak MB | Peak MB, 10x | Growth |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    small, large = _work_at(1), _work_at(10)
    for name in small:
        pair = {"small": small[name], "large": large[name]}
        figures = [list(race(pair, rounds).values()), list(map(_peak_megabytes, pair.values()))]
        cells = " | ".join(f"{a:,.1f} | {b:,.1f} | {b / a:.1f}x" for a, b in figures)
        print(f"| {name} | {cells} |", flush=True)


def main() -> None:
    parts = {"walks": walks, "loader": loader, "growth": growth}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--only", choices=list(parts))
    arguments = parser.parse_args()
    torch.manual_seed(0)
    for name, part in parts.items():
        if arguments.only in (None, name):
            part(arguments.rounds)


if __name__ == "__main__":
    main()
