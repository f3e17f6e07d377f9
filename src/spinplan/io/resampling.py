"""Labels and maps carried from one voxel grid to another.

Each voxel of the target is probed at a lattice of points, as many along each of its axes as it spans voxels of the
source. So a finer source is summarised over the whole voxel, and a coarser one is read at the voxel's centre.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage

#: Points that are handled at once, which bounds the memory that they take.
_CHUNK = 2**18
#: More points than this along one axis of a voxel would no longer change its mean or its majority.
_MOST_POINTS = 32
#: Headers round their affines, so a voxel that spans 2.01 others spans 2.
_SPAN_TOLERANCE = 0.05
#: A point on the face between two voxels goes to the second, whichever way the affines were rounded. In voxels.
_TIE_BREAK = 1e-3


@dataclass(frozen=True, eq=False)
class GridMapping:
    """Two 3-D grids. `to_source` (4, 4) takes the target's voxel indices to the source's."""

    source_shape: tuple[int, ...]
    target_shape: tuple[int, ...]
    to_source: np.ndarray

    @cached_property
    def covered(self) -> np.ndarray:
        """Which voxels of the target have their centre in the source's field of view. Flat."""
        size = math.prod(self.target_shape)
        chunks = (np.arange(start, min(start + _CHUNK, size)) for start in range(0, size, _CHUNK))
        return np.concatenate([self.nearest(self._centres(voxels))[1] for voxels in chunks])

    @property
    def overlap(self) -> float:
        """The share of the smaller field of view that lies in the other."""
        source_size = math.prod(self.source_shape) / abs(np.linalg.det(self.to_source))  # In voxels of the target.
        return float(self.covered.sum() / min(source_size, self.covered.size))

    def probes(self) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Covered voxels in chunks: V flat indices, and their centres (3, V) and points (3, V, P) in the source."""
        axes = self.to_source[:3, :3]
        spans = np.linalg.norm(axes, axis=0)
        counts = np.clip(np.ceil(spans - _SPAN_TOLERANCE), 1, _MOST_POINTS).astype(int)
        lattice = (np.indices(counts).reshape(3, -1) + 0.5) / counts[:, None] - 0.5
        offsets = axes @ lattice
        covered = np.flatnonzero(self.covered)
        step = _CHUNK // counts.prod()
        for start in range(0, len(covered), step):
            voxels = covered[start : start + step]
            centres = self._centres(voxels)
            yield voxels, centres, centres[:, :, None] + offsets[:, None, :]

    def nearest(self, points: np.ndarray) -> tuple[tuple[np.ndarray, ...], np.ndarray]:
        """The index of the source's voxel that is nearest to each point (3, ...), and whether the point lies in it."""
        indices = []
        within = np.ones(points.shape[1:], bool)
        for coordinate, size in zip(points, self.source_shape, strict=True):
            index = np.floor(coordinate + (0.5 + _TIE_BREAK)).astype(np.intp)
            indices.append(np.clip(index, 0, size - 1))
            within &= indices[-1] == index
        return tuple(indices), within

    def _centres(self, voxels: np.ndarray) -> np.ndarray:
        indices = np.array(np.unravel_index(voxels, self.target_shape), float)
        return self.to_source[:3, :3] @ indices + self.to_source[:3, 3:]


def resample_labels(labels: np.ndarray, mapping: GridMapping) -> np.ndarray:
    """The label that covers most of each target voxel, and 0 outside the source. Booleans are two labels."""
    result = np.zeros(mapping.covered.size, labels.dtype)
    for voxels, centres, points in mapping.probes():
        indices, within = mapping.nearest(points)
        at_centre = labels[mapping.nearest(centres)[0]]
        result[voxels] = _majority(np.nan_to_num(labels[indices]), within, np.nan_to_num(at_centre))
    return result.reshape(mapping.target_shape)


def resample_map(values: np.ndarray, mapping: GridMapping) -> np.ndarray:
    """The mean of the linearly interpolated map over each target voxel, and NaN outside the source.

    Zeros and NaN mark where a map has no value, so they are never blended in. A voxel that lies mostly on them
    gets the mark itself.
    """
    values = values.astype(np.result_type(values, np.float32), copy=False)
    known = np.isfinite(values) & (values != 0)
    extended = _extended(values, known)
    result = np.full(mapping.covered.size, np.nan, values.dtype)
    for voxels, _, points in mapping.probes():
        indices, within = mapping.nearest(points)
        usable = known[indices] & within
        interpolated = ndimage.map_coordinates(extended, points + 1, order=1, mode="nearest")
        counts = usable.sum(axis=1)
        means = interpolated.sum(axis=1, where=usable) / np.maximum(counts, 1)
        on_zeros = ((values[indices] == 0) & within).any(axis=1)
        mostly_known = (counts > 0) & (2 * counts >= within.sum(axis=1))
        result[voxels] = np.where(mostly_known, means, np.where(on_zeros, 0, np.nan))
    return result.reshape(mapping.target_shape)


def _majority(votes: np.ndarray, valid: np.ndarray, favourites: np.ndarray) -> np.ndarray:
    """The commonest of the valid votes (V, P) in each row. A row's favourite wins a tie, so that no label grows."""
    winners = favourites.copy()
    for_favourite = valid & (votes == favourites[:, None])
    most = for_favourite.sum(axis=1)
    uncounted = valid & ~for_favourite
    # Each round counts one more label, in the rows where what is left could still win.
    while (rows := np.flatnonzero(uncounted.sum(axis=1) > most)).size:
        candidates = votes[rows, uncounted[rows].argmax(axis=1)]
        for_candidate = uncounted[rows] & (votes[rows] == candidates[:, None])
        counts = for_candidate.sum(axis=1)
        winners[rows] = np.where(counts > most[rows], candidates, winners[rows])
        most[rows] = np.maximum(counts, most[rows])
        uncounted[rows] &= ~for_candidate
    return winners


def _extended(values: np.ndarray, known: np.ndarray) -> np.ndarray:
    """The map, padded by one voxel, with its known part continued by one voxel in every direction.

    Interpolation then follows the map's slope right up to the edge of the tissue or of the field of view.
    """
    extended = np.pad(np.where(known, values, 0), 1)
    filled = np.pad(known, 1)
    for axis in range(values.ndim):
        for direction in (1, -1):
            _continue_forwards(extended.swapaxes(0, axis)[::direction], filled.swapaxes(0, axis)[::direction])
    return extended


def _continue_forwards(values: np.ndarray, filled: np.ndarray) -> None:
    """In place, fill each empty voxel that follows a filled one along the first axis."""
    edge, *across = np.nonzero(filled[:-1] & ~filled[1:])
    last, second, third = ((np.maximum(edge - back, 0), *across) for back in range(3))
    outer_step = values[last] - values[second]
    inner_step = values[second] - values[third]
    # Two similar steps are a smooth curve, which goes on as a parabola. Of two others only the gentler counts, and
    # of two that disagree neither, so that noise or a border between tissues is not carried outwards.
    gentler = np.where(abs(outer_step) < abs(inner_step), outer_step, inner_step)
    similar = abs(outer_step - inner_step) < abs(gentler)
    step = np.where(similar, 2 * outer_step - inner_step, gentler)
    agree = (outer_step * inner_step.conj()).real > 0
    keeps_sign = abs(step) < abs(values[last])
    step[~(filled[second] & filled[third] & agree & keeps_sign)] = 0
    following = (edge + 1, *across)
    values[following] = values[last] + step
    filled[following] = True
