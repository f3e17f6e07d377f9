"""A criterion over a prior, as compiled code sees it."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field

import jax
import jax.numpy as jnp
import numpy as np

from spinplan.base.engine import STATIC, Array, compiled
from spinplan.base.threads import one_blas_thread
from spinplan.core.information import (
    covariance,
    is_identified,
    least_favourable,
    own_information,
    ridge,
    sensitivities,
    value_and_slopes,
)
from spinplan.core.input_function import with_whole_input
from spinplan.core.roles import Roles
from spinplan.declaration.model import INPUT, Model
from spinplan.declaration.quantities import Values
from spinplan.noise import Noise
from spinplan.planning.assumptions import Assumptions
from spinplan.planning.criteria import Criterion
from spinplan.planning.prior_points import Points

#: How strongly the floor of a worst case favours the worst points. At this, it lies within about 0.1% of the worst.
_FLOOR_SHARPNESS = 400


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class TissuePoints:
    """Points of a prior, with the unknowns and the noise that decide what a scan tells about them.

    Attributes:
        free: The estimated parameters. The first `leading` of them decide the targets.
        free_input: Each frame of the input function is a further unknown, after those.
    """

    model: Model = field(metadata=STATIC)
    free: tuple[str, ...] = field(metadata=STATIC)
    leading: int = field(metadata=STATIC)
    targets: tuple[str, ...] = field(metadata=STATIC)
    free_input: bool = field(metadata=STATIC)
    noise: Noise
    values: Values
    sigma: np.ndarray

    @classmethod
    def of(cls, assumptions: Assumptions, values: Values, count: int) -> TissuePoints:
        """The tissue with these `values`, for scans of `count` measurements."""
        model, roles = assumptions.model, assumptions.roles
        return cls(
            model=model,
            free=roles.free,
            leading=roles.leading,
            targets=roles.targets,
            free_input=roles.input == "free",
            noise=assumptions.noise,
            values=with_whole_input(model, count, values),
            sigma=assumptions.sigma,
        )

    def information(self, settings: Values, directions: Array | None = None) -> Array:
        """The Fisher information of a scan, (unknowns, unknowns, points), or that along each point's `directions`."""
        return jnp.einsum("qsi,qsj->ijq", *self._factors(settings, directions))

    def information_to_descend(self, settings: Values) -> Array:
        """Information that gives the same `target_bound`, and whose derivative in the settings costs less.

        With a free input it is that along the least favourable directions, (leading, leading, points). They need
        no derivative of their own, so the signal is differentiated twice along these few and not along every frame.
        """
        if not self.free_input:
            return self.information(settings)
        whole = self.information(jax.lax.stop_gradient(settings))
        directions = least_favourable(whole, self.leading)
        of_ridge = jnp.einsum("qui,qu,quj->ijq", directions, ridge(whole), directions)
        return self.information(settings, directions) + of_ridge

    def information_by_measurement(self, settings: Values) -> Array:
        """What each measurement adds to it, (measurements, unknowns, unknowns, points)."""
        by_sample = jnp.einsum("qsi,qsj->sijq", *self._factors(settings))
        return by_sample.reshape(self.model.channel_count, -1, *by_sample.shape[1:]).sum(axis=0)

    def target_bound(self, information: Array) -> tuple[Array, Array]:
        """The bound on the targets' covariance (targets, targets, points), and their values (targets, points)."""
        leading = self.free[: self.leading]
        bound = covariance(information, len(leading))
        if self.targets == leading:
            return bound, jnp.stack([self.values[name] for name in leading])
        values, slopes = zip(*(self._value_and_slopes(name, leading) for name in self.targets), strict=True)
        return jnp.einsum("aiq,ijq,bjq->abq", jnp.stack(slopes), bound, jnp.stack(slopes)), jnp.stack(values)

    def deviations(self, information: Array, names: tuple[str, ...]) -> Array:
        """The bound on the standard deviation of some quantities, (names, points); infinite where there is none."""
        bound = covariance(information, len(self.free))
        diagonal = [information[i, i] for i in range(len(self.free))]
        rows = []
        for name in names:
            if name in self.free:
                place = self.free.index(name)
                variance, own = bound[place, place], diagonal[place]
            else:
                _, slopes = self._value_and_slopes(name, self.free)
                variance, own = (
                    (slopes[:, None] * bound * slopes).sum(axis=(0, 1)),
                    own_information(list(slopes), diagonal),
                )
            rows.append(jnp.where(is_identified(variance, own), jnp.sqrt(variance), jnp.inf))
        return jnp.stack(rows)

    def _value_and_slopes(self, name: str, parameters: tuple[str, ...]) -> tuple[Array, Array]:
        value, slopes = value_and_slopes(self.model, name, parameters, self.values)
        return value, jnp.stack(slopes)

    def _factors(self, settings: Values, directions: Array | None = None) -> tuple[Array, Array]:
        """The weighted Jacobian and the plain one, each (points, samples, unknowns)."""
        unknowns = (*self.free, INPUT) if self.free_input else self.free

        def at_point(values: Values, along: Array | None) -> tuple[Array, Array]:
            return sensitivities(self.model, unknowns, values, settings, self.noise, jnp.asarray(self.sigma), along)

        jacobian, weight = jax.vmap(at_point)(self.values, directions)
        return jacobian * weight[..., None], jacobian


@dataclass(frozen=True)
class Scoring:
    """The mean or the worst of a criterion over points of tissue.

    Attributes:
        shares: The weight of each point in a mean.
        weights: The weight of each target.
    """

    criterion: Criterion = field(metadata=STATIC)
    worst: bool = field(metadata=STATIC)
    shares: np.ndarray
    weights: np.ndarray

    def combined(self, logarithms: Array, sharpness: Array | None = None) -> Array:
        """The log of the cost, from that at each point. `sharpness` makes a worst case smooth, and slightly higher."""
        if self.worst:
            return logarithms.max() if sharpness is None else jax.nn.logsumexp(sharpness * logarithms) / sharpness
        if self.criterion.geometric:
            return (self.shares * logarithms).sum()
        return jnp.log((self.shares * jnp.exp(logarithms)).sum())


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Objective(Scoring):
    """A criterion of the bound, which is of noise alone, over the points of a prior."""

    tissue: TissuePoints

    @classmethod
    def of(
        cls, assumptions: Assumptions, criterion: Criterion, worst: bool, count: int, most: int | None = None
    ) -> Objective:
        """The objective for scans of `count` measurements. `most` is as for `searched_points`."""
        values, shares = searched_points(assumptions, worst, most)
        tissue = TissuePoints.of(assumptions, values, count)
        return cls(criterion, worst, shares, np.array(assumptions.roles.weights), tissue)

    def logarithms(self, information: Array) -> Array:
        """The log of the cost at each point."""
        return jnp.log(self.criterion.of_bound(*self.tissue.target_bound(information), jnp.asarray(self.weights)))

    def log_cost(self, information: Array, sharpness: Array | None = None) -> Array:
        """The log of the cost."""
        return self.combined(self.logarithms(information), sharpness)

    def log_floor(self, information: Array) -> Array:
        """A smooth function at most the log of the cost: for a worst case, a mean that favours the worst points."""
        if not self.worst:
            return self.log_cost(information)
        logarithms = self.logarithms(information)
        return (jax.lax.stop_gradient(jax.nn.softmax(_FLOOR_SHARPNESS * logarithms)) * logarithms).sum()


def searched_points(assumptions: Assumptions, worst: bool, most: int | None = None) -> Points:
    """The points of the prior, then for a `worst` case its corners. A scattered rule keeps only the `most`."""
    values, shares = assumptions.points
    if most and np.ptp(shares) == 0 and len(shares) > most:
        # Any run of scattered points is even. Those of one range are sorted, so they are thinned.
        is_sorted = len(assumptions.ranges) == 1
        kept = (np.arange(most) * 2 + 1) * len(shares) // (2 * most) if is_sorted else np.arange(most)
        values, shares = {name: each[kept] for name, each in values.items()}, np.full(most, 1 / most)
    if worst:
        values = {name: np.concatenate([each, assumptions.corners[name]]) for name, each in values.items()}
    return Points(values, shares)


def reported_quantities(model: Model, roles: Roles) -> tuple[str, ...]:
    """What an evaluation gives figures for: the estimated parameters, and whatever is derived from any of them."""
    return (*roles.free, *(name for name, each in model.derived.items() if set(each.arguments) & set(roles.free)))


def _cost(objective: Objective, settings: Values) -> Array:
    return jnp.exp(objective.log_cost(objective.tissue.information(settings)))


def _deviations(tissue: TissuePoints, settings: Values, names: tuple[str, ...]) -> Array:
    return tissue.deviations(tissue.information(settings), names)


def cost_of(objective: Objective, settings: Values) -> np.ndarray:
    """The cost of a scan's `arrays`."""
    with _threads_for(objective.tissue):
        return np.asarray(_compiled_cost(objective, settings))


def deviations(tissue: TissuePoints, settings: Values, names: tuple[str, ...]) -> np.ndarray:
    """`TissuePoints.deviations` for a scan's `arrays`."""
    with _threads_for(tissue):
        return np.asarray(_compiled_deviations(tissue, settings, names))


def _threads_for(tissue: TissuePoints) -> AbstractContextManager[None]:
    """The frames of a free input make matrices that go to LAPACK, and are large enough to wake its threads."""
    return one_blas_thread() if tissue.free_input else nullcontext()


_compiled_cost = compiled(_cost, exclusive=True)
_compiled_deviations = compiled(_deviations, 2, exclusive=True)
