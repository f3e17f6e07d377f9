"""Publishing and withdrawing the files of one series, or of the whole study."""

import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from spinplan.base.errors import InputError
from spinplan.io.outputs import digest_of, output_folder, written_files
from spinplan.io.text import reading


def digest(path: Path) -> str:
    """The SHA-256 of a file."""
    with reading(path, "a file"):
        return digest_of(path)


@contextmanager
def publishing(folder: Path, kind: str, inputs: Iterable[Path] = ()) -> Iterator[Path]:
    """`output_folder`, one process at a time: a worker can outlive a killed command and meet the next run's."""
    with ExitStack() as stack:
        if sys.platform != "win32":
            import fcntl

            with suppress(OSError):  # Some network file systems have no locks.
                folder.mkdir(parents=True, exist_ok=True)
                handle = os.open(folder, os.O_RDONLY)
                stack.callback(os.close, handle)
                fcntl.flock(handle, fcntl.LOCK_EX)
        yield stack.enter_context(output_folder(folder, kind=kind, inputs=inputs))


def withdraw(folder: Path, kind: str) -> list[str]:
    """Remove what an earlier run wrote, and give a note for each file that is hidden in place of being removed.

    That is a file changed since, which may be somebody's work; or any file, if a full disk prevents the removal.
    """
    earlier, notes = written_files(folder, kind), []
    if earlier:
        with suppress(InputError), publishing(folder, kind):
            pass
    for path in filter(Path.is_file, sorted(earlier)):
        with suppress(OSError, InputError):
            kept = path.rename(path.with_name(f".{path.name}.{digest(path)[:8]}.replaced"))
            notes.append(f"The earlier {path.name} is kept as {kept.name}.")
    return notes
