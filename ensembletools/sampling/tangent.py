"""The tangent kernel of finite networks, by a backward pass that needs no weights."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from .._support.arguments import Array, Seed, as_count, as_inputs
from .._support.memory import require_memory
from .._support.range import LARGEST, require_in_range
from ..ensemble import Ensemble, as_ensemble
from ..layer import learning_rates
from .metric import Metric
from .products import overlap
from .step import Block, Step
from .trust import require_gradients
from .walk import Walk
from .workers import Workers, fill

__all__ = ["TangentSample", "sample_tangent_kernel"]


@dataclass(frozen=True, eq=False)
class TangentSample:
    """What `sample_tangent_kernel` returns. All three arrays are of the same networks.

    Attributes
    ----------
    outputs : ndarray, shape (size, m)
        Output neuron 0.
    by_layer : ndarray, shape (size, L, m, m)
        The share of each layer's weights and biases in Θ, starting with layer 1.
    total : ndarray, shape (size, m, m)
        Θ, their sum.

    Examples
    --------
    >>> et.sample_tangent_kernel(et.Ensemble([1, 8, 8, 1], "tanh", c_w=1), [1, 2], 100)
    TangentSample(100 networks, L = 3, m = 2)
    """

    outputs: Array
    by_layer: Array
    total: Array

    def __repr__(self) -> str:
        size, depth, m, _ = self.by_layer.shape
        return f"TangentSample({size:,} networks, L = {depth}, m = {m})"


def sample_tangent_kernel(
    ensemble: Ensemble,
    x: ArrayLike,
    size: int,
    *,
    lambda_w: ArrayLike | None = None,
    lambda_b: ArrayLike | None = None,
    rng: Seed = None,
    workers: Workers = None,
    progress: bool | None = None,
) -> TangentSample:
    """Draw Θ_αβ = Σ_μ λ_μ (∂z_α / ∂θ_μ)(∂z_β / ∂θ_μ) of ``size`` finite networks, with z itself.

    z is output neuron 0. With e = ∂z / ∂z^(ℓ), the share of layer ℓ is
    (e_α·e_β)(λ_b + λ_W σ_α·σ_β / fan-in). The law is exactly that of explicit weights and
    backpropagation, at any width.

    Parameters
    ----------
    ensemble, x, size, rng, workers, progress
        As for `sample`. The activation must have no jump.
    lambda_w, lambda_b
        The rates are λ_W / fan-in on weights and λ_b on biases: one number, or one per layer. The
        defaults, C_W and C_b, give the usual neural tangent kernel.

    Returns
    -------
    TangentSample
        `.outputs` (size, m), `.by_layer` (size, L, m, m) and `.total` (size, m, m).

    Examples
    --------
    For critical ReLU the mean of Θ is L K at any width, here 3 × 2.

    >>> ensemble = et.Ensemble([1, 16, 16, 1], "relu", c_w=2)
    >>> print(f"{et.sample_tangent_kernel(ensemble, [1.0], 200_000, rng=0).total.mean():.1f}")
    6.0
    """
    x, size = as_inputs(x, as_ensemble(ensemble).widths[0]), as_count(size, "size")
    rates, m, depth = learning_rates(ensemble.layers, lambda_w, lambda_b), len(x), ensemble.depth
    require_gradients(ensemble)
    require_memory(
        8 * (size * (depth + 1) + 4) * m * m,
        f"the result for size={size:,} and {m:,} inputs",
        "use a smaller size in several calls, or fewer inputs",
    )
    walk = Walk(ensemble, x, rng, backward=True, alone=workers == 1)
    shapes, run = [(m,), (depth, m, m), (m, m)], {"workers": workers, "progress": progress}
    return TangentSample(*fill(partial(_write, rates), walk, size, shapes, **run))


def _write(
    rates: list[tuple[float, float]],
    walk: Walk,
    block: Block,
    outputs: Array,
    by_layer: Array,
    total: Array,
) -> None:
    ensemble, take, m = walk.ensemble, block.scratch.take, len(walk.inputs)
    z = take("output", (block.size, m, ensemble.widths[-1]))
    shares, steps = take("shares", (ensemble.depth, block.size, m, m)), []
    for step in walk.steps(block, {ensemble.depth: z}):
        _weigh_signal(step, *rates[step.k], out=shares[step.k])
        steps.append(step)
    outputs[:] = z[:, walk.index, 0]
    gradient, overlaps = np.zeros_like(z), take("overlaps", shares.shape[1:])
    gradient[..., 0] = 1.0
    for step in reversed(steps[1:]):
        gradient, rows = step.pull_back(gradient)
        shares[step.k] *= overlap(rows, rows, overlaps)
    shares[0] *= overlap(gradient, gradient, overlaps)
    if not shares.max() <= LARGEST:
        for k in reversed(range(ensemble.depth)):
            require_in_range(shares[k].max(initial=1.0), "tangent kernel", k + 1)
    by_layer[:] = walk.for_each_pair(shares).swapaxes(0, 1)
    total[:] = walk.for_each_pair(shares.sum(axis=0))
    # A share may round to 0 beside the others, but their sum may not.
    is_nonzero = Metric(steps[-1].firing.signal[:, walk.index], rates[-1][0]).has_weighted_part
    require_in_range(total.diagonal(0, 1, 2), "tangent kernel", ensemble.depth, is_nonzero)


def _weigh_signal(step: Step, lambda_w: float, lambda_b: float, out: Array) -> None:
    """λ_b + λ_W σσᵀ / n. At the usual rates that is the metric, whose root may be at hand."""
    layer = step.layer
    is_metric = (lambda_w, lambda_b) == (layer.c_w, layer.c_b)
    if is_metric and step.k and step.by_metric and layer.weights == "gaussian":
        overlap(step.factor(), step.factor(), out)
    else:
        weighted = Metric(step.firing.signal, (lambda_w / layer.fan_in) ** 0.5)
        np.add(weighted.without_bias(step.block.scratch.take), lambda_b, out=out)
