"""Maximum likelihood, from dictionary starts."""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp

from spinplan.base.engine import Array
from spinplan.core.status import Status
from spinplan.fitting.kernel.block import STARTS, Effort
from spinplan.fitting.kernel.dictionary import Dictionary, Match, Page
from spinplan.fitting.kernel.equations import Chunk, Equations
from spinplan.noise import Gaussian, in_phase, over_samples
from spinplan.numerics.cholesky import Vector, dot, solve, total
from spinplan.numerics.trust_region import RIDGE, Solution, minimise, unstarted


class _Attempts(NamedTuple):
    best: Solution
    tried: Array  # one bit for each group that has given a start


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class MaximumLikelihood:
    """Descends from the nearest entry, and from other starts where that leaves a doubt.

    A fit is poor if it does not converge, or ends at a bound or with a sum of squares above `poor_misfit`.
    """

    dictionary: Dictionary
    poor_misfit: float
    edge: ClassVar[Status] = Status.AT_BOUND

    @property
    def restarts(self) -> bool:
        return self.dictionary.grouped

    def solve(self, equations: Equations, chunk: Chunk, effort: Effort) -> tuple[Solution, Array]:
        dictionary, data = self.dictionary, in_phase(chunk.data)
        energy, data = over_samples(data**2), data.reshape(-1, data.shape[-1])

        def nearest(page: Page, tried: Array | int) -> tuple[Vector, Match]:
            seen = page.groups[:, None] & tried
            match = dictionary.best(page, jnp.where(seen, 0, dictionary.scores(page, data)))
            if dictionary.amplitude is not None:
                match.values[dictionary.amplitude] /= chunk.scale[0, 0] * equations.sigma[0]  # a voxel's own sigma
            return equations.point(match.values), match

        def descend(start: Vector, wanted: Array) -> Solution:
            return minimise(
                lambda point: equations.expand(point, chunk), start, equations.limits, effort.patience, wanted
            )

        def attempt(index: Array, state: _Attempts) -> _Attempts:
            first = index == 0
            start, match = nearest(dictionary.page(index * 2 // STARTS), state.tried)
            wanted, group = first | (effort.thorough | poor(state.best)) & match.found, match.group
            if dictionary.folded:
                start, wanted, group = jax.lax.cond(
                    (index == 1) | (index == STARTS - 1),
                    lambda: (*_mirrored(equations, chunk, state.best), 0 * group),
                    lambda: (start, wanted, group),
                )
            found = descend(start, wanted)
            wins = first | (found.quadratic.cost < state.best.quadratic.cost)
            best = jax.tree.map(lambda new, old: jnp.where(wins, new, old), found, state.best)
            return _Attempts(best, state.tried | group)

        def poor(solution: Solution) -> Array:
            return (
                (solution.quadratic.misfit > self.poor_misfit)
                | equations.limits.reached(solution.point)
                | ~solution.converged
            )

        if dictionary.grouped:
            before = _Attempts(unstarted([energy] * len(equations.free)), jnp.zeros(len(energy), jnp.int32))
            solution = jax.lax.fori_loop(0, effort.starts, attempt, before).best
            doubtful = poor(solution) & (effort.starts < STARTS)
            if dictionary.folded:
                doubtful |= _mirrored(equations, chunk, solution)[1] & (effort.starts < 2)
            solution = solution._replace(converged=solution.converged & ~doubtful)
        else:
            solution = descend(nearest(dictionary.page(0), 0)[0], jnp.ones(len(energy), bool))

        point, amplitude = list(solution.point), dictionary.amplitude
        signless = equations.noise is not Gaussian or equations.folded  # such data cannot tell the amplitude's sign
        if amplitude is not None and signless and not equations.logarithmic[amplitude]:
            point[amplitude] = abs(point[amplitude])
        return solution._replace(point=point), equations.limits.reached(solution.point)


def _mirrored(equations: Equations, chunk: Chunk, solution: Solution) -> tuple[Vector, Array]:
    """A start with the opposite sign for the magnitude sample where that costs least, and whether it may win.

    To first order, the change of sign adds 4 y (y (1 − leverage) − residual) to the sum of squares.
    """
    signal, columns = equations.linearise(solution.point, chunk)
    data, pulls = chunk.data[0], solve(solution.quadratic.matrix, columns, RIDGE)
    leverage = dot(pulls, columns)
    added = 4 * data * (signal - data * leverage)
    least = total(added.reshape(-1, added.shape[-1]), jnp.minimum)
    steps = [over_samples(jnp.where(added <= least + 1e-9 * abs(least), -2 * data * pull, 0)) for pull in pulls]
    return equations.limits.clip([x + step for x, step in zip(solution.point, steps, strict=True)]), least < 2
