"""Finds the values that depend only on the graph. The generated `prepare` computes them once."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from gdl_kit.perf._compiler.language.nodes import Function, Node
from gdl_kit.perf._compiler.language.parts import unused_name
from gdl_kit.perf._compiler.language.sizes import Unknown, is_number, plain_number

_NEVER_CONSTANT = frozenset(
    "input parameter module linear_part call graph_call dropout softmax reduce aggregate".split()
)


def fixed_by_graph(order: list[Node]) -> set[Node]:
    fixed: set[Node] = set()
    for node in order:
        known = node.op not in _NEVER_CONSTANT and not isinstance(node.detail, Unknown)
        if known and fixed.issuperset(node.args):
            fixed.add(node)
    return fixed


class Constants:
    """A model's constants. Equal expressions in different layers share one."""

    def __init__(self, reserved: Sequence[str]) -> None:
        self._reserved = reserved
        self.names: dict[Node, str] = {}
        self._shared: dict[object, Node] = {}

    def extract(self, function: Function) -> Function:
        """The function, with the largest expressions that depend only on the graph replaced."""
        fixed = fixed_by_graph(function.order)
        new: dict[Node, Node] = {}
        references: dict[Node, Node] = {}

        def use(node: Node) -> Node:
            if node not in fixed or node.op == "number":
                return node if node in fixed else new[node]
            shared = new[node]
            if shared not in self.names:
                preferred = shared.name or ("degree" if shared.op == "degree" else "factor")
                self.names[shared] = unused_name(preferred, {*self._reserved, *self.names.values()})
            name = self.names[shared]
            reference = Node("constant", (), node.kind, node.shape, name, name=name)
            return references.setdefault(shared, reference)

        for node in function.order:
            if node in fixed:
                detail = plain_number(node.detail) if is_number(node.detail) else node.detail
                args = tuple(new[arg] for arg in node.args)
                key = node.op, repr(detail), args
                new[node] = self._shared.setdefault(key, replace(node, args=args, detail=detail))
            else:
                new[node] = replace(node, args=tuple(map(use, node.args))) if node.args else node
        return Function(function.layer, function.inputs, use(function.output))
