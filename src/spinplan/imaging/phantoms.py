"""Digital phantoms: geometry only, so that any model's parameters can be laid over them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np

# Lengths are in units of half the field of view.
#: The tubes stand on a ring, and are as wide as they can be with a gap between them.
_RING_RADIUS, _TUBE_RADIUS = 0.58, 0.26
#: How much of a parameter's range lies between the bone and the surface of a layer of cartilage.
_RISE_THROUGH_CARTILAGE = 0.65


@dataclass(frozen=True)
class Phantom:
    """Arrays of shape (x, y, z), all zero in the background.

    Attributes:
        labels: The regions, counted from 1.
        names: The name of each label.
        level: From 0 to 1: where in a parameter's range each voxel lies.
        brightness: The relative amplitude, with a mean of 1 in tissue.
        affine: From voxel indices to RAS millimetres.
        concentrations: Percent by label, for a phantom that has them.
    """

    labels: np.ndarray
    names: Mapping[int, str]
    level: np.ndarray
    brightness: np.ndarray
    affine: np.ndarray
    concentrations: Mapping[int, float] = field(default_factory=dict)


def tubes() -> Phantom:
    """Five tubes of 2 to 6% agar. Over a range of times of 20 to 70, the rate is linear in the concentration."""
    concentrations = {label: label + 1.0 for label in range(1, 6)}
    x, y, _ = _coordinates((64, 64, 4))
    labels = np.zeros(x.shape, np.int16)
    for label in concentrations:
        angle = 2 * np.pi * (label - 1) / len(concentrations)
        from_axis = np.hypot(x - _RING_RADIUS * np.sin(angle), y - _RING_RADIUS * np.cos(angle))
        labels[from_axis < _TUBE_RADIUS] = label
    # The times stop short of the range's ends, where a fit that is bounded to it would fail half of the time.
    times = 1 / np.linspace(1 / 66, 1 / 24, len(concentrations))
    level_by_label = np.concatenate([[0], (times - 20) / (70 - 20)])
    level = level_by_label[labels]
    names = {label: f"{percent:g}% agar" for label, percent in concentrations.items()}
    affine = _centred(np.diag([1.5, 1.5, 2.0]), labels.shape)
    return Phantom(labels, names, level, (labels > 0).astype(float), affine, concentrations)


def knee() -> Phantom:
    """Sagittal sections through three layers of cartilage.

    The level rises from the bone to the joint surface, as T1rho does. The brightness falls fourfold from front to
    back, as under a surface coil.
    """
    forward, up, side = _coordinates((96, 96, 6))
    # The femoral condyle is an ellipse, behind and above the centre. It is smaller in the outer slices.
    ahead = forward + 0.12
    radius = np.hypot(ahead / 1.15, up - 0.25) + 0.02 * side**2
    angle = np.degrees(np.arctan2(ahead, 0.25 - up))  # 0 is straight down, and 90 is forward
    plateau = -0.42 + 0.22 * ahead**2  # the height of the tibia's surface
    # Each layer is its depth, from 0 at the bone to 1 at the surface, its extent, and its lowest level.
    layers = {
        "femoral cartilage": ((radius - 0.5) / 0.12, (angle > -115) & (angle < 112), 0.2),
        "tibial cartilage": ((up - plateau + 0.12) / 0.12, np.abs(ahead) < 0.6, 0.05),
        "patellar cartilage": ((0.8 - radius) / 0.14, (angle > 72) & (angle < 128), 0.3),
    }
    labels = np.zeros(up.shape, np.int16)
    level = np.zeros(up.shape)
    for label, (depth, extent, lowest) in enumerate(layers.values(), 1):
        inside = extent & (depth >= 0) & (depth <= 1)
        labels[inside] = label
        level[inside] = lowest + _RISE_THROUGH_CARTILAGE * depth[inside]
    tissue = labels > 0
    brightness = np.where(tissue, 4 ** (forward / np.ptp(forward[tissue])), 0)
    affine = _centred(np.array([[0, 0, 2.0], [0.8, 0, 0], [0, 0.8, 0]]), labels.shape)
    return Phantom(labels, dict(enumerate(layers, 1)), level, brightness / brightness[tissue].mean(), affine)


#: The phantoms by the names that users give.
PHANTOMS: dict[str, Callable[[], Phantom]] = {"tubes": tubes, "knee": knee}


def _coordinates(shape: tuple[int, ...]) -> tuple[np.ndarray, ...]:
    """For each axis, the position of every voxel along it, from −1 to 1."""
    return tuple(np.meshgrid(*(np.linspace(-1, 1, length) for length in shape), indexing="ij"))


def _centred(axes: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """The affine whose voxel steps are the columns of `axes`, with the origin at the centre of the grid."""
    affine = np.eye(4)
    affine[:3] = np.column_stack([axes, -axes @ (np.array(shape) - 1) / 2])
    return affine
