"""An anatomical image, resampled to lie under the slices of a map."""

from dataclasses import dataclass

import numpy as np

from spinplan.report.layers import Layer, window
from spinplan.report.layout import Layout

_LONGEST = 512


class Unmatched(ValueError):
    """The anatomy cannot be placed. The message says why."""


@dataclass(frozen=True)
class Anatomy:
    """A volume, with the 4 × 4 `transform` from the map's voxel indices to its own."""

    layout: Layout
    layer: Layer
    transform: np.ndarray

    @classmethod
    def under(
        cls, layout: Layout, affine: np.ndarray | None, image: np.ndarray, image_affine: np.ndarray | None
    ) -> "Anatomy":
        """Place `image` by the affines where both exist. Otherwise it is taken to have the map's field of view."""
        image = np.asarray(np.abs(image) if np.iscomplexobj(image) else image, np.float32)
        if len(layout.grid) < 2 or min(layout.index.shape[1:]) < 2:
            raise Unmatched("the data is not an image")
        if image.ndim < 2 or np.prod(image.shape[3:]) > 1:
            raise Unmatched(f"its shape, {image.shape}, is not that of one slice or one volume")
        volume, grid = image.reshape((*image.shape, 1)[:3]), np.array((*layout.grid, 1)[:3])
        if affine is not None and image_affine is not None:
            transform = np.linalg.pinv(image_affine) @ affine
        elif volume.shape[2] in (1, grid[2]):
            scale = volume.shape / grid
            transform = np.diag([*scale, 1])
            transform[:3, 3] = (scale - 1) / 2
        else:
            raise Unmatched(
                f"it has {volume.shape[2]} slices and the maps have {grid[2]}, with no geometry to match them by. "
                "Give one slice, or as many as the maps have"
            )
        placed = cls(layout, Layer("anatomy", volume, "gray", window(volume, share=0.995)), transform)
        if not any(np.isfinite(placed.picture(index, 1)).any() for index in range(len(layout.index))):
            raise Unmatched("it does not overlap the maps")
        return placed

    @property
    def zoom(self) -> int:
        """The pixels to a side of one of the map's that keep the anatomy's detail."""
        finer = np.linalg.norm(self.transform[:3, :3] @ self._frame(0)[1:].T, axis=0).max()
        return int(np.clip(round(finer), 1, max(_LONGEST // max(self.layout.index.shape[1:]), 1)))

    def picture(self, index: int, zoom: int) -> np.ndarray:
        """What lies under one slice, (zoom × rows, zoom × columns); NaN outside the anatomy."""
        from scipy.ndimage import map_coordinates  # slow to import, and most pages have no anatomy

        origin, down, along = self._frame(index)[..., None, None]
        rows, columns = ((np.arange(n * zoom) + 0.5) / zoom - 0.5 for n in self.layout.index.shape[1:])
        voxels = origin + down * rows[:, None] + along * columns
        points = np.tensordot(self.transform[:3, :3], voxels, 1) + self.transform[:3, 3, None, None]
        lengths = np.reshape(self.layer.values.shape, (3, 1, 1))
        inside = (abs(points - (lengths - 1) / 2) <= lengths / 2 + 1e-6).all(axis=0)
        return np.where(inside, map_coordinates(self.layer.values, points, order=1, mode="nearest"), np.nan)

    def _frame(self, index: int) -> np.ndarray:
        """The voxel of a slice's first pixel, and the steps to the next row and column."""
        corners = np.transpose(np.unravel_index(self.layout.index[index, [0, 1, 0], [0, 0, 1]], (*self.layout.grid, 1)))
        return np.array([corners[0], *(corners[1:] - corners[0])], float)[:, :3]
