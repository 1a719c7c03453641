"""Counts the bytes of live `hpu` tensors. The pool is the host's memory, not a card's."""

from typing import Any

import psutil

from gdl_kit.gaudi._emulator import shim

from ._card import check_device

__all__ = [
    "formatted_memory_stats",
    "max_memory_allocated",
    "max_memory_cached",
    "max_memory_reserved",
    "mem_get_info",
    "memory_allocated",
    "memory_cached",
    "memory_reserved",
    "memory_stats",
    "memory_summary",
    "memory_usage",
    "reset_accumulated_memory_stats",
    "reset_peak_memory_stats",
]

_at_reset = {"allocations": 0, "frees": 0}


def _counters(device: Any) -> shim.Counters:
    check_device(device)
    return shim.start()


def memory_allocated(device: Any = None) -> int:
    return _counters(device).in_use


def max_memory_allocated(device: Any = None) -> int:
    return _counters(device).max_in_use


def memory_reserved(device: Any = None) -> int:
    check_device(device)
    return psutil.virtual_memory().total


memory_usage = memory_allocated
max_memory_reserved = memory_cached = max_memory_cached = memory_reserved


def mem_get_info(device: Any = None) -> tuple[int, int]:
    total = memory_reserved(device)
    return total - memory_allocated(device), total


def reset_peak_memory_stats(device: Any = None) -> None:
    _counters(device).max_in_use = 0  # as the bridge does; CUDA resets to the bytes in use


def reset_accumulated_memory_stats(device: Any = None) -> None:
    counters = _counters(device)
    _at_reset.update(allocations=counters.allocations, frees=counters.frees)


def memory_stats(device: Any = None) -> dict[str, int]:
    counters = _counters(device)
    allocations = counters.allocations - _at_reset["allocations"]
    frees = counters.frees - _at_reset["frees"]
    return {
        "Limit": memory_reserved(device),
        "InUse": counters.in_use,
        "MaxInUse": counters.max_in_use,
        "NumAllocs": allocations,
        "NumFrees": frees,
        "ActiveAllocs": allocations - frees,
        "MaxAllocSize": counters.largest,
        "TotalSystemAllocs": counters.allocations,
        "TotalSystemFrees": counters.frees,
        "TotalActiveAllocs": counters.allocations - counters.frees,
    }


def memory_summary(device: Any = None) -> str:
    rows = [f"{name:<20}{value:>16,}" for name, value in memory_stats(device).items()]
    return "\n".join([f"Memory of the {shim.NAME}", *rows])


formatted_memory_stats = memory_summary
