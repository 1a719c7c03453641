"""How one generated class names its parts, its sizes and its graph."""

from __future__ import annotations

from typing import Any

from gdl_kit.perf._compiler.language.layers import Layer
from gdl_kit.perf._compiler.language.parts import RESERVED, Parts, unused_name
from gdl_kit.perf._compiler.language.sizes import Argument, Unknown, render


class Scope:
    """Each size that the class turns out to need becomes an argument of its constructor."""

    def __init__(self, layer: Layer, parts: Parts, *, blocks: int | None = None) -> None:
        self.layer, self.parts, self.blocks = layer, parts, blocks
        self.is_model = parts.is_root(layer)
        self.arguments: dict[Argument, str] = {}
        self.stored: dict[str, str] = {}  # attribute name: what __init__ assigns to it

    @property
    def graph_argument(self) -> str:
        if self.blocks is None:
            return "g"
        return "block" if self.blocks == 1 and not self.is_model else "blocks"

    def graph(self, block: int, count: int = 1) -> str:
        """The graph, or the block or blocks that an operation runs on."""
        name = self.graph_argument
        if name != "blocks":
            return name
        return f"blocks[{block}]" if count == 1 else f"blocks[{block}:{block + count}]"

    def part(self, part: Any) -> str:
        steps = self.parts.path(part, self.layer) or ()
        return "self" + "".join(f"[{s}]" if isinstance(s, int) else f".{s}" for s in steps)

    def size(self, number: Any, within: int = 0) -> str:
        """The expression for a size inside `forward`."""
        return render(number, lambda argument: self._name(argument, stored=True), within)

    def size_in_init(self, number: Any) -> str:
        return render(number, lambda argument: self._name(argument, stored=False))

    def store(self, preferred: str, source: str) -> str:
        """Have `__init__` assign `source` to an attribute, only once, and return `self.NAME`."""
        for name, kept in self.stored.items():
            if kept == source:
                return f"self.{name}"
        name = unused_name(preferred, {*RESERVED, *self.parts.members(self.layer), *self.stored})
        self.stored[name] = source
        return f"self.{name}"

    def given(self) -> list[tuple[str, Any]]:
        """The constructor's arguments, and what the owner passes for each."""
        return [
            (name, argument.given if argument.owner is self.layer else Unknown(0, argument))
            for argument, name in sorted(self.arguments.items(), key=lambda pair: pair[0].position)
        ]

    def _name(self, argument: Argument, stored: bool) -> str:
        owner = argument.owner
        if owner is not None and self.parts.path(self.layer, owner) is None:
            # This is a size of some other layer, so use the expression that that layer was given.
            return render(argument.given, lambda inner: self._name(inner, stored), 5)
        if argument not in self.arguments:
            taken = {"self", "torch", "nn", "super", *self.arguments.values()}
            self.arguments[argument] = unused_name(argument.name, taken)
        name = self.arguments[argument]
        return self.store(name, name) if stored else name
