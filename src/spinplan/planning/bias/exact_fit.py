"""What `fit` gives for curves to which no noise is added, and how noise would scatter that, to first order."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from spinplan.base.engine import STATIC, Array
from spinplan.core.information import NO_INFORMATION
from spinplan.declaration.model import INPUT
from spinplan.declaration.quantities import Values
from spinplan.fitting.kernel.equations import Chunk, Equations, Quantity
from spinplan.fitting.voxels import Rows
from spinplan.noise import Noise, Numbers
from spinplan.numerics.cholesky import Matrix, Vector, dot, solve
from spinplan.numerics.trust_region import RIDGE, Patience, minimise
from spinplan.planning.bias.first_step import ExactFirstStep, Inherited

#: Starts are good, so a curve that takes more steps than this has no clear minimum.
_PATIENCE = Patience(iterations=40, stragglers=0.0)


class TissueCurves(NamedTuple):
    """What a scan records of some tissue.

    Attributes:
        signals: (points, channels, measurements).
        regions: For a fit with a first step, the same for the region of each point, or for one region of all.
        inputs: For a fit with a shared input function, the true one of each of those, or of each point.
        kept: 1 for each measurement that is played, and 0 for an empty slot. None if all are played.
    """

    signals: Numbers
    regions: Numbers = None
    inputs: Numbers = None
    kept: Numbers = None


class Fitted(NamedTuple):
    """Some quantities (names, points), and their covariance (names, names, points)."""

    values: Numbers
    covariance: Numbers


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class ExactFit:
    """The fit's own equations, for points of tissue. Values have one entry a point.

    Attributes:
        equations: Under Gaussian noise for curves without noise, and under their own for real ones.
        noise: The noise that would be added, which weights the samples. None for real curves.
        start: Where each unknown starts.
        told: The values that the fit is given for each point.
        relative_sigma: The noise level of each point, over that of the equations.
    """

    equations: Equations
    noise: Noise | None
    start: Values
    told: Values
    relative_sigma: np.ndarray
    first_step: ExactFirstStep | None = None
    with_derivative: bool = field(default=False, metadata=STATIC)

    def values(self, settings: Values, curves: TissueCurves, names: tuple[str, ...]) -> Array:
        """The estimates (names, points) of parameters or derived quantities."""
        equations, chunk, _ = self._posed(settings, curves)
        point = self._minimum(equations, chunk)
        return jnp.stack([each.value for each in _quantities(equations, point, chunk, names)])

    def fitted(self, settings: Values, curves: TissueCurves, names: tuple[str, ...]) -> Fitted:
        """The same with their covariance, which is the sandwich A⁻¹ JᵀJ A⁻¹ plus what they inherit.

        A is the whole curvature of the cost, which differs from JᵀJ where the curves misfit. The signal of a model
        with an input function is nearly linear in its rates, and slow to differentiate again, so there A is JᵀJ.
        """
        equations, chunk, roots = self._posed(settings, curves)
        point = self._minimum(equations, chunk)
        quantities = _quantities(equations, point, chunk, names)
        signal, columns = equations.linearise(point, chunk)
        curvature = (
            equations.information(signal, columns) if equations.model.input else _curvature(equations, point, chunk)
        )
        weight = jnp.sqrt(equations.noise.information(signal))
        responses = [solve(curvature, each.slopes, RIDGE) for each in quantities]
        # How far a unit of noise in each sample moves each quantity.
        pulls = jnp.stack([weight * dot(response, columns) for response in responses])
        # The ridge counts as one more noisy sample of each unknown, or one that the data cannot tell would seem exact.
        ridge = jnp.stack([jnp.sqrt(RIDGE * abs(curvature[i][i]) + NO_INFORMATION) for i in range(len(point))])
        parts = [pulls.reshape(len(names), -1, len(point[0])), ridge * jnp.array(responses)]
        if roots:
            parts.append(_inherited_pulls(equations, point, chunk, roots, pulls))
        stacked = jnp.concatenate(parts, axis=1)
        return Fitted(jnp.stack([each.value for each in quantities]), (stacked[:, None] * stacked).sum(axis=2))

    def _posed(self, settings: Values, curves: TissueCurves) -> tuple[Equations, Chunk, Values]:
        """The equations of this scan, the weighted curves, and the roots of whatever uncertain values they take."""
        equations = replace(self.equations, settings=settings)
        chunk = equations.chunk(Rows(curves.signals[..., None], self.told, self.relative_sigma, None))
        taken = self._taken(settings, curves, chunk)
        points = chunk.data.shape[-1]
        known = {name: jnp.broadcast_to(each, (*each.shape[:-1], points)) for name, each in taken.values.items()}
        # To first order, the likelihood of magnitudes is least squares with each sample weighted by its information.
        weight = 1.0 if self.noise is None else jnp.sqrt(self.noise.information(chunk.data[0]) + RIDGE)
        if curves.kept is not None:
            weight = weight * curves.kept[:, None]
        chunk = replace(chunk, data=chunk.data * weight, scale=chunk.scale * weight, known={**chunk.known, **known})
        return equations, chunk, taken.roots

    def _taken(self, settings: Values, curves: TissueCurves, chunk: Chunk) -> Inherited:
        model = self.equations.model
        if self.first_step is not None:
            return self.first_step.found(settings, curves.regions, curves.inputs, self.with_derivative)
        if model.shares_input:
            return Inherited({INPUT: jnp.transpose(curves.inputs)}, {})
        if model.measures_input:
            frames = len(chunk.known[INPUT])
            return Inherited({}, {INPUT: jnp.eye(frames)[..., None] / chunk.scale[0]})
        return Inherited({}, {})

    def _minimum(self, equations: Equations, chunk: Chunk) -> Vector:
        # The search itself is not differentiated.
        fixed, fixed_chunk = jax.lax.stop_gradient((equations, chunk))
        start = fixed.point([self.start[name] for name in fixed.free])
        wanted = jnp.ones(len(start[0]), bool)
        point = minimise(lambda at: fixed.expand(at, fixed_chunk), start, fixed.limits, _PATIENCE, wanted).point
        if not self.with_derivative:
            return point
        # The implicit function theorem gives the derivative, as that of one Newton step. A fit at a bound has none.
        step = solve(_curvature(fixed, point, fixed_chunk), equations.expand(point, chunk).descent, RIDGE)
        moves = ~fixed.limits.reached(point)
        return [x + moves * (change - jax.lax.stop_gradient(change)) for x, change in zip(point, step, strict=True)]


def _quantities(equations: Equations, point: Vector, chunk: Chunk, names: tuple[str, ...]) -> list[Quantity]:
    values = equations.values(point)
    found = dict(zip(equations.model.derived, equations.derived(point, chunk), strict=True))
    for place, (name, stretch) in enumerate(zip(equations.free, equations.stretches(values), strict=True)):
        slopes = [jnp.full_like(x, other == place) * stretch for other, x in enumerate(point)]
        found[name] = Quantity(values[place], slopes)
    return [found[name] for name in names]


def _curvature(equations: Equations, point: Vector, chunk: Chunk) -> Matrix:
    """Half the second derivative of the cost."""

    def row(direction: Array) -> list[Array]:
        uphill = [jnp.full_like(x, -step) for x, step in zip(point, direction, strict=True)]
        return list(jax.jvp(lambda at: equations.expand(at, chunk).descent, [list(point)], [uphill])[1])

    return jnp.stack(jax.vmap(row)(jnp.eye(len(point))))


def _inherited_pulls(equations: Equations, point: Vector, chunk: Chunk, roots: Values, pulls: Array) -> Array:
    """How far each independent error of the uncertain values moves each quantity, (names, columns, points)."""

    def signal(uncertain: Values) -> Array:
        return equations.signal(point, replace(chunk, known={**chunk.known, **uncertain}))

    _, pull_back = jax.vjp(signal, {name: chunk.known[name] for name in roots})

    def inherited(pull: Array) -> Array:
        (slopes,) = pull_back(pull)
        return jnp.asarray(sum((roots[name] * jnp.atleast_2d(slopes[name])[:, None]).sum(axis=0) for name in roots))

    return jax.vmap(inherited)(pulls)
