"""Functions that work on each row alone."""

from __future__ import annotations

from typing import Any

from gdl_kit.perf._compiler.language import nodes
from gdl_kit.perf._compiler.language.errors import mistake
from gdl_kit.perf._compiler.language.nodes import PARAMETER, Node
from gdl_kit.perf._compiler.language.sizes import check_size, plain_number
from gdl_kit.perf._compiler.language.values import Value, node_of, record


def relu(x: Value) -> Value:
    return _each("relu", x)


def leaky_relu(x: Value, slope: float = 0.2) -> Value:
    return _each("leaky_relu", x, _plain("slope", slope))


def elu(x: Value) -> Value:
    return _each("elu", x)


def gelu(x: Value) -> Value:
    return _each("gelu", x)


def sigmoid(x: Value) -> Value:
    return _each("sigmoid", x)


def tanh(x: Value) -> Value:
    return _each("tanh", x)


def softplus(x: Value) -> Value:
    return _each("softplus", x)


def exp(x: Value) -> Value:
    return _each("exp", x)


def log(x: Value) -> Value:
    return _each("log", x)


def sqrt(x: Value) -> Value:
    return _each("sqrt", x)


def abs(x: Value) -> Value:
    return _each("abs", x)


def normalize(x: Value) -> Value:
    """Scale to length 1 along the last axis."""
    return _each("normalize", x)


def clamp(x: Value, min: float | None = None, max: float | None = None) -> Value:
    if min is None and max is None:
        raise mistake("clamp() needs min, max or both")
    return _each("clamp", x, tuple(b if b is None else _plain("a bound", b) for b in (min, max)))


def dropout(x: Value, p: float = 0.5) -> Value:
    """Dropout, active only in training. On an edge value, each edge gets its own random mask."""
    if not 0 <= _plain("p", p) < 1:
        raise mistake(f"dropout() needs a probability from 0 to below 1, got {p}")
    _rows(x, "dropout()")
    return _each("dropout", x, p) if p else x


def dot(a: Value, b: Value) -> Value:
    """The sum of `a * b` over the last axis, which is kept, with length 1."""
    left, right = node_of(a, "dot()"), node_of(b, "dot()")
    if plain_number(left.shape[-1]) != plain_number(right.shape[-1]):
        raise mistake(
            f"dot() needs equal widths, got {nodes.describe(left)} and {nodes.describe(right)}"
        )
    return record(nodes.broadcast("dot", left, right))


def concat(*values: Value) -> Value:
    """Join values along the last axis."""
    if len(values) == 1 and isinstance(values[0], list | tuple):
        values = tuple(values[0])
    parts = [_rows(value, "concat()") for value in values]
    if not parts or not all(nodes.same_shape(p.shape[:-1], parts[0].shape[:-1]) for p in parts):
        shapes = " and ".join(map(nodes.describe, parts)) or "nothing"
        raise mistake(f"concat() needs values that differ only in their last axis, got {shapes}")
    width = sum((part.shape[-1] for part in parts[1:]), parts[0].shape[-1])
    return record(nodes.rowwise("concat", parts, (*parts[0].shape[:-1], width)))


def split_heads(x: Value, heads: int) -> Value:
    """Reshape `[rows, heads * width]` to `[rows, heads, width]`."""
    node = _rows(x, "split_heads()")
    check_size("heads", heads)
    if len(node.shape) != 1 or plain_number(node.shape[0]) % plain_number(heads):
        raise mistake(f"{nodes.describe(node)} cannot be split into {heads} heads")
    return record(nodes.rowwise("heads", [node], (heads, node.shape[0] // heads), heads))


def join_heads(x: Value) -> Value:
    """Reshape `[rows, heads, width]` to `[rows, heads * width]`."""
    node = _with_heads(x, "join_heads()")
    return record(nodes.rowwise("join_heads", [node], (node.shape[0] * node.shape[1],)))


def mean_heads(x: Value) -> Value:
    """Average over the heads, from `[rows, heads, width]` to `[rows, width]`."""
    node = _with_heads(x, "mean_heads()")
    return record(nodes.rowwise("mean_heads", [node], node.shape[1:]))


def _each(op: str, x: Value, detail: Any = None) -> Value:
    node = node_of(x, f"{op}()")
    return record(nodes.rowwise(op, [node], node.shape, detail))


def _plain(what: str, value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise mistake(f"{what} must be a plain number, got {value!r}")
    return plain_number(value)


def _rows(x: Value, what: str) -> Node:
    node = node_of(x, what)
    if node.kind == PARAMETER:
        raise mistake(f"{what} needs a value per node or per edge, got a parameter")
    return node


def _with_heads(x: Value, what: str) -> Node:
    node = _rows(x, what)
    if len(node.shape) != 2:
        raise mistake(f"{what} needs the shape [rows, heads, width], got {nodes.describe(node)}")
    return node
