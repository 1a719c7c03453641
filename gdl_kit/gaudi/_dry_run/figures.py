"""Keeps matplotlib from opening a window or waiting for a click, without importing it early."""

import importlib.machinery
import sys
from types import ModuleType
from typing import Any

_PYPLOT = "matplotlib.pyplot"


def never_block() -> None:
    sys.meta_path.insert(0, _PyplotFinder())


def close_all() -> None:
    if _PYPLOT in sys.modules:
        sys.modules[_PYPLOT].close("all")


class _PyplotFinder:
    def find_spec(
        self, name: str, path: Any = None, target: Any = None
    ) -> importlib.machinery.ModuleSpec | None:
        spec = importlib.machinery.PathFinder.find_spec(name, path) if name == _PYPLOT else None
        if spec is not None and spec.origin is not None:
            spec.loader = _PyplotLoader(name, spec.origin)
        return spec


class _PyplotLoader(importlib.machinery.SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        switch_backend = module.switch_backend
        vars(module).update(
            switch_backend=lambda newbackend: switch_backend("agg"),
            show=lambda *args, **options: None,
            pause=lambda interval: None,
        )
        module.Figure.show = module.Figure.waitforbuttonpress = lambda *args, **options: None
        module.Figure.ginput = lambda *args, **options: []
