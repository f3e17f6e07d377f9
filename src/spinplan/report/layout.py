"""Where each voxel of a grid lies on the screen."""

import math
from dataclasses import dataclass, replace

import numpy as np
from matplotlib.path import Path
from numpy.typing import ArrayLike

#: Where each world axis points.
_SIDES = "RAS"
#: Voxels that are this much longer one way are the slices of a scan; less may be rounding or a rectangular matrix.
_THICKER = 1.4
#: A grid that is this many times shorter one way is a slab.
_FLATTER = 3


@dataclass(frozen=True)
class Layout:
    """A grid as a stack of pictures. A picture is a view of its map, so a large volume is never copied.

    Attributes:
        grid: The shape of the maps.
        axes: Those of the grid that run across the slices, down a picture and along it.
        flipped: The axes that are shown from their last voxel to their first.
        aspect: The height of a pixel over its width.
        sides: The anatomical directions at the left and the top, where they are known.
        step: Pixels are this many voxels apart.
    """

    grid: tuple[int, ...]
    axes: tuple[int, int, int] = (2, 0, 1)
    flipped: tuple[int, ...] = ()
    aspect: float = 1.0
    sides: tuple[str, str] | None = None
    step: int = 1

    @classmethod
    def of(cls, grid: tuple[int, ...], affine: np.ndarray | None = None) -> Layout:
        """With an `affine`, the slices as they were scanned and as a radiologist views them. Without, slices along the
        third axis, with the first axis down.

        Further axes give more slices, and a plain list of voxels is wrapped into rows.
        """
        if len(grid) < 2:
            return cls(grid)
        lengths = (*grid, 1)[:3]
        across = _slice_axis(lengths, affine)
        down, along = (axis for axis in range(3) if axis != across)
        if affine is None:
            return cls(grid, (across, down, along))
        world = np.abs(affine[:3, :3]).argmax(axis=0)  # the world axis that each of the grid's lies nearest to
        if world[along] > world[down]:
            down, along = along, down
        # Right, anterior and superior come first, and so lie at the left or the top.
        rising = tuple(axis for axis in (down, along) if affine[world[axis], axis] > 0)
        spacing = np.linalg.norm(affine[:3, :3], axis=0)
        sides = (_SIDES[world[along]], _SIDES[world[down]])
        return cls(grid, (across, down, along), rising, float(spacing[down] / spacing[along]), sides)

    def within(self, longest: int) -> Layout:
        """This layout with so few pixels that no side of a picture has more than `longest`."""
        return replace(self, step=self.step * math.ceil(max(self.shape[1:]) / longest))

    @property
    def shape(self) -> tuple[int, int, int]:
        """The numbers of slices, rows and columns."""
        across, down, along = (self._lengths[axis] for axis in self.axes)
        return across * math.prod(self.grid[3:]), math.ceil(down / self.step), math.ceil(along / self.step)

    def picture(self, values: np.ndarray, index: int, fill: float = np.nan) -> np.ndarray:
        """One slice of a map on the grid, (rows, columns). A pixel with no voxel is `fill`."""
        stack = self._stack(values, fill)
        return stack[divmod(index, stack.shape[1])]

    def voxels(self, index: int) -> np.ndarray:
        """The voxel of each pixel of a slice (rows, columns), as a flat index in C order; −1 where there is none."""
        if len(self.grid) < 2:
            return self.picture(np.arange(math.prod(self.grid)), index, fill=-1)
        return np.asarray(np.ravel_multi_index(self.coordinates(index), self.grid))

    def coordinates(self, index: int) -> tuple[np.ndarray, ...]:
        """For each axis of an image's grid, the index along it of each pixel of a slice (rows, columns)."""
        along_each = np.indices(self.grid, sparse=True)
        return tuple(self.picture(np.broadcast_to(each, self.grid), index, fill=-1) for each in along_each)

    def enclosed(self, index: int, corners: ArrayLike) -> np.ndarray:
        """A mask on the grid, of the pixels of one slice whose centres lie in a polygon.

        Its `corners` (N, 2) are distances along and down the picture from its upper left corner, in pixels.
        """
        voxels = self.voxels(index).ravel()
        down, along = np.indices(self.shape[1:]).reshape(2, -1) + 0.5
        is_inside = Path(np.asarray(corners, float)).contains_points(np.column_stack([along, down]))
        mask = np.zeros(self.grid, bool)
        mask.flat[voxels[is_inside & (voxels >= 0)]] = True
        return mask

    def occupancy(self, present: np.ndarray) -> np.ndarray:
        """How many pixels of each slice show a voxel that is `present`, which is a mask on the grid."""
        return self._stack(present, False).sum(axis=(2, 3)).ravel()

    @property
    def _lengths(self) -> tuple[int, ...]:
        """The first three axes of the grid. A list of voxels is made about square."""
        if len(self.grid) >= 2:
            return (*self.grid, 1)[:3]
        size = math.prod(self.grid)
        columns = math.ceil(math.sqrt(size))
        return math.ceil(size / columns), columns, 1

    def _stack(self, values: np.ndarray, fill: float) -> np.ndarray:
        """A map as (further axes, slices, rows, columns)."""
        if missing := math.prod(self._lengths) - math.prod(self.grid[:3]):
            values = np.append(values, np.full(missing, fill))
        volume = np.flip(np.reshape(values, (*self._lengths, -1)), self.flipped)
        return volume.transpose(3, *self.axes)[..., :: self.step, :: self.step]


def _slice_axis(lengths: tuple[int, ...], affine: np.ndarray | None) -> int:
    """The third axis, unless another is plainly that of the slices, as for a sagittal scan that is stored as RAS."""
    if lengths.count(1) == 1:
        return lengths.index(1)
    if affine is None:
        return 2
    spacing = np.linalg.norm(affine[:3, :3], axis=0)
    thin, middle, thick = np.argsort(spacing)
    if spacing[thick] > _THICKER * spacing[middle] and lengths[thick] < min(lengths[thin], lengths[middle]):
        return int(thick)
    short, next_shortest, _ = np.argsort(lengths)
    return int(short) if _FLATTER * lengths[short] <= lengths[next_shortest] else 2


def central(occupancy: np.ndarray) -> int:
    """The slice to show first: the one with half of the voxels before it, given how many each slice has."""
    return int(np.searchsorted(np.cumsum(occupancy), occupancy.sum() / 2))
