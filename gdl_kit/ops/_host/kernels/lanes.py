"""A SIMD vector of up to sixteen floating point numbers for numba, with `+`, `-`, `*` and `/`.

The compiler keeps a loop's `out[i, k] += ...` in memory, since it cannot rule out overlap, and it
does the end of a row one number at a time. A vector stays in registers, and can be loaded and
stored in part, so a row of any width is a few whole instructions.

An offset counts elements from the start of a contiguous array.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

from gdl_kit.ops._host.kernels.machine import has_fast_masks

LANES = 16

_WORD = ir.IntType(32)
# The decorated functions are called with other arguments than they declare.
_instruction: Callable[[Any], Any] = intrinsic


class _Lanes(types.Type):
    def __init__(self, dtype: Any, count: int) -> None:
        self.dtype, self.count = dtype, count
        super().__init__(name=f"lanes({count} x {dtype})")


@register_model(_Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: _Lanes) -> None:
        element = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, lanes.count))


def lanes_for(width: int) -> tuple[int, ...]:
    """A tuple as long as the vector that suits this many numbers.

    A tuple's length is part of its type, so a kernel that takes it is compiled for that vector.
    Unused lanes are not free: they reach into the next cache line, and lengthen a `total`.
    """
    return (0,) * (1 if width == 1 else 8 if width <= 8 else LANES)


@_instruction
def zeros(typing_context: Any, array: Any, lanes: Any) -> Any:
    """A vector with the array's type of number, and the length of a tuple from `lanes_for`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return context.get_value_type(signature.return_type)(None)

    return _Lanes(array.dtype, lanes.count)(array, lanes), generate


@_instruction
def filled(typing_context: Any, like: Any, number: Any) -> Any:
    """A vector like another, with `number` in every lane."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _repeat(builder, arguments[1], like.count)

    return like(like, like.dtype), generate


@_instruction
def load_like(typing_context: Any, like: Any, array: Any, offset: Any, count: Any) -> Any:
    """A vector like another, with up to `count` of the numbers at `offset`, followed by zeros."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        offset, count = arguments[2:]
        source = context.make_array(array)(context, builder, arguments[1])
        address, wanted = _locate(context, builder, like, source, offset, count)
        limit = builder.sub(source.nitems, offset.type(like.count))
        inside = builder.icmp_signed("<=", offset, limit)
        values = _read(context, builder, like, address, wanted, inside)
        if has_fast_masks(context):
            return values
        return builder.select(wanted, values, values.type(None))

    fits = like.dtype == array.dtype
    return (like(like, array, types.int64, types.int64), generate) if fits else None


@_instruction
def load_in_row(
    typing_context: Any, like: Any, matrix: Any, row: Any, first: Any, count: Any
) -> Any:
    """Like `load_like` at `matrix[row, first]`, but faster: the spare lanes may hold anything."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        row, first, count = arguments[2:]
        array = context.make_array(matrix)(context, builder, arguments[1])
        width = builder.extract_value(array.shape, 1)
        start = builder.mul(row, width)
        address, wanted = _locate(context, builder, like, array, builder.add(start, first), count)
        # The same test for every part of a row, so that the compiler makes it once.
        limit = builder.sub(array.nitems, builder.add(width, width.type(like.count)))
        inside = builder.icmp_signed("<=", start, limit)
        return _read(context, builder, like, address, wanted, inside)

    fits = like.dtype == matrix.dtype
    return (like(like, matrix, types.int64, types.int64, types.int64), generate) if fits else None


@_instruction
def store(typing_context: Any, values: Any, array: Any, offset: Any, count: Any) -> Any:
    """Writes the first `count` lanes, or all of them if there are fewer, at `offset`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        target = context.make_array(array)(context, builder, arguments[1])
        address, wanted = _locate(context, builder, values, target, *arguments[2:])
        name = f"llvm.masked.store.v{values.count}f{values.dtype.bitwidth}.p0"
        masked = arguments[0], address, _WORD(4), wanted
        if has_fast_masks(context):
            _call(builder, name, ir.VoidType(), *masked)
            return
        count = arguments[3]
        fills_vector = builder.icmp_signed(">=", count, count.type(values.count))
        with builder.if_else(fills_vector) as (whole, part):
            with whole:
                builder.store(arguments[0], address, align=4)
            with part, builder.if_then(builder.icmp_signed(">", count, count.type(0))):
                _call(builder, name, ir.VoidType(), *masked)

    fits = values.dtype == array.dtype
    return (types.void(values, array, types.int64, types.int64), generate) if fits else None


@_instruction
def if_positive(typing_context: Any, test: Any, then: Any, otherwise: Any) -> Any:
    """`then` in the lanes where `test > 0`, and `otherwise` in the rest."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        test, then, otherwise = arguments
        return builder.select(builder.fcmp_ordered(">", test, test.type(None)), then, otherwise)

    return test(test, test, test), generate


@_instruction
def total(typing_context: Any, values: Any) -> Any:
    """The sum of the lanes."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        (vector,) = arguments
        while (half := vector.type.count // 2) > 0:
            places = ir.VectorType(_WORD, half)
            low = builder.shuffle_vector(vector, vector, places(list(range(half))))
            high = builder.shuffle_vector(vector, vector, places(list(range(half, 2 * half))))
            vector = builder.fadd(low, high)
        return builder.extract_element(vector, _WORD(0))

    return values.dtype(values), generate


def _read(context: Any, builder: Any, lanes: _Lanes, address: Any, wanted: Any, inside: Any) -> Any:
    """The wanted lanes. If the whole vector is `inside` its array, the others may be read too."""
    zero = context.get_value_type(lanes)(None)
    name = f"llvm.masked.load.v{lanes.count}f{lanes.dtype.bitwidth}.p0"
    if has_fast_masks(context):
        return _call(builder, name, zero.type, address, _WORD(4), wanted, zero)
    result = cgutils.alloca_once(builder, zero.type)
    with builder.if_else(inside, likely=True) as (whole, masked):
        with whole:
            builder.store(builder.load(address, align=4), result)
        with masked:
            builder.store(_call(builder, name, zero.type, address, _WORD(4), wanted, zero), result)
    return builder.load(result)


def _repeat(builder: Any, value: Any, count: int) -> Any:
    first = builder.insert_element(ir.VectorType(value.type, count)(None), value, _WORD(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_WORD, count)(None))


def _locate(context: Any, builder: Any, lanes: _Lanes, array: Any, offset: Any, count: Any) -> Any:
    """The address of a vector in an array, and which of its lanes are wanted."""
    vector = context.get_value_type(lanes)
    address = builder.bitcast(builder.gep(array.data, [offset]), vector.as_pointer())
    numbers = ir.VectorType(_WORD, lanes.count)(list(range(lanes.count)))
    limit = _repeat(builder, builder.trunc(count, _WORD), lanes.count)
    return address, builder.icmp_signed("<", numbers, limit)


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def _define(symbol: Callable[..., Any], instruction: str) -> None:
    @_instruction
    def apply(typing_context: Any, a: Any, b: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return getattr(builder, instruction)(*arguments)

        return a(a, a), generate

    @overload(symbol, jit_options={"forceinline": True})
    def on_lanes(a, b):  # type: ignore[no-untyped-def]  # noqa: ANN001, ANN202 - numba compares signatures
        return (lambda a, b: apply(a, b)) if isinstance(a, _Lanes) and a == b else None


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")
