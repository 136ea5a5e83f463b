"""The headline shape: every peer, the floor under us, threads, start-up and memory."""

import os
import subprocess
import sys
import tempfile
import time
import tracemalloc
from collections.abc import Iterator
from functools import partial

import numpy as np

import ensembletools as et
from ensembletools._jit.normals import fill_pages
from ensembletools.sampling.scratch import spare

from .sampling_race import Job, on_cores, our_time, peer_time
from .timing import Row, best_time

FIRST_CALL = (
    "import ensembletools as et, numpy as np; "
    "et.sample(et.Ensemble([4] + [256] * 9 + [1], 'tanh', c_w=1), np.eye(4), 10)"
)


def _beside_each_peer(job: Job) -> list[Row]:
    from .sampling_peers import FLOAT32, LIBRARIES

    ours = our_time(job, seconds=0.5)
    table = [
        Row("sample", "one network, one core", ours, {f"{name}, {way}": peer_time(job, peer, way)})
        for way in ("weights", "metric")
        for name, peer in (FLOAT32 | LIBRARIES).items()
    ]
    z, out = np.empty((2, 2**14))
    key, tanh = np.arange(3, dtype=np.uint64), et.activation("tanh")
    normal = best_time(lambda: fill_pages(key, 0, z)) / z.size
    sigma = best_time(lambda: tanh._fill(z, out)) / z.size
    floor = f"floor: a normal {normal * 1e9:.2f} ns + tanh {sigma * 1e9:.2f} ns"
    neurons = job.inputs * sum(job.widths[1:])
    return [*table, Row("sample", "one neuron on one input", ours / neurons, note=floor)]


def _first_calls() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as cache:
        for shape in ("new process, nothing compiled", "new process, with the cache"):
            start = time.perf_counter()
            environment = os.environ | {"NUMBA_CACHE_DIR": cache}
            subprocess.run([sys.executable, "-c", FIRST_CALL], env=environment, check=True)
            yield Row("import and sample", shape, time.perf_counter() - start)


def _working_memory(depth: int, size: int) -> Row:
    job = Job(width=16, depth=depth)
    ensemble = et.Ensemble(job.widths, "tanh", c_w=1)
    et.sample(ensemble, job.x, 10)
    spare.clear()
    tracemalloc.start()
    z = et.sample(ensemble, job.x, size, workers=1, progress=False)
    extra = tracemalloc.get_traced_memory()[1] - z.nbytes
    tracemalloc.stop()
    shape = f"one network of {size:,}, width 16, L = {depth}"
    ours = our_time(job._replace(size=size), workers=1)
    return Row("sample", shape, ours, note=f"{extra / 1e6:.2f} MB beyond the result")


def _on_dask() -> Row:
    from distributed import Client, LocalCluster

    job, size = Job(), 400_000
    run = partial(et.sample, et.Ensemble(job.widths, "tanh", c_w=1), job.x, size, progress=False)
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **loopback) as cluster,
        Client(cluster) as client,
    ):
        # Fresh seeds, since Dask would remember the results of identical tasks.
        remote = best_time(partial(run, workers=client.get_executor())) / size
    local = best_time(partial(run, workers=2)) / size
    return Row("sample", "one network, two Dask workers", remote, {"two threads": local})


def rows() -> Iterator[Row]:
    for table in on_cores(1, _beside_each_peer, [Job()]):
        yield from table
    one, two = (our_time(Job(), workers=workers, seconds=1) for workers in (1, 2))
    yield Row("sample", "one network, two threads", two, {"one thread": one})
    yield _on_dask()
    yield from _first_calls()
    for depth, size in ((10, 10**4), (10, 10**6), (100, 10**4)):
        yield _working_memory(depth, size)
