"""The one sampler: take blocks of random networks through their layers."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from .._support.arguments import Array, Seed, distinct_rows
from .._support.memory import require_memory
from .._support.range import require_in_range
from .._support.streams import Streams
from .._support.threads import one_blas_thread, stop_if_asked
from ..ensemble import Ensemble
from ..mirrors import Mirrors
from ..neurons import Firing, fire
from .plan import METHODS, make_plan
from .scratch import Scratch
from .step import Block, Step, branch_metric


class Walk:
    """An endless row of random networks, evaluated on the distinct inputs in ``x``.

    Every layer has its own stream of normals, and network k reads the k-th stretch of it. So a
    network does not depend on how many others are drawn, in what blocks, or by whom.
    """

    def __init__(
        self,
        ensemble: Ensemble,
        x: Array,
        rng: Seed,
        method: str = "auto",
        *,
        backward: bool = False,
        alone: bool = False,
    ) -> None:
        """``x`` comes from ``as_inputs``. To go ``backward``, the steps of a block are all kept."""
        if not isinstance(method, str) or method.lower() not in METHODS:
            raise ValueError(f'method must be "auto", "weights" or "metric"; got {method!r}')
        self.ensemble, self.scratch, self._backward = ensemble, Scratch(), backward
        self.inputs, self.index = distinct_rows(x)
        self.plan = make_plan(ensemble.layers, len(self.inputs), method.lower(), backward, alone)
        self.require_working_memory(workers=1)
        self._streams = Streams(rng, ensemble.depth)
        self._mirrors = Mirrors(self.inputs, ensemble.activation, ensemble.layers)
        self._entry, self._first_root = Firing(self.inputs[None], self.inputs[None]), None
        if self.plan.by_metric[0]:
            with one_blas_thread():
                self._first_root = branch_metric(ensemble.layers[0], self._entry).root()

    def require_working_memory(self, workers: int) -> None:
        require_memory(
            workers * self.plan.working_bytes,
            f"working on {len(self.inputs):,} inputs at width {max(self.ensemble.widths[1:]):,}",
            'use fewer workers, or pass x in parts with method="weights" and one seed',
        )

    def blocks(self, start: int, stop: int) -> Iterator[Block]:
        for first in range(start, stop, self.plan.block):
            yield Block(first, min(self.plan.block, stop - first), self._streams, self.scratch)

    def steps(self, block: Block, out: dict[int, Array] | None = None) -> Iterator[Step]:
        """Each layer of one block, just before it is drawn. Leave early to draw no more.

        The preactivations of the layers numbered in ``out`` are written there.
        """
        z, firing, root = self._entry.signal, self._entry, self._first_root
        for k, layer in enumerate(self.ensemble.layers):
            stop_if_asked()
            room = partial(_take_for_layer, block, k) if self._backward else block.scratch.take
            if k:
                firing, root = fire(layer, self.ensemble.activation, z, room, self._backward), None
            step = Step(
                k, layer, block, z, firing, room, self.plan.by_metric[k], self._backward, root
            )
            yield step
            shape = block.size, z.shape[1], layer.width
            z = out[k + 1] if out and k + 1 in out else block.scratch.take(("z", k % 2), shape)
            step.draw(z)
            self._mirrors.restore(k, z)
            self.require_in_range(step, np.abs(z[..., 0]))  # All neurons share one variance.

    def for_each_pair(self, values: Array) -> Array:
        """From (..., m, m) over the distinct inputs, to the same over the rows of ``x``."""
        has_duplicates = len(self.inputs) < len(self.index)
        return values[..., self.index[:, None], self.index] if has_duplicates else values

    def require_in_range(self, step: Step, sizes: Array) -> None:
        """For the ``sizes`` (networks, m) of the preactivations that a step gives."""
        layer, firing = step.layer, step.firing

        def some_zero_is_false() -> bool:
            sources = [step.previous] if layer.skip else []
            if layer.c_w:
                sources += [firing.signal] + [firing.argument] * firing.may_have_underflowed
            return any(rows[sizes[: len(rows)] == 0].any() for rows in sources)

        try:
            require_in_range(sizes, "signal", step.k + 1, some_zero_is_false)
        except OverflowError:
            firing.require_numbers(self.ensemble.activation, step.k + 1)
            raise


def _take_for_layer(block: Block, k: int, name: str, shape: tuple[int, ...]) -> Array:
    return block.scratch.take(name if name == "signal" else (name, k), shape)  # It is not kept.
