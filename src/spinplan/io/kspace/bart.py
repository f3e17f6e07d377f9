"""BART's pair of files: a text header of dimensions, and complex64 samples in column-major order."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from spinplan.base import limits
from spinplan.base.errors import InputError
from spinplan.io.arrays import check_size, shape_text
from spinplan.io.text import reading

# BART's dimensions have fixed meanings (`mri_dims` in its src/misc/mri.h).
_DIMENSIONS = 16
_READOUT = 0
_PARTITIONS = 2
_COILS = 3
_MAPS = 4
_SLICES = 13
_AVERAGES = 14
_SAMPLE = np.dtype("<c8")


@dataclass(frozen=True, eq=False)
class BareSamples:
    """K-space from a file without a scanner's header. The fields are those of `KSpace`."""

    data: np.ndarray
    multislice: bool = False
    averages: np.ndarray | None = None


def read_bart(samples: Path, header: Path) -> BareSamples:
    """Read a `.cfl` file and its `.hdr`.

    Every dimension but those of space, coils, slices and averages counts measurements, the lowest fastest.
    """
    shape = _read_shape(samples, header)
    multislice = shape[_SLICES] > 1
    if shape[_MAPS] > 1 or (multislice and shape[_PARTITIONS] > 1):
        raise InputError(f"{samples} holds sets of coil maps or several 3-D slabs. Give the k-space of one slab.")
    with reading(samples, "BART data"):
        data = np.fromfile(samples, _SAMPLE).reshape(shape, order="F")
    if multislice:
        data = data.swapaxes(_PARTITIONS, _SLICES)

    averages = None
    if shape[_AVERAGES] > 1:
        # A line that one average left out is stored as zeros, which must not dilute the others.
        counts = data.any(axis=_COILS, keepdims=True).sum(axis=_AVERAGES, keepdims=True, dtype=np.int32)
        data = data.sum(axis=_AVERAGES, keepdims=True) / np.maximum(counts, 1).astype(np.float32)
        averages = _five_axes(counts).max(axis=(_READOUT, _COILS))
    data = _five_axes(data)
    limits.MEASUREMENTS.check(data.shape[-1], samples)
    return BareSamples(data, multislice, averages)


def _read_shape(samples: Path, header: Path) -> list[int]:
    with reading(header, "a BART header"):
        limits.TEXT_BYTES.check(header.stat().st_size, header)
        lines = [line for line in header.read_text().splitlines() if line.strip() and not line.startswith("#")]
        declared = [int(word) for word in lines[0].split()]
    size = samples.stat().st_size
    check_size(declared, _SAMPLE.itemsize, size, samples)
    if size != _SAMPLE.itemsize * math.prod(declared):
        raise InputError(f"{samples} is larger than the {shape_text(declared)} values that {header} declares.")
    return declared + [1] * (_DIMENSIONS - len(declared))


def _five_axes(array: np.ndarray) -> np.ndarray:
    """BART's dimensions as (x, y, z, coils, measurements)."""
    return array.reshape((*array.shape[: _COILS + 1], -1), order="F")
