"""Sharing the cores: a request to stop, and a limit on the threads of BLAS."""

import os
import threading
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from functools import cache

import scipy.linalg  # noqa: F401  (SciPy has its own BLAS, which must be loaded to be found.)
from threadpoolctl import ThreadpoolController

stop_request: ContextVar[threading.Event | None] = ContextVar("stop_request", default=None)


def stop_if_asked() -> None:
    request = stop_request.get()
    if request is not None and request.is_set():
        raise CancelledError


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


class _BlasLimit:
    """BLAS's own threads would compete with ours, and make the bits depend on their number.

    The limit is global, so of several overlapping calls the first sets it and the last lifts it.
    """

    def __init__(self) -> None:
        self._limit = ExitStack()
        self._reset()

    def _reset(self) -> None:
        self._lock, self._holders = threading.Lock(), 0
        self._limit.close()

    @contextmanager
    def __call__(self) -> Iterator[None]:
        with self._lock:
            if self._holders == 0:
                self._limit.enter_context(_blas().limit(limits=1))
            self._holders += 1
        try:
            yield
        finally:
            with self._lock:
                self._holders -= 1
                if self._holders == 0:
                    self._limit.close()


one_blas_thread = _BlasLimit()
if hasattr(os, "register_at_fork"):  # A child inherits the count, but not the threads behind it.
    os.register_at_fork(after_in_child=one_blas_thread._reset)
