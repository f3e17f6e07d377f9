"""Cubic B-splines through values on an even grid of any number of axes."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

#: The third derivative has no jump at the second knot from either end, which keeps the full accuracy there.
_NOT_A_KNOT = (1, -4, 6, -4, 1)


def coefficients_along(values: np.ndarray, axis: int) -> np.ndarray:
    """The coefficients of the spline through `values` along one axis, which grows by two."""
    nodes = values.shape[axis]
    system = np.zeros((nodes + 2, nodes + 2))
    for node in range(nodes):
        system[node + 1, node : node + 3] = _weights(0.0)[:3]
    system[0, :5] = system[-1, -5:] = _NOT_A_KNOT
    return _applied(np.linalg.inv(system)[:, 1:-1], values, axis)


def halfway_along(values: np.ndarray, axis: int) -> np.ndarray:
    """The spline through `values` along one axis, at the middle of each cell."""
    cells = values.shape[axis] - 1
    blend = np.zeros((cells, cells + 3))
    for cell in range(cells):
        blend[cell, cell : cell + 4] = _weights(0.5)
    return _applied(blend, coefficients_along(values, axis), axis)


@jax.custom_jvp
def interpolate(rows: jax.Array, cells: jax.Array, shares: jax.Array) -> jax.Array:
    """A spline at one point. It has a derivative along `shares` alone.

    Args:
        rows: The coefficients, with the grid's axes flattened into the first. Any further rows are not read.
        cells: The number of cells along each axis, as integers.
        shares: The point's place along each axis, from 0 to 1.
    """
    return _value_and_slopes(rows, cells, shares)[0]


@interpolate.defjvp
def _interpolate_with_tangent(arguments: Sequence[jax.Array], tangents: Sequence[jax.Array]) -> tuple[Any, Any]:
    value, *slopes = _value_and_slopes(*arguments)
    return value, sum(slope * step for slope, step in zip(slopes, tangents[2], strict=True))


def _value_and_slopes(rows: jax.Array, cells: jax.Array, shares: jax.Array) -> jax.Array:
    """(1 + axes, columns), as one matrix product. XLA stores that, but would repeat a plain sum for each use of it."""
    near = jnp.zeros(1, int)
    blends = [jnp.ones(1)]
    for count, share in zip(cells, shares, strict=True):
        cell = jnp.clip(jnp.floor(share * count).astype(int), 0, count - 1)
        weights, slopes = map(jnp.stack, jax.jvp(_weights, [share * count - cell], [count.astype(float)]))
        near = jnp.ravel(near[:, None] * (count + 3) + cell + jnp.arange(4))
        blends = [*(jnp.kron(blend, weights) for blend in blends), jnp.kron(blends[0], slopes)]
    return jnp.stack(blends) @ rows.at[near].get(mode="promise_in_bounds", wrap_negative_indices=False)


def _weights(t: Any) -> list[Any]:
    """Those of the four coefficients around a point that lies at the share `t` of its cell."""
    s = 1 - t
    return [s * s * s / 6, 2 / 3 - t * t * (1 - t / 2), 2 / 3 - s * s * (1 - s / 2), t * t * t / 6]


def _applied(matrix: np.ndarray, values: np.ndarray, axis: int) -> np.ndarray:
    return np.moveaxis(np.tensordot(matrix, values, (1, axis)), 0, axis)
