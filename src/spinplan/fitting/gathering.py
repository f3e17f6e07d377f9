"""From a caller's data and options to the voxels and the problem that a fit works on."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from spinplan.base.errors import InputError
from spinplan.core.independence import is_independent
from spinplan.core.input_function import input_curve
from spinplan.core.scan import Scan
from spinplan.declaration.model import INPUT, SLICE
from spinplan.fitting.options import FitOptions
from spinplan.fitting.problem import FitProblem, check_enough, checked_bounds, pose
from spinplan.fitting.voxels import Voxels


class Gathered(NamedTuple):
    """A problem and its voxels.

    Attributes:
        measurements: For each measurement of the problem's scan, its index in the caller's.
        excluded: The numbers, from 1, of the measurements that are left out of every voxel.
    """

    problem: FitProblem
    voxels: Voxels
    measurements: np.ndarray
    excluded: tuple[int, ...]


def gather(scan: Scan, data: ArrayLike, options: FitOptions) -> Gathered:
    """Check the data and every map against the scan, and flatten them."""
    voxels = Voxels.of(scan, data)
    voxels = _masked(replace(voxels, kept=_kept_samples(scan, voxels, data, options.exclude)), options.mask)
    shared, known_maps = _split_known(scan, voxels, options.known or {})
    if (slices := scan.slice_numbers(voxels.grid)) is not None:
        known_maps[SLICE] = voxels.flatten(slices, "The slices").astype(np.float32)
        shared[SLICE] = np.asarray(slices.max() // 2, float)
    voxels = replace(voxels, known=known_maps)

    used = np.ones(scan.count, bool) if voxels.kept is None else voxels.kept.any(axis=0).any(axis=0)
    measurements = np.arange(scan.count)
    if not used.all() and is_independent(scan.model):  # Then the shorter scan gives the same fit, sooner.
        measurements = np.flatnonzero(used)
        scan, voxels = scan.select(measurements), _only(voxels, measurements)
    problem = pose(scan, options.target, shared, checked_bounds(scan.model, options.bounds), list(known_maps))
    check_enough(problem, int(used.sum()), int(used.sum()))
    return Gathered(problem, voxels, measurements, tuple((np.flatnonzero(~used) + 1).tolist()))


def _kept_samples(scan: Scan, voxels: Voxels, data: ArrayLike, exclude: ArrayLike | None) -> np.ndarray | None:
    """The samples that are neither excluded nor masked, in the shape of the voxels' data; None for all."""
    left_out = np.ma.getmask(data) | _excluded(scan, np.shape(data), exclude)
    if not left_out.any():
        return None
    if left_out.ndim <= len(scan.shape):  # the same in every voxel, which takes no memory
        return np.broadcast_to(~left_out, voxels.data.shape)
    return ~np.broadcast_to(left_out, np.shape(data)).reshape(voxels.data.shape, order=voxels.order)


def _excluded(scan: Scan, shape: tuple[int, ...], exclude: ArrayLike | None) -> np.ndarray:
    given = np.asarray(() if exclude is None else exclude)
    if given.dtype == bool:
        if given.shape != shape[len(shape) - given.ndim :] or given.all():
            raise InputError(f"`exclude` must mark some of the samples of data of shape {shape}; got {given.shape}.")
        return given
    numbers = np.arange(1, scan.count + 1)
    if not set(given.ravel().tolist()) < set(numbers.tolist()):
        listed = ", ".join(f"{number}".removesuffix(".0") for number in given.ravel())
        raise InputError(f"`exclude` takes some of the measurement numbers 1 to {scan.count}; got {listed}.")
    return np.isin(numbers, given)


def _masked(voxels: Voxels, image: object) -> Voxels:
    """With the caller's mask. A voxel that has no sample left lies outside it, and still shows the noise."""
    mask = None if image is None else voxels.region(image, "The mask")
    if voxels.kept is None or (has_samples := np.asarray(voxels.kept.any(axis=(1, 2)))).all():
        return replace(voxels, mask=mask)
    inside = has_samples if mask is None else has_samples & mask
    if not inside.any():
        raise InputError("Every voxel is masked.")
    kept = np.where(has_samples[:, None, None], voxels.kept, voxels.kept.any(axis=0))
    return replace(voxels, mask=inside, kept=None if kept.all() else kept)


def _only(voxels: Voxels, measurements: np.ndarray) -> Voxels:
    assert voxels.kept is not None
    kept = voxels.kept[..., measurements]
    return replace(voxels, data=voxels.data[..., measurements], kept=None if kept.all() else kept)


def _split_known(
    scan: Scan, voxels: Voxels, known: Mapping[str, object]
) -> tuple[dict[str, np.ndarray | float], dict[str, np.ndarray]]:
    """A shared or typical value of each, and the flat maps. A map is NaN where it leaves the parameter's bounds."""
    shared: dict[str, np.ndarray | float] = {}
    maps = {}
    for name, given in known.items():
        values = np.squeeze(np.asarray(given, float))
        if name == INPUT:
            if values.ndim > 1:
                raise InputError(f"All voxels share one input function, but it has shape {values.shape}.")
            shared[name] = input_curve(scan.model, scan.count, values)
            continue
        parameter = scan.model.parameter(name)
        typical = float(values) if values.size == 1 else np.nan
        if values.size > 1:
            flat = voxels.flatten(values, f"The map of {name}")
            typical = _typical(flat if voxels.mask is None else flat[voxels.mask])
            low, high = parameter.bounds
            maps[name] = np.where((flat >= low) & (flat <= high), flat, np.nan)
        parameter.check(f"The known {name}", name, typical)
        shared[name] = typical
    return shared, maps


def _typical(values: np.ndarray) -> float:
    in_tissue = values[np.isfinite(values) & (values != 0)]  # Maps are often zero outside tissue.
    return float(np.median(in_tissue)) if in_tissue.size else np.nan
