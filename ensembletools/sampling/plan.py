"""Choose how to compute each layer, from the widths and the number of inputs alone."""

from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from .._jit.tiles import STRIP, whole_strips
from .._jit.vectors import LANES

METHODS = ("auto", "weights", "metric")

# Doubles per working array. In smaller blocks threads wait for the GIL between kernels, and larger
# ones crowd each other out of the shared cache.
_BLOCK = 2**18
# A block's time in one layer. Python costs little beside it, and longer blocks share out worse.
_LAYER_NANOSECONDS = 4e5

FEW_INPUTS = 4  # Their metric would not fill a tile.

# A layer comes from its metric, or from its weights by one of two kernels.
METRIC, TILES, DOTS = range(3)


class Step(NamedTuple):
    kind: int
    networks: int  # Whose normals are held at once,
    neurons: int  # and for how many neurons each. With several networks that is all of them.
    nanoseconds: float


class Plan(NamedTuple):
    steps: tuple[Step, ...]
    block: int  # Networks computed together.
    nanoseconds: float  # Per network: a rough figure, for sharing out work.
    working_bytes: int  # Per worker.
    shared_bytes: int  # For copies of the inputs, and for their root.


def root_group(m: int) -> int:
    """How many directions Gram–Schmidt takes out at once."""
    return m if m <= 40 else min(LANES * (1 + m // 128), STRIP)


def tries_cholesky(m: int, n: int) -> bool:
    return 64 < m <= n + 1


# The times below are in nanoseconds, fitted to the kernels on one processor. Only their ratios
# choose a path, and every path is exact.
_NORMAL = 0.52
_USUAL_SIZE = 1000  # Networks, which share the root of the first layer.


def _pieces(length: int, size: int) -> int:
    return -(-length // size)


def _weights_step(m: int, n: int, width: int) -> Step:
    strips, vectors = _pieces(width, STRIP), _pieces(width, LANES)
    dots = 0.6 + width * (0.46 + 0.018 * n + m * (0.4 + 0.054 * n + 0.13 * (n % 4) + 0.4 * (n > 3)))
    tiles = 2 + strips * (9 + 0.5 * n)
    tiles += vectors * (0.85 * LANES * _pieces(n + 1, LANES) + m * (0.45 + 0.121 * n))
    time = _NORMAL * width * (n + 1) + min(dots, tiles)
    # So many neurons fit a working array, and are done soon enough to notice Ctrl-C.
    kind, grain = (DOTS, 1) if dots < tiles else (TILES, STRIP)
    neurons = grain * max(min(_BLOCK, 2**32 // m) // (n + 1) // grain, 1)
    return Step(kind, max(neurons // width, 1), min(neurons, width), time)


def _metric_step(m: int, width: int, root: float) -> Step:
    strips, vectors = _pieces(width, STRIP), _pieces(width, LANES)
    colour = 4.5 + strips * (2 + 1.7 * m) + vectors * m * (0.75 + 0.061 * m)
    time = _NORMAL * m * width + (colour if m > 1 else 1 + 0.14 * width) + root
    return Step(METRIC, max(_BLOCK // (m * width), 1), width, time)


def _root_time(m: int, n: int, n_0: int) -> float:
    length = whole_strips(n + 1)
    if root_group(m) == m:
        return m * (4.1 + 0.045 * n + m * (1.3 + 0.033 * length))
    crowded = m > 32 * n_0  # So many inputs in so few dimensions lie too close for Cholesky.
    if tries_cholesky(m, n) and not crowded:
        return m * (1.2 * length + m * (1.6 + 0.007 * (length + m)))
    return m * (0.86 * length + m * (1.2 + 0.0162 * length))


@lru_cache(maxsize=256)
def make_plan(widths: tuple[int, ...], m: int, method: str) -> Plan:
    steps = []
    for k, (n, width) in enumerate(pairwise(widths)):
        step = _weights_step(m, n, width)
        # With more inputs than incoming neurons, those neurons are the metric's thinnest root.
        if method != "weights" and m <= n:
            root = _root_time(m, n, widths[0]) / (1 if k else _USUAL_SIZE)
            other = _metric_step(m, width, root)
            if method == "metric" or other.nanoseconds < step.nanoseconds:
                step = other
        steps.append(step)
    time = sum(step.nanoseconds for step in steps) + 0.5 * m * sum(widths[1:])
    # The output goes straight to the result, and a wide one should not shorten every other layer.
    held = m * max(widths[1:-1], default=1)
    fitting = _BLOCK // max(held, m * widths[-1] // 8)
    block = max(min(fitting, int(len(steps) * _LAYER_NANOSECONDS / time)), 1)
    # A strip and the weights that go into it; `measure` takes a strip for a metric too.
    kinds = (TILES, DOTS) if m > FEW_INPUTS else (TILES,)
    tiled = [n for n, step in zip(widths, steps, strict=False) if step.kind in kinds]
    own = _BLOCK + 2 * STRIP * max(tiled, default=0) + block * (5 * held + 2 * m * widths[-1])
    shared = widths[0] * m * (3 if steps[0].kind == METRIC else 2)
    return Plan(tuple(steps), block, time, 8 * own, 8 * shared)
