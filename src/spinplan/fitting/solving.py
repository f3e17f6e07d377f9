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
from spinplan.fitting.voxel_sample import SampleFit
from spinplan.fitting.voxels import Voxels
from spinplan.noise import Rician

#: Noise does not bring a signal of so many sigma down to exactly zero.
_FAR_ABOVE_ZERO = 5
_NONE = np.zeros(0, int)


class Solved(NamedTuple):
    """The estimates of every voxel, what gave them, and what a reader should know.

    In the voxels `filled_in`, the zeros were no measurements.
    """

    fitter: Fitter
    estimates: Estimates
    input: ResolvedInput
    notes: tuple[str, ...]
    filled_in: np.ndarray


def solve(
    problem: FitProblem, voxels: Voxels, source: InputSource, estimator: Estimator, seed: int, *, screen: bool
) -> Solved:
    """Settle the input function, and fit. With `screen`, voxels that plainly hold nothing are passed over."""
    return solve_resolved(source.resolve(problem), voxels, estimator, seed, screen=screen)


def solve_resolved(resolved: ResolvedInput, voxels: Voxels, estimator: Estimator, seed: int, *, screen: bool) -> Solved:
    """As `solve`, once the input function is settled."""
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
    filled = _refit_without_filled_in(fitter, voxels, estimates) if screen and not estimator.learns else _NONE
    if len(filled):
        notes += (f"In {len(filled):,} voxel(s), a zero that had been filled in among strong samples was left out.",)
    return Solved(fitter, estimates, resolved, notes, filled)


def _refit_without_filled_in(fitter: Fitter, voxels: Voxels, estimates: Estimates) -> np.ndarray:
    """Mend the voxels in which an exact zero lies far below what their other samples say, and give their indices.

    Scanners and registration write zero where a measurement did not reach. So does rounding, near the floor.
    """
    if voxels.data.all():
        return _NONE
    is_zero = voxels.data == 0
    which = np.flatnonzero(is_zero.any(axis=(1, 2)) & ~is_zero.all(axis=(1, 2)))
    which = which[~np.isin(estimates.status[which], (Status.OUTSIDE_MASK, Status.INVALID_DATA))]
    block = voxels.take(which)
    sigma = block.sigmas(fitter.problem.sigma)[..., None]
    is_suspect = (block.data == 0) & (True if block.kept is None else block.kept)
    is_strong = (abs(block.data) > _FAR_ABOVE_ZERO * sigma).any(axis=2, keepdims=True)
    chosen = (is_suspect & is_strong).any(axis=(1, 2))
    if not chosen.any():
        return _NONE
    which, block, is_suspect, sigma = which[chosen], block.take(chosen), is_suspect[chosen], sigma[chosen]
    without = fitter(replace(block, kept=block.data != 0))
    expected = abs(np.moveaxis(SampleFit.of(fitter, replace(block, kept=None), without).signal, -1, 0))
    is_filled = (is_suspect & (expected > _FAR_ABOVE_ZERO * sigma)).any(axis=(1, 2))
    estimates.put(which[is_filled], without.take(is_filled))
    return np.asarray(which[is_filled])


def _slice_by_slice(problem: FitProblem, voxels: Voxels, screen: bool) -> Estimates:
    """Slices with different settings have different signals, so each needs its own starts."""
    estimates = Estimates.blank(np, len(problem.estimated), (len(voxels),))
    numbers = np.unique(voxels.known[SLICE])
    for number in track(numbers, "Fitting", len(numbers)):
        which = np.flatnonzero(voxels.known[SLICE] == number)
        fitter = NLS.prepare(problem.knowing({SLICE: number}))
        estimates.put(which, fitter(voxels.take(which), screen=screen))
    return estimates
