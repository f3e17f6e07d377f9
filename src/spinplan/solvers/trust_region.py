"""A bounded Levenberg-Marquardt method for a batch of small problems, one on each element of the arrays."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from spinplan.engine import Array
from spinplan.solvers.cholesky import Matrix, Vector, dot, solve

#: Keeps a singular matrix solvable, and is far below what changes a well-posed result.
RIDGE = 1e-13


class Quadratic(NamedTuple):
    """A cost near a point: cost − 2 descent·step + stepᵀ matrix step. `misfit` sets the scale of a small gain."""

    cost: Array
    misfit: Array
    descent: Vector
    matrix: Matrix


class Solution(NamedTuple):
    """Where each problem ended, the cost there, and whether it had converged."""

    point: Vector
    quadratic: Quadratic
    converged: Array


class Patience(NamedTuple):
    """A batch stops after `iterations`, or once no more than the fraction `stragglers` is still moving."""

    iterations: int
    stragglers: float


class _State(NamedTuple):
    iteration: Array
    trial: Vector
    damping: Array
    promised: Array  # the gain of an undamped step
    expected: Array  # the gain of the step to `trial`
    best: Solution


def minimise(
    expand: Callable[[Vector], Quadratic], start: Vector, lower: Any, upper: Any, patience: Patience, wanted: Array
) -> Solution:
    """Minimise the `wanted` problems within bounds. A converged one is frozen, so its batch cannot affect it."""

    def advance(state: _State) -> _State:
        old, new = state.best, expand(state.trial)
        gain = old.quadratic.cost - new.cost
        better = (gain >= 0) & ~old.converged
        point, quadratic = jax.tree.map(lambda a, b: jnp.where(better, a, b), (state.trial, new), old[:2])
        # A gain far below the expected one means that the step overshot, even though it is kept.
        growth = jnp.where(better, jnp.where(gain < 0.25 * state.expected, 4.0, 0.1), 10.0)
        damping = jnp.where(growth > 1, jnp.maximum(state.damping, 1e-5), state.damping) * growth

        matrix, descent = _without_blocked(quadratic, point, lower, upper)
        promised = dot(solve(matrix, descent, RIDGE), descent)
        # The gain left after the coming step is about promised² / the last promise.
        settled = (promised <= 1e-3 * quadratic.misfit) & (promised**2 <= 1e-8 * quadratic.misfit * state.promised)
        stalled = (damping > 1e7) | (better & (gain <= 1e-10 * quadratic.misfit))
        converged = old.converged | settled | stalled

        step = solve(matrix, descent, jnp.where(settled, RIDGE, damping + RIDGE))
        trial = [jnp.clip(x + s, lo, hi) for x, s, lo, hi in zip(point, step, lower, upper, strict=True)]
        expected = dot([t - x for t, x in zip(trial, point, strict=True)], descent)
        last_step = settled & ~old.converged  # too small to need a check
        point = [jnp.where(last_step, t, x) for t, x in zip(trial, point, strict=True)]
        return _State(state.iteration + 1, trial, damping, promised, expected, Solution(point, quadratic, converged))

    def unfinished(state: _State) -> Array:
        moving = jnp.mean(~state.best.converged, dtype=jnp.float32)
        return (state.iteration < patience.iterations) & (moving > patience.stragglers)

    # The first pass through the loop evaluates the start, so that the model is compiled only once.
    zero = jnp.zeros_like(start[0])
    first = _State(jnp.array(0), list(start), zero + 1e-6, zero, zero, unstarted(start)._replace(converged=~wanted))
    return jax.lax.while_loop(unfinished, advance, first).best


def unstarted(point: Vector) -> Solution:
    """A solution that any other beats."""
    zero, size = jnp.zeros_like(point[0]), len(point)
    nothing = Quadratic(zero + jnp.inf, zero, [zero] * size, [[zero] * (i + 1) for i in range(size)])
    return Solution(list(point), nothing, zero > 0)


def _without_blocked(quadratic: Quadratic, point: Vector, lower: Vector, upper: Vector) -> tuple[Matrix, Vector]:
    """The system with the variables held still that lie on a bound and push against it."""
    descent, matrix = quadratic.descent, quadratic.matrix
    free = [jnp.where(d > 0, x < hi, x > lo) for d, x, lo, hi in zip(descent, point, lower, upper, strict=True)]
    return (
        [[*(jnp.where(free[i] & free[j], row[j], 0) for j in range(i)), row[i]] for i, row in enumerate(matrix)],
        [jnp.where(f, d, 0) for f, d in zip(free, descent, strict=True)],
    )
