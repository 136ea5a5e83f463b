"""Products of stacks of matrices too small to repay a call to BLAS.

The stack ``a`` may hold one matrix, which all of ``b`` then share.
"""

import numpy as np

from .._support.arguments import Array
from .options import compiled, compiled_sums


@compiled_sums
def combine(a: Array, b: Array, out: Array) -> None:
    """a @ b, over as many columns as ``out`` has."""
    count, m, columns = out.shape
    for k in range(count):
        own = k if len(a) > 1 else 0
        for i in range(m):
            factor = a[own, i, 0]
            for j in range(columns):
                out[k, i, j] = factor * b[k, 0, j]
            for p in range(1, a.shape[2]):
                factor = a[own, i, p]
                if factor != 0:  # Nearly half of a root is 0.
                    for j in range(columns):
                        out[k, i, j] += factor * b[k, p, j]


@compiled_sums
def overlap(a: Array, b: Array, out: Array, is_symmetric: bool) -> None:
    """a @ bᵀ, over as many columns as ``a`` has."""
    count, m, columns = out.shape
    for k in range(count):
        own = k if len(a) > 1 else 0
        for j in range(columns):
            for i in range(j + 1 if is_symmetric else m):
                total = 0.0
                for p in range(a.shape[2]):
                    total += a[own, i, p] * b[k, j, p]
                out[k, i, j] = total
                if is_symmetric:
                    out[k, j, i] = total


@compiled
def scale_and_shift(z: Array, scale: float, biases: Array) -> None:
    """z = scale · z + b, for ``z`` (networks, m, width) and ``biases`` (networks, width)."""
    count, m, width = z.shape
    for k in range(count):
        for i in range(m):
            for j in range(width):
                z[k, i, j] = scale * z[k, i, j] + biases[k, j]


@compiled_sums
def blend(scale: float, known: Array, q: Array, root: Array, fresh: Array, out: Array) -> None:
    """out *= scale (known @ Q + root @ fresh (1 − Qᵀ Q)), over as many columns as ``out`` has."""
    count, m, n = out.shape
    seen, row, a, b = np.empty((1, m, m)), np.empty(n), np.zeros(m + 3), np.zeros(m + 3)
    for k in range(count):
        overlap(fresh[k : k + 1], q[k : k + 1], seen, np.False_)
        for i in range(m):
            for p in range(m):  # Row i is a Q + b fresh.
                along = known[k, i, p]
                for r in range(m):
                    along -= root[k, i, r] * seen[0, r, p]
                a[p], b[p] = scale * along, scale * root[k, i, p]
            for p in range(0, m, 4):  # Four rows of each in one pass, since the loads set the pace.
                r, s, t = min(p + 1, m - 1), min(p + 2, m - 1), min(p + 3, m - 1)
                a0, a1, a2, a3 = a[p], a[p + 1], a[p + 2], a[p + 3]
                b0, b1, b2, b3 = b[p], b[p + 1], b[p + 2], b[p + 3]
                for j in range(n):
                    total = row[j] if p else 0.0
                    total += a0 * q[k, p, j] + b0 * fresh[k, p, j]
                    total += a1 * q[k, r, j] + b1 * fresh[k, r, j]
                    total += a2 * q[k, s, j] + b2 * fresh[k, s, j]
                    total += a3 * q[k, t, j] + b3 * fresh[k, t, j]
                    if p + 4 < m:
                        row[j] = total
                    else:
                        out[k, i, j] *= total
