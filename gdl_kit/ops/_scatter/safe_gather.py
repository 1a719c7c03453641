"""`torch.gather`, in a form that never hands a Gaudi card int64 data."""

import torch
from torch import Tensor

_DIGIT_BITS = 31
_DIGIT_MASK = 2**_DIGIT_BITS - 1


def gather(values: Tensor, dim: int, index: Tensor, *, fits_int32: bool = False) -> Tensor:
    """`values.gather(dim, index)`. Every gather that may meet integers goes through here.

    Others saw a gather of int64 data fail to compile on Gaudi, and one of int32 data work. An
    int64 index does no harm. Pass `fits_int32` if all values fit int32: one gather then suffices.
    """
    if values.dtype != torch.int64 or values.device.type != "hpu":
        return values.gather(dim, index)
    if fits_int32:
        return values.int().gather(dim, index).long()
    return gather_by_digits(values, dim, index)


def gather_by_digits(values: Tensor, dim: int, index: Tensor) -> Tensor:
    """Gathers int64 values as three int32 digits, and joins them again.

    Two halves would need a shift by 32 and a cast that wraps around, and a view as int32 would
    need 64-bit storage. A card promises none of these. Here every constant, shift and cast is
    valid in 32 bits, so values that fit int32 stay right even where the card computes in 32 bits.
    """
    upper = values >> _DIGIT_BITS
    digits = upper >> _DIGIT_BITS, upper & _DIGIT_MASK, values & _DIGIT_MASK
    high, middle, low = (digit.int().gather(dim, index).long() for digit in digits)
    return (((high << _DIGIT_BITS) | middle) << _DIGIT_BITS) | low
