"""The last fraction of a voxel of a rigid registration.

Mutual information finds the neighbourhood of the answer, but a change of contrast biases its optimum by up to a
degree. Within a small window, which seldom holds more than two tissues, one image is a linear function of the other
whatever their contrasts. This minimises the residual of that local fit by Gauss-Newton steps.
"""

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

#: The voxels along a side of a window: enough to fit a gain and a level, and few enough to hold only two tissues.
_WINDOW = 5
#: Both images are blurred by this many voxels, so that noise and interpolation do not favour whole-voxel shifts.
_BLUR = 0.8
#: A window with this many times the usual residual keeps a quarter of its weight.
_OUTLIER = 4
#: A larger image is thinned to about this many points, which bounds the time and is ample for six parameters.
_MOST_POINTS = 400_000
#: From a good start the search takes a few steps, so this only ends one that does not settle.
_MOST_STEPS = 20
#: A step that moves no voxel by more than this share of its size ends the search.
_TOLERANCE = 0.005
#: Added to the variance of each window, as a share of the mean one, so that a flat window has a gain near 0.
_FLAT = 1e-4
#: Keeps the weights defined where the images agree exactly. Their values run from 0 to 1.
_LEAST_RESIDUAL = 1e-12
#: A direction that is this weakly defined, such as that along the axis of a tube, is left as it is.
_UNDEFINED = 1e-9
#: A masked background is raised to this quantile of the tissue, but to no more than this share of its median,
#: so that a uniform object keeps an outline.
_DIM_QUANTILE, _DIMMER_THAN_MEDIAN = 0.1, 0.9


def refine(
    moving: np.ndarray,
    fixed: np.ndarray,
    moving_affine: np.ndarray,
    affine: np.ndarray,
    transform: np.ndarray,
    free: np.ndarray,
) -> np.ndarray:
    """A better 4 × 4 `transform` from points in `fixed` to points in `moving`, both 3-D.

    `affine` must be close to diagonal, with the origin at the centre of `fixed`. `free` marks which of the three turns
    and three shifts may change; nothing is blurred or compared along an axis whose shift may not.
    """
    wide = free[3:]
    spacing = np.linalg.norm(affine[:3, :3], axis=0)
    thinning = (fixed.size / _MOST_POINTS) ** (1 / wide.sum())
    stride = np.ceil(thinning * spacing[wide].min() / spacing)
    stride = np.where(wide, stride, 1).astype(int)
    grid = tuple(slice(None, None, each) for each in stride)
    blur = np.where(wide, _BLUR * stride, 0)
    fixed = ndimage.gaussian_filter(_softened(fixed), blur)
    moving = ndimage.gaussian_filter(_softened(moving), blur)

    points = _transformed(np.indices(fixed.shape)[:, *grid].reshape(3, -1).T, affine)
    gradient = np.zeros(points.shape)
    for axis in np.flatnonzero(wide).tolist():
        gradient[:, axis] = np.gradient(fixed, spacing[axis], axis=axis)[grid].ravel()
    fixed = fixed[grid]
    # How each voxel changes with a small turn about each axis, and then with a small shift along it.
    derivatives = np.hstack([np.cross(points, gradient), gradient])
    derivatives = derivatives[:, free].T.reshape(-1, *fixed.shape)
    windows = _Windows(fixed, derivatives, np.where(wide, _WINDOW, 1))
    spline = ndimage.spline_filter(moving, mode="mirror")
    # Blur and interpolation are one-sided near the border, so the outermost voxels do not count.
    first = np.where(wide, 1, -0.5)
    last = np.array(moving.shape) - 1 - first

    for _ in range(_MOST_STEPS):
        indices = _transformed(points, np.linalg.solve(moving_affine, transform))
        moved = ndimage.map_coordinates(spline, indices.T, mode="mirror", prefilter=False)
        inside = ((indices >= first) & (indices <= last)).all(axis=1)
        step = np.zeros(6)
        step[free] = -windows.offset(moved.reshape(fixed.shape), inside.reshape(fixed.shape))
        turn, shift = step[:3], step[3:]
        update = np.eye(4)
        update[:3, :3] = Rotation.from_rotvec(turn).as_matrix()
        update[:3, 3] = shift
        transform = transform @ update
        farthest_move = np.linalg.norm(turn) * np.abs(points).max() + np.linalg.norm(shift)
        if farthest_move < _TOLERANCE * spacing.min():
            break
    return transform


def _transformed(points: np.ndarray, affine: np.ndarray) -> np.ndarray:
    """`points` (points, 3) after a 4 × 4 transform."""
    return points @ affine[:3, :3].T + affine[:3, 3]


def _softened(volume: np.ndarray) -> np.ndarray:
    """`volume` with a masked background raised to its dim tissue: a mask's outline moves only by whole voxels."""
    masked = volume == 0
    dim, median = np.quantile(volume[~masked], [_DIM_QUANTILE, 0.5])
    return np.where(masked, min(dim, _DIMMER_THAN_MEDIAN * median), volume).astype(float)


class _Windows:
    """The model moved = gain × (fixed + derivatives · offset) + level, with a gain and a level in each window."""

    def __init__(self, fixed: np.ndarray, derivatives: np.ndarray, size: np.ndarray) -> None:
        self.fixed = fixed
        self.derivatives = derivatives
        self.size = size.tolist()
        self.fixed_mean = self.mean(fixed)
        self.means = self.mean(derivatives)
        variance = self.mean(fixed**2) - self.fixed_mean**2
        self.variance = variance + _FLAT * variance.mean()
        # The covariance of each derivative with the fixed image, in each window.
        self.overlaps = self.mean(derivatives * fixed) - self.means * self.fixed_mean

    def mean(self, values: np.ndarray) -> np.ndarray:
        """The mean over the window about each voxel."""
        return ndimage.uniform_filter(values, self.size, axes=(-3, -2, -1))

    def offset(self, moved: np.ndarray, inside: np.ndarray) -> np.ndarray:
        """The least-squares offset, over the windows that lie `inside` the moved image."""
        level = self.mean(moved)
        gain = (self.mean(moved * self.fixed) - level * self.fixed_mean) / self.variance
        residual = np.maximum(self.mean(moved**2) - level**2 - gain**2 * self.variance, 0)
        # Where three tissues meet, the model fails and leaves more than the usual residual, so it counts for less.
        usual = np.quantile(residual, 0.5, weights=self.variance, method="inverted_cdf") + _LEAST_RESIDUAL
        wholly_inside = ndimage.minimum_filter(inside, self.size)
        weight = np.where(wholly_inside, gain, 0) / (1 + residual / (_OUTLIER * usual)) ** 2
        # Sums over windows of covariances with the fixed image projected out, without forming each window's own.
        count = len(self.derivatives)
        derivatives = self.derivatives.reshape(count, -1)
        means = self.means.reshape(count, -1)
        overlaps = self.overlaps.reshape(count, -1)
        square = weight * gain
        normal = (
            (derivatives * self.mean(square).ravel()) @ derivatives.T
            - (means * square.ravel()) @ means.T
            - (overlaps * (square / self.variance).ravel()) @ overlaps.T
        )
        target = (
            derivatives @ (self.mean(weight) * moved).ravel()
            - means @ (weight * level).ravel()
            - overlaps @ square.ravel()
        )
        offset, *_ = np.linalg.lstsq(normal, target, rcond=_UNDEFINED)
        return offset
