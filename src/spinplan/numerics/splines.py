"""Cubic B-splines through values on an even grid of any number of axes."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from spinplan.base.engine import stored
from spinplan.numerics.cholesky import Vector, dot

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


def _value_and_slopes(rows: jax.Array, cells: jax.Array, shares: jax.Array) -> list[jax.Array]:
    """The spline, and then its slope along each axis."""
    near, weights, slopes = [jnp.int32(0)], [], []
    for count, share in zip(cells.astype(jnp.int32), shares, strict=True):
        cell = stored(jnp.clip(jnp.floor(share * count).astype(jnp.int32), 0, count - 1))
        weight, slope = stored(jax.jvp(_weights, [share * count - cell], [count.astype(float)]))
        near = [row * (count + 3) + cell + step for row in near for step in range(len(weight))]
        weights.append(weight)
        slopes.append(slope)
    coefficients = [rows.at[row].get(mode="promise_in_bounds", wrap_negative_indices=False) for row in near]
    with_a_slope = [[*weights[:axis], slope, *weights[axis + 1 :]] for axis, slope in enumerate(slopes)]
    return stored([_blended(coefficients, each) for each in (weights, *with_a_slope)])


def _blended(coefficients: Vector, weights: Sequence[Vector]) -> jax.Array:
    """The weighted sum of the coefficients around a point, which are listed with the last axis running fastest."""
    for along in reversed(weights):
        firsts = range(0, len(coefficients), len(along))
        coefficients = [dot(along, coefficients[first : first + len(along)]) for first in firsts]
    return coefficients[0]


def _weights(t: Any) -> list[Any]:
    """Those of the four coefficients around a point that lies at the share `t` of its cell."""
    s = 1 - t
    return [s * s * s / 6, 2 / 3 - t * t * (1 - t / 2), 2 / 3 - s * s * (1 - s / 2), t * t * t / 6]


def _applied(matrix: np.ndarray, values: np.ndarray, axis: int) -> np.ndarray:
    return np.moveaxis(np.tensordot(matrix, values, (1, axis)), 0, axis)
