"""Fisher information by automatic differentiation, and the Cramér-Rao bound that follows from it."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp

from spinplan.base.engine import Array
from spinplan.declaration.model import Model, Values
from spinplan.noise import Noise
from spinplan.numerics.cholesky import invert
from spinplan.numerics.trust_region import RIDGE

#: A parameter cannot be identified once the others inflate its variance by more than this.
MOST_INFLATION = 1e10
_UNROLLED = 6


def sensitivities(
    model: Model, free: Sequence[str], values: Values, settings: Values, noise: type[Noise], sigma: Array
) -> tuple[Array, Array]:
    """The Jacobian J (samples, unknowns) of one voxel, and weights w (samples): the information is Jᵀ diag(w) J."""
    filled = model.with_input(values, settings)

    def signal(*unknowns: Array) -> Array:
        return (model({**values, **dict(zip(free, unknowns, strict=True))}, settings) / sigma[:, None]).ravel()

    point = [filled[name] for name in free]
    columns, size = jax.jacfwd(signal, range(len(free)))(*point), signal(*point)
    return jnp.column_stack(columns), jnp.broadcast_to(noise.information(size), size.shape)


def covariance(information: Array, count: int) -> Array:
    """The bound on the first `count` unknowns, with the rest eliminated as nuisances.

    `information` is (unknowns, unknowns, ...) and the result (count, count, ...). A nuisance that the data says
    nothing about does no harm; a target like that gets a huge, finite variance.
    """
    size = len(information)
    if size <= _UNROLLED:
        return jnp.stack([jnp.stack(column[:count]) for column in invert(information, count, RIDGE)])
    matrix = jnp.moveaxis(information, (0, 1), (-2, -1))
    matrix = matrix + jnp.eye(size) * (matrix * RIDGE + 1e-100)
    # With the targets last, the corner of the Cholesky factor is that of their Schur complement.
    root = jnp.linalg.cholesky(matrix[..., ::-1, ::-1])[..., -count:, -count:]
    complement = (root @ root.mT)[..., ::-1, ::-1]
    return jnp.moveaxis(jnp.linalg.inv(complement) if count > 1 else 1 / complement, (-2, -1), (0, 1))


def is_identified(variance: Array, information: Array) -> Array:
    """Whether a variance is a real one, given the parameter's own information."""
    return (variance * information < MOST_INFLATION) & (variance < 1e90)
