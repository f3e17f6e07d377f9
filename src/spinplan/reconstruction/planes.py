"""Work on the independent planes of a volume, spread over the cores."""

from collections.abc import Callable

from spinplan.base.progress import track
from spinplan.base.threads import in_parallel, one_blas_thread

#: Each thread holds the working arrays of one plane, so their number is capped to bound the memory.
_MOST_THREADS = 8


def for_each_plane(work: Callable[[int], None], count: int, label: str) -> None:
    """Call `work` with each index under `count`, on a pool of threads. Progress is shown under `label`."""
    with one_blas_thread():
        for _ in track(in_parallel(work, range(count), _MOST_THREADS), label, count):
            pass
