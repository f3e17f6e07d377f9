"""From the solver's estimates to what a user reads: a final status, whole error bars and model-free maps."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from spinplan.base.errors import choose
from spinplan.base.threads import in_parallel
from spinplan.core.status import Status
from spinplan.fitting.kernel.propagation import inherited_variance
from spinplan.fitting.model_free import model_free_maps
from spinplan.fitting.solving import Solved
from spinplan.fitting.voxels import Voxels

#: Voxels in one job, which bounds the memory that it takes.
_BLOCK = 8192
#: A first step on many voxels adds nothing to their errors if it adds under this share of the variance in a probe.
_NEGLIGIBLE, _PROBED = 0.005, 1000
#: Where sigma is unknown, a voxel under this share of the tissue's signal counts as having none.
DIM = 0.1


class FlatMaps(NamedTuple):
    """Maps and their standard errors with one entry a voxel, NaN in every voxel that failed."""

    values: dict[str, np.ndarray]
    sd: dict[str, np.ndarray]


def dim_voxels(voxels: Voxels, tissue: Voxels) -> np.ndarray:
    """The voxels that only their dimness marks as noise."""
    if not len(tissue):
        return np.zeros(len(voxels), bool)
    return np.asarray(voxels.energy().sum(axis=1) < DIM**2 * np.median(tissue.energy().sum(axis=1)))


def final_status(solved: Solved, dim: np.ndarray | None, threshold: Mapping[str, float]) -> np.ndarray:
    """The solver's status, without the `dim` voxels and those where a map is below its threshold."""
    status = solved.estimates.status.copy()
    if dim is not None:
        status[dim & (status != Status.OUTSIDE_MASK)] = Status.NO_SIGNAL
    values = dict(zip(solved.fitter.problem.estimated, solved.estimates.values, strict=True))
    for name, least in threshold.items():
        is_low = choose(values, name, "map to threshold") < least
        status[is_low & (status == Status.OK)] = Status.BELOW_THRESHOLD
    return status


def flat_maps(solved: Solved, voxels: Voxels, status: np.ndarray) -> FlatMaps:
    """Every map of the fit. They take over the memory of the estimates, which are of no use afterwards."""
    problem, estimates = solved.fitter.problem, solved.estimates
    failed = status != Status.OK
    values = dict(zip(problem.estimated, estimates.values, strict=True))
    sd = dict(zip(problem.estimated, estimates.sd, strict=True))
    for name in problem.model.statistics:
        values[name], sd[name] = np.zeros((2, len(voxels)), np.float32)
    good = np.flatnonzero(~failed) if solved.input.uncertainty or problem.model.statistics else np.zeros(0, int)
    roots = _uncertainty_that_matters(solved, voxels, good)

    def finish(which: np.ndarray) -> None:
        block = voxels.take(which).seen_by(problem.noise)
        if roots:
            inherited = inherited_variance(solved.fitter, block, estimates.values[:, which], roots)
            estimates.sd[:, which] = np.sqrt(estimates.sd[:, which].astype(float) ** 2 + inherited)
        for name, found in model_free_maps(problem, block).items():
            values[name][which], sd[name][which] = found

    list(in_parallel(finish, [good[first : first + _BLOCK] for first in range(0, len(good), _BLOCK)]))
    if failed.any():
        blank = np.where(failed, np.float32(np.nan), np.float32(0))  # Adding this is faster than indexing.
        for flat in (*values.values(), *sd.values()):
            flat += blank
    return FlatMaps(values, sd)


def _uncertainty_that_matters(solved: Solved, voxels: Voxels, good: np.ndarray) -> Mapping[str, np.ndarray]:
    roots = solved.input.uncertainty
    if solved.input.estimate is None or len(good) <= _BLOCK:
        return roots
    probe = good[:: len(good) // _PROBED]
    estimates = solved.estimates.take(probe)
    added = inherited_variance(solved.fitter, voxels.take(probe), estimates.values, roots)
    return roots if (added > _NEGLIGIBLE * estimates.sd**2).any() else {}
