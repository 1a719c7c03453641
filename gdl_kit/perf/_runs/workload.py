"""A model, its data and its optimizer, ready to take steps."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch_geometric.nn import MessagePassing

from gdl_kit import device as devices
from gdl_kit import nn
from gdl_kit.perf._runs import batches
from gdl_kit.perf._runs.batches import Step
from gdl_kit.perf._runs.changes import Changes
from gdl_kit.perf._runs.job import Job
from gdl_kit.perf._runs.model_file import Forward, build_model
from gdl_kit.perf._runs.variants import COMPILED, CONVERTED, OWN, PADDED, changes_of


def default_loss(output: Tensor, y: Tensor) -> Tensor:
    if y.is_floating_point():
        output = output.unsqueeze(1) if output.dim() == 1 else output  # or it would broadcast
        return F.mse_loss(output, torch.where(y.isnan(), output.detach(), y))
    if output.numel() == y.numel():  # one logit for two classes
        return F.binary_cross_entropy_with_logits(output.flatten(), y.to(output.dtype))
    return F.cross_entropy(output, y)


def default_optimizer(parameters: Iterable[Tensor]) -> torch.optim.Optimizer:
    return torch.optim.Adam(parameters, lr=0.01)


class Workload:
    """Every variant starts from the same seed, and so from the same weights and batches."""

    def __init__(
        self, job: Job, code: Any, task: Any, device: torch.device, changes: Changes | None = None
    ) -> None:
        stored = torch.load(job.graph, weights_only=True)
        wanted, changes = changes_of(job.mode), changes or Changes()
        devices.seed(0)
        self.model = build_model(code, *stored["sizes"])
        self._forward = Forward(self.model, prefer_pair=job.mode == OWN and "graph" in stored)
        self._labels_graphs = stored["labels_graphs"]
        self._takes_blocks = bool(job.plan.batch_size) and _takes_blocks(code)
        self._is_padded = False
        self.warm_up_steps = batches.WARM_UP_BATCHES if job.plan.batch_size else 2

        made = self._batches(stored, code, job)
        if any(map(torch.nn.parameter.is_lazy, self.model.parameters())):
            first = next(self._steps_on(torch.device("cpu"), stored, made, code, job))
            self._give_sizes_to_lazy_layers(build_model(code, *stored["sizes"]), first)
        if CONVERTED in wanted:
            changes.convert(self.model)
        if made and PADDED in wanted:
            made, self._is_padded = changes.pad(made, self.model, code), True
        elif PADDED in wanted:
            changes.notes.append("This work has no batches that could be padded.")
        self.model.to(device)
        self._call: Callable[..., Any] = self.model
        if COMPILED in wanted:
            shapes_vary = bool(job.plan.batch_size) and not self._is_padded
            self._call = devices.compile(self.model, device, dynamic=shapes_vary)
            if shapes_vary:
                changes.notes.append(
                    "The batches vary in shape, so torch.compile got dynamic=True."
                )
        self._optimizer = getattr(task, "optimizer", default_optimizer)(self.model.parameters())
        self._loss = getattr(task, "loss", default_loss)
        self.steps = self._steps_on(device, stored, made, code, job)

    def train(self) -> None:
        self.model.train()
        self._optimizer.zero_grad()
        self.backward(next(self.steps))
        self._optimizer.step()

    def inference(self) -> Callable[[], Tensor]:
        self.model.eval()
        return torch.no_grad()(lambda: self.predict(next(self.steps)))

    def fingerprint(self) -> tuple[float, float]:
        """The loss and the norm of the gradient, by which translations are checked to agree."""
        self.model.eval()
        _, loss = self.backward(next(self.steps))
        grads = [p.grad.to_dense().norm() for p in self.model.parameters() if p.grad is not None]
        return loss.item(), torch.stack(grads).norm().item()

    def predict(self, step: Step) -> Tensor:
        """The model's output for the step's real nodes or graphs."""
        with nn.masked(self.model, step.data) if self._is_padded else nullcontext():
            output = self._forward(self._call, step.data)
        if not self._takes_blocks:
            self._check_rows(output, step)
        return output if len(output) == step.real_rows else output[: step.real_rows]

    def backward(self, step: Step) -> tuple[Tensor, Tensor]:
        """Compute the gradients, and return the output and the loss."""
        output, rows = self.predict(step), step.trained_rows
        loss = self._loss(output if rows is None else output.index_select(0, rows), step.y)
        loss.backward()
        return output, loss

    def _fields(self) -> set[str] | None:
        return None if self._forward.takes_data else set(self._forward.fields.values())

    def _batches(self, stored: dict[str, Any], code: Any, job: Job) -> list[Step]:
        """PyG's batches, on the host. There are none for a whole graph, or for sampled blocks."""
        if "batches" in stored:
            return batches.read_batches(stored["batches"], self._fields())
        if job.plan.batch_size is None or self._takes_blocks:
            return []
        if hasattr(code, "prepare"):
            raise AttributeError(f"{job.model} needs HOPS and prepare() to train on sampled blocks")
        layers = sum(isinstance(module, MessagePassing) for module in self.model.modules())
        hops = getattr(code, "HOPS", layers or 1)
        return batches.sampled_subgraphs(stored["graph"], self._fields(), hops, job.plan)

    def _steps_on(
        self, device: torch.device, stored: dict[str, Any], made: list[Step], code: Any, job: Job
    ) -> Iterator[Step]:
        if made:
            return batches.moved(made, device)
        if self._takes_blocks:
            return batches.sampled_blocks(stored["graph"], code, job.plan, device)
        return batches.whole_graph(stored["graph"], self._fields(), code, device)

    def _give_sizes_to_lazy_layers(self, twin: torch.nn.Module, step: Step) -> None:
        """A twin makes the first call, or a layer with a cache would keep the host's tensors."""
        with torch.no_grad():
            self._forward(twin.eval(), step.data)
        self.model.load_state_dict(twin.state_dict())

    def _check_rows(self, output: Tensor, step: Step) -> None:
        kind = "graph" if self._labels_graphs else "node"
        rows = step.data.num_graphs if self._labels_graphs else step.data.num_nodes
        if output.shape[:1] != (rows,):
            raise ValueError(
                f"The data has a label for each {kind}, so the model must return {rows} rows, "
                f"one for each {kind}. It returned the shape {list(output.shape)}."
            )


def _takes_blocks(code: Any) -> bool:
    return hasattr(code, "HOPS") and hasattr(code, "prepare")
