"""A series in DICOM or NIfTI files: both take this one path from volumes to data."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from nibabel import orientations

from spinplan.base import limits
from spinplan.base.errors import InputError
from spinplan.io.nifti import beside, open_nifti
from spinplan.io.scanner import headers
from spinplan.io.scanner.array_series import apparent_components
from spinplan.io.scanner.axes import channels_and_frames, fits, measurement_axis
from spinplan.io.scanner.directions import along_image_axes
from spinplan.io.scanner.experiments import choose_experiment, drop_maps, select_series
from spinplan.io.scanner.measurements import (
    Measurement,
    check_gain,
    check_grid,
    collect_directions,
    collect_header,
    drop_odd_ones,
    pair_components,
)
from spinplan.io.scanner.pixels import read_pixels
from spinplan.io.scanner.request import Request, Series
from spinplan.io.scanner.sidecars import sidecar_header, sidecar_values
from spinplan.io.scanner.sources import FoundVolumes, find_volumes
from spinplan.io.scanner.volumes import Volume, distinct, listed, series_numbers


def read_scanner_files(paths: Sequence[Path], request: Request) -> Series:
    """The one experiment that the files and folders hold, or that the request chooses."""
    found = find_volumes(paths, request.keys, request.sidecars)
    notes = list(found.notes)
    key = request.keys.main or _most_varied(found.volumes)
    volumes = drop_maps(select_series(found.volumes, request.series, key) if request.series else found.volumes, notes)
    folders = [path for path in paths if path.is_dir()]
    if folders and not request.series and len(paths) == 1:
        volumes = choose_experiment(volumes, key, request.count, notes)
    if volumes[0].format == "NIfTI" and len({volume.path for volume in volumes}) == 1:
        return _read_one_nifti(volumes, request, notes)
    if request.channels:
        raise InputError(f"The model has {request.channels} channels. Give one file or folder for each, in order.")
    if request.axis not in (None, -1, 3):
        raise InputError("`axis` is for a single array or NIfTI file. Here the files give the measurements.")
    return _read_volumes(volumes, found, request, notes, one_by_one=len(paths) > 1)


def _most_varied(volumes: Sequence[Volume]) -> str:
    measured = [volume for volume in volumes if not volume.is_map]
    return max(headers.SETTINGS, key=lambda key: len(distinct(measured, key)))


def _read_volumes(
    volumes: list[Volume], found: FoundVolumes, request: Request, notes: list[str], one_by_one: bool
) -> Series:
    """Measurements that are spread over DICOM files or several NIfTI files."""
    if fault := next((volume.fault for volume in volumes if volume.fault), None):
        raise InputError(fault)
    limits.MEASUREMENTS.check(len(volumes) / len({volume.component for volume in volumes}), volumes[0].path.parent)
    check_grid(volumes)
    volumes = sorted(volumes, key=lambda volume: min(found.ranks[piece.pixels.path] for piece in volume.pieces))
    measurements = pair_components(volumes, notes)
    earlier = len(notes)
    if request.keys.used:
        measurements = drop_odd_ones(measurements, request.keys.used, request.ignored, notes)
    if not fits(len(measurements), request.count, request.pulsed):
        raise InputError(
            f"The files hold {len(measurements)} measurements, but the schedule has {request.count}. "
            + " ".join([*notes[earlier:], "Give one value for each measurement."])
        )
    measurements = _order(measurements, request, notes, one_by_one)
    used = [volume for measurement in measurements for volume in measurement]
    check_gain(used)
    header = collect_header(measurements, request.keys)
    data, affine = read_pixels(measurements, notes), used[0].affine
    if affine is not None and _is_slab(used[0]):
        turn = orientations.io_orientation(affine)
        data, affine = orientations.apply_orientation(data, turn), affine @ orientations.inv_ornt_aff(turn, data.shape)
    if (directions := collect_directions(measurements)) is not None:
        if used[0].format == "DICOM" and affine is not None:
            directions = along_image_axes(directions, affine)
        header[headers.DIRECTION] = directions
    return _from_volumes(data, affine, header, notes, used)


def _is_slab(volume: Volume) -> bool:
    """Whether the volume is a 3-D DICOM acquisition, which dcm2niix turns to the axis order nearest to RAS."""
    echo_planar = "EP" in headers.words(volume.fields.get("ScanningSequence"))
    slab = volume.fields.get("MRAcquisitionType") == "3D" and volume.shape[-1] > 1
    return volume.format == "DICOM" and slab and not echo_planar


def _order(measurements: list[Measurement], request: Request, notes: list[str], one_by_one: bool) -> list[Measurement]:
    firsts = [first for first, *_ in measurements]
    if len(numbers := series_numbers(volume for measurement in measurements for volume in measurement)) > 1:
        notes.append(f"Joined series {listed(sorted(numbers))}.")
    in_one_nifti = firsts[0].format == "NIfTI" and len({volume.path for volume in firsts}) == 1
    if in_one_nifti or (one_by_one and request.count is not None):
        return measurements
    key = request.keys.main or _most_varied(firsts)
    if all(key in volume.values for volume in firsts) and len(distinct(firsts, key)) > 1:
        measurements = sorted(measurements, key=lambda measurement: measurement[0].values[key])
        values = [first.values[key] for first, *_ in measurements]
        notes.append(f"Sorted by {key}: {request.keys.quantity(key, listed(values))}.")
    elif not one_by_one and len(measurements) > 1:
        if len(numbers) > 1:
            rule = f"series number ({listed(series_numbers(firsts))})"
        else:
            rule = "instance number" if firsts[0].format == "DICOM" else "file name (2 before 10)"
        notes.append(f"The headers give no varying {key}, so the measurements are in the order of {rule}.")
    return measurements


def _read_one_nifti(volumes: list[Volume], request: Request, notes: list[str]) -> Series:
    """One file, whose measurements stay in their order. Only a fourth axis says for itself that it holds them."""
    volume, path = volumes[0], volumes[0].path
    nifti = open_nifti(path)
    shape, axis, count = nifti.shape, request.axis, request.count
    in_volumes = len(volumes) > 1 and len(volumes) in shape[3:]
    if in_volumes and not request.channels and axis in (None, 3, 3 - len(shape)):
        return _read_volumes(volumes, FoundVolumes(volumes, {path: 0}, []), replace(request, axis=None), notes, False)

    pair_components(volumes, notes)  # Refuses phase alone.
    values = sidecar_values(path, volume.fields, request.keys)
    count = count or next((len(numbers) for numbers in values.values() if len(numbers) > 1), None)
    described_as_one = request.keys.main in values and len(values[request.keys.main]) == 1
    data = nifti.read()
    data *= volume.pieces[0].factor
    if len(shape) == 4 and shape[3] == 1:
        data = data[..., 0]
    if request.channels:
        frames_fourth = len(shape) == 5 and shape[4] == request.channels and fits(shape[3], count, True)
        data = channels_and_frames(data, request.channels, count, 3 if axis is None and frames_fourth else axis, path)
    elif axis is None and len(volumes) == 1 and (described_as_one or count in (None, 1)):
        if count not in (None, 1):
            raise InputError(f"{path} holds 1 measurement, but the schedule has {count}. Give all the files.")
        data = data[..., None]
    else:
        axis = measurement_axis(data.shape, count, axis, request.pulsed, path)
        notes.append(f"Axis {axis} holds the measurements.")
        # A spatial axis that held the measurements stays, with length one, so that the affine still applies.
        data = np.swapaxes(data[..., None], axis, -1) if axis < 3 else np.moveaxis(data, axis, -1)
    header = sidecar_header(path, volume.fields, request.keys, data.shape[-1])
    return _from_volumes(data, nifti.affine, header, notes, [volume])


def _from_volumes(
    data: np.ndarray, affine: np.ndarray | None, header: dict[str, np.ndarray], notes: list[str], used: list[Volume]
) -> Series:
    files = list(dict.fromkeys(piece.pixels.path for volume in used for piece in volume.pieces))
    if used[0].format == "NIfTI":
        companions = [beside(path, suffix) for path in files for suffix in (".json", ".bval", ".bvec")]
        files += [file for file in companions if file.exists()]
    scaling = list(dict.fromkeys(volume.scaling for volume in used if volume.scaling))
    components = list(dict.fromkeys(volume.component for volume in used))
    description = {
        "format": used[0].format,
        "vendor": headers.vendor(used[0].fields),
        "series": series_numbers(used),
        "components": apparent_components(data) if components == ["magnitude"] else components,
        "scaling": "; ".join(scaling) or None,
    }
    return Series(data, affine, header, (*notes, *(f"Scaling: {text}." for text in scaling)), tuple(files), description)
