"""Worker: compares one of the kit's ops or layers with the CPU. A step is "NAME DTYPE"."""

from typing import Any

import gdl_kit
from gdl_kit.gaudi._doctor.hardware import start

__all__ = ["run", "start"]

TOLERANCES = {"float32": 1e-4, "bfloat16": 3e-2}  # the second is about four steps of bfloat16


def run(step: str) -> dict[str, Any]:
    # These imports wait until now, because start() has to choose the mode before torch loads.
    import torch

    from gdl_kit.gaudi._doctor.cases import all_cases
    from gdl_kit.gaudi._doctor.difference import difference, evaluate

    name, _, precision = step.rpartition(" ")
    case, dtype = all_cases()[name], getattr(torch, precision)
    expected = evaluate(case, torch.device("cpu"), dtype)
    actual = evaluate(case, gdl_kit.device.current(), dtype)
    return difference(actual, expected, TOLERANCES[precision])
