"""Runs a case, forward and backward, and measures how far two runs lie apart."""

from typing import Any

import torch
from torch import Tensor

from gdl_kit.gaudi._doctor.cases import Case, Given

# Errors are relative to at least this, since a gradient that should be zero is only rounding noise.
_SMALLEST_SCALE = 0.1

Results = dict[str, Tensor | None]


def backward(*outputs: Tensor) -> None:
    """Backpropagate a randomly weighted sum. A plain sum would hide entries that are swapped."""
    generator = torch.Generator().manual_seed(1)
    tracked = [output for output in outputs if output.requires_grad]
    weights = [torch.randn(output.shape, generator=generator).to(output) for output in tracked]
    if tracked:
        torch.autograd.backward(tracked, weights)


def evaluate(case: Case, device: torch.device, dtype: torch.dtype) -> Results:
    """Every output and gradient, copied to the CPU, which also brings out delayed errors."""
    given = Given(device, dtype)
    returned = case(given)
    outputs = [returned] if isinstance(returned, Tensor) else list(returned)
    for output in outputs:
        if output.device.type != device.type:
            raise RuntimeError(f"a result for inputs on {device} is on {output.device}")
    backward(*outputs)
    results: Results = {f"output {n}": output for n, output in enumerate(outputs)}
    results |= {f"gradient of {name}": leaf.grad for name, leaf in given.leaves.items()}
    return {name: t if t is None else t.detach().cpu().to_dense() for name, t in results.items()}


def difference(actual: Results, expected: Results, tolerance: float) -> dict[str, Any]:
    """The largest errors, each as a share of its tensor's largest value, and what is amiss."""
    errors: dict[str, float | None] = {"value_error": None, "gradient_error": None}
    faults = []
    for name in expected | actual:
        error = _error(actual.get(name), expected.get(name))
        if isinstance(error, str):
            faults.append(f"{name} {error}")
        elif error is not None:
            key = "gradient_error" if name.startswith("gradient") else "value_error"
            errors[key] = max(errors[key] or 0.0, error)
            if error > tolerance:
                faults.append(f"{name} is off by {error:.3g}")
    return {**errors, "tolerance": tolerance, "error": "; ".join(faults) or None}


def _error(actual: Tensor | None, expected: Tensor | None) -> float | str | None:
    """The relative error, or a description if the shapes, types or special values differ."""
    if actual is None or expected is None:
        return None if actual is expected else "exists on one device only"
    if (actual.shape, actual.dtype) != (expected.shape, expected.dtype):
        return (
            f"is {actual.dtype} {list(actual.shape)}, not {expected.dtype} {list(expected.shape)}"
        )
    if not expected.is_floating_point():
        wrong = int((actual != expected).sum())
        return f"differs in {wrong} of {expected.numel()} places" if wrong else 0.0
    actual, expected = actual.double(), expected.double()
    finite = expected.isfinite()
    alike = (actual == expected) | (actual.isnan() & expected.isnan())
    if not torch.where(finite, actual.isfinite(), alike).all():
        return "differs in NaN or infinite values"
    if not finite.any():
        return 0.0
    scale = max(float(expected[finite].abs().max()), _SMALLEST_SCALE)
    return float((actual - expected)[finite].abs().max()) / scale
