"""The metric G = C_b + C_W σσᵀ / n, and square roots of it in which close inputs stay apart.

Forming G squares the rows σ, which loses any difference between inputs below 1e-8. So a root comes
from the rows themselves, with the bias as one more column, unless G is seen to be safe.
"""

import math
from typing import NamedTuple

import numpy as np

from .._jit.roots import gram_schmidt
from .._support.arguments import Array, Mask
from .._support.range import require_in_range
from .._support.threads import stop_if_asked
from ..layer import Layer
from .products import overlap
from .scratch import CACHE_LINE, Room, fresh

_MOST_WITHOUT_CHOLESKY, _MOST_WITHOUT_QR = 24, 96  # Inputs. LAPACK is slower on fewer.
_SAFE_PIVOT = 1e-6  # Cholesky keeps ten digits of a conditional variance this far below G_αα.


class Metric(NamedTuple):
    """G = scale² rows rowsᵀ + bias², for ``rows`` (networks, or 1 if all share it, m, n)."""

    rows: Array
    scale: float = 1.0
    bias: float = 0.0

    @staticmethod
    def of(layer: Layer, signal: Array) -> "Metric":
        return Metric(signal, layer.weight_deviation, math.sqrt(layer.c_b))

    def without_bias(self, room: Room = fresh) -> Array:
        """G − C_b, as (networks, m, m)."""
        networks, m, _ = self.rows.shape
        rows, scale, out = self.rows, self.scale, room("overlaps", (networks, m, m))
        if not 1e-3 < scale < 1e3:  # The squares might leave the range of float64 before scaling.
            rows, scale = scale * rows, 1.0
        return np.multiply(overlap(rows, rows, out), scale * scale, out=out)

    def values(self, layer: int, room: Room = fresh) -> Array:
        """G, which is checked to be in range as the metric of that ``layer``."""
        metric = self.without_bias(room)
        metric += self.bias**2
        require_in_range(metric.diagonal(0, 1, 2), "variance", layer, self.has_weighted_part)
        return metric

    def has_weighted_part(self) -> Mask:
        """Where G_αα > C_b in exact arithmetic, as (networks, m)."""
        return np.logical_and(self.scale > 0, self.rows.any(axis=2))

    def root(self, room: Room = fresh, *, triangular: bool = False) -> Array:
        """R (networks, m, m) with R Rᵀ = G and a diagonal ≥ 0."""
        _, m, n = self.rows.shape
        if not _MOST_WITHOUT_CHOLESKY < m <= n + 1:
            return self._gram_schmidt(room, pivot=not triangular)[0]
        with np.errstate(all="ignore"):  # Where G leaves the range of float64, its root may not.
            metric = self.without_bias(room)
            metric += self.bias**2
            roots, variances = _cholesky(metric), metric.diagonal(0, 1, 2)
            pivots = roots.diagonal(0, 1, 2) ** 2
            is_safe = (pivots > _SAFE_PIVOT * variances) & (variances > 1e-290)
        if (unsafe := ~is_safe.all(axis=1)).any():
            rest = self._replace(rows=self.rows[unsafe])._shortened()
            roots[unsafe] = rest._gram_schmidt(room, pivot=not triangular)[0]
        return roots

    def factors(self, room: Room = fresh) -> tuple[Array, Array]:
        """A root R, and directions Q (networks, m, over n) with R Q = [scale · rows, bias, 0, …].

        They are orthonormal, except that those which G does not need are 0.
        """
        return self._gram_schmidt(room, pivot=True, keep=True)

    def _gram_schmidt(self, room: Room, *, pivot: bool, keep: bool = False) -> tuple[Array, Array]:
        networks, m, n = self.rows.shape
        roots = room("roots", (networks, m, m))
        work = room("directions", (networks if keep else 1, m, (n // CACHE_LINE + 1) * CACHE_LINE))
        rows = np.ascontiguousarray(self.rows)
        gram_schmidt(rows, self.scale, self.bias, pivot, keep, work, roots)
        return roots, work

    def _shortened(self) -> "Metric":
        """The same metric in m columns if there are many inputs, by QR in interruptible parts."""
        _, m, n = self.rows.shape
        if m <= _MOST_WITHOUT_QR or n < 2 * m:
            return self
        rows = self.rows[..., :0]
        for start in range(0, n, 4 * m):
            stop_if_asked()
            rows = np.concatenate([rows, self.rows[..., start : start + 4 * m]], axis=2)
            rows = np.matrix_transpose(np.linalg.qr(rows.mT, mode="r"))
        return self._replace(rows=rows)


def _cholesky(metrics: Array) -> Array:
    """Zeros where it fails, so that no network's root depends on those that share its block."""
    try:
        return np.asarray(np.linalg.cholesky(metrics))
    except np.linalg.LinAlgError:
        if len(metrics) == 1:
            return np.zeros_like(metrics)
        return np.concatenate([_cholesky(metric[None]) for metric in metrics])
