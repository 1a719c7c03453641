"""The one card of this process."""

from typing import Any

import torch

from gdl_kit.gaudi._emulator.shim import NAME

__all__ = [
    "can_device_access_peer",
    "current_device",
    "device",
    "device_count",
    "device_of",
    "get_arch_list",
    "get_device_capability",
    "get_device_name",
    "get_device_properties",
    "get_gencode_flags",
    "init",
    "is_available",
    "is_bf16_supported",
    "is_initialized",
    "set_device",
    "synchronize",
    "utilization",
]


def check_device(device: Any) -> None:
    if isinstance(device, str | torch.device):
        if torch.device(device).type != "hpu":
            raise ValueError(f"Expected a hpu device, but got: {device}")
        device = torch.device(device).index
    if device is not None and device > 0:
        raise AssertionError(f"Invalid device id: habana active device: {device} != 0")


def init() -> None:
    pass


_lazy_init = init


def is_initialized() -> bool:
    return True


def is_available() -> bool:
    return True


def is_bf16_supported() -> bool:
    return True


def device_count() -> int:
    return 1


def current_device() -> int:
    return 0


def set_device(device: Any) -> None:
    check_device(device)


def synchronize() -> None:
    pass


def get_device_name(device: Any = None) -> str:
    check_device(device)
    return NAME


# On a card these two return strings as well, unlike their counterparts for CUDA.
get_device_capability = get_device_properties = get_device_name


def get_arch_list() -> list[str]:
    return [NAME]


def get_gencode_flags() -> str:
    return ""


def can_device_access_peer(device: Any, peer_device: Any) -> bool:
    check_device(device)
    check_device(peer_device)
    raise AssertionError("Both the ids are same.")


def utilization(device: Any = None) -> int:
    raise ModuleNotFoundError("torch.hpu.utilization needs pyhlml and a card; it is not emulated")


class device:
    def __init__(self, device: Any) -> None:
        check_device(device)

    def __enter__(self) -> None:
        pass

    def __exit__(self, type: Any, value: Any, traceback: Any) -> None:
        pass


class device_of(device):
    def __init__(self, obj: Any) -> None:
        super().__init__(None)
