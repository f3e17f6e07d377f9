"""Where raw slices lie in the scanner."""

from collections.abc import Mapping, Sequence

import numpy as np

#: The centre of a slice or slab, then the directions of x, y and z: (4, 3), in the patient's LPS millimetres.
Placement = np.ndarray

_LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])


def stack(
    placements: Mapping[int, Placement], voxel: np.ndarray, matrix: Sequence[int]
) -> tuple[list[int], np.ndarray, list[str]]:
    """The slice counters in spatial order, the affine of the stack in RAS millimetres, and notes."""
    slices = sorted(placements)
    directions = placements[slices[0]][1:].astype(float)
    unplaced = slices, np.diag([*voxel, 1.0])
    if not np.allclose(directions @ directions.T, np.eye(3), atol=1e-2):
        return *unplaced, ["The file gives no orientation, so the images have a voxel size but no position."]
    # Slices are counted in the order of their excitation, which is often interleaved.
    ordered = sorted(slices, key=lambda index: placements[index][0] @ directions[2])
    positions = np.array([placements[index][0] for index in ordered], float)
    axes = directions.T * voxel
    if len(ordered) > 1:
        steps = np.diff(positions, axis=0)
        parallel = all(np.allclose(each[1:], directions, atol=1e-3) for each in placements.values())
        if not (parallel and np.allclose(steps, steps[0], atol=0.05) and steps[0] @ directions[2] > 0):
            return *unplaced, ["The slices are not an even, parallel stack, so the images have no position."]
        axes[:, 2] = steps.mean(axis=0)
    affine = np.eye(4)
    affine[:3] = np.column_stack([axes, positions[0] - axes @ (np.array(matrix) // 2)])
    return ordered, _LPS_TO_RAS @ affine, []
