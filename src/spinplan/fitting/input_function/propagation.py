"""The error that estimates inherit from values which the fit took as exact: an input function, or a shared rate."""

from collections.abc import Mapping
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np

from spinplan.base.engine import Array, compiled, in_batches, resident
from spinplan.declaration.model import Values
from spinplan.fitting.kernel.batching import Fitter
from spinplan.fitting.kernel.equations import Equations
from spinplan.fitting.voxels import Voxels
from spinplan.numerics.cholesky import dot, invert
from spinplan.numerics.trust_region import RIDGE


def inherited_variance(
    fitter: Fitter, voxels: Voxels, values: np.ndarray, roots: Mapping[str, np.ndarray]
) -> np.ndarray:
    """The variance (parameters, voxels) that uncertain values with joint covariance R Rᵀ add, to first order."""
    shared = resident((Equations.of(fitter.problem, fitter.folded), dict(roots)))

    def batch(part: tuple[np.ndarray, Values, np.ndarray]) -> np.ndarray:
        return np.asarray(_inherited(*shared, fitter.rows(part[0]), *part[1:]))

    return in_batches(batch, (voxels.data, dict(voxels.maps), values.T), 264).T


def _variance(equations: Equations, roots: Values, rows: Array, maps: Values, values: Array) -> Array:
    chunk, estimates = equations.chunk(rows, maps), list(values.T.astype(float))
    point = equations.point(estimates)
    signal, columns = equations.linearise(point, chunk)
    weight = equations.noise.information(signal)
    inverse = invert(equations.information(signal, columns), len(point), RIDGE)

    def for_each_voxel(name: str) -> Array:
        return chunk.known[name] if name in chunk.known else equations.known[name][..., None] * jnp.ones(len(rows))

    uncertain = {name: for_each_voxel(name) for name in roots}
    _, pull = jax.vjp(lambda known: equations.signal(point, replace(chunk, known={**chunk.known, **known})), uncertain)
    variances = []
    for row, value, logarithmic in zip(inverse, estimates, equations.logarithmic, strict=True):
        (slopes,) = pull(weight * dot(row, columns))
        parts = sum(jnp.atleast_2d(roots[name]).T @ jnp.atleast_2d(slopes[name]) for name in roots)
        variances.append(jnp.sum(parts**2, axis=0) * (value**2 if logarithmic else 1))
    return jnp.stack(variances, axis=1)


_inherited = compiled(_variance)
