"""An anatomical image, resampled to lie under the slices of a map."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from spinplan.base.text import counted
from spinplan.report.layers import SHOWN_SHARE, Layer, window
from spinplan.report.layout import Layout

#: The anatomy is drawn finer than the map only up to this many pixels a side, which keeps the page small.
_LONGEST = 512
#: A point this many voxels beyond the anatomy's edge is on it, but for rounding.
_ROUNDING = 1e-6


class Unmatched(ValueError):
    """The anatomy cannot be placed. The message says why."""


@dataclass(frozen=True)
class Anatomy:
    """An anatomical volume, placed under a map.

    Attributes:
        layout: How the map is shown.
        layer: The volume (x, y, z), with its grey scale.
        transform: 4 × 4, from the map's voxel indices to the volume's.
    """

    layout: Layout
    layer: Layer
    transform: np.ndarray

    @classmethod
    def under(
        cls,
        layout: Layout,
        affine: np.ndarray | None,
        image: np.ndarray,
        image_affine: np.ndarray | None,
        shown: Sequence[int],
    ) -> Anatomy:
        """Place `image` by the affines where both exist. Otherwise it is taken to have the map's field of view.

        Args:
            layout: How the map is shown.
            affine: From the map's voxel indices to RAS millimetres.
            image: One slice or one volume, real or complex, at any resolution.
            image_affine: The same as `affine`, for `image`.
            shown: The slices that have something to show. If that is only one, a lone slice of anatomy belongs to it.

        Raises:
            Unmatched: If the image cannot lie under the map.
        """
        if np.iscomplexobj(image):
            image = np.abs(image)
        image = np.asarray(image, np.float32)
        if len(layout.grid) < 2 or min(layout.shape[1:]) < 2:
            raise Unmatched("the data is not an image")
        if image.ndim < 2 or np.prod(image.shape[3:]) > 1:
            raise Unmatched(f"its shape, {image.shape}, is not that of one slice or one volume")
        across = layout.axes[0]
        is_placed = affine is not None and image_affine is not None
        volume = image.reshape(image.shape[:3]) if image.ndim > 2 else np.expand_dims(image, 2 if is_placed else across)
        grid = np.array((*layout.grid, 1)[:3])
        if affine is not None and image_affine is not None:
            transform = np.linalg.pinv(image_affine) @ affine
        elif volume.shape[across] == grid[across] or volume.shape[across] == len(shown) == 1:
            scale = volume.shape / grid
            scale[across] = 1
            transform = np.diag([*scale, 1])
            transform[:3, 3] = (scale - 1) / 2  # so that the edges coincide, and not the centres of the first voxels
            if volume.shape[across] != grid[across]:
                transform[across, 3] = -(shown[0] % grid[across])
        else:
            raise Unmatched(
                f"it has {counted(volume.shape[across], 'slice')} and the maps have {grid[across]}, with no geometry "
                "to match them by. Choose one for each slice of the maps, with `anatomy_slices`"
            )
        placed = cls(layout, Layer("anatomy", volume, "gray", window(volume, share=SHOWN_SHARE)), transform)
        if not any(np.isfinite(placed.picture(index, 1)).any() for index in (*shown, *range(layout.shape[0]))):
            raise Unmatched("it does not overlap the maps")
        return placed

    @property
    def zoom(self) -> int:
        """The pixels to a side of one of the map's that keep the anatomy's detail."""
        _, down, along = self._frame(0)
        steps = self.transform[:3, :3] @ np.column_stack([down, along])  # of one pixel, in voxels of the anatomy
        needed = round(np.linalg.norm(steps, axis=0).max())
        allowed = _LONGEST // max(self.layout.shape[1:])
        return int(max(min(needed, allowed), 1))

    def picture(self, index: int, zoom: int) -> np.ndarray:
        """What lies under the slice `index`, (zoom × rows, zoom × columns); NaN outside the anatomy."""
        from scipy.ndimage import map_coordinates  # slow to import, and most pages have no anatomy

        origin, down, along = self._frame(index)[..., None, None]
        _, rows, columns = self.layout.shape
        voxels = origin + down * _subdivided(rows, zoom)[:, None] + along * _subdivided(columns, zoom)
        points = np.tensordot(self.transform[:3, :3], voxels, 1) + self.transform[:3, 3, None, None]
        lengths = np.reshape(self.layer.values.shape, (3, 1, 1))
        from_middle = abs(points - (lengths - 1) / 2)
        inside = (from_middle <= lengths / 2 + _ROUNDING).all(axis=0)
        return np.where(inside, map_coordinates(self.layer.values, points, order=1, mode="nearest"), np.nan)

    def _frame(self, index: int) -> np.ndarray:
        """The voxel of a slice's first pixel, and the steps to the next row and column, as the rows of a 3 × 3."""
        coordinates = (*self.layout.coordinates(index), np.zeros((2, 2)))[:3]
        first, below, beside = np.transpose([[each[0, 0], each[1, 0], each[0, 1]] for each in coordinates])
        return np.array([first, below - first, beside - first], float)


def _subdivided(pixels: int, zoom: int) -> np.ndarray:
    """The centres of the `zoom` parts of each pixel along a side, where the pixels' own centres are 0, 1, ..."""
    return (np.arange(pixels * zoom) + 0.5) / zoom - 0.5
