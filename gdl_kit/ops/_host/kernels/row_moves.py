"""Loops that move rows between a table and a block: `block[e]` is paired with `table[index[e]]`.

Each is called as `move(table, size, index, block, width, column)`, with flat arrays whose rows have
`width` numbers. It does up to sixteen columns from `column` on. It stops and returns False at an
index that is not below `size`, since a check here costs less than a pass of its own.

There is a loop for each length of vector, and the shortest that fits is used. A vector of sixteen
nearly always straddles two cache lines, even with most lanes masked, which doubles the cost of a
narrow row. Where masks are slow, two vectors of half the length cover the row instead. numba cannot
express these loops, so they are written in LLVM's instructions.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from gdl_kit.ops._host.kernels.machine import has_fast_masks

COLUMNS = 16

_WORD = ir.IntType(32)
_Operation = Callable[[Any, Any, Any], Any]  # of a builder, the old vector and the new one


def _define(operation: _Operation, into_table: bool = True) -> Any:
    def move(
        typing_context: Any, table: Any, size: Any, index: Any, block: Any, width: Any, column: Any
    ) -> Any:
        if table.dtype != block.dtype or index.dtype != types.int64:
            return None
        return types.boolean(table, types.int64, index, block, types.int64, types.int64), generate

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        _, size, _, _, width, column = arguments
        table, index, block = (
            context.make_array(signature.args[n])(context, builder, arguments[n]) for n in (0, 2, 3)
        )
        rest, most = builder.sub(width, column), width.type(COLUMNS)
        count = builder.select(builder.icmp_signed("<", rest, most), rest, most)
        valid = cgutils.alloca_once_value(builder, cgutils.false_bit)
        end = builder.append_basic_block()

        def locate(array: Any, row: Any) -> Any:
            return builder.gep(array.data, [builder.add(builder.mul(row, width), column)])

        def emit_loop(length: int) -> None:
            # Up to two lanes, `count` can only be `length`, and nothing need be masked.
            update = _update_masked if length > 2 and has_fast_masks(context) else _update_both_ends
            with cgutils.for_range(builder, index.nitems) as loop:
                group = builder.load(builder.gep(index.data, [loop.index]))
                with cgutils.if_unlikely(builder, builder.icmp_unsigned(">=", group, size)):
                    builder.branch(end)
                rows = locate(table, group), locate(block, loop.index)
                target, source = rows if into_table else reversed(rows)
                update(builder, operation, target, source, count, length)
            builder.store(cgutils.true_bit, valid)
            builder.branch(end)

        for length in (1, 2, 4, 8):
            with builder.if_then(builder.icmp_signed("<=", count, count.type(length))):
                emit_loop(length)
        emit_loop(COLUMNS)
        builder.position_at_end(end)
        return builder.load(valid)

    return intrinsic(move)


def _update_both_ends(
    builder: Any, operation: _Operation, target: Any, source: Any, count: Any, length: int
) -> None:
    """`target = operation(target, source)` in `count` numbers, as two halves that may overlap."""
    size, starts = length, [count.type(0)]
    if length > 2:
        size = length // 2
        starts.append(builder.sub(count, count.type(size)))
    vector = ir.VectorType(target.type.pointee, size)

    def locate(row: Any, start: Any) -> Any:
        return builder.bitcast(builder.gep(row, [start]), vector.as_pointer())

    # Both halves are read before either is written, so they agree where they overlap.
    results = []
    for start in starts:
        old, new = (builder.load(locate(row, start), align=4) for row in (target, source))
        results.append(operation(builder, old, new))
    for start, result in zip(starts, results, strict=True):
        builder.store(result, locate(target, start), align=4)


def _update_masked(
    builder: Any, operation: _Operation, target: Any, source: Any, count: Any, length: int
) -> None:
    """The same with one vector, in the first `count` of its `length` lanes."""
    number = target.type.pointee
    vector, words = ir.VectorType(number, length), ir.VectorType(_WORD, length)
    target, source = (builder.bitcast(at, vector.as_pointer()) for at in (target, source))
    first = builder.insert_element(words(None), builder.trunc(count, _WORD), _WORD(0))
    counts = builder.shuffle_vector(first, first, words(None))
    mask = builder.icmp_signed("<", words(list(range(length))), counts)

    def masked(action: str, result: Any, *arguments: Any) -> Any:
        kind = ir.FunctionType(result, [argument.type for argument in arguments])
        name = f"llvm.masked.{action}.v{length}{number.intrinsic_name}.p0"
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)

    old, new = (masked("load", vector, at, _WORD(4), mask, vector(None)) for at in (target, source))
    masked("store", ir.VoidType(), operation(builder, old, new), target, _WORD(4), mask)


def _larger(builder: Any, old: Any, new: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", new, old), new, old)


gather = _define(lambda builder, old, new: new, into_table=False)
add = _define(lambda builder, old, new: builder.fadd(old, new))
mul = _define(lambda builder, old, new: builder.fmul(old, new))
maximum = _define(_larger)  # NaN never replaces a number
