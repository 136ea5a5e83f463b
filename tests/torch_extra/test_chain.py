"""Which models are read, as what, and which are refused."""

import importlib

import numpy as np
import pytest

import ensembletools as et
from tests.torch_extra.models import Loop, Wired, assert_unchanged, mlp, snapshot

torch = pytest.importorskip("torch", reason="needs the torch extra")
ett = importlib.import_module("ensembletools.torch")
nn, F = torch.nn, torch.nn.functional

X = np.random.default_rng(0).normal(size=(5, 6))
WIDTHS = (6, 8, 8, 3)


def relu_by_assignment(z):
    z[z < 0] = 0
    return z


def relu_through_a_view(z):
    z.view(-1).relu_()
    return z


def tanh_with_logging(z):
    assert z.std(dim=1).max().item() >= 0
    return z.tanh()


class HandWrittenSwish(torch.autograd.Function):
    @staticmethod
    def forward(context, z):
        return z * torch.sigmoid(z)


@pytest.mark.parametrize(
    ("function", "name"),
    [
        (nn.Tanh(), "tanh"),
        (torch.tanh, "tanh"),
        (torch.Tensor.tanh_, "tanh"),
        (tanh_with_logging, "tanh"),
        (lambda z: torch.tanh(input=z.double()).type_as(z), "tanh"),
        (lambda z: z.view(z.size(0), 2, -1).tanh().flatten(1), "tanh"),
        (nn.Sequential(nn.Identity(), nn.Tanh(), nn.Dropout(0.3)), "tanh"),
        (nn.ReLU(inplace=True), "relu"),
        (lambda z: z.clamp(min=0), "relu"),
        (lambda z: torch.max(z, torch.zeros_like(z)), "relu"),
        (lambda z: z * (1 - (z < 0).float()), "relu"),
        (relu_by_assignment, "relu"),
        (relu_through_a_view, "relu"),
        (F.gelu, "gelu"),
        (nn.SiLU(inplace=True), "swish"),
        (lambda z: z * torch.sigmoid(z), "swish"),
        (HandWrittenSwish.apply, "swish"),
        (nn.Softplus(), "softplus"),
        (nn.Identity(), "linear"),
    ],
)
def test_built_in_activations_are_recognised_however_written(function, name):
    found = ett.diagnose(Loop(function), X)
    assert found.activation == et.activation(name)
    assert found.widths == WIDTHS


@pytest.mark.parametrize(
    ("function", "slope"),
    [(nn.LeakyReLU(0.2), 0.2), (nn.PReLU(), 0.25), (nn.PReLU(8, init=0.5), 0.5)],
)
def test_a_slope_is_read_from_the_activation(function, slope):
    found = ett.diagnose(Loop(function), X)
    assert found.activation == et.activation("leaky_relu", slope=slope)


@pytest.mark.parametrize(
    "function",
    [
        nn.Mish(inplace=True),
        nn.ELU(alpha=0.5),
        nn.GELU(approximate="tanh"),
        nn.Softplus(beta=3),
        nn.ReLU6(),
        lambda z: torch.sin(30 * z),
    ],
)
def test_other_activations_keep_their_parameters(function):
    sigma = ett.diagnose(Loop(function), X).activation
    z = np.linspace(-7.01, 7, 50)
    np.testing.assert_array_equal(sigma(z), function(torch.tensor(z)).numpy())
    # A central difference errs by h² σ‴ / 6 and by rounding of ε / h.
    differences = (sigma(z + 1e-6) - sigma(z - 1e-6)) / 2e-6
    np.testing.assert_allclose(sigma.derivative(z), differences, atol=1e-7)


def test_one_activation_may_be_written_in_two_ways():
    found = ett.diagnose(between(F.silu, lambda z: z * z.sigmoid()), X)
    assert found.activation == et.activation("swish")


def test_the_derivative_at_a_kink_is_the_one_to_the_right():
    sigma = ett.diagnose(Loop(nn.ReLU6()), X).activation
    assert sigma.derivative([0, 6]).tolist() == [1, 0]


def test_layers_are_listed_in_the_order_of_use():
    def wiring(m, x):
        if x.dim() > 2:
            x = x.view(-1, 6)
        return F.log_softmax(m.c(F.relu(m.b(F.relu(m.a(x / 255))))), dim=1)

    found = ett.diagnose(ett.init_(Wired(wiring)), X.reshape(5, 2, 3))
    assert (found.names, found.widths) == (("a", "b", "c"), WIDTHS)
    assert found.trailing == ("log_softmax",)


def test_nested_sequentials_with_flatten_and_a_reused_activation():
    tanh = nn.Tanh()
    block = nn.Sequential(nn.Linear(6, 8, bias=False), tanh)
    model = nn.Sequential(nn.Flatten(), block, nn.Linear(8, 3), tanh)
    found = ett.diagnose(ett.init_(model), X.reshape(5, 1, 2, 3))
    assert (found.names, found.trailing) == (("1.0", "2"), ("tanh",))
    assert found.c_b[0] == 0


def test_compiled_parts_are_read_without_compiling():
    model = nn.Sequential(torch.compile(Loop(torch.tanh), backend="eager"))
    assert ett.diagnose(ett.init_(model), X).widths == WIDTHS


def test_a_model_may_return_its_features_too():
    def wiring(m, x):
        features = m.b(m.a(x).tanh()).tanh()
        return {"logits": m.c(features), "features": features}

    assert ett.diagnose(Wired(wiring), X).widths == WIDTHS


def test_a_model_that_needs_its_own_shape_asks_for_x():
    model = Wired(lambda m, x: m.c(m.a(x.permute(0, 2, 1).flatten(1)).tanh()))
    with pytest.raises(ValueError, match="x is needed"):
        ett.init_(model)
    ett.init_(model, X.reshape(5, 2, 3))


def residual(m, x):
    h = m.a(x).relu()
    return m.c(h + m.b(h).relu())


def residual_in_place(m, x):
    h = m.a(x).relu()
    z = m.b(h)
    z += h
    return m.c(z.relu())


def two_heads(m, x):
    h = m.a(x).relu()
    return m.b(h), m.c(h)


def tied():
    model = mlp([6, 8, 8, 8], nn.Tanh)
    model[4].weight = model[2].weight
    return model


def unequal_slopes():
    prelu = nn.PReLU(8)
    nn.init.uniform_(prelu.weight)
    return Loop(prelu)


def between(first, second):
    return Wired(lambda m, x: m.c(second(m.b(first(m.a(x))))))


REFUSED = [
    (lambda: Loop(nn.BatchNorm1d(8)), r"normalisation \(BatchNorm1d at 'function'\)"),
    (lambda: Loop(nn.LayerNorm(8)), r"normalisation \(LayerNorm"),
    (lambda: Loop(lambda z: F.layer_norm(z, [8])), r"normalisation.*\(layer_norm"),
    (lambda: Loop(lambda z: z / z.norm(dim=1, keepdim=True)), r"normalisation.*\(norm"),
    (lambda: Loop(lambda z: z - z.mean(0)), r"normalisation.*\(mean"),
    (lambda: Loop(nn.Softmax(dim=1)), r"mixing of neurons \(softmax"),
    (lambda: Loop(lambda z: z.flip(1)), r"mixing of neurons \(flip"),
    (lambda: Loop(lambda z: z + torch.randn_like(z)), r"noise.*\(randn_like"),
    (lambda: Loop(nn.AlphaDropout()), r"noise.*\(alpha_dropout"),
    (lambda: Loop(nn.RReLU()), r"noise.*\(rrelu"),
    (lambda: Loop(lambda z: (z[:, :4].relu_(), z)[1]), "relu.* not one fixed function"),
    (unequal_slopes, "prelu.* not one fixed function"),
    (lambda: Loop(nn.Conv1d(1, 1, 1)), r"convolution \(Conv1d"),
    (lambda: Loop(nn.GRU(8, 8)), r"recurrent layer \(GRU"),
    (lambda: Wired(residual), r"skip connection \(add before 'c'\)"),
    (lambda: Wired(residual_in_place), r"skip connection \(add before 'c'\)"),
    (lambda: Wired(lambda m, x: m.c(m.a(x)) + x[:, :3]), "skip connection.*the output"),
    (lambda: Wired(lambda m, x: m.b(torch.cat([m.a(x)[:, :2], x], 1))), r"skip.*\(cat"),
    (lambda: Wired(two_heads), "branch"),
    (lambda: between(F.relu, F.gelu), r"mixed activations \(relu before 'b', gelu"),
    (lambda: between(F.relu, nn.Identity()), "mixed activations.*no activation"),
    (lambda: between(nn.ELU(1), nn.ELU(2)), "mixed activations.*other parameters"),
    (lambda: between(nn.PReLU(init=0.1), nn.PReLU()), "mixed activations.*other parameters"),
    (lambda: between(lambda z: z.clamp(min=1), lambda z: z.clamp(max=1)), "mixed activations"),
    (lambda: between(lambda z: z - z.tanh(), lambda z: z.tanh() - z), "mixed activations"),
    (tied, "tied weights"),
    (lambda: Wired(lambda m, x: m.b(m.b(m.a(x)))), r"tied weights \('b'"),
    (lambda: Wired(lambda m, x: F.linear(m.a(x), m.a.weight.T)), "tied weights"),
    (lambda: Wired(lambda m, x: m.a(x) @ m.c.weight.T), "outside a Linear.*c.weight"),
    (lambda: nn.Sequential(nn.Linear(6, 8), nn.GLU(), nn.Linear(4, 3)), "width.*glu"),
    (lambda: Loop(lambda z: torch.tensor(np.tanh(z.numpy()))), "outside eager PyTorch"),
    (lambda: Loop(lambda z: (z > 0).float()), "no gradient"),
    (lambda: Loop(torch.sgn), r"no gradient \(sgn"),
    (lambda: Loop(torch.sign), r"no gradient \(sign"),
    (lambda: mlp(WIDTHS, lambda: [nn.Dropout(), nn.Tanh()]), "dropout ahead"),
    (lambda: mlp(WIDTHS, lambda: [nn.ReLU(), nn.Dropout(1)]), "dropout of every"),
    (nn.Tanh, "no nn.Linear"),
]


@pytest.mark.parametrize(("make", "message"), REFUSED)
def test_refusals_name_the_cause_and_leave_the_model_untouched(make, message):
    model = make()
    before = snapshot(model)
    for call, x in [(ett.diagnose, X), (ett.init_, X), (ett.init_, None)]:
        with pytest.raises(ValueError, match=message):
            call(model, x)
        assert_unchanged(model, before)


@pytest.mark.parametrize("call", [ett.diagnose, ett.init_])
@pytest.mark.parametrize(
    ("x", "message"),
    [
        (np.full((2, 6), np.nan), "x .*finite"),
        (torch.full((2, 6), torch.inf), "x .*finite"),
        (X * 1j, "x .*complex"),
        (torch.tensor(X * 1j), "x .*complex"),
        (np.empty((0, 6)), r"x .*\(0, 6\)"),
        (X[:, :4], r"x must give 6 features to 'layers.0', but shape \(5, 4\)"),
        (X * 1e60, "x must fit the model's torch.float32"),
        (X * 1e-60, "x must fit the model's torch.float32"),
        ("digits", "x "),
    ],
)
def test_bad_inputs_are_named(call, x, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call(Loop(torch.tanh), x)


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda: torch.tanh, TypeError, "model must be a torch.nn.Module"),
        (lambda: nn.LazyLinear(3), ValueError, "'weight' is lazy"),
        (lambda: nn.Linear(6, 3, device="meta"), ValueError, "meta device"),
        (lambda: nn.Linear(6, 3, dtype=torch.cfloat), TypeError, "complex64"),
    ],
)
def test_bad_models_are_named(make, error, message):
    with pytest.raises(error, match=message):
        ett.init_(make())
