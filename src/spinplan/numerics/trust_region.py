"""A bounded Levenberg-Marquardt method for a batch of small problems, one on each element of the arrays."""

from collections.abc import Callable
from functools import reduce
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from spinplan.base.engine import Array
from spinplan.numerics.cholesky import Matrix, Vector, dot, solve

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


class Limits(NamedTuple):
    """For each variable, its bounds and the most that one step may change it by."""

    lower: Any
    upper: Any
    stride: Any

    def clip(self, point: Vector) -> list[Array]:
        """The nearest point within the bounds."""
        return [jnp.clip(x, low, high) for x, low, high in zip(point, self.lower, self.upper, strict=True)]

    def reached(self, point: Vector) -> Array:
        """Whether a point lies on or beyond a bound."""
        limits = zip(point, self.lower, self.upper, strict=True)
        return reduce(jnp.logical_or, [(x <= low) | (x >= high) for x, low, high in limits])


class Patience(NamedTuple):
    """A batch stops after `iterations`, or once no more than the fraction `stragglers` is still moving."""

    iterations: int
    stragglers: float


class _State(NamedTuple):
    iteration: Array
    trial: Vector
    damping: Array
    stretch: Array  # the length of the step to `trial`, over that of the damped one
    promised: Array  # the gain of an undamped step
    expected: Array  # the gain of the step to `trial`
    best: Solution


def minimise(
    expand: Callable[[Vector], Quadratic], start: Vector, limits: Limits, patience: Patience, wanted: Array
) -> Solution:
    """Minimise the `wanted` problems within bounds. A converged one is frozen, so its batch cannot affect it."""

    def advance(state: _State) -> _State:
        old, new = state.best, expand(state.trial)
        gain = old.quadratic.cost - new.cost
        better = (gain >= 0) & ~old.converged
        point, quadratic = jax.tree.map(lambda a, b: jnp.where(better, a, b), (state.trial, new), old[:2])
        damping = jnp.where(better, state.damping * 0.2, jnp.maximum(state.damping * 10, 3e-4))

        matrix, descent = _without_blocked(quadratic, point, limits)
        promised = dot(solve(matrix, descent, RIDGE), descent)
        # The gain left after the coming step is about promised² / the last promise.
        settled = (promised <= 1e-3 * quadratic.misfit) & (promised**2 <= 1e-8 * quadratic.misfit * state.promised)
        stalled = (damping > 1e7) | (better & (gain <= 1e-10 * quadratic.misfit))
        converged = old.converged | settled | stalled

        # With large residuals the matrix misjudges the curvature, and steps creep or zigzag.
        # The last gain says by how much.
        slow = (
            better
            & ~settled
            & (promised > 0.05 * state.promised)
            & (state.expected > 0.5 * state.stretch * state.promised)
        )
        measured = state.stretch / jnp.maximum(2 - gain / state.expected, 0.2 * state.stretch)
        step = solve(matrix, descent, jnp.where(settled, RIDGE, damping + RIDGE))
        longest = reduce(jnp.maximum, [abs(s) / stride for s, stride in zip(step, limits.stride, strict=True)])
        stretch = jnp.minimum(jnp.where(slow, jnp.maximum(measured, 0.3), 1), 1 / longest)
        trial = limits.clip([x + stretch * s for x, s in zip(point, step, strict=True)])
        expected = dot([t - x for t, x in zip(trial, point, strict=True)], descent)
        last_step = settled & ~old.converged  # too small to need a check
        point = [jnp.where(last_step, t, x) for t, x in zip(trial, point, strict=True)]
        return _State(
            state.iteration + 1, trial, damping, stretch, promised, expected, Solution(point, quadratic, converged)
        )

    def unfinished(state: _State) -> Array:
        moving = jnp.mean(~state.best.converged, dtype=jnp.float32)
        return (state.iteration < patience.iterations) & (moving > patience.stragglers)

    # The first pass through the loop evaluates the start, so that the model is compiled only once.
    zero = jnp.zeros_like(start[0])
    first = _State(
        jnp.array(0), list(start), zero + 1e-6, zero, zero, zero, unstarted(start)._replace(converged=~wanted)
    )
    return jax.lax.while_loop(unfinished, advance, first).best


def unstarted(point: Vector) -> Solution:
    """A solution that any other beats."""
    zero, size = jnp.zeros_like(point[0]), len(point)
    nothing = Quadratic(zero + jnp.inf, zero, [zero] * size, [[zero] * (i + 1) for i in range(size)])
    return Solution(list(point), nothing, zero > 0)


def _without_blocked(quadratic: Quadratic, point: Vector, limits: Limits) -> tuple[Matrix, Vector]:
    """The system with the variables held still that lie on a bound and push against it."""
    descent, matrix = quadratic.descent, quadratic.matrix
    pushes = zip(descent, point, limits.lower, limits.upper, strict=True)
    free = [jnp.where(d > 0, x < high, x > low) for d, x, low, high in pushes]
    return (
        [[*(jnp.where(free[i] & free[j], row[j], 0) for j in range(i)), row[i]] for i, row in enumerate(matrix)],
        [jnp.where(f, d, 0) for f, d in zip(free, descent, strict=True)],
    )
