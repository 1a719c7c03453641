"""Edges sorted by group, and when and how the host kernels run over them."""

import ctypes
import importlib
import mmap
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gdl_kit._internal import torch_private
from gdl_kit.ops._announcing import announced
from gdl_kit.ops._host.arrays import to_array
from gdl_kit.ops._host.threads import over_ranges

# Below this many elements torch's operators are as quick, and numba need not be loaded at all.
MIN_ELEMENTS: float = 2**16
# Rows narrower than this do not repay a sort that is used once.
MIN_WIDTH = 4
_ELEMENTS_PER_THREAD = 2**19

_madvise = ctypes.CDLL(None).madvise if hasattr(mmap, "MADV_HUGEPAGE") else None


def is_not_traced(*tensors: Tensor | None) -> bool:
    """Whether these are plain tensors, and nothing is compiling, tracing or transforming the call.

    Compilers, dispatch modes and `torch.func` see only torch's operators, not the host kernels.
    """
    if torch.compiler.is_compiling():
        return False
    return (
        all(t is None or _is_plain(t) for t in tensors)
        and not torch_private.count_modes()
        and not torch_private.in_function_transform()
        and not torch_private.in_forward_mode_autograd()
        and not torch.jit.is_tracing()
    )


def _is_plain(tensor: Tensor) -> bool:
    is_subclass = type(tensor) not in (Tensor, torch.nn.Parameter)
    return not (is_subclass or torch_private.is_batched_gradient(tensor))


def check_shape(saved: Tensor, shape: torch.Size) -> None:
    """The kernels check no bounds, and autograd misses `tensor.data = other` before `backward`."""
    if saved.shape != shape:
        raise RuntimeError(
            f"a tensor was resized from {list(shape)} to {list(saved.shape)} after the forward pass"
        )


def suits_host(values: Tensor, elements: int) -> bool:
    """Whether the host kernels can take `values`, and pay off for work on that many elements."""
    return (
        is_not_traced(values)
        and values.is_cpu
        and values.dtype in (torch.float32, torch.float64)
        and elements >= max(MIN_ELEMENTS, 1)
    )


def load_row_kernels() -> None:
    """Imports numba and the kernels now, rather than at their first use. It runs nothing."""
    for module in ("rows", "products", "attention"):
        importlib.import_module(f"gdl_kit.ops._host.kernels.{module}")


def take_rows_on_host(table: Tensor, rows: np.ndarray) -> Tensor | None:
    """`table[rows]`, by a kernel that prefetches each row.

    Returns None if the kernel does not suit `table` or a row is out of range. The caller then uses
    `index_select`.
    """
    if table.dim() != 2 or not table.is_contiguous() or table.requires_grad:
        return None
    if not suits_host(table, elements=2**62):  # this kernel pays at any size
        return None
    from gdl_kit.ops._host.kernels.blocks import copy_rows

    values = to_array(table)
    out = np.empty((len(rows), values.shape[1]), values.dtype)
    return torch.from_numpy(out) if copy_rows(values, rows, out) else None


def allocate(shape: Sequence[int], dtype: torch.dtype) -> Tensor:
    """`torch.empty`, in huge pages if Linux offers them: they cause far fewer page faults."""
    tensor = torch.empty(shape, dtype=dtype, device="cpu")
    # malloc reuses smaller blocks, whose pages have been touched already.
    if _madvise is not None and tensor.nbytes >= 2**25:
        skip = -tensor.data_ptr() % mmap.PAGESIZE
        start, length = tensor.data_ptr() + skip, tensor.nbytes - skip
        _madvise(ctypes.c_void_p(start), ctypes.c_size_t(length), mmap.MADV_HUGEPAGE)
    return tensor


def count_shares(elements: int) -> int:
    """The most threads that work on this many elements repays."""
    return max(1, elements // _ELEMENTS_PER_THREAD)


def _find_kernel(path: str) -> Any:
    module, name = path.split(".")
    return getattr(importlib.import_module(f"gdl_kit.ops._host.kernels.{module}"), name)


class Rows:
    """Group `i` has the edges `edge[ptr[i]:ptr[i + 1]]`, in their original order."""

    @announced
    def __init__(self, index: Tensor, size: int) -> None:
        from gdl_kit.ops._host.kernels.rows import counting_sort

        self.index = to_array(index).reshape(-1)
        ids = np.int32 if max(len(self.index), size) < 2**31 else np.int64
        ptr = np.zeros(size + 2, ids)
        self.edge: np.ndarray = np.empty(len(self.index), ids)
        if not counting_sort(self.index, ptr, self.edge):
            raise IndexError("an index is out of range")
        self.ptr = ptr[:-1]
        self.size = size

    def run(
        self, kernel: str | Callable[..., None], width: int, *args: Any, groups: int | None = None
    ) -> None:
        """Runs a kernel on all groups, or on the first `groups` of them.

        A name such as "products.add" spares the caller the import of numba. Each thread gets about
        the same number of edges.
        """
        function = _find_kernel(kernel) if isinstance(kernel, str) else kernel
        groups = self.size if groups is None else groups
        edges = int(self.ptr[groups])
        parts = min(torch.get_num_threads(), count_shares(edges * width))
        cuts = [int(self.ptr.searchsorted(edges * part // parts)) for part in range(1, parts)]
        over_ranges(function, [0, *cuts, groups], self.ptr, *args)
