"""The laws of layers and outputs, beside NumPy and SciPy."""

import tracemalloc
import warnings
from collections.abc import Iterator
from functools import partial

import numpy as np
from scipy import special, stats

import ensembletools as et
from ensembletools.sampling.scratch import spare

from .timing import Row, compare


def _ensemble(width, depth, activation="tanh", c_w=1.0):
    return et.Ensemble([4] + [width] * (depth - 1) + [1], activation, c_w=c_w)


def _inputs(m, n=4):
    return np.random.default_rng(0).normal(size=(m, n))


def _numpy_metrics(ensemble, x, size):
    """Yield every layer's metrics, by the same algorithm in NumPy (tanh, C_W = 1, C_b = 0)."""
    rng, signal = np.random.default_rng(0), x[None]
    for width in ensemble.widths[1:]:
        metric = signal @ signal.mT / signal.shape[-1]
        yield metric
        n = signal.shape[-1]
        root = np.linalg.cholesky(metric) if len(x) <= n else signal / np.sqrt(n)
        signal = np.tanh(root @ rng.normal(size=(size, min(len(x), n), width)))


def _numpy_measure(ensemble, x, size):
    return [(g.mean(axis=0), g.var(axis=0)) for g in _numpy_metrics(ensemble, x, size)]


def _measure_rows() -> Iterator[Row]:
    shapes = [(32, 1, 500), (2, 1, 200_000), (4, 4, 50_000), (256, 4, 1000)]
    for width, m, size in [*shapes, (4096, 1, 200), (128, 32, 400), (16, 16, 2000), (64, 200, 200)]:
        ensemble, x = _ensemble(width, 10), _inputs(m)
        shape = f"width {width}, L = 10, m = {m}, N = {size:,}"
        ours = partial(et.measure, ensemble, x, size, rng=0, workers=1)
        sampler = {"`sample`": partial(et.sample, ensemble, x, size, rng=0, workers=1)}
        yield compare("`measure`", shape, ours, sampler, "1× would be no overhead")
        if width in (32, 64, 256):
            numpy = partial(_numpy_measure, ensemble, x, size)
            yield compare("`measure`", shape, ours, {"NumPy": numpy})

    relu, peaks = _ensemble(64, 10, "relu", 2.0), []
    run = {"rng": 0, "workers": 1, "progress": False}
    for size in (10**5, 10**7):
        spare.clear()
        tracemalloc.start()
        et.measure(relu, _inputs(1), size, **run)
        peaks.append(f"{tracemalloc.get_traced_memory()[1] / 1e6:.2f} MB")
        tracemalloc.stop()
    ours, sampler = (partial(f, relu, _inputs(1), 10**5, **run) for f in (et.measure, et.sample))
    note = f"peak memory {peaks[0]}, and {peaks[1]} at N = 10⁷"
    shape = "ReLU, width 64, L = 10, m = 1, N = 10⁵"
    yield compare("`measure`", shape, ours, {"`sample`": sampler}, note)


def _density_row() -> Row:
    ensemble, x, z = _ensemble(64, 10, "relu", 2.0), np.ones(4), np.linspace(-6, 6, 200)
    exact = et.exact_law(ensemble, x).pdf(z)

    def mixture(seed=0):
        return et.output_law(ensemble, x, rng=seed, workers=1).marginal().pdf(z).value

    def kde(seed=0):
        outputs = et.sample(ensemble, x, 20_000, rng=seed, workers=1)
        return stats.gaussian_kde(outputs.ravel())(z)

    ours, theirs = (
        np.mean([(f(seed) - exact) ** 2 for seed in range(100)]) for f in (mixture, kde)
    )
    return compare(
        "`output_law` and `pdf`",
        "ReLU, width 64, L = 10, N = 20,000, 200 points",
        mixture,
        {"`sample` and SciPy's KDE": kde},
        f"{theirs / ours:,.0f}× less squared error, over 100 seeds",
    )


def _numpy_sf(deviations, z):
    terms = special.ndtr(-z[:, None] / deviations)
    return terms.mean(axis=1), terms.std(axis=1)


def _numpy_pdf(deviations, z):
    terms = np.exp(-0.5 * (z[:, None] / deviations) ** 2) / (np.sqrt(2 * np.pi) * deviations)
    return terms.mean(axis=1), terms.std(axis=1)


def _numpy_logpdf(inverses, log_peaks, z):
    squares = (z @ z.mT).reshape(len(z), -1) @ inverses.reshape(len(inverses), -1).T
    terms = np.exp(log_peaks - squares / 2)
    return np.log(terms.mean(axis=1)), terms.std(axis=1)


def _evaluation_rows() -> Iterator[Row]:
    ensemble, x = _ensemble(64, 3), _inputs(3)
    for size in (100, 20_000):
        ours = partial(et.output_law, ensemble, x, size, rng=0, workers=1)
        numpy = {"NumPy": lambda size=size: list(_numpy_metrics(ensemble, x, size))}
        yield compare("`output_law`", f"width 64, L = 3, m = 3, N = {size:,}", ours, numpy)
    yield compare(
        "`output_law` and `singular_mass`",
        "width 64, L = 3, m = 3, N = 20,000",
        lambda: ours().singular_mass,
        {"NumPy": lambda: np.mean(np.linalg.matrix_rank(numpy["NumPy"]()[-1], hermitian=True) < 3)},
    )
    law, metrics = ours(), numpy["NumPy"]()[-1]
    inverses, log_peaks = np.linalg.inv(metrics), -np.linalg.slogdet(2 * np.pi * metrics)[1] / 2
    for points in (1, 300):
        z, shape = 0.1 * _inputs(points, 3)[..., None], f"N = 20,000, z of length {points}"
        peer = {"NumPy": partial(_numpy_logpdf, inverses, log_peaks, z)}
        yield compare("`OutputLaw.logpdf`", f"m = 3, {shape}", partial(law.logpdf, z), peer)
        deviations, line, marginal = np.sqrt(metrics[:, 0, 0]), z[:, 0, 0], law.marginal()
        for method, name, peer in [
            ("pdf", "NumPy", partial(_numpy_pdf, deviations, line)),
            ("cdf", "SciPy", partial(_numpy_sf, deviations, -line)),
            ("sf", "SciPy", partial(_numpy_sf, deviations, line)),
        ]:
            call = partial(getattr(marginal, method), line)
            yield compare(f"`Marginal.{method}`", shape, call, {name: peer})


def _gaussian_rows(m, points) -> Iterator[Row]:
    ensemble = et.Ensemble([256, 256, 1], "tanh", c_w=1.0)
    x, z = _inputs(m, 256), _inputs(points, m)

    def scipy(signal):
        return stats.multivariate_normal(cov=signal @ signal.T / 256).logpdf(z)

    shape = f"width 256, m = {m}, z of length {points:,}"
    yield compare(
        "`first_layer` and `logpdf`",
        shape,
        lambda: et.first_layer(ensemble, x).logpdf(z[..., None]),
        {"SciPy": lambda: scipy(x)},
    )
    yield compare(
        "`next_layer` and `logpdf`",
        shape,
        lambda: et.next_layer(ensemble, x, from_layer=1).logpdf(z[..., None]),
        {"SciPy": lambda: scipy(np.tanh(x))},
    )


def _layer_sample_row(m, size) -> Row:
    law = et.first_layer(et.Ensemble([256, 256, 1], "tanh", c_w=1.0), _inputs(m, 256))

    def numpy():
        normals = np.random.default_rng(0).standard_normal((size, m, 256))
        return np.linalg.cholesky(law.covariance) @ normals

    shape = f"width 256, m = {m}, N = {size:,}"
    return compare("`GaussianLaw.sample`", shape, partial(law.sample, size, 0), {"NumPy": numpy})


def _model_row(size) -> Row:
    x, rng = _inputs(3), np.random.default_rng(0)

    def prior(generator):
        return generator.normal(size=4)

    return compare(
        "`sample_model`",
        f"4 parameters, N = {size:,}",
        lambda: et.sample_model(np.dot, prior, x, size, rng=rng, progress=False),
        {"a Python loop": lambda: np.array([np.dot(x, prior(rng)) for _ in range(size)])},
        "both are bound by the caller's functions",
    )


def rows() -> Iterator[Row]:
    # Runs kept short for timing draw too few networks for some error bars.
    with warnings.catch_warnings(action="ignore", category=et.UnreliableEstimateWarning):
        yield from _measure_rows()
    yield _density_row()
    yield from _evaluation_rows()
    for m, points in [(2, 1), (4, 100_000), (200, 1000)]:
        yield from _gaussian_rows(m, points)
    yield from map(_layer_sample_row, (2, 50), (10, 1000))
    yield from map(_model_row, (100, 20_000))
