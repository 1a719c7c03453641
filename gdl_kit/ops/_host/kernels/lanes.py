"""A SIMD vector of sixteen numbers for numba, so that a running sum stays in registers.

The compiler keeps a loop's `out[i, k] += ...` in memory, since it cannot rule out overlap.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, register_model

LANES = 16


class _Lanes(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(name=f"lanes({dtype})")


@register_model(_Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: _Lanes) -> None:
        element = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, LANES))


def _address(context: Any, builder: Any, kind: Any, array: Any, offset: Any) -> Any:
    data = context.make_array(kind)(context, builder, array).data
    vector = context.get_value_type(_Lanes(kind.dtype))
    return builder.bitcast(builder.gep(data, [offset]), vector.as_pointer())


def _zeros(typing_context: Any, like: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return ir.Constant(context.get_value_type(signature.return_type), None)

    return _Lanes(like.dtype)(like), generate


def _add_scaled(typing_context: Any, total: Any, scale: Any, array: Any, offset: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        total, scale, *place = arguments
        values = builder.load(_address(context, builder, array, *place), align=4)
        word = ir.IntType(32)
        first = builder.insert_element(total, scale, word(0))
        scales = builder.shuffle_vector(first, first, ir.Constant(ir.VectorType(word, LANES), None))
        return builder.fadd(total, builder.fmul(scales, values))

    return total(total, array.dtype, array, types.int64), generate


def _store(typing_context: Any, total: Any, array: Any, offset: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[0], _address(context, builder, array, *arguments[1:]), align=4)

    return types.void(total, array, types.int64), generate


# Offsets count elements from the start of a contiguous array.
zeros: Any = intrinsic(_zeros)  # zeros(like)
add_scaled: Any = intrinsic(_add_scaled)  # add_scaled(total, scale, array, offset)
store: Any = intrinsic(_store)  # store(total, array, offset)
