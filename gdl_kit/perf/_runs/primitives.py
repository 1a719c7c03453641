"""Marks each framework's graph primitives for the profiler, without editing the model's code.

The names of the profiler's events are not enough to categorise them. PyG's edge softmax has no
event of its own, and the backward pass of a gather looks like an aggregation.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from types import ModuleType
from typing import Any

import torch

from gdl_kit._internal.patching import replaced
from gdl_kit.ops._for_kit import listeners
from gdl_kit.perf._compiler.lowering.backend import Primitive
from gdl_kit.perf._compiler.lowering.module import BACKENDS
from gdl_kit.perf._step import categories
from gdl_kit.perf._step.operators import PRIMITIVE

# The kit's functions that announce their calls. PyG offers no such callback, so it is wrapped.
_ANNOUNCED = {
    "Graph.gather": categories.GATHER,
    "Graph.aggregate": categories.AGGREGATE,
    "Graph.scatter": categories.AGGREGATE,
    "Graph.softmax": categories.SOFTMAX,
    "edge_softmax": categories.SOFTMAX,
    "_edge_products": categories.GATHER,
    "_softmax_step": categories.SOFTMAX,
    "_weighted_sum": categories.AGGREGATE,
    "Rows.__init__": categories.GRAPH,
}


@contextmanager
def marked(code: ModuleType) -> Iterator[None]:
    """Within the block, each primitive runs in a profiler range that names its category."""
    # Every back end is asked, because a user's own model may mix frameworks.
    primitives = {found for backend in BACKENDS.values() for found in backend.primitives(code)}
    primitives.add(Primitive(code, "prepare", categories.GRAPH))
    with ExitStack() as stack:
        listeners.append(lambda name: _range(name, _ANNOUNCED[name]))
        stack.callback(listeners.pop)
        for owner, name, category in primitives:
            if function := getattr(owner, name, None):
                stack.enter_context(replaced(owner, name, _in_range(function, category)))
        yield


def _range(name: str, category: str) -> torch.profiler.record_function:
    return torch.profiler.record_function(f"{PRIMITIVE}{category}::{name}")


def _in_range(function: Callable[..., Any], category: str) -> Callable[..., Any]:
    @functools.wraps(function)
    def inside(*args: Any, **kwargs: Any) -> Any:
        with _range(function.__qualname__, category):
            return function(*args, **kwargs)

    return inside
