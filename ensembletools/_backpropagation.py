"""A network's mean squared error and its gradient, as functions of one flat vector."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from ._arguments import Array
from ._ties import Labels, Ties
from .activations import Activation
from .network import Network

# Examples go through in blocks, so that memory does not grow with their number. A block
# is about this many numbers in the widest layer, which stay in cache.
_BLOCK_NUMBERS = 2**14
_FEWEST_EXAMPLES = 256  # fewer would starve the matrix products of a wide network


class Objective:
    """The loss and its gradient as functions of the free parameters."""

    def __init__(self, network: Network, ties: Labels, bias_ties: Labels) -> None:
        layers = zip(network.weights, network.biases, strict=True)
        self._activation = network.activation
        self._model = Backpropagation([*map(np.column_stack, layers)], self._activation)
        self._ties = None
        self.start = self._model.parameters
        # Moving each layer in units of 1/√fan-in evens out the curvature for L-BFGS.
        sizes = [layer.size for layer in self._model.layers]
        self.scales = np.repeat(np.add(network.widths[:-1], 1) ** -0.5, sizes)
        if ties is not None or bias_ties is not None:
            self._ties = Ties(network.weights, ties, bias_ties)
            self.start, self.scales = self._ties.free(self.start), self._ties.free(self.scales)

    def __call__(self, free: Array, x: Array, y: Array, rate: float = 1.0) -> tuple[float, Array]:
        """Return the loss, and `rate` times its gradient, which the next call may overwrite."""
        self._load(free)
        loss, gradient = self._model(x, y, rate), self._model.gradient
        return loss, self._ties.collect(gradient) if self._ties else gradient

    def loss(self, free: Array, x: Array, y: Array) -> float:
        self._load(free)
        return self._model.loss(x, y)

    def network(self, free: Array) -> Network:
        self._load(free)
        weights = [layer[:, :-1] for layer in self._model.layers]
        biases = [layer[:, -1] for layer in self._model.layers]
        return Network(weights, biases, self._activation)

    def _load(self, free: Array) -> None:
        if self._ties:
            self._ties.expand(free, self._model.parameters)
        elif free is not self._model.parameters:  # SGD updates them in place
            self._model.parameters[:] = free


class Backpropagation:
    """Evaluates the loss at `parameters`, and leaves a multiple of its derivatives in `gradient`.

    Both vectors hold each layer as the matrix [W | b], and every layer's input has a
    last row of ones, so one matrix product serves weights and biases alike.
    """

    def __init__(self, layers: Sequence[Array], activation: Activation) -> None:
        self.parameters = np.concatenate([layer.ravel() for layer in layers])
        self.gradient = np.empty_like(self.parameters)
        self.layers = _views(self.parameters, layers)
        self._gradients = _views(self.gradient, layers)
        self._activation = activation
        widest = max(max(layer.shape) for layer in layers)
        self._block = max(_FEWEST_EXAMPLES, _BLOCK_NUMBERS // widest)
        self._workspaces: dict[int, tuple[list[Array], list[Array]]] = {}

    def __call__(self, x: Array, y: Array, rate: float) -> float:
        """Return the loss on inputs `x` (m, n_0) with targets `y` (m, n_L)."""
        block = self._block
        loss = self._sweep(x[:block], y[:block], y.size, rate)
        for start in range(block, len(x), block):
            so_far, rows = self.gradient.copy(), slice(start, start + block)
            loss += self._sweep(x[rows], y[rows], y.size, rate)
            self.gradient += so_far
        return loss

    def loss(self, x: Array, y: Array) -> float:
        """Return the loss alone, at a third of the cost."""
        blocks = [slice(start, start + self._block) for start in range(0, len(x), self._block)]
        errors = (self._forward(x[rows], y[rows]) for rows in blocks)
        return sum(float(np.vdot(error, error)) / y.size for error in errors)

    def _forward(self, x: Array, y: Array) -> Array:
        """Fill the workspace for one block, and return its outputs less their targets."""
        inputs, z = self._workspace(len(x))
        inputs[0][:-1] = x.T
        for i, layer in enumerate(self.layers[:-1]):
            layer.dot(inputs[i], z[i])
            self._activation._fill(z[i].ravel(), inputs[i + 1][:-1].ravel())
        self.layers[-1].dot(inputs[-1], z[-1])
        z[-1] -= y.T
        return z[-1]

    def _sweep(self, x: Array, y: Array, terms: int, rate: float) -> float:
        """Go forward and back through one block, which is part of a mean of `terms`."""
        error = self._forward(x, y)
        loss = float(np.vdot(error, error)) / terms
        error *= 2 * rate / terms
        inputs, z = self._workspace(len(x))
        for i in range(len(z) - 1, 0, -1):
            error.dot(inputs[i].T, self._gradients[i])
            error = self.layers[i].T.dot(error)[:-1]
            error *= self._activation.derivative(z[i - 1])
        error.dot(inputs[0].T, self._gradients[0])
        return loss

    def _workspace(self, examples: int) -> tuple[list[Array], list[Array]]:
        if examples not in self._workspaces:
            self._workspaces[examples] = (
                [np.ones((layer.shape[1], examples)) for layer in self.layers],
                [np.empty((layer.shape[0], examples)) for layer in self.layers],
            )
        return self._workspaces[examples]


def _views(flat: Array, like: Sequence[Array]) -> list[Array]:
    ends = pairwise(np.cumsum([0, *(layer.size for layer in like)]))
    return [flat[a:b].reshape(m.shape) for (a, b), m in zip(ends, like, strict=True)]
