"""Loops over pairs of inputs, given by the indices `first` and `second`.

A correlation c is held as its *gap*: 1 - |c|, with the sign bit of c. Unlike c, the gap keeps its
relative accuracy for inputs that are nearly equal or nearly opposite. A gap of -0.0 means c = -1,
so loops that read gaps are never compiled as `compiled_sums`, which ignores the sign of zero.
"""

import math

import numpy as np
from numpy.typing import NDArray

from .._support.arguments import Array
from .options import compiled, inline

Indices = NDArray[np.integer]


@inline
def correlation(gap: float) -> float:
    return math.copysign(1 - abs(gap), gap)


@inline
def gap_from(minus: float, plus: float) -> float:
    """The gap of a correlation c, from 1 - c and 1 + c."""
    return minus if minus <= plus else -plus


@inline
def minus_plus(gap: float) -> tuple[float, float]:
    """1 - c and 1 + c."""
    is_positive, size = math.copysign(1.0, gap) > 0, abs(gap)
    return size if is_positive else 2 - size, 2 - size if is_positive else size


@compiled
def covariances(root: Array, first: Indices, second: Indices, gap: Array, out: Array) -> None:
    """Each pair's correlation times the `root` of both its inputs."""
    for pair in range(gap.size):
        out[pair] = correlation(gap[pair]) * (root[first[pair]] * root[second[pair]]) + 0.0


@compiled
def gaps_of_sum(
    shares: Array, first: Indices, second: Indices, gap: Array, fired: Array, out: Array
) -> None:
    """The gaps of a sum of three independent terms, whose gaps are `gap`, 0 and `fired`.

    A row of `shares` holds the terms' deviations over that of the sum. With p and q for two rows,
    1 ∓ c = Σ (p - q)² / 2 + p q (1 ∓ c of that term), in which nothing cancels.
    """
    for pair in range(gap.size):
        a, b = first[pair], second[pair]
        apart = 0.0
        for term in range(3):
            apart += 0.5 * (shares[a, term] - shares[b, term]) ** 2
        skip, bias = shares[a, 0] * shares[b, 0], shares[a, 1] * shares[b, 1]
        weight = shares[a, 2] * shares[b, 2]
        skip_minus, skip_plus = minus_plus(gap[pair])
        minus, plus = minus_plus(fired[pair])
        out[pair] = gap_from(
            apart + skip * skip_minus + weight * minus,
            apart + skip * skip_plus + weight * plus + 2 * bias,
        )
