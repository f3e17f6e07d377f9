"""Reading the measurements' pixels into one array, real or complex."""

import math
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from spinplan.base import limits
from spinplan.base.errors import InputError
from spinplan.base.progress import track
from spinplan.base.threads import in_parallel
from spinplan.io.scanner import headers
from spinplan.io.scanner.measurements import Measurement
from spinplan.io.scanner.volumes import Pixels, Volume


def read_pixels(measurements: Sequence[Measurement], notes: list[str]) -> np.ndarray:
    """The data as (..., K), with vendor scaling applied. Each file is read once, straight into its place."""
    first = measurements[0]
    limits.VOXELS.check(math.prod(first[0].shape), first[0].path)
    limits.SAMPLES.check(math.prod(first[0].shape) * len(measurements), first[0].path.parent)
    dtypes = {volume.pieces[0].pixels.dtype for measurement in measurements for volume in measurement}
    dtype = np.result_type(*dtypes, np.complex64 if len(first) == 2 else np.float32)
    data = np.empty((len(measurements), *first[0].shape), dtype)

    # Magnitude and phase wait in the real and imaginary halves, so they need no array of their own.
    places: dict[Pixels, dict[int, tuple[np.ndarray, float]]] = defaultdict(dict)
    for image, measurement in zip(data, measurements, strict=True):
        for half, volume in zip((image.real, image.imag) if len(first) == 2 else (image,), measurement, strict=True):
            for index, piece in enumerate(volume.pieces):
                place = half[..., index] if volume.format == "DICOM" else half
                places[piece.pixels][piece.index] = place, piece.factor

    def fill(pixels: Pixels) -> None:
        for index, values in enumerate(pixels.read()):
            if index in places[pixels]:
                place, factor = places[pixels][index]
                place[...] = values if factor == 1 else values * factor

    list(track(in_parallel(fill, places, 2), "Reading images", len(places)))

    if first[-1].component == "phase":
        scale, offset, unit = _phase_scale(data.imag, first[-1])
        notes.append(f"Phase was read as {unit}.")
        for image in data:
            image[...] = image.real * np.exp(1j * (image.imag * scale + offset))
    return np.moveaxis(data, 0, -1)


def _phase_scale(phase: np.ndarray, volume: Volume) -> tuple[float, float, str]:
    """The factor and offset to radians. The range only picks among fixed conventions; it is never stretched."""
    low, high = float(np.fmin.reduce(phase, axis=None)), float(np.fmax.reduce(phase, axis=None))
    peak, vendor, unit = max(-low, high), headers.vendor(volume.fields), str(volume.fields.get("Units")).lower()
    if unit in ("deg", "degree", "degrees"):
        return math.pi / 180, 0, "degrees"
    # Interpolation carries phase beyond ±π. Sidecars have also been seen to label a scanner's integers as radians.
    if not peak > (1000 if unit == "rad" else 2.5 * math.pi):
        return 1, 0, "radians"
    if vendor in ("Siemens", "Philips") and not volume.rescaled and low >= 0 and 4000 < high < 4096:
        return math.pi / 2048, -math.pi, "12-bit values that were never rescaled, 4096 to a turn"
    if vendor == "Siemens":
        return math.pi / 4096, 0, "Siemens values, π/4096 each"
    if vendor in ("GE", "Philips"):
        return 1e-3, 0, f"{vendor} milliradians"
    raise InputError(
        f"The phase in {volume.name} runs from {low:g} to {high:g}, in an unknown unit. "
        'Convert it to radians, give "Manufacturer" in its sidecar, or give the magnitude images alone.'
    )
