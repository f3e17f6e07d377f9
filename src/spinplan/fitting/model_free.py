"""What comes straight from the data, without a fit: model-free maps, and a measured input function."""

import jax
import jax.numpy as jnp
import numpy as np

from spinplan.base.engine import Array, compiled, in_batches
from spinplan.core.input_function import filled_in, values_in_data
from spinplan.core.noise_floor import FloorRemoval, floor_removal
from spinplan.declaration.model import Model
from spinplan.declaration.quantities import ModelFreeMap, Values, call_with
from spinplan.fitting.kernel.equations import sigma_of
from spinplan.fitting.problem import FitProblem
from spinplan.fitting.voxels import Rows, Voxels
from spinplan.noise import in_phase

#: Voxels in one compiled call, which then stay in a core's cache.
_BATCH = 1032


def model_free_maps(problem: FitProblem, voxels: Voxels) -> dict[str, np.ndarray]:
    """Each of the model's statistics as (value and standard error, voxels)."""
    model, found = problem.model, {}
    if model.model_free_maps:
        shared = problem.scan.arrays, floor_removal(problem.noise), problem.sigma
        table = in_batches(lambda rows: _declared(model, *shared, rows), voxels.rows(problem.noise), _BATCH)
        found = dict(zip(model.model_free_maps, np.moveaxis(table, 0, -1), strict=True))
    for name, function in model.statistics.items():
        if not isinstance(function, ModelFreeMap):
            real = np.moveaxis(in_phase(voxels.seen_by(problem.noise).parts()), -1, 0)
            found[name] = np.array(function(real, problem.sigma))
    return found


def measured_values(problem: FitProblem, voxels: Voxels) -> dict[str, np.ndarray]:
    """What the model reads from each voxel's own data, as the fit does: a measured input, (frames, voxels)."""
    if not problem.model.measures_input:
        return {}
    data, sigma = voxels.seen_by(problem.noise).parts(), sigma_of(voxels.rows(problem.noise), problem.sigma)
    return values_in_data(problem.model, data, voxels.weights(), floor_removal(problem.noise), 1 / sigma)


def _declared_maps(model: Model, settings: Values, removal: FloorRemoval | None, sigma: Array, rows: Rows) -> Array:
    """(voxels, maps, value and error), from real curves without a noise floor or a gap."""
    data, level = in_phase(rows.data.transpose(3, 1, 2, 0)), sigma_of(rows, sigma)
    errors = jnp.broadcast_to(level, data.shape)
    if removal is not None:
        data, errors = removal.signed(data / level) * level, removal.error(data / level) * level
    if rows.kept is not None:
        data, errors = (jax.vmap(filled_in)(each, rows.kept.transpose(1, 2, 0)) for each in (data, errors))

    def of_voxel(data: Array, errors: Array) -> Array:
        given = {**settings, "data": data, "errors": errors, "channels": model.channels}
        return jnp.array([call_with(each.function, given) for each in model.model_free_maps.values()])

    return jax.vmap(of_voxel, -1)(data, errors)


_declared = compiled(_declared_maps, 0)
