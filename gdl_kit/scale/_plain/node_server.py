"""Answers requests about nodes with a model that was written for the whole graph."""

from __future__ import annotations

import math
import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import psutil
import torch
from torch import Tensor
from torch_geometric.data import Data

from gdl_kit.ops._for_kit import draw_seed
from gdl_kit.scale._arguments import Device, as_fan_outs
from gdl_kit.scale._metrics import sampled_graph_size
from gdl_kit.scale._plain.model import (
    HOST,
    IS_RANDOM,
    TOLERANCE,
    PlainModel,
    ServingWarning,
    difference,
    fields_read,
    model_for_checks,
    named,
)
from gdl_kit.scale._plain.planning import Plan, plan_for, trial_graph
from gdl_kit.scale._plain.subgraphs import Needs, WholeGraph
from gdl_kit.scale._plain.trimming import Trim, TrimmedModel
from gdl_kit.scale._server import ServerOfNodes

_QUICK_PASS_BYTES = 2**30  # a full pass up to this size is made only to check the answers
_PROBES = 64
_NEEDS = {
    Needs.PATHS: "",
    Needs.IN_DEGREES: ", and their degrees",
    Needs.DEGREES: ", and their degrees",
    Needs.BOTH_DIRECTIONS: " in either direction",
}


class _Inputs(NamedTuple):
    data: Data
    hops: Sequence[tuple[int, int, int]]
    rows: list[int] | slice  # of the output, for the nodes that were asked about


class NodeServer(ServerOfNodes):
    """Serves an ordinary node model, such as `model(x, edge_index)`, on subgraphs.

    At start-up it finds by experiment how much of the graph the model needs. If no subgraph gives
    the outputs of full-graph inference, it stores those of one full pass and answers from them.
    A `ServingWarning` says so, and also when the answers are estimates.

    Use it in a `with` block, or call `close()`.

    Args:
        model: it is copied. Its `forward` takes `x, edge_index` and any other fields by name, or
            the whole `data`.
        data: a `Data` or a dict with `x`, `edge_index` and those fields. `x` may be a `Feature`.
        fan_out: how many neighbours to sample: one number, or one for each hop from the targets
            outwards. -1 takes all.
        precompute: whether to answer from one full pass. By default it does if sampling cannot be
            exact or would reach most of the graph, provided that the pass seems to fit in memory.
        device, max_delay_ms, max_batch_size, max_queue, fixed_shapes, overlap: as for
            `InferenceServer`.

    Attributes:
        exact: whether the answers equal those of full-graph inference.
        summary: what the checks at start-up found, in a few sentences.
    """

    def __init__(
        self,
        model: torch.nn.Module,
        data: Any,
        fan_out: int | Sequence[int] = -1,
        *,
        precompute: bool | None = None,
        device: Device = None,
        max_delay_ms: float = 1.0,
        max_batch_size: float = 50_000,
        max_queue: int = 4096,
        fixed_shapes: bool | None = None,
        overlap: bool | None = None,
    ) -> None:
        super().__init__(device, max_delay_ms, max_batch_size, max_queue, "nodes")
        self._asked = as_fan_outs(fan_out if isinstance(fan_out, Sequence) else [fan_out])
        self._graph = WholeGraph(data)
        self.node_count = self._graph.node_count
        self._pads = self.device.type == "hpu" if fixed_shapes is None else bool(fixed_shapes)
        self._stored: Tensor | None = None
        self.exact, self.summary = True, ""
        original = PlainModel(model, HOST)
        if precompute:
            self._store(original, "")
        else:
            self._choose(original, may_store=precompute is None)
        if not self.exact or (self._stored is not None and not precompute):
            warnings.warn(self.summary, ServingWarning, stacklevel=2)
        self._start(overlap)

    def _choose(self, original: PlainModel, may_store: bool) -> None:
        """Choose between subgraphs and a full pass, and set `exact` and `summary`."""
        graph = self._graph
        try:
            trial = trial_graph(graph)
            checked = model_for_checks(original.module, self.device, trial)
            _check_rows(checked.try_on(trial), trial.num_nodes)
        except Exception as error:
            if not may_store:
                raise ValueError(f"the model fails on a subgraph: {named(error)}") from error
            self._store(original, f"The model runs only on the whole graph ({named(error)}). ")
            return
        needed = {"x", *fields_read(checked, trial, graph.fields)}
        graph.fields = {name: value for name, value in graph.fields.items() if name in needed}
        plan = plan_for(checked, graph, trial_graph(graph))
        # `checked` may have kept something of the trial graph, such as its normalised edges.
        unused = PlainModel(original.module, checked.device)
        pass_bytes = _bytes_of_full_pass(checked, graph)
        may_store = may_store and pass_bytes <= psutil.virtual_memory().available / 2
        if plan.obstacle and may_store:
            self._store(unused, f"{plan.obstacle}. ")
            return
        self._follow(plan, original)
        if may_store and not self._is_limited and self._reaches_most(plan):
            self._store(unused, f"The model's {_hops(plan.hops)} reach most of the graph. ")
            return
        expected = self._full_pass(unused) if pass_bytes <= _QUICK_PASS_BYTES else None
        gap, comparison = self._compare(expected)
        doubt = self._doubt_about(plan)
        if doubt is None and gap > TOLERANCE:
            doubt = "Subgraphs do not give this model's full-graph outputs."
            if may_store:
                self._store(unused, f"{doubt} {comparison} ")
                return
        self.exact = doubt is None
        where = "a small trial graph" if expected is None else "this graph"
        equal = f"Answers equal full-graph inference, as checked on {where}."
        sentences = [doubt, comparison] if doubt else [equal]
        self.summary = " ".join(filter(None, [*sentences, _described(plan, self._pads)]))

    def _doubt_about(self, plan: Plan) -> str | None:
        """Why its answers cannot be exact."""
        if plan.obstacle == IS_RANDOM:
            return f"{IS_RANDOM}."
        if plan.obstacle:
            return f"{plan.obstacle}, so an answer depends on the subgraph of its batch."
        if self._is_limited:
            degrees = ", and the model sees a sample's degrees" if plan.needs else ""
            return f"With a fan-out of {list(self._asked)} answers are estimates{degrees}."
        return None

    def _follow(self, plan: Plan, original: PlainModel) -> None:
        """Get ready to answer from subgraphs."""
        asked = self._asked * plan.hops if len(self._asked) == 1 else self._asked
        if len(asked) != plan.hops and not plan.obstacle:
            raise ValueError(
                f"the model takes {_hops(plan.hops)}, and the fan-out gives {len(asked)}"
            )
        most = int(self._graph.followed(plan.needs).degree.max())
        self._fan_outs = [size if size < most else -1 for size in asked]
        self._is_limited = max(self._fan_outs) >= 0
        self._needs = plan.needs
        served = PlainModel(original.module, self.device, plan.convert)
        self._model = TrimmedModel(served, Trim.ALL_ROWS if self._pads else plan.trim)
        predicted = sampled_graph_size(self._graph.followed(plan.needs), self._fan_outs)
        self._predicted = predicted.numpy().clip(max=self.node_count)
        typical = self._graph.around(self._probes(), self._fan_outs, plan.needs)
        self._edges_per_node = max(len(typical.edges) / len(typical.nodes), 1)

    def _probes(self) -> np.ndarray:
        """Random nodes, after those with the most and the fewest neighbours."""
        degree = self._graph.incoming.degree.numpy()
        drawn = np.random.default_rng(0).integers(self.node_count, size=_PROBES - 2)
        return np.array(list(dict.fromkeys([degree.argmax(), degree.argmin(), *drawn])))

    def _reaches_most(self, plan: Plan) -> bool:
        alone = self._probes()[-9:, None]
        sizes = [len(self._graph.around(node, self._fan_outs, plan.needs).nodes) for node in alone]
        return bool(np.median(sizes) > self.node_count / 2)

    def _compare(self, expected: Tensor | None) -> tuple[float, str]:
        """Answer some nodes as requests are answered, and compare with the full pass, if any."""
        probes = self._probes()[-1:] if expected is None else self._probes()
        batches = [ids.tolist() for ids in np.split(probes, [1, 2, 8]) if len(ids)]
        try:
            with torch.no_grad():
                got = torch.cat([self._outputs(self._sample(ids)) for ids in batches])
        except Exception as error:
            raise ValueError(f"the model fails on a first request: {named(error)}") from error
        if expected is None:
            return 0, ""
        wanted = expected[probes]
        gap = difference(got, wanted)
        text = f"On {len(probes)} nodes the answers differ from full-graph inference by up to "
        text += f"{gap:.2%} of the largest output"
        if got.dim() == 2 and got.size(1) > 1:
            agreeing = int((got.argmax(1) == wanted.argmax(1)).sum())
            text += f", and the top class is the same for {agreeing}"
        return gap, f"{text}."

    def _full_pass(self, model: PlainModel) -> Tensor:
        try:
            with torch.no_grad():
                fresh = PlainModel(model.module, model.device)
                output = fresh(self._graph.data(self._graph.whole(), model.device))
        except Exception as error:
            raise ValueError(f"the model fails on the whole graph: {named(error)}") from error
        _check_rows(output, self.node_count)
        return output

    def _store(self, model: PlainModel, reason: str) -> None:
        random_state = torch.get_rng_state()
        self._stored, self._predicted = self._full_pass(model), np.ones(self.node_count)
        has_drawn = not torch.equal(random_state, torch.get_rng_state())
        if has_drawn and difference(self._full_pass(model), self._stored) > TOLERANCE:
            reason = f"{IS_RANDOM}. "
        self.exact = IS_RANDOM not in reason
        self.summary = (
            f"{reason}Answers are looked up in the outputs of one full-graph pass, which was made "
            "at start-up. Nothing is sampled."
        )

    def _sample(self, nodes: list[int]) -> _Inputs | list[int]:
        if self._stored is not None:
            return nodes
        # A node that is in the subgraph twice would count twice in its neighbours' degrees.
        places = {node: place for place, node in enumerate(dict.fromkeys(nodes))}
        rows = slice(len(nodes)) if len(places) == len(nodes) else [places[n] for n in nodes]
        targets = np.fromiter(places, np.int64, len(places))
        part = self._graph.around(targets, self._fan_outs, self._needs, draw_seed(None))
        if self._pads:
            part = part.padded(self._edges_per_node)
        self._saw_shape(len(part.nodes), len(part.edges))
        return _Inputs(self._graph.data(part, self.device), part.hops, rows)

    def _outputs(self, inputs: Any) -> Tensor:
        if self._stored is not None:
            return self._stored[inputs]
        return self._model(inputs.data, inputs.hops)[inputs.rows]


def _check_rows(output: Tensor, nodes: int) -> None:
    if output.shape[:1] != (nodes,):
        raise ValueError(
            f"the model gives an output of shape {list(output.shape)} for {nodes} nodes, and not "
            "a row for each. To serve a model of whole graphs, give examples of such graphs"
        )


def _bytes_of_full_pass(model: PlainModel, graph: WholeGraph) -> int:
    """A rough estimate: three float32 tensors of the greatest width, for all nodes and edges."""
    widths = [size for weight in model.module.parameters() for size in weight.shape]
    widest = max([math.prod(graph.fields["x"].shape[1:]), *widths])
    return 3 * 4 * widest * (graph.node_count + graph.edge_count)


def _described(plan: Plan, pads: bool) -> str:
    if plan.obstacle:
        return "With precompute, one full pass would give all the answers."
    ways = ["the kit's layers"] if plan.convert else []
    if pads:
        ways.append("padding to a few shapes")
    elif plan.trim is not Trim.ALL_ROWS:
        ways.append("only the rows that later layers need")
    text = f"The model needs the nodes within {_hops(plan.hops)}{_NEEDS[plan.needs]}."
    return f"{text} It runs with {' and '.join(ways)}." if ways else text


def _hops(count: int) -> str:
    return "1 hop" if count == 1 else f"{count} hops"
