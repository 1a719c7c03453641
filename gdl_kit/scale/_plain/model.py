"""A server's own copy of a user's model, and the comparison of its outputs."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor
from torch_geometric.data import Data

from gdl_kit import nn
from gdl_kit._internal.forward import Forward

HOST = torch.device("cpu")
# Outputs are equal if their `difference` is no more than this.
TOLERANCE = 1e-4
IS_RANDOM = (
    "The model's output is random even in eval mode, as when dropout is not given "
    "training=self.training"
)


class ServingWarning(UserWarning):
    """A server's answers are not exact, or it had to give up sampling or batching to be exact."""

    __module__ = "gdl_kit.scale"


class PlainModel:
    """A copy of the model in eval mode, which is called on a `Data` or a `Batch`."""

    def __init__(self, model: torch.nn.Module, device: torch.device, convert: bool = False) -> None:
        if not isinstance(model, torch.nn.Module):
            raise TypeError(f"expected model to be a torch.nn.Module, got {type(model).__name__}")
        self.forward, self.device = Forward(model), device
        self.module = _copy_without_caches(model).to(device).eval()
        self.converted = convert and bool(nn.convert(self.module).swapped)

    def __call__(self, data: Data) -> Tensor:
        """The output on the CPU, for data that is on the model's device and may be changed."""
        return self.forward(self.module, data).cpu()

    def try_on(self, data: Data) -> Tensor:
        """The output for data that is needed again."""
        with torch.no_grad():
            return self(data.clone().to(self.device))


def model_for_checks(model: torch.nn.Module, device: torch.device, data: Data) -> PlainModel:
    """A copy that runs on `data`. It is on the host if possible, where no shape is compiled."""
    checked = PlainModel(model, HOST)
    try:
        checked.try_on(data)
    except RuntimeError:
        if device == HOST:
            raise
        checked = PlainModel(model, device)  # its code may name the device
        checked.try_on(data)
    return checked


def fields_read(model: PlainModel, data: Data, fields: Iterable[str]) -> list[str]:
    """Those of the fields that the model is given, or for `forward(data)`, that it reads."""
    if not model.forward.takes_data:
        return [field for field in fields if field in model.forward.fields.values()]
    expected = model.try_on(data)
    noise = difference(model.try_on(data), expected)

    def is_needed(field: str) -> bool:
        spoiled = copy.copy(data)
        spoiled.num_nodes = data.num_nodes
        spoiled[field] = object()  # if it were missing, a model might just do without it
        return error_of(lambda: model.try_on(spoiled), expected) > max(4 * noise, TOLERANCE)

    return list(filter(is_needed, fields))


def converts_safely(model: PlainModel, data: Data) -> bool:
    """Whether the kit's layers can take the place of some of the model's, with the same output."""
    swapped = PlainModel(model.module, model.device, convert=True)
    expected = model.try_on(data)
    return swapped.converted and error_of(lambda: swapped.try_on(data), expected) <= TOLERANCE


def difference(got: Tensor, expected: Tensor) -> float:
    """The largest difference, as a share of the largest output that differs or of a typical one.

    So a constant such as -1e9 in the place of a masked class hides nothing. 16-bit rounding is not
    counted.
    """
    if got.shape != expected.shape:
        return math.inf
    if not expected.numel():
        return 0.0
    rounding = 4 * torch.finfo(got.dtype).eps if got.dtype in (torch.half, torch.bfloat16) else 0
    got, expected = got.double(), expected.double()
    same = (got == expected) | (got.isnan() & expected.isnan())
    gap = torch.where(same, 0, got - expected).abs().nan_to_num(math.inf, math.inf).max()
    sizes = expected.nan_to_num(0, 0, 0).abs()
    largest = torch.where(same, sizes.unique().median(), sizes).max().clamp(min=1e-30)
    return max(float(gap / largest) - rounding, 0)


def error_of(compute: Callable[[], Tensor], expected: Tensor) -> float:
    """The `difference` of a way to run the model, which is infinite if the model raises."""
    try:
        with torch.no_grad():
            return difference(compute(), expected)
    except Exception:
        return math.inf


def named(error: Exception) -> str:
    return f"{type(error).__name__}: {error}"


def _copy_without_caches(model: torch.nn.Module) -> torch.nn.Module:
    """With `cached=True`, a layer of PyG's would use the first graph for every later one."""
    dropped: dict[int, Any] = {
        id(value): None
        for layer in model.modules()
        if getattr(layer, "cached", None) is True
        for name, value in vars(layer).items()
        if name.startswith("_cached_")
    }
    # torch cannot copy a result of training that a layer has kept, such as its last activations.
    detached = {
        id(value): value.detach().clone()
        for layer in model.modules()
        for value in [*vars(layer).values(), *layer.buffers(recurse=False)]
        if isinstance(value, Tensor) and not value.is_leaf
    }
    copied = copy.deepcopy(model, detached | dropped)
    for layer in copied.modules():
        if getattr(layer, "cached", None) is True:
            layer.cached = False  # type: ignore[assignment]
    return copied
