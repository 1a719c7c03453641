"""Makes each layer of an unchanged model compute only the rows that later layers read."""

from __future__ import annotations

import enum
from collections.abc import Sequence
from typing import Any

from torch import Tensor
from torch_geometric.data import Data
from torch_geometric.nn import MessagePassing

from gdl_kit.scale._plain.model import PlainModel


class Trim(enum.Enum):
    """What a layer returns, fastest first."""

    FEWER_ROWS = enum.auto()
    ZERO_ROWS = enum.auto()  # zeros for the rest, so that a skip connection still fits
    ALL_ROWS = enum.auto()


class TrimmedModel:
    """Gives each call of a layer the bipartite graph of one hop, from the outermost inwards.

    That is right only for some models, so it must be checked. One thread may call it at a time.
    """

    def __init__(self, model: PlainModel, trim: Trim) -> None:
        self._model = model
        self.has_trimmed = False
        self._hops: list[tuple[int, int, int]] = []
        self._edge_index: Any = None
        self._rows: int | None = None  # what the running layer was given, if it was trimmed
        for layer in model.module.modules():
            if isinstance(layer, MessagePassing) and trim is not Trim.ALL_ROWS:
                layer.register_forward_pre_hook(self._narrow, with_kwargs=True)
                if trim is Trim.ZERO_ROWS:
                    layer.register_forward_hook(self._widen)

    def __call__(self, data: Data, hops: Sequence[tuple[int, int, int]]) -> Tensor:
        self._edge_index, self._hops = data.edge_index, list(hops)
        return self._model(data)

    def _narrow(self, layer: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        self._rows = None
        named = dict(kwargs)
        by_name: list[Any] = [named.pop(name, None) for name in ("x", "edge_index")[len(args) :]]
        x, edge_index, *others = [*args, *by_name]
        if not self._hops or not isinstance(x, Tensor) or edge_index is not self._edge_index:
            return None
        self.has_trimmed = True
        sources, targets, edges = self._hops.pop()
        self._rows = len(x)

        def of_this_hop(value: Any) -> Any:
            is_per_edge = isinstance(value, Tensor) and value.shape[:1] == edge_index.shape[1:]
            return value[:edges] if is_per_edge else value

        args = ((x[:sources], x[:targets]), edge_index[:, :edges], *map(of_this_hop, others))
        return args, {name: of_this_hop(value) for name, value in named.items()}

    def _widen(self, layer: Any, args: Any, output: Tensor) -> Tensor:
        rows, self._rows = self._rows, None
        if rows is None:
            return output
        wide = output.new_zeros(rows, *output.shape[1:])
        wide[: len(output)] = output
        return wide
