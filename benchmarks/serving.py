"""`InferenceServer` against PyG and DGL servers, under open-loop Poisson load.

A server's capacity is the highest rate at which it answers everything with a p99 within the bound.
Each baseline gets its best batch size and thread count. The sender shares the servers' process.
"""

import argparse
import gc
import statistics
import threading
import time
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import psutil
import torch
from torch import Tensor

from benchmarks import _race, _servers
from gdl_kit import scale

SIZES, BOUND_MS, SECONDS = [25, 10], 50, 1.5
BATCH_SIZES = (32, 64, 128, 256, 512)


class Setting(NamedTuple):
    name: str
    start: Callable[[], Any]
    threads: int


def trial(
    setting: Setting, requests: Tensor, rate: float, seconds: float, seed: int = 0
) -> scale.Load:
    torch.set_num_threads(setting.threads)
    gc.collect()
    with setting.start() as server:
        scale.poisson_load(server.submit, requests, rate, 0.1, patience=2)  # warm-up
        return scale.poisson_load(server.submit, requests, rate, seconds, seed=seed, patience=0.5)


def holds(setting: Setting, requests: Tensor, rate: float) -> bool:
    """Whether the server keeps up. It gets two tries, so that one pause does not decide."""
    for seed in range(2):
        load = trial(setting, requests, rate, SECONDS, seed)
        if load.answered == load.sent and load.p99_ms <= BOUND_MS:
            return True
        if not load.p99_ms < 3 * BOUND_MS or load.answered < 0.9 * load.sent:
            break
    return False


def capacity(setting: Setting, requests: Tensor, ceiling: float, floor: float = 0) -> float:
    """The highest rate that holds, in steps of 10% down from `ceiling`; 0 if not above `floor`."""
    rate = ceiling
    while rate > max(floor, ceiling / 4):
        if holds(setting, requests, rate):
            return rate
        rate *= 0.9
    return 0


def flat_out(setting: Setting, requests: Tensor, count: int) -> float:
    """Requests a second when they are all waiting from the start."""
    torch.set_num_threads(setting.threads)
    with setting.start() as server:
        paces = []
        for part in requests[: 3 * count].split(count):
            start = time.perf_counter()
            for future in [server.submit(node) for node in part.tolist()]:
                future.result()
            paces.append(count / (time.perf_counter() - start))
    return max(paces)


def best(settings: list[Setting], requests: Tensor, count: int) -> tuple[float, Setting]:
    paced = sorted(((flat_out(s, requests, count), s) for s in settings), key=lambda p: -p[0])
    found = 0.0, paced[0][1]
    for pace, setting in paced:
        found = max(
            found, (capacity(setting, requests, 1.05 * pace, found[0]), setting), key=lambda p: p[0]
        )
    return found


def check_agreement(nodes: int = 2000) -> None:
    edge_index, x = _race.skewed_graph(nodes, 10 * nodes), torch.randn(nodes, _servers.FEATURES)
    with _servers.kit_server(scale.CSRTopo(edge_index, num_nodes=nodes), x, [-1, -1]) as server:
        expected = server.predict(torch.arange(50))
    for make in (_servers.pyg_inference, _servers.dgl_inference):
        got = make(edge_index, x, [-1, -1])(torch.arange(50)).detach()
        torch.testing.assert_close(got, expected, rtol=1e-4, atol=1e-4)


def overload(setting: Setting, requests: Tensor, rate: float, seconds: float) -> None:
    levels, done = [], threading.Event()

    def watch() -> None:
        while not done.wait(1):
            levels.append(psutil.Process().memory_info().rss / 1e6)

    threading.Thread(target=watch).start()
    torch.set_num_threads(setting.threads)
    with setting.start() as server:
        start = time.perf_counter()
        load = scale.poisson_load(server.submit, requests, rate, seconds)
        taken = time.perf_counter() - start
        done.set()
    early, late = (statistics.median(part) for part in (levels[5:15], levels[-12:-2]))
    print(
        f"Overload: {load.sent:,} requests in {taken:.0f} s; {load.answered:,} answered, "
        f"{load.refused:,} refused, {load.failed} failed, {load.lost} lost. "
        f"Memory: {early:,.0f} MB near the start, {late:,.0f} MB near the end.",
        flush=True,
    )


def compare(nodes: int, overload_seconds: float) -> None:
    edge_index, x = _race.skewed_graph(nodes, 10 * nodes), torch.randn(nodes, _servers.FEATURES)
    requests = torch.randint(nodes, (200_000,), generator=torch.Generator().manual_seed(0))
    threads = sorted({1, psutil.cpu_count()})

    def baseline(infer: _servers.Infer, sizes: tuple[int, ...]) -> list[Setting]:
        start = partial(_servers.FixedBatchServer, infer)
        return [Setting(f"batches of {b}", partial(start, b), t) for b in sizes for t in threads]

    pyg, dgl = (
        make(edge_index, x, SIZES) for make in (_servers.pyg_inference, _servers.dgl_inference)
    )
    start = partial(_servers.kit_server, scale.CSRTopo(edge_index, num_nodes=nodes), x, SIZES)
    gc.freeze()  # otherwise a full garbage collection would add to one server's p99
    rate, ours = best([Setting("defaults", start, t) for t in threads], requests, 4096)
    peers = {
        "PyG, one at a time": best(baseline(pyg, (1,)), requests, 256),
        "PyG": best(baseline(pyg, BATCH_SIZES), requests, 2048),
        "DGL": best(baseline(dgl, BATCH_SIZES), requests, 2048),
    }
    print(f"\n{nodes:,} nodes: requests a second with a p99 of at most {BOUND_MS} ms\n")
    print("| Server | Setting | Threads | Requests a second | Ratio |\n|---|---|--:|--:|--:|")
    print(f"| kit | defaults | {ours.threads} | {rate:,.0f} | |")
    for name, (theirs, setting) in peers.items():
        ratio = rate / max(theirs, 1)
        print(
            f"| {name} | {setting.name} | {setting.threads} | {theirs:,.0f} | {ratio:.2f}x |",
            flush=True,
        )

    name, (theirs, setting) = max(peers.items(), key=lambda pair: pair[1][0])
    tails = [
        [trial(s, requests, 0.8 * theirs, 3, seed).p99_ms for s in (ours, setting)]
        for seed in range(3)
    ]
    mine, other = map(statistics.median, zip(*tails, strict=True))
    _race.begin(f"p99 at {0.8 * theirs:,.0f} requests a second")
    _race.report(f"{nodes:,} nodes", mine, name, other)
    if overload_seconds:
        overload(ours, requests, 5 * rate, overload_seconds)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, nargs="+", default=[100_000, 1_000_000])
    parser.add_argument("--overload", type=float, default=60, metavar="SECONDS", help="0 skips it")
    options = parser.parse_args()
    if _race.real_extension("pyg_lib", "cpu") is None:
        raise SystemExit("This needs the real pyg-lib: run it with .peers/bin/python (make peers).")
    check_agreement()
    for size in options.nodes:
        compare(size, options.overload)
