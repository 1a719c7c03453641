"""What a model's `forward` computes with: symbolic values, and the graph."""

from __future__ import annotations

from collections.abc import Callable
from contextvars import ContextVar
from types import FrameType
from typing import Any, NoReturn

from gdl_kit.perf._compiler.language import nodes
from gdl_kit.perf._compiler.language.errors import mistake, user_frame, user_place
from gdl_kit.perf._compiler.language.nodes import EDGE, NODE, Node
from gdl_kit.perf._compiler.language.sizes import is_number

MAX_OPERATIONS = 20_000


class Recording:
    """Counts operations, and gives them the names of the user's variables."""

    def __init__(self) -> None:
        self.operations = 0
        self.frames: list[FrameType] = []

    def add(self, node: Node) -> None:
        self.operations += 1
        if self.operations > MAX_OPERATIONS:
            raise mistake(f"the model unrolls to more than {MAX_OPERATIONS:,} operations")
        node.place, frame = user_place(), user_frame()
        if frame not in self.frames[-1:]:
            self.frames.append(frame)
        self._read_names(frame)

    def finish(self) -> None:
        for frame in self.frames:
            self._read_names(frame)
        self.frames.clear()

    @staticmethod
    def _read_names(frame: FrameType) -> None:
        for name, value in frame.f_locals.items():
            if type(value) is Value and value._node.name is None:
                value._node.name = name


RECORDING: ContextVar[Recording | None] = ContextVar("recording", default=None)


def record(node: Node) -> Value:
    if recording := RECORDING.get():
        recording.add(node)
    return Value(node)


def node_of(value: Any, what: str, kind: str | None = None) -> Node:
    if not isinstance(value, Value):
        hint = "; use gul.Parameter for a tensor" if hasattr(value, "requires_grad") else ""
        raise mistake(f"{what} needs a value of the model, got {type(value).__name__}{hint}")
    node = value._node
    if kind not in (None, node.kind):
        hint = "; g.src() or g.dst() puts it on the edges" if node.kind == NODE else ""
        raise mistake(f"{what} needs a value per {kind}, got {nodes.describe(node)}{hint}")
    return node


def _arithmetic(op: str, reflected: bool = False) -> Callable[[Value, Any], Value]:
    def apply(own: Value, other: Any) -> Value:
        second = nodes.number(other) if is_number(other) else node_of(other, nodes.ARITHMETIC[op])
        pair = (second, own._node) if reflected else (own._node, second)
        return record(nodes.broadcast(op, *pair))

    return apply


class Value:
    """A tensor with one row per node or per edge, or a parameter. It holds no numbers.

    It supports `+`, `-`, `*`, `/`, `** number` and the functions of `gul`.
    """

    __module__ = "gdl_kit.perf.gul"

    def __init__(self, node: Node) -> None:
        self._node = node

    __add__, __radd__ = _arithmetic("add"), _arithmetic("add", True)
    __sub__, __rsub__ = _arithmetic("sub"), _arithmetic("sub", True)
    __mul__, __rmul__ = _arithmetic("mul"), _arithmetic("mul", True)
    __truediv__, __rtruediv__ = _arithmetic("div"), _arithmetic("div", True)

    def __neg__(self) -> Value:
        return record(nodes.rowwise("neg", [self._node], self._node.shape))

    def __pow__(self, exponent: float) -> Value:
        if not isinstance(exponent, int | float):
            raise mistake(f"an exponent must be a plain number, got {exponent!r}")
        return record(nodes.rowwise("pow", [self._node], self._node.shape, exponent))

    def _refuse_branch(self, *_: object) -> NoReturn:
        raise mistake(
            "a value has no numbers at translation, so Python cannot compare it or branch on it. "
            "Branches and loops on hyperparameters are fine."
        )

    def _refuse_index(self, *_: object) -> NoReturn:
        raise mistake("a value cannot be indexed: g.src() and g.dst() fetch its rows for the edges")

    __bool__ = __float__ = __eq__ = __lt__ = __le__ = __gt__ = __ge__ = _refuse_branch
    __getitem__ = __iter__ = _refuse_index
    __hash__ = object.__hash__

    def __matmul__(self, _: object) -> NoReturn:
        raise mistake("@ is not part of the language: use gul.Linear, or gul.dot")

    @classmethod
    def __torch_function__(cls, function: Any, *_: object, **__: object) -> NoReturn:
        raise mistake(f"torch's {function.__name__} cannot be translated: use the functions of gul")

    def __repr__(self) -> str:
        return f"<{self._node.kind} value {nodes.describe(self._node)}>"


class Graph:
    """The `g` of a `forward`. Its sum, mean, max and min are 0 for a node with no incoming edge."""

    __module__ = "gdl_kit.perf.gul"

    def __init__(self, self_loops: bool) -> None:
        self._self_loops = self_loops

    def src(self, value: Value) -> Value:
        """For each edge, the row of the node that it leaves."""
        return record(nodes.onto_edges("src", node_of(value, "g.src()", NODE)))

    def dst(self, value: Value) -> Value:
        """For each edge, the row of the node that it enters."""
        return record(nodes.onto_edges("dst", node_of(value, "g.dst()", NODE)))

    def sum(self, value: Value) -> Value:
        """For each node, the sum over its incoming edges."""
        return self._reduce("sum", value)

    def mean(self, value: Value) -> Value:
        return self._reduce("mean", value)

    def max(self, value: Value) -> Value:
        return self._reduce("max", value)

    def min(self, value: Value) -> Value:
        return self._reduce("min", value)

    def softmax(self, value: Value) -> Value:
        """For each edge, a softmax among the edges that enter the same node."""
        node = node_of(value, "g.softmax()", EDGE)
        return record(Node("softmax", (node,), EDGE, node.shape))

    def degree(self) -> Value:
        """Each node's in-degree in the whole graph, even on a sampled block, as `[nodes, 1]`."""
        return record(Node("degree", (), NODE, (1,), positive=self._self_loops))

    def _reduce(self, how: str, value: Value) -> Value:
        node = node_of(value, f"g.{how}()", EDGE)
        return record(Node("reduce", (node,), NODE, node.shape, how))
