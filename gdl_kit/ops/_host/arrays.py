"""Helpers for work on the host: conversion between tensors and arrays, and random seeds."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np
import torch
from torch import Tensor

from gdl_kit._internal import torch_private

_Function = TypeVar("_Function", bound=Callable[..., Any])


def untraced(function: _Function) -> _Function:
    """Stops `torch.compile` from tracing a function that works on graph structure with NumPy."""
    return cast(_Function, torch_private.hide_from_dynamo(function))


def to_array(tensor: Tensor) -> np.ndarray:
    """The tensor as an array on the host, which shares its memory where it can.

    The array is always contiguous, so that numba compiles each kernel for one layout only.
    """
    if tensor.is_cpu and not tensor.requires_grad and tensor.is_contiguous():
        return tensor.numpy()  # skips the calls below, each of which releases the GIL
    return tensor.detach().cpu().contiguous().numpy()


def to_tensor(array: np.ndarray, device: torch.device) -> Tensor:
    return torch.from_numpy(array).to(device)


def draw_seed(generator: torch.Generator | None) -> int:
    """A kernel's seed. It follows `torch.manual_seed`, and differs in each loader worker."""
    device = "cpu" if generator is None else generator.device
    return int(torch.randint(2**62, (), generator=generator, device=device))
