"""The inputs of each training step: a whole graph, sampled parts of it, or batches of graphs."""

from __future__ import annotations

import copy
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch_geometric.data import Batch, Data
from torch_geometric.loader import DataLoader, NeighborLoader

from gdl_kit.perf._runs.graph_checks import count_nodes
from gdl_kit.perf._runs.job import Plan

BLOCK_BATCHES = 4
WARM_UP_BATCHES = 5
_MOST_BYTES = 256 * 10**6  # of batches that are made beforehand; later steps use them again


class Step(NamedTuple):
    data: Data
    y: Tensor
    real_rows: int  # the model's first rows; any others belong to padding or to neighbours
    trained_rows: Tensor | None = None  # those that `y` labels, unless it labels all the real ones


def batches_of_graphs(graphs: Sequence[dict[str, Tensor]], plan: Plan) -> list[dict[str, Tensor]]:
    """Shuffled batches as plain tensors, which the parent saves for every variant to read."""
    dataset = [Data(**graph, num_nodes=count_nodes(graph)) for graph in graphs]
    generator = torch.Generator().manual_seed(0)
    loader = DataLoader(dataset, plan.batch_size, shuffle=True, drop_last=True, generator=generator)
    return [batch.to_dict() for batch in _one_for_each_step(loader, plan)]


def read_batches(stored: Iterable[dict[str, Tensor]], fields: set[str] | None) -> list[Step]:
    """Steps from what `batches_of_graphs` returned. `fields` are those that the model reads."""
    kept = None if fields is None else {*fields, "batch", "ptr", "num_nodes"}
    return [Step(Batch(**_only(kept, batch)), batch["y"], len(batch["y"])) for batch in stored]


def sampled_subgraphs(
    graph: dict[str, Tensor], fields: set[str] | None, hops: int, plan: Plan
) -> list[Step]:
    """The batches of PyG's `NeighborLoader`, which a model takes as it would a whole graph."""
    kept = None if fields is None else {*fields, "x", "edge_index", "y"}
    torch.manual_seed(0)
    loader = NeighborLoader(
        Data(**_only(kept, graph)),
        [plan.fan_out] * hops,
        input_nodes=graph["labelled"],
        batch_size=plan.batch_size,
        shuffle=True,
        drop_last=True,
    )
    batches = _one_for_each_step(loader, plan)
    return [Step(batch, batch.y[: batch.batch_size], batch.batch_size) for batch in batches]


def moved(steps: Sequence[Step], device: torch.device) -> Iterator[Step]:
    """The steps for ever, each moved to the device when it is asked for, as in a training loop."""
    for step in itertools.cycle(steps):
        yield step._replace(data=copy.copy(step.data).to(device), y=step.y.to(device))


def whole_graph(
    graph: dict[str, Tensor], fields: set[str] | None, code: Any, device: torch.device
) -> Iterator[Step]:
    nodes, rows = len(graph["x"]), graph["train_mask"].nonzero()[:, 0]
    tensors = _only(None if fields is None else {*fields, "x"}, graph)
    prepares = hasattr(code, "prepare")
    if prepares:
        tensors.pop("edge_index", None)
    data = Data(**tensors).to(device)
    if prepares:
        data.edge_index = code.prepare(graph["edge_index"], nodes, device)
    step = Step(data, graph["y"][rows].to(device), nodes, rows.to(device))
    if fields is None:  # the model gets the object itself, and may assign to its fields
        return (step._replace(data=copy.copy(data)) for _ in itertools.count())
    return itertools.repeat(step)


def sampled_blocks(
    graph: dict[str, Tensor], code: Any, plan: Plan, device: torch.device
) -> Iterator[Step]:
    """The batches are sampled beforehand. Each step moves its batch and prepares its blocks."""
    from gdl_kit.scale import CSRTopo, GraphSageSampler

    x, edge_index, labelled = graph["x"], graph["edge_index"], graph["labelled"].nonzero()[:, 0]
    if getattr(code, "SELF_LOOPS", False):  # prepare() adds its own
        edge_index = edge_index[:, edge_index[0] != edge_index[1]]
    topology = CSRTopo(edge_index, num_nodes=len(x))
    sampler = GraphSageSampler(topology, [plan.fan_out] * code.HOPS, "cpu", "CPU", seed=0)
    generator, batches = torch.Generator().manual_seed(0), []
    for _ in range(BLOCK_BATCHES):
        targets = labelled[torch.randperm(len(labelled), generator=generator)[: plan.batch_size]]
        n_id, _, adjs = sampler.sample(targets)
        degree = topology.degree[n_id]
        blocks = [(adj.edge_index, adj.size, degree[: adj.size[0]]) for adj in adjs]
        batches.append((x[n_id], blocks, graph["y"][targets]))

    def prepared(rows: Tensor, blocks: list[Any], y: Tensor) -> Step:
        graphs = [code.prepare(*block, device) for block in blocks]
        return Step(Data(x=rows.to(device), edge_index=graphs), y.to(device), len(y))

    return itertools.starmap(prepared, itertools.cycle(batches))


def _one_for_each_step(loader: Iterable[Data], plan: Plan) -> list[Data]:
    """A few batches used again and again would hide what each new shape costs on a card."""
    batches: list[Data] = []
    size = 0
    for batch in itertools.chain.from_iterable(itertools.repeat(loader)):
        batches.append(batch)
        size += sum(value.nbytes for _, value in batch.items() if isinstance(value, Tensor))
        if len(batches) == WARM_UP_BATCHES + plan.epoch or size > _MOST_BYTES:
            break
    return batches


def _only(fields: set[str] | None, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    return {key: value for key, value in tensors.items() if fields is None or key in fields}
