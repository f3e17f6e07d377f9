"""Diffusion directions in the convention of FSL's `.bvec` files, which dcm2niix writes.

That convention gives a direction along the image's own axes, with the first reversed if the axes are right-handed.
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from spinplan.base.errors import InputError
from spinplan.io.nifti import beside
from spinplan.io.scanner import headers
from spinplan.io.scanner.keys import HeaderKeys
from spinplan.io.scanner.volumes import Volume
from spinplan.io.text import read_text

#: A vector whose length is within this of 1 is a unit vector that was written with few digits.
_LENGTH_TOLERANCE = 0.01
#: A b-value found from a vector's length is rounded to this many s/mm², as dcm2niix does, to undo those few digits.
_B_VALUE_STEP = 5


def collect_directions(volumes: Sequence[Volume], affine: np.ndarray | None) -> np.ndarray | None:
    """Unit vectors (K, 3) for an image with this affine, or None unless every weighted volume has one.

    A volume without a direction has zeros.
    """
    directions = np.zeros((len(volumes), 3))
    for index, volume in enumerate(volumes):
        weighted = volume.values.get("DiffusionBValue", 0) > 0
        if volume.direction is None and weighted:
            return None
        if volume.direction is not None:
            directions[index] = volume.direction
    if not directions.any():
        return None
    if volumes[0].format == "DICOM" and affine is not None:
        directions = directions @ _bvec_axes(affine)
    lengths = np.linalg.norm(directions, axis=1)
    scaled = (lengths > 0) & (np.abs(lengths - 1) > _LENGTH_TOLERANCE)
    directions[scaled] /= lengths[scaled, None]
    return directions


def _bvec_axes(affine: np.ndarray) -> np.ndarray:
    """The convention's three axes, as columns in the RAS frame."""
    axes = affine[:3, :3] / np.linalg.norm(affine[:3, :3], axis=0)
    if np.linalg.det(axes) > 0:
        axes[:, 0] *= -1
    return axes


def shell_b_value(largest: float, vector: np.ndarray) -> float:
    """The b-value that was played, where a header gives the `largest` and a shortened gradient vector.

    GE plays several shells in one series in this way. The b-value goes with the square of the gradient.
    """
    length = float(np.linalg.norm(vector))
    if largest == 0 or not 0 < length < 1 - _LENGTH_TOLERANCE:
        return largest
    return float(_B_VALUE_STEP * max(1, round(largest * length**2 / _B_VALUE_STEP)))


def nifti_directions(path: Path, sidecar: headers.Fields, keys: HeaderKeys, count: int) -> np.ndarray | None:
    """The directions (count, 3) of a NIfTI's measurements, from its `.bvec` or else its sidecar; None if it has none.

    Faulty directions are refused only if the model uses them.
    """
    bvec = beside(path, ".bvec")
    from_bvec = bvec.is_file() and headers.DIRECTION not in keys.tags
    in_sidecar = sidecar.get(keys.tags.get(headers.DIRECTION, headers.DIRECTION))
    if not from_bvec and in_sidecar is None:
        return None
    try:
        directions = _read_bvec(bvec) if from_bvec else np.array(in_sidecar, float, ndmin=2)
    except InputError, TypeError, ValueError:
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


def shells_from_lengths(b_values: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """The b-values (K,), corrected where a converter left the shells in the lengths of the directions (K, 3).

    That is where every weighted image has the same b-value, and the longest vector is a unit vector.
    """
    one_shell = len(set(b_values[b_values > 0])) == 1
    longest = np.linalg.norm(directions, axis=1).max()
    if not one_shell or abs(longest - 1) > _LENGTH_TOLERANCE:
        return b_values
    return np.array([shell_b_value(b, vector) for b, vector in zip(b_values, directions, strict=True)])
