"""From a problem whose noise is known to estimates. `fit` and the Monte Carlo runs of `evaluate` both end here."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from spinplan.base.progress import track
from spinplan.core.status import Status
from spinplan.declaration.model import SLICE
from spinplan.fitting.estimators import NLS, Estimator
from spinplan.fitting.input_function.source import InputSource, ResolvedInput
from spinplan.fitting.kernel.batching import Fitter
from spinplan.fitting.kernel.block import Estimates
from spinplan.fitting.problem import FitProblem
from spinplan.fitting.voxels import Voxels
from spinplan.noise import Rician


class Solved(NamedTuple):
    """The estimates of every voxel, what gave them, and what a reader should know."""

    fitter: Fitter
    estimates: Estimates
    input: ResolvedInput
    notes: tuple[str, ...]


def solve(
    problem: FitProblem, voxels: Voxels, source: InputSource, estimator: Estimator, seed: int, *, screen: bool
) -> Solved:
    """Settle the input function, and fit. With `screen`, voxels that plainly hold nothing are passed over."""
    resolved = source.resolve(problem)
    fitter = estimator.prepare(resolved.problem, seed)
    if SLICE in voxels.known:
        estimates = _slice_by_slice(fitter.problem, voxels, screen)
    else:
        estimates = fitter(voxels, screen=screen)

    notes = resolved.notes
    turning = np.flatnonzero(estimates.status == Status.INCONSISTENT_PHASE)
    if len(turning) and not estimator.learns:
        magnitudes = replace(fitter.problem, noise=Rician(), magnitude=True)
        estimates.put(turning, NLS.prepare(magnitudes)(voxels.take(turning)))
        notes += (f"The phase is not consistent in {len(turning):,} voxel(s), so their magnitudes were fitted.",)
    return Solved(fitter, estimates, resolved, notes)


def _slice_by_slice(problem: FitProblem, voxels: Voxels, screen: bool) -> Estimates:
    """Slices with different settings have different signals, so each needs its own starts."""
    estimates = Estimates.blank(np, len(problem.estimated), (len(voxels),))
    numbers = np.unique(voxels.known[SLICE])
    for number in track(numbers, "Fitting", len(numbers)):
        which = np.flatnonzero(voxels.known[SLICE] == number)
        fitter = NLS.prepare(problem.knowing({SLICE: number}))
        estimates.put(which, fitter(voxels.take(which), screen=screen))
    return estimates
