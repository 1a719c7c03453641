"""Checks that a variant computes what the stock model does, from the same weights and batch."""

from __future__ import annotations

import copy
from typing import Any

import torch
from torch import Tensor

from gdl_kit._internal.torch_private import BatchNormBase
from gdl_kit.perf._runs.batches import Step
from gdl_kit.perf._runs.results import OUTPUT_TOLERANCE
from gdl_kit.perf._runs.workload import Workload

_NOT_FINITE = 1e9  # stands for a difference that JSON could not hold
# A bias before a batch norm has no gradient but rounding, which must not be compared with itself.
_LEAST_SHARE_OF_GRADIENT = 1e-3


class UncheckableError(Exception):
    """The stock model gives no results to compare with."""


def differences(variant: Workload, stock: Workload) -> dict[str, Any]:
    """The largest relative differences in the outputs and in the gradients, as fields of a `Run`.

    Neither workload may have taken a step yet.
    """
    step, stock_step = next(variant.steps), next(stock.steps)
    evaluated = _evaluate(stock, stock_step)
    if not evaluated.isfinite().all():
        raise UncheckableError("the stock model's outputs are not finite")
    if _difference(_evaluate(stock, stock_step), evaluated) > OUTPUT_TOLERANCE:
        raise UncheckableError(
            "the model is random in evaluation, as it is if F.dropout lacks training=self.training"
        )
    in_evaluation = _difference(_evaluate(variant, step), evaluated)
    expected_output, expected_gradients = _train(stock, stock_step)
    output, gradients = _train(variant, step)
    whole = torch.cat([gradient.flatten() for gradient in expected_gradients]).norm().item()
    return {
        "output_difference": max(in_evaluation, _difference(output, expected_output)),
        "gradient_difference": max(
            _difference(found, expected, _LEAST_SHARE_OF_GRADIENT * whole)
            for found, expected in zip(gradients, expected_gradients, strict=True)
        ),
    }


def _evaluate(work: Workload, step: Step) -> Tensor:
    work.model.eval()
    with torch.no_grad():
        return work.predict(_unshared(step)).cpu()


def _train(work: Workload, step: Step) -> tuple[Tensor, list[Tensor]]:
    """Dropout is off, since variants draw other masks. Batch norms use the batch's statistics."""
    work.model.eval()
    for module in work.model.modules():
        if isinstance(module, BatchNormBase):
            module.train()
    # cuDNN's recurrent layers have no backward pass in evaluation mode.
    with torch.backends.cudnn.flags(enabled=False):
        output, _ = work.backward(_unshared(step))
    gradients = [
        torch.zeros(parameter.shape) if parameter.grad is None else parameter.grad.to_dense().cpu()
        for parameter in work.model.parameters()
    ]
    return output.detach().cpu(), gradients


def _unshared(step: Step) -> Step:
    """A model that takes the whole `Data` may assign to its fields."""
    return step._replace(data=copy.copy(step.data))


def _difference(found: Tensor, expected: Tensor, least_scale: float = 0.0) -> float:
    scale = max(expected.double().norm().item(), least_scale, 1e-30)
    ratio = (found.double() - expected.double()).norm().item() / scale
    return float(f"{ratio:.2g}") if ratio < _NOT_FINITE else _NOT_FINITE
