"""Statistics that compare maps. A failed voxel is NaN; every result counts those that it had to leave out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from spinplan.base.errors import InputError


@dataclass(frozen=True)
class Scores:
    """Errors against a reference: `mnae` and `nrmse` as fractions, `rmse` and `bias` in the map's unit.

    `count` voxels were scored. `failed` more have a reference but no estimate. With none to score, errors are NaN.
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
    """The values under one label. Statistics are over the `valid` of its `voxels`, and NaN where too few are."""

    label: int
    name: str
    voxels: int
    valid: int
    mean: float
    sd: float
    median: float
    quartiles: tuple[float, float]


@dataclass(frozen=True)
class Regression:
    """The line rate = slope × concentration + intercept through `count` points; `failed` more had no rate."""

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
    mnae = float(np.abs(relative[scored]).mean())
    return Scores(mnae, _rms(errors) / _rms(reference[scored]), _rms(errors), float(errors.mean()), count, failed)


def rms_cv(maps: Sequence[ArrayLike], labels: ArrayLike | None = None) -> Repeatability:
    """The root mean square of SD / mean between aligned maps of repeated scans, with the sample SD (n − 1).

    Regions are the non-zero `labels`, or the whole map. Their means use the voxels that are valid in every scan.
    """
    if len(maps) < 2:
        raise InputError(f"Repeatability needs two or more maps, not {len(maps)}.")
    *scans, regions = _alike(*maps, 1 if labels is None else labels)
    regions = _whole_labels(regions)
    values, regions = np.stack(scans)[:, regions != 0], regions[regions != 0]
    finite = np.isfinite(values)
    valid = finite.all(axis=0) & (np.where(finite, values, 0).sum(axis=0) != 0)
    count = int(valid.sum())
    failed = int(finite.any(axis=0).sum()) - count
    if not count:
        return Repeatability(np.nan, np.nan, count, failed)
    values, index = values[:, valid], np.unique(regions[valid], return_inverse=True)[1]
    means = np.array([np.bincount(index, scan) for scan in values]) / np.bincount(index)
    voxelwise, regionwise = (_rms(each.std(axis=0, ddof=1) / each.mean(axis=0)) for each in (values, means))
    return Repeatability(voxelwise, regionwise, count, failed)


def region_table(
    values: ArrayLike, labels: ArrayLike, names: Mapping[int, str] | None = None
) -> list[RegionStatistics]:
    """One row for each label other than 0, in rising order. A label without a name is named by its number."""
    values, labels = _alike(values, labels)
    labels = _whole_labels(labels)
    values, labels = values[labels != 0], labels[labels != 0]
    # One sort groups every region, so that the time does not grow with their number.
    order = np.argsort(labels, kind="stable")
    found, starts = np.unique(labels[order], return_index=True)
    groups = np.split(values[order], starts)[1:]
    return [
        _region(label, (names or {}).get(label, str(label)), group)
        for label, group in zip(found.tolist(), groups, strict=True)
    ]


def regress(rates: ArrayLike, concentrations: ArrayLike) -> Regression:
    """The least-squares line of `rates` on `concentrations`. `r2` is NaN where all the rates are equal."""
    rates, concentrations = _alike(rates, concentrations)
    known = np.isfinite(concentrations)
    valid = known & np.isfinite(rates)
    x, y = concentrations[valid], rates[valid]
    if len(np.unique(x)) < 2:
        raise InputError(f"A regression needs valid rates at two or more concentrations, not {len(np.unique(x))}.")
    (xx, xy), (_, yy) = np.cov(x, y)
    slope, r2 = xy / xx, xy**2 / (xx * yy) if np.ptp(y) else np.nan
    return Regression(float(slope), float(y.mean() - slope * x.mean()), float(r2), len(x), int(known.sum()) - len(x))


def _region(label: int, name: str, values: np.ndarray) -> RegionStatistics:
    valid = values[np.isfinite(values)]
    if not valid.size:
        return RegionStatistics(label, name, values.size, 0, np.nan, np.nan, np.nan, (np.nan, np.nan))
    lower, median, upper = np.quantile(valid, [0.25, 0.5, 0.75]).tolist()
    sd = float(valid.std(ddof=1)) if valid.size > 1 else np.nan
    return RegionStatistics(label, name, values.size, valid.size, float(valid.mean()), sd, median, (lower, upper))


def _alike(*maps: ArrayLike) -> tuple[np.ndarray, ...]:
    """Float arrays of one shape. Only single numbers are broadcast: anything else hints at another grid."""
    arrays = [np.asarray(each) for each in maps]
    if any(np.iscomplexobj(array) for array in arrays):
        raise InputError("Only real maps can be compared. Take the magnitude of a complex one.")
    shapes = list(dict.fromkeys(array.shape for array in arrays if array.ndim))
    if len(shapes) > 1:
        raise InputError(f"The shapes differ: {' and '.join(map(str, shapes))}. Put the maps on one grid.")
    return tuple(np.broadcast_arrays(*(array.astype(float) for array in arrays)))


def _whole_labels(labels: np.ndarray) -> np.ndarray:
    labels = np.where(np.isfinite(labels), labels, 0)
    if np.any(labels != np.round(labels)):
        raise InputError("Labels must be whole numbers. Resample a label image by nearest neighbour.")
    return labels.astype(np.int64)


def _has_reference(reference: np.ndarray) -> np.ndarray:
    return np.isfinite(reference) & (reference != 0)


def _rms(values: np.ndarray) -> float:
    return float(np.sqrt(np.mean(values**2)))
