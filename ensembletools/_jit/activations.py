"""The built-in activations and their slopes: ``f(z, out)`` on flat arrays that do not overlap.

Each is a loop of its own, because a kernel that takes a function as an argument is never cached.
"""

import math

from .._support.arguments import Array
from . import elementary
from .elementary import at_most, decay_ratio, gaussian, log1p_decay, normal_tail
from .instructions import apply, fma
from .options import compiled, inline

# Beyond this, the factors that multiply z below are 0. Clamping z keeps inf × 0 from being NaN.
_FAR = 800.0


@inline
def _not_far_below(z: float) -> float:
    return -at_most(-z, _FAR)


@inline
def _logistic(z: float) -> float:
    small, large = decay_ratio(abs(z))
    return (large if z >= 0.0 else small) / (large + small)


@inline
def _logistic_slope(z: float) -> float:
    small, large = decay_ratio(abs(z))
    return small * large / ((large + small) * (large + small))


@inline
def _tanh_slope(z: float) -> float:
    return elementary.tanh_and_slope(z)[1]


@inline
def _normal_cdf(z: float) -> float:
    tail = normal_tail(abs(z))
    return 1.0 - tail if z > 0.0 else tail


@inline
def _softplus(z: float) -> float:
    return (z if z > 0.0 else 0.0) + log1p_decay(abs(z))


@inline
def _swish(z: float) -> float:
    return _not_far_below(z) * _logistic(z)


@inline
def _gelu(z: float) -> float:
    return _not_far_below(z) * _normal_cdf(z)


@compiled
def heaviside(z: Array, out: Array, below: float) -> None:
    for i in range(z.size):
        out[i] = 1.0 if z[i] >= 0.0 else (below if z[i] < 0.0 else math.nan)


@compiled
def rays(z: Array, out: Array, slope: float) -> None:
    for i in range(z.size):
        out[i] = z[i] * slope if z[i] < 0.0 else z[i]


@compiled
def relu(z: Array, out: Array) -> None:
    for i in range(z.size):
        out[i] = 0.0 if z[i] < 0.0 else z[i]


@compiled
def sigmoid(z: Array, out: Array) -> None:
    apply(_logistic, z, out)


@compiled
def sigmoid_slope(z: Array, out: Array) -> None:
    apply(_logistic_slope, z, out)


@compiled
def tanh(z: Array, out: Array) -> None:
    apply(elementary.tanh, z, out)


@compiled
def tanh_slope(z: Array, out: Array) -> None:
    apply(_tanh_slope, z, out)


@compiled
def tanh_and_slope(z: Array, out: Array, slopes: Array) -> None:
    for i in range(z.size):
        out[i], slopes[i] = elementary.tanh_and_slope(z[i])


@compiled
def sin(z: Array, out: Array) -> None:
    large = 0
    for i in range(z.size):
        out[i] = elementary.sin(z[i])
        large += abs(z[i]) > elementary.SIN_LIMIT
    if large:
        for i in range(z.size):
            if abs(z[i]) > elementary.SIN_LIMIT:
                out[i] = math.sin(z[i])


@compiled
def softplus(z: Array, out: Array) -> None:
    apply(_softplus, z, out)


@compiled
def swish(z: Array, out: Array) -> None:
    apply(_swish, z, out)


@compiled
def swish_slope(z: Array, out: Array) -> None:
    for i in range(z.size):
        near = at_most(_not_far_below(z[i]), _FAR)
        out[i] = fma(near, _logistic_slope(near), _logistic(near))


@compiled
def gelu(z: Array, out: Array) -> None:
    apply(_gelu, z, out)


@compiled
def gelu_slope(z: Array, out: Array) -> None:
    for i in range(z.size):
        density = gaussian(z[i], 0.5) * (1.0 / math.sqrt(2.0 * math.pi))
        out[i] = fma(at_most(_not_far_below(z[i]), _FAR), density, _normal_cdf(z[i]))


@compiled
def erf(z: Array, out: Array) -> None:
    apply(elementary.erf, z, out)


@compiled
def erf_slope(z: Array, out: Array) -> None:
    for i in range(z.size):
        out[i] = gaussian(z[i], 1.0) * (2.0 / math.sqrt(math.pi))
