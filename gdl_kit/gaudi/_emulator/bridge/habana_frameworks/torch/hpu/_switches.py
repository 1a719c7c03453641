"""Settings of Intel's runtime. They are remembered, and change nothing here."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch

__all__ = [
    "disable_const_section_serialization",
    "disable_dynamic_shape",
    "disable_inference_mode",
    "disable_matmul3d_2d_reshape",
    "disable_optim_output_sif",
    "disable_quantization",
    "enable_const_section_serialization",
    "enable_dynamic_shape",
    "enable_inference_mode",
    "enable_matmul3d_2d_reshape",
    "enable_optim_output_sif",
    "enable_quantization",
    "enable_recompute_sdp",
    "getDeterministic",
    "get_autocast_hpu_dtype",
    "get_dynamic_shape_status",
    "get_sync_debug_mode",
    "is_autocast_hpu_enabled",
    "is_inference_mode_enabled",
    "is_matmul3d_2d_reshape_enabled",
    "recompute_sdp_enabled",
    "sdp_kernel",
    "setDeterministic",
    "set_autocast_hpu_dtype",
    "set_autocast_hpu_enabled",
    "set_sync_debug_mode",
]

_settings: dict[str, Any] = {"recompute": True}


def _switch(name: str) -> tuple[Callable[[], None], Callable[[], None]]:
    return lambda: _settings.update({name: True}), lambda: _settings.update({name: False})


enable_dynamic_shape, disable_dynamic_shape = _switch("dynamic")
enable_inference_mode, disable_inference_mode = _switch("inference")
enable_matmul3d_2d_reshape, disable_matmul3d_2d_reshape = _switch("reshape")
enable_optim_output_sif, disable_optim_output_sif = _switch("sif")
enable_quantization, disable_quantization = _switch("quantization")


def get_dynamic_shape_status() -> bool:
    return _settings.get("dynamic", False)


def is_inference_mode_enabled() -> bool:
    return _settings.get("inference", False)


def is_matmul3d_2d_reshape_enabled() -> bool:
    return _settings.get("reshape", False)


def enable_const_section_serialization(path: Any, clear_path: bool, use_compression: bool) -> None:
    pass


def disable_const_section_serialization() -> None:
    pass


def setDeterministic(val: bool) -> None:
    _settings["deterministic"] = val


def getDeterministic() -> bool:
    return _settings.get("deterministic", False)


def set_sync_debug_mode(debug_mode: Any) -> None:
    _settings["sync"] = debug_mode


def get_sync_debug_mode() -> int:
    return int(_settings.get("sync", 0))


def enable_recompute_sdp(enabled: bool) -> None:
    _settings["recompute"] = enabled


def recompute_sdp_enabled() -> bool:
    return _settings["recompute"]


@contextmanager
def sdp_kernel(enable_recompute: bool = True) -> Iterator[dict[str, Any]]:
    before = recompute_sdp_enabled()
    enable_recompute_sdp(enable_recompute)
    try:
        yield {}
    finally:
        enable_recompute_sdp(before)


def set_autocast_hpu_enabled(enabled: bool) -> None:
    torch.set_autocast_enabled("hpu", enabled)


def is_autocast_hpu_enabled() -> bool:
    return torch.is_autocast_enabled("hpu")


def set_autocast_hpu_dtype(dtype: torch.dtype) -> None:
    torch.set_autocast_dtype("hpu", dtype)


def get_autocast_hpu_dtype() -> torch.dtype:
    return torch.get_autocast_dtype("hpu")
