"""The hidden record of the files that a run wrote in a folder, by which a later run knows its own."""

import hashlib
import os
from pathlib import Path
from urllib.parse import quote

from spinplan.base.errors import InputError
from spinplan.io.text import read_json, write_json

#: The files that one kind of run wrote, each with the digests that it may have (two while it is being replaced).
Manifest = dict[str, list[str]]


def written_files(folder: Path, kind: str) -> set[Path]:
    """The files that the last run of this kind wrote in `folder`."""
    return {folder / name for name in read_manifest(manifest_path(folder, kind))}


def digest_of(path: Path) -> str:
    """The SHA-256 of a file."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def manifest_path(folder: Path, kind: str) -> Path:
    """Where the manifest of this kind of run lies."""
    return folder / f".spinplan-{quote(kind, safe='')}.json"


def read_manifest(path: Path) -> Manifest:
    """A missing or damaged manifest claims nothing, which protects every file."""
    try:
        content = read_json(path)
    except InputError:
        return {}
    if not isinstance(content, dict):
        return {}
    return {name: digests for name, digests in content.items() if isinstance(digests, list) and _lies_inside(name)}


def write_manifest(path: Path, manifest: Manifest, scratch: Path) -> None:
    """Replace a manifest in one step. The folder `scratch` lies on the same file system."""
    draft = scratch / "manifest"
    write_json(draft, dict(sorted(manifest.items())))
    flush(draft)
    draft.replace(path)


def flush(path: Path) -> None:
    """Make sure that a file is on the disk."""
    with path.open("rb+") as file:
        os.fsync(file.fileno())


def _lies_inside(name: str) -> bool:
    return not Path(name).is_absolute() and ".." not in Path(name).parts
