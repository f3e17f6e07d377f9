"""The region that a mask image stands for, whether it is binary, a label image or a map of probabilities."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike

from spinplan.base.errors import InputError
from spinplan.base.text import number

#: What "certainly inside" is stored as, with the range in which the largest value of such an image lies. Splines
#: overshoot by up to a quarter. Only fractions may peak far lower: 60 could be anything, but 0.6 is a share.
_FULL_SCALES = {1: (0.5, 1.25), 100: (90, 125), 255: (230, 319)}
#: A NIfTI's scale factor leaves whole numbers off by less than this.
_ROUNDING = 1e-3
#: So few whole numbers are labels however they are arranged. Anatomy has more grey levels.
_FEW_LABELS = 32
#: In an atlas, at least this share of the voxels has a neighbour of the same value. Noise makes that rare in anatomy.
_ATLAS_SHARE = 0.9
#: In a smoothed mask, at least this share of the middling voxels lies on a slope. Texture makes peaks and pits.
_SMOOTH_SHARE = 0.98
#: Probabilities between these are undecided. A sharp mask has at least `_SHARP_RATIO` times as many above them.
_UNDECIDED = (0.25, 0.75)
_SHARP_RATIO = 3


def as_mask(values: ArrayLike, name: object) -> np.ndarray:
    """The region that `values` marks, as booleans of the same shape. `name` stands for it in messages.

    Probabilities and interpolated masks, from 0 to 1, 100 or 255, are cut at half. Of a label image, every label
    above 0 is inside. NaN is outside. Anything else, such as an anatomical image, is refused.
    """
    image = np.ma.filled(values, 0)
    if image.dtype == bool:
        return image
    if image.dtype.kind not in "iuf":
        raise InputError(f"{name} is not a mask: it does not hold real numbers. Give 1 inside and 0 outside.")
    marked = image > 0
    inside = image[marked]
    if not inside.size or inside.min() == inside.max():
        return marked

    image = np.nan_to_num(image.astype(np.float32), copy=False, posinf=0, neginf=0)
    scale = _full_scale(image)
    if _holds_labels(image, scale):
        return image > _ROUNDING
    if scale is not None and _holds_probabilities(image / scale):
        return image >= scale / 2
    raise InputError(
        f"{name} does not look like a mask: its values, from {number(float(image.min()))} to "
        f"{number(float(image.max()))}, are neither labels nor the probabilities of a region. "
        "Threshold it, and give 1 inside and 0 outside."
    )


def _full_scale(image: np.ndarray) -> int | None:
    peak = image.max()
    return next((scale for scale, (low, high) in _FULL_SCALES.items() if low <= peak <= high), None)


def _holds_labels(image: np.ndarray, scale: int | None) -> bool:
    whole = np.rint(image)
    marked = whole > 0
    if not marked.any() or np.abs(image - whole).max() > _ROUNDING:
        return False
    if scale is not None:
        # Whole numbers up to 100 or 255 may also be probabilities. Their lower values form a rim or the background.
        lower = marked & (whole < whole.max())
        mostly_a_rim = 2 * np.count_nonzero(_on_a_slope(whole) & lower) > np.count_nonzero(lower)
        if mostly_a_rim or marked.all():
            return False
    return len(np.unique(whole[marked])) <= _FEW_LABELS or _in_a_patch(whole)[marked].mean() >= _ATLAS_SHARE


def _holds_probabilities(shares: np.ndarray) -> bool:
    """Whether values from 0 to 1 are sharp or smooth. Anatomy that was scaled to that range is neither."""
    low, high = _UNDECIDED
    undecided = (shares > low) & (shares < high)
    if np.count_nonzero(shares >= high) >= _SHARP_RATIO * np.count_nonzero(undecided):
        return True
    return bool(_on_a_slope(shares)[undecided].mean() >= _SMOOTH_SHARE)


def _on_a_slope(image: np.ndarray) -> np.ndarray:
    """Which voxels lie strictly between their two neighbours along some axis."""
    sloped = np.zeros_like(image, bool)
    for before, after in _neighbours(image):
        sloped |= (np.minimum(before, after) < image) & (image < np.maximum(before, after))
    return sloped


def _in_a_patch(image: np.ndarray) -> np.ndarray:
    """Which voxels have a neighbour of their own value."""
    equal = np.zeros_like(image, bool)
    for before, after in _neighbours(image):
        equal |= (before == image) | (after == image)
    return equal


def _neighbours(image: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each axis, the value before and the value after every voxel. Beyond the image they are 0."""
    for axis in range(image.ndim):
        widths = [(0, 0)] * image.ndim
        widths[axis] = (1, 1)
        padded = np.pad(image, widths).swapaxes(0, axis)
        yield padded[:-2].swapaxes(0, axis), padded[2:].swapaxes(0, axis)
