"""The first of two steps on a region's noise-free curves, as compiled code with derivatives."""

from dataclasses import dataclass, field
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree

from spinplan.base.engine import STATIC, Array
from spinplan.declaration.model import INPUT, Model
from spinplan.declaration.quantities import Values
from spinplan.fitting.problem import FitProblem
from spinplan.numerics.dense_least_squares import differentiable, least_squares

#: The first step is taken to average so many voxels, about those of a small tumour.
REGION_VOXELS = 64
#: A region has a value that is held if it differs by less than this share, as the mean of a rule's points does.
_SAME = 2e-3


class Inherited(NamedTuple):
    """Values that a fit takes as exact, each with points last; and for each, R such that their covariance is R Rᵀ.

    A root is (entries of the value, columns, points). One point may stand for all.
    """

    values: Values
    roots: Values


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class ExactFirstStep:
    """What `fit` would find in regions without noise. Values have one entry a region.

    Attributes:
        handed_on: The parameters that the second step takes from this one, beside the input function.
        parametric: The input has the model's form, and not one free value a frame.
        is_right: The regions follow the model and have the held values, so the start is the result.
        start: Where each unknown parameter starts.
        known: The values that are held.
        limits: The lower and upper bound of each unknown parameter.
    """

    model: Model = field(metadata=STATIC)
    handed_on: tuple[str, ...] = field(metadata=STATIC)
    parametric: bool = field(metadata=STATIC)
    is_right: bool = field(metadata=STATIC)
    start: Values
    known: Values
    limits: Values
    sigma: np.ndarray

    @classmethod
    def of(cls, problem: FitProblem, regions: Values, parametric: bool, follows_model: bool) -> ExactFirstStep:
        """For a problem as `fit` poses it. `regions` holds a value of every parameter, of which the told ones count."""
        model = problem.model
        assert model.input is not None
        held = {name: model.parameters[name].centre for name in problem.free if name in model.input.anchors}
        held |= {name: value for name, value in problem.known.items() if name not in problem.varying}
        count = len(next(iter(regions.values())))
        known = {name: np.full(count, value, float) for name, value in held.items()}
        known |= {name: regions[name] for name in problem.varying}
        if follows_model and model.amplitude in known:  # It only fixes the unit of the input, as in a Monte Carlo run.
            known[model.amplitude] = regions[model.amplitude]
        unknown = [
            name for name in (*problem.free, *(model.input_parameters if parametric else ())) if name not in known
        ]
        return cls(
            model=model,
            handed_on=tuple(
                name for name in problem.free if name in model.input.shared and name not in problem.targets
            ),
            parametric=parametric,
            is_right=follows_model and all(np.allclose(regions[name], known[name], _SAME, 0) for name in known),
            start={name: regions[name] for name in unknown},
            known=known,
            limits={name: np.array(problem.limits(name), float) for name in unknown},
            sigma=problem.sigma,
        )

    def found(self, settings: Values, signals: Array, inputs: Array, with_derivative: bool) -> Inherited:
        """From `signals` (regions, channels, frames). A free input starts at `inputs` (regions, frames)."""

        def in_region(signal: Array, start: Values, known: Values) -> Inherited:
            return self._in_region(settings, signal, start, known, with_derivative)

        start = self.start if self.parametric else {**self.start, INPUT: inputs}
        return jax.vmap(in_region, out_axes=-1)(signals, start, self.known)

    def _in_region(
        self, settings: Values, signal: Array, start: Values, known: Values, with_derivative: bool
    ) -> Inherited:
        limits = {**self.limits, INPUT: jnp.array([0, jnp.inf])}
        point, unravel = ravel_pytree(start)
        lower, upper = (
            ravel_pytree({name: jnp.full_like(value, limits[name][side]) for name, value in start.items()})[0]
            for side in (0, 1)
        )

        def misses(point: Array, settings: Values = settings, signal: Array = signal) -> Array:
            return jnp.ravel((self.model({**known, **unravel(point)}, settings) - signal) / self.sigma[:, None])

        def handed_on(point: Array) -> Values:
            values = self.model.with_input({**known, **unravel(point)}, settings)
            return {name: values[name] for name in (INPUT, *self.handed_on)}

        if not self.is_right:
            first, still = jax.lax.stop_gradient((point, (settings, signal)))
            point = least_squares(lambda point: misses(point, *still), first, lower, upper)
            point = differentiable(misses, point, lower, upper) if with_derivative else point

        sizes = {name: jnp.full_like(value, abs(value).max()) for name, value in unravel(point).items()}
        scale = ravel_pytree(sizes)[0]
        scaled = jax.jacfwd(misses)(point) * scale * np.sqrt(REGION_VOXELS)
        # As in the real first step, a prior as wide as the values keeps the error finite where no pulse saw the input.
        factor = jnp.linalg.cholesky(scaled.T @ scaled + jnp.eye(len(point)))
        root = scale[:, None] * jnp.linalg.inv(factor).T
        slopes = jax.jacfwd(handed_on)(point)
        return Inherited(handed_on(point), {name: jnp.atleast_2d(slope) @ root for name, slope in slopes.items()})
