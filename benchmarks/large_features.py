"""Trains from a feature file four times the heap that the process is allowed. Linux only.

The rows are synthetic, and the losses are compared with those from rows that are made on demand.
"""

import argparse
import os
import resource
import tempfile
from collections.abc import Callable
from pathlib import Path

os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"  # stacks count as heap

import numpy as np
import psutil
import torch
from torch import Tensor

from gdl_kit import ops, scale
from gdl_kit.perf._runs.graphs import skewed_graph

WIDTH, INFORMATIVE, STEPS = 16_384, 8, 60
HEADROOM = 400 * 2**20


def rows_of(signal: Tensor, holes: bool) -> Tensor:
    """A row repeats its signal. With `holes` the rest is zero, and takes no room on the disk."""
    if holes:
        return torch.nn.functional.pad(signal, (0, WIDTH - INFORMATIVE))
    return signal.repeat(1, WIDTH // INFORMATIVE)


def write(path: Path, signal: Tensor, holes: bool) -> None:
    stored = np.lib.format.open_memmap(path, "w+", np.float32, (len(signal), WIDTH))
    with path.open("r+b") as file:
        for index, row in enumerate(signal):
            file.seek(stored.offset + index * WIDTH * 4)
            file.write((row if holes else rows_of(row[None], holes)).numpy().tobytes())


def train(
    fetch: Callable[[Tensor], Tensor], topology: scale.CSRTopo, y: Tensor, rate: float
) -> list[float]:
    torch.manual_seed(0)
    own, near = (torch.nn.Linear(WIDTH, INFORMATIVE) for _ in range(2))
    optimizer = torch.optim.Adam([*own.parameters(), *near.parameters()], lr=rate)
    sampler, losses = scale.GraphSageSampler(topology, [4], seed=0), []
    for targets in torch.randint(len(y), (STEPS, 64)):
        n_id, batch_size, (adj,) = sampler.sample(targets)
        x = fetch(n_id)
        out = own(x[:batch_size]) + ops.Graph(adj.edge_index, adj.size).aggregate(near(x), "mean")
        loss = torch.nn.functional.cross_entropy(out, y[targets])
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return losses


def main(folder: Path, holes: bool) -> None:
    torch.optim.Adam([torch.zeros(1)])  # loads what training loads, before the heap is measured
    scale.GraphSageSampler(scale.CSRTopo([[0], [1]]), [1]).sample([1])
    limit = psutil.Process().memory_info().data + HEADROOM
    nodes = 4 * limit // (WIDTH * 4) + 1
    signal = torch.randn(nodes, INFORMATIVE, generator=torch.Generator().manual_seed(0))
    topology = scale.CSRTopo(skewed_graph(nodes, 10 * nodes), num_nodes=nodes)
    write(path := folder / "x.npy", signal, holes)
    resource.setrlimit(resource.RLIMIT_DATA, (limit, limit))
    size = path.stat().st_size
    print(
        f"File: {size / 1e9:.2f} GB. Heap allowed: {limit / 1e9:.2f} GB. Ratio: {size / limit:.2f}"
    )
    try:
        np.load(path)
    except MemoryError:
        print("Loading the file fails, as it should.")
    else:
        raise SystemExit("This system does not enforce the limit, so the run would prove nothing.")

    feature = scale.Feature(0, ["cpu"], "32M", csr_topo=topology, host_cache_size="64M").from_mmap(
        path
    )
    task = topology, signal.argmax(1), 0.05 if holes else 2.5e-5
    losses = train(feature.__getitem__, *task)
    if (
        losses != train(lambda ids: rows_of(signal[ids], holes), *task)
        or losses[-1] > losses[0] / 2
    ):
        raise SystemExit(f"Training from the file went wrong: {losses}")
    print(f"In {STEPS} steps the loss falls from {losses[0]:.2f} to {losses[-1]:.2f},")
    print("and every loss equals that from rows made on demand.")
    print(f"Rows served: {feature.hits}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--holes", action="store_true", help="write a sparse file, which is quick")
    parser.add_argument("--folder", help="where the file goes; it is deleted afterwards")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=options.folder) as scratch:
        main(Path(scratch), options.holes)
