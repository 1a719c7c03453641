"""Finds by experiment the cheapest subgraphs on which a model gives its full-graph outputs.

How far a model looks does not depend on the graph. So the experiments use a small trial graph with
the real graph's features, and take the same short time whatever the size of the real one.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Data
from torch_geometric.nn import MessagePassing

from gdl_kit.scale._plain.model import (
    HOST,
    IS_RANDOM,
    TOLERANCE,
    PlainModel,
    converts_safely,
    difference,
    error_of,
)
from gdl_kit.scale._plain.subgraphs import Needs, Subgraph, WholeGraph
from gdl_kit.scale._plain.trimming import Trim, TrimmedModel

_TRIAL_NODES = 256
_HOPS_TRIED = 8  # if the reach cannot be measured
_ROUNDING = 2e-6
# Batches of one and of several nodes, apart and side by side. Node 0 may have no edges.
_PROBES = [np.array(ids) for ids in ([0], [128], [200, 31, 32, 90], range(250, 5, -11))]


class Plan(NamedTuple):
    hops: int
    needs: Needs = Needs.PATHS
    convert: bool = False
    trim: Trim = Trim.ALL_ROWS
    obstacle: str | None = None  # why no subgraph gives the full-graph outputs


def trial_graph(graph: WholeGraph) -> Data:
    """A directed ring with short chords, so that degrees vary and a few hops see little of it."""
    random = np.random.default_rng(0)
    ring = np.arange(_TRIAL_NODES)
    ends = random.choice(ring, 2 * _TRIAL_NODES)
    sources = np.concatenate([ring - 1, ends + random.integers(-3, 4, len(ends))]) % _TRIAL_NODES
    edge_index = np.unique([sources, np.concatenate([ring, ends])], axis=1)
    if not graph.incoming.degree.all():
        edge_index = edge_index[:, edge_index[1] != 0]
    trial = _with_real_rows(graph, edge_index)
    if trial.x.is_floating_point():  # a row of zeros would not show how the model weighs it
        is_blank = ~trial.x.reshape(_TRIAL_NODES, -1).any(1)
        trial.x[is_blank] = torch.tensor(random.random(trial.x[is_blank].shape) / 2).to(trial.x)
    return trial


def plan_for(model: PlainModel, graph: WholeGraph, trial: Data) -> Plan:
    """`model` runs on `trial`, which was made from `graph`."""
    expected, small = model.try_on(trial), WholeGraph(trial)
    layers = max(sum(isinstance(one, MessagePassing) for one in model.module.modules()), 1)
    if difference(model.try_on(trial), expected) > TOLERANCE:
        return Plan(layers, obstacle=IS_RANDOM)
    if not expected.is_floating_point():
        # A subgraph that is slightly wrong would give the same class for most nodes.
        return Plan(layers, obstacle="The model returns classes, which hide a subgraph's errors")

    def error(plan: Plan, candidate: TrimmedModel) -> float:
        def outputs(targets: np.ndarray) -> Tensor:
            part = small.around(targets, [-1] * plan.hops, plan.needs)
            return candidate(small.data(part, model.device), part.hops)[: len(targets)]

        wanted = expected[np.concatenate(_PROBES)]
        return error_of(lambda: torch.cat(list(map(outputs, _PROBES))), wanted)

    reach, mixer = _follow_nan(model, graph)
    untrimmed = TrimmedModel(model, Trim.ALL_ROWS)
    for hops in range(max(reach, 1), max(reach + 1, _HOPS_TRIED) + 1):
        errors = {needs: error(Plan(hops, needs), untrimmed) for needs in Needs}
        if (least := min(errors.values())) <= TOLERANCE:
            break
    else:
        cause = "as with a normalisation over all nodes, or an embedding for each node"
        obstacle = f"The model's {mixer} mixes all the nodes of the graph"
        if mixer is None:
            obstacle = f"A node's output depends on more than its neighbourhood, {cause}"
        return Plan(layers, convert=converts_safely(model, trial), obstacle=obstacle)
    # In a deep model a wrong degree has a small effect, so the tolerance alone would let it pass.
    needs = next(needs for needs in Needs if errors[needs] <= max(4 * least, _ROUNDING))
    plan = Plan(hops, needs, converts_safely(model, trial))
    for trim in (Trim.FEWER_ROWS, Trim.ZERO_ROWS) if needs is Needs.PATHS else ():
        trimmed = TrimmedModel(PlainModel(model.module, model.device, plan.convert), trim)
        if error(plan, trimmed) <= max(4 * least, 5 * _ROUNDING) and trimmed.has_trimmed:
            return plan._replace(trim=trim)
    return plan


def _follow_nan(model: PlainModel, graph: WholeGraph) -> tuple[int, str | None]:
    """How many hops a NaN travels along a path, or 0 and the module that spreads it everywhere.

    Unlike a change of value, a NaN does not fade, so this finds the whole depth of a deep model.
    """
    nodes, middle = np.arange(_TRIAL_NODES), _TRIAL_NODES // 2
    path = _with_real_rows(graph, np.stack([nodes[:-1], nodes[1:]]))
    if "x" not in path or not path.x.is_floating_point():
        return 0, None
    path.x[middle] = torch.nan
    watched, mixers = PlainModel(model.module, model.device), []

    def is_everywhere(value: Any) -> bool:
        is_per_node = isinstance(value, Tensor) and value.shape[:1] == (_TRIAL_NODES,)
        return is_per_node and bool(value[0].isnan().any() and value[-1].isnan().any())

    def notice(layer: torch.nn.Module, args: tuple[Any, ...], output: Any) -> None:
        if is_everywhere(output) and not any(map(is_everywhere, args)):
            mixers.append(layer)

    names = {layer: name for name, layer in watched.module.named_modules() if name}
    try:
        for layer in names:
            layer.register_forward_hook(notice)
        output = watched.try_on(path)
    except Exception:  # the model may refuse NaN
        return 0, None
    if is_everywhere(output):
        return 0, f"{type(mixers[0]).__name__} ({names[mixers[0]]})" if mixers else None
    reached = output.reshape(_TRIAL_NODES, -1).isnan().any(1).numpy()
    return int(np.abs(nodes[reached] - middle).max(initial=0)), None


def _with_real_rows(graph: WholeGraph, edge_index: np.ndarray) -> Data:
    """These edges among the trial's nodes, with random rows of the real graph's fields."""
    random = np.random.default_rng(0)
    nodes = random.integers(graph.node_count, size=_TRIAL_NODES)
    edges = random.integers(max(graph.edge_count, 1), size=(len(edge_index[0]),))
    return graph.data(Subgraph(nodes, np.ascontiguousarray(edge_index), edges), HOST)
