"""Output folders that are written whole or not at all, by one run at a time, and never at the cost of others' files."""

import csv
import glob
import hashlib
import itertools
import json
import math
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np
from filelock import BaseFileLock, FileLock, Timeout

from spinplan.base.errors import InputError
from spinplan.base.progress import track
from spinplan.io.text import read_json

#: The files that one kind of run wrote, each with the digests that it may have (two while it is being replaced).
Manifest = dict[str, list[str]]

# These say that a run has finished, so they are the first to go and the last to arrive.
_CLOSING = ("report.html", "summary.json")
# Hidden, so that the BIDS validator passes over one that a killed run left.
_LOCK_FILE = ".spinplan.lock"
# Publishing takes a moment, so a wait is announced only when it has lasted this many seconds.
_SILENT_WAIT = 1
# A spreadsheet runs a cell that starts with one of these.
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def check_output(path: Path, inputs: Iterable[Path] = ()) -> None:
    """Refuse, before any long work, a path that cannot become an output folder."""
    with _writing(path):
        existing = next(folder for folder in (path, *path.absolute().parents) if os.path.lexists(folder))
        if not existing.is_dir():
            what = "an input file" if existing.resolve() in {file.resolve() for file in inputs} else "a file"
            raise InputError(f"{existing} is {what}, not a folder. Give `output` a folder.")
        if not os.access(existing, os.W_OK | os.X_OK):
            raise InputError(f"There is no permission to write in {existing}. Give `output` another folder.")


@contextmanager
def output_folder(path: Path, *, kind: str, inputs: Iterable[Path] = ()) -> Iterator[Path]:
    """Yield an empty staging folder whose files move into `path` if the block succeeds.

    They replace all that the last run of the same `kind` wrote there. A file among `inputs`, or one whose content
    spinplan did not write, is never replaced or removed. Runs of different kinds may share a folder and replace
    one another's files, except a fit's, whose maps are of little use without their summary.

    While another process or thread holds the folder, this waits for it.
    """
    protected = {file.resolve() for file in inputs}
    check_output(path, protected)
    prefix = _staging_prefix(kind)
    with (
        _holding(path, wait=True, abandoned=f"{glob.escape(prefix)}*"),
        _writing(path),
        tempfile.TemporaryDirectory(prefix=prefix, dir=path, ignore_cleanup_errors=True) as scratch,
    ):
        staging = Path(scratch, "files")
        staging.mkdir()
        yield staging
        _publish(staging, path, kind, protected)


@contextmanager
def exclusive(folder: Path) -> Iterator[None]:
    """Hold a folder for a long run, or refuse at once if another run holds it.

    The thread that holds it may call `output_folder` on it. Its subfolders are not held, so workers can publish there.
    """
    check_output(folder)
    with _holding(folder, wait=False, abandoned=".spinplan-*@partial-*"):
        yield


def written_files(folder: Path, kind: str) -> set[Path]:
    """The files that the last run of this kind wrote in `folder`."""
    return {folder / name for name in _read_manifest(_manifest_path(folder, kind))}


def digest_of(path: Path) -> str:
    """The SHA-256 of a file."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def write_json(path: Path, content: Any) -> None:
    """Write strict JSON. NumPy values and paths are allowed; numbers that are not finite become null."""
    path.write_text(json.dumps(json_ready(content), indent=2, allow_nan=False) + "\n", encoding="utf-8")


def json_ready(value: Any) -> Any:
    """`value` in the types that JSON has, with None for numbers that are not finite."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): json_ready(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [json_ready(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return str(value) if isinstance(value, Path) else value


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Write a table in which no text can run as a spreadsheet formula. Numbers that are not finite are left empty."""
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        for row in (header, *rows):
            writer.writerow(map(_cell, row))


def _cell(value: Any) -> Any:
    plain = json_ready(value)
    if isinstance(plain, str):
        return f"'{plain}" if plain.startswith(_FORMULA_STARTS) else plain
    # A float32 prints its own shortest digits; widened, it would print seventeen.
    return value if plain is not None else None


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot write in {path}: {error.strerror or error}.") from error


@contextmanager
def _holding(folder: Path, *, wait: bool, abandoned: str) -> Iterator[None]:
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
        with _writing(folder):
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


@dataclass
class _Swap:
    """What publishing does: the staged files that move in, by name; the files that go; and the manifest afterwards."""

    incoming: dict[str, Path] = field(default_factory=dict)
    outgoing: list[Path] = field(default_factory=list)
    manifest: Manifest = field(default_factory=dict)


def _publish(staging: Path, folder: Path, kind: str, protected: set[Path]) -> None:
    """Swap an earlier run's files for the staged ones, in an order that is safe to interrupt at any step."""
    manifest_path = _manifest_path(folder, kind)
    earlier = _read_manifest(manifest_path)
    swap = _plan_swap(staging, folder, kind, protected)
    for file in swap.incoming.values():
        _flush(file)

    meanwhile = dict(earlier)
    for name in swap.incoming:
        meanwhile[name] = earlier.get(name, []) + swap.manifest[name]
    _write_manifest(manifest_path, meanwhile, staging.parent)
    for target in sorted(swap.outgoing, key=lambda file: file.name not in _CLOSING):
        target.unlink()
    for name in sorted(swap.incoming, key=lambda name: Path(name).name in _CLOSING):
        target = folder / name
        target.parent.mkdir(parents=True, exist_ok=True)
        swap.incoming[name].replace(target)
    _write_manifest(manifest_path, swap.manifest, staging.parent)


def _plan_swap(staging: Path, folder: Path, kind: str, protected: set[Path]) -> _Swap:
    """Decide about every file before any is touched, so that a refusal leaves the folder as it was."""
    swap = _Swap()
    staged = {file.relative_to(staging).as_posix(): file for file in staging.rglob("*") if file.is_file()}
    manifests = [_read_manifest(file) for file in folder.glob(".spinplan-*.json")]
    fitted = written_files(folder, "fit") if kind != "fit" else set()

    for name, file in sorted(staged.items()):
        target = folder / name
        check_output(target.parent)
        digest = digest_of(file)
        if os.path.lexists(target):
            if target.resolve() in protected:
                if _present_digest(target) != digest:
                    raise InputError(f"{target} is an input and would be overwritten. Give `output` another folder.")
                continue
            if target in fitted:
                raise InputError(f"{target} belongs to a fit and would be overwritten. Give `output` another folder.")
            present = _present_digest(target)
            if not any(present in manifest.get(name, ()) for manifest in manifests):
                raise InputError(
                    f"{target} exists, and spinplan did not write it or it has been changed since. "
                    "Move it away, or give `output` another folder."
                )
            swap.outgoing.append(target)
        swap.incoming[name] = file
        swap.manifest[name] = [digest]

    for name, digests in _read_manifest(_manifest_path(folder, kind)).items():
        target = folder / name
        if name in swap.incoming or not os.path.lexists(target):
            continue
        if target.resolve() in protected:
            swap.manifest[name] = digests
        elif _present_digest(target) in digests:
            swap.outgoing.append(target)
    return swap


def _present_digest(path: Path) -> str | None:
    """The digest of a plain file. spinplan writes no link, so a link has none."""
    return digest_of(path) if path.is_file() and not path.is_symlink() else None


def _manifest_path(folder: Path, kind: str) -> Path:
    return folder / f".spinplan-{quote(kind, safe='')}.json"


def _staging_prefix(kind: str) -> str:
    return f"{_manifest_path(Path(), kind).stem}@partial-"


def _read_manifest(path: Path) -> Manifest:
    """A missing or damaged manifest claims nothing, which protects every file."""
    try:
        content = read_json(path)
    except InputError:
        return {}
    if not isinstance(content, dict):
        return {}
    return {name: digests for name, digests in content.items() if isinstance(digests, list) and _lies_inside(name)}


def _lies_inside(name: str) -> bool:
    return not Path(name).is_absolute() and ".." not in Path(name).parts


def _write_manifest(path: Path, manifest: Manifest, scratch: Path) -> None:
    draft = scratch / "manifest"
    write_json(draft, dict(sorted(manifest.items())))
    _flush(draft)
    draft.replace(path)


def _flush(path: Path) -> None:
    with path.open("rb+") as file:
        os.fsync(file.fileno())
