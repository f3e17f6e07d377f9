"""Where each voxel of a grid lies on the screen."""

import math
from dataclasses import dataclass

import numpy as np

#: The most voxels along a side of a picture.
_LONGEST = 640
#: Where each world axis points.
_SIDES = "RAS"


@dataclass(frozen=True)
class Layout:
    """A grid as a stack of pictures.

    Attributes:
        index: (slices, rows, columns): each pixel's voxel, as a flat index in C order; −1 where there is none.
        aspect: The height of a pixel over its width.
        sides: The anatomical directions at the left and the top, where they are known.
        step: Pixels are this many voxels apart.
    """

    grid: tuple[int, ...]
    index: np.ndarray
    aspect: float = 1.0
    sides: tuple[str, str] | None = None
    step: int = 1

    @classmethod
    def of(cls, grid: tuple[int, ...], affine: np.ndarray | None = None) -> "Layout":
        """Slices along the third axis: as a radiologist views them with an `affine`, else with the first axis down.

        Further axes give more slices, and a plain list of voxels is wrapped into rows.
        """
        size = math.prod(grid)
        if len(grid) < 2:
            side = math.ceil(math.sqrt(size))
            index = np.arange(-(-size // side) * side).reshape(1, -1, side)
            step = -(-side // _LONGEST)
            return cls(grid, np.where(index < size, index, -1)[:, ::step, ::step], step=step)
        volume = np.arange(size).reshape(*(*grid, 1)[:3], -1)
        lengths = volume.shape[:3]
        across = lengths.index(1) if lengths.count(1) == 1 else 2
        down, along = (axis for axis in range(3) if axis != across)
        aspect, sides = 1.0, None
        if affine is not None:
            world = np.abs(affine[:3, :3]).argmax(axis=0)
            if world[along] > world[down]:
                down, along = along, down
            volume = np.flip(volume, tuple(axis for axis in (down, along) if affine[world[axis], axis] > 0))
            spacing = np.linalg.norm(affine[:3, :3], axis=0)
            aspect, sides = float(spacing[down] / spacing[along]), (_SIDES[world[along]], _SIDES[world[down]])
        step = -(-max(lengths[down], lengths[along]) // _LONGEST)
        index = volume.transpose(3, across, down, along).reshape(-1, lengths[down], lengths[along])
        return cls(grid, index[:, ::step, ::step], aspect, sides, step)

    def pictures(self, values: np.ndarray, slices: np.ndarray, fill: float = np.nan) -> np.ndarray:
        """Some slices of a map, (slices, rows, columns)."""
        index = self.index[slices]
        return np.where(index < 0, fill, np.ravel(values)[index])

    def occupancy(self, present: np.ndarray) -> np.ndarray:
        """How many pixels of each slice show a voxel that is `present`."""
        return self.pictures(present, np.arange(len(self.index)), False).sum(axis=(1, 2))

    def strides(self) -> tuple[int, int]:
        """How the flat index changes from row to row, and from column to column."""
        first = self.index[0]
        return int(first[min(1, len(first) - 1), 0] - first[0, 0]), int(first[0, :2][-1] - first[0, 0])


def central(occupancy: np.ndarray) -> int:
    """The slice to show first: the one with half of the voxels before it."""
    return int(np.searchsorted(np.cumsum(occupancy), occupancy.sum() / 2))
