"""`gdl-kit serve` against FastAPI around PyG, over HTTP, with wrk sending the load.

A server's capacity is the highest rate at which it answers everything with a p99 within the bound.
The kit runs with its defaults, and each peer with the best setting that a search finds. The load is
a closed loop, so it slows down with the server: under independent arrivals at the same rate, the
p99 of every server would be higher.
"""

import argparse
import json
import os
import re
import statistics
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import psutil
import torch
from torch import Tensor
from torch_geometric.utils import k_hop_subgraph

from benchmarks import _race, _served_model, _wrk

FEATURES, CLASSES, FAN_OUT = 128, 16, [25, 10]
MOST_CONNECTIONS = 512  # a process may often have only 1,024 files open
THREADS = sorted({1, os.cpu_count() or 1})
BATCHING = {"on_thread": [False, True], "threads": THREADS, "batch_size": [512, 128, 32, 8]}
# The values to try for each of a peer's settings. The search starts from the first of each.
PEERS = {
    "unbatched": {"threads": THREADS},
    "batched": BATCHING,
    "trimmed": {**BATCHING, "trimmed": [True]},
}


@dataclass
class Rival:
    name: str
    server: _wrk.Server
    request_size: int
    bound_ms: float
    setting: dict[str, Any] = field(default_factory=dict)
    connections: int = 16

    def trial(self, connections: int, seconds: int = 1) -> _wrk.Load:
        self.apply_setting()
        load = self.server.load(connections, self.request_size, seconds)
        if load.refused or load.lost or not load.answered:
            raise SystemExit(f"{self.name} did not answer everything: {load}")
        self.server.ask("/predict", {"nodes": [0]})  # waits for the requests that wrk left behind
        return load

    def apply_setting(self) -> None:
        if self.setting:
            self.server.ask("/setting", self.setting)

    def worth(self, load: _wrk.Load) -> float:
        """The rate, marked down by as much as the p99 is over the bound."""
        return load.rate * min(1, self.bound_ms / load.p99_ms)

    def connections_for_bound(self, load: _wrk.Load) -> int:
        """Latency grows about in proportion to the connections."""
        scaled = load.connections * 0.85 * self.bound_ms / load.p99_ms
        return max(1, min(int(scaled), MOST_CONNECTIONS))

    def tune(self, choices: dict[str, list[Any]]) -> None:
        """Search for the best number of connections and, one after another, each best setting."""
        self.setting = {name: values[0] for name, values in choices.items()}
        loads = [self.trial(self.connections)]
        for _ in range(2):
            loads.append(self.trial(self.connections_for_bound(loads[-1])))
        best = max(loads, key=self.worth)
        for name, values in choices.items():
            for value in values[1:]:
                before, self.setting = self.setting, {**self.setting, name: value}
                load = self.trial(best.connections)
                if self.worth(load) > self.worth(best):
                    best = load
                else:
                    self.setting = before
        most = self.connections_for_bound(best)
        # Fewer connections can be faster, since smaller batches fit the processor's caches.
        loads = [best, self.trial(most), self.trial(max(most // 2, 1))]
        self.connections = max(loads, key=self.worth).connections

    def capacity(self, seconds: int) -> _wrk.Load:
        """A load within the bound, with fewer connections if need be."""
        load = self.trial(self.connections, seconds)
        while load.p99_ms > self.bound_ms and load.connections > 1:
            load = self.trial(load.connections * 2 // 3, seconds)
        return load


def write_files(folder: Path, nodes: int) -> tuple[list[int], Tensor]:
    """Save a graph and weights. Return some nodes whose answers are not random, and those answers.

    The fan-out leaves out no neighbour of these nodes, at either hop.
    """
    torch.manual_seed(0)
    edge_index, x = _race.skewed_graph(nodes, 10 * nodes), torch.randn(nodes, FEATURES)
    model = _served_model.Model(FEATURES, CLASSES).eval()
    torch.save({"x": x, "edge_index": edge_index}, folder / "graph.pt")
    torch.save(model.state_dict(), folder / "weights.pt")
    degree = edge_index[1].bincount(minlength=nodes)
    is_whole = (degree > 1) & (degree <= min(FAN_OUT))
    is_whole[edge_index[1, degree[edge_index[0]] > min(FAN_OUT)]] = False
    targets = is_whole.nonzero().flatten()[:50]
    reached, edges, places, _ = k_hop_subgraph(targets, 2, edge_index, True, nodes)
    return targets.tolist(), model(x[reached], edges)[places].detach()


def check_answers(rival: Rival, targets: list[int], expected: Tensor) -> None:
    """Several clients at once must each get the answers of full-graph inference."""

    def outputs_for(start: int) -> Tensor:
        query = {"nodes": targets[start : start + rival.request_size]}
        return torch.tensor(json.loads(rival.server.ask("/predict", query))["outputs"])

    rival.apply_setting()
    with ThreadPoolExecutor(8) as pool:
        parts = list(pool.map(outputs_for, range(0, len(targets), rival.request_size)))
    torch.testing.assert_close(torch.cat(parts), expected, rtol=1e-4, atol=1e-4)


def race(rivals: list[Rival], rounds: int, seconds: int) -> list[_wrk.Load]:
    """Each rival's median load. They take turns, so that the machine's moods affect all alike."""
    turns = [[rival.capacity(seconds) for rival in rivals] for _ in range(rounds)]
    by_rival = zip(*turns, strict=True)
    return [sorted(loads, key=lambda load: load.rate)[rounds // 2] for loads in by_rival]


def counted_by(server: _wrk.Server) -> dict[str, int]:
    counts = re.findall(r'outcome="(\w+)"} (\d+)', server.ask("/metrics").decode())
    return {outcome: int(count) for outcome, count in counts}


def overload(server: _wrk.Server, seconds: int) -> str:
    """A row on a load that asks about twice as many nodes at a time as the queue takes."""
    before, megabytes = counted_by(server), []
    with ThreadPoolExecutor(1) as pool:
        sending = pool.submit(server.load, MOST_CONNECTIONS, 17, seconds)
        while not sending.done():
            megabytes.append(psutil.Process(server.pid).memory_info().rss / 1e6)
            time.sleep(0.1)
    load, after = sending.result(), counted_by(server)
    # wrk hangs up on the last request of each connection, so the server may count that many more.
    unseen = [after[name] - before[name] - getattr(load, name) for name in ("answered", "refused")]
    lost = load.lost + after["failed"] - before["failed"]
    if lost or not load.refused or min(unseen) < 0 or sum(unseen) > load.connections:
        raise SystemExit(
            f"Under overload wrk saw {load}; the counts went from {before} to {after}."
        )
    quarter = len(megabytes) // 4
    early, late = map(statistics.median, (megabytes[quarter : 2 * quarter], megabytes[-quarter:]))
    cells = (server.node_count, load.answered, load.refused, lost, load.p99_ms, early, late)
    return row(*(f"{cell:,.0f}" for cell in cells))


def row(*cells: object) -> str:
    return f"| {' | '.join(map(str, cells))} |"


def compare(nodes: int, folder: Path, options: argparse.Namespace) -> tuple[list[str], list[str]]:
    """Print the details of each race. Return the rows of ratios, and the row on overload."""
    targets, expected = write_files(folder, nodes)
    shared = [f"--graph={folder / 'graph.pt'}", f"--weights={folder / 'weights.pt'}"]
    shared += [f"--out-features={CLASSES}", "--fan-out", *map(str, FAN_OUT)]
    command = ["serve", _served_model.__file__, *shared, "--device=cpu", "--port=0"]
    ratios = []
    with (
        _wrk.running("benchmarks._servers", shared, nodes) as peer,
        _wrk.running("gdl_kit.cli", command, nodes) as kit,
    ):
        for size in options.request_sizes:
            work = f"requests for {size} of {nodes:,} nodes"
            rivals = [Rival("gdl-kit serve", kit, size, options.p99_ms)]
            rivals += [Rival(name, peer, size, options.p99_ms) for name in options.peers]
            for rival in rivals:
                rival.tune(PEERS.get(rival.name, {}))
                check_answers(rival, targets, expected)
            loads = race(rivals, options.rounds, options.seconds)
            for rival, load in zip(rivals, loads, strict=True):
                setting = ", ".join(f"{name}={value}" for name, value in rival.setting.items())
                figures = load.connections, f"{load.rate:,.0f}", f"{load.p99_ms:.1f}"
                print(row(work, rival.name, setting or "defaults", *figures), flush=True)
            ours, *theirs = (load.rate for load in loads)
            cells = (f"{rate:,.0f} | {ours / rate:.2f}x" for rate in theirs)
            ratios.append(row(work, f"{ours:,.0f}", *cells))
        return ratios, [overload(kit, options.overload)] if options.overload else []


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--nodes", type=int, nargs="+", default=[100_000, 1_000_000], help="each has ten edges")
    add("--request-sizes", type=int, nargs="+", default=[1, 7], metavar="NODES")
    add("--peers", nargs="*", choices=PEERS, default=list(PEERS))
    add("--p99-ms", type=float, default=50, help="the bound on the latency")
    add("--rounds", type=int, default=3)
    add("--seconds", type=int, default=2, help="the length of each server's turn in a round")
    add("--overload", type=int, default=10, metavar="SECONDS", help="0 skips it")
    options = parser.parse_args()
    if _wrk.WRK is None:
        raise SystemExit("This needs wrk: run it with .peers/bin/python (make peers).")
    print(f"\nServing over HTTP, with a p99 of at most {options.p99_ms:g} ms\n")
    print("| Requests | Server | Setting | Connections | Answers a second | p99, ms |")
    print("|---|---|---|--:|--:|--:|", flush=True)
    ratios, overloads = [], []
    for nodes in options.nodes:
        with tempfile.TemporaryDirectory() as folder:
            new_ratios, new_overloads = compare(nodes, Path(folder), options)
        ratios += new_ratios
        overloads += new_overloads
    header = row("Work", "Kit, a second", *(f"FastAPI, {name} | Ratio" for name in options.peers))
    print("", header, "|---|--:|" + "--:|--:|" * len(options.peers), *ratios, sep="\n")
    if overloads:
        print("\n| Nodes | Answered | Refused | Failed or lost | p99, ms | MB early | MB late |")
        print("|--:|--:|--:|--:|--:|--:|--:|", *overloads, sep="\n")


if __name__ == "__main__":
    main()
