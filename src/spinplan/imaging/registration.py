"""Rigid registration by mutual information (Mattes and others, IEEE Trans Med Imaging 22:120, 2003), with SimpleITK."""

from collections.abc import Sequence
from types import ModuleType
from typing import Any

import numpy as np
from scipy import linalg, ndimage
from scipy.spatial.transform import Rotation

from spinplan.base.errors import InputError, import_extra
from spinplan.base.progress import track
from spinplan.imaging.fine_registration import refine
from spinplan.imaging.motion import Motion, as_volume, filled, grids, resample

__all__ = ["Motion", "correct_motion", "motion_notes", "register", "resample"]

# With fewer slices than this, motion through them cannot be told from a change of contrast.
_FEWEST_SLICES = 8
# The blur of each level, in voxels, from coarse to fine.
_BLURS = (4.0, 2.0)
_MOST_POINTS = 100_000
_BINS = 32
# Neighbours in an image of noise alone correlate less than this.
_LEAST_STRUCTURE = 0.3


def correct_motion(data: np.ndarray, affine: np.ndarray | None = None) -> tuple[np.ndarray, list[Motion]]:
    """Align each measurement of real or complex `data`, (x, y, K) or (x, y, z, K), with the brightest one.

    Returns the aligned data, which is NaN where a voxel came from outside the image, and each measurement's motion.
    A measurement that is uniform or shows only noise stays as it is, with `measured` False, and so do all if the
    brightest is such. With under 8 slices, only motion within the slices is corrected.
    """
    measurements = np.moveaxis(data, -1, 0)
    reference = int(np.argmax([np.abs(each[np.isfinite(each)]).sum() for each in measurements]))
    fixed = _features(measurements[reference])
    grid, _ = grids(affine, None)
    middle = tuple(_frame(fixed.shape, grid)[:3, 3].tolist())
    if not _has_structure(fixed):
        return data, [Motion(centre=middle, measured=False)] * len(measurements)
    motions, aligned = [], []
    for index, image in track(enumerate(measurements), "Correcting motion", len(measurements)):
        moving = _features(image)
        still = Motion(centre=middle, measured=index == reference or _has_structure(moving))
        motions.append(_align(moving, fixed, grid, grid) if still.measured and index != reference else still)
        aligned.append(resample(image, motions[-1], grid))
    return np.stack(aligned, axis=-1), motions


def motion_notes(motions: Sequence[Motion]) -> list[str]:
    """What `correct_motion` did, in words."""
    notes = []
    if any(motion.measured for motion in motions):
        largest = [max(np.abs(getattr(m, key)).max() for m in motions) for key in ("translation", "rotation")]
        notes.append("Rigid motion of up to {:.2f} mm and {:.2f}° was corrected.".format(*largest))
    if still := [str(number) for number, motion in enumerate(motions, 1) if not motion.measured]:
        notes.append(f"Not corrected for motion, for want of any structure to align: measurement {', '.join(still)}.")
    return notes


def register(
    moving: np.ndarray, fixed: np.ndarray, affine: np.ndarray | None = None, moving_affine: np.ndarray | None = None
) -> Motion:
    """The motion of the object from `fixed` (on `affine`) to `moving` (on `moving_affine`, by default the same).

    Both are 2-D or 3-D images or maps. Wide areas of NaN count as background, so the outline of a masked map takes
    part. The search starts from the headers' positions and from matched centres of mass, and keeps the better.
    """
    moving, fixed = _features(moving), _features(fixed)
    if not (_has_structure(moving) and _has_structure(fixed)):
        raise InputError("An image is flat or shows only noise, so there is nothing to register it by.")
    affine, moving_affine = grids(affine, moving_affine)
    shift = moving_affine @ [*ndimage.center_of_mass(moving), 1] - affine @ [*ndimage.center_of_mass(fixed), 1]
    return _align(moving, fixed, affine, moving_affine, shift[:3])


def _features(image: np.ndarray) -> np.ndarray:
    """Magnitudes from 0 to 1, with outliers clipped and single failed voxels patched."""
    volume = np.abs(as_volume(image))
    valid = np.isfinite(volume)
    patched = ndimage.uniform_filter(valid.astype(np.float32), 3) > 0.5
    volume = np.where(valid | patched, filled(volume, valid), 0)
    top = min(volume.max(), 2 * np.quantile(volume[volume > 0], 0.99)) if volume.any() else 1
    return np.minimum(volume / top, 1).astype(np.float32)


def _has_structure(volume: np.ndarray) -> bool:
    lines = np.moveaxis(volume - volume.mean(), np.argmax(volume.shape), 0)
    return bool(np.ptp(volume) > 0 and np.sum(lines[1:] * lines[:-1]) > _LEAST_STRUCTURE * np.sum(lines**2))


def _frame(shape: tuple[int, ...], affine: np.ndarray) -> np.ndarray:
    """From millimetres along the grid's own axes, about its centre, to RAS."""
    frame = np.eye(4)
    frame[:3, :3] = linalg.polar(affine[:3, :3])[0]
    frame[:, 3] = affine @ [*(np.array(shape) - 1) / 2, 1]
    return frame


def _align(
    moving: np.ndarray,
    fixed: np.ndarray,
    affine: np.ndarray,
    moving_affine: np.ndarray,
    guess: np.ndarray | None = None,
) -> Motion:
    sitk = import_extra("SimpleITK", "motion")
    wide = np.array(fixed.shape) >= _FEWEST_SLICES
    if wide.sum() < 2:
        raise InputError(f"An image of shape {fixed.shape} is too small to register.")
    # Parameters are turns about, then shifts along, the grid's axes. A thin stack turns only about its normal.
    free = np.concatenate([wide if wide.all() else ~wide, wide])
    frame = _frame(fixed.shape, affine)
    affine, moving_affine = np.linalg.solve(frame, affine), np.linalg.solve(frame, moving_affine)
    voxel = np.linalg.norm(affine[:3, :3], axis=0)[wide].min()
    starts = [np.zeros(3)] if guess is None else [np.zeros(3), guess @ frame[:3, :3] * wide]
    transforms = [sitk.Euler3DTransform((0, 0, 0), 0, 0, 0, start.tolist()) for start in starts]
    for blur in _BLURS:
        target = _level(sitk, fixed, affine, blur * voxel)
        source = _level(sitk, moving, moving_affine, blur * voxel)
        costs = [_optimise(sitk, target, source, each, free, blur * voxel) for each in transforms]
        if not np.isfinite(min(costs)):
            raise InputError("The images do not overlap enough to be registered. Check their geometry.")
        transforms = [transforms[np.argmin(costs)]]
    rough = np.eye(4)
    rough[:3] = np.column_stack([np.reshape(transforms[0].GetMatrix(), (3, 3)), transforms[0].GetTranslation()])
    found, axes = refine(moving, fixed, moving_affine, affine, rough, free), frame[:3, :3]
    turn = Rotation.from_matrix(axes @ found[:3, :3] @ axes.T)
    parts = axes @ found[:3, 3], turn.as_euler("xyz", degrees=True), frame[:3, 3]
    translation, rotation, centre = (tuple(part.tolist()) for part in parts)
    return Motion(translation, rotation, centre)


def _level(sitk: ModuleType, volume: np.ndarray, affine: np.ndarray, blur: float) -> Any:
    """`volume` as a SimpleITK image that is blurred by `blur` mm, and no finer than that needs."""
    spacing = np.linalg.norm(affine[:3, :3], axis=0)
    width = blur / spacing * (np.array(volume.shape) >= _FEWEST_SLICES)
    steps = np.maximum(np.minimum(width.round(), np.array(volume.shape) // 32), 1).astype(int)
    coarse = ndimage.gaussian_filter(volume, width)[tuple(slice(None, None, step) for step in steps)]
    image = sitk.GetImageFromArray(coarse.T)
    image.SetSpacing((spacing * steps).tolist())
    image.SetDirection((affine[:3, :3] / spacing).ravel().tolist())
    image.SetOrigin(affine[:3, 3].tolist())
    return image


def _optimise(sitk: ModuleType, fixed: Any, moving: Any, transform: Any, free: np.ndarray, step: float) -> float:
    """Improve `transform` in place, and return its cost: infinite if the images do not overlap."""
    method = sitk.ImageRegistrationMethod()
    # Sums that are split over threads round differently from run to run.
    method.SetNumberOfThreads(1)
    method.SetNumberOfWorkUnits(1)
    method.SetMetricAsMattesMutualInformation(_BINS)
    if fixed.GetNumberOfPixels() > _MOST_POINTS:
        method.SetMetricSamplingStrategy(method.RANDOM)
        method.SetMetricSamplingPercentage(_MOST_POINTS / fixed.GetNumberOfPixels(), 1)
    # The gradient and smoothing filters need four voxels along every axis.
    method.MetricUseFixedImageGradientFilterOff()
    method.MetricUseMovingImageGradientFilterOff()
    method.SetSmoothingSigmasPerLevel([0])
    method.SetInterpolator(sitk.sitkLinear)
    method.SetOptimizerAsRegularStepGradientDescent(step / 2, step / 100, 200, 0.7, 1e-12)
    radius = np.linalg.norm(np.multiply(fixed.GetSize(), fixed.GetSpacing())) / 4
    method.SetOptimizerScales([radius**2] * 3 + [1] * 3)
    method.SetOptimizerWeights(free.astype(float).tolist())
    method.SetInitialTransform(transform, inPlace=True)
    try:
        method.Execute(fixed, moving)
    except RuntimeError:
        return np.inf
    return float(method.GetMetricValue())
