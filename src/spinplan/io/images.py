"""Single images, such as masks and maps: reading, writing, and placing one on another's grid."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from nibabel import orientations
from nibabel.affines import apply_affine

from spinplan.base.errors import InputError
from spinplan.io.arrays import is_array_file, read_array, shape_text, split_source
from spinplan.io.nifti import beside, is_nifti, open_nifti, read_sidecar, write_nifti
from spinplan.io.outputs import write_json

#: Grids are the same if no voxel of one lies further than this from its twin, in voxels. Headers round positions.
GRID_TOLERANCE = 0.05


@dataclass(frozen=True, eq=False)
class Image:
    """A floating-point array. `affine` takes voxel indices to RAS millimetres, and is None for a bare array."""

    data: np.ndarray
    affine: np.ndarray | None
    files: tuple[Path, ...]
    sidecar: dict[str, Any]


def read_image(source: str | Path) -> Image:
    """Read a NIfTI with its sidecar, a `.npy` file or `file.mat:variable`."""
    path, _ = split_source(source)
    if is_array_file(path):
        return Image(read_array(source), None, (path,), {})
    if not is_nifti(path):
        raise InputError(f"Cannot read {path} as an image. Give a .nii, .nii.gz or .npy file, or file.mat:variable.")
    nifti, sidecar = open_nifti(path), read_sidecar(path)
    return Image(nifti.read(), nifti.affine, (path, beside(path, ".json")) if sidecar else (path,), sidecar)


def write_image(
    path: Path, data: np.ndarray, affine: np.ndarray | None, sidecar: Mapping[str, Any] | None = None
) -> None:
    """Write a NIfTI in the type of `data`, with the sidecar beside it."""
    write_nifti(path, data, affine)
    if sidecar is not None:
        write_json(beside(path, ".json"), sidecar)


def on_grid(image: Image, shape: Sequence[int], affine: np.ndarray | None) -> np.ndarray:
    """The image as an array of `shape` on the grid that `affine` describes.

    Axes are swapped and flipped as needed and axes of length one do not count, but nothing is resampled. Where either
    side has no geometry, only the shapes are compared.
    """
    data, name = image.data, image.files[0] if image.files else "The image"
    shift = 0.0
    if affine is not None and image.affine is not None:
        data = data.reshape(data.shape + (1,) * (3 - data.ndim))
        to_grid = np.linalg.solve(affine, image.affine)
        turn = orientations.io_orientation(to_grid)
        to_grid = to_grid @ orientations.inv_ornt_aff(turn, data.shape)
        data = orientations.apply_orientation(data, turn)
        shift = _largest_shift(to_grid, data.shape)
    if [size for size in data.shape if size != 1] != [size for size in shape if size != 1]:
        cause = f"has shape {shape_text(data.shape)}, but the data has {shape_text(shape)}"
    elif shift > GRID_TOLERANCE:
        cause = f"lies on another grid, up to {shift:.3g} voxels from the data's"
    else:
        return data.reshape(shape)
    raise InputError(f"{name} {cause}. Resample it to the data's grid.")


def same_grid(shape: Sequence[int], first: np.ndarray | None, second: np.ndarray | None) -> bool:
    """Whether two affines put the voxels of an image in the same places."""
    if first is None or second is None:
        return first is second
    return first is second or _largest_shift(np.linalg.solve(first, second), shape) <= GRID_TOLERANCE


def _largest_shift(transform: np.ndarray, shape: Sequence[int]) -> float:
    corners = np.array(list(itertools.product(*((0, size - 1) for size in (*shape, 1, 1)[:3]))))
    return float(np.abs(apply_affine(transform, corners) - corners).max())
