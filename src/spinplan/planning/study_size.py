"""From the error of a voxel to what a study can detect, and the subjects that it needs. Figures are fractions."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import nctdtr, ndtri, stdtrit

from spinplan.base.errors import InputError

#: The search for a sample size gives up beyond so many subjects.
_MOST_SUBJECTS = 10**9
#: The conventions of clinical studies.
_POWER, _SIGNIFICANCE = 0.8, 0.05


@dataclass(frozen=True, kw_only=True)
class StudyOptions:
    """A study that compares the means of a region. Give any of these to have its figures.

    Attributes:
        region_voxels: The number of independent voxels in the region. By default, 1.
        repeatability: The SD between repeated scans of one subject that is not from image noise, as from
            positioning, as a fraction of the value. By default, 0.
        between_subjects: The SD of the true values between subjects, as such a fraction.
        change: The change, or the difference between two groups, that the study should detect.
        power: The probability of detecting it. By default, 0.8.
        significance: The level of the two-sided test. By default, 0.05.
    """

    region_voxels: float | None = None
    repeatability: float | None = None
    between_subjects: float | None = None
    change: float | None = None
    power: float | None = None
    significance: float | None = None


@dataclass(frozen=True)
class StudySize:
    """What a study can detect in one quantity.

    Attributes:
        noise: The SD of the region's mean from image noise.
        within_subject: That and the repeatability together.
        least_detectable_change: A larger change between two scans of one subject is significant.
        paired_subjects: The subjects who are each scanned twice, for a paired t-test. None without a change.
        subjects_per_group: The same for a t-test of two equal groups. None without the spread between subjects.
        options: What these figures are for, with the defaults filled in.
    """

    noise: float
    within_subject: float
    least_detectable_change: float
    paired_subjects: int | None
    subjects_per_group: int | None
    options: dict[str, float | None]


def study_size(voxel_sd: float, options: StudyOptions) -> StudySize:
    """The figures for voxels whose noise has this relative SD. A bias that all scans share does not enter."""
    voxels, repeatability = _given(options.region_voxels, 1), _given(options.repeatability, 0)
    power, level = _given(options.power, _POWER), _given(options.significance, _SIGNIFICANCE)
    change, between = options.change, options.between_subjects
    _check(voxels, power, level, change, {"repeatability": repeatability, "between_subjects": between or 0})

    noise = voxel_sd / math.sqrt(voxels)
    within = math.hypot(noise, repeatability)
    difference = math.sqrt(2) * within
    paired = groups = None
    if change is not None:
        paired = subjects_needed(abs(change) / difference, power, level, groups=1)
        if between is not None:
            groups = subjects_needed(abs(change) / math.hypot(within, between), power, level, groups=2)
    stated = StudyOptions(
        region_voxels=voxels,
        repeatability=repeatability,
        between_subjects=between,
        change=change,
        power=power,
        significance=level,
    )
    return StudySize(noise, within, float(ndtri(1 - level / 2)) * difference, paired, groups, vars(stated))


def subjects_needed(effect: float, power: float, level: float, groups: int) -> int:
    """The fewest subjects in each of 1 or 2 `groups` for a two-sided t-test of an `effect` of so many SD."""

    def has_power(subjects: int) -> bool:
        freedom, shift = groups * (subjects - 1), effect * math.sqrt(subjects / groups)
        critical = stdtrit(freedom, 1 - level / 2)
        # The chance of a miss. A tail too thin to compute is NaN.
        below, far_below = (np.nan_to_num(nctdtr(freedom, shift, limit)) for limit in (critical, -critical))
        return bool(below - far_below <= 1 - power)

    too_few, enough = 1, 2
    while not has_power(enough):
        too_few, enough = enough, 2 * enough
        if enough > _MOST_SUBJECTS:
            raise InputError("No study can detect so small a `change`.")
    while enough - too_few > 1:
        middle = (enough + too_few) // 2
        if has_power(middle):
            enough = middle
        else:
            too_few = middle
    return enough


def _given(value: float | None, default: float) -> float:
    return default if value is None else float(value)


def _check(voxels: float, power: float, level: float, change: float | None, spreads: dict[str, float]) -> None:
    if not 1 <= voxels < math.inf:
        raise InputError(f"`region_voxels` must be 1 or more; got {voxels:g}.")
    if not 0 < level < power < 1:
        raise InputError(
            f"`significance` and `power` must lie between 0 and 1, in that order; got {level:g} and {power:g}."
        )
    for name, value in spreads.items():
        if not 0 <= value < 1:
            raise InputError(f"`{name}` is a fraction of the value, such as 0.04 or 4%; got {value:g}.")
    if change is not None and not 0 < abs(change) <= 1:
        raise InputError(f"`change` is a fraction of the value, such as 0.1 or 10%, and not 0; got {change:g}.")
