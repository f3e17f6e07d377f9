"""Work on the independent planes of a volume, spread over the cores."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from threadpoolctl import threadpool_limits

from spinplan.progress import track

_MOST_THREADS = 8


def for_each_plane(work: Callable[[int], None], count: int, label: str) -> None:
    """Call `work` with each index under `count`, on a pool of threads."""
    # On matrices this small, the BLAS library's own threads mostly wait for each other: up to 30 times slower.
    with threadpool_limits(1, "blas"), ThreadPoolExecutor(min(os.cpu_count() or 1, _MOST_THREADS)) as pool:
        for _ in track(pool.map(work, range(count)), label, count):
            pass
