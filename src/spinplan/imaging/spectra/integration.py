"""The area of each line in each frame.

Each line has a window, and the empty parts of the spectrum are cut into blocks of the same width. Their sums are
solved together for the areas and a smooth baseline, so that no window keeps the tails of its neighbours. An area is
complex where the spectra are: each line then has a phase of its own, whatever the delay before the readout.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy import ndimage, stats

from spinplan.base.errors import InputError
from spinplan.imaging.spectra import peaks
from spinplan.imaging.spectra.line_shape import LineShape, fitted_shape

#: A window reaches so many line widths to each side, if its neighbours leave room, and at least so many points.
_WIDTHS, _FEWEST_POINTS = 3.0, 1.5
#: The shape is fitted within so many ppm of the first line. A voxel's lines may be displaced by so many.
_SHAPE_REACH, _MOST_DISPLACED = 2.5, 2.0
#: A displacement is followed to this part of a point, which leaves an area within about 0.2%.
_STEPS_A_POINT = 16
#: The baseline comes from within so many ppm of the lines. It has a term for so many blocks, up to a parabola.
_BASELINE_REACH, _BLOCKS_A_TERM, _BASELINE_TERMS = 12.0, 3, 3
#: The noise is measured only from so many differences between frames, which fix it to about 10%.
_FEWEST_DIFFERENCES = 100


class Integrated(NamedTuple):
    """Curves from spectra.

    Attributes:
        curves: (voxels, channels, frames).
        channels: Those of the wanted lines that lie within the spectra.
        sigma: The noise of each channel; None if too little of the spectra is empty.
        found: The lines that show a peak.
        scale: The points in a ppm, with their sign.
        ppm: The chemical shift of each point in the brightest voxel.
        spectrum: That voxel's real spectrum, summed over the frames, phased and without its baseline.
        windows: The ends of each channel's window, in ppm.
    """

    curves: np.ndarray
    channels: tuple[str, ...]
    sigma: np.ndarray | None
    found: tuple[str, ...]
    scale: float
    ppm: np.ndarray
    spectrum: np.ndarray
    windows: Mapping[str, tuple[float, float]]


def integrate(
    spectra: np.ndarray, shifts: Mapping[str, float], usual: Sequence[str], wanted: Sequence[str], scale: float | None
) -> Integrated:
    """Find the lines in `spectra` (voxels, frames, points), and integrate the `wanted` ones.

    `shifts`, `usual` and `scale` are as for `peaks.assign`.
    """
    sums = spectra.sum(axis=1)
    voxel = int(np.nan_to_num(abs(sums), posinf=0).max(axis=1).argmax())
    seen = peaks.find_peaks(sums[voxel])
    reading = peaks.assign(seen, _early(spectra[voxel]), shifts, usual, scale)
    origin, points = reading.found[usual[0]], spectra.shape[-1]
    ppm = shifts[usual[0]] + (np.arange(points) - origin) / reading.scale

    expected = {name: origin + (shifts[name] - shifts[usual[0]]) * reading.scale for name in wanted}
    lines = {name: place for name, place in (expected | dict(reading.found)).items() if 1 <= place <= points - 2}
    if missing := [name for name in usual if name not in lines]:
        raise InputError(f"{missing[0]} lies outside these spectra, which span {ppm.min():.1f} to {ppm.max():.1f} ppm.")
    channels = tuple(name for name in wanted if name in lines)

    per_ppm = abs(reading.scale)
    shape = fitted_shape(sums[voxel], origin, seen.width, max(_SHAPE_REACH * per_ppm, 4))
    layout = _Layout.of(list(lines.values()), seen.positions, shape, per_ppm, points)
    rows = [list(lines).index(name) for name in channels]
    displaced = _displacements(sums, voxel, list(reading.found.values()), seen.width, per_ppm)
    areas, leftovers = layout.solved(spectra, displaced)
    noise = _deviation(leftovers)
    per_point = np.linalg.norm(layout.solver[rows] @ layout.windows, axis=1) / np.linalg.norm(layout.windows[-1])
    centres = {name: float(np.interp(lines[name], np.arange(points), ppm)) for name in channels}
    half = layout.half / per_ppm
    return Integrated(
        curves=areas[..., rows].swapaxes(1, 2),
        channels=channels,
        sigma=None if noise is None else noise * per_point,
        found=tuple(reading.found),
        scale=reading.scale,
        ppm=ppm,
        spectrum=layout.phased(sums[voxel], list(reading.found.values())),
        windows={name: (centre - half, centre + half) for name, centre in centres.items()},
    )


class _Layout(NamedTuple):
    """The `windows` (sums, points), of lines and then of blocks, and the `basis` (points, lines and baseline terms)."""

    centres: np.ndarray
    half: float
    windows: np.ndarray
    basis: np.ndarray

    @classmethod
    def of(cls, lines: list[float], others: np.ndarray, shape: LineShape, per_ppm: float, points: int) -> _Layout:
        room = np.diff(np.sort(lines)).min(initial=np.inf) / 2
        half = max(min(_WIDTHS * shape.width, room), _FEWEST_POINTS)
        centres = list(lines)
        for peak in others:  # A peak without a name must not pass for baseline.
            if abs(np.subtract(centres, peak)).min() >= 2 * half:
                centres.append(float(peak))
        low = max(min(lines) - _BASELINE_REACH * per_ppm, 0)
        high = min(max(lines) + _BASELINE_REACH * per_ppm, points - 1)
        blocks = np.arange(low + half, high - half, 2 * half)
        blocks = blocks[abs(blocks[:, None] - centres).min(axis=1) >= 2 * half]

        axis = np.arange(points)
        windows = np.clip(half + 0.5 - abs(axis - np.concatenate([centres, blocks])[:, None]), 0, 1)
        terms = min(len(blocks) // _BLOCKS_A_TERM, _BASELINE_TERMS)
        baseline = ((2 * np.clip(axis, low, high) - low - high) / (high - low))[:, None] ** np.arange(terms)
        return cls(np.array(centres), half, windows, np.hstack([shape(axis[:, None] - centres), baseline]))

    @property
    def solver(self) -> np.ndarray:
        """From the sums of the windows to the size of each part of the basis."""
        return np.linalg.pinv(self.windows @ self.basis)

    def solved(self, spectra: np.ndarray, displaced: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The parts of the basis, and what they leave in each block in units of its own noise; for each frame."""
        sums = np.zeros((*spectra.shape[:2], len(self.windows)), np.result_type(spectra, float))
        for step in np.unique(displaced):
            moved = ndimage.shift(self.windows, (0, step), order=1, mode="grid-wrap")
            sums[displaced == step] = spectra[displaced == step] @ moved.T
        leaving = (np.eye(len(self.windows)) - self.windows @ self.basis @ self.solver)[len(self.centres) :]
        return sums @ self.solver.T, sums @ leaving.T / np.linalg.norm(leaving, axis=1)

    def phased(self, spectrum: np.ndarray, found: list[float]) -> np.ndarray:
        """The real spectrum without its baseline, with a phase that runs from each `found` line's to the next."""
        parts, count = self.solver @ self.windows @ spectrum, len(self.centres)
        order = [index for index in np.argsort(self.centres) if self.centres[index] in found]
        phase = np.interp(np.arange(len(spectrum)), self.centres[order], np.unwrap(np.angle(parts[order])))
        return np.asarray(((spectrum - self.basis[:, count:] @ parts[count:]) * np.exp(-1j * phase)).real)


def _early(frames: np.ndarray) -> np.ndarray:
    """The sum of the frames up to the first whose tallest peak has half the height that any reaches."""
    heights = abs(frames).max(axis=1)
    return np.asarray(frames[: np.argmax(heights >= heights.max() / 2) + 1].sum(axis=0))


def _displacements(sums: np.ndarray, voxel: int, lines: list[float], width: float, per_ppm: float) -> np.ndarray:
    """By how many points each voxel's lines lie above those of `voxel`. Zero where no line is clear."""
    sharp = peaks.sharpened(np.nan_to_num(sums, posinf=0, neginf=0), width)
    places = np.rint(lines).astype(int)
    reach = max(round(_MOST_DISPLACED * per_ppm), 1)
    steps = np.arange(-reach, reach + 1)
    pattern = sharp[voxel, places] / np.linalg.norm(sharp[voxel, places])
    likeness = sharp[:, (steps[:, None] + places) % sums.shape[1]] @ pattern
    # Following the highest noise would raise the areas of empty voxels.
    is_clear = likeness.max(axis=1) > peaks.DETECTED * peaks.noise_of(sharp)
    tops = np.clip(likeness.argmax(axis=1), 1, len(steps) - 2)
    between = peaks.vertex(*(likeness[np.arange(len(sums)), tops + side] for side in (-1, 0, 1)))
    found = steps[tops] + np.clip(between, -1, 1)
    return np.where(is_clear, np.round((found - found[voxel]) * _STEPS_A_POINT) / _STEPS_A_POINT, 0)


def _deviation(leftovers: np.ndarray) -> float | None:
    """The noise in the sum of a block, from its changes between frames. It holds for smoothed spectra too."""
    changes = np.diff(leftovers, axis=1).ravel()
    changes = changes[np.isfinite(changes) & (changes != 0)]
    if len(changes) < _FEWEST_DIFFERENCES:
        return None
    return float(stats.median_abs_deviation(changes.view(float), scale="normal") / np.sqrt(2))
