"""Finds which integers a model accepts in its inputs, such as the atom types of its embedding.

They are checked before a request is queued. On an accelerator an index that is out of range need
not raise, or may leave the device unusable for every later request.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch

from gdl_kit.scale._plain.graph_format import CheckedGraph, Field

_LARGE_INTEGER = 2**16  # a model that accepts this is taken to have no upper limit


def with_integer_ranges(
    fields: dict[str, Field], example: CheckedGraph, run: Callable[[CheckedGraph], Any]
) -> dict[str, Field]:
    """The fields, with the range in which `run` does not raise for each place in a row."""

    def accepts(name: str, place: tuple[int, ...], value: int) -> bool:
        changed = example.arrays[name].copy()
        in_first_row: tuple[Any, ...] = (slice(1), *place)
        changed[in_first_row] = value
        try:
            run(example._replace(arrays={**example.arrays, name: changed}))
        except Exception:
            return False
        return True

    def limited(name: str, field: Field) -> Field:
        if field.dtype not in (torch.int32, torch.int64):
            return field
        seen, highest = example.arrays[name], np.full(field.row, math.inf)
        if not accepts(name, (), _LARGE_INTEGER):
            for place in np.ndindex(field.row):
                highest[place] = _highest(partial(accepts, name, place), int(seen[(0, *place)]))
        lowest = -math.inf if (seen < 0).any() or accepts(name, (), -1) else 0
        return field._replace(lowest=lowest, highest=highest)

    return {name: limited(name, field) for name, field in fields.items()}


def _highest(accepts: Callable[[int], bool], accepted: int) -> float:
    """By bisection, from a value that is known to be accepted."""
    refused = max(_LARGE_INTEGER, accepted + 1)
    if accepted >= _LARGE_INTEGER or accepts(refused):
        return math.inf
    while refused - accepted > 1:
        middle = (accepted + refused) // 2
        accepted, refused = (middle, refused) if accepts(middle) else (accepted, middle)
    return accepted
