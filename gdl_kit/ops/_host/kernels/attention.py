"""A softmax and its gradient, in place, for [edges, heads] scores that are sorted by group."""

import numpy as np
from numpy import ndarray

from gdl_kit.ops._host.kernels import kernel
from gdl_kit.ops._host.kernels.machine import exp_below_zero

# Short groups would leave most of a vector empty, so `exp` runs over this many groups at once.
_GROUPS_AT_ONCE = 32


@kernel
def softmax(start: int, stop: int, ptr: ndarray, scale: float, scores: ndarray) -> None:
    """The softmax of `scale * scores`, for a positive `scale`."""
    heads, flat, number = np.uint64(scores.shape[1]), scores.reshape(-1), scores.dtype.type
    for first in range(start, stop, _GROUPS_AT_ONCE):
        last = min(first + _GROUPS_AT_ONCE, stop)
        for i in range(first, last):
            edges = range(np.uint64(ptr[i]), np.uint64(ptr[i + 1]))
            for h in range(heads):
                peak = np.finfo(scores.dtype).min
                for p in edges:
                    peak = scores[p, h] if scores[p, h] > peak else peak
                for p in edges:
                    scores[p, h] -= peak
        for k in range(np.uint64(ptr[first]) * heads, np.uint64(ptr[last]) * heads):
            flat[k] = exp_below_zero(flat[k] * number(scale))
        for i in range(first, last):
            edges = range(np.uint64(ptr[i]), np.uint64(ptr[i + 1]))
            for h in range(heads):
                mass = number(0)
                for p in edges:
                    mass += scores[p, h]
                share = number(1) / mass
                for p in edges:
                    scores[p, h] *= share


@kernel
def softmax_gradient(
    start: int, stop: int, ptr: ndarray, scale: float, weight: ndarray, grad: ndarray
) -> None:
    """Turns the gradient of the weights into that of the scores."""
    number = grad.dtype.type
    for i in range(start, stop):
        edges = range(np.uint64(ptr[i]), np.uint64(ptr[i + 1]))
        for h in range(np.uint64(grad.shape[1])):
            mean = number(0)
            for p in edges:
                mean += weight[p, h] * grad[p, h]
            for p in edges:
                grad[p, h] = number(scale) * weight[p, h] * (grad[p, h] - mean)
