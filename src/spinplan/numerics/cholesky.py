"""Many tiny symmetric systems at once.

Each entry of a matrix is its own array over the batch, and the loops unroll when traced. The compiler then
sees only element-wise work, which is many times faster than batched calls to `jnp.linalg`.
"""

import operator
from collections.abc import Callable, Sequence
from functools import reduce

from spinplan.base.engine import Array, jnp

#: One array over the batch for each entry.
Vector = Sequence[Array]
#: A symmetric matrix, indexed [i][j]. Only entries with j ≤ i are read, so the rows may stop at the diagonal.
Matrix = Sequence[Sequence[Array]] | Array

#: Longer sums are halved first, since the time to compile grows with the number of terms that are written out.
_LONGEST_UNROLLED = 16
#: Keeps the inverse of a zero pivot finite, so that a zero row gives 0 and not NaN.
_LEAST_PIVOT = 1e-100


def total(terms: Array, combine: Callable[[Array, Array], Array] = operator.add) -> Array:
    """The sum of `terms` over the first axis, or their reduction by another associative `combine`.

    Unlike `jnp.sum`, this is element-wise work, which the compiler fuses with the work that makes the terms.
    """
    while len(terms) > _LONGEST_UNROLLED:
        half = len(terms) // 2
        pairs = combine(terms[:half], terms[half : 2 * half])
        if len(terms) % 2 == 1:
            return combine(total(pairs, combine), terms[-1])
        terms = pairs
    return reduce(combine, list(terms))


def dot(first: Vector, second: Vector) -> Array:
    """The inner product of two equally long vectors, for each member of the batch."""
    return reduce(operator.add, [a * b for a, b in zip(first, second, strict=True)])


def solve(matrix: Matrix, vector: Vector, damping: Array | float) -> list[Array]:
    """Solve (A + damping · diag A) x = b for each member of the batch, by an LDLᵀ factorisation.

    Args:
        matrix: A, which must be positive semidefinite. A zero row gives a zero in x.
        vector: b.
        damping: One number, or one for each member. Being relative to the diagonal, it does not depend on units.
    """
    size = len(vector)
    x = list(vector)
    lower: dict[tuple[int, int], Array] = {}  # L, below its diagonal of ones
    inverse_pivots: list[Array] = []  # the diagonal of D⁻¹
    for i in range(size):
        scaled: list[Array] = []  # row i of L D
        for j in range(i):
            scaled.append(matrix[i][j] - sum(scaled[k] * lower[j, k] for k in range(j)))
            lower[i, j] = scaled[j] * inverse_pivots[j]
        pivot = matrix[i][i] * (1 + damping) - sum(scaled[k] * lower[i, k] for k in range(i))
        # The damping alone gives a pivot this large, so only rounding can take one below it.
        least = matrix[i][i] * damping + _LEAST_PIVOT
        inverse_pivots.append(1 / jnp.maximum(pivot, least))
        x[i] = x[i] - sum(lower[i, k] * x[k] for k in range(i))  # forward substitution
    for i in reversed(range(size)):
        x[i] = x[i] * inverse_pivots[i] - sum(lower[k, i] * x[k] for k in range(i + 1, size))  # back substitution
    return x


def invert(matrix: Matrix, columns: int, damping: float) -> list[list[Array]]:
    """The first `columns` columns of (A + damping · diag A)⁻¹, indexed [column][row]. See `solve`."""

    def unit_vector(column: int) -> Vector:
        return [jnp.full_like(matrix[0][0], row == column) for row in range(len(matrix))]

    units = [unit_vector(column) for column in range(columns)]
    return [solve(matrix, unit, damping) for unit in units]
