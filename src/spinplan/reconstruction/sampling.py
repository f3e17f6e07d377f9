"""What a pattern of sampled lines means for the reconstruction: its regular part, its extent and its aliasing."""

from dataclasses import dataclass
from itertools import product

import numpy as np
import scipy.fft
from scipy.spatial import ConvexHull

#: Voxels that alias onto each other are solved directly in groups of up to this many.
LARGEST_GROUP = 512
#: Regular patterns are looked for up to this step along each axis, which is more than coils can unfold in practice.
_LARGEST_STEP = 8
#: Lines off the regular pattern may be left out if it holds this share of the readouts. The noise rises by about 5%.
_ENOUGH_ON_LATTICE = 0.9
#: A pattern describes the sampling only if it holds at least this share of the sampled lines.
_MOST_OF_THE_LINES = 0.5
#: The hull of an elliptical pattern takes in a few lines at its rim that were not sampled: up to this share.
_RIM = 0.005
#: Aliasing below this share of a voxel's own signal is the rounding error of the Fourier transform.
_ROUNDING = 1e-9


@dataclass(frozen=True)
class Sampling:
    """How the lines of one measurement enter the least-squares problem.

    Attributes:
        weights: The weight of each line, (y, z). Beyond the sampled extent (partial Fourier, elliptical scanning) the
            pattern is carried on with zeros as its data, because coils cannot extrapolate k-space.
        coverage: The share of the weight that was measured. The variance of the noise falls in proportion.
        acceleration: Lines within the extent for each line that is used.
        unused: Sampled lines that serve only for the coil maps.
    """

    weights: np.ndarray
    coverage: float
    acceleration: float
    unused: int


def analyse_sampling(averages: np.ndarray) -> Sampling:
    """The sampling of a measurement with `averages` readouts in each (y, z) line."""
    sampled = averages > 0
    extent = _extent(sampled)
    lattice = _lattice(sampled, extent)
    if lattice is None:
        weights = np.where(extent, averages, averages[extent].mean())
    else:
        regular = np.where(lattice, np.median(averages[lattice & sampled]), 0)
        weights = np.where(extent, averages, regular)
        # A small calibration block adds little SNR, but it couples every voxel of a plane to every other.
        too_coupled = alias_groups(weights).shape[1] > LARGEST_GROUP
        if too_coupled and averages[lattice].sum() >= _ENOUGH_ON_LATTICE * averages.sum():
            weights = np.where(lattice, weights, 0)
    used = np.count_nonzero(weights[extent])
    return Sampling(
        weights=weights.astype(np.float32),
        coverage=float(weights[extent].sum() / weights.sum()),
        acceleration=extent.sum() / used,
        unused=int(sampled.sum() - used),
    )


def point_spread(weights: np.ndarray) -> np.ndarray:
    """How much of a voxel appears at each (y, z) offset from it, for lines with these (y, z) `weights`. Complex."""
    return scipy.fft.ifft2(scipy.fft.ifftshift(weights.astype(float)))


def alias_groups(weights: np.ndarray) -> np.ndarray:
    """The flat (y, z) indices of the voxels that lines with these `weights` couple: (groups, voxels in a group)."""
    spread = np.abs(point_spread(weights))
    offsets = np.argwhere(spread > _ROUNDING * spread[0, 0])
    labels = np.arange(weights.size).reshape(weights.shape)
    for offset in offsets:
        # An offset within the first voxel's group has nothing left to merge.
        if labels[tuple(offset)] != 0:
            labels = _merged(labels, tuple(offset))
    group_size = np.count_nonzero(labels == 0)
    return np.argsort(labels, axis=None, kind="stable").reshape(-1, group_size)


def _merged(labels: np.ndarray, offset: tuple[int, ...]) -> np.ndarray:
    """`labels` (y, z) made periodic in `offset`: voxels that it joins all take the lowest of their labels."""
    while True:
        shifted = np.roll(labels, offset, axis=(0, 1))
        if np.array_equal(labels, shifted):
            return labels
        labels = np.minimum(labels, shifted)


def _extent(sampled: np.ndarray) -> np.ndarray:
    """The lines within the convex hull of the sampled ones."""
    # Each line is given a little width, so that the hull of a single row still has an area.
    square = 0.25 * np.array([[1, 1], [1, -1], [-1, 1], [-1, -1]])
    corners = np.argwhere(sampled)[:, None] + square
    faces: np.ndarray = ConvexHull(corners.reshape(-1, 2)).equations
    normals, offsets = faces[:, :2], faces[:, 2]
    positions = np.moveaxis(np.indices(sampled.shape), 0, -1)
    return np.all(positions @ normals.T + offsets < 0, axis=-1)


def _lattice(sampled: np.ndarray, extent: np.ndarray) -> np.ndarray | None:
    """The densest regular pattern, sheared or not, that is sampled throughout the extent and holds most lines."""
    y, z = np.meshgrid(*map(np.arange, sampled.shape), indexing="ij")
    gaps = extent & ~sampled
    steps_y, steps_z = (range(1, min(_LARGEST_STEP, length) + 1) for length in sampled.shape)
    for step_y, step_z in sorted(product(steps_y, steps_z), key=np.prod):
        for shear in range(step_y):
            # The pattern can lie in step_y × step_z places. Each line gets the number of the one that it belongs to.
            place_y = (y - shear * (z // step_z)) % step_y
            places = place_y * step_z + z % step_z
            found = np.bincount(places[sampled], minlength=step_y * step_z)
            missing = np.bincount(places[gaps], minlength=step_y * step_z)
            fits = (missing <= _RIM * found) & (found >= _MOST_OF_THE_LINES * sampled.sum())
            if fits.any():
                return places == np.argmax(np.where(fits, found, 0))
    return None
