"""Finds a model's parts, and gives each the attribute path that every back end uses."""

from __future__ import annotations

import keyword
import re
from collections.abc import Container, Iterator
from typing import Any

from gdl_kit.perf._compiler.language.layers import Layer, LayerNorm, Linear, Parameter

Path = tuple[str | int, ...]

_MODULES = (Layer, Linear, LayerNorm)
# Attributes of torch's Module and PyG's MessagePassing.
RESERVED = frozenset(
    """add_module aggr aggr_module aggregate apply bfloat16 buffers call_super_init children compile
    cpu cuda decomposed_layers double dump_patches edge_update edge_updater eval explain
    explain_message extra_repr float flow forward fuse half inspector ipu jittable message
    message_and_aggregate modules mtia node_dim parameters propagate reset_parameters share_memory
    special_args state_dict to train training type update xpu zero_grad""".split()
)


def unused_name(preferred: str, taken: Container[str]) -> str:
    preferred = re.sub(r"\W", "_", preferred).lstrip("_") or "value"
    preferred = preferred if preferred.isidentifier() else f"part_{preferred}"
    name, count = preferred, 1
    while name in taken or keyword.iskeyword(name):
        count += 1
        name = f"{preferred}_{count}"
    return name


class Parts:
    """The parts of a model. One that is kept in two places belongs to the first of them."""

    def __init__(self, model: Layer) -> None:
        self._paths: dict[int, Path] = {id(model): ()}
        self._members: dict[int, dict[str, Any]] = {}
        self._visit(model)

    def members(self, layer: Layer) -> dict[str, Any]:
        """The layer's own parts by attribute name. Each is one part, or a list of modules."""
        return self._members[id(layer)]

    def is_root(self, layer: Layer) -> bool:
        return self._paths[id(layer)] == ()

    def path(self, part: object, start: Layer) -> Path | None:
        """The attributes and indices that lead from `start` to `part`, or None if none do."""
        own, outer = self._paths.get(id(part)), self._paths.get(id(start))
        if own is None or outer is None or own[: len(outer)] != outer:
            return None
        return own[len(outer) :]

    def _visit(self, layer: Layer) -> None:
        members: dict[str, Any] = self._members.setdefault(id(layer), {})
        base, inner = self._paths[id(layer)], []
        for attribute, value in vars(layer).items():
            for preferred, found in _flattened(attribute, value):
                listed = isinstance(found, list)
                fresh = {id(p): p for p in (found if listed else [found])}
                parts = [part for key, part in fresh.items() if key not in self._paths]
                if not parts:
                    continue
                name = unused_name(preferred, RESERVED | members.keys())
                members[name] = parts if listed else parts[0]
                for index, part in enumerate(parts):
                    self._paths[id(part)] = (*base, name, index) if listed else (*base, name)
                inner += [part for part in parts if isinstance(part, Layer)]
        for part in inner:
            self._visit(part)


def _flattened(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, (*_MODULES, Parameter)):
        yield name, value
    elif isinstance(value, list | tuple) and all(isinstance(item, _MODULES) for item in value):
        yield name, list(value)
    elif isinstance(value, list | tuple | dict):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _flattened(f"{name}_{key}", item)
