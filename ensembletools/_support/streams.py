"""Streams of standard normals for each layer, which can be read from any position."""

import math
from collections.abc import Callable

import numpy as np

from .._jit.normals import PAGE, fill_pages
from .arguments import Array, Seed, as_generator


class Streams:
    def __init__(self, rng: Seed, depth: int) -> None:
        keys = as_generator(rng).integers(2**64, size=(depth, 1, 3), dtype=np.uint64)
        self._keys = keys + np.arange(3, dtype=np.uint64)[:, None]  # By layer, and then by stream.

    def read(
        self,
        k: int,
        start: int,
        shape: tuple[int, ...],
        room: Callable[[str, tuple[int, ...]], Array] = lambda name, shape: np.empty(shape),
        stream: int = 0,
    ) -> Array:
        """An array of normals from position ``start`` of that ``stream`` of layer ``k + 1``."""
        (page, skip), size = divmod(start, PAGE), math.prod(shape)
        pages = room("normals", (-(-(skip + size) // PAGE) * PAGE,))
        fill_pages(self._keys[k, stream], page, pages)
        return pages[skip : skip + size].reshape(shape)
