"""What the fitted curves miss in each measurement, on average over the good voxels."""

from typing import NamedTuple

import numpy as np

from spinplan.core.scan import Scan
from spinplan.core.status import Status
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
        return Residuals(None, ("No voxel gave an estimate. The status map says why.",))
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
    notes: tuple[str, ...] = ()
    if np.nanmax(beyond_chance) > _NOTABLE_SIGNAL + _NOTABLE_SIGMA * sigma.mean(axis=-1).max() / size:
        channel, index = np.unravel_index(np.nanargmax(beyond_chance), mean.shape)
        notes = (_note(scan, int(channel), int(index), mean[channel, index]),)
    return Residuals(mean.reshape(scan.shape), notes)


def _note(scan: Scan, channel: int, index: int, residual: float) -> str:
    model = scan.model
    where = f"measurement {index + 1}"
    advice = "A faulty measurement, such as a first echo, can be left out with `exclude`."
    if model.channels:
        where = f"{model.channels[channel]} frame {index + 1}"
        advice = f"Check that the data is in the order {', '.join(model.channels)}."
    elif name := scan.main_setting:
        where += f" ({name} = {scan.arrays[name][index]:g} {model.settings[name].unit})"
    return (
        f"Misfit: {where} lies {abs(residual):.0%} of the RMS signal {'above' if residual > 0 else 'below'} the fitted "
        f"curves on average, so the model does not fully describe the data. {advice}"
    )
