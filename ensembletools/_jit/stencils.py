"""A one-sided stencil of eight points: the derivative, and the highest difference as its error."""

import math

import numpy as np
from numpy.typing import NDArray

from .instructions import from_bits, to_bits
from .options import kernel

Array = NDArray[np.float64]

_SLOPE = np.array([(-1) ** (j + 1) * math.comb(7, j) / j for j in range(1, 8)])
_ROUGHNESS = np.array([(-1.0) ** j * math.comb(7, j) for j in range(1, 8)])
_EXPONENT = np.uint64(0x7FF << 52)


@kernel
def first_steps(points: Array, corners: Array, scale: float, share: float) -> Array:
    """Powers of two that point right, or left if the stencil would meet one of the `corners`."""
    steps = np.empty(points.size)
    for i, z in enumerate(points):
        behind = ahead = np.inf
        for corner in corners:
            behind = min(behind, z - corner) if corner <= z else behind
            ahead = min(ahead, corner - z) if corner > z else ahead
        reach = max(scale, abs(z) / 64) if math.isfinite(z) else scale
        step = from_bits(to_bits(share * reach) & _EXPONENT)
        steps[i] = -step if ahead < min(8 * step, behind) else step
    return steps


@kernel
def places(points: Array, steps: Array) -> Array:
    out = np.empty((8, points.size))
    for j in range(8):
        for i in range(points.size):
            out[j, i] = points[i] + steps[i] * j
    return out


@kernel
def assess(
    values: Array, points: Array, steps: Array, size: float, precision: float
) -> tuple[Array, Array]:
    """The slopes from the function's `values` at `places`, and their errors: 0 if it is smooth."""
    slopes, errors = np.empty(points.size), np.empty(points.size)
    for i in range(points.size):
        rise = bump = 0.0
        for j in range(7):
            rise += _SLOPE[j] * (values[j + 1, i] - values[0, i])
            bump += _ROUGHNESS[j] * (values[j + 1, i] - values[0, i])
        slopes[i] = slope = rise / steps[i]
        # A formula such as z - tanh(z) rounds like its terms, however small their difference.
        rounding = precision * (size + abs(values[0, i]) + abs(slope * points[i]))
        is_smooth = bump == 0 or abs(bump) <= 1e-11 * abs(rise) + rounding
        errors[i] = 0.0 if is_smooth else abs(bump / steps[i])
    return slopes, errors
