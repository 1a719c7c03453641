"""Geometric deep learning on Intel Gaudi, CUDA and CPU.

Importing this package loads nothing heavy, not even torch: Gaudi reads its mode when torch
loads, so `setup()` has to get there first. Sub-packages load on first use.
"""

import importlib
from types import ModuleType
from typing import TYPE_CHECKING

from gdl_kit import device
from gdl_kit._internal import moved as _moved
from gdl_kit.device import setup

if TYPE_CHECKING:
    from gdl_kit import compat, datasets, gaudi, nn, ops, perf, scale, teach

__version__ = "0.1.0"
__all__ = ["compat", "datasets", "device", "gaudi", "nn", "ops", "perf", "scale", "setup", "teach"]

_moved.install()


def __getattr__(name: str) -> ModuleType:
    if name in __all__:
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
