"""Maximum likelihood, from dictionary starts."""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from spinplan.base.engine import Array, stored
from spinplan.core.status import Status
from spinplan.fitting.kernel.block import EQUALLY_GOOD, FAR_APART, STARTS, Effort, Outcome
from spinplan.fitting.kernel.dictionary import Dictionary, Match, Page
from spinplan.fitting.kernel.equations import Chunk, Equations
from spinplan.noise import in_phase, over_samples
from spinplan.numerics.cholesky import Vector, dot, solve, total
from spinplan.numerics.trust_region import RIDGE, Solution, minimise, unstarted

#: Samples whose costs agree this closely are repeats, and change sign together.
_TIED = 1e-9
#: With as many unknowns as samples, any change of sign is free to first order. This lets the weakest sample win.
_PREFER_WEAK = 1e-3


class _Attempts(NamedTuple):
    best: Solution
    tried: Array  # one bit for each group that has given a start
    rival: Vector  # the best of the other minima
    rival_cost: Array


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class MaximumLikelihood:
    """Descends from the nearest entry, and from other starts where that leaves a doubt.

    A fit is poor if it does not converge, or ends at a bound or with a sum of squares above `poor_misfit`.
    `losing` says of each lower and upper bound, (parameters, 2), whether a voxel that ends on it is lost.
    """

    dictionary: Dictionary
    poor_misfit: float
    losing: np.ndarray
    edge: ClassVar[Status] = Status.AT_BOUND

    @property
    def restarts(self) -> bool:
        return self.dictionary.grouped

    def solve(self, equations: Equations, chunk: Chunk, effort: Effort) -> Outcome:
        rival = None
        if self.dictionary.grouped:
            solution, rival = self._best_of_several(equations, chunk, effort)
        else:
            start, _ = self._start(equations, chunk, self.dictionary.page(0), 0)
            solution = _descend(equations, chunk, effort, start, jnp.ones(chunk.data.shape[-1], bool))
        limits = equations.limits
        losing = limits._replace(
            lower=jnp.where(self.losing[:, 0], jnp.asarray(limits.lower), -jnp.inf),
            upper=jnp.where(self.losing[:, 1], jnp.asarray(limits.upper), jnp.inf),
        )
        return Outcome(
            solution._replace(point=self._with_positive_amplitude(equations, solution.point)),
            at_edge=limits.reached(solution.point),
            out_of_range=losing.reached(solution.point),
            rival=rival and self._with_positive_amplitude(equations, rival),
        )

    def _start(self, equations: Equations, chunk: Chunk, page: Page, tried: Array | int) -> tuple[Vector, Match]:
        voxels = chunk.data.shape[-1]
        kept = None if chunk.kept is None else chunk.kept.reshape(-1, voxels)
        match = self.dictionary.nearest(page, in_phase(chunk.data).reshape(-1, voxels), kept, tried)
        for place in self.dictionary.scaling:
            match.values[place] /= chunk.scale[0, 0] * equations.sigma[0]  # for the voxel's own sigma
        return equations.with_matched_rates(equations.point(match.values), chunk), match

    def _best_of_several(self, equations: Equations, chunk: Chunk, effort: Effort) -> tuple[Solution, Vector]:
        """The best minimum; and another that is as good, or else the same."""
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
            beaten = [jnp.where(wins, old, new) for new, old in zip(found.point, state.best.point, strict=True)]
            cost = jnp.where(wins, state.best.quadratic.cost, found.quadratic.cost)
            is_rival = wanted & (cost <= state.rival_cost) & self._lies_apart(beaten, best)
            rival = [jnp.where(is_rival, new, old) for new, old in zip(beaten, state.rival, strict=True)]
            cost = jnp.where(is_rival, cost, state.rival_cost)
            return _Attempts(best, state.tried | group, rival, cost)

        zeros = jnp.zeros(chunk.data.shape[-1])
        nowhere = [zeros] * len(equations.free)
        before = _Attempts(unstarted(nowhere), zeros.astype(jnp.int32), nowhere, zeros + jnp.inf)
        solution, _, rival, rival_cost = jax.lax.fori_loop(0, effort.starts, attempt, before)
        is_as_good = rival_cost < solution.quadratic.cost + EQUALLY_GOOD
        rival = [jnp.where(is_as_good, other, own) for other, own in zip(rival, solution.point, strict=True)]
        doubtful = self._is_poor(equations, solution) & (effort.starts < STARTS)
        if dictionary.folded:
            doubtful |= _mirrored(equations, chunk, solution)[1] & (effort.starts == 1)
        return solution._replace(converged=solution.converged & ~doubtful), rival

    def _lies_apart(self, point: Vector, best: Solution) -> Array:
        """Whether a point gives another shape of curve than the best does. Its sign does not count."""
        apart = jnp.array(False)
        for place, (x, own) in enumerate(zip(point, best.point, strict=True)):
            if place not in self.dictionary.scaling:
                apart |= (x - own) ** 2 * best.quadratic.matrix[place][place] > FAR_APART**2
        return apart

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
    """A start with the opposite sign for the magnitude sample where that costs least, and whether it may be as good.

    To first order, the change of sign adds 4 y (y (1 − leverage) − residual) to the sum of squares.
    """
    signal, columns = equations.linearise(solution.point, chunk)
    data = chunk.data[0]
    pulls = stored(solve(solution.quadratic.matrix, columns, RIDGE))
    added = stored(4 * data * (signal - data * dot(pulls, columns)) + _PREFER_WEAK * data**2)
    if chunk.kept is not None:
        added = jnp.where(chunk.kept > 0, added, jnp.inf)
    least = total(added.reshape(-1, added.shape[-1]), jnp.minimum)
    is_cheapest = added <= least + _TIED * abs(least)
    steps = [over_samples(jnp.where(is_cheapest, -2 * data * pull, 0)) for pull in pulls]
    return equations.limits.clip(
        [x + step for x, step in zip(solution.point, steps, strict=True)]
    ), least < EQUALLY_GOOD
