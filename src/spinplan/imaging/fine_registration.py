"""The last fraction of a voxel of a rigid registration.

Mutual information finds the neighbourhood of the answer, but a change of contrast biases its optimum by up to a
degree. Within a small window, which seldom holds more than two tissues, one image is a linear function of the other
whatever their contrasts. This minimises the residual of that local fit by Gauss-Newton steps.
"""

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

_WINDOW = 5
_BLUR = 0.8
# A window with this many times the usual residual keeps a quarter of its weight.
_OUTLIER = 4
_MOST_POINTS = 400_000
_MOST_STEPS = 20
# A step that moves no voxel by more than this share of its size ends the search.
_TOLERANCE = 0.005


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
    stride = np.ceil((fixed.size / _MOST_POINTS) ** (1 / wide.sum()) * spacing[wide].min() / spacing)
    stride = np.where(wide, stride, 1).astype(int)
    grid = tuple(slice(None, None, each) for each in stride)
    fixed, moving = (ndimage.gaussian_filter(_softened(each), _BLUR * stride * wide) for each in (fixed, moving))
    points = np.indices(fixed.shape)[:, *grid].reshape(3, -1).T @ affine[:3, :3].T + affine[:3, 3]
    slopes = [np.gradient(fixed, spacing[axis], axis=axis) if wide[axis] else 0 * fixed for axis in range(3)]
    gradient = np.stack([each[grid].ravel() for each in slopes], axis=1)
    fixed = fixed[grid]
    derivatives = np.hstack([np.cross(points, gradient), gradient])[:, free].T.reshape(-1, *fixed.shape)
    windows = _Windows(fixed, derivatives, np.where(wide, _WINDOW, 1))
    spline = ndimage.spline_filter(moving, mode="mirror")
    # Blur and interpolation are one-sided near the border, so the outermost voxels do not count.
    margin, last = np.where(wide, 1, -0.5), np.array(moving.shape) - 1
    for _ in range(_MOST_STEPS):
        to_moving = np.linalg.solve(moving_affine, transform)
        indices = points @ to_moving[:3, :3].T + to_moving[:3, 3]
        moved = ndimage.map_coordinates(spline, indices.T, mode="mirror", prefilter=False)
        inside = ((indices >= margin) & (indices <= last - margin)).all(axis=1)
        step, update = np.zeros(6), np.eye(4)
        step[free] = -windows.offset(moved.reshape(fixed.shape), inside.reshape(fixed.shape))
        update[:3] = np.column_stack([Rotation.from_rotvec(step[:3]).as_matrix(), step[3:]])
        transform = transform @ update
        if np.linalg.norm(step[:3]) * np.abs(points).max() + np.linalg.norm(step[3:]) < _TOLERANCE * spacing.min():
            break
    return transform


def _softened(volume: np.ndarray) -> np.ndarray:
    """`volume` with a masked background raised to its dim tissue: a mask's outline moves only by whole voxels."""
    masked = volume == 0
    dim, median = np.quantile(volume[~masked], [0.1, 0.5])
    return np.where(masked, min(dim, 0.9 * median), volume).astype(float)


class _Windows:
    """The model moved = gain × (fixed + derivatives · offset) + level, with a gain and a level in each window."""

    def __init__(self, fixed: np.ndarray, derivatives: np.ndarray, size: np.ndarray) -> None:
        self.fixed, self.derivatives, self.size = fixed, derivatives, size.tolist()
        self.fixed_mean, self.means = self.mean(fixed), self.mean(derivatives)
        variance = self.mean(fixed**2) - self.fixed_mean**2
        self.variance = variance + 1e-4 * variance.mean()
        self.overlaps = self.mean(derivatives * fixed) - self.means * self.fixed_mean

    def mean(self, values: np.ndarray) -> np.ndarray:
        return ndimage.uniform_filter(values, self.size, axes=(-3, -2, -1))

    def offset(self, moved: np.ndarray, inside: np.ndarray) -> np.ndarray:
        """The least-squares offset, over the windows that lie `inside` the moved image."""
        level = self.mean(moved)
        gain = (self.mean(moved * self.fixed) - level * self.fixed_mean) / self.variance
        residual = np.maximum(self.mean(moved**2) - level**2 - gain**2 * self.variance, 0)
        # Where three tissues meet, the model fails and leaves more than the usual residual, so it counts for less.
        usual = np.quantile(residual, 0.5, weights=self.variance, method="inverted_cdf") + 1e-12
        weight = gain * ndimage.minimum_filter(inside, self.size) / (1 + residual / (_OUTLIER * usual)) ** 2
        # Sums over windows of covariances with the fixed image projected out, without forming each window's own.
        derivatives, means, overlaps = (a.reshape(len(a), -1) for a in (self.derivatives, self.means, self.overlaps))
        square = weight * gain
        normal = (
            derivatives * self.mean(square).ravel() @ derivatives.T
            - means * square.ravel() @ means.T
            - overlaps * (square / self.variance).ravel() @ overlaps.T
        )
        target = (
            derivatives @ (self.mean(weight) * moved).ravel()
            - means @ (weight * level).ravel()
            - overlaps @ square.ravel()
        )
        # A direction that the object does not define, such as the axis of a tube, is left as it is.
        return np.linalg.lstsq(normal, target, rcond=1e-9)[0]
