"""Fisher information by automatic differentiation, and the Cramér-Rao bound that follows from it."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jax.flatten_util import ravel_pytree

from spinplan.base.engine import Array
from spinplan.declaration.model import Model
from spinplan.declaration.quantities import Values
from spinplan.noise import Noise
from spinplan.numerics.cholesky import invert
from spinplan.numerics.trust_region import RIDGE

#: A parameter cannot be identified once the others inflate its variance by more than this.
MOST_INFLATION = 1e10
#: Stands for the information of a parameter that has none, so that its variance is huge but finite.
NO_INFORMATION = 1e-100
#: A variance above this comes from that stand-in, and not from the data.
_LARGEST_VARIANCE = 1e90
#: Up to this many unknowns, unrolled arithmetic is faster than LAPACK.
_MOST_UNROLLED = 6


def sensitivities(
    model: Model,
    free: Sequence[str],
    values: Values,
    settings: Values,
    noise: Noise,
    sigma: Array,
    directions: Array | None = None,
) -> tuple[Array, Array]:
    """The Jacobian J (samples, unknowns) of one voxel, and weights w (samples): the information is Jᵀ diag(w) J.

    With `directions` (unknowns, columns), J has only the slopes along those.
    """
    filled = model.with_input(values, settings)

    def signal(unknowns: Sequence[Array]) -> Array:
        return (model({**values, **dict(zip(free, unknowns, strict=True))}, settings) / sigma[:, None]).ravel()

    point = [filled[name] for name in free]
    flat, unflattened = ravel_pytree(point)

    def along(direction: Array) -> tuple[Array, Array]:
        return jax.jvp(signal, [point], [unflattened(direction)])

    size, jacobian = jax.vmap(along, 1, (None, 1))(jnp.eye(len(flat)) if directions is None else directions)
    return jacobian, jnp.broadcast_to(noise.information(size), size.shape)


def value_and_slopes(model: Model, name: str, free: Sequence[str], values: Values) -> tuple[Array, list[Array]]:
    """A parameter or derived quantity, and its derivative in each `free` parameter. All have one entry a voxel."""

    def quantity(unknown: list[Array], values: Values) -> Array:
        return jnp.asarray(model.derive(name, {**values, **dict(zip(free, unknown, strict=True))}), float)

    return jax.vmap(jax.value_and_grad(quantity))([values[each] for each in free], values)


def covariance(information: Array, count: int) -> Array:
    """The bound on the first `count` unknowns, with the rest eliminated as nuisances.

    `information` is (unknowns, unknowns, ...) and the result (count, count, ...). A nuisance that the data says
    nothing about does no harm; a target like that gets a huge, finite variance. This may call LAPACK, so compile
    its callers as `exclusive`.
    """
    size = len(information)
    if size <= _MOST_UNROLLED:
        return jnp.stack([jnp.stack(column[:count]) for column in invert(information, count, RIDGE)])
    matrix = _with_ridge(information)
    # With the targets last, the corner of the Cholesky factor is that of their Schur complement.
    root = jnp.linalg.cholesky(matrix[..., ::-1, ::-1])[..., -count:, -count:]
    complement = (root @ root.mT)[..., ::-1, ::-1]
    inverse = jnp.linalg.inv(complement) if count > 1 else 1 / complement
    return jnp.moveaxis(inverse, (-2, -1), (0, 1))


def least_favourable(information: Array, count: int) -> Array:
    """For each of the first `count` unknowns, the direction in which the rest hide a unit step of it best.

    `information` is (unknowns, unknowns, ...) and the result (..., unknowns, count). The information along these
    directions is the Schur complement, and is stationary in them. This calls LAPACK.
    """
    matrix = _with_ridge(information)
    root = jnp.linalg.cholesky(matrix[..., count:, count:])
    hiding = -jax.scipy.linalg.cho_solve((root, True), matrix[..., count:, :count])
    steps = jnp.broadcast_to(jnp.eye(count), (*hiding.shape[:-2], count, count))
    return jnp.concatenate([steps, hiding], axis=-2)


def ridge(information: Array) -> Array:
    """What is added to the diagonal, (..., unknowns), so that the information can always be factorised."""
    return jnp.diagonal(information) * RIDGE + NO_INFORMATION


def _with_ridge(information: Array) -> Array:
    """The information with its `ridge`, as matrices (..., unknowns, unknowns)."""
    matrix = jnp.moveaxis(information, (0, 1), (-2, -1))
    return matrix + jnp.eye(len(information)) * ridge(information)[..., None]


def own_information(slopes: Sequence[Array], diagonal: Sequence[Array]) -> Array:
    """The information about a quantity with these `slopes`, were the unknowns not correlated with one another."""
    variance = sum(slope**2 / (own + NO_INFORMATION) for slope, own in zip(slopes, diagonal, strict=True))
    return 1 / (jnp.asarray(variance) + NO_INFORMATION)


def is_identified(variance: Array, information: Array) -> Array:
    """Whether a variance is a real one, given the quantity's own information."""
    return (variance * information < MOST_INFLATION) & (variance < _LARGEST_VARIANCE)
