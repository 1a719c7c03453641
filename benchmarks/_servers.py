"""The servers that the serving benchmark compares. All run one GraphSAGE with the same weights."""

import queue
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import Any

import torch
import torch_geometric.nn as pyg
from torch import Tensor
from torch_geometric.data import Data
from torch_geometric.sampler import NeighborSampler, NodeSamplerInput

import gdl_kit
from gdl_kit import scale
from gdl_kit.perf._compiler.lowering.dgl import Dgl

FEATURES, HIDDEN, CLASSES = 128, 64, 16
Infer = Callable[[Tensor], Tensor]


def layers(library: Any) -> torch.nn.ModuleList:
    torch.manual_seed(0)
    return torch.nn.ModuleList(
        [library.SAGEConv(FEATURES, HIDDEN), library.SAGEConv(HIDDEN, CLASSES)]
    )


def kit_server(
    topology: scale.CSRTopo, x: Tensor, sizes: list[int], **options: Any
) -> scale.InferenceServer:
    first, second = layers(gdl_kit.nn)

    def model(x: Tensor, adjs: list[scale.Adj]) -> Tensor:
        outer, inner = adjs
        x = first((x, x[: outer.size[1]]), outer.edge_index).relu()
        return second((x, x[: inner.size[1]]), inner.edge_index)

    return scale.InferenceServer(
        model, x, scale.GraphSageSampler(topology, sizes), device="cpu", **options
    )


def pyg_inference(edge_index: Tensor, x: Tensor, sizes: list[int]) -> Infer:
    """pyg-lib's sampler with no loader around it, and each layer trimmed to the rows it needs."""
    sampler, (first, second) = NeighborSampler(Data(x=x, edge_index=edge_index), sizes), layers(pyg)

    def infer(targets: Tensor) -> Tensor:
        out = sampler.sample_from_nodes(NodeSamplerInput(None, targets))
        h, edges = x.index_select(0, out.node), torch.stack([out.row, out.col])
        h = first((h, h[: sum(out.num_sampled_nodes[:2])]), edges).relu()
        return second((h, h[: len(targets)]), edges[:, : out.num_sampled_edges[0]])

    return infer


def dgl_inference(edge_index: Tensor, x: Tensor, sizes: list[int]) -> Infer:
    dgl, convs = Dgl.load(), []
    graph = dgl.graph(tuple(edge_index), num_nodes=len(x)).formats("csc")
    sampler = dgl.dataloading.NeighborSampler(sizes[::-1])
    for layer in layers(pyg):
        conv = dgl.nn.SAGEConv(layer.in_channels, layer.out_channels, "mean")
        conv.fc_neigh.weight, conv.fc_self.weight = layer.lin_l.weight, layer.lin_r.weight
        conv.fc_self.bias = layer.lin_l.bias
        convs.append(conv)

    def infer(targets: Tensor) -> Tensor:
        n_id, _, (outer, inner) = sampler.sample_blocks(graph, targets)
        return convs[1](inner, convs[0](outer, x.index_select(0, n_id)).relu())

    return infer


class FixedBatchServer:
    """Runs a batch when it is full, or after 20 ms with no request. Repeated nodes share a row."""

    def __init__(self, infer: Infer, batch_size: int) -> None:
        self._infer, self._batch_size = infer, batch_size
        self._queue: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._open = True
        self._thread = threading.Thread(target=self._work)
        self._thread.start()

    def submit(self, node: int) -> Future[Tensor]:
        future: Future[Tensor] = Future()
        self._queue.put((node, future))
        return future

    def __enter__(self) -> "FixedBatchServer":
        return self

    def __exit__(self, *_: object) -> None:
        self._open = False
        self._thread.join()

    @torch.no_grad()
    def _work(self) -> None:
        while self._open:
            batch = []
            with suppress(queue.Empty):
                while len(batch) < self._batch_size:
                    batch.append(self._queue.get(timeout=0.02))
            if batch:
                places: dict[int, int] = {}
                rows = [places.setdefault(node, len(places)) for node, _ in batch]
                answers = self._infer(torch.tensor(list(places))).unbind()
                for row, (_, future) in zip(rows, batch, strict=True):
                    future.set_result(answers[row])
