"""A series in NumPy or MATLAB files, which have no header."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from spinplan.base import limits
from spinplan.base.errors import InputError
from spinplan.io.arrays import read_array, shape_text, split_source
from spinplan.io.scanner import headers
from spinplan.io.scanner.axes import channels_and_frames, measurement_axis
from spinplan.io.scanner.request import Request, Series

#: Resampling leaves magnitudes below zero, but not by this share of their peak, nor in this share of the samples.
_DEEPEST_UNDERSHOOT = 0.1
_MOST_NEGATIVE_SAMPLES = 0.05


def read_arrays(sources: Sequence[str | Path], request: Request) -> Series:
    """One array with a measurement axis, or one array for each measurement."""
    if request.components:
        raise InputError("`components` is for DICOM and NIfTI files. Save an array with its complex values.")
    notes: list[str] = []
    data = _read_one(sources[0], request, notes) if len(sources) == 1 else _read_several(sources, request)
    paths = [split_source(source)[0] for source in sources]
    header = {key: _values_in_names(key, where, paths, data.shape[-1]) for key, where in request.keys.tags.items()}
    description: dict[str, object] = {
        "format": "MATLAB" if paths[0].suffix.lower() == ".mat" else "NumPy",
        "vendor": None,
        "series": [],
        "components": apparent_components(data),
        "scaling": None,
        "sequence": [],
    }
    return Series(data, None, header, tuple(notes), tuple(dict.fromkeys(paths)), description)


def _read_one(source: str | Path, request: Request, notes: list[str]) -> np.ndarray:
    data = np.atleast_1d(read_array(source))
    if request.channels:
        return channels_and_frames(data, request.channels, request.count, request.axis, source)
    axis = measurement_axis(data.shape, request.count, request.axis, request.pulsed, source)
    if axis != data.ndim - 1:
        notes.append(f"Axis {axis} holds the measurements.")
    return np.moveaxis(data, axis, -1)


def _read_several(sources: Sequence[str | Path], request: Request) -> np.ndarray:
    if request.channels:
        raise InputError(f"The model has {request.channels} channels, but {len(sources)} arrays were given.")
    if request.count not in (None, len(sources)):
        raise InputError(f"{len(sources)} arrays were given, one a measurement, but the schedule has {request.count}.")
    return stack([read_array(source) for source in sources], sources, -1)


def _values_in_names(key: str, where: str, paths: Sequence[Path], count: int) -> np.ndarray:
    """A key's value for each of `count` measurements, from the place that the user named."""
    no_header: dict[str, object] = {}
    values = [headers.number(headers.tagged_value(where, path, no_header.get)) for path in paths]
    if None in values or len(values) != count:
        raise InputError(f"{where!r} gives no {key} for each measurement: an array has only its file name.")
    return np.array(values)


def apparent_components(data: np.ndarray) -> list[str]:
    """What unlabelled values are: complex, real (signed) or magnitude."""
    if np.iscomplexobj(data):
        return ["complex"]
    lowest = np.fmin.reduce(data, axis=None)
    if lowest >= 0:
        return ["magnitude"]
    far_below_zero = lowest < -_DEEPEST_UNDERSHOOT * np.fmax.reduce(data, axis=None)
    if far_below_zero or np.count_nonzero(data < 0) > _MOST_NEGATIVE_SAMPLES * data.size:
        return ["real"]
    return ["magnitude"]


def stack(arrays: Sequence[np.ndarray], sources: Sequence[str | Path], axis: int) -> np.ndarray:
    """Arrays of one shape along a new axis; any other shape is refused with its source named."""
    for source, array in zip(sources, arrays, strict=True):
        if array.shape != arrays[0].shape:
            raise InputError(
                f"{source} is {shape_text(array.shape)}, but {sources[0]} is {shape_text(arrays[0].shape)}."
            )
    limits.SAMPLES.check(arrays[0].size * len(arrays), sources[0])
    return np.stack(arrays, axis)
