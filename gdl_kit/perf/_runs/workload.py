"""A model, its data and its optimizer, ready to take steps."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from gdl_kit.perf._runs.graphs import count_outputs
from gdl_kit.perf._runs.job import Job

BATCHES = 4


def default_loss(output: Tensor, y: Tensor) -> Tensor:
    return F.mse_loss(output, y) if y.is_floating_point() else F.cross_entropy(output, y)


def default_optimizer(parameters: Iterable[Tensor]) -> torch.optim.Optimizer:
    return torch.optim.Adam(parameters, lr=0.01)


class Workload:
    """Every variant starts from the same seed, and so from the same weights and batches."""

    def __init__(self, job: Job, code: Any, task: Any, device: torch.device) -> None:
        data = torch.load(job.graph, weights_only=True)
        x, y = data["x"], data["y"]
        if not hasattr(code, "Model"):
            raise AttributeError(f"{job.model} defines no Model(in_features, out_features)")
        torch.manual_seed(0)
        self.model = code.Model(x.size(1), count_outputs(y))
        self.model.to(device)
        self._optimizer = getattr(task, "optimizer", default_optimizer)(self.model.parameters())
        self._loss = getattr(task, "loss", default_loss)
        self._inputs: Iterator[tuple[Tensor, Any, Tensor, Tensor | None]]
        if job.plan.batch_size is None:
            self.batch_count, self._inputs = 1, _whole_graph(data, code, device)
        else:
            self.batch_count, self._inputs = BATCHES, _batches(data, code, device, job)

    def train(self) -> None:
        self.model.train()
        self._optimizer.zero_grad()
        self._next_loss().backward()
        self._optimizer.step()

    def inference(self) -> Callable[[], Tensor]:
        self.model.eval()
        return torch.no_grad()(lambda: self.model(*next(self._inputs)[:2]))

    def fingerprint(self) -> tuple[float, float]:
        """The loss and the norm of the gradient, by which translations are checked to agree."""
        self.model.eval()
        loss = self._next_loss()
        loss.backward()
        grads = [p.grad.to_dense().norm() for p in self.model.parameters() if p.grad is not None]
        return loss.item(), torch.stack(grads).norm().item()

    def _next_loss(self) -> Tensor:
        x, graph, y, rows = next(self._inputs)
        output = self.model(x, graph)
        return self._loss(output if rows is None else output.index_select(0, rows), y)


def _whole_graph(data: dict[str, Tensor], code: Any, device: torch.device) -> Iterator[Any]:
    x, edge_index, rows = data["x"], data["edge_index"], data["train_mask"].nonzero()[:, 0]
    prepare = getattr(code, "prepare", lambda edges, _, device: edges.to(device))
    graph = prepare(edge_index, len(x), device)
    return itertools.repeat((x.to(device), graph, data["y"][rows].to(device), rows.to(device)))


def _batches(data: dict[str, Tensor], code: Any, device: torch.device, job: Job) -> Iterator[Any]:
    """The batches are sampled beforehand. Each step moves its batch and prepares its blocks."""
    from gdl_kit.scale import CSRTopo, GraphSageSampler

    if not hasattr(code, "HOPS") or not hasattr(code, "prepare"):
        raise AttributeError(f"{job.model} needs HOPS and prepare() to train on sampled blocks")
    x, edge_index, labelled = data["x"], data["edge_index"], data["labelled"].nonzero()[:, 0]
    if getattr(code, "SELF_LOOPS", False):  # prepare() adds its own
        edge_index = edge_index[:, edge_index[0] != edge_index[1]]
    topology = CSRTopo(edge_index, num_nodes=len(x))
    sampler = GraphSageSampler(topology, [job.plan.fan_out] * code.HOPS, "cpu", "CPU", seed=0)
    generator, batches = torch.Generator().manual_seed(0), []
    for _ in range(BATCHES):
        targets = labelled[
            torch.randperm(len(labelled), generator=generator)[: job.plan.batch_size]
        ]
        n_id, _, adjs = sampler.sample(targets)
        degree = topology.degree[n_id]
        blocks = [(adj.edge_index, adj.size, degree[: adj.size[0]]) for adj in adjs]
        batches.append((x[n_id], blocks, data["y"][targets]))
    return (
        (rows.to(device), [code.prepare(*block, device) for block in blocks], y.to(device), None)
        for rows, blocks, y in itertools.cycle(batches)
    )
