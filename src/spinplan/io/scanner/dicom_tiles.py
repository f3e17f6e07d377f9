"""DICOM images that hold the slices of a volume side by side: Siemens's mosaics and UIH's grids."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from spinplan.base.errors import InputError
from spinplan.io.scanner import headers
from spinplan.io.scanner.dicom_header import FrameHeader

_SIEMENS_SLICE_COUNT = 0x0019100A
_UIH_SLICES = 0x00651051
_PHILIPS_FRAME_GROUP = 0x2005140F
#: The Siemens count is an unsigned short, so a larger one is damaged.
_MOST_SLICES = 2**16


@dataclass(frozen=True)
class Tiling:
    """`count` slices, row by row, in a grid of `across` by `down` tiles. An ordinary image is one tile."""

    count: int = 1
    across: int = 1
    down: int = 1

    def tile_shape(self, columns: int, rows: int) -> tuple[int, int]:
        """The columns and rows of one tile of an image of this size."""
        return columns // self.across, rows // self.down

    def split(self, image: np.ndarray) -> Iterator[np.ndarray]:
        """The tiles of an image (rows, columns), in order."""
        columns, rows = self.tile_shape(image.shape[1], image.shape[0])
        for tile in range(self.count):
            top = tile // self.across * rows
            left = tile % self.across * columns
            yield image[top : top + rows, left : left + columns]


def find_tiling(header: FrameHeader, path: Path) -> Tiling:
    """How the image is tiled. A Siemens mosaic is square, and a UIH grid has no empty row."""
    codes = headers.words(header.get("ImageType"))
    if "MOSAIC" in codes:
        in_csa = header.csa_numbers("NumberOfImagesInMosaic")
        count = next(iter(in_csa), None) or header.number(_SIEMENS_SLICE_COUNT, "<H") or 0
    elif "VFRAME" in codes:
        count = len(header.items(_UIH_SLICES))
    else:
        return Tiling()
    if not 1 <= count <= min(header.get("Rows") * header.get("Columns"), _MOST_SLICES):
        raise InputError(f"{path} is a mosaic that does not give its number of slices. Export it with private tags.")
    across = math.ceil(math.sqrt(count))
    down = across if "MOSAIC" in codes else math.ceil(count / across)
    return Tiling(int(count), across, down)


def tile_positions(header: FrameHeader, tiling: Tiling, steps: np.ndarray) -> np.ndarray:
    """The LPS position in mm (count, 3) of each tile's first pixel, with NaN where it is not given.

    `steps` (3, 3) holds the millimetres to the next column, row and slice in its columns.
    """
    if grid_slices := header.items(_UIH_SLICES):
        return np.array([_position(FrameHeader([item])) for item in grid_slices])
    position = _position(header)
    if tiling.count == 1:
        return position[None]
    # The header places the whole mosaic as if it were one large slice with the first slice's centre.
    size = header.get("Columns"), header.get("Rows")
    margin = np.subtract(size, tiling.tile_shape(*size)) / 2
    first = position + steps[:, :2] @ margin
    step = steps[:, 2]
    normal = header.csa_numbers("SliceNormalVector")
    if len(normal) == 3 and np.dot(normal, step) < 0:
        step = -step
    return first + np.arange(tiling.count)[:, None] * step


def _position(header: FrameHeader) -> np.ndarray:
    numbers = header.numbers("ImagePositionPatient")
    if len(numbers) != 3:  # Some archives leave a Philips image only its private copy, which is half a voxel off.
        numbers = header.with_items(_PHILIPS_FRAME_GROUP).numbers("ImagePositionPatient")
    return np.array(numbers, float) if len(numbers) == 3 else np.full(3, np.nan)
