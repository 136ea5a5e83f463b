"""The class of activations, which owns all that has been worked out about one."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from functools import partial, wraps
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import ArrayLike

from .._support.arguments import Array, as_real_array
from . import probes
from .closed_forms import ClosedForm
from .differences import numerical_derivative
from .vetting import Elementwise, evaluate, fingerprint, vetted

Fact = TypeVar("Fact", bound=Callable[..., Any])

_CHUNK = 2**15  # Values per call of a custom function, so that its temporaries stay in cache.
_MOST_FACTS = 256


def per_activation(fact: Fact) -> Fact:
    """Keep the results of ``fact(activation, *hashables)`` on the activation."""

    @wraps(fact)
    def remembered(activation: Activation, *args: Hashable) -> Any:
        facts, key = activation._facts, (fact, *args)
        if key not in facts:
            if len(facts) >= _MOST_FACTS:
                facts = activation._facts = {}
            facts[key] = fact(activation, *args)
        return facts[key]

    return cast(Fact, remembered)


class Activation:
    """An elementwise function σ, with its derivative.

    The function must be deterministic and compute in float64. If it reads a variable that later
    changes, whatever was made from it raises `ValueError` rather than mix two functions.

    Parameters
    ----------
    function
        Maps a NumPy array of any shape to one of the same shape, element by element.
    derivative
        σ′ in the same form, used as given. Without it, σ′ comes from finite differences.
    name
        What to call it in messages and plots.
    kinks
        Where σ or σ′ jumps. Integrals are split there; 0 need not be listed.

    Examples
    --------
    >>> capped = et.Activation(lambda z: np.clip(z, 0, 3), name="relu3", kinks=[3])
    >>> capped([-1, 2, 9])
    array([0., 2., 3.])
    >>> capped.is_scale_invariant, et.Activation(np.abs).is_scale_invariant
    (False, True)
    """

    name: str
    kinks: tuple[float, ...]
    _facts: dict[Hashable, Any]
    _averages: ClosedForm | None = None

    def __init__(
        self,
        function: Elementwise,
        derivative: Elementwise | None = None,
        *,
        name: str | None = None,
        kinks: float | Iterable[float] = (),
    ) -> None:
        own_name = getattr(function, "__name__", type(function).__name__)
        self.name = str(name or ("custom" if own_name == "<lambda>" else own_name))
        places = as_real_array(list(kinks) if isinstance(kinks, Iterable) else kinks, "kinks")
        self.kinks = tuple(np.unique(places).tolist())
        self._function = vetted(function, f"activation {self.name!r}")
        self._derivative = None
        if derivative is not None:
            self._derivative = vetted(derivative, f"derivative of activation {self.name!r}")
        self._facts, self._fingerprint = {}, fingerprint(self._function, self._derivative)

    def __call__(self, z: ArrayLike) -> Array:
        """σ(z), shaped like ``z``."""
        return evaluate(self._function, as_real_array(z, "z", finite=False))

    def derivative(self, z: ArrayLike) -> Array:
        """σ′(z), shaped like ``z``; at a kink, the slope to its right."""
        z = as_real_array(z, "z", finite=False)
        if self._derivative is None:
            return numerical_derivative(self, z, self.kinks, self._scale)
        return evaluate(self._derivative, z)

    @property
    def is_scale_invariant(self) -> bool:
        """Whether σ(kz) = kσ(z) for every k > 0, tested on 1e-30 < abs(z) < 1e30."""
        self._require_unchanged()
        return self._is_scale_invariant

    # For use inside a call that has already checked that the function is unchanged.
    _is_scale_invariant = property(per_activation(probes.is_scale_invariant))
    _scale = property(per_activation(probes.own_scale))
    _parity = property(per_activation(probes.parity))

    def _has_changed(self) -> bool:
        return fingerprint(self._function, self._derivative) != self._fingerprint

    def _require_unchanged(self) -> None:
        """Call this wherever work on an activation starts, or is taken up again later."""
        if self._has_changed():
            raise ValueError(
                f"the function of activation {self.name!r} has changed since it was given: it "
                "reads a variable that now has another value. Bind the value, as in "
                "lambda z, a=a: np.tanh(a * z), or pass the function in again"
            )

    def _fill(self, z: Array, out: Array, slopes: Array | None = None) -> bool:
        """Write σ(z) to ``out`` and σ′(z) to ``slopes``, all flat; say if a 0 may be underflow."""
        if slopes is not None:
            slopes[:] = self.derivative(z)
        underflows = []
        with np.errstate(all="ignore", under="call", call=lambda *event: underflows.append(event)):
            np.copyto(out, z)  # The function may write to its argument.
            for start in range(0, out.size, _CHUNK):
                chunk = out[start : start + _CHUNK]
                np.copyto(chunk, self._function(chunk))
        return bool(underflows)

    def __reduce__(self) -> tuple[Any, ...]:
        # Another processor may round the fingerprint differently, so it is taken again there.
        self._require_unchanged()
        remake = partial(Activation, name=self.name, kinks=self.kinks)
        return remake, (self._function, self._derivative)

    def __repr__(self) -> str:
        return f"Activation({self.name!r})"
