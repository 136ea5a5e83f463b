"""Call SciPy's BLAS and LAPACK from a kernel, without the GIL and without copies."""

from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import get_cython_function_address, intrinsic

# The letters that these routines take as options, as numbers.
TRANSPOSE, UPPER = b"TU"


def _routine(library: str, name: str) -> Any:
    """``routine(tuple_of_arguments)``: arrays pass their data, and scalars a pointer to a copy."""
    # A named symbol, unlike an address, leaves the calling kernel cacheable.
    symbol = f"ensembletools_{name}"
    binding.add_symbol(symbol, get_cython_function_address(f"scipy.linalg.cython_{library}", name))

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointers = []
        for k, kind in enumerate(signature.args[0]):
            value = builder.extract_value(arguments[0], k)
            if isinstance(kind, types.Array):
                pointer = context.make_array(kind)(context, builder, value).data
            else:
                target = types.intc if isinstance(kind, types.Integer) else types.float64
                value = context.cast(builder, value, kind, target)
                pointer = cgutils.alloca_once_value(builder, value)
            pointers.append(builder.bitcast(pointer, cgutils.voidptr_t))
        prototype = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t] * len(pointers))
        builder.call(cgutils.get_or_insert_function(builder.module, prototype, symbol), pointers)

    return intrinsic(lambda _, arguments: (types.void(arguments), emit))


# To these routines, which count by columns, each of our matrices is its transpose.
dsyrk, dpotrf = _routine("blas", "dsyrk"), _routine("lapack", "dpotrf")
