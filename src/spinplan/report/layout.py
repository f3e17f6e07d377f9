"""Where each voxel of a grid lies on the screen."""

import math
from dataclasses import dataclass

import numpy as np

#: The most pixels along a side of a picture, which is about as many as a page has room for.
_LONGEST = 640
#: Where each world axis points.
_SIDES = "RAS"


@dataclass(frozen=True)
class Layout:
    """A grid as a stack of pictures.

    Attributes:
        grid: The shape of the maps.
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
        if len(grid) < 2:
            return cls._wrapped(grid)
        lengths = (*grid, 1)[:3]
        volume = np.arange(math.prod(grid)).reshape(*lengths, -1)
        # A single slice is shown face on, whichever axis it lies across.
        across = lengths.index(1) if lengths.count(1) == 1 else 2
        down, along = (axis for axis in range(3) if axis != across)
        aspect = 1.0
        sides = None
        if affine is not None:
            world = np.abs(affine[:3, :3]).argmax(axis=0)  # the world axis that each of the grid's lies nearest to
            if world[along] > world[down]:
                down, along = along, down
            # Right, anterior and superior come first, and so lie at the left or the top.
            rising = tuple(axis for axis in (down, along) if affine[world[axis], axis] > 0)
            volume = np.flip(volume, rising)
            spacing = np.linalg.norm(affine[:3, :3], axis=0)
            aspect = float(spacing[down] / spacing[along])
            sides = (_SIDES[world[along]], _SIDES[world[down]])
        step = math.ceil(max(lengths[down], lengths[along]) / _LONGEST)
        index = volume.transpose(3, across, down, along).reshape(-1, lengths[down], lengths[along])
        return cls(grid, index[:, ::step, ::step], aspect, sides, step)

    @classmethod
    def _wrapped(cls, grid: tuple[int, ...]) -> "Layout":
        """A list of voxels as one picture that is about square."""
        size = math.prod(grid)
        columns = math.ceil(math.sqrt(size))
        rows = math.ceil(size / columns)
        index = np.arange(rows * columns).reshape(1, rows, columns)
        index[index >= size] = -1
        step = math.ceil(columns / _LONGEST)
        return cls(grid, index[:, ::step, ::step], step=step)

    def pictures(self, values: np.ndarray, slices: np.ndarray, fill: float = np.nan) -> np.ndarray:
        """The numbered `slices` of a map on the grid, (slices, rows, columns). A pixel with no voxel is `fill`."""
        index = self.index[slices]
        return np.where(index < 0, fill, np.ravel(values)[index])

    def occupancy(self, present: np.ndarray) -> np.ndarray:
        """How many pixels of each slice show a voxel that is `present`, which is a mask on the grid."""
        all_slices = np.arange(len(self.index))
        return self.pictures(present, all_slices, fill=False).sum(axis=(1, 2))

    def strides(self) -> tuple[int, int]:
        """How the flat index changes from row to row, and from column to column; 0 where there is only one."""
        first = self.index[0]
        rows, columns = first.shape
        down = first[1, 0] - first[0, 0] if rows > 1 else 0
        along = first[0, 1] - first[0, 0] if columns > 1 else 0
        return int(down), int(along)


def central(occupancy: np.ndarray) -> int:
    """The slice to show first: the one with half of the voxels before it, given how many each slice has."""
    return int(np.searchsorted(np.cumsum(occupancy), occupancy.sum() / 2))
