"""Working arrays that each thread reuses from block to block."""

import math
import threading
from typing import Any

import numpy as np

from .._arguments import Array

_CACHE_LINE = 8  # doubles


class Scratch(threading.local):
    """Named buffers, private to a thread, which grow as needed and start on a cache line."""

    def __init__(self) -> None:
        self._buffers: dict[str, Array] = {}
        self._views: dict[tuple[str, tuple[int, ...]], Array] = {}

    def take(self, name: str, *shape: int) -> Array:
        view = self._views.get((name, shape))
        if view is None:
            size = math.prod(shape)
            if name not in self._buffers or self._buffers[name].size < size:
                self._views.clear()  # Let go of the old buffer before asking for the new.
                self._buffers.pop(name, None)
                raw = np.empty(size + _CACHE_LINE)
                self._buffers[name] = raw[-raw.ctypes.data // 8 % _CACHE_LINE :]
            view = self._views[name, shape] = self._buffers[name][:size].reshape(shape)
        return view

    def __reduce__(self) -> tuple[Any, ...]:
        return Scratch, ()
