"""One network, with its parameters written out."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from ._support.arguments import Array, Mask, as_inputs, as_real_array, distinct_rows
from ._support.memory import require_memory
from ._support.range import require_in_range
from .activations import Activation, ActivationLike, as_activation
from .layer import Layer, make_layers
from .mirrors import Mirrors
from .neurons import Firing, fire

__all__ = ["Network"]


def step(
    layer: Layer, activation: Activation | None, w: Array, b: Array, z: Array
) -> tuple[Array, Firing]:
    """skip · z + b + W σ(N(z)) for ``z`` (m, fan-in). Layer 1 has no ``activation``."""
    firing = fire(layer, activation, z) if activation else Firing(z, z)
    following = firing.signal.dot(w.T)
    following += b
    if layer.skip:
        following += layer.skip * z
    return following, firing


def step_back(
    layer: Layer, activation: Activation, w: Array, firing: Firing, gradient: Array
) -> Array:
    """From a gradient in the result of `step` to the gradient in its ``z``."""
    earlier = gradient.dot(w)
    earlier *= activation.derivative(firing.argument)
    firing.pull_back(earlier)
    if layer.skip:
        earlier += layer.skip * gradient
    return earlier


class Network:
    """A multilayer perceptron: z¹ = b¹ + W¹x, then z^(ℓ+1) = b^(ℓ+1) + W^(ℓ+1) σ(z^(ℓ)).

    Parameters
    ----------
    weights
        One matrix per layer, each ``(n_ℓ, n_(ℓ-1))``. They are copied.
    biases
        One vector per layer, each ``(n_ℓ,)``. They are copied.
    activation
        A name, an `Activation` or an elementwise function. The output layer does not apply it.
    skip, normalise
        As for `Ensemble`: z^(ℓ+1) = skip · z^(ℓ) + b + W σ(N(z^(ℓ))). Orthogonal weights need no
        option here, since they are the matrices themselves.

    Attributes
    ----------
    weights, biases : tuple of ndarray
        The network's own arrays, whose entries may be changed in place.

    Examples
    --------
    >>> modulus = et.Network([[[1], [-1]], [[1, 1]]], [[0, 0], [0]], "relu")
    >>> modulus([-2, 3])
    array([[2.],
           [3.]])
    """

    def __init__(
        self,
        weights: Iterable[ArrayLike],
        biases: Iterable[ArrayLike],
        activation: ActivationLike,
        *,
        skip: ArrayLike = 0.0,
        normalise: bool = False,
    ) -> None:
        self.weights = _copies(weights, "weights")
        self.biases = _copies(biases, "biases")
        self.activation = as_activation(activation)
        if not self.weights or len(self.weights) != len(self.biases):
            raise ValueError(
                "weights and biases need one entry each per layer, and at least one layer; "
                f"got {len(self.weights)} and {len(self.biases)}"
            )
        for k, (w, b) in enumerate(zip(self.weights, self.biases, strict=True)):
            fan_in = len(self.weights[k - 1]) if k else "n_0"
            if w.ndim != 2 or w.size == 0 or (k and w.shape[1] != fan_in):
                raise ValueError(
                    f"weights[{k}] must have shape (n_{k + 1}, {fan_in}); got {w.shape}"
                )
            if b.shape != w.shape[:1]:
                raise ValueError(f"biases[{k}] must have shape {w.shape[:1]}; got {b.shape}")
        layers = make_layers(self.widths, 1.0, 0.0, skip, normalise, "gaussian")
        self.skip, self.normalise = tuple(layer.skip for layer in layers), bool(normalise)

    @property
    def widths(self) -> tuple[int, ...]:
        """``(n_0, ..., n_L)``."""
        return (self.weights[0].shape[1], *(len(w) for w in self.weights))

    @property
    def _layers(self) -> list[Layer]:
        """One network has no variances: here they say only which parameters are all 0."""
        return [
            Layer(w.shape[1], len(w), 1.0, float(b.any()), self.skip[k], self.normalise and k > 0)
            for k, (w, b) in enumerate(zip(self.weights, self.biases, strict=True))
        ]

    def _with(self, weights: Iterable[Array], biases: Iterable[Array]) -> Network:
        """The same kind of network with other parameters."""
        return Network(weights, biases, self.activation, skip=self.skip, normalise=self.normalise)

    def __call__(self, x: ArrayLike) -> Array:
        """The output ``(inputs, n_L)`` on ``x`` ``(inputs, n_0)``."""
        return next(self._forward(x, first=len(self.weights)))

    def preactivations(self, x: ArrayLike) -> list[Array]:
        """Every layer's ``(inputs, n_ℓ)`` preactivations, starting with layer 1."""
        return list(self._forward(x, first=1))

    def _forward(self, x: ArrayLike, first: int) -> Iterator[Array]:
        widths, layers, activation = self.widths, self._layers, as_activation(self.activation)
        z, index = distinct_rows(as_inputs(x, widths[0]))
        require_memory(
            8 * len(index) * (3 * max(widths) + sum(widths[first:])),
            f"a network of width {max(widths):,} on {len(index):,} inputs",
            "pass x in parts",
        )
        mirrors = Mirrors(z, activation, layers)
        for k, (layer, w, b) in enumerate(zip(layers, self.weights, self.biases, strict=True)):
            with np.errstate(all="ignore"):
                z, firing = step(layer, activation if k else None, w, b, z)
            sizes = np.maximum(z.max(axis=1), -z.min(axis=1))
            if np.isnan(sizes).any():
                firing.require_numbers(activation, k + 1)
            require_in_range(sizes, "signal", k + 1, partial(_has_underflowed, firing, w, b))
            mirrors.restore(k, z)
            if k + 1 >= first:
                yield z if len(z) == len(index) else z[index]

    def __repr__(self) -> str:
        options = f", skip={list(self.skip)}" * any(self.skip) + ", normalise=True" * self.normalise
        return f"Network(widths={list(self.widths)}, activation={self.activation.name!r}{options})"


def _has_underflowed(firing: Firing, w: Array, b: Array) -> Mask:
    """A row of zeros is real if its terms cancelled, or if each has a factor of exactly 0."""
    live = (firing.argument if firing.may_have_underflowed else firing.signal) != 0
    terms = np.abs(firing.signal) @ np.abs(w.T) + np.abs(b)
    return live @ w.any(axis=0) & ~terms.any(axis=1)


def _copies(arrays: Iterable[ArrayLike], name: str) -> tuple[Array, ...]:
    if not np.iterable(arrays):
        raise TypeError(f"{name} must be a list with one array per layer; got {arrays!r}")
    return tuple(as_real_array(a, f"{name}[{k}]").copy() for k, a in enumerate(arrays))
