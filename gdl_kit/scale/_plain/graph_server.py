"""Answers requests that each bring a whole graph, such as a molecule."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from time import perf_counter
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Batch, Data

from gdl_kit._internal.checks import as_count
from gdl_kit.scale._arguments import Device
from gdl_kit.scale._batching import BatchingServer
from gdl_kit.scale._plain.graph_batches import Batcher
from gdl_kit.scale._plain.graph_format import (
    CheckedGraph,
    GraphFormat,
    GraphTooLarge,
    InvalidGraph,
)
from gdl_kit.scale._plain.integer_ranges import with_integer_ranges
from gdl_kit.scale._plain.model import (
    HOST,
    IS_RANDOM,
    TOLERANCE,
    PlainModel,
    ServingWarning,
    converts_safely,
    error_of,
    fields_read,
    model_for_checks,
    named,
)
from gdl_kit.scale._requests import Request

_EXAMPLES_READ = 256
_EXAMPLES_RUN = 12
_FIELD_RULE = (
    "A field must be a tensor with a row for each node or edge, or with one row for the graph, as "
    "in the shape [1, 5]. Only edge_index may hold the ids of nodes."
)


class GraphServer(BatchingServer):
    """Serves an ordinary model of whole graphs, such as `model(x, edge_index, batch)`.

    At start-up it checks on the examples that a graph's answer depends neither on the padding nor
    on the other graphs of its batch. If it does, the server gives up padding or batching, and a
    `ServingWarning` says so.

    Use it in a `with` block, or call `close()`.

    Args:
        model: it is copied. Its `forward` takes fields by name, or the whole `data`. It returns a
            row for each graph, for each node or for each edge.
        examples: a data set, or a list of two or more graphs. They show which fields a request
            needs, with what widths and types, and how large a typical graph is.
        max_nodes, max_edges: a larger graph is refused.
        max_batch_size: a batch closes at the size of this many typical graphs.
        max_queue: how many graphs may wait. Beyond that, `submit` raises `Overloaded`.
        fixed_shapes: pad batches to a few shapes, each twice as large as the one before.
        device, max_delay_ms, overlap: as for `InferenceServer`.

    Attributes:
        fields: the shape of each field that a graph must have, such as `{"x": "[nodes, 7]"}`.
        exact: whether an answer equals the model's output for that graph alone.
        summary: what a request must hold and what the checks found, in a few sentences.
    """

    def __init__(
        self,
        model: torch.nn.Module,
        examples: Any,
        *,
        max_nodes: int = 1024,
        max_edges: int = 8192,
        device: Device = None,
        max_delay_ms: float = 1.0,
        max_batch_size: float = 128,
        max_queue: int = 4096,
        fixed_shapes: bool = True,
        overlap: bool | None = None,
    ) -> None:
        self._full_batch = min(max_batch_size, 1e12)  # finite, so that one graph can fill it
        super().__init__(device, max_delay_ms, self._full_batch, max_queue, "graphs")
        self.max_nodes = as_count("max_nodes", max_nodes)
        self.max_edges = as_count("max_edges", max_edges)
        original, given = PlainModel(model, HOST), _some_of(examples)
        self._format = GraphFormat(given, self.max_nodes, self.max_edges)
        if not original.forward.takes_data:
            self._format.keep(list(original.forward.fields.values()))
        graphs = self._read_examples(given)
        self._batcher = Batcher(self._format, graphs)
        try:
            doubt = self._get_ready(original, graphs, fixed_shapes)
        except Exception as error:
            lacking = [name for name in self._format.unsendable if name in str(error)]
            hint = f" A request cannot hold {', '.join(lacking)}. {_FIELD_RULE}" if lacking else ""
            raise ValueError(f"the model fails on the examples: {named(error)}{hint}") from error
        self.fields = self._format.shapes()
        self.summary = self._described(doubt)
        if doubt:
            warnings.warn(doubt, ServingWarning, stacklevel=2)
        self._start(overlap)

    def submit(self, graph: Data | Mapping[str, Any]) -> Future[Tensor]:
        """A future for the graph's output, on the CPU. Its fields are tensors, arrays or lists.

        A bad graph puts `InvalidGraph` in this future, and one that makes the model raise puts
        that exception there. Neither affects other requests.

        Raises:
            Overloaded: the queue is full.
            ServerClosed: `close()` was called.
        """
        try:
            checked = self._format.read(graph)
        except InvalidGraph as error:
            return self._invalid(error)
        future: Future[Tensor] = Future()
        size = self._batcher.size_of(checked.counts) if self._kind else self._full_batch
        self._queue.put(Request(future, [checked], True, size, perf_counter()))
        return future

    def predict(self, graph: Data | Mapping[str, Any], timeout: float | None = None) -> Tensor:
        """`submit`, and wait for the answer."""
        return self.submit(graph).result(timeout)

    def _read_examples(self, examples: list[dict[str, Any]]) -> list[CheckedGraph]:
        graphs = []
        for example in examples:
            try:
                graphs.append(self._format.read(example))
            except GraphTooLarge:
                continue
            except InvalidGraph as error:
                raise InvalidGraph(f"one of the examples is not valid: {error}") from None
        if len(graphs) < 2:
            raise InvalidGraph(
                f"expected two or more examples of up to {self.max_nodes} nodes and "
                f"{self.max_edges} edges, got {len(graphs)}"
            )
        return graphs

    def _get_ready(
        self, original: PlainModel, examples: list[CheckedGraph], may_pad: bool
    ) -> str | None:
        """Learn what the model reads and how it can be run. Returns the text of any warning."""
        few = _spread(sorted(examples, key=lambda graph: graph.counts["nodes"]), _EXAMPLES_RUN)
        largest = self._batcher.join(few[-1:], pad=False)
        checked = model_for_checks(original.module, self.device, largest)
        if lacking := fields_read(checked, largest, self._format.unsendable):
            raise ValueError(f"its output would be wrong without {', '.join(lacking)}.")
        self._format.keep(fields_read(checked, largest, self._format.shapes()))
        if checked.device == HOST:
            self._format.fields = with_integer_ranges(
                self._format.fields,
                few[-1],
                lambda graph: checked.try_on(self._batcher.join([graph], pad=False)),
            )
        alone = [checked.try_on(self._batcher.join([graph], pad=False)) for graph in few]
        convert = converts_safely(checked, largest)
        candidate = PlainModel(original.module, checked.device, convert)
        doubt = self._choose(candidate, few, alone, may_pad)
        self._shapes.clear()
        self._model = PlainModel(original.module, self.device, convert)
        with torch.no_grad():
            self._run(few[:1], self._join(few[:1]))
        return doubt

    def _choose(
        self, model: PlainModel, graphs: list[CheckedGraph], alone: list[Tensor], may_pad: bool
    ) -> str | None:
        """Choose the fastest way to run that gives each graph the output that it gets alone."""
        self._model, self.exact = model, True
        self._has_one_row = all(output.shape[:1] == (1,) for output in alone)
        batches = [graphs, graphs[:1], graphs[:-4:-1]]
        expected = torch.cat([one.flatten() for one in [*alone, *alone[:1], *alone[:-4:-1]]])

        def outputs() -> Tensor:
            answers = [self._run(batch, self._join(batch)) for batch in batches]
            return torch.cat([answer.flatten() for batch in answers for answer in batch])

        for self._pads in (True, False) if may_pad else (False,):
            for self._kind in ("graphs", "nodes", "edges"):
                if error_of(outputs, expected) <= TOLERANCE:
                    if self._pads or not may_pad:
                        return None
                    return "Padding changes this model's outputs, so batches are not padded."
        self._kind = ""  # of the output's rows; there is none to split them by
        batches = [[graph] for batch in batches for graph in batch]
        self.exact = error_of(outputs, expected) <= TOLERANCE
        if not self.exact:
            return f"{IS_RANDOM}. Each graph runs alone, without padding."
        return (
            "This model does not keep the graphs of a batch apart, as when a normalisation or a "
            "pooling is not given `batch`. So each graph runs alone, without padding."
        )

    def _described(self, doubt: str | None) -> str:
        fields = ", ".join(f"{name} {shape}" for name, shape in self.fields.items())
        others = "the other graphs of its batch"
        others = f"{others} or on the padding" if self._pads else others
        return (
            f"A graph has {fields}, with up to {self.max_nodes:,} nodes and {self.max_edges:,} "
            f"edges. {doubt or f'Its answer does not depend on {others}, as checked on examples.'}"
        )

    def _join(self, graphs: Sequence[CheckedGraph]) -> Batch:
        batch = self._batcher.join(graphs, self._pads)
        self._saw_shape(*(value.shape for _, value in batch.items()))
        return batch.to(self._model.device)

    def _run(self, graphs: Sequence[CheckedGraph], batch: Batch) -> list[Tensor]:
        """Each graph's answer, in a tensor of its own."""
        kind = self._kind
        if not kind:
            output = self._model(batch)
            return [output[0] if self._has_one_row else output]
        rows = batch.num_graphs if kind == "graphs" else getattr(batch, f"num_{kind}")
        output = self._model(batch)
        if rows == 1 and output.shape[:1] != (1,):  # the model ends with squeeze()
            output = output.unsqueeze(0)
        if len(output) != rows:
            raise ValueError(f"the model gave {len(output)} rows for {rows} {kind}")
        counts = [graph.counts[kind] for graph in graphs]
        real = output[: sum(counts)].clone()
        return list(real.unbind() if kind == "graphs" else real.split(counts))

    def _inputs(self, batch: list[Request]) -> Batch:
        return self._join([request.items[0] for request in batch])

    def _answers(self, batch: list[Request], inputs: Batch) -> Sequence[Tensor | Exception]:
        """If the batch raises or gives NaN, its halves run again until the cause stands alone."""
        try:
            answers = self._run([request.items[0] for request in batch], inputs)
            if len(batch) == 1 or not torch.cat([one.flatten() for one in answers]).isnan().any():
                return answers
        except Exception as error:
            if len(batch) == 1:
                return [error]
        halves = batch[: len(batch) // 2], batch[len(batch) // 2 :]
        return [answer for half in halves for answer in self._answers(half, self._inputs(half))]


def _some_of(examples: Any) -> list[dict[str, Any]]:
    if isinstance(examples, Data | Mapping | str) or not hasattr(examples, "__getitem__"):
        got = type(examples).__name__
        raise TypeError(f"expected examples to be a data set or a list of graphs, got a {got}")
    chosen = _spread(examples, _EXAMPLES_READ)
    if not chosen or not all(isinstance(graph, Data | Mapping) for graph in chosen):
        raise TypeError("expected examples to hold graphs, each a Data or a dict of tensors")
    return [dict(graph.items()) for graph in chosen]


def _spread(items: Any, most: int) -> list[Any]:
    """Evenly spaced items, with the first and the last."""
    places = np.linspace(0, len(items) - 1, min(most, len(items))).round()
    return [items[int(place)] for place in places]
