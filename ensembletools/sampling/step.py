"""The sampler's one step: z′ = skip · z + b + W σ(N(z)) for a block of networks, and its way back.

Write the branch b + W σ as A U, where A = [√(C_W / n) σ, √C_b] has a row for each input and U holds
the standard normals. With A = R Q for orthonormal rows Q, it is R V, and V = Q U is only m rows of
standard normals. For orthogonal weights the bias is left out of A, and V is m orthonormal rows.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .._jit.products import blend, scale_and_shift
from .._support.arguments import Array
from .._support.streams import Streams
from .._support.threads import stop_if_asked
from ..layer import Layer
from ..neurons import Firing
from ..orthogonal import orthogonal_weights
from .metric import Metric
from .plan import BLOCK
from .products import combine, overlap
from .scratch import Room, Scratch

_FORWARD, _BIASES, _BACKWARD = range(3)  # The streams of one layer.


class Block(NamedTuple):
    """Networks that are computed together, with their normals and their working memory."""

    first: int
    size: int
    streams: Streams
    scratch: Scratch


@dataclass
class Step:
    """Layer k + 1 of a block of networks, given the ``previous`` preactivations.

    Later steps overwrite its arrays, except those that it needs to be gone through ``backward``.
    """

    k: int
    layer: Layer
    block: Block
    previous: Array
    firing: Firing
    room: Room
    by_metric: bool
    backward: bool
    root: Array | None = None

    @property
    def metric(self) -> Metric:
        """The covariance of each neuron over the inputs, given the layer before."""
        return Metric.of(self.layer, self.firing.signal)

    def draw(self, z: Array) -> None:
        """Fill ``z`` (networks, m, width) with the preactivations."""
        layer = self.layer
        if self.by_metric:
            self._branch_from_metric(z)
        else:
            self._branch_from_weights(z)
        if layer.skip:
            z += self.previous if layer.skip == 1 else layer.skip * self.previous

    def pull_back(self, gradient: Array) -> tuple[Array, Array]:
        """From a ``gradient`` in z′ to that in z, which is written over the slopes.

        Also returns rows with the overlaps of ``gradient``: its root, if that was needed anyway.
        """
        out = self.firing.slopes
        way = self._pull_back_without_weights if self.by_metric else self._pull_back_by_weights
        rows = way(gradient, out)
        self.firing.pull_back(out)
        if self.layer.skip:
            out += self.layer.skip * gradient
        return out, rows

    def factor(self) -> Array:
        """R, for a layer that is drawn by its metric."""
        if self.root is None and self.backward:
            self.root, self._directions = branch_metric(self.layer, self.firing).factors(self.room)
        elif self.root is None:
            self.root = branch_metric(self.layer, self.firing).root(self.room)
        return self.root

    def _branch_from_weights(self, z: Array) -> None:
        signal, biases = self.firing.signal, self.block.scratch.take("biases", z[:, 0].shape)
        for networks, neurons, normals in self._parameters():
            overlap(signal[networks] if self.k else signal, normals, z[networks, :, neurons])
            np.multiply(normals[..., -1], self.metric.bias, out=biases[networks, neurons])
        scale_and_shift(z, self.layer.weight_deviation, biases)

    def _parameters(self) -> Iterator[tuple[slice, slice, Array]]:
        """U in parts (networks, neurons, n + 1): each neuron's weights, and then its bias."""
        (first, size, streams, scratch), layer = self.block, self.layer
        length, width = layer.fan_in + 1, layer.width
        neurons = max(BLOCK // length, width if layer.weights == "orthogonal" else 1)
        networks = max(neurons // width, 1)
        for i in range(0, size, networks):
            for j in range(0, width, neurons):
                stop_if_asked()
                shape = min(networks, size - i), min(neurons, width - j), length
                start = ((first + i) * width + j) * length
                normals = streams.read(self.k, start, shape, scratch.take)
                if layer.weights == "orthogonal":
                    normals[..., :-1] = orthogonal_weights(normals[..., :-1])
                yield slice(i, i + networks), slice(j, j + neurons), normals

    def _branch_from_metric(self, z: Array) -> None:
        layer, root, (_, m, width) = self.layer, self.factor(), z.shape
        if layer.weights == "gaussian":
            self._drawn = self._normals(_FORWARD, (m, width), self.room)
            combine(root, self._drawn, z)
            return
        longer, take = max(layer.fan_in, width), self.block.scratch.take
        self._drawn = _orthonormal(self._normals(_FORWARD, (m, longer), take), self.room)
        combine(root, self._drawn, z)
        biases = self._normals(_BIASES, (width,), take)
        scale_and_shift(z, math.sqrt(longer), self.metric.bias * biases)

    def _pull_back_by_weights(self, e: Array, slopes: Array) -> Array:
        """Multiply ``slopes`` by e W."""
        total = self.block.scratch.take("pulled back", slopes.shape)
        for networks, neurons, normals in self._parameters():
            part, out = self.layer.weight_deviation * e[networks, :, neurons], total[networks]
            if neurons.start:
                out += combine(part, normals, np.empty_like(out))
            else:
                combine(part, normals, out)
        slopes *= total
        return e

    def _pull_back_without_weights(self, e: Array, slopes: Array) -> Array:
        """The same, by e Uᵀ = e Vᵀ Q + F (1 − Qᵀ Q). F has fresh columns, of covariance e eᵀ."""
        layer, take, q, v = self.layer, self.block.scratch.take, self._directions, self._drawn
        (networks, m, width), scale = e.shape, layer.weight_deviation
        along = overlap(e, v, take("along", (networks, m, m)))
        if layer.weights == "gaussian":
            root, fresh = Metric(e).root(take), self._normals(_BACKWARD, q.shape[1:], take)
            blend(scale, along, q, root, fresh, slopes)
            return root
        # What e has outside V keeps its lengths and angles, and lands anywhere outside Q.
        along *= q.any(axis=2, keepdims=True).mT
        longer = max(layer.fan_in, width)
        outside = np.pad(e, [(0, 0), (0, 0), (0, v.shape[2] - width)]) - along @ v
        q = np.pad(q, [(0, 0), (0, 0), (0, v.shape[2] - q.shape[2])])
        fresh, within = self._normals(_BACKWARD, (m, longer), take), q[..., :longer]
        fresh = _orthonormal(fresh - fresh @ within.mT @ within, take)
        blend(scale * math.sqrt(longer), along, q, Metric(outside).root(take), fresh, slopes)
        return e

    def _normals(self, stream: int, shape: tuple[int, ...], room: Room) -> Array:
        """An array of that ``shape`` for each network."""
        first, size, streams, _ = self.block
        return streams.read(self.k, first * math.prod(shape), (size, *shape), room, stream)


def branch_metric(layer: Layer, firing: Firing) -> Metric:
    """A Aᵀ, of which R is a root."""
    metric = Metric.of(layer, firing.signal)
    return metric if layer.weights == "gaussian" else metric._replace(bias=0.0)


def _orthonormal(normals: Array, room: Room) -> Array:
    """Uniformly random orthonormal rows, with some more columns of zeros."""
    return Metric(normals).factors(lambda name, shape: room(f"drawn {name}", shape))[1]
