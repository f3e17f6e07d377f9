"""Scans that begin after a channel has already filled."""

import numpy as np

from spinplan.fitting.problem import FitProblem
from spinplan.fitting.voxel_sample import Kind, VoxelSample


def already_present(survey: VoxelSample, problem: FitProblem, told: set[str]) -> list[str]:
    """The starting levels that the tissue's first frame shows to be above their default, and so must be estimated."""
    model, kind = problem.model, Kind(problem.noise, problem.magnitude)
    held = {name: p.initial for name, p in model.parameters.items() if p.initial and name not in {*told, *problem.free}}
    if not held or not len(survey.tissue):
        return []
    pilot = survey.fit(kind, problem.sigma)
    power = ((pilot.data[:, :, 0] ** 2).sum(axis=0) - pilot.signal[:, 0] ** 2) / problem.sigma[:, None] ** 2
    excess = power.mean(axis=1) - kind.draws
    # The margin allows for a sigma that is a little off, and for a phase correction that has biased the noise.
    chance = kind.draws + 5 * np.sqrt(
        (2 * kind.draws + 4 * (pilot.signal[:, 0] ** 2).mean(axis=1) / problem.sigma**2) / power.shape[1]
    )
    return [name for name, channel in held.items() if (excess > chance)[model.channels.index(channel)]]
