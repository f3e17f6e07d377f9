"""Finding the images in the files and folders that a user names."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from spinplan.base.errors import InputError
from spinplan.io.manifests import written_files
from spinplan.io.nifti import is_nifti, read_sidecar
from spinplan.io.scanner import headers
from spinplan.io.scanner.keys import HeaderKeys
from spinplan.io.scanner.look_locker import with_inversion_times
from spinplan.io.scanner.sidecars import nifti_volumes
from spinplan.io.scanner.volumes import Volume, grouped, natural_key, series_numbers
from spinplan.io.text import reading

#: A DICOM file has "DICM" after a preamble of this many bytes.
_PREAMBLE = 128
#: A file without the preamble opens with one of the first elements of group 0008.
_FIRST_ELEMENT = re.compile(rb"\x08\x00[\x00\x01\x05\x08\x12\x16]\x00")


@dataclass(frozen=True)
class FoundVolumes:
    """Volumes in the order of series and instance, and for each file the index of the source that led to it."""

    volumes: list[Volume]
    ranks: dict[Path, int]
    notes: list[str]

    def rank(self, volume: Volume) -> int:
        """The index of the first source that holds a part of the volume."""
        return min(self.ranks[path] for path in volume.paths)


def find_volumes(sources: Sequence[Path], keys: HeaderKeys, sidecars: Mapping[Path, headers.Fields]) -> FoundVolumes:
    """Read the header of every NIfTI and DICOM image. In a folder, other files are passed over."""
    ranks: dict[Path, int] = {}
    for rank, source in enumerate(sources):
        paths = _walk(source) if source.is_dir() else [source]
        for path in paths:
            ranks.setdefault(path, rank)
    volumes = _nifti_volumes([path for path in ranks if is_nifti(path)], keys, sidecars)
    notes = []
    if dicom := _dicom_files([path for path in ranks if not is_nifti(path)], sources):
        from spinplan.io.scanner.dicom import dicom_volumes  # Only now, because pydicom is slow to import.

        originals = dicom_volumes(dicom, keys)
        numbers = series_numbers(originals)
        if any(volume.number in numbers for volume in volumes):
            notes.append("Read the DICOM files, and not the NIfTI files that were converted from them.")
        volumes = originals + [volume for volume in volumes if volume.number not in numbers]
    if not volumes:
        raise InputError(
            f"Found no MR image in DICOM or NIfTI format in {', '.join(map(str, sources[:3]))}. "
            "Unpack any archive first, and name a .npy or .mat file itself."
        )
    return FoundVolumes(sorted(volumes, key=lambda volume: volume.order), ranks, notes)


def _nifti_volumes(paths: Sequence[Path], keys: HeaderKeys, sidecars: Mapping[Path, headers.Fields]) -> list[Volume]:
    overrides = {path.resolve(): sidecar for path, sidecar in sidecars.items()}
    volumes = []
    for path in paths:
        sidecar = overrides.get(path.resolve())
        volumes += nifti_volumes(path, read_sidecar(path) if sidecar is None else sidecar, keys)
    timed = []
    for series in grouped(volumes, lambda volume: volume.series):
        timed += with_inversion_times(series, series, keys)
    return timed


def _walk(folder: Path, above: frozenset[Path] = frozenset()) -> Iterator[Path]:
    """Every file, in natural order, except hidden ones and the maps of an earlier fit."""
    if folder.resolve() in above:  # A link back to a folder that holds this one.
        return
    try:
        entries = sorted(folder.iterdir(), key=natural_key)
    except OSError as error:
        raise InputError(f"Cannot read the folder {folder}: {error.strerror}.") from error
    maps = written_files(folder, "fit")
    for path in entries:
        if path.name.startswith(".") or path in maps:
            continue
        if path.is_dir():
            yield from _walk(path, above | {folder.resolve()})
        elif path.is_file() or path.is_symlink():
            yield path


def _dicom_files(paths: Sequence[Path], named: Sequence[Path]) -> list[Path]:
    """The DICOM files. Any other file that is named like them is a damaged one, whose image would go missing."""
    dicom = dict.fromkeys(filter(_is_dicom, paths))
    patterns = {_name_pattern(path) for path in dicom if re.search(r"\d", path.name)}
    for path in paths:
        if path in dicom or path.suffix.lower() in (".json", ".bval", ".bvec"):
            continue
        if path.suffix.lower() in (".dcm", ".ima") or _name_pattern(path) in patterns:
            raise InputError(f"{path} is truncated or is not DICOM. Copy it again, or remove it.")
        if path in named:
            raise InputError(f"{path} is not an image that spinplan reads: DICOM, NIfTI, .npy or .mat.")
    return list(dicom)


def _name_pattern(path: Path) -> tuple[Path, str]:
    """Equal for the files of one folder whose names differ only in their digits."""
    return path.parent, re.sub(r"\d", "0", path.name)


def _is_dicom(path: Path) -> bool:
    with reading(path, "an image"), path.open("rb") as file:
        start = file.read(_PREAMBLE + len(b"DICM"))
    return start[_PREAMBLE:] == b"DICM" or bool(_FIRST_ELEMENT.match(start))
