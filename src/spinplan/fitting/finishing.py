"""From the solver's estimates to what a user reads: a final status, whole error bars and model-free maps."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from spinplan.base.errors import choose
from spinplan.base.threads import in_parallel
from spinplan.core.status import Status
from spinplan.fitting.kernel.propagation import inherited_variance
from spinplan.fitting.model_free import model_free_maps
from spinplan.fitting.problem import FitProblem
from spinplan.fitting.solving import Solved
from spinplan.fitting.voxels import Voxels

#: Voxels in one job, which bounds the memory that it takes.
_BLOCK = 8192
#: A first step on many voxels adds nothing to their errors if it adds under this share of the variance in a probe.
_NEGLIGIBLE, _PROBED = 0.005, 1000
#: Where sigma is unknown, a voxel under this share of the tissue's signal counts as having none.
DIM = 0.1
#: A value lies on a bound within this share of it, which is the precision of a map.
_SAME = 1e-6


class FlatMaps(NamedTuple):
    """Maps with one entry a voxel. The values, their standard errors and the misfit are NaN where a voxel failed.

    Attributes:
        limit: The bound that a voxel ended on, by its number among `problem.ends`, counted from 1; 0 for none.
    """

    values: dict[str, np.ndarray]
    sd: dict[str, np.ndarray]
    misfit: np.ndarray
    status: np.ndarray
    limit: np.ndarray

    @classmethod
    def blank(cls, problem: FitProblem, count: int) -> FlatMaps:
        """Maps of so many voxels, to be filled in."""
        names = (*problem.estimated, *problem.model.statistics)
        values, sd = ({name: np.zeros(count, np.float32) for name in names} for _ in range(2))
        return cls(values, sd, np.zeros(count, np.float32), *np.zeros((2, count), np.uint8))

    def put(self, which: np.ndarray, found: FlatMaps) -> None:
        """Fill in those of some voxels."""
        for name in self.values:
            self.values[name][which], self.sd[name][which] = found.values[name], found.sd[name]
        self.misfit[which], self.status[which], self.limit[which] = found.misfit, found.status, found.limit


def dim_voxels(voxels: Voxels, tissue: Voxels) -> np.ndarray:
    """The voxels that only their dimness marks as noise."""
    if not len(tissue):
        return np.zeros(len(voxels), bool)
    return np.asarray(voxels.energy().sum(axis=1) < DIM**2 * np.median(tissue.energy().sum(axis=1)))


def finished(
    solved: Solved, voxels: Voxels, widening: float, threshold: Mapping[str, float], dim: np.ndarray | None = None
) -> FlatMaps:
    """Every map of the fit. They take over the memory of the estimates, which are of no use afterwards.

    Args:
        solved: The estimates.
        voxels: What they are of.
        widening: What the standard errors are multiplied by, for the uncertainty of sigma. NaN leaves none.
        threshold: For any map, the value below which a voxel is left out.
        dim: Voxels that count as having no signal.
    """
    status = solved.estimates.status
    if dim is not None:
        status[dim & (status != Status.OUTSIDE_MASK)] = Status.NO_SIGNAL
    values, sd = _with_model_free_maps(solved, voxels)
    for name, least in threshold.items():
        is_low = choose(values, name, "map to threshold") < least
        status[is_low & (status == Status.OK)] = Status.BELOW_THRESHOLD
    maps = FlatMaps(values, sd, solved.estimates.misfit, status, _limits(solved))

    kept = np.where(status == Status.OK, np.float32(1), np.float32(np.nan))  # Multiplying is faster than indexing.
    for flat in values.values():
        flat *= kept
    np.multiply(maps.misfit, np.nan if np.isnan(widening) else kept, out=maps.misfit)
    kept *= np.float32(widening)
    for flat in sd.values():
        flat *= kept
    return maps


def _with_model_free_maps(solved: Solved, voxels: Voxels) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
    """The values, and the standard errors with what they inherit from an input function."""
    problem, estimates = solved.fitter.problem, solved.estimates
    values = dict(zip(problem.estimated, estimates.values, strict=True))
    sd = dict(zip(problem.estimated, estimates.sd, strict=True))
    if not solved.input.uncertainty and not problem.model.statistics:
        return values, sd
    for name in problem.model.statistics:
        values[name], sd[name] = np.zeros((2, len(voxels)), np.float32)
    good = np.flatnonzero(estimates.status == Status.OK)
    roots = _uncertainty_that_matters(solved, voxels, good)

    def finish(which: np.ndarray) -> None:
        block = voxels.take(which).seen_by(problem.noise)
        if roots:
            inherited = inherited_variance(solved.fitter, block, estimates.values[:, which], roots)
            estimates.sd[:, which] = np.sqrt(estimates.sd[:, which].astype(float) ** 2 + inherited)
        for name, found in model_free_maps(problem, block).items():
            values[name][which], sd[name][which] = found

    list(in_parallel(finish, [good[first : first + _BLOCK] for first in range(0, len(good), _BLOCK)]))
    return values, sd


def _limits(solved: Solved) -> np.ndarray:
    """The bound that each voxel ended on. Of several, one that loses the voxel is named."""
    problem, estimates = solved.fitter.problem, solved.estimates
    limit = np.zeros(len(estimates.status), np.uint8)
    which = np.flatnonzero(estimates.at_edge)
    for number, end in sorted(enumerate(problem.ends, 1), key=lambda each: each[1].loses):
        values = estimates.values[problem.free.index(end.parameter), which]
        limit[which[np.isclose(values, end.value, rtol=_SAME, atol=0)]] = number
    return limit


def _uncertainty_that_matters(solved: Solved, voxels: Voxels, good: np.ndarray) -> Mapping[str, np.ndarray]:
    roots = solved.input.uncertainty
    if solved.input.estimate is None or len(good) <= _BLOCK:
        return roots
    probe = good[:: len(good) // _PROBED]
    estimates = solved.estimates.take(probe)
    added = inherited_variance(solved.fitter, voxels.take(probe), estimates.values, roots)
    return roots if (added > _NEGLIGIBLE * estimates.sd**2).any() else {}
