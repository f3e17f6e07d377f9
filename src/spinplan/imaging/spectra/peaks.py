"""The peaks of a spectrum, and which line each of them is. Positions are in points along the spectrum."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy import ndimage, signal, stats

from spinplan.base.errors import InputError

#: Noise stands so many of its deviations high at about one point in a hundred million.
DETECTED = 6.0
#: Ripples and satellites of the tallest peak stay under this share of it. At most so many peaks are considered.
_LEAST_HEIGHT, _MOST_PEAKS = 2e-3, 8
#: A peak is a line if it lies within so many ppm of it, which covers the effects of pH and temperature.
_TOLERANCE = 0.35
#: Two peaks fit any two lines at some field strength, so it takes so many to show that.
_PEAKS_FOR_A_SCALE = 3


class Peaks(NamedTuple):
    """The `positions` of peaks, the tallest first, and the `width` of that one at half its height."""

    positions: np.ndarray
    width: float


class Assignment(NamedTuple):
    """The position of each line that was `found`, the first among them; and the points in a ppm, with their sign."""

    found: Mapping[str, float]
    scale: float


def sharpened(spectra: np.ndarray, width: float) -> np.ndarray:
    """The curvature along the last axis, which shows peaks of this `width` without baseline, tails or phase."""
    curvature = -ndimage.gaussian_filter1d(spectra, max(width / 3, 1), order=2, mode="wrap")
    return np.asarray(abs(curvature) if np.iscomplexobj(spectra) else curvature)


def noise_of(sharp: np.ndarray) -> np.ndarray:
    """About the deviation of the noise in `sharpened` spectra, most of whose points hold nothing else."""
    return np.asarray(np.median(abs(sharp), axis=-1) / (stats.rayleigh.median() if sharp.min() >= 0 else 0.6745))


def find_peaks(spectrum: np.ndarray) -> Peaks:
    """The clear peaks of one spectrum."""
    size = np.pad(abs(spectrum - np.median(spectrum.real)), 1)
    width = float(signal.peak_widths(size, [size.argmax()])[0][0]) if size.any() else 1.0
    sharp = sharpened(spectrum, width)
    least = max(DETECTED * float(noise_of(sharp)), _LEAST_HEIGHT * sharp.max())
    tops, _ = signal.find_peaks(sharp, height=least, prominence=least / 2)
    if not len(tops):
        raise InputError("No peak stands out of the noise of these spectra. Check the data and `axis`.")
    tops = tops[np.argsort(-sharp[tops])][:_MOST_PEAKS]
    return Peaks(tops + vertex(sharp[tops - 1], sharp[tops], sharp[tops + 1]), width)


def vertex(before: np.ndarray, top: np.ndarray, after: np.ndarray) -> np.ndarray:
    """How far the top of the parabola through three neighbouring points lies beyond the middle one."""
    bend = before - 2 * top + after
    return np.asarray(np.divide(before - after, 2 * bend, out=np.zeros(len(top)), where=bend < 0))


def assign(
    peaks: Peaks, early: np.ndarray, shifts: Mapping[str, float], usual: Sequence[str], scale: float | None
) -> Assignment:
    """The reading of the peaks that explains the most of them, whichever way the axis runs and wherever its zero is.

    Args:
        peaks: Those of the whole experiment.
        early: The spectrum of its first frames, in which the first line is the tallest.
        shifts: The lines, in ppm.
        usual: The lines that every scan has, the first among them. Of equal readings, one that has them wins.
        scale: The points in a ppm, if the field strength is known.
    """
    first = usual[0]
    offsets = {name: shift - shifts[first] for name, shift in shifts.items()}
    heights = sharpened(early, peaks.width)[np.rint(peaks.positions).astype(int)]
    origin = float(peaks.positions[heights.argmax()])
    scales = [scale, -scale] if scale else _possible_scales(peaks.positions - origin, offsets)
    readings = [Assignment(_matches(peaks.positions, origin, offsets, each), each) for each in scales]

    def merit(reading: Assignment) -> tuple[int, int]:
        return len(reading.found), sum(name in reading.found for name in usual)

    best = max(readings, key=merit, default=None)
    if best is None or (not scale and len(best.found) < _PEAKS_FOR_A_SCALE):
        raise InputError("These spectra show too few peaks to tell which is which. Give the `field` strength in tesla.")
    if len(best.found) == 1 and len(peaks.positions) > 1 and not _is_near(peaks, origin):
        raise InputError(
            f"The peaks of these spectra lie at none of the known distances from {first}. Check the `field` strength, "
            "and that `frequency` is in Hz."
        )
    if scale:
        return best
    known = np.array([(offsets[name], position - origin) for name, position in best.found.items()])
    return best._replace(scale=float(known[:, 0] @ known[:, 1] / (known[:, 0] @ known[:, 0])))


def _is_near(peaks: Peaks, origin: float) -> bool:
    """Whether all peaks are only the shoulders of one."""
    return bool((abs(peaks.positions - origin) < 3 * peaks.width).all())


def _possible_scales(distances: np.ndarray, offsets: Mapping[str, float]) -> Iterator[float]:
    """Each scale at which some peak is some line, and a ppm spans a point or more."""
    scales = (distance / offset for distance in distances for offset in offsets.values() if offset)
    return (scale for scale in scales if abs(scale) >= 1)


def _matches(positions: np.ndarray, origin: float, offsets: Mapping[str, float], scale: float) -> dict[str, float]:
    found = {}
    for name, offset in offsets.items():
        near = positions[abs(positions - origin - offset * scale) <= max(_TOLERANCE * abs(scale), 0.75)]
        if len(near):
            found[name] = float(near[0])
    return found
