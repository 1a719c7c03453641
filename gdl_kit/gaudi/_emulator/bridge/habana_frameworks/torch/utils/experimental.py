"""`htexp`. accelerate and transformers ask it whether the card is a Gaudi 1, without float16."""

import enum


class synDeviceType(enum.IntEnum):
    synDeviceGaudi = enum.auto()
    synDeviceGaudi2 = enum.auto()
    synDeviceGaudi3 = enum.auto()


def _get_device_type() -> synDeviceType:
    """A Gaudi 2, so that libraries take the paths that they take on today's cards."""
    return synDeviceType.synDeviceGaudi2


def _is_fp16_supported() -> bool:
    return True
