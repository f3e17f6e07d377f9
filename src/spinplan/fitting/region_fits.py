"""The table of labelled regions: the statistics of their voxels, and the fit of their mean signal."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from spinplan.analysis.scores import RegionStatistics, region_table, whole_labels
from spinplan.core.status import Status
from spinplan.declaration.model import SLICE
from spinplan.fitting.finishing import FlatMaps
from spinplan.fitting.means import MeanFitter

#: Voxels in one step of the sums, which bounds the memory that they take.
_BLOCK = 2**16


def region_statistics(
    maps: Mapping[str, np.ndarray], fitter: MeanFitter | None, labels: np.ndarray, names: Mapping[int, str] | None
) -> dict[str, list[RegionStatistics]]:
    """For each map, its statistics under each label. Without a `fitter`, there are no fits of mean signals."""
    inside = labels != 0
    tables = {name: region_table(values[inside], labels[inside], names) for name, values in maps.items()}
    if fitter is None:
        return tables
    owners, counts, fits = _mean_fits(fitter, fitter.voxels.flatten(labels, "The labels"))
    is_good = fits.status == Status.OK
    parts: dict[int, list[int]] = {}
    for index in np.flatnonzero(is_good).tolist():
        parts.setdefault(int(owners[index]), []).append(index)

    def with_fit(name: str, region: RegionStatistics) -> RegionStatistics:
        if (own := parts.get(region.label)) is None:
            return region
        weights = counts[own] / counts[own].sum()
        value, error = weights @ fits.values[name][own], np.linalg.norm(weights * fits.sd[name][own])
        return replace(region, mean_signal=float(value), mean_signal_sd=float(error))

    return {name: [with_fit(name, region) for region in table] for name, table in tables.items()}


def _mean_fits(fitter: MeanFitter, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray, FlatMaps]:
    """The label, the voxel count and the fit of each region; or of each slice of it, if slices have own settings.

    Every voxel within the mask counts, also one that gave no estimate, so no loss can bias the result.
    """
    voxels = fitter.voxels
    is_counted = labels != 0
    if voxels.mask is not None:
        is_counted &= voxels.mask
    which = np.flatnonzero(is_counted)
    found, parts = np.unique(whole_labels(labels[which]), return_inverse=True)
    slices = voxels.known[SLICE][which].astype(int) if SLICE in voxels.known else np.zeros(1, int)
    depth = slices.max(initial=0) + 1
    keys, parts = np.unique(parts * depth + slices, return_inverse=True)

    sums, counts = np.zeros((len(keys), fitter.columns(slice(1))[0].shape[1])), np.zeros(len(keys))
    for first in range(0, len(which), _BLOCK):
        columns, has_data = fitter.columns(which[first : first + _BLOCK])
        part = parts[first : first + _BLOCK]
        sums += np.column_stack([np.bincount(part, column, len(keys)) for column in columns.T])
        counts += np.bincount(part, has_data, len(keys))
    filled = counts > 0
    return found[keys[filled] // depth], counts[filled], fitter.fit(sums[filled] / counts[filled, None], counts[filled])
