"""Cubic B-splines through values on an even grid of any number of axes."""

import math
from collections.abc import Sequence
from itertools import product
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


def interpolate(rows: jax.Array, cells: jax.Array, shares: Sequence[jax.Array]) -> jax.Array:
    """A spline at one point.

    Args:
        rows: The coefficients, with the grid's axes flattened into the first. Any further rows are not read.
        cells: The number of cells along each axis, as integers.
        shares: The point's place along each axis, from 0 to 1.
    """
    first = jnp.zeros((), int)
    strides: list[Any] = []
    weights = []
    for axis, share in enumerate(shares):
        position = share * cells[axis]
        cell = jnp.clip(jnp.floor(position).astype(int), 0, cells[axis] - 1)
        weights.append(_weights(position - cell))
        length = cells[axis] + 3
        first = first * length + cell
        strides = [*(stride * length for stride in strides), 1]

    total = jnp.zeros(rows.shape[1:])
    for steps in product(range(4), repeat=len(shares)):
        row = first + sum(step * stride for step, stride in zip(steps, strides, strict=True))
        weight = math.prod(along[step] for step, along in zip(steps, weights, strict=True))
        total += weight * rows.at[row].get(mode="promise_in_bounds", wrap_negative_indices=False)
    return total


def _weights(t: Any) -> list[Any]:
    """Those of the four coefficients around a point that lies at the share `t` of its cell."""
    s = 1 - t
    return [s * s * s / 6, 2 / 3 - t * t * (1 - t / 2), 2 / 3 - s * s * (1 - s / 2), t * t * t / 6]


def _applied(matrix: np.ndarray, values: np.ndarray, axis: int) -> np.ndarray:
    return np.moveaxis(np.tensordot(matrix, values, (1, axis)), 0, axis)
