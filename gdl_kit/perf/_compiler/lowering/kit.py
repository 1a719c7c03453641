"""The back end for gdl_kit. Its code works on a prepared `Graph`, and also runs on Gaudi."""

from __future__ import annotations

import importlib
import re
from collections.abc import Iterator, Sequence
from types import ModuleType
from typing import Any, ClassVar

from gdl_kit.perf._compiler.language.nodes import Node, same_shape
from gdl_kit.perf._compiler.lowering.backend import (
    Backend,
    Primitive,
    Reserved,
    constant_field,
    named,
    prepared_dataclass,
)
from gdl_kit.perf._compiler.lowering.scope import Scope
from gdl_kit.perf._compiler.lowering.writer import Code
from gdl_kit.perf._step import categories

_ATTEND = '''def attend(graph, z, source, target, slope):
    """The sum of z, weighted by the softmax of leaky_relu(source + target), as one fused call."""
    scores = source.squeeze(2), target.squeeze(2)
    return graph.attention(z, *scores, negative_slope=slope, return_weights=False)[0]'''


class Kit(Backend):
    mode = "kit"
    title = "gdl_kit"
    imports: ClassVar = {
        f"{name}(": f"from gdl_kit.ops import {name}" for name in ("Graph", "dropout")
    }
    helpers: ClassVar = {"attend(": _ATTEND}
    reserved = Reserved(
        classes=["Graph"],
        functions=["dropout", "attend"],
        fields=["graph", "num_targets"],
        in_prepare=["graph"],
    )
    prefers_edge_weights = True  # its kernel applies them at no extra cost

    @staticmethod
    def load() -> Any:
        return importlib.import_module("gdl_kit.ops")

    @staticmethod
    def primitives(code: ModuleType) -> Iterator[Primitive]:
        from gdl_kit.ops import dropout

        if vars(code).get("dropout") is dropout:
            yield Primitive(code, "dropout", categories.RANDOM)

    def lower(self, node: Node, codes: dict[Node, Code], scope: Scope) -> Code:
        if found := _as_attention(node):
            *values, slope = found
            graph = f"{scope.graph(node.block)}.graph"
            template = f"attend({graph}, {{0}}, {{1}}, {{2}}, {scope.size(slope, 0)})"
            return named(Code(template, [codes[value] for value in values]), node)
        code = super().lower(node, codes, scope)
        if node.op == "dropout":
            code.template = code.template.removeprefix("F.")
        return code

    def on_graph(self, node: Node, args: Sequence[Code], g: str, scope: Scope) -> Code:
        graph, how = f"{g}.graph", f'"{node.detail}"'
        if node.op == "aggregate" and len(args) == 2:
            if node.args[1].op == "constant" and same_shape(node.args[1].shape, (1,)):
                return Code(f"{g}.by_{node.args[1].detail}.aggregate({{0}}, {how})", args[:1])
            x, weight = (arg.shape for arg in node.args)
            if not any(same_shape(weight, shape) for shape in ((1,), (1, 1), (*x[:-1], 1))):
                message = Code(f"{{1:2}} * {graph}.gather({{0}})", args, 2, fallback="message")
                return Code(f"{graph}.scatter({{0}}, {how})", [message])
            per_head = "{1:5}.squeeze(2)" if len(weight) == 2 else "{1}"
            return Code(f"{graph}.aggregate({{0}}, {how}, {per_head})", args)
        call = {
            "src": "gather({0})",
            "dst": 'gather({0}, "target")',
            "softmax": "softmax({0})",
            "reduce": f"scatter({{0}}, {how})",
            "aggregate": f"aggregate({{0}}, {how})",
        }[node.op]
        return Code(f"{graph}.{call}", args)

    def targets(self, g: str) -> str:
        return f"{g}.graph.num_targets"

    def prepared(self, constants: Sequence[tuple[str, str]], code: str) -> tuple[str, str]:
        size = "size" if self.blocks else "num_nodes"
        lines = [f"graph = Graph(edge_index, {size}).to(device)"]
        fields, given = [("graph", "Graph")], ["graph"]
        for index, (name, kind) in enumerate(constants):
            if f".by_{name}.aggregate(" in code:
                fields.append((f"by_{name}", f"Graph  # the same edges, weighted by {name}"))
                given.append(f"graph.with_weights({{{index}:5}}[:, 0].to(device))")
            if re.search(rf"\.{name}\b", code):
                fields.append(constant_field(name, kind))
                given.append(f"{{{index}:5}}.to(device)")
        return prepared_dataclass(fields, given, lines)


def _as_attention(node: Node) -> tuple[Node, Node, Node, Any] | None:
    """The values, source scores, target scores and slope of GAT's sum, which the kit fuses."""
    if not (node.op == "aggregate" and node.detail == "sum" and len(node.args) == 2):
        return None
    x, weight = node.args
    steps = [weight]
    for op in ("softmax", "leaky_relu", "add"):
        if steps[-1].op != op:
            return None
        steps.append(steps[-1].args[0])
    ends = {end.op: end for end in steps[2].args}
    if len(x.shape) != 2 or ends.keys() != {"src", "dst"}:
        return None
    if not all(same_shape(end.shape, (x.shape[0], 1)) for end in ends.values()):
        return None
    return x, ends["src"].args[0], ends["dst"].args[0], steps[1].detail
