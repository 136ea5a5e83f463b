"""A cache for facts about an activation, which outlives the wrapper made round a bare function."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import lru_cache, wraps
from typing import Any, TypeVar, cast

import numpy as np

Function = TypeVar("Function", bound=Callable[..., Any])

_PROBE = np.outer([-1.1, 1.3], np.geomspace(1e-6, 1e6, 49))


@dataclass(frozen=True)
class _Keyed:
    key: Hashable
    activation: Any = field(compare=False)  # Holding it keeps the ids in the key from being reused.


def _key(activation: Any) -> Hashable:
    # The values matter too: a lambda in a loop is one object whose parameters change.
    identity = id(activation._function), id(activation._derivative)
    return identity, activation.kinks, activation(_PROBE).tobytes()


def per_activation(function: Function) -> Function:
    """Remember the results of ``function(activation, *hashables)``."""
    builtin = lru_cache(maxsize=64)(function)
    custom = lru_cache(maxsize=64)(lambda keyed, *args: function(keyed.activation, *args))

    @wraps(function)
    def wrapper(activation: Any, *args: Hashable) -> Any:
        if not hasattr(activation, "_function"):
            return builtin(activation, *args)
        return custom(_Keyed(_key(activation), activation), *args)

    return cast(Function, wrapper)
