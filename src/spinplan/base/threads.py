"""Work on several cores. Compiled code and NumPy release the interpreter lock, so threads are enough."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache

from threadpoolctl import ThreadpoolController


def core_count() -> int:
    """The number of cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def in_parallel[T, R](function: Callable[[T], R], jobs: Iterable[T], most: int = 32) -> Iterator[R]:
    """`map` on one thread a core, and on at `most` so many."""
    jobs = list(jobs)
    cores = core_count()
    if min(len(jobs), cores) < 2:
        yield from map(function, jobs)
        return
    with ThreadPoolExecutor(min(cores, most)) as pool:
        yield from pool.map(function, jobs)


class _BlasLimit:
    """The limit belongs to the whole process, so the first thread to want it sets it and the last lifts it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = 0
        self._limit = ExitStack()

    @contextmanager
    def __call__(self) -> Iterator[None]:
        with self._lock:
            if not self._users:
                self._limit.enter_context(_libraries().limit(limits=1, user_api="blas"))
            self._users += 1
        try:
            yield
        finally:
            with self._lock:
                self._users -= 1
                if not self._users:
                    self._limit.close()


#: A context for work on small matrices, where the BLAS library's own threads make it up to 30 times slower.
one_blas_thread = _BlasLimit()


@cache
def _libraries() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401 (SciPy brings its own BLAS, which is found only once it is loaded)

    return ThreadpoolController()
