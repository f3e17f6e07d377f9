"""The error that estimates inherit from values which the fit took as exact, but which were measured too."""

from collections.abc import Mapping
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np

from spinplan.base.engine import Array, compiled, in_batches
from spinplan.declaration.model import INPUT
from spinplan.declaration.quantities import Values
from spinplan.fitting.kernel.batching import Fitter
from spinplan.fitting.kernel.equations import Equations
from spinplan.fitting.voxels import Rows, Voxels
from spinplan.numerics.cholesky import Vector, dot, invert, total
from spinplan.numerics.trust_region import RIDGE

#: A chunk of so many voxels stays in a core's cache. One compiled call takes several, since each call has its cost.
_WIDTH, _CHUNKS = 264, 8


def inherited_variance(
    fitter: Fitter, voxels: Voxels, values: np.ndarray, roots: Mapping[str, np.ndarray]
) -> np.ndarray:
    """The variance (estimates, voxels) that uncertain values with joint covariance R Rᵀ add, to first order."""
    shared = Equations.of(fitter.problem, fitter.folded), dict(roots)
    rows = voxels.rows(fitter.problem.noise), values[: len(fitter.problem.free)].T
    return in_batches(lambda batch: _inherited(*shared, *batch), rows, _CHUNKS * _WIDTH).T


def _in_chunks(equations: Equations, roots: Values, rows: Rows, values: Array) -> Array:
    chunks = jax.tree.map(lambda part: part.reshape(_CHUNKS, _WIDTH, *part.shape[1:]), (rows, values))
    return jax.lax.map(lambda chunk: _variance(equations, roots, *chunk), chunks).reshape(len(values), -1)


def _variance(equations: Equations, roots: Values, rows: Rows, values: Array) -> Array:
    chunk, estimates = equations.chunk(rows), list(values.T.astype(float))
    point = equations.point(estimates)
    signal, columns = equations.linearise(point, chunk)
    weight = equations.weight(signal)
    inverse = invert(equations.information(signal, columns), len(point), RIDGE)

    def for_each_voxel(name: str) -> Array:
        return chunk.known[name] if name in chunk.known else equations.known[name][..., None] * jnp.ones(len(values))

    def signal_given(uncertain: Values) -> Array:
        return equations.signal(point, replace(chunk, known={**chunk.known, **uncertain}))

    _, pull = jax.vjp(signal_given, {name: for_each_voxel(name) for name in roots})

    if equations.model.measures_input:  # The error of each sample is its own, and `roots` only names the curve.
        relative = 1 if equations.removal is None else equations.removal.error(chunk.data[0, 0])
        own_error = relative / chunk.scale[0]

    def variance(response: Vector) -> Array:
        """`response` is the quantity's covariance with each coordinate."""
        (slopes,) = pull(weight * dot(response, columns))
        if equations.model.measures_input:
            return total((own_error * slopes[INPUT]) ** 2)
        parts = sum(jnp.atleast_2d(roots[name]).T @ jnp.atleast_2d(slopes[name]) for name in roots)
        return jnp.sum(parts**2, axis=0)

    variances = [
        variance(row) * stretch**2 for row, stretch in zip(inverse, equations.stretches(estimates), strict=True)
    ]
    variances += [variance([dot(row, each.slopes) for row in inverse]) for each in equations.derived(point, chunk)]
    return jnp.stack(variances, axis=1)


_inherited = compiled(_in_chunks)
