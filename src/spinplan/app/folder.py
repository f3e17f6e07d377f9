"""The one folder that the app reads and writes under: the one that it was started in."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from spinplan.base.errors import InputError
from spinplan.io.arrays import split_source
from spinplan.io.tables.numbers import read_numbers, source_files

#: Where the app keeps the examples that it simulates and the regions that are drawn.
OWN = "spinplan-app"
#: The most entries of one folder that are offered to choose from.
_MOST_LISTED = 500


def inside(text: str) -> str:
    """A path or file.mat:variable from a page, made relative, once all that it leads to is known to lie inside."""
    text = text.strip()
    if not text or "\0" in text:
        raise InputError("Give the name of a file or a folder.")
    path, variable = split_source(text)
    try:
        check_inside([path])  # first, so that nothing outside is even listed
        with suppress(FileNotFoundError):  # as a new folder for results is
            path.stat()
        check_inside(_links(path))
    except OSError as error:  # Its name is too long, or its links form a loop.
        raise InputError(f"{text[:80]} cannot be used: {getattr(error, 'strerror', error)}.") from error
    relative = os.path.relpath(path.resolve() if ".." in path.parts or path.is_absolute() else path)
    relative = f"./{relative}" if relative.startswith("-") else relative  # A command would take it for an option.
    return relative if variable is None else f"{relative}:{variable}"


def check_inside(paths: Iterable[Path]) -> None:
    """Refuse any path that lies outside the folder, or links to there."""
    for path in paths:
        if not path.resolve().is_relative_to(Path.cwd()):
            raise InputError(f"{path} leads outside the folder that spinplan app was started in.")


def values_or_files(text: str) -> object:
    """What was typed for a setting: its numbers, or else the names of files in the folder that hold them."""
    if "\0" in text:
        raise InputError("Give numbers, or the name of a file.")
    if not (files := source_files(text)):
        return read_numbers(text).tolist()
    for file in files:
        inside(str(file))
    return text


def listing(text: str) -> list[tuple[str, bool]]:
    """The path of each visible entry of a folder, and whether it is a folder too. Folders come first."""
    folder = Path(text)
    check_inside([folder])
    try:
        entries = [path for path in folder.iterdir() if not path.name.startswith(".")]
        entries = [path for path in entries if path.resolve().is_relative_to(Path.cwd())]
    except OSError as error:
        raise InputError(f"{text} cannot be listed.") from error
    listed = [(str(path), path.is_dir()) for path in entries]
    return sorted(listed, key=lambda entry: (not entry[1], entry[0]))[:_MOST_LISTED]


def _links(path: Path) -> Iterable[Path]:
    """The links that a reader of `path` may follow: all below a folder, or those among a file's sidecars."""
    if not path.is_dir():
        stem = path.name.partition(".")[0]
        yield from (each for each in path.parent.glob("*") if each.name.startswith(f"{stem}.") and each.is_symlink())
        return
    seen = set()
    for above, folders, files in os.walk(path, followlinks=True):
        seen.add(Path(above).resolve())
        # The caller refuses a link before the walk goes on through it.
        yield from filter(Path.is_symlink, (Path(above, name) for name in (*folders, *files)))
        folders[:] = [name for name in folders if Path(above, name).resolve() not in seen]
