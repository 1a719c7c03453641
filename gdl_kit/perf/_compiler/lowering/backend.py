"""What a back end has to say for itself, and the lowering that all of them share."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import ClassVar

from gdl_kit.perf._compiler.language.nodes import EDGE, GRAPH_OPS, Function, Node
from gdl_kit.perf._compiler.lowering.rowwise import rowwise
from gdl_kit.perf._compiler.lowering.scope import Scope
from gdl_kit.perf._compiler.lowering.writer import Code, variable, write


@dataclass
class Methods:
    """The behaviour of one generated class."""

    base: str = "nn.Module"
    base_arguments: str = ""
    bodies: dict[str, list[str]] = field(default_factory=dict)  # by signature


class Backend(ABC):
    title: str
    weights_are_free = False
    # Each is written out if the generated code mentions its key.
    imports: ClassVar[dict[str, str]]
    helpers: ClassVar[dict[str, str]]

    def __init__(self, blocks: bool, hops_of: Callable[[Function], int]) -> None:
        self.blocks, self.hops_of = blocks, hops_of

    @abstractmethod
    def on_graph(self, node: Node, args: Sequence[Code], g: str, scope: Scope) -> Code:
        """An operation that reads the edges of `g`."""

    @abstractmethod
    def prepared(self, constants: Sequence[tuple[str, str]], code: str) -> tuple[str, str]:
        """Its class, if any, and the end of `prepare`, with a slot for each (name, kind).

        `code` is the model's source, to see which forms of the graph it uses.
        """

    def constant(self, g: str, name: str, kind: str) -> str:
        return f"{g}.{name}"

    def targets(self, g: str) -> str:
        return f"{g}.size[1]"

    def methods(self, function: Function, scope: Scope) -> Methods:
        codes, signature = self.begin(function, scope)
        inputs = list(codes.values())
        for node in function.order:
            if node not in codes:
                codes[node] = self.lower(node, codes, scope)
        return Methods(
            bodies={signature: write(Code("return {0}", [codes[function.output]]), inputs)}
        )

    def begin(self, function: Function, scope: Scope) -> tuple[dict[Node, Code], str]:
        """The inputs as variables, and the signature of `forward`, in PyG's order."""
        names: list[str] = []
        for node in function.inputs:
            names.append(variable(node.name or "h", names))
        codes = {node: Code(name) for node, name in zip(function.inputs, names, strict=True)}
        reads_edges = any(node.op in GRAPH_OPS for node in function.order)
        graph = [scope.graph_argument] * (reads_edges or scope.is_model)
        return codes, f"forward(self, {', '.join([*names, *graph])})"

    def lower(self, node: Node, codes: dict[Node, Code], scope: Scope) -> Code:
        args, g = [codes[arg] for arg in node.args], scope.graph(node.block)
        if node.op == "constant":
            return Code(self.constant(g, node.detail, node.kind))
        if node.op == "rows":
            code = Code(f"{{0:5}}[: {self.targets(g)}]", args)
        elif node.op == "graph_call":
            graph = scope.graph(node.block, self.hops_of(node.detail))
            every = "".join(f"{{{index}}}, " for index in range(len(args)))
            code = Code(f"{scope.part(node.detail.layer)}({every}{graph})", args)
        elif node.op in GRAPH_OPS:
            code = self.on_graph(node, args, g, scope)
        else:
            code = rowwise(node, args, scope)
        return named(code, node)


def named(code: Code, node: Node) -> Code:
    code.name = node.name
    gathered = node.op in ("reduce", "aggregate")
    code.fallback = "message" if node.kind == EDGE else "gathered" if gathered else "out"
    return code


def constant_field(name: str, kind: str) -> tuple[str, str]:
    return name, f"torch.Tensor  # one row per {kind}"


def record(
    fields: Sequence[tuple[str, str]], given: Sequence[str], lines: Sequence[str]
) -> tuple[str, str]:
    """The class `Prepared`, and `lines` followed by the one that makes it."""
    declared = [f"    {name}: {kind}" for name, kind in fields]
    made = f"return Prepared({', '.join(given)})"
    return "\n".join(["@dataclass", "class Prepared:", *declared]), "\n".join([*lines, made])
