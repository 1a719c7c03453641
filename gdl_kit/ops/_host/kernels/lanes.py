"""A SIMD vector of sixteen floating point numbers for numba, with `+`, `-`, `*` and `/`.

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

LANES = 16

_WORD = ir.IntType(32)
# The decorated functions are called with other arguments than they declare.
_instruction: Callable[[Any], Any] = intrinsic


class _Lanes(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(name=f"lanes({dtype})")


@register_model(_Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: _Lanes) -> None:
        element = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, LANES))


@_instruction
def filled(typing_context: Any, like: Any, number: Any) -> Any:
    """`number` in every lane, in the type of the array `like`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _repeat(builder, arguments[1])

    return _Lanes(like.dtype)(like, like.dtype), generate


@_instruction
def load(typing_context: Any, array: Any, offset: Any, count: Any) -> Any:
    """Up to sixteen of the `count` numbers at `offset`, then zeros. Nothing past them is read."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address, wanted = _locate(context, builder, array, *arguments)
        vector = context.get_value_type(signature.return_type)
        name = f"llvm.masked.load.v{LANES}f{array.dtype.bitwidth}.p0"
        return _call(builder, name, vector, address, _WORD(4), wanted, vector(None))

    return _Lanes(array.dtype)(array, types.int64, types.int64), generate


@_instruction
def store(typing_context: Any, values: Any, array: Any, offset: Any, count: Any) -> Any:
    """Writes the first `count` lanes, or all sixteen, at `offset`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address, wanted = _locate(context, builder, array, *arguments[1:])
        name = f"llvm.masked.store.v{LANES}f{array.dtype.bitwidth}.p0"
        _call(builder, name, ir.VoidType(), arguments[0], address, _WORD(4), wanted)

    return types.void(_Lanes(array.dtype), array, types.int64, types.int64), generate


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


def _repeat(builder: Any, value: Any) -> Any:
    first = builder.insert_element(ir.VectorType(value.type, LANES)(None), value, _WORD(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_WORD, LANES)(None))


def _locate(context: Any, builder: Any, kind: Any, array: Any, offset: Any, count: Any) -> Any:
    """The address of a vector in an array, and which of its lanes are wanted."""
    data = context.make_array(kind)(context, builder, array).data
    vector = context.get_value_type(_Lanes(kind.dtype))
    address = builder.bitcast(builder.gep(data, [offset]), vector.as_pointer())
    numbers = ir.VectorType(_WORD, LANES)(list(range(LANES)))
    return address, builder.icmp_signed("<", numbers, _repeat(builder, builder.trunc(count, _WORD)))


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def _define(symbol: Callable[..., Any], instruction: str) -> None:
    @_instruction
    def apply(typing_context: Any, a: Any, b: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return getattr(builder, instruction)(*arguments)

        return a(a, a), generate

    @overload(symbol, inline="always")
    def on_lanes(a, b):  # type: ignore[no-untyped-def]  # noqa: ANN001, ANN202 - numba compares signatures
        return (lambda a, b: apply(a, b)) if isinstance(a, _Lanes) and a == b else None


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")
