"""A series in DICOM or NIfTI files: both take this one path from volumes to data."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from nibabel import orientations

from spinplan.base import limits
from spinplan.base.errors import InputError
from spinplan.base.threads import in_parallel
from spinplan.io.scanner import headers
from spinplan.io.scanner.axes import fits
from spinplan.io.scanner.checks import check_faults, check_gain, check_grid
from spinplan.io.scanner.components import label_components, pair_components
from spinplan.io.scanner.description import described_series
from spinplan.io.scanner.directions import collect_directions
from spinplan.io.scanner.experiments import choose_experiment, drop_maps, select_series
from spinplan.io.scanner.measurements import collect_header, drop_odd_ones, drop_trace_images, put_in_order
from spinplan.io.scanner.nifti_array import holds_volumes, read_as_array
from spinplan.io.scanner.pixels import read_pixels
from spinplan.io.scanner.request import Request, Series
from spinplan.io.scanner.sources import find_volumes
from spinplan.io.scanner.volumes import Measurement, Volume, all_volumes, leading_volumes, most_varied

#: Each volume that is being turned needs a copy of itself.
_VOLUMES_AT_ONCE = 2


def read_scanner_files(paths: Sequence[Path], request: Request) -> Series:
    """The one experiment that the files and folders hold, or that the request chooses."""
    found = find_volumes(paths, request.keys, request.sidecars)
    notes = list(found.notes)
    volumes = label_components(found.volumes, request.components)
    key = request.keys.main or most_varied(volumes)
    if request.series:
        volumes = select_series(volumes, request.series, key)
    volumes = drop_maps(volumes, notes)
    if len(paths) == 1 and paths[0].is_dir() and not request.series:
        volumes = choose_experiment(volumes, key, request, notes)

    if volumes[0].format == "NIfTI" and len({volume.path for volume in volumes}) == 1:
        if not holds_volumes(volumes, request):
            return read_as_array(volumes, request, notes)
        return _read_volumes(volumes, request, notes, one_by_one=False)
    if request.channels:
        raise InputError(f"The model has {request.channels} channels. Give one file or folder for each, in order.")
    if request.axis not in (None, -1, 3):
        raise InputError("`axis` is for a single array or NIfTI file. Here the files give the measurements.")
    volumes.sort(key=found.rank)
    return _read_volumes(volumes, request, notes, one_by_one=len(paths) > 1)


def _read_volumes(volumes: list[Volume], request: Request, notes: list[str], one_by_one: bool) -> Series:
    """The series of the chosen volumes. `one_by_one` says that the user listed their files or folders."""
    check_faults(volumes)
    components = {volume.component for volume in volumes}
    limits.MEASUREMENTS.check(len(volumes) / len(components), volumes[0].path.parent)
    check_grid(volumes)
    measurements = _wanted(pair_components(volumes, notes), request, notes)
    measurements = put_in_order(measurements, request.keys, one_by_one, request.count is not None, notes)
    used = all_volumes(measurements)
    check_gain(used)
    header = collect_header(measurements, request.keys)

    data, saturated = read_pixels(measurements, notes)
    series = described_series(data, saturated, used[0].affine, header, used, request.keys, notes)
    if _is_slab(used[0]):
        series = _turned_towards_ras(series)
    directions = collect_directions(leading_volumes(measurements), series.affine)
    if directions is None:
        return series
    return replace(series, header=series.header | {headers.DIRECTION: directions})


def _wanted(measurements: list[Measurement], request: Request, notes: list[str]) -> list[Measurement]:
    """The measurements that belong in the fit, which must be as many as a schedule has."""
    reasons: list[str] = []
    if request.count != len(measurements):  # A schedule that counts the trace images asks for them.
        measurements = drop_trace_images(measurements, reasons)
    if request.keys.used:
        measurements = drop_odd_ones(measurements, request.keys, request.ignored, reasons)
    if not fits(len(measurements), request.count, request.pulsed):
        mismatch = f"The files hold {len(measurements)} measurements, but the schedule has {request.count}."
        raise InputError(" ".join([mismatch, *reasons, "Give one value for each measurement."]))
    notes += reasons
    return measurements


def _is_slab(volume: Volume) -> bool:
    """Whether the volume is a 3-D DICOM acquisition, which dcm2niix turns to the axis order nearest to RAS."""
    echo_planar = "EP" in headers.words(volume.fields.get("ScanningSequence"))
    slab = volume.fields.get("MRAcquisitionType") == "3D" and volume.shape[-1] > 1
    return volume.format == "DICOM" and slab and not echo_planar


def _turned_towards_ras(series: Series) -> Series:
    """The series with its axes swapped and flipped to the order nearest to RAS. Nothing is resampled."""
    if series.affine is None:
        return series
    turn = orientations.io_orientation(series.affine)

    return replace(
        series,
        data=_turned_in_place(series.data, turn),
        saturated=None if series.saturated is None else _turned_in_place(series.saturated, turn),
        affine=series.affine @ orientations.inv_ornt_aff(turn, series.data.shape),
    )


def _turned_in_place(volumes: np.ndarray, turn: np.ndarray) -> np.ndarray:
    """`volumes` (x, y, z, K) with their axes turned, in NIfTI's order. They are overwritten, to need no second copy."""
    volumes = np.asfortranarray(volumes)
    view = orientations.apply_orientation(volumes, turn)
    turned = volumes.reshape(view.shape, order="F")

    def turn_volume(index: int) -> None:
        # A plane fits the cache, where it is transposed much faster than within its volume.
        planes = [plane.copy(order="K") for plane in np.moveaxis(view[..., index], 2, 0)]
        for z, plane in enumerate(planes):
            turned[:, :, z, index] = plane

    list(in_parallel(turn_volume, range(view.shape[-1]), _VOLUMES_AT_ONCE))
    return turned
