import importlib

import numpy as np
import pytest
from scipy import stats

import ensembletools as et
from tests.torch_extra.models import Loop, assert_unchanged, mlp, snapshot

torch = pytest.importorskip("torch", reason="needs the torch extra")
ett = importlib.import_module("ensembletools.torch")
nn = torch.nn

X = np.random.default_rng(0).normal(size=(16, 256))


def output_size_and_gradient_ratio(model):
    x = torch.randn(16, 256, requires_grad=True)
    output, pushed = model(x), torch.randn(16, 256)
    (pulled,) = torch.autograd.grad(output, x, pushed)
    return output.square().mean().item(), (pulled.double().norm() / pushed.norm()).item()


@pytest.mark.parametrize("between", [nn.Mish, nn.GELU, nn.Tanh])
def test_fifty_layers_pass_signals_and_gradients(between):
    default, critical, verdicts = [], [], []
    for seed in range(7):
        torch.manual_seed(seed)
        model = mlp([256] * 51, between)
        default.append(output_size_and_gradient_ratio(model))
        assert ett.diagnose(model, X).verdict == "ordered"
        critical.append(output_size_and_gradient_ratio(ett.init_(model)))
        verdicts.append(ett.diagnose(model, X).verdict)
    size, ratio = np.median(critical, axis=0)
    assert 1e-3 < size < 1e2
    assert 1e-2 < ratio < 1e2
    assert np.median(default, axis=0)[1] < 1e-5
    assert verdicts.count("healthy") > len(verdicts) / 2


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32, torch.float64])
def test_parameters_are_redrawn_in_place_with_the_recommended_variances(dtype):
    widths = [256, 400, 300, 200]
    model = mlp(widths, nn.GELU, dtype=dtype)
    model[2].requires_grad_(False)

    def identities():
        return [(p.data_ptr(), p.dtype, p.requires_grad) for p in model.parameters()]

    before = identities()
    assert ett.init_(model, 30 * X) is model
    assert identities() == before
    wanted, found = et.recommend(widths, "gelu", 30 * X).ensemble, ett.diagnose(model, X)
    # The mean square of k normals has a relative standard error of √(2 / k).
    biases, weights = np.array(widths[1:]), np.multiply(widths[1:], widths[:-1])
    assert np.allclose(found.c_w, wanted.c_w, rtol=4 * np.sqrt(2 / weights), atol=0)
    assert np.allclose(found.c_b, wanted.c_b, rtol=4 * np.sqrt(2 / biases), atol=0)


@pytest.mark.parametrize(
    "function",
    [
        nn.ELU(),
        nn.CELU(0.5),
        nn.SELU(),
        nn.ReLU6(),
        nn.Hardtanh(),
        nn.Hardtanh(-0.7, 2.3),
        nn.Hardswish(),
        nn.Softsign(),
        nn.PReLU(),
        nn.GELU(approximate="tanh"),
        lambda z: torch.clamp(3 * z, -1, 1),
        lambda z: torch.sin(30 * z),
    ],
)
def test_activations_with_kinks_and_parameters_become_critical(function):
    model = ett.init_(Loop(function, [256] * 31), X)
    assert ett.diagnose(model, X).verdict == "healthy"


def test_x_is_measured_where_it_reaches_the_first_layer():
    model = nn.Sequential(nn.Hardtanh(-1e-3, 1e-3), mlp([256, 256, 2], nn.Tanh))
    size = ett.diagnose(ett.init_(model, X), X).mean_square[0]
    assert size == pytest.approx(1, abs=4 * np.sqrt(2 / (16 * 256)))


@pytest.mark.parametrize(("training", "c_w"), [(True, 1.5), (False, 2.0)])
def test_active_dropout_is_allowed_for(training, c_w):
    model = mlp([256] * 3, lambda: [nn.Dropout(0.25), nn.ReLU()]).train(training)
    found = ett.diagnose(ett.init_(model), X)
    assert found.c_w[1] == pytest.approx(c_w, rel=4 * np.sqrt(2) / 256)


def test_draws_follow_the_torch_seed():
    def weights(seed):
        model = mlp([4, 8, 2], nn.GELU)
        torch.manual_seed(seed)
        return nn.utils.parameters_to_vector(ett.init_(model).parameters())

    assert torch.equal(weights(1), weights(1))
    assert not torch.isclose(weights(1), weights(2)).any()


@pytest.mark.parametrize("widths", [[300, 300, 300], [40_000, 2, 40_000]])
def test_every_weight_is_a_fresh_normal_in_any_memory_layout(widths):
    torch.manual_seed(0)
    model = mlp(widths, nn.Tanh, dtype=torch.float64)
    model[2].weight = nn.Parameter(model[2].weight.T.contiguous().T)
    layers = ett.init_(model)[::2]
    draws = torch.cat([m.weight.flatten() * m.in_features**0.5 for m in layers]).detach()
    assert len(draws.unique()) == len(draws)
    assert stats.kstest(draws.numpy(), "norm").pvalue > 1e-4
    assert not any(m.bias.any() for m in layers)


def test_no_bias_is_needed_where_the_critical_point_has_none():
    model = ett.init_(mlp([256] * 21, nn.ReLU, bias=False))
    assert ett.diagnose(model, X).verdict == "healthy"


def weight_normed():
    model = mlp([256, 8, 3], nn.Tanh)
    nn.utils.parametrizations.weight_norm(model[2])
    return model


@pytest.mark.parametrize(
    ("make", "x", "message"),
    [
        (lambda: mlp([256, 8, 8, 3], nn.GELU, bias=False), X, "missing bias"),
        (weight_normed, X, "parametrised weights"),
        (lambda: mlp([256, 8, 3], nn.Sigmoid), X, "sigmoid.*critical point"),
        (lambda: mlp([256, 8, 3], nn.Tanh), 0 * X, "x"),
        (lambda: mlp([256, 8], nn.Tanh).half(), np.eye(256) * 7e-5, "float16"),
    ],
)
def test_what_cannot_be_initialised_can_still_be_diagnosed(make, x, message):
    model = make()
    before = snapshot(model)
    with pytest.raises(ValueError, match=message):
        ett.init_(model, x)
    assert_unchanged(model, before)
    assert np.isfinite(ett.diagnose(model, x).mean_square).all()
