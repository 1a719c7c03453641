"""The parts of a model that hold weights."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

from gdl_kit.perf._compiler.language import nodes
from gdl_kit.perf._compiler.language.errors import mistake
from gdl_kit.perf._compiler.language.nodes import PARAMETER, Node
from gdl_kit.perf._compiler.language.sizes import as_argument, check_size, plain_number
from gdl_kit.perf._compiler.language.values import Value, node_of, record

# What calling a layer does. The tracer sets it.
ON_CALL: ContextVar[Callable[..., Any] | None] = ContextVar("on_call", default=None)


class Parameter(Value):
    """Weights of one or two axes. `init` is "glorot" or the number that they all start at."""

    __module__ = "gdl_kit.perf.gul"

    def __init__(self, *shape: int, init: str | float = "glorot") -> None:
        if len(shape) not in (1, 2):
            raise mistake(f"a Parameter has one or two axes, got {len(shape)}")
        for size in shape:
            check_size("a Parameter's size", size)
        if init != "glorot" and not isinstance(init, int | float):
            raise mistake(f'init must be "glorot" or a number, got {init!r}')
        self._init = init if init == "glorot" else float(init)
        self._node = record(Node("parameter", (), PARAMETER, shape, self))._node


class Linear:
    """`torch.nn.Linear`, along the last axis."""

    __module__ = "gdl_kit.perf.gul"

    def __init__(self, in_features: int, out_features: int, bias: bool = True) -> None:
        check_size("in_features", in_features)
        check_size("out_features", out_features)
        self._sizes, self._bias = (in_features, out_features), bool(bias)

    def __call__(self, x: Value) -> Value:
        return _apply(self, x, *self._sizes)


class LayerNorm:
    """`torch.nn.LayerNorm`, along the last axis."""

    __module__ = "gdl_kit.perf.gul"

    def __init__(self, features: int) -> None:
        check_size("features", features)
        self._sizes = (features,)

    def __call__(self, x: Value) -> Value:
        return _apply(self, x, self._sizes[0], self._sizes[0])


def _apply(module: object, x: Value, takes: Any, gives: Any) -> Value:
    name = type(module).__name__
    node = node_of(x, name)
    if plain_number(node.shape[-1]) != plain_number(takes):
        raise mistake(f"this {name} takes {takes!r} features, and got {nodes.describe(node)}")
    return record(nodes.rowwise("module", [node], (*node.shape[:-1], gives), module))


class _TracksArguments(type):
    """Passes a constructor numbers that remember which argument they came from; see `sizes`."""

    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        layer: Any = object.__new__(cls)  # type: ignore[arg-type]
        try:
            bound = inspect.signature(layer.__init__).bind(*args, **kwargs)
        except TypeError as error:
            raise mistake(f"{cls.__name__}(): {error}") from None
        bound.apply_defaults()
        if not isinstance(layer, Model):  # its hyperparameters are fixed in the generated code
            for name, given in bound.arguments.items():
                bound.arguments[name] = as_argument(layer, name, given)
        layer.__init__(*bound.args, **bound.kwargs)
        return layer


class Layer(metaclass=_TracksArguments):
    """The base class of layers.

    A subclass keeps its parts as attributes, alone or in lists, and defines `forward(self, g, h)`.
    A layer that reads no edges leaves out `g`, and works on node or edge values.
    """

    __module__ = "gdl_kit.perf.gul"

    def __init__(self) -> None:
        pass

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        on_call = ON_CALL.get()
        if on_call is None:
            raise mistake(
                "a layer can be called only inside a model's forward. To run a model, pass its "
                "file to translate() or interpret()."
            )
        return on_call(self, args, kwargs)


class Model(Layer):
    """The outermost layer: `__init__(self, in_features, out_features)` and `forward(self, g, x)`.

    With `self_loops = True`, every node has exactly one self-loop, in all the layers.
    """

    __module__ = "gdl_kit.perf.gul"
    self_loops = False
