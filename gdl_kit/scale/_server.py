"""Answers requests about nodes, in batches that grow with the load."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from concurrent.futures import Future
from time import perf_counter
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gdl_kit.ops._for_kit import to_array
from gdl_kit.scale._arguments import Device, as_nodes
from gdl_kit.scale._batching import BatchingServer
from gdl_kit.scale._feature import Feature
from gdl_kit.scale._inbox import LoopFuture
from gdl_kit.scale._lookup import take
from gdl_kit.scale._metrics import sampled_graph_size, typical_shape
from gdl_kit.scale._requests import Request
from gdl_kit.scale._sample import Adj, Buckets, Sample


class ServerOfNodes(BatchingServer):
    """Takes the ids of nodes. A subclass turns those of a batch into `_sample` and `_outputs`."""

    node_count: int
    _predicted: np.ndarray  # each node's share of a batch's budget

    def _sample(self, nodes: list[int]) -> Any:
        raise NotImplementedError

    def _outputs(self, inputs: Any) -> Tensor:
        """On the CPU, with the rows of the nodes first."""
        raise NotImplementedError

    def submit(self, nodes: Any) -> Future[Tensor]:
        """A future for the output, on the CPU: a row for one id, or a row for each of a list.

        A bad id puts an exception in this future, and does not affect other requests.

        Raises:
            Overloaded: the queue is full.
            ServerClosed: `close()` was called.
        """
        future: Future[Tensor] = Future()
        if type(nodes) is int and 0 <= nodes < self.node_count:  # a fast path for one id
            request = Request(future, [nodes], True, self._predicted.item(nodes), perf_counter())
        else:
            try:
                ids = as_nodes("nodes", nodes, self.node_count)
                if not 0 < len(ids) <= self.max_queue:
                    raise ValueError(f"expected 1 to {self.max_queue} nodes, got {len(ids)}")
            except (IndexError, TypeError, ValueError) as error:
                return self._invalid(error)
            single = not isinstance(nodes, Sequence) and np.ndim(nodes) == 0
            request = Request(
                future, ids.tolist(), single, self._predicted[ids].sum(), perf_counter()
            )
        self._queue.put(request)
        return future

    def _submit_from_loop(self, nodes: list[int], future: LoopFuture) -> None:
        """`submit` for a web server, which has checked the ids. The answer is a NumPy array.

        An event loop must touch no tensor. Even to free one, torch gives up Python's lock, and the
        loop then waits to get it back.
        """
        size = sum(map(self._predicted.item, nodes))
        self._queue.put(Request(future, nodes, False, size, perf_counter(), as_array=True))

    def predict(self, nodes: Any, timeout: float | None = None) -> Tensor:
        """`submit`, and wait for the answer."""
        return self.submit(nodes).result(timeout)

    def _inputs(self, batch: list[Request]) -> Any:
        return self._sample([node for request in batch for node in request.items])

    def _answers(self, batch: list[Request], inputs: Any) -> Sequence[Any]:
        output, counts = self._outputs(inputs), [len(request.items) for request in batch]
        if len(output) < sum(counts):
            raise ValueError(f"the model gave {len(output)} rows for {sum(counts)} targets")
        rows = output[: sum(counts)].clone()  # or each answer would keep the whole output alive
        if all(request.single for request in batch):
            return rows.unbind()
        array = _as_array(rows) if any(request.as_array for request in batch) else rows
        answers, start = [], 0
        for request, count in zip(batch, counts, strict=True):
            table = array if request.as_array else rows
            answers.append(table[start] if request.single else table[start : start + count])
            start += count
        return answers


def _as_array(rows: Tensor) -> np.ndarray:
    return to_array(rows.float() if rows.dtype in (torch.half, torch.bfloat16) else rows)


class InferenceServer(ServerOfNodes):
    """Batches requests, samples, fetches features and runs the model, on threads of its own.

    Use it in a `with` block, or call `close()`. It is for a model that is written for sampled
    blocks; `NodeServer` takes an ordinary `model(x, edge_index)`.

    Args:
        model: called as `model(x, adjs)`; the first rows of its result are the targets'. A torch
            module is moved to the device and put in eval mode.
        x_feature: a tensor or a `Feature`.
        sampler: a `GraphSageSampler` or a `Router`.
        device: by default the one that `setup()` chose.
        max_delay_ms: how long a request waits for others to join its batch.
        max_batch_size: a batch also closes when `sampled_graph_size` predicts this many nodes.
        max_queue: how many nodes may wait. Beyond that, `submit` raises `Overloaded`.
        fixed_shapes: pad batches to a few shapes, so that few are compiled. It is on by default
            on Gaudi.
        overlap: sample the next batch on a second thread while the model runs. By default it does,
            except for a CPU model on two cores or fewer, where the threads slow each other.
        prepare: turns a `Sample` into the model's second argument. It runs with the sampling.
    """

    def __init__(
        self,
        model: Callable[[Tensor, Any], Tensor],
        x_feature: Tensor | Feature,
        sampler: Any,
        *,
        device: Device = None,
        max_delay_ms: float = 1.0,
        max_batch_size: float = 50_000,
        max_queue: int = 4096,
        fixed_shapes: bool | None = None,
        overlap: bool | None = None,
        prepare: Callable[[Sample], Any] | None = None,
    ) -> None:
        super().__init__(device, max_delay_ms, max_batch_size, max_queue, "nodes")
        topology = sampler.csr_topo
        if not isinstance(x_feature, Tensor | Feature) or getattr(x_feature, "_ranks", 1) > 1:
            raise TypeError("x_feature must be a tensor, or a Feature that needs no other rank")
        if len(x_feature) != topology.node_count:
            raise ValueError(
                f"x_feature has {len(x_feature)} rows, for {topology.node_count} nodes"
            )
        self._model = model.to(self.device).eval() if isinstance(model, torch.nn.Module) else model
        self._features = x_feature.detach() if isinstance(x_feature, Tensor) else x_feature
        self._sampler = sampler
        self._prepare = prepare or self._move
        self._predicted = sampled_graph_size(topology, sampler.sizes).numpy()
        self.node_count = topology.node_count
        self._buckets = None
        if fixed_shapes is None:
            fixed_shapes = self.device.type == "hpu"
        if fixed_shapes:
            limits = topology.node_count, topology.edge_count
            self._buckets = Buckets(*typical_shape(topology, sampler.sizes), limits)
        self._start(overlap)

    def _sample(self, nodes: list[int]) -> tuple[Tensor, Any]:
        sample = self._sampler.sample(np.array(nodes))
        if self._buckets is not None:
            sample = self._buckets.pad(sample)
        self._saw_shape(*((adj.size, adj.edge_index.shape) for adj in sample.adjs))
        x = self._features
        rows = take(x, to_array(sample.n_id)) if isinstance(x, Tensor) else x[sample.n_id]
        return rows.to(self.device), self._prepare(sample)

    def _move(self, sample: Sample) -> list[Adj]:
        if sample.n_id.device == self.device:
            return sample.adjs
        return [adj.to(self.device) for adj in sample.adjs]

    def _outputs(self, inputs: tuple[Tensor, Any]) -> Tensor:
        return self._model(*inputs).cpu()
