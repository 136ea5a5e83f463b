"""Monte Carlo estimates, and the rule that says when their error bars can be trusted."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

__all__ = ["Estimate", "UnreliableEstimateWarning"]

# An average of terms t rests on (Σt)² / Σt² networks. With fewer than this, the terms
# that matter most may not have been drawn, and the sample cannot reveal it.
MIN_EFFECTIVE_NETWORKS = 100


class UnreliableEstimateWarning(RuntimeWarning):
    """Too few networks carry an average for its error bar to be trusted.

    The `Estimate` that comes with this warning has an infinite `stderr` there.

    Examples
    --------
    >>> import warnings
    >>> import ensembletools as et
    >>> deep = et.Ensemble([1] + [8] * 40, "relu", c_w=2.0)
    >>> with warnings.catch_warnings(record=True, action="always") as caught:
    ...     stderr = et.measure(deep, [1.0], 1000, rng=0).two_point.stderr
    >>> caught[0].category.__name__, float(stderr[-1, 0, 0])
    ('UnreliableEstimateWarning', inf)
    """


@dataclass(frozen=True, eq=False)
class Estimate:
    """A Monte Carlo estimate with its standard error. Indexing selects from both.

    Attributes
    ----------
    value : ndarray or float
    stderr : ndarray or float
        Shaped like `value`. It is 0 where the value is exact, and infinite where too
        few networks carry the average to tell how wrong it is.

    Examples
    --------
    >>> import numpy as np
    >>> import ensembletools as et
    >>> et.Estimate(np.array([2.0, 0.51234]), np.array([0.0, 0.00312]))[1]
    Estimate(value=0.51234, stderr=0.0031)
    """

    value: Any
    stderr: Any

    def __post_init__(self) -> None:
        for name in ("value", "stderr"):
            object.__setattr__(self, name, np.asarray(getattr(self, name), float)[()])

    def __getitem__(self, index: Any) -> "Estimate":
        return Estimate(self.value[index], self.stderr[index])

    def __repr__(self) -> str:
        return f"Estimate(value={_show(self.value, 6)}, stderr={_show(self.stderr, 2)})"


def _show(numbers: ArrayLike, digits: int) -> str:
    return np.array2string(
        np.asarray(numbers),
        separator=", ",
        threshold=24,
        edgeitems=2,
        formatter={"float_kind": lambda number: f"{number:.{digits}g}"},
    )


def proportion(hits: int, size: int) -> Estimate:
    """Estimate a probability, with an error bar that is not 0 if nothing was hit."""
    # Agresti and Coull's two extra hits and misses: 0 hits give 2 stderr ≈ 3 / size.
    padded = (hits + 2) / (size + 4)
    return Estimate(hits / size, np.sqrt(padded * (1 - padded) / (size + 4)))


def warn_unreliable(what: str, size: int, stacklevel: int) -> None:
    """Warn, from `stacklevel` frames above the caller, that `what` has no error bar."""
    warnings.warn(
        f"{what}: too few of the {size:,} networks carry the average (it takes "
        f"{MIN_EFFECTIVE_NETWORKS} of similar weight), so stderr is inf there. "
        "A larger size reaches further.",
        UnreliableEstimateWarning,
        stacklevel=stacklevel + 2,
    )


def at_points(
    method: str, value: ArrayLike, stderr: ArrayLike, trusted: ArrayLike, size: int
) -> Estimate:
    """Finish a public method's estimate at the points z, warning of any not trusted."""
    total = np.size(trusted)
    if doubtful := total - np.count_nonzero(trusted):
        warn_unreliable(f"{method} at {doubtful:,} of {total:,} points", size, 2)
        stderr = np.where(trusted, stderr, np.inf)
    return Estimate(value, stderr)
