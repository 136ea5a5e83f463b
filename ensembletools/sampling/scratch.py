"""Working arrays that one call reuses from block to block, since fresh memory is slow."""

import math
import threading
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from .._support.arguments import Array

Room = Callable[[str, tuple[int, ...]], Array]

CACHE_LINE = 8  # doubles


def fresh(name: str, shape: tuple[int, ...]) -> Array:
    """The `Room` of a result that is to be kept."""
    return np.empty(shape)


class Scratch(threading.local):
    """Named buffers, which grow as needed and start on a cache line. Each thread has its own."""

    def __init__(self) -> None:
        self._buffers: dict[Hashable, Array] = {}
        self._views: dict[tuple[Hashable, tuple[int, ...]], Array] = {}

    def take(self, name: Hashable, shape: tuple[int, ...]) -> Array:
        if (view := self._views.get((name, shape))) is not None:
            return view
        size = math.prod(shape)
        if name in self._buffers and self._buffers[name].size < size:
            del self._buffers[name]  # Let go of the old buffer before asking for the new.
            self._views.clear()
        if name not in self._buffers:
            raw = np.empty(size + CACHE_LINE)
            self._buffers[name] = raw[-raw.ctypes.data // 8 % CACHE_LINE :]
        view = self._views[name, shape] = self._buffers[name][:size].reshape(shape)
        return view

    def __reduce__(self) -> tuple[Any, ...]:
        return Scratch, ()
