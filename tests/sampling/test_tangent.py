"""Sampled tangent kernels have the law of explicit weights and backpropagation."""

import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import ensembletools as et
from ensembletools._jit.products import blend
from ensembletools.sampling.walk import Walk
from tests import naive
from tests.sampling.test_sampler_law import LIMIT, X, disagreement

SLOPES = {"tanh": lambda z: 1 - np.tanh(z) ** 2, "relu": lambda z: 1.0 * (z >= 0)}
RATES, SIZE = {"lambda_w": 0.7, "lambda_b": 0.3}, 30_000
EVERYTHING = {"skip": [0, 0.7, 0, 0], "normalise": True, "weights": "orthogonal"}
CLOSE = np.array([[1, 0.5, -0.3], [1 + 1e-11, 0.5, -0.3]])
CROWD = np.random.default_rng(0).normal(size=(7, 3))

# From about 14 neurons on, two inputs go by their metric, and so backward without weights.
CASES = {
    "wide": ([3, 16, 16, 16, 1], "tanh", 0.1, X[:2], {}),
    "three inputs": ([3, 24, 24, 2], "relu", 0.1, X, {}),
    "six inputs": ([3, 24, 24, 24, 1], "tanh", 0.1, CROWD[:6], {}),
    "one input": ([3, 5, 5, 5, 1], "tanh", 0.1, X[:1], {}),
    "bottleneck": ([3, 16, 1, 16, 16, 1], "relu", 0.0, X[:2], {}),
    "dead layers": ([3, 2, 4, 4, 4, 1], "relu", 0.0, X[:1], {}),
    "crowd": ([3, 4, 3, 2], "tanh", 0.1, CROWD, {}),
    "close": ([3, 16, 16, 16, 1], "tanh", 0.1, CLOSE, {}),
    "skip": ([3, 16, 16, 16, 16], "relu", 0.1, X[:2], {"skip": [0, 0.7, -1, 0.5]}),
    "normalise": ([3, 16, 16, 16, 1], "tanh", 0.1, X[:2], {"normalise": True}),
    "orthogonal": ([3, 5, 7, 4, 2], "tanh", 0.1, X[:2], {"weights": "orthogonal"}),
    "orthogonal, dead": ([3, 4, 4, 6, 4, 1], "relu", 0.0, X[:2], {"weights": "orthogonal"}),
    "all": ([3, 8, 8, 6, 2], "relu", 0.1, X, EVERYTHING),
    "all, close": ([3, 8, 8, 6, 2], "tanh", 0.1, CLOSE, EVERYTHING),
    "all, crowd": ([3, 4, 4, 5, 2], "tanh", 0.1, CROWD, EVERYTHING),
}


def statistics(outputs, shares):
    """Per network: bounded functions of each layer's share, alone and together with the outputs."""
    a, b, columns = np.tanh(outputs[:, 0]), np.tanh(outputs[:, -1]), []
    for share in (*shares.swapaxes(0, 1), shares.sum(axis=1)):
        first, across = np.tanh(share[:, 0, 0]), np.tanh(share[:, 0, -1])
        columns += [first, across, first * a * a, across * a * b, across**2]
        columns += [first * np.tanh(shares[:, 0, -1, -1])]
    return np.array([*columns, a * a, a * b])


def ours(widths, activation, c_b, x, options):
    ensemble = et.Ensemble(widths, activation, c_w=1.5, c_b=c_b, **options)
    drawn = et.sample_tangent_kernel(ensemble, x, SIZE, rng=0, **RATES)
    return statistics(drawn.outputs, drawn.by_layer)


def theirs(widths, activation, c_b, x, options, fresh_weights=False):
    layers = naive.networks(widths, naive.FUNCTIONS[activation], 1.5, c_b, x, SIZE, 1, **options)
    if fresh_weights:
        layers = [(z, np.roll(w, 1, axis=0), *rest) for z, w, *rest in layers]
    normalise = options.get("normalise", False)
    shares = naive.tangent_shares(layers, SLOPES[activation], **RATES, normalise=normalise)
    return statistics(layers[-1][0][..., 0], shares)


def worst(ours, theirs):
    varies = theirs.std(axis=1) > 1e-9
    assert_allclose(ours[~varies], theirs[~varies], atol=1e-9)
    return disagreement(ours[varies], theirs[varies])


@pytest.mark.parametrize("case", CASES)
def test_the_joint_law_is_that_of_backpropagation(case):
    assert worst(ours(*CASES[case]), theirs(*CASES[case])) < LIMIT


@pytest.mark.parametrize("case", ["wide", "one input", "bottleneck", "orthogonal"])
def test_a_backward_pass_with_fresh_weights_is_rejected(case):
    assert worst(ours(*CASES[case]), theirs(*CASES[case], fresh_weights=True)) > LIMIT


@pytest.mark.parametrize("weights", ["gaussian", "orthogonal"])
def test_the_gradient_of_a_linear_network_is_tied_to_its_outputs(weights):
    """Past a first layer of one neuron, z = (∂z/∂z¹) z¹, and its bias has the share (∂z/∂z¹)²."""
    ensemble = et.Ensemble([1, 1, 40, 40, 40, 1], "linear", c_w=1, weights=weights)
    drawn = et.sample_tangent_kernel(ensemble, [1.0, 3.0], 200, lambda_w=[0, 0, 0, 0, 1], rng=0)
    assert not drawn.by_layer[:, :-1].any()
    drawn = et.sample_tangent_kernel(ensemble, [1.0, 3.0], 200, lambda_w=0, lambda_b=1, rng=0)
    first = et.sample(ensemble, [1.0, 3.0], 200, layer=1, rng=0)[..., 0]
    assert_allclose(drawn.by_layer[:, 0, 0, 1], np.prod(drawn.outputs / first, axis=1), rtol=1e-9)


@pytest.mark.parametrize("m", range(1, 10))
def test_the_blend_of_known_and_fresh_directions_is_its_formula(m):
    rng = np.random.default_rng(m)
    (known, root), (q, fresh, out) = rng.normal(size=(2, 3, m, m)), rng.normal(size=(3, 3, m, 40))
    expected = out * 0.7 * (known @ q + root @ (fresh - fresh @ q.mT @ q))
    blend(0.7, known, q, root, fresh, out)
    assert_allclose(out, expected, atol=1e-10)


@pytest.mark.parametrize("options", [{}, {"skip": 0.5}, {"weights": "orthogonal"}])
@pytest.mark.parametrize("m", [1, 5, 12])
def test_the_usual_rates_are_no_special_case(m, options):
    ensemble = et.Ensemble([3, 90, 90, 90, 1], "gelu", c_w=1.5, c_b=0.1, **options)
    x = np.random.default_rng(m).normal(size=(m, 3))
    usual = et.sample_tangent_kernel(ensemble, x, 20, rng=0)
    doubled = et.sample_tangent_kernel(ensemble, x, 20, lambda_w=3.0, lambda_b=0.2, rng=0)
    assert_allclose(2 * usual.by_layer, doubled.by_layer, atol=1e-12)


def test_weights_that_come_in_parts_give_the_same_kernels(monkeypatch):
    ensemble = et.Ensemble([3, 4, 5, 2], "tanh", c_w=1.5, c_b=0.1)
    whole = et.sample_tangent_kernel(ensemble, CROWD, 20, rng=0)
    monkeypatch.setattr("ensembletools.sampling.step.BLOCK", 10)
    assert_allclose(et.sample_tangent_kernel(ensemble, CROWD, 20, rng=0).total, whole.total)


def test_a_saturated_neuron_keeps_the_digits_of_its_slope():
    """In a chain, ∂z/∂b¹ = W² σ′(z¹) and z = W² σ(z¹)."""
    ensemble, x = et.Ensemble([1, 1, 1], "tanh", c_w=1), [1e-3, 1.0, 30.0, 1e4]
    drawn = et.sample_tangent_kernel(ensemble, x, 200, lambda_w=0, lambda_b=1, rng=0)
    first = et.sample(ensemble, x, 200, layer=1, rng=0)[..., 0]
    with np.errstate(over="ignore"):
        expected = (drawn.outputs / np.tanh(first) / np.cosh(first) ** 2) ** 2
    assert_allclose(drawn.by_layer[:, 0].diagonal(0, 1, 2), expected, rtol=1e-12, atol=1e-300)


def test_the_mean_for_critical_relu_is_depth_times_kernel():
    ensemble = et.Ensemble([1] + [20] * 4 + [1], "relu", c_w=2)
    total = et.sample_tangent_kernel(ensemble, [1.0], 50_000, rng=0).total.ravel()
    assert abs(total.mean() - 5 * 2) < LIMIT * stats.sem(total)


@given(
    hidden=st.lists(st.sampled_from([2, 3, 20, 70]), max_size=3),
    activation=st.sampled_from(["tanh", "relu", "gelu", np.arctan]),
    m=st.sampled_from([1, 3, 8, 30]),
    c_b=st.sampled_from([0.0, 0.2]),
    weights=st.sampled_from(["gaussian", "orthogonal"]),
)
def test_a_seed_gives_one_row_of_kernels(hidden, activation, m, c_b, weights):
    ensemble = et.Ensemble([2, *hidden, 2], activation, c_w=1, c_b=c_b, weights=weights)
    x = np.random.default_rng(m).normal(size=(m, 2))[[*range(m), 0]]
    drawn = et.sample_tangent_kernel(ensemble, x, 40, rng=1, workers=2)
    fewer = et.sample_tangent_kernel(ensemble, x, 3, rng=1, workers=1)
    assert_array_equal(fewer.by_layer, drawn.by_layer[:3])
    assert_array_equal(drawn.total[:, 0], drawn.total[:, -1])
    assert_allclose(drawn.total, drawn.by_layer.sum(axis=1))
    eigenvalues = np.linalg.eigvalsh(drawn.by_layer)
    assert np.all(eigenvalues[..., 0] >= -1e-12 * eigenvalues[..., -1])


def test_an_executor_gives_the_same_bits():
    ensemble = et.Ensemble([3, 64, 64, 1], "tanh", c_w=1)
    with ThreadPoolExecutor(2) as executor:
        remote = et.sample_tangent_kernel(ensemble, X, 5000, rng=0, workers=executor)
    local = et.sample_tangent_kernel(ensemble, X, 5000, rng=0, workers=1)
    for name in ("outputs", "by_layer", "total"):
        assert_array_equal(getattr(remote, name), getattr(local, name))


@pytest.mark.parametrize("widths, m", [([2, *[64] * 60, 1], 2), ([2, 3, 3, 1], 150)])
def test_the_memory_that_is_checked_covers_the_memory_used(widths, m):
    ensemble, x = et.Ensemble(widths, "tanh", c_w=1), np.random.default_rng(0).normal(size=(m, 2))
    et.sample_tangent_kernel(ensemble, x, 2, rng=0)
    tracemalloc.start()
    drawn = et.sample_tangent_kernel(ensemble, x, 200, rng=0, workers=1)
    peak = tracemalloc.get_traced_memory()[1] - drawn.by_layer.nbytes - drawn.total.nbytes
    tracemalloc.stop()
    assert peak < Walk(ensemble, x, 0, backward=True, alone=True).plan.working_bytes


def test_a_zero_input_has_a_kernel_only_through_the_biases():
    ensemble = et.Ensemble([1, 30, 30, 1], "tanh", c_w=1)
    assert not et.sample_tangent_kernel(ensemble, [0, 1], 50, rng=0).total[:, 0].any()
    assert et.sample_tangent_kernel(ensemble, [0, 1], 50, lambda_b=1, rng=0).total.all()


@pytest.mark.parametrize("x, message", [(1e170, "overflows"), (1e-170, "underflows")])
def test_a_kernel_out_of_range_names_a_layer(x, message):
    with pytest.raises(ArithmeticError, match=f"tangent kernel of layer . {message}"):
        et.sample_tangent_kernel(et.Ensemble([1, 8, 1], "linear", c_w=1), [x], 5)


def test_bad_arguments_are_refused():
    ensemble = et.Ensemble([3, 4, 1], "tanh", c_w=1)
    with pytest.raises(ValueError, match="lambda_w must be one number, or 2"):
        et.sample_tangent_kernel(ensemble, X, 5, lambda_w=[1, 2, 3])
    with pytest.raises(MemoryError, match="smaller size"):
        et.sample_tangent_kernel(ensemble, X, 10**13)


@pytest.mark.parametrize("activation", ["perceptron", np.sign, lambda z: z + (z > 0)])
def test_a_jump_is_refused(activation):
    with pytest.raises(ValueError, match="needs a slope.*jumps"):
        et.sample_tangent_kernel(et.Ensemble([3, 4, 1], activation, c_w=1), X, 5)


@pytest.mark.parametrize("place", [0.7, 1.0, 2.0])
@pytest.mark.parametrize("height", [0.01, 1.0])
def test_an_undeclared_jump_is_refused_wherever_a_slope_is_needed(place, height):
    ensemble = et.Ensemble([1, 4, 1], lambda z: z + height * (z > place), c_w=1)
    for call in (
        lambda: et.sample_tangent_kernel(ensemble, 1, 5),
        lambda: et.tangent_kernel(ensemble, 1),
        lambda: et.phase(ensemble.activation, c_w=0.3, c_b=0.3),
    ):
        with pytest.raises(ArithmeticError, match="Declare its jumps"):
            call()
