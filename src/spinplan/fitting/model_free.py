"""The maps that come straight from the data, without a fit."""

import numpy as np

from spinplan.core.noise_floor import floor_removal
from spinplan.declaration.quantities import ModelFreeMap, call_with
from spinplan.fitting.problem import FitProblem
from spinplan.fitting.voxels import Voxels
from spinplan.noise import in_phase


def model_free_maps(problem: FitProblem, voxels: Voxels) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """The values and standard errors of each of the model's statistics, with one entry a voxel."""
    model = problem.model
    if not model.statistics:
        return {}
    data, errors = signed_curves(problem, voxels)
    given = {**problem.scan.arrays, "data": data, "errors": errors, "channels": model.channels}
    return {
        name: call_with(each.function, given) if isinstance(each, ModelFreeMap) else each(data, problem.sigma)
        for name, each in model.statistics.items()
    }


def signed_curves(problem: FitProblem, voxels: Voxels) -> tuple[np.ndarray, np.ndarray]:
    """Real curves without a noise floor, and their standard errors. Both are (voxels, channels, frames)."""
    voxels = voxels.seen_by(problem.noise)
    sigma = problem.sigma[:, None] if voxels.sigma is None else voxels.sigma[:, None, None]
    data = np.moveaxis(in_phase(voxels.parts()), -1, 0) if problem.noise.keeps_phase else voxels.data
    removal = floor_removal(problem.noise)
    if removal is None:
        return data, np.broadcast_to(sigma, data.shape)
    sizes = data / sigma
    return removal.signed(sizes) * sigma, removal.error(sizes) * sigma
