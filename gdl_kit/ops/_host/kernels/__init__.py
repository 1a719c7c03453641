"""numba kernels. Import them inside the function that needs them: numba is slow to load.

A kernel checks no bounds, so its caller checks the input.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba

from gdl_kit.ops._host.kernels.disk_cache import KernelCache

_Function = TypeVar("_Function", bound=Callable[..., Any])


def kernel(function: _Function, **options: Any) -> _Function:
    """Makes a function compile at its first call, be cached on disk, and run without the GIL."""
    compiled: Any = numba.njit(nogil=True, error_model="numpy", **options)(function)
    with suppress(RuntimeError):  # numba found no folder that it can write
        compiled._cache = KernelCache(function)  # where `cache=True` would put numba's own
    return cast(_Function, compiled)


def kernel_without_allocation(function: _Function) -> _Function:
    """A kernel that makes no array, and so need not count references to those that it is given.

    numba counts them whenever a helper takes an array, and threads then contend for the counts.
    """
    return kernel(function, _nrt=False)


def inlined(function: _Function) -> _Function:
    """A helper that becomes part of the kernels that call it."""
    return cast(_Function, numba.njit(inline="always", error_model="numpy")(function))
