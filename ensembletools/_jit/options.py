"""The compile options of every kernel.

Numba keys its cache on the kernel's own file: after editing a file that kernels import, such as
this one, delete ``_jit/__pycache__``.
"""

from collections.abc import Callable
from typing import Any

import numba

Kernel = Callable[..., Any]

# NumPy's error model drops the zero check on division, which would keep loops scalar.
_COMMON: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}


def _cached(function: Kernel, **options: Any) -> Kernel:
    try:
        return numba.njit(cache=True, **_COMMON, **options)(function)
    except RuntimeError:  # A read-only install with no home folder has nowhere to keep a cache.
        return numba.njit(**_COMMON, **options)(function)


def kernel(function: Kernel) -> Kernel:
    """Compile on first call, keeping the arithmetic in the order written."""
    return _cached(function)


def summing_kernel(function: Kernel) -> Kernel:
    """Compile on first call, free to reorder sums so that they vectorise.

    NaN and infinity keep their meaning: the flags ``nnan`` and ``ninf`` are never set.
    """
    return _cached(function, fastmath={"reassoc", "contract", "nsz"})


def inline(function: Kernel) -> Kernel:
    """Compile a helper that only kernels call, and whose body is merged into their loops."""
    options: dict[str, Any] = {"forceinline": True, "no_cpython_wrapper": True, "fastmath": False}
    return numba.njit(**options, **_COMMON)(function)
