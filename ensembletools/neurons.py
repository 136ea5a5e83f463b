"""What a layer does before its weights: σ(N(z)), and the gradient's way back through that."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ._jit.normalisation import normalise_rows
from ._support.arguments import Array
from .activations import Activation
from .layer import Layer


class Firing(NamedTuple):
    """The ``signal`` that a layer's weights receive. Neurons are on the last axis."""

    signal: Array
    argument: Array  # N(z), or x in layer 1
    inverse_deviations: Array | None = None  # by which N multiplied
    may_have_underflowed: bool = False
    slopes: Array = np.empty(0)  # σ′(N(z)), if there is to be a way back

    def pull_back(self, gradient: Array) -> None:
        """Turn a gradient in the argument N(z) into one in z, in place."""
        if self.inverse_deviations is not None:
            along = np.vecdot(gradient, self.argument)[..., None] / gradient.shape[-1]
            gradient -= gradient.mean(axis=-1, keepdims=True) + along * self.argument
            gradient *= self.inverse_deviations

    def require_numbers(self, activation: Activation, layer: int) -> None:
        if np.isnan(self.signal).any():
            raise ValueError(
                f"activation {activation.name!r} returned NaN on the preactivations of layer "
                f"{layer - 1}; it must be defined for every real number"
            )


def fire(
    layer: Layer,
    activation: Activation,
    z: Array,
    room: Callable[[str, tuple[int, ...]], Array] = lambda name, shape: np.empty(shape),
    backward: bool = False,
) -> Firing:
    """σ(N(z)) for the preactivations ``z`` of the layer before, in arrays taken from ``room``."""
    argument, inverses, signal = z, None, room("signal", z.shape)
    if layer.normalise:
        argument, inverses = room("normalised", z.shape), np.empty((*z.shape[:-1], 1))
        rows = (-1, layer.fan_in)
        normalise_rows(z.reshape(rows), argument.reshape(rows), inverses.ravel())
    flat = argument.ravel(), signal.ravel()
    if not backward:
        return Firing(signal, argument, inverses, activation._fill(*flat))
    slopes = room("slopes", z.shape)
    return Firing(signal, argument, inverses, activation._fill(*flat, slopes.ravel()), slopes)
