"""Layer normalisation of the rows of a matrix."""

import math

from .._support.arguments import Array
from .options import compiled_sums, inline


@inline
def _shifted(value: float, origin: float, factor: float) -> float:
    """Kept apart from the sums, whose reordering could square a value before it is scaled."""
    return (value - origin) * factor


@compiled_sums
def normalise_rows(z: Array, out: Array, inverses: Array) -> None:
    """Give each row mean 0 and variance 1, and note 1 / its deviation. No spread gives zeros."""
    n = z.shape[1]
    for i in range(len(z)):
        origin, total, size = z[i, 0], 0.0, 0.0  # From the first entry, so that equal ones give 0.
        for j in range(n):
            value = _shifted(z[i, j], origin, 1.0)
            total, size = total + value, size + abs(value)
        mean, unit, square = origin + total / n, 1 / size if size else 0.0, 0.0
        for j in range(n):
            square += _shifted(z[i, j], mean, unit) ** 2
        inverses[i] = inverse = unit / math.sqrt(square / n) if size else 0.0
        for j in range(n):
            out[i, j] = _shifted(z[i, j], mean, inverse)
