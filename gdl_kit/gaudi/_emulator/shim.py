"""Loads the compiled device into torch, and reads its memory counters."""

import ctypes
import functools
import os
import sys

import torch

from gdl_kit.device import DeviceError
from gdl_kit.gaudi._emulator.build import built_library

NAME = "emulated Gaudi, running on the host CPU"


class Counters(ctypes.Structure):
    _fields_ = tuple(
        (name, ctypes.c_int64)
        for name in ("in_use", "max_in_use", "allocations", "frees", "largest")
    )


@functools.cache
def start() -> Counters:
    if (mode := os.environ.get("PT_HPU_LAZY_MODE", "0")) != "0":
        raise DeviceError(
            f"PT_HPU_LAZY_MODE={mode} selects lazy mode, and only eager mode is emulated. "
            "Set it to 0 or unset it."
        )
    if torch.cuda.is_initialized():
        raise DeviceError(
            "This process already uses a GPU, and torch allows one kind of accelerator. "
            "Restart Python (in a notebook: the kernel) and call emulate() first."
        )
    path = built_library()
    try:
        library = ctypes.CDLL(str(path))
    except OSError as error:
        raise DeviceError(
            f"The emulated device does not load: {error}. Delete {path} to build it again."
        ) from error
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
    # Autograd makes its device threads at the first backward pass, which may have been before now.
    torch.autograd.set_multithreading_enabled(False)
    print(f"hpu: {NAME}. No time measured here is a Gaudi's.", file=sys.stderr)
    library.gdl_counters.restype = ctypes.POINTER(Counters)
    return library.gdl_counters().contents
