"""Calls a user's model in the way that its `forward` asks for. torch loads on first use."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from torch import Tensor, nn
    from torch_geometric.data import Data

_FIELD_NAMES = {
    "edge_features": "edge_attr",
    "edge_feats": "edge_attr",
    "batch_index": "batch",
    "batch_idx": "batch",
    "batch_size": "num_graphs",
}
VARIADIC = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)


class Forward:
    """Calls a model on a `Data` or a `Batch`, in the way that its `forward` asks for.

    With `prefer_pair`, a model that accepts two arguments gets `x` and `edge_index` and no more,
    whatever their names.

    Attributes:
        takes_data: `forward` takes the whole object, so the fields that it reads are unknown.
        fields: for each of its other arguments, the field of the data that it asks for.
        required: those fields whose arguments have no default.
    """

    def __init__(self, model: nn.Module, prefer_pair: bool = False) -> None:
        signature = inspect.signature(model.forward).parameters.values()
        parameters = [parameter for parameter in signature if parameter.kind not in VARIADIC]
        names = [parameter.name for parameter in parameters]
        needed = [parameter.name for parameter in parameters if is_needed(parameter)]
        if prefer_pair and len(names) >= 2 and set(needed) <= set(names[:2]):
            names = needed = ["x", "edge_index"]
        self.takes_data = len(needed) == 1 and "x" not in names and "edge_index" not in names
        self.fields = {name: _FIELD_NAMES.get(name, name) for name in names}
        self._leading: list[str] = []  # passed by position, so their names do not matter
        if self.takes_data:
            self.fields, needed = {}, []
        elif not {"z", "pos", "batch", "edge_attr"} & {*names[:2]} and names[:1] != ["edge_index"]:
            usual = ["x", "edge_index"][: 1 if names == ["x"] else 2]
            self._leading = [*names[:2], *usual[len(names) :]]
            self.fields |= dict(zip(self._leading, usual, strict=True))
            needed = [*needed, *self._leading]
        self.required = {self.fields[name] for name in needed}

    def arguments(self, data: Data) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """The positional and the keyword arguments. One that has a default may be left out."""
        if self.takes_data:
            return (data,), {}
        found = {}
        for name, field in self.fields.items():
            value = getattr(data, field, None)
            if value is not None and not callable(value):  # `size` names a method of the data
                found[name] = value
            elif field in self.required:
                raise ValueError(
                    f"The model's forward needs {name}, but the data has only "
                    f"{', '.join(sorted(data.keys()))}."
                    + (" Is it a model for a data set of many graphs?" if field == "batch" else "")
                )
        return tuple(found.pop(name) for name in self._leading), found

    def __call__(self, model: Callable[..., Any], data: Data) -> Tensor:
        """The output of `model`, which may be a compiled form. Of several outputs, the first."""
        import torch

        positional, named = self.arguments(data)
        output = model(*positional, **named)
        if isinstance(output, tuple | list) and output:
            output = output[0]
        if not isinstance(output, torch.Tensor):
            raise ValueError(f"The model returned a {type(output).__name__}, not a tensor")
        return output


def is_needed(parameter: inspect.Parameter) -> bool:
    return parameter.default is parameter.empty
