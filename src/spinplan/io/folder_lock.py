"""The lock by which one run at a time writes in a folder."""

import itertools
import os
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout

from spinplan.base.errors import InputError
from spinplan.base.progress import track
from spinplan.io.text import writing

# Hidden, so that the BIDS validator passes over one that a killed run left.
_LOCK_FILE = ".spinplan.lock"
# Publishing takes a moment, so a wait is announced only when it has lasted this many seconds.
_SILENT_WAIT = 1


@contextmanager
def holding(folder: Path, *, wait: bool, abandoned: str) -> Iterator[None]:
    """Make and lock a folder, and clear the staging folders of killed runs, whose names match `abandoned`.

    The system frees the lock when its process ends, however it ends. If the block fails, new folders are removed.
    """
    created = [each for each in (folder, *folder.absolute().parents) if not os.path.lexists(each)]
    # As a singleton, the lock knows whether this thread holds it already.
    lock = FileLock(folder.resolve() / _LOCK_FILE, is_singleton=True)
    try:
        with ExitStack() as stack:
            if lock.is_locked and not wait:
                raise _busy(folder)
            if not lock.is_locked and _acquire(lock, folder, wait):
                stack.callback(_release, lock)
                for staging in folder.glob(abandoned):
                    shutil.rmtree(staging, ignore_errors=True)
            yield
    except BaseException:
        for each in created:
            with suppress(OSError):
                each.rmdir()
        raise


def _acquire(lock: BaseFileLock, folder: Path, wait: bool) -> bool:
    """Take the lock. False means that none can be had, as on some network file systems, and the run goes without."""
    attempts = track(itertools.count(), f"Waiting for another run that writes in {folder}")
    while True:
        with writing(folder):
            folder.mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire(timeout=_SILENT_WAIT if wait else 0)
            return True
        except Timeout:
            if not wait:
                raise _busy(folder) from None
            next(attempts)
        except FileNotFoundError:
            continue  # The run that made the folder has failed and removed it.
        except PermissionError:
            return False  # The lock file is another user's, and nothing shows whether their run is alive.
        except OSError:
            _remove_lock_file(lock)
            return False


def _release(lock: BaseFileLock) -> None:
    # The file goes while it is still held: a run that waited on it then sees that it is gone, and makes a new one.
    _remove_lock_file(lock)
    lock.release()


def _remove_lock_file(lock: BaseFileLock) -> None:
    with suppress(OSError):  # Windows cannot remove an open file; there the library does so on release.
        Path(lock.lock_file).unlink()


def _busy(folder: Path) -> InputError:
    return InputError(f"Another run is writing in {folder}. Wait until it ends, or give `output` another folder.")
