"""Skips, normalisation, orthogonal weights and gradients, beside explicit weights in PyTorch."""

import math
import time
from collections.abc import Iterator
from functools import partial
from itertools import pairwise

import ensembletools as et

from .sampling_race import C_B, C_W, Job, on_cores
from .timing import Row, best_time

OPTIONS = [{"skip": 0.5}, {"normalise": True}, {"weights": "orthogonal"}]


def explicit(job, batch, tangent=False, skip=0.0, normalise=False, weights="gaussian"):
    """A batch of networks in float32. The backward pass is written out, which beats autograd."""
    import torch

    z, kept = torch.tensor(job.x, dtype=torch.float32), []
    for k, (n, width) in enumerate(pairwise(job.widths)):
        w = torch.randn(batch, n, width)
        if weights == "orthogonal":
            q, r = torch.linalg.qr(w if n >= width else w.mT)
            q *= math.sqrt(max(n, width)) * r.diagonal(dim1=1, dim2=2).sign()[:, None]
            w = q if n >= width else q.mT
        argument = torch.nn.functional.layer_norm(z, (n,), eps=0) if normalise and k else z
        signal, scale = torch.tanh(argument) if k else z, math.sqrt(C_W / n)
        branch = scale * (signal @ w) + math.sqrt(C_B) * torch.randn(batch, 1, width)
        z = branch + skip * z if skip and 0 < k < job.depth - 1 else branch
        kept += [(w, signal, scale)] * tangent
    e, shares = torch.ones_like(z), []
    for w, signal, scale in reversed(kept):
        shares.append(e @ e.mT * (C_B + scale**2 * signal @ signal.mT))
        e = scale * (e @ w.mT) * (1 - signal**2)
    return z, shares


def _race(job: Job, call, **options) -> Row:
    def ours(call, **options):
        ensemble = et.Ensemble(job.widths, "tanh", c_w=C_W, c_b=C_B, **options)
        run = partial(call, ensemble, job.x, job.size, rng=0, workers=1, progress=False)
        return best_time(run, 1.0, time.process_time) / job.size

    tangent = call is et.sample_tangent_kernel
    peer = min(
        best_time(partial(explicit, job, batch, tangent, **options), 0.2, time.process_time) / batch
        for batch in (1, 4, 32)
    )
    # In turns, so that a busy moment on the host does not fall on one side of the ratio.
    rounds = [(ours(call, **options), ours(et.sample)) for _ in range(3)]
    taken, plain = map(min, zip(*rounds, strict=True))
    name = ", ".join([f"`{call.__name__}`", *(f"{key}={v!r}" for key, v in options.items())])
    note = f"a network; {taken / plain:.2f}× the time of a plain `sample`"
    return Row(name, str(job), taken, {"PyTorch float32, weights": peer}, note)


def _races(job: Job) -> list[Row]:
    with_options = [_race(job, et.sample, **options) for options in OPTIONS]
    return [*with_options, _race(job, et.sample_tangent_kernel)]


def rows() -> Iterator[Row]:
    jobs = [Job(size=20_000), Job(width=700, depth=6, inputs=11, n_0=30, size=2000)]
    for table in on_cores(1, _races, jobs):
        yield from table
