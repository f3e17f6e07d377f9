"""Statistics that compare maps. A failed voxel is NaN; every result counts those that it had to leave out."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass

import numpy as np
from numpy.typing import ArrayLike

from spinplan.base.errors import InputError

#: A region's median is in doubt if it may be off by this share, which is as much as repeated scans differ.
_NOTABLE_BIAS = 0.05
#: With this share of the voxels lost, the median may lie among them.
_MEDIAN_LOST = 0.5


@dataclass(frozen=True)
class Scores:
    """The errors of an estimate against a reference. With no voxel to score, they are NaN.

    Attributes:
        mnae: The mean normalised absolute error, mean(|error| / |reference|), as a fraction.
        nrmse: The normalised root mean square error, ‖error‖ / ‖reference‖, as a fraction.
        rmse: The root mean square error, in the map's unit.
        bias: The mean of estimate − reference, in the map's unit.
        count: The voxels that were scored.
        failed: Further voxels that have a reference but no estimate.
    """

    mnae: float
    nrmse: float
    rmse: float
    bias: float
    count: int
    failed: int


@dataclass(frozen=True)
class Repeatability:
    """RMS coefficients of variation, as fractions, of single voxels and of region means.

    `count` voxels are valid in every scan. `failed` more are valid in some scans only.
    """

    voxelwise: float
    regionwise: float
    count: int
    failed: int


@dataclass(frozen=True)
class RegionStatistics:
    """The values under one label, in the map's unit. A statistic is NaN where too few voxels are valid for it.

    Attributes:
        voxels: All the voxels that have the label.
        valid: Those with a finite value, over which the statistics are taken.
        sd: The sample standard deviation (n − 1).
        quartiles: The lower and the upper one.
        median_range: Where the median would lie if the lost voxels were all lower, or all higher, than the rest.
        mean_signal: The value that fits the mean signal of all the voxels, lost ones included; NaN without that fit.
        mean_signal_sd: Its standard error.
    """

    label: int
    name: str
    voxels: int
    valid: int
    mean: float
    sd: float
    median: float
    quartiles: tuple[float, float]
    median_range: tuple[float, float] = (np.nan, np.nan)
    mean_signal: float = np.nan
    mean_signal_sd: float = np.nan

    @property
    def lost(self) -> float:
        """The share of the voxels that have no value."""
        return 1 - self.valid / self.voxels

    @property
    def biased(self) -> bool:
        """Whether the lost voxels could move the median by over 5%, and the mean signal does not bear it out."""
        allowed = _NOTABLE_BIAS * abs(self.median)
        could_move = self.lost >= _MEDIAN_LOST or any(abs(end - self.median) > allowed for end in self.median_range)
        return bool(self.valid and could_move and not abs(self.mean_signal - self.median) <= allowed)

    def summary(self) -> dict[str, object]:
        """The same, ready for JSON."""
        return {**asdict(self), "lost": self.lost, "biased": self.biased}


@dataclass(frozen=True)
class Regression:
    """The line rate = slope × concentration + intercept, in the units of the rates and the concentrations.

    It passes through `count` points, and explains the share `r2` of their variance. `failed` more had no rate.
    """

    slope: float
    intercept: float
    r2: float
    count: int
    failed: int


def error_map(estimate: ArrayLike, reference: ArrayLike) -> np.ndarray:
    """(estimate − reference) / |reference| in each voxel; NaN where either is not finite or the reference is zero."""
    estimate, reference = _alike(estimate, reference)
    scored = np.isfinite(estimate) & _has_reference(reference)
    errors = np.full(estimate.shape, np.nan)
    errors[scored] = (estimate[scored] - reference[scored]) / np.abs(reference[scored])
    return errors


def error_scores(estimate: ArrayLike, reference: ArrayLike) -> Scores:
    """Errors over the voxels whose reference is finite and not zero. One number may stand for the reference.

    MNAE and NRMSE are equations 17 and 18 of the spin-lock paper (Zibetti and others).
    """
    estimate, reference = _alike(estimate, reference)
    relative = error_map(estimate, reference)
    scored = ~np.isnan(relative)
    count = int(scored.sum())
    failed = int(_has_reference(reference).sum()) - count
    if not count:
        return Scores(np.nan, np.nan, np.nan, np.nan, count, failed)
    errors = estimate[scored] - reference[scored]
    return Scores(
        mnae=float(np.abs(relative[scored]).mean()),
        nrmse=_rms(errors) / _rms(reference[scored]),
        rmse=_rms(errors),
        bias=float(errors.mean()),
        count=count,
        failed=failed,
    )


def region_scores(estimate: ArrayLike, reference: ArrayLike, labels: ArrayLike) -> dict[int, Scores]:
    """The errors under each label other than 0, in rising order. All three images have one shape."""
    estimate, reference, labels = _alike(estimate, reference, labels)
    labels = whole_labels(labels)
    labelled = labels != 0
    estimate, reference, labels = estimate[labelled], reference[labelled], labels[labelled]
    found = np.unique(labels).tolist()
    return {label: error_scores(estimate[labels == label], reference[labels == label]) for label in found}


def rms_cv(maps: Sequence[ArrayLike], labels: ArrayLike | None = None) -> Repeatability:
    """The root mean square of SD / mean between aligned maps of repeated scans, with the sample SD (n − 1).

    Regions are the non-zero `labels`, or the whole map. Their means use the voxels that are valid in every scan.
    """
    if len(maps) < 2:
        raise InputError(f"Repeatability needs two or more maps, not {len(maps)}.")
    *scans, regions = _alike(*maps, 1 if labels is None else labels)
    regions = whole_labels(regions)
    labelled = regions != 0
    values = np.stack(scans)[:, labelled]  # (scans, voxels)
    regions = regions[labelled]
    finite = np.isfinite(values)
    has_mean = np.where(finite, values, 0).sum(axis=0) != 0
    valid = finite.all(axis=0) & has_mean
    count = int(valid.sum())
    failed = int(finite.any(axis=0).sum()) - count
    if not count:
        return Repeatability(np.nan, np.nan, count, failed)
    values = values[:, valid]
    _, region_index = np.unique(regions[valid], return_inverse=True)
    sums = np.array([np.bincount(region_index, weights=scan) for scan in values])
    region_means = sums / np.bincount(region_index)
    return Repeatability(_rms_variation(values), _rms_variation(region_means), count, failed)


def region_table(
    values: ArrayLike, labels: ArrayLike, names: Mapping[int, str] | None = None
) -> list[RegionStatistics]:
    """The statistics of `values` under each label other than 0, in rising order.

    `labels` holds whole numbers, and has the shape of `values`. A label that `names` lacks is named by its number.
    """
    names = names or {}
    values, labels = _alike(values, labels)
    labels = whole_labels(labels)
    labelled = labels != 0
    values, labels = values[labelled], labels[labelled]
    # One sort groups every region, so that the time does not grow with their number.
    order = np.argsort(labels, kind="stable")
    found, starts = np.unique(labels[order], return_index=True)
    groups = np.split(values[order], starts)[1:]
    return [
        _region(label, names.get(label, str(label)), group) for label, group in zip(found.tolist(), groups, strict=True)
    ]


def regress(rates: ArrayLike, concentrations: ArrayLike) -> Regression:
    """The least-squares line of `rates` on `concentrations`, which have one shape.

    A pair in which either is not finite is left out. `r2` is NaN where all the rates are equal.
    """
    rates, concentrations = _alike(rates, concentrations)
    known = np.isfinite(concentrations)
    valid = known & np.isfinite(rates)
    x, y = concentrations[valid], rates[valid]
    distinct = len(np.unique(x))
    if distinct < 2:
        raise InputError(f"A regression needs valid rates at two or more concentrations, not {distinct}.")
    (variance_x, covariance), (_, variance_y) = np.cov(x, y)
    slope = covariance / variance_x
    intercept = y.mean() - slope * x.mean()
    r2 = covariance**2 / (variance_x * variance_y) if np.ptp(y) > 0 else np.nan
    return Regression(float(slope), float(intercept), float(r2), count=len(x), failed=int(known.sum()) - len(x))


def _region(label: int, name: str, values: np.ndarray) -> RegionStatistics:
    valid = values[np.isfinite(values)]
    if not valid.size:
        return RegionStatistics(label, name, values.size, 0, np.nan, np.nan, np.nan, (np.nan, np.nan))
    reach = min((values.size - valid.size) / valid.size, 1) / 2
    lower, median, upper, least, most = np.quantile(valid, [0.25, 0.5, 0.75, 0.5 - reach, 0.5 + reach]).tolist()
    sd = float(valid.std(ddof=1)) if valid.size > 1 else np.nan
    mean = float(valid.mean())
    return RegionStatistics(label, name, values.size, valid.size, mean, sd, median, (lower, upper), (least, most))


def _alike(*maps: ArrayLike) -> tuple[np.ndarray, ...]:
    """Float arrays of one shape. Only single numbers are broadcast: anything else hints at another grid."""
    arrays = [np.asarray(each) for each in maps]
    if any(np.iscomplexobj(array) for array in arrays):
        raise InputError("Only real maps can be compared. Take the magnitude of a complex one.")
    shapes = list(dict.fromkeys(array.shape for array in arrays if array.ndim))
    if len(shapes) > 1:
        raise InputError(f"The shapes differ: {' and '.join(map(str, shapes))}. Put the maps on one grid.")
    return tuple(np.broadcast_arrays(*(array.astype(float) for array in arrays)))


def whole_labels(labels: np.ndarray) -> np.ndarray:
    """Labels as integers, with 0 for NaN."""
    labels = np.where(np.isfinite(labels), labels, 0)
    if np.any(labels != np.round(labels)):
        raise InputError("Labels must be whole numbers. Resample a label image by nearest neighbour.")
    return labels.astype(np.int64)


def _has_reference(reference: np.ndarray) -> np.ndarray:
    return np.isfinite(reference) & (reference != 0)


def _rms_variation(values: np.ndarray) -> float:
    """The RMS of the coefficient of variation between the rows of `values` (scans, places)."""
    return _rms(values.std(axis=0, ddof=1) / values.mean(axis=0))


def _rms(values: np.ndarray) -> float:
    return float(np.sqrt(np.mean(values**2)))
