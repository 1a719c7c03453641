"""Dropout, which on a CPU can take a third of a graph network's training step."""

import torch.nn.functional as F
from torch import Tensor

from gdl_kit.ops import _checks
from gdl_kit.ops._host.arrays import draw_seed
from gdl_kit.ops._host.sorted_rows import allocate, suits_host


def dropout(input: Tensor, p: float = 0.5, training: bool = True) -> Tensor:
    """`torch.nn.functional.dropout`, with a faster source of random numbers for large CPU tensors.

    It follows `torch.manual_seed`, but does not draw the mask that torch would.
    """
    _checks.check_tensor("input", input)
    if not (training and 0 < p < 1 and suits_host(input, input.numel())):
        return F.dropout(input, p, training)
    return input * dropout_mask(input, p)


def dropout_mask(like: Tensor, p: float) -> Tensor:
    """A CPU tensor that is 0 with probability `p`, and otherwise `1 / (1 - p)`."""
    from gdl_kit.ops._host.kernels.random import fill_mask

    mask = allocate(like.shape, like.dtype)
    fill_mask(draw_seed(None), float(p), mask.numpy().reshape(-1))
    return mask
