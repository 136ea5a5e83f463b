"""The table of built-in activations, and the names that people call them by."""

import difflib
import re
import reprlib
from collections.abc import Callable, Mapping
from functools import lru_cache, partial
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .._jit import activations as jit
from .._jit.closed_forms import GATE, RAMP, STEP
from .._support.arguments import Array, as_real, as_real_array
from . import formulas
from .activation import Activation
from .closed_forms import Blurred, ClosedForm, Sinusoid, Steps
from .vetting import Elementwise

Filler = Callable[..., object]  # f(z, out, *parameters), on flat arrays
ActivationLike = str | Activation | Elementwise


class Builtin(NamedTuple):
    """All that is known about one built-in activation without measuring it."""

    value: Filler
    slope: Filler
    kinks: tuple[float, ...] = ()  # Where the formula changes. With none, it is analytic.
    defaults: Mapping[str, float] = MappingProxyType({})
    averages: ClosedForm | None = None  # Rays need no entry: they are recognised by their values.
    both: Filler | None = None  # f(z, out, slopes), where the two share most of their work.


def _filler(formula: Callable[..., Array], *constants: float, gain: float = 1.0) -> Filler:
    """Apply a NumPy formula piece by piece, so that its temporaries stay in cache."""

    @np.errstate(all="ignore")
    def fill(z: Array, out: Array, *parameters: float) -> None:
        for start in range(0, z.size, 2**13):
            piece = slice(start, start + 2**13)
            np.multiply(gain, formula(z[piece], *constants, *parameters), out=out[piece])

    return fill


def _clip(low: float, high: float) -> Builtin:
    slope = _filler(formulas.clip_slope, low, high)
    return Builtin(lambda z, out: np.clip(z, low, high, out=out), slope, (low, high))


def _unit_step(z: Array, out: Array) -> None:
    jit.heaviside(z, out, 0.0)


_selu = partial(_filler, gain=formulas.SELU_GAIN)

TABLE = {
    "perceptron": Builtin(_unit_step, lambda z, out: out.fill(0), (0.0,), averages=Steps(0.0, 1.0)),
    "sigmoid": Builtin(
        jit.sigmoid, jit.sigmoid_slope, averages=Blurred.logistic(STEP, gain=0.5, offset=0.5)
    ),
    "tanh": Builtin(
        jit.tanh,
        jit.tanh_slope,
        averages=Blurred.logistic(STEP, width=0.5),
        both=jit.tanh_and_slope,
    ),
    "sin": Builtin(jit.sin, np.cos, averages=Sinusoid()),
    "linear": Builtin(lambda z, out: np.copyto(out, z), lambda z, out: out.fill(1)),
    "relu": Builtin(jit.relu, _unit_step, (0.0,)),
    "leaky_relu": Builtin(jit.rays, jit.heaviside, (0.0,), {"slope": 0.01}),
    "softplus": Builtin(jit.softplus, jit.sigmoid, averages=Blurred.logistic(RAMP)),
    "swish": Builtin(jit.swish, jit.swish_slope, averages=Blurred.logistic(GATE)),
    "gelu": Builtin(jit.gelu, jit.gelu_slope, averages=Blurred(GATE, (1.0,))),
    "erf": Builtin(jit.erf, jit.erf_slope, averages=Blurred(STEP, (0.5**0.5,))),
    "elu": Builtin(_filler(formulas.elu), _filler(formulas.elu_slope), (0.0,), {"alpha": 1.0}),
    "selu": Builtin(
        _selu(formulas.elu, formulas.SELU_ALPHA),
        _selu(formulas.elu_slope, formulas.SELU_ALPHA),
        (0.0,),
    ),
    "mish": Builtin(_filler(formulas.mish), _filler(formulas.mish_slope)),
    "gelu_tanh": Builtin(_filler(formulas.gelu_tanh), _filler(formulas.gelu_tanh_slope)),
    "hardtanh": _clip(-1.0, 1.0),
    "relu6": _clip(0.0, 6.0),
    "softsign": Builtin(_filler(formulas.softsign), _filler(formulas.softsign_slope), (0.0,)),
}

#: The names of the built-in activations.
ACTIVATIONS = tuple(TABLE)

_SPELLINGS = {name.replace("_", ""): name for name in TABLE} | {
    "silu": "swish",
    "identity": "linear",
}
# These are other functions, and not misspellings of ours.
_NOT_BUILT_IN = re.compile("celu|prelu|rrelu|.*glu|quickgelu|hards.*|logs.*|.*max|.*shrink|a?sinh")


class BuiltinActivation(Activation):
    """A row of the table, with values for its ``parameters``."""

    def __init__(self, name: str, parameters: Mapping[str, float]) -> None:
        self.name, self.parameters = name, MappingProxyType(dict(parameters))
        self._row, self._facts = TABLE[name], {}
        self.kinks, self._averages = self._row.kinks, self._row.averages

    def __call__(self, z: ArrayLike) -> Array:
        return self._run(self._row.value, z)

    def derivative(self, z: ArrayLike) -> Array:
        return self._run(self._row.slope, z)

    def _run(self, fill: Filler, z: ArrayLike) -> Array:
        z = as_real_array(z, "z", finite=False)
        out = np.empty(z.shape)
        fill(z.ravel(), out.ravel(), *self.parameters.values())
        return out[()]

    def _has_changed(self) -> bool:
        return False

    def _fill(self, z: Array, out: Array, slopes: Array | None = None) -> bool:
        if slopes is not None and self._row.both:
            self._row.both(z, out, slopes)
        else:
            self._row.value(z, out, *self.parameters.values())
            if slopes is not None:
                self._row.slope(z, slopes, *self.parameters.values())
        return not self.kinks  # Those with kinks have no tail that fades to 0.

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(activation, self.name, **self.parameters), ()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, BuiltinActivation) and repr(self) == repr(other)

    def __hash__(self) -> int:
        return hash(repr(self))

    def __repr__(self) -> str:
        parameters = "".join(f", {key}={value!r}" for key, value in self.parameters.items())
        return f"activation({self.name!r}{parameters})"


def activation(name: str, **parameters: float) -> Activation:
    """The built-in activation of this name, in any capitalisation or spacing.

    Parameters
    ----------
    name
        One of ``ACTIVATIONS``: perceptron (1 for z ≥ 0, else 0), sigmoid, tanh, sin, linear, relu,
        leaky_relu, softplus, swish (z sigmoid(z), also called silu), gelu (z Φ(z), exact), erf,
        and, as PyTorch defines them, elu, selu, mish, gelu_tanh, hardtanh, relu6 and softsign.
    **parameters
        ``slope`` for leaky_relu, 0.01 by default, and ``alpha`` for elu, 1 by default.

    Examples
    --------
    >>> leaky = et.activation("Leaky ReLU", slope=0.1)
    >>> leaky([-2, 3]), leaky.derivative([-2, 0])
    (array([-0.2,  3. ]), array([0.1, 1. ]))
    """
    if not isinstance(name, str):
        raise TypeError(f"name must be one of {', '.join(ACTIVATIONS)}; got {reprlib.repr(name)}")
    spelling = re.sub(r"[\s_-]", "", name.lower())
    if spelling not in _SPELLINGS:
        raise ValueError(
            f"unknown activation {name!r}{_hint(spelling)}; "
            f"pass an elementwise function or one of {', '.join(ACTIVATIONS)}"
        )
    name = _SPELLINGS[spelling]
    defaults = TABLE[name].defaults
    if unknown := parameters.keys() - defaults.keys():
        raise TypeError(
            f"activation {name!r} takes {', '.join(defaults) or 'no parameters'}; "
            f"got {', '.join(sorted(unknown))}"
        )
    values = {key: as_real(value, key) for key, value in {**defaults, **parameters}.items()}
    return _shared(name, **values)


def _hint(spelling: str) -> str:
    shuffled = [known for known in _SPELLINGS if sorted(known) == sorted(spelling)]
    close = shuffled or difflib.get_close_matches(spelling, _SPELLINGS, n=1)
    if not close or _NOT_BUILT_IN.fullmatch(spelling):
        return ""
    return f" (did you mean {_SPELLINGS[close[0]]!r}?)"


@lru_cache(maxsize=128)
def _shared(name: str, **parameters: float) -> Activation:
    """One object for each formula, so that what is worked out about it serves the next call."""
    return BuiltinActivation(name, parameters)


@lru_cache(maxsize=64)
def _latest(identity: int) -> list[Any]:
    """Room for the bare function of this id, which keeps the id taken, and its `Activation`."""
    return []


def as_activation(value: ActivationLike) -> Activation:
    if isinstance(value, Activation):
        value._require_unchanged()
        return value
    if isinstance(value, str):
        return activation(value)
    if not callable(value):
        raise TypeError(
            "activation must be a name, an Activation or an elementwise function; "
            f"got {reprlib.repr(value)}"
        )
    latest = _latest(id(value))
    if not latest or latest[1]._has_changed():
        latest[:] = value, Activation(value)
    wrapped: Activation = latest[1]
    return wrapped
