"""Runs the folds and maps of `kernels/formulas.py` on tensors for which `groups.fusable` is true.

`x` and `y` have a row for each edge, and `a` and `b` a row for each group, all of one width.
"""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from gdl_kit.ops._host.arrays import to_array
from gdl_kit.ops._host.sorted_rows import allocate, count_shares
from gdl_kit.ops._host.threads import in_parallel

if TYPE_CHECKING:
    from gdl_kit.ops._scatter.groups import Groups

# A fold of rows from this width on repays a sort, after which any number of threads can share it.
SORTED_WIDTH = 17
# Without a sort, each run of edges has a table of its own, which must be filled and merged.
_EDGES_PER_TABLE_ROW = 4


def fold(
    combine: str,
    formula: str,
    groups: Groups,
    x: Tensor,
    y: Tensor | None = None,
    a: Tensor | None = None,
) -> Tensor:
    """Reduces the formula's values in each group with "add", "mul" or "maximum".

    A maximum ignores NaN, and is never below the lowest finite number.
    """
    from gdl_kit.ops._host.kernels import formulas

    recipe = getattr(formulas, formula), formulas.COMBINATIONS.index(combine)
    initial = {"add": 0.0, "mul": 1.0, "maximum": torch.finfo(x.dtype).min}[combine]
    width = groups.width(x)
    result, out = allocate_rows(x, groups, groups.size)
    arguments = width, initial, *_flat(x, y, a)
    if width >= SORTED_WIDTH:
        rows, kernel = groups.rows(), formulas.compile_sorted_fold(*recipe)
        rows.run(kernel, width, rows.edge, *arguments, out.reshape(-1))
        return result
    runs, kernel = _count_runs(x.numel(), out.size), formulas.compile_unsorted_fold(*recipe)
    tables = result[None] if runs == 1 else allocate([runs, *result.shape], x.dtype)
    arrays = *_flat(groups.index), groups.size, *arguments, tables.numpy().reshape(runs, out.size)
    groups.indexed(lambda: in_parallel(kernel, runs, *arrays))
    functools.reduce(functools.partial(getattr(torch, combine), out=result), tables.unbind())
    return result


def map_edges(
    formula: str,
    groups: Groups,
    x: Tensor,
    y: Tensor | None = None,
    a: Tensor | None = None,
    b: Tensor | None = None,
) -> Tensor:
    """The formula's value for each number in `x`."""
    from gdl_kit.ops._host.kernels import formulas

    kernel, edges = formulas.compile_map(getattr(formulas, formula)), groups.index.numel()
    result = allocate(x.shape, x.dtype)
    arrays = *_flat(groups.index), groups.size, groups.width(x), *_flat(x, y, a, b, result)
    grain = max(1, edges // count_shares(x.numel()))
    groups.indexed(lambda: in_parallel(kernel, edges, *arrays, grain=grain))
    return result


def count(groups: Groups, x: Tensor) -> Tensor:
    """The groups' sizes, in a shape that broadcasts against a fold of `x`."""
    if groups.width(x) >= SORTED_WIDTH:
        groups.rows()  # the sort counts too
        return groups.count(x.dtype)
    one_column = x.new_empty(groups.index.shape)  # the formula reads none of it
    full_width, _ = allocate_rows(x, groups, groups.size)  # short rows broadcast slowly
    return full_width.copy_(fold("add", "one", groups, one_column))


def as_matrix(values: Tensor, groups: Groups) -> np.ndarray:
    return to_array(values).reshape(values.size(groups.dim), groups.width(values))


def allocate_rows(
    like: Tensor, groups: Groups, length: int, dtype: Any = None
) -> tuple[Tensor, np.ndarray]:
    """A new tensor, `length` long along the groups' dimension, and its memory as a matrix."""
    shape = [*like.shape[: groups.dim], length, *like.shape[groups.dim + 1 :]]
    result = allocate(shape, dtype or like.dtype)
    return result, as_matrix(result, groups)


def _flat(*tensors: Tensor | None) -> list[np.ndarray | None]:
    return [None if tensor is None else to_array(tensor).reshape(-1) for tensor in tensors]


def _count_runs(elements: int, table_elements: int) -> int:
    """A power of two that follows from the sizes alone, so that the threads change no result."""
    affordable = elements // (_EDGES_PER_TABLE_ROW * max(table_elements, 1))
    most = max(1, min(affordable, count_shares(elements)))
    return 1 << (most.bit_length() - 1)
