"""Bounded least squares in compiled code, for one problem with tens of unknowns. `trust_region` is for tiny ones."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp

from spinplan.base.engine import Array
from spinplan.numerics.trust_region import RIDGE

Residuals = Callable[[Array], Array]

_FIRST_DAMPING = 1e-6
#: The damping is multiplied by these after a step that succeeds, and after one that fails.
_EASE, _STIFFEN = 0.1, 30
#: The search ends once a step changes the cost by under this share of it, or after so many steps.
_NO_GAIN, _MOST_STEPS = 1e-9, 60
#: So much cost, in units of the squared residuals, is rounding error. It lets exact data converge.
_ROUNDING = 1e-9
#: Keeps the row of an unknown that has no effect solvable.
_LEAST_CURVATURE = 1e-100


class _Search(NamedTuple):
    point: Array
    damping: Array
    steps: Array
    converged: Array


def least_squares(residuals: Residuals, start: Array, lower: Array, upper: Array) -> Array:
    """A local minimum (unknowns,) of the sum of squares within the bounds, by Levenberg-Marquardt steps.

    The result has no derivative; `differentiable` gives it one. This calls LAPACK, so compile callers as `exclusive`.
    """

    def advance(search: _Search) -> _Search:
        point = search.point
        jacobian, misses = jax.jacfwd(lambda at: (residuals(at),) * 2, has_aux=True)(point)
        descent, matrix = -misses @ jacobian, jacobian.T @ jacobian
        is_pinned = _is_blocked(point, descent, lower, upper)
        step = _step(matrix, descent, is_pinned, jnp.zeros_like(point), search.damping)
        # An unknown that would cross a bound stops on it, and the others make up for that.
        inside = jnp.clip(point + step, lower, upper)
        is_pinned |= inside != point + step
        trial = jnp.clip(point + _step(matrix, descent, is_pinned, inside - point, search.damping), lower, upper)
        cost = misses @ misses
        gain = cost - jnp.sum(residuals(trial) ** 2)
        better = gain > 0
        return _Search(
            jnp.where(better, trial, point),
            search.damping * jnp.where(better, _EASE, _STIFFEN),
            search.steps + 1,
            abs(gain) < _NO_GAIN * cost + _ROUNDING,
        )

    first = _Search(jnp.clip(start, lower, upper), jnp.array(_FIRST_DAMPING), jnp.array(0), jnp.array(False))
    return jax.lax.while_loop(lambda search: ~search.converged & (search.steps < _MOST_STEPS), advance, first).point


def differentiable(residuals: Residuals, minimum: Array, lower: Array, upper: Array) -> Array:
    """`minimum`, with its derivative in whatever `residuals` depends on, by the implicit function theorem."""

    def cost(point: Array) -> Array:
        return jnp.sum(residuals(point) ** 2) / 2

    descent = -jax.grad(cost)(minimum)
    curvature = jax.lax.stop_gradient(jax.hessian(cost)(minimum))
    is_pinned = _is_blocked(minimum, descent, lower, upper)
    step = _step(curvature, descent, is_pinned, jnp.zeros_like(minimum), 0.0)
    return minimum + step - jax.lax.stop_gradient(step)


def _is_blocked(point: Array, descent: Array, lower: Array, upper: Array) -> Array:
    return jnp.where(descent > 0, point >= upper, point <= lower)


def _step(matrix: Array, descent: Array, is_pinned: Array, pinned_step: Array, damping: Array | float) -> Array:
    """The damped Newton step, given that of the unknowns which are pinned."""
    damped = matrix + jnp.diag(abs(jnp.diag(matrix)) * (damping + RIDGE) + _LEAST_CURVATURE)
    pinned_step = jnp.where(is_pinned, pinned_step, 0)
    system = jnp.where(is_pinned | is_pinned[:, None], jnp.eye(len(descent)), damped)
    return jnp.asarray(jnp.linalg.solve(system, jnp.where(is_pinned, pinned_step, descent - damped @ pinned_step)))
