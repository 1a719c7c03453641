"""A bridge that loads and takes its card as Intel's source for releases 1.19 to 1.24 does.

The emulated device supplies the other modules and does the arithmetic.
"""

import contextlib
import io
import runpy
from pathlib import Path

import torch

_built_for = Path(__file__).with_name("required_version.txt").read_text().strip()
if _built_for.split(".")[:2] != torch.__version__.split(".")[:2]:
    raise AssertionError(
        f"Compile-time major/minor PyTorch version {_built_for} "
        f"differs from run-time {torch.__version__}."
    )


def _load():
    from gdl_kit.gaudi._emulator import BRIDGE_FOLDER

    emulated = BRIDGE_FOLDER / "habana_frameworks" / "torch"
    __path__.append(str(emulated))
    from . import _ownership

    _ownership.install()
    with contextlib.redirect_stderr(io.StringIO()):  # the emulated device announces itself
        runpy.run_path(str(emulated / "__init__.py"), run_name=f"{__name__}._emulated")


_load()
