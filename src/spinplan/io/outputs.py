"""Output folders that are written whole or not at all, and never at the cost of someone else's file."""

import csv
import glob
import hashlib
import json
import math
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np

from spinplan.base.errors import InputError
from spinplan.io.text import read_json

#: The files that one kind of run wrote, each with the digests that it may have (two while it is being replaced).
Manifest = dict[str, list[str]]

# These say that a run has finished, so they are the first to go and the last to arrive.
_CLOSING = ("report.html", "summary.json")


def check_output(path: Path, inputs: Iterable[Path] = ()) -> None:
    """Refuse, before any long work, a path that cannot become an output folder."""
    with _writing(path):
        existing = next(folder for folder in (path, *path.absolute().parents) if os.path.lexists(folder))
        if not existing.is_dir():
            what = "an input file" if existing.resolve() in {file.resolve() for file in inputs} else "a file"
            raise InputError(f"{existing} is {what}, not a folder. Give -o a folder.")
        if not os.access(existing, os.W_OK | os.X_OK):
            raise InputError(f"There is no permission to write in {existing}. Give -o another folder.")


@contextmanager
def output_folder(path: Path, *, kind: str, inputs: Iterable[Path] = ()) -> Iterator[Path]:
    """Yield an empty staging folder whose files move into `path` if the block succeeds.

    They replace all that the last run of the same `kind` wrote there. A file among `inputs`, or one whose content
    spinplan did not write, is never replaced or removed. Runs of different kinds may share a folder and replace
    one another's files, except a fit's, whose maps are of little use without their summary.
    """
    protected = {file.resolve() for file in inputs}
    check_output(path, protected)
    created = [folder for folder in (path, *path.absolute().parents) if not folder.exists()]
    prefix = f"{_manifest_path(path, kind).stem}@partial-"
    try:
        with _writing(path):
            path.mkdir(parents=True, exist_ok=True)
            for abandoned in path.glob(f"{glob.escape(prefix)}*"):
                shutil.rmtree(abandoned, ignore_errors=True)
            with tempfile.TemporaryDirectory(prefix=prefix, dir=path, ignore_cleanup_errors=True) as scratch:
                staging = Path(scratch, "files")
                staging.mkdir()
                yield staging
                _publish(staging, path, kind, protected)
    except BaseException:
        for folder in created:
            with suppress(OSError):
                folder.rmdir()
        raise


def written_files(folder: Path, kind: str) -> set[Path]:
    """The files that the last run of this kind wrote in `folder`."""
    return {folder / name for name in _read_manifest(_manifest_path(folder, kind))}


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
        csv.writer(file).writerows([_cell(value) for value in row] for row in (header, *rows))


def _cell(value: Any) -> Any:
    plain = json_ready(value)
    if isinstance(plain, str):
        return f"'{plain}" if plain.startswith(("=", "+", "-", "@", "\t", "\r")) else plain
    # A float32 prints its own shortest digits; widened, it would print seventeen.
    return value if plain is not None else None


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot write in {path}: {error.strerror or error}.") from error


def _publish(staging: Path, folder: Path, kind: str, protected: set[Path]) -> None:
    """Swap an earlier run's files for the staged ones, in an order that is safe to interrupt at any step."""
    staged = {file.relative_to(staging).as_posix(): file for file in staging.rglob("*") if file.is_file()}
    written = {name: [digest_of(file)] for name, file in staged.items()}
    record = _manifest_path(folder, kind)
    earlier = _read_manifest(record)
    manifests = [_read_manifest(file) for file in folder.glob(".spinplan-*.json")]
    fitted = written_files(folder, "fit") if kind != "fit" else set()

    outgoing, kept = [], {}
    for name in sorted({*earlier, *staged}):
        target = folder / name
        if name in staged:
            check_output(target.parent)
        if not os.path.lexists(target):
            continue
        digest = digest_of(target) if target.is_file() and not target.is_symlink() else None
        ours = any(digest in manifest.get(name, ()) for manifest in (manifests if name in staged else [earlier]))
        if target.resolve() in protected:
            if name in staged and [digest] != written[name]:
                raise InputError(f"{target} is an input and would be overwritten. Give -o another folder.")
            staged.pop(name, None)
            written.pop(name, None)
            if name in earlier:
                kept[name] = earlier[name]
        elif name in staged and target in fitted:
            raise InputError(f"{target} belongs to a fit and would be overwritten. Give -o another folder.")
        elif ours:
            outgoing.append(target)
        elif name in staged:
            raise InputError(
                f"{target} exists, and spinplan did not write it or it has been changed since. "
                "Move it away, or give -o another folder."
            )

    for file in staged.values():
        _flush(file)
    both = {name: earlier.get(name, []) + written.get(name, []) for name in {*earlier, *written}}
    _write_manifest(record, both, staging.parent)
    for target in sorted(outgoing, key=lambda file: file.name not in _CLOSING):
        target.unlink()
    for name, file in sorted(staged.items(), key=lambda item: (item[1].name in _CLOSING, item[0])):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        file.replace(folder / name)
    _write_manifest(record, kept | written, staging.parent)


def _manifest_path(folder: Path, kind: str) -> Path:
    # One manifest a kind, so runs of different kinds need no lock.
    return folder / f".spinplan-{quote(kind, safe='')}.json"


def _read_manifest(path: Path) -> Manifest:
    """A missing or damaged manifest claims nothing, which protects every file."""
    try:
        content = read_json(path)
    except InputError:
        return {}
    return {
        name: digests
        for name, digests in (content.items() if isinstance(content, dict) else ())
        if isinstance(digests, list) and not Path(name).is_absolute() and ".." not in Path(name).parts
    }


def _write_manifest(path: Path, manifest: Manifest, scratch: Path) -> None:
    draft = scratch / "manifest"
    write_json(draft, dict(sorted(manifest.items())))
    _flush(draft)
    draft.replace(path)


def digest_of(path: Path) -> str:
    """The SHA-256 of a file."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _flush(path: Path) -> None:
    with path.open("rb+") as file:
        os.fsync(file.fileno())
