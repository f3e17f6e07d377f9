"""Many tiny symmetric systems at once.

Each entry of a matrix is its own array over the batch, and the loops unroll when traced. The compiler then
sees only element-wise work, which is many times faster than batched calls to `jnp.linalg`.
"""

import operator
from collections.abc import Sequence
from functools import reduce
from typing import Any

import jax.numpy as jnp

from spinplan.base.engine import Array

Vector = Sequence[Array]
Matrix = Any  # indexed [i][j]; only entries with j <= i are read


def total(terms: Array, combine: Any = operator.add) -> Array:
    """Reduce the first axis. Short ones unroll, which fuses with the work that makes the terms."""
    while len(terms) > 16:
        half = len(terms) // 2
        pairs = combine(terms[:half], terms[half : 2 * half])
        if len(terms) % 2:
            return combine(total(pairs, combine), terms[-1])
        terms = pairs
    return reduce(combine, list(terms))


def dot(first: Vector, second: Vector) -> Array:
    """The inner product of each pair of vectors."""
    return reduce(operator.add, [a * b for a, b in zip(first, second, strict=True)])


def solve(matrix: Matrix, vector: Vector, damping: Array | float) -> list[Array]:
    """Solve (A + damping · diag A) x = b by an LDLᵀ factorisation. A zero row gives a zero in x."""
    size, x = len(vector), list(vector)
    lower: dict[tuple[int, int], Array] = {}
    inverse: list[Array] = []
    for i in range(size):
        scaled: list[Array] = []
        for j in range(i):
            scaled.append(matrix[i][j] - sum(scaled[k] * lower[j, k] for k in range(j)))
            lower[i, j] = scaled[j] * inverse[j]
        pivot = matrix[i][i] * (1 + damping) - sum(scaled[k] * lower[i, k] for k in range(i))
        inverse.append(1 / jnp.maximum(pivot, matrix[i][i] * damping + 1e-100))
        x[i] = x[i] - sum(lower[i, k] * x[k] for k in range(i))
    for i in reversed(range(size)):
        x[i] = x[i] * inverse[i] - sum(lower[k, i] * x[k] for k in range(i + 1, size))
    return x


def invert(matrix: Matrix, columns: int, damping: float) -> list[list[Array]]:
    """The first `columns` columns of the damped inverse."""
    size = len(matrix)
    units = [[jnp.full_like(matrix[0][0], i == j) for i in range(size)] for j in range(columns)]
    return [solve(matrix, unit, damping) for unit in units]
