"""Worker: looks at the installation. Any of these steps may hang, crash or take the card."""

import importlib
import importlib.util
import subprocess
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import gdl_kit
from gdl_kit._internal import bridge
from gdl_kit.gaudi._releases import installed_version


def start(argument: None) -> None:
    pass


def run(step: str) -> Any:
    """A step is one of `_PROBES`, or a module to import: its version, or None if it is absent."""
    if step in _PROBES:
        return _PROBES[step]()
    spec = importlib.util.find_spec(step)
    if spec is None or spec.origin is None:  # a plain folder of that name has no origin
        return None
    return str(getattr(importlib.import_module(step), "__version__", "of unknown version"))


def _bridge_files() -> dict[str, str | None] | None:
    """The bridge's versions, read from its files, because importing it may fail."""
    folder = bridge.folder()
    if folder is None:
        return None
    built_for = None
    with suppress(OSError, UnicodeError):
        built_for = (folder / "required_version.txt").read_text().strip()
    return {"version": installed_version(), "built_for": built_for}


def _load_bridge() -> None:
    importlib.import_module("torch")
    importlib.import_module("habana_frameworks.torch.core")


def _card() -> dict[str, Any] | None:
    torch = importlib.import_module("torch")
    if not torch.hpu.is_available():
        return None
    bridge.load()
    bridge.choose_card()  # examine the card that setup() would take
    # A card that another process holds still counts as available; only using it tells.
    try:
        total = torch.ones(3).to("hpu").sum().item()
    except bridge.DeviceError as error:
        raise (error.__cause__ or error) from None  # Intel's words; the doctor adds the advice
    if total != 3:
        raise ArithmeticError(f"the card says that 1 + 1 + 1 = {total}")
    return {"name": torch.hpu.get_device_name(), "count": torch.hpu.device_count()}


def _device() -> str:
    return f"{gdl_kit.setup(seed=None, verbose=False)} ({gdl_kit.device.name()})"


def _compiler() -> str:
    from gdl_kit.gaudi._emulator import build

    command = [*build._compiler(), "--version"]
    answer = subprocess.run(command, capture_output=True, text=True, errors="replace", check=True)
    return answer.stdout.partition("\n")[0] or command[0]


_PROBES: dict[str, Callable[[], Any]] = {
    "bridge files": _bridge_files,
    "bridge": _load_bridge,
    "card": _card,
    "device": _device,
    "compiler": _compiler,
}
