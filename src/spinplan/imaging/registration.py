"""Rigid registration by mutual information (Mattes and others, IEEE Trans Med Imaging 22:120, 2003), with SimpleITK."""

from collections.abc import Sequence
from types import ModuleType
from typing import TYPE_CHECKING

import numpy as np
from scipy import linalg, ndimage
from scipy.spatial.transform import Rotation

from spinplan.base.errors import InputError, import_extra
from spinplan.base.progress import track
from spinplan.imaging.fine_registration import refine
from spinplan.imaging.motion import Motion, as_volume, filled, grids, resample

if TYPE_CHECKING:
    import SimpleITK

__all__ = ["Motion", "correct_motion", "motion_notes", "register", "resample"]

#: With fewer slices than this, motion through them cannot be told from a change of contrast.
_FEWEST_SLICES = 8
#: The blur of each level, in voxels, from coarse to fine.
_BLURS = (4.0, 2.0)
#: A blurred image is thinned, but keeps this many voxels along a side so that its histogram is still filled.
_SHORTEST_SIDE = 32
#: The joint histogram has so many bins a side, and samples at most so many points: about a hundred for each cell.
_BINS, _MOST_POINTS = 32, 100_000
#: Neighbours in an image of noise alone correlate less than this.
_LEAST_STRUCTURE = 0.3
#: Values over so many times this quantile are clipped, or one bright spot would squeeze the rest into a few bins.
_OUTLIER_FACTOR, _BRIGHT_QUANTILE = 2, 0.99


def correct_motion(data: np.ndarray, affine: np.ndarray | None = None) -> tuple[np.ndarray, list[Motion]]:
    """Align each measurement of real or complex `data`, (x, y, K) or (x, y, z, K), with the brightest one.

    Returns the aligned data, which is NaN where a voxel came from outside the image, and each measurement's motion.
    A measurement that is uniform or shows only noise stays as it is, with `measured` False, and so do all if the
    brightest is such. With under 8 slices, only motion within the slices is corrected.
    """
    measurements = np.moveaxis(data, -1, 0)
    brightness = [np.abs(image[np.isfinite(image)]).sum() for image in measurements]
    reference = int(np.argmax(brightness))
    fixed = _features(measurements[reference])
    grid, _ = grids(affine, None)
    middle = tuple(_frame(fixed.shape, grid)[:3, 3].tolist())
    if not _has_structure(fixed):
        return data, [Motion(centre=middle, measured=False)] * len(measurements)
    motions, aligned = [], []
    for index, image in track(enumerate(measurements), "Correcting motion", len(measurements)):
        moving = _features(image)
        if index == reference:
            motion = Motion(centre=middle)
        elif _has_structure(moving):
            motion = _align(moving, fixed, grid, grid)
        else:
            motion = Motion(centre=middle, measured=False)
        motions.append(motion)
        aligned.append(resample(image, motion, grid))
    return np.stack(aligned, axis=-1), motions


def motion_notes(motions: Sequence[Motion]) -> list[str]:
    """What `correct_motion` did, in words: the largest motion, and which measurements it left as they were."""
    notes = []
    if any(motion.measured for motion in motions):
        shift = max(np.abs(motion.translation).max() for motion in motions)
        turn = max(np.abs(motion.rotation).max() for motion in motions)
        notes.append(f"Rigid motion of up to {shift:.2f} mm and {turn:.2f}° was corrected.")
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
    shift = _centre_of_mass(moving, moving_affine) - _centre_of_mass(fixed, affine)
    return _align(moving, fixed, affine, moving_affine, shift)


def _centre_of_mass(volume: np.ndarray, affine: np.ndarray) -> np.ndarray:
    return (affine @ [*ndimage.center_of_mass(volume), 1])[:3]


def _features(image: np.ndarray) -> np.ndarray:
    """Magnitudes from 0 to 1, with outliers clipped and single failed voxels patched."""
    volume = np.abs(as_volume(image))
    valid = np.isfinite(volume)
    mostly_valid_around = ndimage.uniform_filter(valid.astype(np.float32), 3) > 0.5
    volume = np.where(valid | mostly_valid_around, filled(volume, valid), 0)
    if not volume.any():
        return volume.astype(np.float32)
    top = min(volume.max(), _OUTLIER_FACTOR * np.quantile(volume[volume > 0], _BRIGHT_QUANTILE))
    return np.minimum(volume / top, 1).astype(np.float32)


def _has_structure(volume: np.ndarray) -> bool:
    """Whether neighbours along the longest axis are more alike than noise would make them."""
    if np.ptp(volume) == 0:
        return False
    lines = np.moveaxis(volume - volume.mean(), np.argmax(volume.shape), 0)
    return bool(np.sum(lines[1:] * lines[:-1]) > _LEAST_STRUCTURE * np.sum(lines**2))


def _frame(shape: tuple[int, ...], affine: np.ndarray) -> np.ndarray:
    """From millimetres along the grid's own axes, about its centre, to RAS."""
    frame = np.eye(4)
    rotation, _ = linalg.polar(affine[:3, :3])
    middle = (np.array(shape) - 1) / 2
    frame[:3, :3] = rotation
    frame[:, 3] = affine @ [*middle, 1]
    return frame


def _align(
    moving: np.ndarray,
    fixed: np.ndarray,
    affine: np.ndarray,
    moving_affine: np.ndarray,
    guess: np.ndarray | None = None,
) -> Motion:
    """The motion between two volumes of features. `guess` is a second shift to start from, in RAS millimetres."""
    wide = np.array(fixed.shape) >= _FEWEST_SLICES
    if wide.sum() < 2:
        raise InputError(f"An image of shape {fixed.shape} is too small to register.")
    # Parameters are turns about, then shifts along, the grid's axes. A thin stack turns only about its normal.
    free_turns = wide if wide.all() else ~wide
    free = np.concatenate([free_turns, wide])
    frame = _frame(fixed.shape, affine)
    axes = frame[:3, :3]
    affine = np.linalg.solve(frame, affine)
    moving_affine = np.linalg.solve(frame, moving_affine)
    starts = [np.zeros(3)]
    if guess is not None:
        starts.append(np.where(wide, guess @ axes, 0))

    rough = _by_mutual_information(moving, fixed, moving_affine, affine, starts, free)
    found = refine(moving, fixed, moving_affine, affine, rough, free)

    translation = axes @ found[:3, 3]
    rotation = Rotation.from_matrix(axes @ found[:3, :3] @ axes.T).as_euler("xyz", degrees=True)
    return Motion(tuple(translation.tolist()), tuple(rotation.tolist()), tuple(frame[:3, 3].tolist()))


def _by_mutual_information(
    moving: np.ndarray,
    fixed: np.ndarray,
    moving_affine: np.ndarray,
    affine: np.ndarray,
    starts: Sequence[np.ndarray],
    free: np.ndarray,
) -> np.ndarray:
    """A rough 4 × 4 transform for `refine`, from coarse to fine. Only the best start outlives the coarsest level."""
    sitk = import_extra("SimpleITK", "motion")
    wide = free[3:]
    voxel = np.linalg.norm(affine[:3, :3], axis=0)[wide].min()
    transforms = [sitk.Euler3DTransform((0, 0, 0), 0, 0, 0, start.tolist()) for start in starts]
    for blur in _BLURS:
        target = _level(sitk, fixed, affine, blur * voxel)
        source = _level(sitk, moving, moving_affine, blur * voxel)
        costs = [_optimise(sitk, target, source, transform, free, blur * voxel) for transform in transforms]
        if not np.isfinite(min(costs)):
            raise InputError("The images do not overlap enough to be registered. Check their geometry.")
        transforms = [transforms[np.argmin(costs)]]
    (best,) = transforms
    matrix = np.eye(4)
    matrix[:3, :3] = np.reshape(best.GetMatrix(), (3, 3))
    matrix[:3, 3] = best.GetTranslation()
    return matrix


def _level(sitk: ModuleType, volume: np.ndarray, affine: np.ndarray, blur: float) -> SimpleITK.Image:
    """`volume` as a SimpleITK image that is blurred by `blur` mm, and no finer than that needs."""
    spacing = np.linalg.norm(affine[:3, :3], axis=0)
    lengths = np.array(volume.shape)
    width = np.where(lengths >= _FEWEST_SLICES, blur / spacing, 0)
    steps = np.minimum(width.round(), lengths // _SHORTEST_SIDE)
    steps = np.maximum(steps, 1).astype(int)
    thinned = tuple(slice(None, None, step) for step in steps)
    coarse = ndimage.gaussian_filter(volume, width)[thinned]
    image = sitk.GetImageFromArray(coarse.T)  # it takes arrays as (z, y, x)
    image.SetSpacing((spacing * steps).tolist())
    image.SetDirection((affine[:3, :3] / spacing).ravel().tolist())
    image.SetOrigin(affine[:3, 3].tolist())
    return image


def _optimise(
    sitk: ModuleType,
    fixed: SimpleITK.Image,
    moving: SimpleITK.Image,
    transform: SimpleITK.Transform,
    free: np.ndarray,
    step: float,
) -> float:
    """Improve `transform` in place, and return its cost: infinite if the images do not overlap."""
    method = sitk.ImageRegistrationMethod()
    # Sums that are split over threads round differently from run to run.
    method.SetNumberOfThreads(1)
    method.SetNumberOfWorkUnits(1)
    method.SetMetricAsMattesMutualInformation(_BINS)
    if fixed.GetNumberOfPixels() > _MOST_POINTS:
        method.SetMetricSamplingStrategy(method.RANDOM)
        method.SetMetricSamplingPercentage(_MOST_POINTS / fixed.GetNumberOfPixels(), seed=1)
    # The gradient and smoothing filters need four voxels along every axis.
    method.MetricUseFixedImageGradientFilterOff()
    method.MetricUseMovingImageGradientFilterOff()
    method.SetSmoothingSigmasPerLevel([0])
    method.SetInterpolator(sitk.sitkLinear)
    # Only the length of the step ends the search, since the size of the gradient depends on the contrast.
    method.SetOptimizerAsRegularStepGradientDescent(
        learningRate=step / 2,
        minStep=step / 100,
        numberOfIterations=200,
        relaxationFactor=0.7,
        gradientMagnitudeTolerance=1e-12,
    )
    # A turn is weighed by how far it moves a typical point, half way from the centre to a corner.
    radius = np.linalg.norm(np.multiply(fixed.GetSize(), fixed.GetSpacing())) / 4
    method.SetOptimizerScales([radius**2] * 3 + [1] * 3)
    method.SetOptimizerWeights(free.astype(float).tolist())
    method.SetInitialTransform(transform, inPlace=True)
    try:
        method.Execute(fixed, moving)
    except RuntimeError:
        return np.inf
    return float(method.GetMetricValue())
