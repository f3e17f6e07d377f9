"""Withdrawing the files of one series, or of the whole study."""

from contextlib import suppress
from pathlib import Path

from spinplan.base.errors import InputError
from spinplan.io.manifests import digest_of, written_files
from spinplan.io.outputs import output_folder
from spinplan.io.text import reading


def digest(path: Path) -> str:
    """The SHA-256 of a file."""
    with reading(path, "a file"):
        return digest_of(path)


def withdraw(folder: Path, kind: str) -> list[str]:
    """Remove what an earlier run wrote, and give a note for each file that is hidden in place of being removed.

    That is a file changed since, which may be somebody's work; or any file, if a full disk prevents the removal.
    """
    earlier = written_files(folder, kind)
    if earlier:
        # Publishing nothing removes every earlier file that is unchanged.
        with suppress(InputError), output_folder(folder, kind=kind):
            pass
    notes = []
    for path in filter(Path.is_file, sorted(earlier)):
        with suppress(OSError, InputError):
            kept = path.rename(path.with_name(f".{path.name}.{digest(path)[:8]}.replaced"))
            notes.append(f"The earlier {path.name} is kept as {kept.name}.")
    return notes
