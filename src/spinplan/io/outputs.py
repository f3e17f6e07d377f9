"""Output folders that are written whole or not at all, by one run at a time, and never at the cost of others' files."""

import glob
import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from spinplan.base.errors import InputError
from spinplan.base.threads import in_parallel
from spinplan.io.folder_lock import holding
from spinplan.io.manifests import (
    Manifest,
    digest_of,
    flush,
    manifest_path,
    read_manifest,
    write_manifest,
    written_files,
)
from spinplan.io.text import writing

# These say that a run has finished, so they are the first to go and the last to arrive.
_CLOSING = ("report.html", "summary.json")


def check_output(path: Path, inputs: Iterable[Path] = ()) -> None:
    """Refuse, before any long work, a path that cannot become an output folder."""
    with writing(path):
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
        holding(path, wait=True, abandoned=f"{glob.escape(prefix)}*"),
        writing(path),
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
    with holding(folder, wait=False, abandoned=".spinplan-*@partial-*"):
        yield


@dataclass
class _Swap:
    """What publishing does: the staged files that move in, by name; the files that go; and the manifest afterwards."""

    incoming: dict[str, Path] = field(default_factory=dict)
    outgoing: list[Path] = field(default_factory=list)
    manifest: Manifest = field(default_factory=dict)


def _publish(staging: Path, folder: Path, kind: str, protected: set[Path]) -> None:
    """Swap an earlier run's files for the staged ones, in an order that is safe to interrupt at any step."""
    manifest = manifest_path(folder, kind)
    earlier = read_manifest(manifest)
    swap = _plan_swap(staging, folder, kind, protected)
    list(in_parallel(flush, swap.incoming.values()))

    meanwhile = dict(earlier)
    for name in swap.incoming:
        meanwhile[name] = earlier.get(name, []) + swap.manifest[name]
    write_manifest(manifest, meanwhile, staging.parent)
    for target in sorted(swap.outgoing, key=lambda file: file.name not in _CLOSING):
        target.unlink()
    for name in sorted(swap.incoming, key=lambda name: Path(name).name in _CLOSING):
        target = folder / name
        target.parent.mkdir(parents=True, exist_ok=True)
        swap.incoming[name].replace(target)
    write_manifest(manifest, swap.manifest, staging.parent)


def _plan_swap(staging: Path, folder: Path, kind: str, protected: set[Path]) -> _Swap:
    """Decide about every file before any is touched, so that a refusal leaves the folder as it was."""
    swap = _Swap()
    staged = {file.relative_to(staging).as_posix(): file for file in staging.rglob("*") if file.is_file()}
    manifests = [read_manifest(file) for file in folder.glob(".spinplan-*.json")]
    fitted = written_files(folder, "fit") if kind != "fit" else set()

    names = sorted(staged)
    new_digests = list(in_parallel(digest_of, [staged[name] for name in names]))
    old_digests = list(in_parallel(_present_digest, [folder / name for name in names]))
    for name, digest, present in zip(names, new_digests, old_digests, strict=True):
        target = folder / name
        check_output(target.parent)
        if os.path.lexists(target):
            if target.resolve() in protected:
                if present != digest:
                    raise InputError(f"{target} is an input and would be overwritten. Give `output` another folder.")
                continue
            if target in fitted:
                raise InputError(f"{target} belongs to a fit and would be overwritten. Give `output` another folder.")
            if not any(present in manifest.get(name, ()) for manifest in manifests):
                raise InputError(
                    f"{target} exists, and spinplan did not write it or it has been changed since. "
                    "Move it away, or give `output` another folder."
                )
            swap.outgoing.append(target)
        swap.incoming[name] = staged[name]
        swap.manifest[name] = [digest]

    for name, digests in read_manifest(manifest_path(folder, kind)).items():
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


def _staging_prefix(kind: str) -> str:
    return f"{manifest_path(Path(), kind).stem}@partial-"
