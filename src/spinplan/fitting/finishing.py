"""From the solver's estimates to what a user reads: whole error bars, model-free maps and a check of the misfit."""

from dataclasses import replace

import numpy as np

from spinplan.base.threads import in_parallel
from spinplan.core.status import Status
from spinplan.declaration.model import INPUT
from spinplan.fitting.estimators import NLS
from spinplan.fitting.input_function.first_step import InputEstimate
from spinplan.fitting.input_function.propagation import inherited_variance
from spinplan.fitting.kernel.batching import Fitter
from spinplan.fitting.kernel.block import Estimates
from spinplan.fitting.voxel_sample import SampleFit
from spinplan.fitting.voxels import Voxels
from spinplan.noise import Complex, Rician, in_phase

_BLOCK = 8192
Flat = dict[str, np.ndarray]


def refit_turning(fitter: Fitter, voxels: Voxels, estimates: Estimates) -> list[str]:
    """Replace the estimates of voxels whose phase turns by those from their magnitudes, and say so."""
    turning = np.flatnonzero(estimates.status == Status.INCONSISTENT_PHASE)
    if not len(turning):
        return []
    found = NLS.prepare(replace(fitter.problem, noise=Rician, magnitude=True), 0)(voxels.take(turning))
    for whole, part in zip(estimates, found, strict=True):
        whole[..., turning] = part
    return [f"The phase is not consistent in {len(turning):,} voxel(s), so their magnitudes were fitted."]


def drop_dim(voxels: Voxels, tissue: Voxels, estimates: Estimates) -> None:
    """Where sigma is unknown, only its dimness can mark a voxel as noise."""
    if len(tissue):
        dim = voxels.energy().sum(axis=1) < 0.1**2 * np.median(tissue.energy().sum(axis=1))
        estimates.status[dim & (estimates.status != Status.OUTSIDE_MASK)] = Status.NO_SIGNAL


def finished(fitter: Fitter, voxels: Voxels, estimates: Estimates, found: InputEstimate | None) -> tuple[Flat, Flat]:
    """Flat maps and their whole standard errors, with NaN in every voxel that failed."""
    problem, failed = fitter.problem, estimates.status != Status.OK
    values, sd = (dict(zip(problem.free, rows, strict=True)) for rows in (estimates.values, estimates.sd))
    roots = {name: root for name, root in found.roots.items() if name in problem.known} if found else {}
    if problem.model.measures_input:
        roots = {INPUT: problem.sigma[0] * np.eye(problem.scan.count)}
    for name in problem.model.statistics:
        values[name], sd[name] = np.zeros((2, len(voxels)), np.float32)

    good = np.flatnonzero(~failed) if roots or problem.model.statistics else np.zeros(0, int)
    if found and len(good) > _BLOCK:  # a first step on many voxels may be so exact that it adds nothing
        probe = good[:: len(good) // 1000]
        added = inherited_variance(fitter, voxels.take(probe), estimates.values[:, probe], roots)
        roots = roots if (added > 0.005 * estimates.sd[:, probe] ** 2).any() else {}

    def finish(which: np.ndarray) -> None:
        block = voxels.take(which).seen_by(problem.noise)
        if roots:
            inherited = inherited_variance(fitter, block, estimates.values[:, which], roots)
            estimates.sd[:, which] = np.sqrt(estimates.sd[:, which].astype(float) ** 2 + inherited)
        real = np.moveaxis(in_phase(block.parts()), -1, 0) if problem.noise is Complex else block.data
        for name, statistic in problem.model.statistics.items():
            values[name][which], sd[name][which] = statistic(real, problem.sigma)

    list(in_parallel(finish, [good[first : first + _BLOCK] for first in range(0, len(good), _BLOCK)]))
    if failed.any():
        blank = np.where(failed, np.float32(np.nan), np.float32(0))
        for flat in (*values.values(), *sd.values()):
            flat += blank
    return values, sd


def misfit(fitter: Fitter, voxels: Voxels, estimates: Estimates) -> tuple[np.ndarray | None, list[str]]:
    """The mean residual of each sample over the good voxels' RMS signal, and a note if one stands out."""
    problem, chosen = fitter.problem, voxels.sample(2048, estimates.status == Status.OK)
    if not len(chosen):
        return None, ["No voxel gave an estimate. The status map says why."]
    pilot, sigma = (
        SampleFit.of(fitter, voxels.take(chosen), Estimates(*(part[..., chosen] for part in estimates))),
        problem.sigma[:, None, None],
    )
    residuals = problem.noise.compare(pilot.signal / sigma, pilot.data / sigma).residual * sigma
    size = np.sqrt(np.mean(pilot.signal**2))
    mean = residuals.mean(axis=-1) / size
    beyond_chance = abs(mean) - 4 * residuals.std(axis=-1) / size / np.sqrt(len(chosen))
    channel, index = np.unravel_index(beyond_chance.argmax(), mean.shape)
    notes = []
    # At low SNR even a right model leaves a pattern, from the estimator's bias and the voxels that fail.
    if beyond_chance.max() > 0.02 + 0.3 * sigma.max() / size:
        where = f"{problem.model.channels[channel]} frame" if problem.model.channels else "measurement"
        side = "above" if mean[channel, index] > 0 else "below"
        notes.append(
            f"Misfit: {where} {index + 1} lies {abs(mean[channel, index]):.0%} of the RMS signal {side} the fitted "
            "curves on average, so the model does not fully describe the data."
            + " A faulty measurement, such as a first echo, can be left out with --exclude." * (len(mean) == 1)
            + f" Check that the data is in the order {', '.join(problem.model.channels)}." * (len(mean) > 1)
        )
    return mean.reshape(problem.scan.shape), notes
