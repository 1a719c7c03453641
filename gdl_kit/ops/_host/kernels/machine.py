"""Instructions that numba does not offer: a prefetch, and an `exp` that the compiler vectorises."""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, overload

from gdl_kit.ops._host.kernels import inlined

_CACHE_LINE = 64
# Past this many bytes of a row, the processor's own prefetcher has caught on.
_PREFETCHED = 512


def has_fast_masks(context: Any) -> bool:
    """AVX2's masked moves can double a kernel's time, and without AVX they branch on each lane."""
    _, _, features = context.codegen().magic_tuple()
    return "+avx512f" in features


@intrinsic
def _prefetch(typing_context: Any, array: Any, offset: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t)
        word = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, word, word, word])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, word(0), word(3), word(1)])

    return types.void(array, types.int64), generate


# prefetch(array, offset) starts loading one element of a contiguous array, which is wanted soon.
prefetch: Any = _prefetch


@inlined
def prefetch_row(array: np.ndarray, row: int) -> None:
    """The same for `array[row]`. Rows are read in no order."""
    width = array.strides[0] // _item_size(array)
    prefetch_part(array, row * width, min(width, _PREFETCHED // _item_size(array)))


@inlined
def prefetch_part(array: np.ndarray, offset: int, count: int) -> None:
    """The same for `count` elements."""
    last = offset + count - 1
    while offset < last:
        prefetch(array, offset)
        offset += _CACHE_LINE // _item_size(array)
    prefetch(array, last)


@intrinsic
def _constant_item_size(typing_context: Any, array: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return context.get_constant(types.int64, array.dtype.bitwidth // 8)

    return types.int64(array), generate


_item_size: Any = _constant_item_size  # `array.itemsize` is read at run time


@intrinsic
def _power_of_two(typing_context: Any, rounded: Any) -> Any:
    """2^n, from a float32 that holds the integer n in its lowest bits."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        word = ir.IntType(32)
        biased = builder.add(builder.bitcast(arguments[0], word), word(127))
        return builder.bitcast(builder.shl(biased, word(23)), ir.FloatType())

    return types.float32(types.float32), generate


def exp_below_zero(x: float) -> float:
    """`exp` of a number that is at most 0, or NaN. In float32, what would be subnormal is 0."""
    return math.exp(x)


@overload(exp_below_zero, inline="always")
def _exp_below_zero(x):  # type: ignore[no-untyped-def]  # noqa: ANN001, ANN202 - numba compares signatures
    if x != types.float32:
        return lambda x: math.exp(x)
    f = np.float32

    def by_polynomial(x):  # type: ignore[no-untyped-def]  # noqa: ANN001, ANN202
        # exp(x) = 2^n exp(r), with n = round(x / ln 2). Adding 1.5 * 2^23 does the rounding.
        rounded = x * f(1.4426950408889634) + f(12582912.0)
        n = rounded - f(12582912.0)
        r = x - n * f(0.693359375) + n * f(2.1219444005469057e-4)  # ln 2 in two parts
        series = f(1 / 120) + r * (f(1 / 720) + r * f(1 / 5040))
        series = f(1) + r * (f(1) + r * (f(1 / 2) + r * (f(1 / 6) + r * (f(1 / 24) + r * series))))
        result = series * _power_of_two(rounded)
        return f(0) if x < f(-87.0) else result

    return by_polynomial
