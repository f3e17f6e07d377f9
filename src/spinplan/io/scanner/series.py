"""A series of measurements, from whatever files the user has. docs/scanner-files.md gives the rules."""

import math
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from types import MappingProxyType
from typing import Any

import numpy as np
from nibabel.affines import voxel_sizes

from spinplan.base import limits
from spinplan.base.errors import InputError
from spinplan.base.units import convertible, factor
from spinplan.io.arrays import is_array_file, split_source
from spinplan.io.images import same_grid
from spinplan.io.scanner import headers
from spinplan.io.scanner.array_series import read_arrays, stack
from spinplan.io.scanner.experiments import split_series, summarise
from spinplan.io.scanner.keys import HeaderKeys
from spinplan.io.scanner.request import Request, Series
from spinplan.io.scanner.scanner_series import read_scanner_files
from spinplan.io.scanner.sources import find_volumes

__all__ = ["Series", "list_series", "read_series"]

#: Voxel sizes are given to these decimals of a millimetre, beyond which single precision shows.
_SIZE_DECIMALS = 4


def read_series(
    sources: str | Path | Sequence[str | Path],
    *,
    keys: Sequence[str] = (),
    key_units: Mapping[str, str] = MappingProxyType({}),
    count: int | None = None,
    channels: int | None = None,
    axis: int | None = None,
    series: Sequence[str] = (),
    tags: Mapping[str, str] = MappingProxyType({}),
    ignored: Sequence[str] = (),
    sidecars: Mapping[Path, headers.Fields] = MappingProxyType({}),
    components: Mapping[str, str | int] = MappingProxyType({}),
    paired: bool = False,
) -> Series:
    """Read DICOM or NIfTI files and folders, `.npy` files or `file.mat:variable`.

    Args:
        sources: With `channels`, one for each channel or one array that holds them all.
        keys: The header keys that the model uses, the main one first. With none, whichever varies most is the main.
            Any sidecar key, DICOM keyword or tag `gggg,eeee` may be one.
        key_units: The unit in which to give a key. A time is taken to be in seconds in a sidecar and in ms in DICOM.
            Any other quantity of the model's own is taken to be in this unit already.
        count: The length of a schedule that the user gave. It finds an array's measurement axis.
        channels: The number of channels, for a model that has them.
        axis: The measurement axis of an array, counted from 0.
        series: Series numbers, ranges or descriptions to choose.
        tags: Where to find a key's value: a DICOM keyword, `gggg,eeee`, a sidecar key or `filename`, with an optional
            `:regex` of one group. A time is in seconds if it is a sidecar's own number, and otherwise in ms.
        ignored: Keys that may vary between the measurements although the model does not use them.
        sidecars: Sidecars to use in place of those beside the NIfTI files.
        components: Which images are "magnitude", "phase", "real" or "imaginary", whatever their headers say: series
            numbers as in `series`, or a pattern for the file names, such as `*_ph.nii.gz`.
        paired: Each measurement was made twice, as a phase-cycled pair.
    """
    sources = [sources] if isinstance(sources, str | Path) else sources
    if not sources:
        raise InputError("No data was given. Name a folder, NIfTI files, a .npy file or file.mat:variable.")
    header_keys = HeaderKeys(keys, key_units, tags)
    pulsed = channels is not None
    request = Request(header_keys, count, channels, axis, series, ignored, sidecars, components, pulsed, paired)
    # Real headers break the standard in harmless ways, and the libraries' warnings quote them, patient details too.
    with warnings.catch_warnings(action="ignore"):
        result = _read_channels(sources, request) if len(sources) == channels else _read(sources, request)
    return _with_units(_with_size(result, request, sources[0]), header_keys)


def list_series(sources: Sequence[str | Path]) -> list[dict[str, Any]]:
    """What the DICOM and NIfTI headers say of each series, ready for JSON. `description` is the scanner's free text."""
    paths = [path for path, _ in map(split_source, sources) if not is_array_file(path)]
    with warnings.catch_warnings(action="ignore"):
        volumes = find_volumes(paths, HeaderKeys(), {}).volumes if paths else []
    return [summarise(group) for group in split_series(volumes)]


def _with_size(series: Series, request: Request, source: str | Path) -> Series:
    """The series with its size checked and described, and with each note once."""
    grid = series.data.shape[:-2] if request.channels else series.data.shape[:-1]
    length = series.data.shape[-1]
    limits.VOXELS.check(math.prod(grid), source)
    limits.MEASUREMENTS.check(length, source)
    notes = list(dict.fromkeys(series.notes))
    count = request.count
    if count is not None and count != length:
        notes.append(f"The schedule has {count} values for {length} frames: {count // length} pulses a frame.")
    voxel_size = None if series.affine is None else np.round(voxel_sizes(series.affine), _SIZE_DECIMALS).tolist()
    size = {"shape": list(grid), "measurements": length, "voxel_size_mm": voxel_size}
    return replace(series, notes=tuple(notes), description=series.description | size)


def _with_units(series: Series, keys: HeaderKeys) -> Series:
    """The series with its header in the units that the model wants, and with every unit stated."""
    file_format = series.description["format"]
    header, units, stored_units = {}, {}, {}
    for key, values in series.header.items():
        held = keys.unit(key)
        wanted = keys.wanted_units.get(key)
        units[key] = wanted if convertible(wanted, held) else held
        header[key] = values * factor(held, units[key])
        stored_units[key] = "s" if file_format == "NIfTI" and keys.in_seconds(key) else held
    standard = [key for key in header if key not in keys.tags and not headers.is_private_tag(key)]
    fixed_units = frozenset(standard if file_format == "DICOM" else ())
    return replace(series, header=header, units=units, stored_units=stored_units, fixed_units=fixed_units)


def _read(sources: Sequence[str | Path], request: Request) -> Series:
    paths = [split_source(source)[0] for source in sources]
    if all(map(is_array_file, paths)):
        return read_arrays(sources, request)
    if any(map(is_array_file, paths)):
        raise InputError("Arrays (.npy, .mat) cannot be joined with DICOM or NIfTI files. Give one kind.")
    return read_scanner_files(paths, request)


def _read_channels(sources: Sequence[str | Path], request: Request) -> Series:
    """One source for each channel. The header keeps the values that all the channels share."""
    parts = [_read([source], replace(request, channels=None)) for source in sources]
    first = parts[0]
    data = stack([part.data for part in parts], sources, -2)
    for source, part in zip(sources, parts, strict=True):
        if not same_grid(first.data.shape[:-1], first.affine, part.affine):
            raise InputError(f"{source} lies on another grid than {sources[0]}. Resample the channels to one grid.")

    def is_shared(key: str) -> bool:
        return all(np.array_equal(first.header[key], part.header.get(key, ())) for part in parts)

    return replace(
        first,
        data=data,
        header={key: values for key, values in first.header.items() if is_shared(key)},
        notes=tuple(note for part in parts for note in part.notes),
        files=tuple(dict.fromkeys(file for part in parts for file in part.files)),
        saturated=_saturated_channels(parts),
    )


def _saturated_channels(channels: Sequence[Series]) -> np.ndarray | None:
    if all(channel.saturated is None for channel in channels):
        return None
    nowhere = np.zeros(channels[0].data.shape, bool)
    return np.stack([nowhere if channel.saturated is None else channel.saturated for channel in channels], -2)
