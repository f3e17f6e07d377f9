"""What the fitted curves miss in each measurement, on average over the good voxels."""

from typing import NamedTuple

import numpy as np

from spinplan.base.notes import MISFIT, WARNING
from spinplan.core.scan import Scan
from spinplan.core.simulation import predict
from spinplan.core.status import Status
from spinplan.declaration.quantities import Values
from spinplan.fitting.advice import lone_fault, meaning, measurement_name, slopes_of
from spinplan.fitting.input_function.advice import channel_advice, order_advice
from spinplan.fitting.solving import Solved
from spinplan.fitting.voxel_sample import SampleFit
from spinplan.fitting.voxels import Voxels

_VOXELS = 2048
#: A mean residual is beyond chance at so many standard errors.
_BEYOND_CHANCE = 4
#: It is worth a note above this share of the signal, plus this share of sigma: at low SNR even a right model leaves a
#: pattern, from the estimator's bias and from the voxels that fail.
_NOTABLE_SIGNAL, _NOTABLE_SIGMA = 0.02, 0.3


class Residuals(NamedTuple):
    """The mean residual of each sample over the RMS signal, NaN where it is left out; and what to say of them."""

    mean: np.ndarray | None
    notes: tuple[str, ...]


def mean_residuals(
    solved: Solved, voxels: Voxels, status: np.ndarray, scan: Scan, measurements: np.ndarray
) -> Residuals:
    """The residuals in the shape of the caller's `scan`, of which these `measurements` were fitted."""
    chosen = voxels.sample(_VOXELS, status == Status.OK)
    if not len(chosen):
        some = voxels.take(voxels.sample(_VOXELS, voxels.mask)).usable()
        swapped = order_advice(solved.fitter.problem.scan, some.parts())
        return Residuals(None, (f"{WARNING}No voxel gave an estimate. The status map says why.", *swapped))
    problem, block = solved.fitter.problem, voxels.take(chosen)
    fitted = SampleFit.of(solved.fitter, block, solved.estimates.take(chosen))
    sigma = block.sigmas(problem.sigma).T[:, None]
    residuals = problem.noise.compare(fitted.signal / sigma, fitted.data / sigma).residual * sigma
    size = np.sqrt(np.mean(fitted.signal**2))
    share_kept = 1 if block.kept is None else block.kept.mean(axis=0)

    mean, error = np.full((2, scan.channels, scan.count), np.nan)
    mean[:, measurements] = residuals.mean(axis=-1) / size / np.where(share_kept, share_kept, np.nan)
    error[:, measurements] = residuals.std(axis=-1) / size / np.sqrt(len(chosen))
    beyond_chance = abs(mean) - _BEYOND_CHANCE * error
    if np.nanmax(beyond_chance) <= _NOTABLE_SIGNAL + _NOTABLE_SIGMA * sigma.mean(axis=-1).max() / size:
        return Residuals(mean.reshape(scan.shape), ())

    channel, index = map(int, np.unravel_index(np.nanargmax(beyond_chance), mean.shape))
    channels = scan.model.channels
    if channels:
        advice = channel_advice(scan, fitted.data)
    elif not scan.model.input and (lone := _lone_fault(solved, block, fitted, residuals[0].T)) is not None:
        index = int(measurements[lone])
        left_out = sorted([index + 1, *(np.flatnonzero(np.isnan(mean[0])) + 1).tolist()])
        advice = f"The others fit without it, so it may be faulty. `exclude={left_out}` leaves it out."
    else:
        advice = meaning(scan, mean[0], len(problem.free))
    where = f"{channels[channel]} frame {index + 1}" if channels else measurement_name(scan, index)
    return Residuals(mean.reshape(scan.shape), (_note(where, mean[channel, index], advice),))


def _lone_fault(solved: Solved, block: Voxels, fitted: SampleFit, residuals: np.ndarray) -> int | None:
    """The place, among the fitted measurements, of the one that is to blame for `residuals` (voxels, measurements)."""
    problem = solved.fitter.problem
    kept = np.ones(residuals.shape, bool) if block.kept is None else block.kept[:, 0]
    used = np.flatnonzero(kept.any(axis=0))

    def signals(values: Values) -> np.ndarray:
        signal = predict(problem.scan, {**problem.known, **block.known, **values})[:, 0]
        return np.asarray((abs(signal) if solved.fitter.folded else signal) * kept)[:, used]

    place = lone_fault(residuals[:, used], slopes_of(signals, fitted.values))
    return None if place is None else int(used[place])


def _note(where: str, residual: float, advice: str) -> str:
    side = "above" if residual > 0 else "below"
    return f"{MISFIT}{where} lies {abs(residual):.0%} of the RMS signal {side} the fitted curves on average. {advice}"
