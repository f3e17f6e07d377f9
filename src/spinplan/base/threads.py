"""Work on several cores. Compiled code and NumPy release the interpreter lock, so threads are enough."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import cache
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

T = TypeVar("T")
R = TypeVar("R")


def in_parallel(function: Callable[[T], R], jobs: Iterable[T], most: int = 32) -> Iterator[R]:
    """`map` on one thread a core, and at `most` so many."""
    jobs = list(jobs)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if min(len(jobs), cores) < 2:
        yield from map(function, jobs)
        return
    with ThreadPoolExecutor(min(cores, most)) as pool:
        yield from pool.map(function, jobs)


def one_blas_thread() -> AbstractContextManager[Any]:
    """On small matrices, the BLAS library's own threads mostly wait for each other: up to 30 times slower."""
    return _libraries().limit(limits=1, user_api="blas")


@cache
def _libraries() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401 (SciPy brings its own BLAS, which is found only once it is loaded)

    return ThreadpoolController()
