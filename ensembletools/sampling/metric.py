"""The metric, kept as a square root so that close inputs stay apart."""

from typing import NamedTuple

import numpy as np

from .._arguments import Array
from .._jit import roots
from .._jit.tiles import STRIP
from .._threads import one_blas_thread
from .plan import root_group, tries_cholesky
from .scratch import Scratch, borrowed_scratch


class Metric(NamedTuple):
    """G = scale² rows rowsᵀ + bias², for ``rows`` (networks, or 1 if all share it, m, r)."""

    rows: Array
    scale: float
    bias: float

    def of(self, networks: slice) -> "Metric":
        return self if len(self.rows) == 1 else Metric(self.rows[networks], self.scale, self.bias)

    def triangular(self, scratch: Scratch | None = None) -> "Metric":
        """The same metric as lower-triangular rows (networks, m, m) with a diagonal ≥ 0.

        Given a ``scratch``, the rows live there until its next use.
        """
        networks, m, n = self.rows.shape
        if scratch is None:
            with borrowed_scratch() as borrowed:
                return Metric(self.triangular(borrowed).rows.copy(), 1.0, 0.0)
        length = (n // STRIP + 1) * STRIP
        out, work = scratch.take("roots", networks, m, m), scratch.take("work", m, length)
        out.fill(0.0)
        work.fill(0.0)
        rows, notes = np.ascontiguousarray(self.rows), scratch.take("notes", roots.NOTES, m)
        arguments = rows, float(self.scale), float(self.bias), work, notes, out
        group = root_group(m)
        if group == m:
            roots.one_by_one(*arguments)
        else:
            tables = scratch.take("strip", roots.TABLES, max(m, length), STRIP)
            with one_blas_thread():
                roots.in_groups(*arguments, tables, group, tries_cholesky(m, n))
        return Metric(out, 1.0, 0.0)
