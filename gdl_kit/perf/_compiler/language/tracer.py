"""Runs a model's `forward` once on symbolic values.

Every call of a layer is run. A call becomes a function of its own, and so a class in the generated
code, if it takes node values and returns one, changes no attribute of the layer, and does the same
operations as the layer's first call. The operations of any other call are inlined in its caller.
"""

from __future__ import annotations

import inspect
from dataclasses import dataclass, replace
from typing import Any

from gdl_kit.perf._compiler.language import nodes
from gdl_kit.perf._compiler.language.errors import ModelError, Place, mistake
from gdl_kit.perf._compiler.language.layers import ON_CALL, Layer, Model
from gdl_kit.perf._compiler.language.nodes import EDGE, GRAPH_OPS, NODE, Function, Node
from gdl_kit.perf._compiler.language.parts import Parts
from gdl_kit.perf._compiler.language.sizes import Argument, Unknown, is_number, plain_number
from gdl_kit.perf._compiler.language.values import RECORDING, Graph, Recording, Value, record


@dataclass
class Program:
    model: Model
    parts: Parts
    main: Function
    place: Place  # of its forward


def trace(kind: type[Model], place: Place) -> Program:
    """`place` is the class's own line, for mistakes that have none of their own."""
    inputs = Unknown(1_000_003, Argument(None, "in_features"))
    outputs = Unknown(7_368_787, Argument(None, "out_features"))
    _check_call(kind, "__init__", "in_features, out_features", place)
    place = _check_call(kind, "forward", "g, x", place)
    recording = Recording()
    first = RECORDING.set(recording)
    try:
        model: Any = kind(inputs, outputs)  # type: ignore[call-arg]
        tracer = _Tracer(Parts(model), recording, bool(model.self_loops))
        x = Node("input", (), NODE, (inputs,), name="x")
        second = ON_CALL.set(tracer.call)
        try:
            result = model.forward(Graph(bool(model.self_loops)), Value(x))
        finally:
            ON_CALL.reset(second)
        recording.finish()
    finally:
        RECORDING.reset(first)
    node = result._node if isinstance(result, Value) else None
    if node is None or node.kind != NODE or not nodes.same_shape(node.shape, (outputs,)):
        got = type(result).__name__ if node is None else nodes.describe(node)
        reason = f"forward() must return [nodes, out_features], and returns {got}"
        raise ModelError(reason, *((node and node.place) or place))
    main = _cut_out(model, [x], node)
    if unreachable := tracer.find_unreachable(main):
        raise ModelError(
            "these weights are not an attribute of any layer, so they would never be trained: "
            "make them in __init__ and keep them on self",
            *(unreachable.place or place),
        )
    return Program(model, tracer.parts, main, place)


def _check_call(kind: type, method: str, arguments: str, place: Place) -> Place:
    function: Any = getattr(kind, method, None)
    if inspect.isfunction(function) and function is not Layer.__init__:
        place = Place(function.__code__.co_filename, function.__code__.co_firstlineno)
    try:
        inspect.signature(function).bind(None, None, None)
    except TypeError:
        reason = (
            f"{kind.__name__} needs {method}(self, {arguments}); further arguments need defaults"
        )
        raise ModelError(reason, *place) from None
    return place


class _Tracer:
    def __init__(self, parts: Parts, recording: Recording, self_loops: bool) -> None:
        self.parts, self._recording, self._self_loops = parts, recording, self_loops
        self._functions: dict[int, Function] = {}

    def call(self, layer: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        name = type(layer).__name__
        if not hasattr(layer, "forward"):
            raise mistake(f"{name} has no forward()")
        if getattr(layer, "self_loops", False) is True and not self._self_loops:
            raise mistake(f"{name} asks for self-loops: set self_loops = True on the outer model")
        try:
            signature = inspect.signature(layer.forward)
            signature.bind(*args, **kwargs)
        except TypeError as error:
            raise mistake(f"{name}.forward(): {error}") from None
        graph = [arg for arg in args[:1] if isinstance(arg, Graph)]
        given = [arg._node for arg in args[len(graph) :] if isinstance(arg, Value)]
        kinds = {node.kind for node in given}
        plain = not kwargs and len(graph) + len(given) == len(args)
        if not plain or not (kinds == {NODE} or (kinds == {EDGE} and not graph)):
            return layer.forward(*args, **kwargs)

        names = [*list(signature.parameters)[len(graph) :], *["h"] * len(given)]
        marks = [
            replace(node, op="mark", args=(node,), detail=None, name=name)
            for node, name in zip(given, names, strict=False)
        ]
        before = _state(layer)
        result = layer.forward(*graph, *map(Value, marks))
        if (
            not isinstance(result, Value)
            or result._node.kind not in kinds
            or _state(layer) != before
        ):
            return result
        self._recording.finish()
        function = _cut_out(layer, marks, result._node)
        ops = {node.op for node in function.order}
        fits = ops & {"reduce", "graph_call"} if graph else not ops & {*GRAPH_OPS, "degree"}
        if not fits or self.find_unreachable(function):
            return result
        first = self._functions.setdefault(id(layer), function)
        if _structure(first) != _structure(function):
            return result
        out = first.output
        if not graph:
            return record(nodes.rowwise("call", given, out.shape, first))
        return record(
            Node("graph_call", tuple(given), NODE, out.shape, first, out.finite, out.positive)
        )

    def find_unreachable(self, function: Function) -> Node | None:
        """A node whose input or weights the function's generated class would have no access to."""
        for node in function.order:
            if node.op == "input" and node not in function.inputs:
                return node
            part = node.detail.layer if isinstance(node.detail, Function) else node.detail
            owned = node.op in ("parameter", "module", "call", "graph_call")
            if owned and not self.parts.path(part, function.layer):
                return node
        return None


def _cut_out(layer: Any, starts: list[Node], end: Node) -> Function:
    """A copy of the operations between `starts` and `end`, as a function of node values."""
    inputs = [replace(start, op="input", args=(), kind=NODE) for start in starts]
    copies = dict(zip(starts, inputs, strict=True))
    on_edges = starts[0].kind == EDGE
    for node in nodes.in_order(end, beyond=starts):
        if node not in copies:
            args = tuple(copies[arg] for arg in node.args)
            kind = NODE if on_edges and node.kind == EDGE else node.kind
            copies[node] = args[0] if node.op == "mark" else replace(node, args=args, kind=kind)
    return Function(layer, inputs, copies[end])


def _state(layer: Any) -> dict[str, object]:
    """A snapshot of the layer's attributes, to tell whether a call has changed them."""
    return {
        name: (id(value), [*map(id, value.values() if isinstance(value, dict) else value)])
        if isinstance(value, list | dict | set)
        else id(value)
        for name, value in vars(layer).items()
    }


def _structure(function: Function) -> list[object]:
    """A description that is equal for two functions if they do the same operations."""
    places = {node: place for place, node in enumerate([*function.order, *function.inputs])}
    found: list[object] = [len(function.inputs)]
    for node in function.order:
        detail = node.detail
        if not isinstance(detail, str | tuple):
            detail = plain_number(detail) if is_number(detail) else id(detail)
        links = [places[linked] for linked in (node, *node.args)]
        found.append(
            (node.op, links, [*map(plain_number, node.shape)], detail, node.finite, node.positive)
        )
    return found
