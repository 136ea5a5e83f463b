"""Products of stacks of matrices: by BLAS, or by plain loops where a call would cost more."""

import numpy as np

from .._jit import products as loops
from .._support.arguments import Array
from .._support.threads import stop_if_asked

_WORK_BETWEEN_INTERRUPTS = 2**32  # Multiply-adds. BLAS does not notice Ctrl-C.


def combine(a: Array, b: Array, out: Array) -> Array:
    """a @ b, over as many columns as ``out`` has."""
    if a.shape[1] * a.shape[2] <= 256:
        loops.combine(a, b, out)
        return out
    return _by_blas(a, b[..., : out.shape[2]], out)


def overlap(a: Array, b: Array, out: Array) -> Array:
    """a @ bᵀ, over as many columns as ``a`` has."""
    if out.shape[1] * out.shape[2] <= 64 and out.flags.c_contiguous:
        loops.overlap(a, b, out, a is b)
        return out
    return _by_blas(a, b[..., : a.shape[2]].mT, out)


def _by_blas(a: Array, b: Array, out: Array) -> Array:
    height = max(_WORK_BETWEEN_INTERRUPTS // (b.shape[1] * b.shape[2]), 1)
    for top in range(0, a.shape[1], height):
        stop_if_asked()
        np.matmul(a[:, top : top + height], b, out=out[:, top : top + height])
    return out
