"""The one sampler: take a block of random networks through their layers."""

import math
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .._arguments import Array, Seed, as_inputs, distinct_rows, require_memory
from .._jit import layers as jit
from .._jit.tiles import STRIP
from .._jit.vectors import LANES
from .._mirrors import Mirrors
from .._range import LARGEST, SMALLEST, too_large, too_small
from .._streams import Streams
from .._threads import stop_if_asked
from ..ensemble import Ensemble, as_ensemble
from .metric import Metric
from .plan import METHODS, Step, make_plan
from .scratch import Scratch


class Layer(NamedTuple):
    """One layer of a block of networks. Its arrays are overwritten by the next layer."""

    number: int
    preactivations: Array  # (networks, m, width)
    metric: Metric  # Their covariance, given the layer before.


class Walk:
    """An endless row of random networks, evaluated on the distinct inputs in ``x``.

    Every layer has its own stream of normals, and network k reads the k-th stretch of it. So a
    network does not depend on how many others are drawn, in what blocks, or by whom.
    """

    def __init__(self, ensemble: Ensemble, x: ArrayLike, rng: Seed, method: str = "auto") -> None:
        self.ensemble = as_ensemble(ensemble)
        self.inputs, self.index = distinct_rows(as_inputs(x, ensemble.widths[0]))
        if not isinstance(method, str) or method.lower() not in METHODS:
            raise ValueError(f'method must be "auto", "weights" or "metric"; got {method!r}')
        self.plan = make_plan(ensemble.widths, len(self.inputs), method.lower())
        self.require_working_memory(workers=1)
        self._streams = Streams(rng, ensemble.depth)
        self._scratch = Scratch()
        self._mirrors = Mirrors(self.inputs, ensemble.activation, ensemble.c_b)
        self._first_metric = self._metric(0, self.inputs[None])
        if self.plan.steps[0].by_metric:
            self._first_metric = self._first_metric.triangular()

    def require_working_memory(self, workers: int) -> None:
        require_memory(
            workers * self.plan.working_bytes,
            f"working on {len(self.inputs):,} inputs at width {max(self.ensemble.widths[1:]):,}",
            'use fewer workers, or pass x in parts with method="weights" and one seed',
        )

    def blocks(self, start: int, stop: int) -> Iterator[tuple[int, int]]:
        """The first network and the count of each block in ``range(start, stop)``."""
        for first in range(start, stop, self.plan.block):
            yield first, min(self.plan.block, stop - first)

    def layers(
        self, first: int, count: int, out: dict[int, Array] | None = None
    ) -> Iterator[Layer]:
        """Layers 1 to L of one block. Those numbered in ``out`` are computed there."""
        ensemble, take, m = self.ensemble, self._scratch.take, len(self.inputs)
        was_zero = np.zeros((count, m), dtype=np.bool_)
        incoming, metric, underflowed = self.inputs[None], self._first_metric, False
        for k, step in enumerate(self.plan.steps):
            z = out[k + 1] if out and k + 1 in out else take("z", count, m, ensemble.widths[k + 1])
            (self._by_metric if step.by_metric else self._by_weights)(k, step, first, metric, z)
            self._mirrors.restore(k, z)
            has_weights = ensemble.c_w[k] > 0
            verdict = jit.inspect(
                z, incoming, has_weights, underflowed, SMALLEST, LARGEST, was_zero
            )
            if verdict == jit.TOO_LARGE:
                raise too_large(k + 1, incoming, ensemble.activation.name)
            if verdict == jit.TOO_SMALL:
                raise too_small(k + 1)
            yield Layer(k + 1, z, metric)
            if k + 1 < ensemble.depth:
                incoming = take("incoming", *z.shape)
                underflowed = ensemble.activation._fill(z.ravel(), incoming.ravel())
                metric = self._metric(k + 1, incoming)
                if self.plan.steps[k + 1].by_metric:
                    metric = metric.triangular(self._scratch)

    def _metric(self, k: int, incoming: Array) -> Metric:
        scale = math.sqrt(self.ensemble.c_w[k]) / math.sqrt(self.ensemble.widths[k])
        return Metric(incoming, scale, math.sqrt(self.ensemble.c_b[k]))

    def _by_metric(self, k: int, step: Step, first: int, metric: Metric, z: Array) -> None:
        normals = self._normals(k, first * (z.size // len(z)), z.size).reshape(z.shape)
        jit.colour(metric.rows, normals, z, self._strip(metric))

    def _by_weights(self, k: int, step: Step, first: int, metric: Metric, z: Array) -> None:
        count, _, width = z.shape
        per_neuron = metric.rows.shape[2] + 1
        for neuron in range(0, width, step.panel):  # A block of several networks has one panel.
            neurons = min(step.panel, width - neuron)
            start = (first * width + neuron) * per_neuron
            normals = self._normals(k, start, count * neurons * per_neuron)
            normals = normals.reshape(count, neurons, per_neuron)
            if step.by_dots:
                jit.affine_by_dots(*metric, normals, neuron, z)
            else:
                jit.affine(*metric, normals, neuron, z, self._strip(metric))

    def _strip(self, metric: Metric) -> Array:
        return self._scratch.take("strip", metric.rows.shape[2] + LANES, STRIP)

    def _normals(self, k: int, start: int, size: int) -> Array:
        stop_if_asked()
        return self._streams.read(k, start, size, partial(self._scratch.take, "normals"))
