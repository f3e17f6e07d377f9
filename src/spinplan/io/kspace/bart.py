"""BART's pair of files: a text header of dimensions, and complex64 samples in column-major order."""

import math
from pathlib import Path

import numpy as np

from spinplan.base import limits
from spinplan.base.errors import InputError
from spinplan.io.arrays import check_size, shape_text
from spinplan.io.text import reading

_DIMENSIONS = 16
_COILS, _MAPS, _SLICES, _AVERAGES = 3, 4, 13, 14


def read_bart(samples: Path, header: Path) -> tuple[np.ndarray, bool]:
    """K-space as (x, y, z, coils, measurements), and whether z counts slices.

    Every dimension but those of space, coils, slices and averages counts measurements, the lowest fastest.
    """
    with reading(header, "a BART header"):
        limits.TEXT_BYTES.check(header.stat().st_size, header)
        lines = [line for line in header.read_text().splitlines() if line.strip() and not line.startswith("#")]
        declared = [int(word) for word in lines[0].split()]
    shape = declared + [1] * (_DIMENSIONS - len(declared))
    size = samples.stat().st_size
    check_size(declared, 8, size, samples)
    if size != 8 * math.prod(shape):
        raise InputError(f"{samples} is larger than the {shape_text(declared)} values that {header} declares.")
    if shape[_MAPS] > 1 or min(shape[2], shape[_SLICES]) > 1:
        raise InputError(f"{samples} holds sets of coil maps or several 3-D slabs. Give the k-space of one slab.")
    with reading(samples, "BART data"):
        data = np.fromfile(samples, "<c8").reshape(shape, order="F")
    if shape[_AVERAGES] > 1:
        data = data.mean(axis=_AVERAGES, keepdims=True)
    if shape[_SLICES] > 1:
        data = data.swapaxes(2, _SLICES)
    data = data.reshape((*data.shape[: _COILS + 1], -1), order="F")
    limits.MEASUREMENTS.check(data.shape[-1], samples)
    return data, shape[_SLICES] > 1
