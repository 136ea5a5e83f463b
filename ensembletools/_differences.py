"""What sampling a bare function reveals: the scale on which it bends, and its slope."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy.optimize import brentq

from ._arguments import Array
from ._jit import stencils
from ._memo import per_activation

Function = Callable[[Array], Array]

_OCTAVES: Array = np.exp2(np.arange(-40.0, 41))
_TANH_BEND = 1 - np.tanh(2) / (2 * np.tanh(1))


@per_activation
def own_scale(function: Function) -> float:
    """The |z| at which a function first bends as much as tanh has at 1; 1 if it never bends.

    With g = σ - σ(0), bending is a change in g(2z) / g(z), which is constant for a ray or a power.
    """

    def doubling(z: Array) -> Array:
        once, twice, origin = function(np.array([z, 2 * z, 0 * z]))
        return (twice - origin) / (once - origin)

    scales, onsets = [], []
    with np.errstate(all="ignore"):
        for side in (_OCTAVES, -_OCTAVES):
            ratio = doubling(side)
            # A function that is flat near 0 takes its scale from where that ends. Closer in than
            # 1e-4, the flatness is more likely to be rounding.
            onsets += [2 * abs(z) for z in side[np.isinf(ratio)][:1] if abs(z) > 1e-4]
            # Rounding makes the smallest octaves erratic, so start where the ratio holds steady.
            steady = np.abs(ratio[1:] / ratio[:-1] - 1) < 1e-4
            starts = np.flatnonzero(np.convolve(steady, np.ones(6), "valid") == 6)
            if not starts.size:
                continue
            z, reference = side[starts[0] + 3 :], ratio[starts[0] + 3]
            bend = np.nan_to_num(np.abs(ratio[starts[0] + 3 :] / reference - 1), posinf=1.0)
            if bend.max() < 1e-2:
                continue
            level = min(_TANH_BEND, 0.75 * bend.max())
            past = np.argmax(bend > level)

            def excess(t: float, at: float = z[past], to: float = reference) -> float:
                return float(min(np.fmax(abs(doubling(np.array([t * at]))[0] / to - 1), 0), 1e308))

            fraction = brentq(lambda t, level=level: excess(t) - level, 0.5, 1, xtol=1e-15)
            scales.append(abs(fraction * z[past]))
    return float(min(scales or onsets or [1.0]))


@per_activation
def _resolution(function: Function) -> tuple[float, float, bool]:
    """The function's own scale, its size there, and whether it computes in float32."""
    scale = own_scale(function)
    probe = np.nan_to_num(function(scale * np.array([-1.1, 1.1])), posinf=0.0, neginf=0.0)
    bits = np.frexp(probe)[0] * 2**24
    is_single = np.all(bits % 1 == 0) and np.any(bits % 2**10)  # and not just round numbers
    return scale, float(np.abs(probe).max()), bool(is_single)


def numerical_derivative(function: Function, z: Array, kinks: Sequence[float]) -> Array:
    """The derivative, right-handed at a kink, to about ten digits (four in float32).

    The stencil points right, or left if it would meet 0 or one of the `kinks`. It shrinks until the
    function is a polynomial on it, which also draws it clear of kinks that were not declared.
    """
    scale, size, is_single = _resolution(function)
    precision, share = (1e-5, 1 / 16) if is_single else (3e-14, 1 / 256)

    def attempt(points: Array, steps: Array) -> Any:
        values = np.ascontiguousarray(function(stencils.places(points, steps)))
        return stencils.assess(values, points, steps, size, precision)

    points = z.flatten()
    steps = stencils.first_steps(points, np.array([0.0, *kinks]), scale, share)
    result, doubt = attempt(points, steps)
    pending = doubt.nonzero()[0]
    for _ in range(13):
        pending = pending[np.abs(steps[pending]) > 1e-15 * np.abs(points[pending])]
        if not pending.size:
            break
        steps[pending] /= 8
        slope, error = attempt(points[pending], steps[pending])
        better = error < np.fmin(doubt[pending], np.inf)
        result[pending[better]], doubt[pending[better]] = slope[better], error[better]
        pending = pending[error != 0]
    return np.where(doubt < np.inf, result, np.nan).reshape(z.shape)[()]
