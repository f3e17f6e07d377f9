"""Where raw slices lie in the scanner."""

from collections.abc import Mapping, Sequence

import numpy as np
from nibabel.affines import from_matvec
from numpy.typing import ArrayLike

#: The centre of a slice or slab, then the directions of x, y and z: (4, 3), in the patient's LPS millimetres.
Placement = np.ndarray

_LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])
#: Directions that are further than this from orthonormal were never filled in.
_ORTHONORMAL_TOLERANCE = 1e-2
#: Slices of one stack agree this closely in their directions, and in their spacing (mm). Headers round both.
_PARALLEL_TOLERANCE = 1e-3
_SPACING_TOLERANCE = 0.05


def siemens_placement(position: ArrayLike, directions: ArrayLike) -> Placement:
    """The placement of Siemens samples, from the read, phase and slice directions (3, 3) that their header gives.

    Their inverse Fourier transform runs against those directions. siemens_to_ismrmrd copies samples and directions
    unchanged, so this holds for its files too: python-ismrmrd-server flips them to match the scanner's own images.
    """
    return np.vstack([np.asarray(position), -np.asarray(directions)])


def stack(
    placements: Mapping[int, Placement], voxel: np.ndarray, matrix: Sequence[int]
) -> tuple[list[int], np.ndarray, list[str]]:
    """The slice counters in spatial order, the affine of the stack in RAS millimetres, and notes.

    `placements` is by slice counter, `voxel` is in mm, and `matrix` is the shape of one slice or slab.
    """
    counters = sorted(placements)
    directions = placements[counters[0]][1:].astype(float)
    normal = directions[2]
    sizes_only = np.diag([*voxel, 1.0])
    if not np.allclose(directions @ directions.T, np.eye(3), atol=_ORTHONORMAL_TOLERANCE):
        return counters, sizes_only, ["The file gives no orientation, so the images have a voxel size but no position."]
    # Slices are counted in the order of their excitation, which is often interleaved.
    ordered = sorted(counters, key=lambda counter: placements[counter][0] @ normal)
    positions = np.array([placements[counter][0] for counter in ordered], float)
    axes = directions.T * voxel
    if len(ordered) > 1:
        steps = np.diff(positions, axis=0)
        parallel = all(np.allclose(each[1:], directions, atol=_PARALLEL_TOLERANCE) for each in placements.values())
        even = np.allclose(steps, steps[0], atol=_SPACING_TOLERANCE) and steps[0] @ normal > 0
        if not (parallel and even):
            return counters, sizes_only, ["The slices are not an even, parallel stack, so the images have no position."]
        axes[:, 2] = steps.mean(axis=0)
    first_voxel = positions[0] - axes @ (np.array(matrix) // 2)
    return ordered, _LPS_TO_RAS @ from_matvec(axes, first_voxel), []
