"""Marks each framework's graph primitives for the profiler, without touching the model's code.

Names alone mislead: PyG's edge softmax has no event of its own, and the backward pass of a gather
looks like an aggregation.
"""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from types import ModuleType
from typing import Any
from unittest.mock import patch

import torch

from gdl_kit.perf._step.categories import AGGREGATE, GATHER, GRAPH, RANDOM, SOFTMAX
from gdl_kit.perf._step.operators import PRIMITIVE

_METHODS = {
    ("gdl_kit.ops", "Graph"): {
        "gather": GATHER,
        "aggregate": AGGREGATE,
        "scatter": AGGREGATE,
        "softmax": SOFTMAX,
    },
    ("gdl_kit.ops._host.sorted_rows", "Rows"): {"__init__": GRAPH},
    ("torch_geometric.nn", "MessagePassing"): {"_index_select": GATHER, "aggregate": AGGREGATE},
}
_FUNCTIONS = {"softmax": SOFTMAX, "scatter": AGGREGATE, "spmm": AGGREGATE}


@contextmanager
def marked(code: ModuleType) -> Iterator[None]:
    with ExitStack() as stack:

        def mark(owner: Any, name: str, category: str) -> None:
            if function := getattr(owner, name, None):
                stack.enter_context(patch.object(owner, name, _in_range(function, category)))

        for (module, kind), methods in _METHODS.items():
            for name, category in methods.items():
                mark(getattr(sys.modules.get(module), kind, None), name, category)
        layers = [
            m for name, m in sys.modules.items() if name.startswith("torch_geometric.nn.conv.")
        ]
        for user in (code, *layers):
            for name, category in _FUNCTIONS.items():
                home = getattr(vars(user).get(name), "__module__", None) or ""
                if home.startswith("torch_geometric.utils"):
                    mark(user, name, category)
        if getattr(vars(code).get("dropout"), "__module__", "").startswith("gdl_kit.ops"):
            mark(code, "dropout", RANDOM)
        mark(code, "prepare", GRAPH)
        yield


def _in_range(function: Callable[..., Any], category: str) -> Callable[..., Any]:
    @functools.wraps(function)
    def inside(*args: Any, **kwargs: Any) -> Any:
        with torch.profiler.record_function(f"{PRIMITIVE}{category}::{function.__qualname__}"):
            return function(*args, **kwargs)

    return inside
