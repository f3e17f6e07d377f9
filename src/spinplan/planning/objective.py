"""A criterion over a prior, as compiled code sees it."""

from dataclasses import dataclass, field

import jax
import jax.numpy as jnp
import numpy as np

from spinplan.base.engine import STATIC, Array, compiled
from spinplan.core.information import covariance, is_identified, sensitivities
from spinplan.core.simulation import input_curve
from spinplan.declaration.model import INPUT, Model, Values
from spinplan.noise import Noise
from spinplan.planning.assumptions import Assumptions
from spinplan.planning.criteria import Criterion


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class TissuePoints:
    """Points of a prior, with the unknowns and the noise that decide what a scan tells about them."""

    model: Model = field(metadata=STATIC)
    free: tuple[str, ...] = field(metadata=STATIC)
    noise: type[Noise] = field(metadata=STATIC)
    values: Values
    sigma: np.ndarray

    @classmethod
    def of(cls, assumptions: Assumptions, values: Values, count: int) -> "TissuePoints":
        """The tissue with these `values`, for scans of `count` measurements."""
        roles = assumptions.roles
        if INPUT in values:
            values = {**values, INPUT: input_curve(assumptions.model, count, values[INPUT])}
        free = (*roles.free, INPUT) if roles.input == "free" else roles.free
        return cls(assumptions.model, free, type(assumptions.noise), values, assumptions.sigma)

    def information(self, settings: Values, each_sample: bool = False) -> Array:
        """The Fisher information (unknowns, unknowns, points), with an axis of samples in front if asked."""
        jacobian, weight = jax.vmap(
            lambda values: sensitivities(self.model, self.free, values, settings, self.noise, jnp.asarray(self.sigma))
        )(self.values)
        return jnp.einsum("qsi,qsj->" + "s" * each_sample + "ijq", jacobian * weight[..., None], jacobian)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Objective:
    """The mean or the worst of a criterion over the points of a prior."""

    criterion: Criterion = field(metadata=STATIC)
    worst: bool = field(metadata=STATIC)
    tissue: TissuePoints
    shares: np.ndarray
    weights: np.ndarray

    @classmethod
    def of(
        cls, assumptions: Assumptions, criterion: Criterion, worst: bool, count: int, most: int | None = None
    ) -> "Objective":
        """With `most`, a scattered rule keeps only that many points."""
        values, shares = assumptions.points
        if most and np.ptp(shares) == 0 and len(shares) > most:
            kept = (
                np.arange(most)
                if len(assumptions.ranges) > 1
                else (np.arange(most) * 2 + 1) * len(shares) // (2 * most)
            )
            values, shares = {name: x[kept] for name, x in values.items()}, np.full(most, 1 / most)
        if worst:
            values = {name: np.concatenate([x, assumptions.corners[name]]) for name, x in values.items()}
        return cls(
            criterion, worst, TissuePoints.of(assumptions, values, count), shares, np.array(assumptions.roles.weights)
        )

    def logarithms(self, information: Array) -> Array:
        """The log of the cost at each point."""
        targets = jnp.stack([self.tissue.values[name] for name in self.tissue.free[: len(self.weights)]])
        return jnp.log(
            self.criterion.of_bound(covariance(information, len(targets)), targets, jnp.asarray(self.weights))
        )

    def log_cost(self, information: Array, sharpness: Array | None = None) -> Array:
        """The log of the cost. `sharpness` turns a worst case into a smooth one that is slightly higher."""
        logarithms = self.logarithms(information)
        if self.worst:
            return logarithms.max() if sharpness is None else jax.nn.logsumexp(sharpness * logarithms) / sharpness
        if self.criterion.geometric:
            return (self.shares * logarithms).sum()
        return jnp.log((self.shares * jnp.exp(logarithms)).sum())

    def log_floor(self, information: Array) -> Array:
        """A smooth function at most the log of the cost: for a worst case, a mean that favours the worst points."""
        if not self.worst:
            return self.log_cost(information)
        logarithms = self.logarithms(information)
        return (jax.lax.stop_gradient(jax.nn.softmax(400 * logarithms)) * logarithms).sum()


def _cost(objective: Objective, settings: Values) -> Array:
    return jnp.exp(objective.log_cost(objective.tissue.information(settings)))


def _deviations(tissue: TissuePoints, settings: Values) -> Array:
    information, count = tissue.information(settings), len([name for name in tissue.free if name != INPUT])
    bound = covariance(information, count)
    return jnp.stack(
        [jnp.where(is_identified(bound[i, i], information[i, i]), jnp.sqrt(bound[i, i]), jnp.inf) for i in range(count)]
    )


#: The cost of a scan's `arrays`.
cost_of = compiled(_cost)
#: The bound on the standard deviation, (parameters, points); infinite where a parameter cannot be identified.
deviations = compiled(_deviations)
