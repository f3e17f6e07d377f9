"""Maximum likelihood, from dictionary starts."""

from dataclasses import dataclass
from functools import reduce
from typing import ClassVar

import jax
import jax.numpy as jnp

from spinplan.engine import Array
from spinplan.fitting.dictionary import Dictionary
from spinplan.fitting.equations import Chunk, Equations
from spinplan.fitting.kernel import Effort
from spinplan.noise import Gaussian, in_phase, over_samples
from spinplan.solvers.trust_region import Solution, minimise, unstarted
from spinplan.status import Status


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class MaximumLikelihood:
    """Descends from the nearest entry, and from the nearest of each other group that could hold a better minimum."""

    dictionary: Dictionary
    edge: ClassVar[Status] = Status.AT_BOUND

    def solve(self, equations: Equations, chunk: Chunk, effort: Effort) -> tuple[Solution, Array]:
        dictionary, data = self.dictionary, in_phase(chunk.data)
        energy, scores = over_samples(data**2), dictionary.scores(data.reshape(-1, data.shape[-1]))

        def descend(values: list[Array], wanted: Array) -> Solution:
            if dictionary.amplitude is not None:
                values[dictionary.amplitude] /= chunk.scale[0, 0] * equations.sigma[0]  # a voxel's own noise level
            start, bounds = equations.point(values), (equations.lower, equations.upper)
            return minimise(lambda point: equations.expand(point, chunk), start, *bounds, effort.patience, wanted)

        def could_win(distance: Array, best: Solution) -> Array:
            return distance - dictionary.radius * jnp.sqrt(energy) < jnp.sqrt(best.quadratic.misfit) + 1

        def next_start(index: Array, state: tuple[Array, Solution]) -> tuple[Array, Solution]:
            scores, best = state
            match = dictionary.best(scores, energy)
            found = descend(match.values, (index == 0) | could_win(match.distance, best))
            wins = (index == 0) | (found.quadratic.cost < best.quadratic.cost)
            converged = found.converged & (best.converged | (index == 0))
            best = jax.tree.map(lambda new, old: jnp.where(wins, new, old), found, best)
            if_last = effort.patience.stragglers == 0  # then only the winner has to have converged
            best = best._replace(converged=jnp.where(if_last, best.converged, converged))
            return jnp.where(dictionary.groups[:, None] == match.group, 0, scores), best

        if dictionary.grouped:
            nothing = unstarted([energy] * len(equations.free))
            scores, solution = jax.lax.fori_loop(0, effort.starts, next_start, (scores, nothing))
            unrivalled = (effort.starts > 1) | ~could_win(dictionary.best(scores, energy).distance, solution)
            solution = solution._replace(converged=solution.converged & unrivalled)
        else:
            solution = descend(dictionary.best(scores, energy).values, jnp.ones(energy.shape, bool))

        point = list(solution.point)
        if dictionary.amplitude is not None and (equations.noise is not Gaussian or equations.folded):
            if not equations.logarithmic[dictionary.amplitude]:  # such data cannot tell the amplitude's sign
                point[dictionary.amplitude] = abs(point[dictionary.amplitude])
        edges = [(x <= low) | (x >= high) for x, low, high in zip(point, equations.lower, equations.upper, strict=True)]
        return solution._replace(point=point), reduce(jnp.logical_or, edges)
