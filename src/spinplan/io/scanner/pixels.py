"""Reading the measurements' pixels into one array, real or complex."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from spinplan.base import limits
from spinplan.base.errors import InputError
from spinplan.base.progress import track
from spinplan.base.threads import in_parallel
from spinplan.io.scanner import headers
from spinplan.io.scanner.clipping import Peak, find_peak, saturated_samples
from spinplan.io.scanner.volumes import Measurement, Piece, Pixels, Volume, all_volumes

#: Two files at a time overlap reading with decoding, and hold little memory beside the data.
_FILES_AT_ONCE = 2
#: Interpolation carries a phase in radians beyond ±π, but not beyond this.
_MOST_RADIANS = 2.5 * math.pi
#: Beyond this, values that a sidecar calls radians are a scanner's integers, and no unwrapped phase.
_MOST_LABELLED_RADIANS = 1000
#: The number of values in 12 bits.
_TWELVE_BITS = 4096
#: Noise spreads phase over the whole turn, so 12-bit phase reaches above this.
_NEARLY_TWELVE_BITS = 4000


@dataclass(frozen=True, eq=False)
class _Destination:
    """Where a volume's piece goes: to `array[place]`."""

    volume: Volume
    piece: Piece
    array: np.ndarray
    place: tuple[int | slice, ...]


def read_pixels(measurements: Sequence[Measurement], notes: list[str]) -> tuple[np.ndarray, np.ndarray | None]:
    """The data as (..., K) with vendor scaling applied, and which samples are saturated, if any.

    Each file is read once, straight into its place.
    """
    first = measurements[0]
    voxels = math.prod(first[0].shape)
    limits.VOXELS.check(voxels, first[0].path)
    limits.SAMPLES.check(voxels * len(measurements), first[0].path.parent)
    paired = len(first) == 2
    dtypes = {volume.pieces[0].pixels.dtype for volume in all_volumes(measurements)}
    dtype = np.result_type(*dtypes, np.complex64 if paired else np.float32)
    # In NIfTI's order, a slice or a volume is one block of memory.
    data = np.moveaxis(np.empty((*first[0].shape, len(measurements)), dtype, order="F"), -1, 0)

    # Magnitude and phase wait in the real and imaginary halves, so they need no array of their own.
    files = _destinations(measurements, (data.real, data.imag) if paired else (data,))
    peaks: list[Peak | None] = []
    reads = in_parallel(lambda pixels: _read_file(pixels, files[pixels]), files, _FILES_AT_ONCE)
    for file_peaks in track(reads, "Reading images", len(files)):
        peaks += file_peaks

    if first[-1].component == "phase":
        scale, offset, unit = _phase_scale(data.imag, first[-1])
        notes.append(f"Phase was read as {unit}.")
        for image in data:
            image[...] = image.real * np.exp(1j * (image.imag * scale + offset))
    saturated = saturated_samples(peaks, data.shape)
    return np.moveaxis(data, 0, -1), None if saturated is None else np.moveaxis(saturated, 0, -1)


def _destinations(
    measurements: Sequence[Measurement], arrays: Sequence[np.ndarray]
) -> dict[Pixels, dict[int, _Destination]]:
    """For each file, where its pieces go, by their index. There is one array (K, x, y, z) for each component."""
    files: dict[Pixels, dict[int, _Destination]] = defaultdict(dict)
    whole = slice(None)
    for index, measurement in enumerate(measurements):
        for array, volume in zip(arrays, measurement, strict=True):
            for z, piece in enumerate(volume.pieces):
                place = (index, whole, whole, z) if volume.format == "DICOM" else (index,)
                files[piece.pixels][piece.index] = _Destination(volume, piece, array, place)
    return files


def _read_file(pixels: Pixels, destinations: dict[int, _Destination]) -> list[Peak | None]:
    """Copy the pieces that are wanted to their places, and give the peaks of those that are magnitudes."""
    peaks = []
    for index, values in enumerate(pixels.read()):
        if index not in destinations:
            continue
        destination = destinations[index]
        volume, piece = destination.volume, destination.piece
        if volume.component == "magnitude":
            peaks.append(find_peak(values, piece.storage, destination.place))
        scaled = volume.takes_scaling and piece.factor != 1
        destination.array[destination.place] = values * piece.factor if scaled else values
    return peaks


def _phase_scale(phase: np.ndarray, volume: Volume) -> tuple[float, float, str]:
    """The factor and offset to radians, and the convention in words.

    The range only picks among fixed conventions; it is never stretched.
    """
    low = float(np.fmin.reduce(phase, axis=None))
    high = float(np.fmax.reduce(phase, axis=None))
    vendor = headers.vendor(volume.fields)
    unit = str(volume.fields.get("Units")).lower()
    if unit in ("deg", "degree", "degrees"):
        return math.pi / 180, 0, "degrees"
    most_radians = _MOST_LABELLED_RADIANS if unit == "rad" else _MOST_RADIANS
    if not max(-low, high) > most_radians:  # True too where every value is NaN.
        return 1, 0, "radians"
    fills_twelve_bits = low >= 0 and _NEARLY_TWELVE_BITS < high < _TWELVE_BITS
    if vendor in ("Siemens", "Philips") and fills_twelve_bits and not volume.has_offset:
        return 2 * math.pi / _TWELVE_BITS, -math.pi, "12-bit values that were never rescaled, 4096 to a turn"
    if vendor == "Siemens":
        return math.pi / _TWELVE_BITS, 0, "Siemens values, π/4096 each"
    if vendor in ("GE", "Philips"):
        return 1e-3, 0, f"{vendor} milliradians"
    raise InputError(
        f"The phase in {volume.name} runs from {low:g} to {high:g}, in an unknown unit. "
        'Convert it to radians, give "Manufacturer" in its sidecar, or give the magnitude images alone.'
    )
