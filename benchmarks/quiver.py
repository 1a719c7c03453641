"""`gdl_kit.scale`: sampling against pyg-lib and DGL, and cache hit rates against hindsight."""

import argparse
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from benchmarks import _race
from gdl_kit import scale
from gdl_kit.perf._compiler.lowering.dgl import Dgl

SIZES, BATCH, BATCHES = [15, 10, 5], 1024, 10
CACHED, SERVED, REQUESTS = 0.2, 64, 200_000


def skewed_requests(nodes: int, count: int, seed: int) -> Tensor:
    """Zipf's law over the nodes in one fixed random order, which has nothing to do with degree."""
    order = torch.randperm(nodes, generator=torch.Generator().manual_seed(99))
    weights = 1 / torch.arange(1, nodes + 1, dtype=torch.float64)
    return order[
        torch.multinomial(weights, count, True, generator=torch.Generator().manual_seed(seed))
    ]


def samplers(topology: scale.CSRTopo, edge_index: Tensor) -> dict[str, Callable[[Tensor], int]]:
    """Each library's sampler, as a function that returns how many edges it drew.

    At each hop, all of them draw neighbours for every node reached so far, relabel the nodes and
    look up the edge ids.
    """
    ours = scale.GraphSageSampler(topology, SIZES)
    found = {"kit": lambda seeds: sum(len(adj.e_id) for adj in ours.sample(seeds).adjs)}
    if pyg_lib := _race.real_extension("pyg_lib", "cpu"):
        indices, eid = topology.indices, topology.eid

        def hop_by_hop(seeds: Tensor) -> int:
            edges = 0
            for size in SIZES:  # one call for all hops would expand only the new nodes
                _, _, seeds, places, *_ = pyg_lib.sampler.neighbor_sample(
                    topology.indptr, indices, seeds, [size], csc=True
                )
                edges += len(eid.index_select(0, places))
            return edges

        found["pyg-lib"] = hop_by_hop
    dgl = Dgl.load()
    graph = dgl.graph(tuple(edge_index), num_nodes=topology.node_count).formats("csc")
    theirs = dgl.dataloading.NeighborSampler(SIZES[::-1])
    found["DGL"] = lambda seeds: sum(b.num_edges() for b in theirs.sample_blocks(graph, seeds)[2])
    return found


def sampling(topology: scale.CSRTopo, edge_index: Tensor) -> None:
    batches = torch.randperm(topology.node_count)[: BATCH * BATCHES].split(BATCH)
    rivals = {
        name: lambda f=f: sum(map(f, batches)) for name, f in samplers(topology, edge_index).items()
    }
    edges = {name: rival() for name, rival in rivals.items()}
    assert max(edges.values()) < 1.02 * min(edges.values()), (
        f"the samplers drew unequal numbers of edges: {edges}"
    )
    each = {name: ms * 1e6 / edges[name] for name, ms in _race.race(rivals).items()}
    for peer in ("pyg-lib", "DGL"):
        if peer in each:
            _race.report(f"{topology.node_count:,} nodes", each["kit"], peer, each[peer])


def caching(topology: scale.CSRTopo) -> None:
    nodes, sampler = topology.node_count, scale.GraphSageSampler(topology, SIZES, seed=0)
    past, future = (skewed_requests(nodes, REQUESTS, seed) for seed in (0, 1))
    seen = torch.bincount(past, minlength=nodes).double()
    # Good-Turing smoothing: the unseen nodes together are as likely as those that were seen once.
    seen += (seen == 1).sum() / nodes
    reads = [sampler.sample(batch).n_id.int() for batch in future.split(SERVED)]
    rankings: dict[str, Any] = {
        "access probability": scale.access_probability(topology, SIZES, seen, SERVED),
        "degree": topology.out_degree,
        "hindsight": torch.bincount(torch.cat(reads), minlength=nodes),
    }
    rates = []
    for ranking in rankings.values():
        feature = scale.Feature(0, ["cpu"], int(CACHED * nodes), probability=ranking)
        feature.from_cpu_tensor(torch.zeros(nodes, dtype=torch.uint8))
        for n_id in reads:
            feature[n_id]
        rates.append(100 * feature.hit_rate)
    cells = " | ".join(f"{rate:.1f}%" for rate in rates)
    print(f"| {nodes:,} nodes | {cells} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, nargs="+", default=[100_000, 1_000_000])
    graphs = [(_race.skewed_graph(n, 10 * n), n) for n in parser.parse_args().nodes]
    topologies = [scale.CSRTopo(edges, num_nodes=count) for edges, count in graphs]
    _race.begin(f"Sampling with fan-out {SIZES}", unit="ns an edge")
    for topo, (edges, _) in zip(topologies, graphs, strict=True):
        sampling(topo, edges)
    print(f"\nHit rates with {CACHED:.0%} of the rows cached\n")
    print("| Graph | Access probability | Degree | Hindsight |\n|---|--:|--:|--:|")
    for topo in topologies:
        caching(topo)
