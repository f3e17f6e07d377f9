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
from spinplan.noise import in_phase, over_samples
from spinplan.numerics.cholesky import Vector, dot, solve, total
from spinplan.numerics.trust_region import RIDGE, Solution, minimise, unstarted

#: A mirrored start may win if, to first order, it adds less than this to the sum of squares.
_MAY_WIN = 2
#: Samples whose costs agree this closely are repeats, and change sign together.
_TIED = 1e-9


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
        if self.dictionary.grouped:
            solution = self._best_of_several(equations, chunk, effort)
        else:
            start, _ = self._start(equations, chunk, self.dictionary.page(0), 0)
            solution = _descend(equations, chunk, effort, start, jnp.ones(chunk.data.shape[-1], bool))
        at_edge = equations.limits.reached(solution.point)
        return solution._replace(point=self._with_positive_amplitude(equations, solution.point)), at_edge

    def _start(self, equations: Equations, chunk: Chunk, page: Page, tried: Array | int) -> tuple[Vector, Match]:
        voxels = chunk.data.shape[-1]
        kept = None if chunk.kept is None else chunk.kept.reshape(-1, voxels)
        match = self.dictionary.nearest(page, in_phase(chunk.data).reshape(-1, voxels), kept, tried)
        for place in self.dictionary.scaling:
            match.values[place] /= chunk.scale[0, 0] * equations.sigma[0]  # for a voxel's own sigma
        return equations.with_matched_rates(equations.point(match.values), chunk), match

    def _best_of_several(self, equations: Equations, chunk: Chunk, effort: Effort) -> Solution:
        dictionary = self.dictionary

        def attempt(index: Array, state: _Attempts) -> _Attempts:
            is_first = index == 0
            start, match = self._start(equations, chunk, dictionary.page(index * 2 // STARTS), state.tried)
            wanted = is_first | (effort.thorough | self._is_poor(equations, state.best)) & match.found
            group = match.group
            if dictionary.folded:  # The second and the last start mirror the best so far.
                start, wanted, group = jax.lax.cond(
                    (index == 1) | (index == STARTS - 1),
                    lambda: (*_mirrored(equations, chunk, state.best), 0 * group),
                    lambda: (start, wanted, group),
                )
            found = _descend(equations, chunk, effort, start, wanted)
            wins = is_first | (found.quadratic.cost < state.best.quadratic.cost)
            best = jax.tree.map(lambda new, old: jnp.where(wins, new, old), found, state.best)
            return _Attempts(best, state.tried | group)

        zeros = jnp.zeros(chunk.data.shape[-1])
        before = _Attempts(unstarted([zeros] * len(equations.free)), zeros.astype(jnp.int32))
        solution = jax.lax.fori_loop(0, effort.starts, attempt, before).best
        doubtful = self._is_poor(equations, solution) & (effort.starts < STARTS)
        if dictionary.folded:
            doubtful |= _mirrored(equations, chunk, solution)[1] & (effort.starts == 1)
        return solution._replace(converged=solution.converged & ~doubtful)

    def _is_poor(self, equations: Equations, solution: Solution) -> Array:
        misfits = solution.quadratic.misfit > self.poor_misfit
        return misfits | equations.limits.reached(solution.point) | ~solution.converged

    def _with_positive_amplitude(self, equations: Equations, point: Vector) -> Vector:
        """Data without a sign fits a signal and its negative alike."""
        scaling = self.dictionary.scaling
        has_sign = equations.noise.keeps_sign and not equations.folded
        if not scaling or has_sign or any(equations.logarithmic[place] for place in scaling):
            return point
        is_negative = point[scaling[0]] < 0
        return [jnp.where(is_negative, -x, x) if place in scaling else x for place, x in enumerate(point)]


def _descend(equations: Equations, chunk: Chunk, effort: Effort, start: Vector, wanted: Array) -> Solution:
    return minimise(lambda point: equations.expand(point, chunk), start, equations.limits, effort.patience, wanted)


def _mirrored(equations: Equations, chunk: Chunk, solution: Solution) -> tuple[Vector, Array]:
    """A start with the opposite sign for the magnitude sample where that costs least, and whether it may win.

    To first order, the change of sign adds 4 y (y (1 − leverage) − residual) to the sum of squares.
    """
    signal, columns = equations.linearise(solution.point, chunk)
    data = chunk.data[0]
    pulls = solve(solution.quadratic.matrix, columns, RIDGE)
    added = 4 * data * (signal - data * dot(pulls, columns))
    if chunk.kept is not None:
        added = jnp.where(chunk.kept > 0, added, jnp.inf)
    least = total(added.reshape(-1, added.shape[-1]), jnp.minimum)
    is_cheapest = added <= least + _TIED * abs(least)
    steps = [over_samples(jnp.where(is_cheapest, -2 * data * pull, 0)) for pull in pulls]
    return equations.limits.clip([x + step for x, step in zip(solution.point, steps, strict=True)]), least < _MAY_WIN
