"""A bounded Levenberg-Marquardt method for a batch of small problems, one on each element of the arrays.

Every problem takes the same sequence of operations, so each choice is a `jnp.where` and not an `if`. A "gain" is a
fall in cost. Gains are compared with the misfit, so that no tolerance depends on the scale of the data.
"""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from spinplan.base.engine import Array
from spinplan.numerics.cholesky import Matrix, Vector, dot, solve

#: Keeps a singular matrix solvable, and is far below what changes a well-posed result.
RIDGE = 1e-13

#: Starts are good, so the first step is nearly that of Gauss-Newton.
_FIRST_DAMPING = 1e-6
#: The damping is multiplied by these after a step that succeeds, and after one that fails.
_EASE, _STIFFEN = 0.2, 10
#: Less damping than this would hardly change a step that has just failed.
_DAMPING_AFTER_FAILURE = 3e-4
#: Steps under more damping than this are too short to matter.
_MOST_DAMPING = 1e7

# Gains, as shares of the misfit. Moving one standard error changes the cost by about misfit / measurements.
#: Below this, the quadratic is trusted for a last step that is not checked.
_SMALL_GAIN = 1e-3
#: What may be left after that step: about a thousandth of a standard error, with 100 measurements.
_NEGLIGIBLE_GAIN = 1e-8
#: A step that gains no more than this ends the search, whatever the quadratic promises.
_NO_GAIN = 1e-10

#: Convergence is slow where the promised gain stays above this share of the one before.
_SLOW_RATE = 0.05
#: A step tells of the curvature only if damping and bounds left it this share of its length.
_FULL_STEP = 0.5
#: One step is weak evidence, so it stretches the next by a factor from 0.3 to 1 / 0.2 at most.
_LEAST_STRETCH, _LEAST_CURVATURE = 0.3, 0.2

#: One value for each variable.
PerVariable = Sequence[Array | float] | Array | np.ndarray


class Quadratic(NamedTuple):
    """A cost near a point: cost − 2 descent·step + stepᵀ matrix step. Each entry is an array over the batch.

    For least squares with residuals r and Jacobian J, `descent` is Jᵀr and `matrix` is JᵀJ. `misfit` is the size that
    a gain is small against, such as the sum of squares.
    """

    cost: Array
    misfit: Array
    descent: Vector
    matrix: Matrix


class Solution(NamedTuple):
    """Where each problem ended, the cost about the last point that was evaluated, and whether it had converged."""

    point: Vector
    quadratic: Quadratic
    converged: Array


class Limits(NamedTuple):
    """For each variable, its bounds and the most that one step may change it by. Any of them may be infinite."""

    lower: PerVariable
    upper: PerVariable
    stride: PerVariable

    def clip(self, point: Vector) -> list[Array]:
        """The nearest point within the bounds."""
        return [jnp.clip(x, low, high) for x, low, high in zip(point, self.lower, self.upper, strict=True)]

    def reached(self, point: Vector) -> Array:
        """Whether any variable lies on or beyond a bound, for each problem."""
        limits = zip(point, self.lower, self.upper, strict=True)
        return reduce(jnp.logical_or, [(x <= low) | (x >= high) for x, low, high in limits])


class Patience(NamedTuple):
    """A batch stops after `iterations`, or once no more than the fraction `stragglers` is still moving."""

    iterations: int
    stragglers: float


class _State(NamedTuple):
    iteration: Array
    trial: Vector  # the point to evaluate next
    damping: Array
    stretch: Array  # the length of the step to `trial`, over that of the damped one
    promised: Array  # the gain of an undamped step
    expected: Array  # the gain of the step to `trial`
    best: Solution


def minimise(
    expand: Callable[[Vector], Quadratic], start: Vector, limits: Limits, patience: Patience, wanted: Array
) -> Solution:
    """Find a local minimum of each problem within bounds. A converged one is frozen, so its batch cannot affect it.

    Args:
        expand: Gives the cost and its quadratic model at a point. JAX must be able to trace it.
        start: An array over the batch for each variable, within the bounds.
        limits: The bounds and the longest steps.
        patience: When to give up on the problems that are still moving.
        wanted: Which problems to solve. The others stay at their start, and count as converged.
    """

    def advance(state: _State) -> _State:
        return _advanced(state, expand(state.trial), limits)

    def unfinished(state: _State) -> Array:
        moving = jnp.mean(~state.best.converged, dtype=jnp.float32)
        return (state.iteration < patience.iterations) & (moving > patience.stragglers)

    # The first pass through the loop evaluates the start, so that the model is compiled only once.
    zero = jnp.zeros_like(start[0])
    first = _State(
        iteration=jnp.array(0),
        trial=list(start),
        damping=zero + _FIRST_DAMPING,
        stretch=zero,
        promised=zero,
        expected=zero,
        best=unstarted(start)._replace(converged=~wanted),
    )
    return jax.lax.while_loop(unfinished, advance, first).best


def unstarted(point: Vector) -> Solution:
    """A solution at `point` that any other beats: its cost is infinite, and it has not converged."""
    zero = jnp.zeros_like(point[0])
    size = len(point)
    triangle = [[zero] * (row + 1) for row in range(size)]
    nothing = Quadratic(cost=zero + jnp.inf, misfit=zero, descent=[zero] * size, matrix=triangle)
    return Solution(list(point), nothing, converged=zero > 0)


def _advanced(state: _State, at_trial: Quadratic, limits: Limits) -> _State:
    """One iteration: keep the trial if it is no worse, test for convergence, and choose the next trial."""
    old = state.best
    gain = old.quadratic.cost - at_trial.cost
    better = (gain >= 0) & ~old.converged
    point, quadratic = jax.tree.map(
        lambda tried, kept: jnp.where(better, tried, kept), (state.trial, at_trial), (old.point, old.quadratic)
    )
    eased = state.damping * _EASE
    stiffened = jnp.maximum(state.damping * _STIFFEN, _DAMPING_AFTER_FAILURE)
    damping = jnp.where(better, eased, stiffened)

    matrix, descent = _without_blocked(quadratic, point, limits)
    promised = dot(solve(matrix, descent, RIDGE), descent)
    near = promised <= _SMALL_GAIN * quadratic.misfit
    # The gain left after the coming step is about promised² / the last promise.
    settled = near & (promised**2 <= _NEGLIGIBLE_GAIN * quadratic.misfit * state.promised)
    stalled = (damping > _MOST_DAMPING) | (better & (gain <= _NO_GAIN * quadratic.misfit))
    converged = old.converged | settled | stalled

    # With large residuals the matrix misjudges the curvature, and steps creep or zigzag.
    # The last gain says by how much: the minimum along that step lay at `measured` times the damped one.
    slow = (
        better
        & ~settled
        & (promised > _SLOW_RATE * state.promised)
        & (state.expected > _FULL_STEP * state.stretch * state.promised)
    )
    measured = state.stretch / jnp.maximum(2 - gain / state.expected, _LEAST_CURVATURE * state.stretch)

    step = solve(matrix, descent, jnp.where(settled, RIDGE, damping + RIDGE))
    strides = [abs(change) / stride for change, stride in zip(step, limits.stride, strict=True)]
    longest = reduce(jnp.maximum, strides)
    stretch = jnp.where(slow, jnp.maximum(measured, _LEAST_STRETCH), 1)
    stretch = jnp.minimum(stretch, 1 / longest)
    trial = limits.clip([x + stretch * change for x, change in zip(point, step, strict=True)])
    expected = dot([new - x for new, x in zip(trial, point, strict=True)], descent)

    last_step = settled & ~old.converged  # too small to need a check
    point = [jnp.where(last_step, new, x) for new, x in zip(trial, point, strict=True)]
    best = Solution(point, quadratic, converged)
    return _State(state.iteration + 1, trial, damping, stretch, promised, expected, best)


def _without_blocked(quadratic: Quadratic, point: Vector, limits: Limits) -> tuple[Matrix, Vector]:
    """The matrix and the descent, with the variables held still that lie on a bound and push against it."""
    pushes = zip(quadratic.descent, point, limits.lower, limits.upper, strict=True)
    free = [jnp.where(push > 0, x < high, x > low) for push, x, low, high in pushes]
    matrix = []
    for i in range(len(point)):
        row = quadratic.matrix[i]
        couplings = [jnp.where(free[i] & free[j], row[j], 0) for j in range(i)]
        matrix.append([*couplings, row[i]])
    descent = [jnp.where(is_free, push, 0) for is_free, push in zip(free, quadratic.descent, strict=True)]
    return matrix, descent
