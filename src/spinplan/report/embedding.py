"""A viewer's data inside a report, thinned until the file can be mailed."""

import math
from functools import cache, partial
from typing import Any

import numpy as np

from spinplan.base.threads import in_parallel
from spinplan.report.layout import central
from spinplan.report.packing import size_of
from spinplan.report.viewer import Viewer

#: The most characters that the pictures, and the numbers of single voxels, may take.
PICTURE_BUDGET, VOXEL_BUDGET = 5_600_000, 3_200_000
#: The most pixels along a side of a report's picture, which is about as many as a screen has room for.
LONGEST_SIDE = 1024
#: A picture with more pixels than this along a side still reads well at half the resolution.
_DETAILED = 192
#: The size of a voxel's numbers is judged from about this many voxels.
_TRIAL_VOXELS = 2000
#: Slices differ in size, so thinning aims at this share of the budget, and seldom has to be repeated.
_AIM = 0.95


def embedded(viewer: Viewer) -> tuple[dict[str, Any], list[str]]:
    """All of a viewer's data that fits, ready for JSON, and sentences on what was thinned."""
    pictures, rough_step = _fitting_pictures(viewer)
    slices = list(pictures)
    numbers, step = _fitting_numbers(viewer, slices)
    data = {"description": viewer.description(slices), "pictures": pictures, "numbers": numbers}

    total, pixel_step = viewer.layout.shape[0], viewer.layout.step
    notes = []
    if len(slices) < total:
        notes.append(f"To keep this file small, it shows {len(slices)} of the {total} slices.")
    if pixel_step > 1:
        notes.append(f"The pictures show one voxel in {pixel_step} along each side.")
    if rough_step > 1:
        notes.append("The pictures of all but the targets and the status have half the resolution.")
    if step > 1:
        notes.append(
            f"Values and curves are kept for one voxel in {step * pixel_step} along each side, so a click shows "
            "those of the nearest."
        )
    return data, notes


def _fitting_pictures(viewer: Viewer) -> tuple[dict[int, Any], int]:
    """The pictures of all slices if they fit, or else of evenly spaced ones that are not empty; and the rough step."""
    occupancy = viewer.occupancy
    slices = np.arange(len(occupancy))
    useful = np.flatnonzero(occupancy) if occupancy.any() else slices
    pictures, middle, rough_step = cache(viewer.pictures), central(occupancy), 1
    if len(useful) * size_of(pictures(middle, 1)) > PICTURE_BUDGET and max(viewer.layout.shape[1:]) > _DETAILED:
        rough_step = 2
    room = PICTURE_BUDGET / size_of(pictures(middle, rough_step))
    if len(useful) > room:
        slices = _evenly_spaced(useful, _AIM * room)
    while True:
        packed = list(in_parallel(lambda index: pictures(index, rough_step), slices.tolist()))
        size = size_of(packed)
        if size <= PICTURE_BUDGET or len(slices) == 1:
            return dict(zip(slices.tolist(), packed, strict=True)), rough_step
        kept = np.intersect1d(slices, useful)
        slices = _evenly_spaced(kept, _AIM * len(kept) * PICTURE_BUDGET / size)


def _fitting_numbers(viewer: Viewer, slices: list[int]) -> tuple[dict[int, Any], int]:
    """For each slice, the numbers of as many voxels as fit the budget; and how many pixels apart those voxels are."""
    occupancy = viewer.occupancy[slices]
    fullest = slices[occupancy.argmax()]
    trial = _pixels(viewer, max(math.isqrt(occupancy.max() // _TRIAL_VOXELS), 1), fullest)
    size = size_of(viewer.numbers(fullest, trial)) / max(len(trial), 1) * occupancy.sum()
    step = max(math.ceil(math.sqrt(size / VOXEL_BUDGET)), 1)
    while True:
        kept = map(partial(_pixels, viewer, step), slices)
        numbers = {index: viewer.numbers(index, pixels) for index, pixels in zip(slices, kept, strict=True)}
        if size_of(numbers) <= VOXEL_BUDGET or step > max(viewer.layout.shape[1:]):
            return numbers, step
        step += 1


def _pixels(viewer: Viewer, step: int, index: int) -> np.ndarray:
    """Of a slice's pixels that have something to list, one in `step` along each side; at least one, if any has."""
    present = viewer.layout.picture(viewer.present, index, fill=False)
    kept = np.zeros(present.shape, bool)
    kept[::step, ::step] = present[::step, ::step]
    return np.flatnonzero(kept) if kept.any() else np.flatnonzero(present)[:1]


def _evenly_spaced(slices: np.ndarray, count: float) -> np.ndarray:
    """The middle one of each of `count` equal runs of `slices`, and at least one."""
    runs = max(int(count), 1)
    middles = (np.arange(runs) + 0.5) * len(slices) / runs
    return slices[middles.astype(int)]
