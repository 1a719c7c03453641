"""Events. No work is ever queued here, so an event is always complete."""

import math
import warnings
from typing import Any

import torch

__all__ = ["Event"]


class Event(torch.Event):
    def __new__(cls, enable_timing: bool = False) -> "Event":
        return super().__new__(cls, "hpu", enable_timing=enable_timing)  # type: ignore[call-arg]

    def __init__(self, enable_timing: bool = False) -> None:
        pass

    def elapsed_time(self, end_event: Any) -> float:
        warnings.warn("The emulated Gaudi has no clock: elapsed_time() is NaN.", stacklevel=2)
        return math.nan
