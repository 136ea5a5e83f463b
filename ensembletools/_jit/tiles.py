"""Matrix products on strips of at most ``STRIP`` columns, with their sums held in registers.

On a narrow layer BLAS spends longer arranging a product than multiplying, and Numba vectorises
only one sum at a time. Each entry here is one sum in the order of its terms, wherever it stands.
"""

from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils

from .instructions import emit_multiply_add
from .vectors import (
    CORNER,
    INDEX,
    LANES,
    Matrix,
    Value,
    before,
    has_avx512,
    repeat,
    shuffle,
    steps,
    vector_loop,
)

STRIP = 3 * LANES
ZEROS = np.zeros(STRIP)

_COLUMNS = [INDEX(j) for j in range(0, STRIP, LANES)]
_ZERO = INDEX(0)


def strip_shape(terms: int) -> tuple[int, int]:
    """Room for so many terms, a bias, and the rows that `transpose` writes beyond them."""
    return terms + LANES, STRIP


def whole_strips(length: int) -> int:
    return -(-length // STRIP) * STRIP


@vector_loop(types.void, *[CORNER] * 4, *[types.intp] * 3, types.boolean)
def multiply(
    builder: Any,
    start: Matrix,
    left: Matrix,
    right: Matrix,
    out: Matrix,
    m: Value,
    terms: Value,
    count: Value,
    triangular: Value,
) -> None:
    """out = start + left @ right, for ``left`` (m, terms) and ``right`` (terms, count).

    ``start`` and ``right`` are read in whole vectors, so their rows must be padded. A
    ``triangular`` left factor has zeros above its diagonal, most of which are skipped.
    """

    def tile(rows: list[Value], columns: list[Value], length: Value, mask: Value) -> None:
        sums = [
            [cgutils.alloca_once_value(builder, start.load(i, j)) for j in columns] for i in rows
        ]
        with steps(builder, _ZERO, length, 1) as (k, _):
            vectors = [right.load(k, j) for j in columns]
            for i, row in zip(rows, sums, strict=True):
                factor = repeat(builder, left.entry(i, k))
                for vector, total in zip(vectors, row, strict=True):
                    value = emit_multiply_add(builder, factor, vector, builder.load(total))
                    builder.store(value, total)
        for i, row in zip(rows, sums, strict=True):
            for j, total in zip(columns, row, strict=True):
                out.store(builder.load(total), i, j, mask if j is columns[-1] else None)

    def sweep(columns: list[Value], heights: tuple[int, ...]) -> None:
        done, mask = _ZERO, before(builder, columns[-1], count)
        for height in heights:
            reach = builder.sub(m, builder.urem(builder.sub(m, done), INDEX(height)))
            with steps(builder, done, reach, height) as (top, _):
                *rows, bottom = (builder.add(top, INDEX(i)) for i in range(height + 1))
                tile(rows, columns, builder.select(triangular, bottom, terms), mask)
            done = reach

    # The largest tile takes three quarters of the registers.
    if not has_avx512():
        with steps(builder, _ZERO, count, LANES) as (column, _):
            sweep([column], (6, 4, 2, 1))
    else:
        last = builder.and_(builder.sub(count, INDEX(1)), INDEX(-LANES))
        for used, column in enumerate(_COLUMNS, start=1):
            with builder.if_then(builder.icmp_signed("==", last, column)):
                sweep(_COLUMNS[:used], (8, 4, 2, 1))


@vector_loop(types.void, CORNER, CORNER, types.intp, types.intp)
def copy(builder: Any, source: Matrix, strip: Matrix, terms: Value, count: Value) -> None:
    """strip = source (terms, count), padded with zeros."""
    with steps(builder, _ZERO, terms, 1) as (k, _):
        for j in _COLUMNS:
            strip.store(source.load(k, j, before(builder, j, count)), k, j)


@vector_loop(types.void, CORNER, CORNER, types.intp, types.intp, types.float64, types.float64)
def transpose(
    builder: Any,
    source: Matrix,
    strip: Matrix,
    terms: Value,
    count: Value,
    scale: Value,
    last_scale: Value,
) -> None:
    """strip = scale * sourceᵀ, for ``source`` (count, terms), with its own scale for the last term.

    The strip is written in whole vectors both ways.
    """
    scales = repeat(builder, scale), repeat(builder, last_scale)
    last = builder.sub(count, INDEX(1))
    half = LANES // 2
    zips = [[first + k // 2 + k % 2 * LANES for k in range(LANES)] for first in (0, half)]
    with steps(builder, _ZERO, count, LANES) as (top, _):
        rows = [builder.add(top, INDEX(i)) for i in range(LANES)]
        rows = [builder.select(builder.icmp_signed("<", i, last), i, last) for i in rows]
        with steps(builder, _ZERO, terms, LANES) as (k, _):
            mask = before(builder, k, terms)
            factor = builder.select(before(builder, k, builder.sub(terms, INDEX(1))), *scales)
            block = [builder.fmul(source.load(i, k, mask), factor) for i in rows]
            for _round in range(half.bit_length()):  # So many perfect shuffles transpose a square.
                pairs = zip(block[:half], block[half:], strict=True)
                block = [shuffle(builder, *pair, lanes) for pair in pairs for lanes in zips]
            for i, vector in enumerate(block):
                strip.store(vector, builder.add(k, INDEX(i)), top)
