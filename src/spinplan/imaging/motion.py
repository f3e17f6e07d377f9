"""A rigid motion, and moving an image back by it."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from spinplan.base.errors import InputError

#: Half a voxel's shift keeps 91% of the noise deviation along an axis with this spline, and 71% with a linear one.
_SPLINE_ORDER = 5
#: A transform this near the identity differs from it by rounding, so the image is returned as it is.
_ROUNDING = 1e-9


@dataclass(frozen=True)
class Motion:
    """How the object has moved since the reference image, in RAS coordinates.

    It turned by `rotation` degrees about the x, then the y, then the z axis through `centre` (mm), and then shifted
    by `translation` (mm). `measured` is False for an image that showed too little to be aligned, and was not moved.
    """

    translation: tuple[float, ...] = (0.0, 0.0, 0.0)
    rotation: tuple[float, ...] = (0.0, 0.0, 0.0)
    centre: tuple[float, ...] = (0.0, 0.0, 0.0)
    measured: bool = True

    def matrix(self) -> np.ndarray:
        """The 4 × 4 transform from where a point was in the reference to where it is now."""
        matrix = np.eye(4)
        matrix[:3, :3] = Rotation.from_euler("xyz", self.rotation, degrees=True).as_matrix()
        matrix[:3, 3] = np.add(self.centre, self.translation) - matrix[:3, :3] @ self.centre
        return matrix

    def summary(self) -> dict[str, list[float] | bool]:
        """The motion as JSON."""
        return {
            "translation_mm": list(self.translation),
            "rotation_deg": list(self.rotation),
            "centre_mm": list(self.centre),
            "measured": self.measured,
        }


def resample(
    image: np.ndarray,
    motion: Motion,
    affine: np.ndarray | None = None,
    moving_affine: np.ndarray | None = None,
    *,
    shape: tuple[int, ...] | None = None,
    nearest: bool = False,
) -> np.ndarray:
    """Undo `motion` in a real or complex 2-D or 3-D `image`, giving it on the reference's grid.

    That grid has `affine` and `shape` (by default the image's); the image's own has `moving_affine` (by default
    `affine`). A voxel is NaN if it comes from outside the image or from a NaN. `nearest` copies values and does not
    interpolate them, for labels and masks.
    """
    shape = shape or image.shape
    volume = as_volume(image)
    affine, moving_affine = grids(affine, moving_affine)
    to_moving = np.linalg.solve(moving_affine, motion.matrix() @ affine)
    volume = volume.astype(np.result_type(volume, np.float32))
    if shape == image.shape and np.allclose(to_moving, np.eye(4), rtol=0, atol=_ROUNDING):
        return volume.reshape(shape)
    valid = np.isfinite(volume)
    target = (*shape, 1)[:3]
    order = 0 if nearest else _SPLINE_ORDER
    # A spline would spread a NaN along its whole line, so gaps are filled first and blanked again afterwards.
    moved = ndimage.affine_transform(filled(volume, valid), to_moving, output_shape=target, order=order, mode="mirror")
    inside = ndimage.affine_transform(valid, to_moving, output_shape=target, order=0, mode="grid-constant")
    moved[~inside] = np.nan
    return moved.reshape(shape)


def filled(volume: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """`volume` with the nearest valid value in each voxel that is not `valid`; all zero if none is."""
    if valid.all() or not valid.any():
        return np.where(valid, volume, 0)
    nearest_valid = ndimage.distance_transform_edt(~valid, return_distances=False, return_indices=True)
    return volume[tuple(nearest_valid)]


def as_volume(image: np.ndarray) -> np.ndarray:
    """A 2-D or 3-D image as (x, y, z), where a 2-D one has a single slice."""
    if image.ndim not in (2, 3):
        raise InputError(f"Motion correction needs 2-D or 3-D images, not shape {image.shape}.")
    return np.atleast_3d(image)


def grids(affine: np.ndarray | None, moving_affine: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """The affines of the reference and of the moved image. Without geometry, a voxel is 1 mm."""
    affine = np.eye(4) if affine is None else np.asarray(affine, float)
    if moving_affine is None:
        return affine, affine
    return affine, np.asarray(moving_affine, float)
