"""Running a task for each series: on local Dask workers, on a Dask cluster, or in this process."""

import logging
import tempfile
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from typing import TYPE_CHECKING
from uuid import uuid4

from spinplan.base.errors import InputError, import_extra
from spinplan.study.dataset import BidsSeries
from spinplan.study.records import SeriesRecord

if TYPE_CHECKING:
    from distributed import Client

#: Fits one series, and gives its record or the reason why there is none.
Work = Callable[[BidsSeries], SeriesRecord | str]
#: Each series with what the work gave, in the order in which they finish.
Outcomes = Iterator[tuple[BidsSeries, SeriesRecord | str]]
#: Does the work for each of some series.
Runner = Callable[[Work, Sequence[BidsSeries]], Outcomes]

#: A fit uses several cores, but reads and writes on one. With a worker for every few cores, they all stay busy.
_CORES_A_WORKER = 4
#: Enough to keep workers busy and to make an adaptive cluster grow, yet no load that grows with the study.
_LEAST_QUEUED = 32


@dataclass(frozen=True)
class Workers:
    """Where series are fitted. With neither attribute, on local workers if Dask is installed.

    Attributes:
        scheduler: The address of a Dask scheduler, such as `tcp://node1:8786`.
        count: The number of local workers. With 0 the work is done in this process.
    """

    scheduler: str | None = None
    count: int | None = None

    def __post_init__(self) -> None:
        if self.scheduler is not None and self.count is not None:
            raise InputError("`workers` counts local workers, but a cluster has its own. Leave it or `scheduler` out.")
        if self.count is not None and self.count < 0:
            raise InputError(f"`workers` must be 0 or more; got {self.count}.")

    @contextmanager
    def started(self, series: int, say: Callable[[str], None]) -> Iterator[Runner]:
        """Start or reach the workers for so many `series`, until the block ends. `say` hears what a user should."""
        if series == 0 or self.count == 0:
            yield _in_turn
        elif self == Workers() and find_spec("distributed") is None:
            say('Note: Dask is not installed, so series are fitted in turn. It comes with: pip install ".[batch]"')
            yield _in_turn
        else:
            with self._client(series) as client:
                if not client.nthreads():
                    say("Waiting for a worker to join the scheduler.")
                yield partial(_on_cluster, client)

    @contextmanager
    def _client(self, series: int) -> Iterator[Client]:
        distributed = import_extra("distributed", "batch")
        import dask.system

        with ExitStack() as stack:
            address = self.scheduler
            if address is None:
                # Dask would hold numerical libraries to one thread, and a fit here should be that of `spinplan fit`.
                stack.enter_context(dask.config.set({"distributed.nanny.pre-spawn-environ": {}}))
                scratch = stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))
                count = self.count or max(1, dask.system.CPU_COUNT // _CORES_A_WORKER)
                cluster = distributed.LocalCluster(
                    n_workers=min(series, count),
                    threads_per_worker=1,
                    host="127.0.0.1",
                    dashboard_address=None,
                    # A scheduler serves its health over HTTP even with no dashboard, by default on a fixed port.
                    scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
                    memory_limit=None,
                    # Ctrl-C reaches the workers too. The command ends them, so they need not print tracebacks.
                    preload=["import signal; signal.signal(signal.SIGINT, signal.SIG_IGN)"],
                    local_directory=scratch,
                    silence_logs=logging.CRITICAL,
                )
                address = stack.enter_context(cluster).scheduler_address
            try:
                client = distributed.Client(address, set_as_default=False)
            except (OSError, ValueError) as error:
                raise InputError(
                    f"Cannot reach a Dask scheduler at {address}. Give the address that dask scheduler prints."
                ) from error
            stack.callback(client.close)
            yield client


def _in_turn(work: Work, pending: Sequence[BidsSeries]) -> Outcomes:
    return ((series, work(series)) for series in pending)


def _on_cluster(client: Client, work: Work, pending: Sequence[BidsSeries]) -> Outcomes:
    """Dask gives a dead worker's tasks to another, but after some deaths it gives up on all that were queued there.

    Those are tried again alone, so that a series which kills its worker takes no other with it.
    """
    from distributed import KilledWorker

    suspects = []
    for series, outcome in _submitted(client, work, pending):
        if isinstance(outcome, KilledWorker):
            suspects.append(series)
        else:
            yield series, _explained(outcome)
    for suspect in suspects:
        for series, outcome in _submitted(client, work, [suspect]):
            if isinstance(outcome, KilledWorker):
                yield series, "Each worker that tried it died, perhaps for lack of memory."
            else:
                yield series, _explained(outcome)


def _explained(outcome: SeriesRecord | str | Exception) -> SeriesRecord | str:
    if isinstance(outcome, Exception):
        return f"The cluster did not finish it ({type(outcome).__name__}: {outcome})."
    return outcome


def _queue_length(client: Client) -> int:
    """Room for one task that runs and one that waits on each thread, as the cluster is now."""
    threads = sum(client.nthreads().values())
    return int(max(_LEAST_QUEUED, 2 * threads))


def _submitted(
    client: Client, work: Work, pending: Sequence[BidsSeries]
) -> Iterator[tuple[BidsSeries, SeriesRecord | str | Exception]]:
    """Each series as it finishes, with its outcome or Dask's error. The queue is topped up after each."""
    from distributed import as_completed

    running: dict[Hashable, BidsSeries] = {}
    waiting = list(reversed(pending))
    finished = as_completed(loop=client.loop)
    while waiting or running:
        try:
            room = _queue_length(client) if waiting else 0
            while waiting and len(running) < room:
                future = client.submit(work, waiting[-1], key=f"spinplan-{uuid4().hex}")
                running[future.key] = waiting.pop()
                finished.add(future)
        except Exception as error:  # The scheduler is gone.
            while waiting:
                yield waiting.pop(), error
        if running:
            future = next(finished)
            try:
                outcome = future.result()
            except Exception as error:
                outcome = error
            yield running.pop(future.key), outcome
            future.release()
