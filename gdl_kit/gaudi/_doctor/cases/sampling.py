"""Sampling from a graph that lives on the device. One seed gives the same draws on every device."""

import torch
from torch import Tensor

from gdl_kit import ops, scale
from gdl_kit.gaudi._doctor.cases import Case, Given

_NODES, _DEGREE = 24, 4


def _graph(given: Given) -> tuple[Tensor, Tensor]:
    rowptr = torch.arange(_NODES + 1) * _DEGREE
    return rowptr.to(given.device), given.index(_NODES * _DEGREE, below=_NODES)


def _walk(given: Given) -> Tensor | tuple[Tensor, Tensor]:
    row, col, start = (given.index(count, below=_NODES) for count in (96, 96, 8))
    return ops.random_walk(row, col, start, 6, p=2, q=0.5, generator=given.generator)


def _sample(given: Given) -> list[Tensor]:
    seed = given.index(4, below=_NODES)
    return list(ops.neighbor_sample(*_graph(given), seed, [2, 2], generator=given.generator)[:3])


def _hetero_sample(given: Given) -> list[Tensor]:
    kind = ("user", "buys", "item")
    rowptr, col = _graph(given)
    seeds = {"user": given.index(4, below=_NODES)}
    rows, cols, nodes, *_ = ops.hetero_neighbor_sample(
        {kind: rowptr}, {kind: col}, seeds, {kind: [2]}, generator=given.generator
    )
    return [rows[kind], cols[kind], nodes["item"]]


def _sample_on_device(given: Given) -> list[Tensor]:
    edge_index = torch.randint(_NODES, (2, _NODES * _DEGREE), generator=given.generator)
    topology = scale.CSRTopo(edge_index, num_nodes=_NODES)
    sampler = scale.GraphSageSampler(topology, [3, 2], given.device, mode="GPU", seed=0)
    nodes, _, hops = sampler.sample(given.index(4, below=_NODES))
    return [nodes, *(hop.edge_index for hop in hops), *(hop.e_id for hop in hops)]


CASES: dict[str, Case] = {
    "ops.random_walk": _walk,
    "ops.neighbor_sample": _sample,
    "ops.hetero_neighbor_sample": _hetero_sample,
    "ops.metis": lambda given: ops.metis(*_graph(given), 3),
    "scale.GraphSageSampler:on-device": _sample_on_device,
}
