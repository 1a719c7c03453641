"""Starts the emulated device. As with the real bridge, importing any part of it is enough."""

# ruff: noqa: E402
from gdl_kit.gaudi._emulator.build import check_torch_version

check_torch_version()  # first, since the imports below need a recent torch too

from gdl_kit.gaudi._emulator import integration, shim

from . import core, distributed, hpu
from .distributed import hccl as _hccl  # noqa: F401
from .utils import experimental as _experimental  # noqa: F401
from .utils import internal as _internal  # noqa: F401

__all__ = ["core", "distributed", "hpu"]

shim.start()
integration.register(hpu)
