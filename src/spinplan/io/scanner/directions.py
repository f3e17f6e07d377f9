"""Diffusion directions in the convention of FSL's `.bvec` files, which dcm2niix writes.

That convention gives a direction along the image's own axes, with the first reversed if the axes are right-handed.
"""

from pathlib import Path

import numpy as np

from spinplan.base.errors import InputError
from spinplan.io.nifti import beside
from spinplan.io.scanner import headers
from spinplan.io.scanner.keys import HeaderKeys
from spinplan.io.text import read_text


def along_image_axes(directions: np.ndarray, affine: np.ndarray) -> np.ndarray:
    """Directions (K, 3) in the patient's RAS frame, as the `.bvec` of an image with this affine gives them."""
    axes = affine[:3, :3] / np.linalg.norm(affine[:3, :3], axis=0)
    if np.linalg.det(axes) > 0:
        axes[:, 0] *= -1
    return directions @ axes


def nifti_directions(path: Path, sidecar: headers.Fields, keys: HeaderKeys, count: int) -> np.ndarray | None:
    """The directions (count, 3) of a NIfTI's measurements, from its `.bvec` or else its sidecar; None if it has none.

    Faulty directions are refused only if the model uses them.
    """
    bvec = beside(path, ".bvec")
    from_bvec = bvec.is_file() and headers.DIRECTION not in keys.tags
    listed = sidecar.get(keys.tags.get(headers.DIRECTION, headers.DIRECTION))
    if not from_bvec and listed is None:
        return None
    try:
        directions = _read_bvec(bvec) if from_bvec else np.array(listed, float, ndmin=2)
    except (InputError, TypeError, ValueError):
        directions = np.empty(0)
    if directions.shape == (count, 3) and not np.isinf(directions).any():
        return np.nan_to_num(directions)  # Some programs write NaN where b is 0.
    if headers.DIRECTION in keys.used:
        source = bvec if from_bvec else f"{headers.DIRECTION} in the sidecar of {path}"
        raise InputError(f"{source} must hold three numbers for each of the {count} measurements.")
    return None


def _read_bvec(path: Path) -> np.ndarray:
    """FSL writes a row for each axis. Other programs write a row for each measurement."""
    table = np.loadtxt(read_text(path).replace(",", " ").splitlines(), ndmin=2)
    return table.T if len(table) == 3 else table
