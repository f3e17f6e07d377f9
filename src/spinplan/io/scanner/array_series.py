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


def read_arrays(sources: Sequence[str | Path], request: Request) -> Series:
    """One array with a measurement axis, or one array for each measurement."""
    source, notes = sources[0], []
    if len(sources) == 1:
        data = np.atleast_1d(read_array(source))
        if request.channels:
            data = channels_and_frames(data, request.channels, request.count, request.axis, source)
        else:
            axis = measurement_axis(data.shape, request.count, request.axis, request.pulsed, source)
            if axis != data.ndim - 1:
                notes.append(f"Axis {axis} holds the measurements.")
            data = np.moveaxis(data, axis, -1)
    elif request.channels:
        raise InputError(f"The model has {request.channels} channels, but {len(sources)} arrays were given.")
    elif request.count not in (None, len(sources)):
        raise InputError(f"{len(sources)} arrays were given, one a measurement, but the schedule has {request.count}.")
    else:
        data = stack([read_array(source) for source in sources], sources, -1)
    paths = [split_source(source)[0] for source in sources]
    header = {}
    for key, where in request.keys.tags.items():
        values = [headers.number(headers.tagged_value(where, path, lambda _: None)) for path in paths]
        if None in values or len(values) != data.shape[-1]:
            raise InputError(f"{where!r} gives no {key} for each measurement: an array has only its file name.")
        header[key] = np.array(values)
    kind = "MATLAB" if paths[0].suffix.lower() == ".mat" else "NumPy"
    description = {
        "format": kind,
        "vendor": None,
        "series": [],
        "components": apparent_components(data),
        "scaling": None,
    }
    return Series(data, None, header, tuple(notes), tuple(dict.fromkeys(paths)), description)


def apparent_components(data: np.ndarray) -> list[str]:
    """What unlabelled values are. Resampling leaves magnitudes a little below zero."""
    if np.iscomplexobj(data):
        return ["complex"]
    far_below = np.fmin.reduce(data, axis=None) < -0.1 * np.fmax.reduce(data, axis=None)
    return ["real" if far_below or np.count_nonzero(data < 0) > 0.05 * data.size else "magnitude"]


def stack(arrays: Sequence[np.ndarray], sources: Sequence[str | Path], axis: int) -> np.ndarray:
    """Arrays of one shape along a new axis; any other shape is refused with its source named."""
    for source, array in zip(sources, arrays, strict=True):
        if array.shape != arrays[0].shape:
            raise InputError(
                f"{source} is {shape_text(array.shape)}, but {sources[0]} is {shape_text(arrays[0].shape)}."
            )
    limits.SAMPLES.check(arrays[0].size * len(arrays), sources[0])
    return np.stack(arrays, axis)
