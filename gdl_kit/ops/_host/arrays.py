"""What work on the host needs: arrays in and out, and seeds."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np
import torch
from torch import Tensor

_Function = TypeVar("_Function", bound=Callable[..., Any])


def untraced(function: _Function) -> _Function:
    """Keeps `torch.compile` out of a function that works on structure."""
    return cast(_Function, torch._disable_dynamo(function))


def to_array(tensor: Tensor) -> np.ndarray:
    """Contiguous, so that each kernel is compiled for one layout. Shares memory where it can."""
    if tensor.is_cpu and not tensor.requires_grad and tensor.is_contiguous():
        return tensor.numpy()  # each call below lets go of the interpreter's lock
    return tensor.detach().cpu().contiguous().numpy()


def to_tensor(array: np.ndarray, device: torch.device) -> Tensor:
    return torch.from_numpy(array).to(device)


def draw_seed(generator: torch.Generator | None) -> int:
    """A kernel's seed. It follows `torch.manual_seed`, and differs in each loader worker."""
    device = "cpu" if generator is None else generator.device
    return int(torch.randint(2**62, (), generator=generator, device=device))
