"""One NIfTI file read as an array, where it has channels or its measurements are not along its fourth axis."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from spinplan.base.errors import InputError
from spinplan.io.nifti import open_nifti
from spinplan.io.scanner.axes import channels_and_frames, fits, measurement_axis
from spinplan.io.scanner.clipping import find_peak, saturated_samples
from spinplan.io.scanner.components import pair_components
from spinplan.io.scanner.description import described_series
from spinplan.io.scanner.request import Request, Series
from spinplan.io.scanner.sidecars import sidecar_header, sidecar_values
from spinplan.io.scanner.volumes import Volume

#: NIfTI's axis for time, after the three of space. A fifth holds channels.
_TIME_AXIS = 3


def holds_volumes(volumes: Sequence[Volume], request: Request) -> bool:
    """Whether one file's volumes are its measurements. Only an axis beyond the third says so for itself."""
    shape = open_nifti(volumes[0].path).shape
    along_one_axis = len(volumes) > 1 and len(volumes) in shape[_TIME_AXIS:]
    return along_one_axis and not request.channels and request.axis in (None, _TIME_AXIS, _TIME_AXIS - len(shape))


def read_as_array(volumes: Sequence[Volume], request: Request, notes: list[str]) -> Series:
    """The file of these volumes, with its measurements in their order along the axis that the request implies."""
    pair_components(volumes, notes)  # Refuses phase alone.
    volume = volumes[0]
    piece = volume.pieces[0]
    nifti = open_nifti(volume.path)
    data = nifti.read()
    if data.shape[_TIME_AXIS:] == (1,):
        data = data[..., 0]
    peak = find_peak(data, piece.storage) if volume.component == "magnitude" else None
    saturated = saturated_samples([peak], data.shape)
    data *= piece.factor

    arrange = _arrangement(data.shape, volumes, request, notes)
    data = arrange(data)
    if saturated is not None:
        saturated = arrange(saturated)
    header = sidecar_header(volume.path, volume.fields, request.keys, data.shape[-1])
    return described_series(data, saturated, nifti.affine, header, [volume], request.keys, notes)


def _arrangement(
    shape: tuple[int, ...], volumes: Sequence[Volume], request: Request, notes: list[str]
) -> Callable[[np.ndarray], np.ndarray]:
    """What turns an array of the file's shape into (..., K) or (..., channels, K)."""
    path = volumes[0].path
    values = sidecar_values(path, volumes[0].fields, request.keys)
    list_lengths = [len(numbers) for numbers in values.values() if len(numbers) > 1]
    count = request.count or next(iter(list_lengths), None)
    axis = request.axis

    if request.channels:
        channels_last = shape[_TIME_AXIS + 1 :] == (request.channels,)
        if axis is None and channels_last and fits(shape[_TIME_AXIS], count, pulsed=True):
            axis = _TIME_AXIS
        return partial(channels_and_frames, channels=request.channels, count=count, axis=axis, source=path)

    main = request.keys.main
    described_as_one = main in values and len(values[main]) == 1
    if axis is None and len(volumes) == 1:
        if count in (None, 1):
            return partial(np.expand_dims, axis=-1)
        if described_as_one:
            raise InputError(f"{path} holds 1 measurement, but the schedule has {count}. Give all the files.")
    axis = measurement_axis(shape, count, axis, request.pulsed, path)
    notes.append(f"Axis {axis} holds the measurements.")
    return partial(_measurements_last, axis=axis)


def _measurements_last(array: np.ndarray, axis: int) -> np.ndarray:
    if axis >= _TIME_AXIS:
        return np.moveaxis(array, axis, -1)
    # A spatial axis that held the measurements stays, with length one, so that the affine still applies.
    return np.swapaxes(array[..., None], axis, -1)
