"""What it takes to write a loop in LLVM's vectors and call it from a kernel.

Such a loop sees a matrix as a corner: the address of one entry, and the distance between rows.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic

from .options import inline

# On every processor, so that all workers lay their arrays out alike. Where registers are shorter,
# LLVM splits each vector.
LANES = 8

CORNER = types.Tuple([types.CPointer(types.float64), types.intp])
INDEX = ir.IntType(64)
VECTOR = ir.VectorType(ir.DoubleType(), LANES)
_ALIGNMENT = ir.IntType(32)(8)

Value = Any  # Of LLVM's, or for an index also a Python int.


def has_avx512() -> bool:
    """Whether Numba compiles for 32 registers of whole vectors, which mask lanes for free."""
    _, _, features = cpu_target.target_context.codegen().magic_tuple()
    return "+avx512f" in features


@intrinsic
def _corner(_: Any, array: Any, place: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Value:
        parts = context.make_array(array)(context, builder, arguments[0])
        indices = cgutils.unpack_tuple(builder, arguments[1])
        start = cgutils.get_item_pointer(context, builder, array, parts, indices)
        stride = builder.extract_value(parts.shape, array.ndim - 1)
        return context.make_tuple(builder, CORNER, [start, stride])

    return CORNER(array, types.UniTuple(types.intp, array.ndim)), emit


# corner(array, indices), for a C-ordered array. It does not keep the array alive, so use it on a
# kernel's arguments only.
corner: Any = _corner


@inline
def every_row(place: Any) -> Any:
    """The matrix that repeats the first row of this corner."""
    return place[0], np.intp(0)


class Matrix:
    """A corner, as the loops read and write it."""

    def __init__(self, builder: Any, pair: Value) -> None:
        self._builder = builder
        self._start, self._stride = cgutils.unpack_tuple(builder, pair)

    def entry(self, row: Value, column: Value) -> Value:
        return self._builder.load(self._address(row, column))

    def load(self, row: Value, column: Value, mask: Value = None) -> Value:
        """A vector, with zeros outside the ``mask``, where no memory is touched."""
        builder = self._builder
        place = builder.bitcast(self._address(row, column), VECTOR.as_pointer())
        vector = cgutils.alloca_once(builder, VECTOR)
        for whole in self._cases(mask):
            if whole:
                builder.store(builder.load(place, align=8), vector)
            else:
                part = self._masked("load", VECTOR, place, _ALIGNMENT, mask, VECTOR(None))
                builder.store(part, vector)
        return builder.load(vector)

    def store(self, vector: Value, row: Value, column: Value, mask: Value = None) -> None:
        place = self._builder.bitcast(self._address(row, column), VECTOR.as_pointer())
        for whole in self._cases(mask):
            if whole:
                self._builder.store(vector, place, align=8)
            else:
                self._masked("store", ir.VoidType(), vector, place, _ALIGNMENT, mask)

    def _cases(self, mask: Value) -> Iterator[bool]:
        """Whether the vector is whole. Where masks are slow, that takes a branch for each case."""
        if mask is None or has_avx512():
            yield mask is None
            return
        with self._builder.if_else(self._builder.extract_element(mask, INDEX(LANES - 1))) as both:
            for whole, branch in zip((True, False), both, strict=True):
                with branch:
                    yield whole

    def _address(self, row: Value, column: Value) -> Value:
        builder = self._builder
        row, column = (INDEX(i) if isinstance(i, int) else i for i in (row, column))
        return builder.gep(builder.gep(self._start, [builder.mul(row, self._stride)]), [column])

    def _masked(self, name: str, result: Any, *arguments: Value) -> Value:
        signature = ir.FunctionType(result, [argument.type for argument in arguments])
        symbol = f"llvm.masked.{name}.v{LANES}f64.p0"
        function = cgutils.get_or_insert_function(self._builder.module, signature, symbol)
        return self._builder.call(function, arguments)


def vector_loop(result: Any, *kinds: Any) -> Callable[[Callable[..., Value]], Any]:
    """Make ``emit(builder, *arguments)`` a function of kernels. Corners arrive as matrices."""

    def decorate(emit: Callable[..., Value]) -> Any:
        def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Value:
            pairs = zip(kinds, cgutils.unpack_tuple(builder, arguments[0]), strict=True)
            return emit(builder, *(Matrix(builder, v) if k == CORNER else v for k, v in pairs))

        def typer(_: Any, *arguments: Any) -> Any:
            return result(types.StarArgTuple.from_types(kinds)), lower

        return intrinsic(typer)

    return decorate


def shuffle(builder: Any, first: Value, second: Value, lanes: Iterable[int]) -> Value:
    return builder.shuffle_vector(first, second, ir.VectorType(ir.IntType(32), LANES)(list(lanes)))


def repeat(builder: Any, scalar: Value) -> Value:
    blank = ir.VectorType(scalar.type, LANES)(ir.Undefined)
    return shuffle(builder, builder.insert_element(blank, scalar, INDEX(0)), blank, [0] * LANES)


def before(builder: Any, start: Value, stop: Value) -> Value:
    """The mask of those lanes, numbered from ``start``, that come before ``stop``."""
    lanes = ir.VectorType(INDEX, LANES)(list(range(LANES)))
    return builder.icmp_signed("<", lanes, repeat(builder, builder.sub(stop, start)))


def steps(builder: Any, start: Value, stop: Value, step: int) -> Any:
    """``with steps(...) as (i, _)`` is ``for i in range(start, stop, step)``."""
    return cgutils.for_range_slice(builder, start, stop, INDEX(step))
