"""Times competing implementations in turns in one process, and prints the results as tables."""

import argparse
import importlib.util
import statistics
import tracemalloc
from collections.abc import Callable, Mapping
from typing import Any

import torch

import gdl_kit
from gdl_kit.perf._runs.graphs import skewed_graph as skewed_graph
from gdl_kit.perf._step.memory import peak_rise
from gdl_kit.perf._step.timing import time_calls


def race(
    rivals: Mapping[str, Callable[[], object]],
    rounds: int = 5,
    device: str = "cpu",
    warm: bool = False,
) -> dict[str, float]:
    """Each rival's median time in milliseconds, after a warm-up call unless they are `warm`.

    The rivals take turns, so that a change in the machine's load affects them all alike.
    """
    times: dict[str, list[float]] = {name: [] for name in rivals}
    for _ in range(rounds if warm else rounds + 1):
        for name, rival in rivals.items():
            times[name] += time_calls(rival, 1, device)
    return {name: statistics.median(taken[-rounds:]) for name, taken in times.items()}


def report(work: str, ours: float, peer: str, theirs: float) -> None:
    """Print one row of the Markdown table that `begin` opens."""
    print(f"| {work} | {ours:,.1f} | {peer} | {theirs:,.1f} | {theirs / ours:.2f}x |", flush=True)


def begin(title: str, device: str = "cpu", unit: str = "ms") -> None:
    if gdl_kit.device.is_emulated(device):
        raise SystemExit(
            "The emulated device runs on the CPU, so its times say nothing about Gaudi."
        )
    threads = torch.get_num_threads()
    print(
        f"\n{title}: {gdl_kit.device.name(device)}, {threads} threads, torch {torch.__version__}\n"
    )
    print(f"| Work | Kit, {unit} | Peer | Peer, {unit} | Ratio |")
    print("|---|--:|---|--:|--:|", flush=True)


def workload(parser: argparse.ArgumentParser) -> argparse.Namespace:
    """Add the options that the op and layer benchmarks share, parse all, and set up the device."""
    parser.add_argument("--device", default="cpu", help="cpu, cuda or hpu")
    parser.add_argument("--nodes", type=int, default=80_000)
    parser.add_argument("--edges", type=int, help="by default, 15 for each node")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--only", nargs="+", metavar="PART", help="the parts to run")
    options = parser.parse_args()
    options.edges = options.edges or 15 * options.nodes
    gdl_kit.setup(options.device, verbose=False)
    return options


def real_extension(name: str, device: str) -> Any:
    """The peer, if it is installed, is not the kit's stand-in, and has kernels for the device."""
    if device == "hpu" or name in gdl_kit.compat.install() or not importlib.util.find_spec(name):
        return None
    return importlib.import_module(name)


def peak_megabytes(work: Callable[[], object], device: str = "cpu") -> float:
    """How far memory rises during the call. On the CPU that is the whole process's."""
    return peak_rise(work, device) / 1e6


def array_megabytes(work: Callable[[], object]) -> float:
    """The peak of what NumPy and numba allocate during the call; both report to tracemalloc."""
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def growth(work: str, prepare: Callable[[int], Callable[[], object]], options: Any) -> None:
    """Print a row of time and peak memory at the given size and at ten times that."""
    times, peaks = [], []
    for nodes in (options.nodes, 10 * options.nodes):
        call = prepare(nodes)
        times.append(race({work: call}, min(options.rounds, 3), options.device)[work])
        peaks.append(peak_megabytes(call, options.device))
    cells = [f"{a:,.0f} | {b:,.0f} | {b / max(a, 1e-9):.1f}x" for a, b in (times, peaks)]
    print(f"| {work} | {' | '.join(cells)} |", flush=True)


def begin_growth() -> None:
    print("\n| Work | ms | ms at 10x | Growth | Peak MB | Peak MB at 10x | Growth |")
    print("|---|--:|--:|--:|--:|--:|--:|")
