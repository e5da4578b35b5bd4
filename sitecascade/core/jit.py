"""The decorators that compile all Numba kernels."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import numba
import numba.extending

_compile: Any = partial(numba.njit, error_model="numpy", no_cfunc_wrapper=True)
intrinsic: Callable[[Callable[..., Any]], Any] = numba.extending.intrinsic  # callers omit the typing context


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile `function` on first use, to run without the GIL, and cache the code on disk.

    Kernels are serial, because Numba's own threads survive neither `fork` nor two calling threads. They check no
    bounds. A kernel calls only kernels of its own file, since the cache does not see changes in other files.
    """
    return _enable_cache(_compile(function, nogil=True))


def kernel_with_gil[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a `kernel` that holds the GIL, for calls that are shorter than a thread switch."""
    return _enable_cache(_compile(function))


def kernel_helper[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function that only kernels call. It has no Python wrapper, so a call from Python would crash."""
    return _compile(function, no_cpython_wrapper=True)


def _enable_cache(compiled: Any) -> Any:
    with suppress(RuntimeError):  # no writable cache directory: each process compiles
        compiled.enable_caching()
    return compiled
