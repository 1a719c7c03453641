"""numba kernels. Import them inside the function that needs them: numba is slow to load.

A kernel checks no bounds, so its caller checks the input.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

_Function = TypeVar("_Function", bound=Callable[..., Any])


def kernel(function: _Function) -> _Function:
    """Makes a function compile at its first call, be cached on disk, and run without the GIL."""
    options: dict[str, Any] = {"nogil": True, "error_model": "numpy"}
    try:
        return cast(_Function, numba.njit(cache=True, **options)(function))
    except RuntimeError:  # numba found no folder that it can write
        return cast(_Function, numba.njit(**options)(function))


def inlined(function: _Function) -> _Function:
    """A helper that becomes part of the kernels that call it."""
    return cast(_Function, numba.njit(inline="always", error_model="numpy")(function))
