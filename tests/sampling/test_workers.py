"""Threads, executors, forks, interrupts and installs."""

import os
import shutil
import signal
import subprocess
import sys
import textwrap
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from threadpoolctl import threadpool_info, threadpool_limits

import ensembletools as et

ENSEMBLE = et.Ensemble([2, 64, 64, 1], "tanh", c_w=1.5, c_b=0.1)
X = np.random.default_rng(0).normal(size=(40, 2))
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs fork and POSIX signals")


def run_python(source, **options):
    command = [sys.executable, "-c", textwrap.dedent(source)]
    return subprocess.run(
        command, check=True, text=True, stdout=subprocess.PIPE, timeout=120, **options
    )


def test_several_callers_at_once_get_their_own_results_and_blas_is_restored():
    ensemble = et.Ensemble([80, 80, 80, 1], "tanh", c_w=1)
    x = np.random.default_rng(0).normal(size=(70, 80))  # Enough inputs to call on LAPACK.

    def call(seed):
        return et.sample(ensemble, x, 100, method="metric", rng=seed, workers=2)

    expected = [call(seed) for seed in range(8)]
    with threadpool_limits(2, "blas"), ThreadPoolExecutor(4) as callers:
        before = threadpool_info()
        assert_array_equal(list(callers.map(call, range(8))), expected)
        assert threadpool_info() == before


def test_an_executor_gives_the_same_bits_and_stays_open():
    with ThreadPoolExecutor(2) as executor:
        z = et.sample(ENSEMBLE, X[[0, 1, 0]], 5000, layer="all", rng=0, workers=executor)
        assert executor.submit(int).result() == 0
    for ours, expected in zip(
        z, et.sample(ENSEMBLE, X[[0, 1, 0]], 5000, layer="all", rng=0), strict=True
    ):
        assert_array_equal(ours, expected)


@posix_only
def test_a_child_forked_during_a_run_can_sample():
    run_python("""
        import multiprocessing, threading
        import numpy as np, ensembletools as et

        def draw(size):
            return et.sample(et.Ensemble([2, 64, 64, 1], "tanh", c_w=1), np.eye(2), size, rng=0)

        expected = draw(20_000)
        busy = threading.Thread(target=draw, args=(500_000,))
        busy.start()
        with multiprocessing.get_context("fork").Pool(1) as pool:
            assert (pool.apply_async(draw, (20_000,)).get(60) == expected).all()
        busy.join()
    """)


@posix_only
@pytest.mark.parametrize("workers", [1, 2])
def test_ctrl_c_stops_every_worker_in_mid_network(workers):
    armed, layers, once = threading.Event(), [], threading.Lock()

    def interrupting(z):
        if armed.is_set():
            layers.append(None)
            if len(layers) > 50 and once.acquire(blocking=False):
                signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        return np.tanh(z)

    ensemble = et.Ensemble([2] + [4096] * 5000, interrupting, c_w=1)
    armed.set()
    # A test run started in the background inherits an ignored SIGINT.
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            et.sample(ensemble, X, 10, rng=0, workers=workers)
    finally:
        signal.signal(signal.SIGINT, previous)
    assert len(layers) < ensemble.depth / 2
    assert not [thread for thread in threading.enumerate() if "ensembletools" in thread.name]


@posix_only
def test_it_works_with_nowhere_to_write(tmp_path):
    package = tmp_path / "ensembletools"
    shutil.copytree(Path(et.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__"))
    # A file in the place of each cache folder stops even root from writing there.
    (package / "_jit" / "__pycache__").touch()
    (tmp_path / "home").touch()
    source = """
        import ensembletools as et
        print(et.__file__, et.sample(et.Ensemble([1, 4, 1], "tanh", c_w=1), 1, 1, rng=0).item())
    """
    file, value = run_python(
        source, cwd=tmp_path, env={"HOME": str(tmp_path / "home")}
    ).stdout.split()
    assert Path(file).parent == package
    assert float(value) == et.sample(et.Ensemble([1, 4, 1], "tanh", c_w=1), 1, 1, rng=0).item()


def test_the_import_is_light_and_compiles_nothing():
    run_python("""
        import gc, sys
        import ensembletools, numba

        assert not {"matplotlib", "ipywidgets", "torch", "dask", "distributed"} & set(sys.modules)
        kernels = [k for k in gc.get_objects() if type(k) is numba.core.registry.CPUDispatcher]
        assert kernels and not any(kernel.signatures for kernel in kernels)
    """)


def test_the_bar_shows_on_request_and_not_in_a_pipe(capsys):
    et.sample(ENSEMBLE, X, 100)
    assert capsys.readouterr().err == ""
    et.sample(ENSEMBLE, X, 100, progress=True)
    assert "100/100" in capsys.readouterr().err
