"""What a pattern of sampled lines means for the reconstruction: its regular part, its extent and its aliasing."""

from dataclasses import dataclass

import numpy as np
import scipy.fft
from scipy.spatial import ConvexHull

#: Voxels that alias onto each other are solved directly in groups of up to this many.
LARGEST_GROUP = 512
_LARGEST_STEP = 8


@dataclass(frozen=True)
class Sampling:
    """How the lines of one measurement enter the least-squares problem.

    Attributes
    ----------
    weights
        The weight of each line, (y, z). Beyond the sampled extent (partial Fourier, elliptical scanning) the pattern
        is carried on with zeros as its data, because coils cannot extrapolate k-space.
    coverage
        The share of the weight that was measured. The variance of the noise falls in proportion.
    acceleration
        Lines within the extent for each line that is used.
    unused
        Sampled lines that serve only for the coil maps.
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
        regular = lattice * np.median(averages[lattice & sampled])
        weights = np.where(extent, averages, regular)
        # A small calibration block adds little SNR, but it couples every voxel of a plane to every other.
        if alias_groups(weights).shape[1] > LARGEST_GROUP and averages[lattice].sum() >= 0.9 * averages.sum():
            weights = weights * lattice
    used = np.count_nonzero(weights[extent])
    coverage = weights[extent].sum() / weights.sum()
    return Sampling(weights.astype(np.float32), float(coverage), extent.sum() / used, int(sampled.sum() - used))


def point_spread(weights: np.ndarray) -> np.ndarray:
    """How much of a voxel appears at each (y, z) offset from it."""
    return scipy.fft.ifft2(scipy.fft.ifftshift(weights.astype(float)))


def alias_groups(weights: np.ndarray) -> np.ndarray:
    """The flat (y, z) indices of the voxels that are coupled to each other: (groups, voxels in a group)."""
    spread = np.abs(point_spread(weights))
    offsets = np.argwhere(spread > 1e-9 * spread[0, 0])
    labels = np.arange(weights.size).reshape(weights.shape)
    for offset in offsets:
        # Each offset that leads out of the first voxel's group merges groups, until the labels are periodic in it.
        if labels[tuple(offset)] != 0:
            while not np.array_equal(labels, shifted := np.roll(labels, tuple(offset), (0, 1))):
                labels = np.minimum(labels, shifted)
    return np.argsort(labels, axis=None, kind="stable").reshape(-1, np.count_nonzero(labels == 0))


def _extent(sampled: np.ndarray) -> np.ndarray:
    """The lines within the convex hull of the sampled ones."""
    # Each line is given a little width, so that the hull of a single row still has an area.
    corners = np.argwhere(sampled)[:, None] + 0.25 * np.array([[1, 1], [1, -1], [-1, 1], [-1, -1]])
    faces: np.ndarray = ConvexHull(corners.reshape(-1, 2)).equations
    return np.all(np.moveaxis(np.indices(sampled.shape), 0, -1) @ faces[:, :2].T + faces[:, 2] < 0, axis=-1)


def _lattice(sampled: np.ndarray, extent: np.ndarray) -> np.ndarray | None:
    """The densest regular pattern, sheared or not, that is sampled throughout the extent and holds most lines."""
    y, z = np.meshgrid(*map(np.arange, sampled.shape), indexing="ij")
    steps = [range(1, min(_LARGEST_STEP, length) + 1) for length in sampled.shape]
    for step_y, step_z in sorted(((a, b) for a in steps[0] for b in steps[1]), key=np.prod):
        for shear in range(step_y):
            cosets = (y - shear * (z // step_z)) % step_y * step_z + z % step_z
            found, missing = (
                np.bincount(cosets[each], minlength=step_y * step_z) for each in (sampled, extent & ~sampled)
            )
            # The hull of an elliptical pattern takes in a few lines at its rim that were not sampled.
            fits = (missing <= 0.005 * found) & (found >= 0.5 * sampled.sum())
            if fits.any():
                return cosets == np.argmax(found * fits)
    return None
