"""Passes along a row that end in a dot product.

Rows are padded with zeros to whole strips, so that short ones need no scalar remainder.
"""

from collections.abc import Callable
from functools import reduce
from typing import Any

from numba import types
from numba.core import cgutils

from .instructions import emit_multiply_add
from .tiles import STRIP
from .vectors import (
    CORNER,
    INDEX,
    LANES,
    VECTOR,
    Matrix,
    Value,
    before,
    repeat,
    shuffle,
    steps,
    vector_loop,
)


class _Sum:
    """Products of the two vectors ``factors(j)``, added up in several chains that overlap."""

    def __init__(self, builder: Any) -> None:
        self._builder = builder
        self._chains = [
            cgutils.alloca_once_value(builder, VECTOR(None)) for _ in range(STRIP // LANES)
        ]

    def add(self, start: Value, stop: Value, step: int, factors: Callable[[Value], Any]) -> "_Sum":
        builder = self._builder
        with steps(builder, start, stop, step) as (first, _):
            for j, chain in zip(range(0, step, LANES), self._chains, strict=False):
                a, b = factors(builder.add(first, INDEX(j)))
                builder.store(emit_multiply_add(builder, a, b, builder.load(chain)), chain)
        return self

    def total(self) -> Value:
        builder = self._builder
        vector = reduce(builder.fadd, map(builder.load, self._chains))
        for halvings in range(1, LANES.bit_length()):
            partners = (lane ^ (LANES >> halvings) for lane in range(LANES))
            vector = builder.fadd(vector, shuffle(builder, vector, vector, partners))
        return builder.extract_element(vector, INDEX(0))


@vector_loop(types.float64, CORNER, CORNER, types.intp)
def dot(builder: Any, row: Matrix, other: Matrix, length: Value) -> Value:
    def factors(j: Value) -> tuple[Value, Value]:
        return row.load(0, j), other.load(0, j)

    return _Sum(builder).add(INDEX(0), length, STRIP, factors).total()


@vector_loop(types.float64, CORNER, types.float64, CORNER, CORNER, types.intp)
def add_and_dot(
    builder: Any, row: Matrix, share: Value, direction: Matrix, other: Matrix, length: Value
) -> Value:
    """row += share * direction, then row · other."""
    share = repeat(builder, share)

    def factors(j: Value) -> tuple[Value, Value]:
        value = emit_multiply_add(builder, share, direction.load(0, j), row.load(0, j))
        row.store(value, 0, j)
        return value, other.load(0, j)

    return _Sum(builder).add(INDEX(0), length, STRIP, factors).total()


@vector_loop(types.float64, CORNER, CORNER, types.intp, types.float64, types.float64)
def extend_and_square(
    builder: Any, source: Matrix, row: Matrix, n: Value, scale: Value, extra: Value
) -> Value:
    """row = (scale * source[:n], extra), then row · row. ``source`` needs no padding."""
    scale, extra, stop = repeat(builder, scale), repeat(builder, extra), builder.add(n, INDEX(1))

    def stored(value: Value, j: Value) -> tuple[Value, Value]:
        row.store(value, 0, j)
        return value, value

    def inside(j: Value) -> tuple[Value, Value]:
        return stored(builder.fmul(scale, source.load(0, j)), j)

    def at_the_end(j: Value) -> tuple[Value, Value]:
        mask = before(builder, j, n)
        beyond = builder.select(before(builder, j, stop), extra, VECTOR(None))
        return stored(builder.select(mask, builder.fmul(scale, source.load(0, j, mask)), beyond), j)

    whole = builder.sub(n, builder.urem(n, INDEX(STRIP)))
    total = _Sum(builder).add(INDEX(0), whole, STRIP, inside)
    return total.add(whole, stop, LANES, at_the_end).total()
