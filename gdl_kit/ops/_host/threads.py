"""Runs a kernel on several threads, using torch's own OpenMP threads where that is possible.

After each operator those threads busy-wait for a while, so separate threads would compete with them
for the cores. numba's threading layers are no alternative: they abort in a forked worker, or when
two threads call at once.
"""

import ctypes
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Any

import torch

_TASK = ctypes.CFUNCTYPE(None, ctypes.c_void_p)
_forked = False


def in_parallel(kernel: Callable[..., Any], count: int, *args: Any, grain: int = 1) -> None:
    """Run `kernel(start, stop, *args)` over `range(count)`, in parts of at least `grain` items."""
    parts = max(1, min(torch.get_num_threads(), count // grain))
    over_ranges(kernel, [count * part // parts for part in range(parts + 1)], *args)


def over_ranges(kernel: Callable[..., Any], bounds: Sequence[int], *args: Any) -> None:
    """Run `kernel(start, stop, *args)` for each pair of neighbouring bounds, one thread each."""
    waiting, errors = iter(list(pairwise(bounds))), []

    def work(_: object = None) -> None:
        try:
            for part in waiting:
                kernel(*part, *args)
        except BaseException as error:  # an exception cannot pass through OpenMP's C code
            errors.append(error)

    threads = len(bounds) - 1
    if threads > 1 and not _forked and (fork_team := _openmp()):
        fork_team(_TASK(work), None, threads, 0)
    elif threads > 1:
        others = [_pool().submit(work) for _ in range(threads - 1)]
        work()
        wait(others)
    if not errors:
        work()
    if errors:
        raise errors[0]


@cache
def _openmp() -> Any:
    """`GOMP_parallel` of the runtime that torch links to. GNU's, LLVM's and Intel's all have it."""
    library = Path(torch.__file__).with_name("lib") / "libtorch_cpu.so"
    try:
        function = ctypes.CDLL(str(library)).GOMP_parallel
    except (OSError, AttributeError):
        return None
    function.argtypes = [_TASK, ctypes.c_void_p, ctypes.c_uint, ctypes.c_uint]
    function.restype = None
    return function


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(os.cpu_count(), thread_name_prefix="gdl-kit")


def allow_openmp_after_fork() -> None:
    """Call this in a forked child only if its parent never ran an operator.

    OpenMP has then started no threads, so the child's kernels can use it safely.
    """
    global _forked
    _forked = False


def _after_fork() -> None:
    """A forked child has none of its parent's threads, though OpenMP and the pool expect them."""
    global _forked
    _forked = True
    _pool.cache_clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
