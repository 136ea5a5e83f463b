"""The vector loops, on every kind of remainder, and right beside memory that may not be touched."""

import ctypes
import math
import mmap
import os
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from ensembletools._jit import layers, moments, roots
from ensembletools._jit.tiles import STRIP, strip_shape, whole_strips
from ensembletools._jit.vectors import LANES

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs mprotect")
sides = st.integers(1, 3 * STRIP)


def fenced(*shape, fill=np.nan):
    """An array that ends where an unreadable page begins."""
    size = 8 * math.prod(shape)
    end = -(-size // mmap.PAGESIZE) * mmap.PAGESIZE
    memory = np.frombuffer(mmap.mmap(-1, end + mmap.PAGESIZE), np.uint8)
    fence = ctypes.c_void_p(memory.ctypes.data + end)
    assert ctypes.CDLL(None).mprotect(fence, ctypes.c_size_t(mmap.PAGESIZE), 0) == 0
    array = memory[end - size : end].view(float).reshape(shape)
    array[:] = fill
    return array


def normals(*shape):
    return fenced(*shape, fill=np.random.default_rng(shape).normal(size=shape))


@example(m=70, n=3, neurons=101, first=2, owners=2)  # This goes in bands of rows.
@given(sides, sides, sides, st.integers(0, 3), st.sampled_from([1, 2]))
def test_affine_writes_its_own_neurons_and_no_others(m, n, neurons, first, owners):
    rows, parameters = normals(owners, m, n), normals(2, neurons, n + 1)
    z = fenced(2, m, first + neurons)
    layers.affine(rows, 0.7, 0.3, parameters, first, z, fenced(*strip_shape(n)))
    expected = 0.7 * rows @ parameters[..., :n].mT + 0.3 * parameters[:, None, :, n]
    assert_allclose(z[..., first:], expected, atol=1e-13)
    assert np.isnan(z[..., :first]).all()


@given(sides, sides, st.sampled_from([1, 2]))
def test_colour(m, width, owners):
    root = fenced(owners, m, m, fill=np.tril(normals(owners, m, m)))
    noise, z = normals(2, m, width), fenced(2, m, width)
    layers.colour(root, noise, z, fenced(m, STRIP))
    assert_allclose(z, root @ noise, atol=1e-13)


@given(sides, sides)
def test_metrics_are_where_places_says(m, r):
    rows, places = normals(2, m, r), moments.places(m, *np.indices((m, m)))
    out = fenced(2, int(places.max()) + 1)
    moments.metrics(rows, 0.7, 0.3, fenced(*strip_shape(r)), out)
    assert_allclose(out[:, places], 0.49 * rows @ rows.mT + 0.09, atol=1e-13)
    assert np.isfinite(out).all()


@given(sides, sides, st.sampled_from([None, LANES, 2 * LANES, STRIP]))
def test_gram_schmidt(m, n, group):
    rows, root, length = normals(2, m, n), fenced(2, m, m), whole_strips(n + 1)
    arguments = rows, 0.7, 0.3, fenced(m, length), root
    if group:
        roots.in_groups(
            *arguments, fenced(length, STRIP), fenced(roots.TABLES, m, STRIP), group, False
        )
    else:
        roots.one_by_one(*arguments)
    assert_allclose(root @ root.mT, 0.49 * rows @ rows.mT + 0.09, atol=1e-12)


def test_the_tiles_for_other_processors(tmp_path):
    environment = os.environ | {"NUMBA_CPU_NAME": "generic", "NUMBA_CACHE_DIR": str(tmp_path)}
    command = [sys.executable, "-m", "pytest", "-q", __file__, "-k", "not other_processors"]
    subprocess.run(command, env=environment, check=True, timeout=300)
