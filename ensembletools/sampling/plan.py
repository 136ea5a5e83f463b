"""Choose how to draw each layer, from its shape alone and so alike on every processor."""

from collections.abc import Sequence
from typing import NamedTuple

from ..layer import Layer

METHODS = ("auto", "weights", "metric")

# Doubles per working array. In smaller blocks threads wait for the GIL between loops, and larger
# ones crowd each other out of the cache.
BLOCK = 2**18

# Work is counted in multiply-adds. The figures are rough, and every choice is exact.
_NORMAL = 12
_BLOCK_WORK = 10**7  # In one layer. Python costs little beside it, and more shares out worse.


class Plan(NamedTuple):
    by_metric: tuple[bool, ...]  # Or else from its weights, for each layer.
    block: int  # Networks computed together.
    work: int  # Per network.
    working_bytes: int  # Per worker.


def make_plan(layers: Sequence[Layer], m: int, method: str, backward: bool, alone: bool) -> Plan:
    """A thread that is ``alone`` shares the GIL with no other."""
    by_metric, work = [], 0
    for k, layer in enumerate(layers):
        n, width = layer.fan_in, layer.width
        weights = (n + 1) * width * (_NORMAL + m)
        root = 2 * m * m * (n + 64) if k else 0  # All networks share the first.
        metric = m * width * (_NORMAL + m) + root
        # With more inputs than incoming neurons, those neurons are the metric's thinnest root.
        is_possible = m <= n
        if layer.weights == "orthogonal":
            weights += 8 * n * width * min(n, width)
            metric += 4 * m * m * max(n, width)
            is_possible &= not backward or 2 * m <= max(n, width)  # The gradients need m more.
        by_metric.append(is_possible and {"auto": metric < weights}.get(method, method == "metric"))
        work += (metric if by_metric[-1] else weights) + _NORMAL * m * width
    # The output goes straight to the result, and a wide one should not shorten every other layer.
    hidden, output = m * max((layer.width for layer in layers[:-1]), default=1), m * width
    # The way back needs three arrays of every layer of a block, and its share of Θ.
    kept = m * sum(3 * (layer.width + 1) + m for layer in layers) if backward else 0
    # They stay nearer the cache in smaller blocks, which a lone thread can best afford.
    crowding = (8 if alone else 2) if backward else 1
    fitting = BLOCK // max(crowding * hidden, output // 8, kept // 16)
    block = max(min(fitting, len(layers) * _BLOCK_WORK // work), 1)
    whole = [  # One neuron's weights are held at once, or all of them if they are orthogonal.
        (layer.fan_in + 1) * (4 * layer.width if layer.weights == "orthogonal" else 1)
        for layer, is_by_metric in zip(layers, by_metric, strict=True)
        if not is_by_metric
    ]
    doubles = 5 * BLOCK + max(whole, default=0) + 6 * m * layers[0].fan_in
    doubles += block * (10 * hidden + 4 * output + 2 * kept)
    return Plan(tuple(by_metric), block, work, 8 * doubles)
