"""Single images, such as masks and maps: reading, writing, and placing one on another's grid."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
from nibabel import orientations
from nibabel.affines import apply_affine, voxel_sizes
from nibabel.volumeutils import shape_zoom_affine

from spinplan.base.errors import InputError
from spinplan.base.text import percent
from spinplan.io.arrays import is_array_file, read_array, shape_text, split_source
from spinplan.io.masks import as_mask
from spinplan.io.nifti import beside, is_nifti, open_nifti, read_sidecar, write_nifti
from spinplan.io.text import write_json

__all__ = [
    "GRID_TOLERANCE",
    "Image",
    "ImageKind",
    "as_mask",
    "is_resampled",
    "on_grid",
    "read_image",
    "same_grid",
    "write_image",
]

#: What an image holds, which decides how it is resampled.
ImageKind = Literal["mask", "labels", "map"]

#: Grids are the same if no voxel of one lies further than this from its twin, in voxels. Headers round positions.
GRID_TOLERANCE = 0.05
#: Scans of one body part share more of the smaller field of view than this, even as slabs that cross.
LEAST_OVERLAP = 0.2


@dataclass(frozen=True, eq=False)
class Image:
    """A floating-point array. `affine` takes voxel indices to RAS millimetres, and is None for a bare array."""

    data: np.ndarray
    affine: np.ndarray | None
    files: tuple[Path, ...]
    sidecar: dict[str, Any]

    @property
    def name(self) -> str:
        """What messages call it."""
        return str(self.files[0]) if self.files else "The image"


def read_image(source: str | Path) -> Image:
    """Read a NIfTI with its sidecar, a `.npy` file or `file.mat:variable`."""
    path, _ = split_source(source)
    if is_array_file(path):
        return Image(read_array(source), None, (path,), {})
    if not is_nifti(path):
        raise InputError(f"Cannot read {path} as an image. Give a .nii, .nii.gz or .npy file, or file.mat:variable.")
    nifti = open_nifti(path)
    sidecar = read_sidecar(path)
    files = (path, beside(path, ".json")) if sidecar else (path,)
    return Image(nifti.read(), nifti.affine, files, sidecar)


def write_image(
    path: Path, data: np.ndarray, affine: np.ndarray | None, sidecar: Mapping[str, Any] | None = None
) -> None:
    """Write a NIfTI in the type of `data`, with the sidecar beside it."""
    write_nifti(path, data, affine)
    if sidecar is not None:
        write_json(beside(path, ".json"), sidecar)


def on_grid(image: Image, shape: Sequence[int], affine: np.ndarray | None, kind: ImageKind = "map") -> np.ndarray:
    """The image as an array of `shape` on the grid that `affine` describes.

    An image on that grid keeps its values: axes are swapped and flipped as needed, and axes of length one do not
    count. Where either side has no geometry, only the shapes are compared. Any other image is resampled:

    | `kind`   | A voxel gets                                                    | Outside the image |
    |----------|-----------------------------------------------------------------|-------------------|
    | "mask"   | True if the region (see `as_mask`) covers most of it            | False             |
    | "labels" | The label that covers most of it                                | 0                 |
    | "map"    | Its mean of the linear interpolation, with no 0 or NaN mixed in | NaN               |
    """
    data = as_mask(image.data, image.name) if kind == "mask" else image.data
    aligned = _aligned(data, image.affine, shape, affine)
    if aligned is not None:
        return aligned.reshape(shape)
    if affine is None or image.affine is None:
        lacking = "it has" if image.affine is None else "the data has"
        raise InputError(
            f"{image.name} has shape {shape_text(data.shape)}, but the data has {shape_text(shape)}, and {lacking} "
            "no geometry to resample by. Give both as NIfTI or DICOM, or give an array of the data's shape."
        )
    if _long_axes(data.shape) == _long_axes(shape) and _is_placeholder(image.affine, data.shape):
        raise InputError(
            f"{image.name} has the data's shape, but lies on another grid: it seems to have been saved without its "
            "position. Save it with the affine of the image that it was made from."
        )
    return _resampled(data, np.linalg.solve(image.affine, affine), shape, kind, image.name)


def is_resampled(image: Image, shape: Sequence[int], affine: np.ndarray | None) -> bool:
    """Whether `on_grid` resamples the image, and does not merely reorder its voxels."""
    if affine is None or image.affine is None:
        return False
    return _aligned(image.data, image.affine, shape, affine) is None


def same_grid(shape: Sequence[int], first: np.ndarray | None, second: np.ndarray | None) -> bool:
    """Whether two affines put the voxels of an image in the same places."""
    if first is None or second is None:
        return first is second
    return first is second or _largest_shift(np.linalg.solve(first, second), shape) <= GRID_TOLERANCE


def _aligned(
    data: np.ndarray, own_affine: np.ndarray | None, shape: Sequence[int], affine: np.ndarray | None
) -> np.ndarray | None:
    """A view of `data` with its axes in the order and direction of a grid, or None if it is not on that grid."""
    if affine is not None and own_affine is not None:
        data = data.reshape(_spatial(data.shape) + data.shape[3:])
        to_grid = np.linalg.solve(affine, own_affine)
        turn = orientations.io_orientation(to_grid)
        to_grid = to_grid @ orientations.inv_ornt_aff(turn, data.shape)
        data = orientations.apply_orientation(data, turn)
        if _largest_shift(to_grid, data.shape) > GRID_TOLERANCE:
            return None
    return data if _long_axes(data.shape) == _long_axes(shape) else None


def _resampled(data: np.ndarray, to_source: np.ndarray, shape: Sequence[int], kind: ImageKind, name: str) -> np.ndarray:
    from spinplan.io import resampling  # SciPy's ndimage is slow to load, and most images need none of it.

    if math.prod(data.shape[3:]) > 1 or math.prod(shape[3:]) > 1:
        raise InputError(
            f"{name} has shape {shape_text(data.shape)}, but the data has {shape_text(shape)}. "
            "Give one volume, with no fourth axis."
        )
    volume = data.reshape(_spatial(data.shape))
    mapping = resampling.GridMapping(volume.shape, _spatial(shape), to_source)
    if mapping.overlap < LEAST_OVERLAP:
        raise InputError(
            f"{name} lies on another grid, which hardly overlaps the data's: they share {percent(mapping.overlap)} of "
            "the smaller field of view. Check that both are of the same session, or register it to the data first."
        )
    if kind == "map":
        return resampling.resample_map(volume, mapping).reshape(shape)
    regions = resampling.resample_labels(volume, mapping)
    if not regions.any() and volume.any():
        raise InputError(
            f"{name} lies on another grid, and what it marks covers no voxel of the data: it is outside the data's "
            "field of view, or thinner than half a voxel."
        )
    return regions.reshape(shape)


def _is_placeholder(affine: np.ndarray, shape: Sequence[int]) -> bool:
    """Whether this is what a file gets when its position is lost: the identity, or voxel sizes about the origin."""
    centred = shape_zoom_affine(_spatial(shape), voxel_sizes(affine))
    return np.array_equal(abs(affine), np.eye(4)) or np.allclose(affine, centred)


def _spatial(shape: Sequence[int]) -> tuple[int, ...]:
    return (*shape, 1, 1, 1)[:3]


def _long_axes(shape: Sequence[int]) -> list[int]:
    return [size for size in shape if size != 1]


def _largest_shift(transform: np.ndarray, shape: Sequence[int]) -> float:
    """How far, in voxels, a transform moves any voxel of an image. No voxel moves further than a corner."""
    ends = [(0, size - 1) for size in _spatial(shape)]
    corners = np.array(list(itertools.product(*ends)))
    return float(np.abs(apply_affine(transform, corners) - corners).max())
