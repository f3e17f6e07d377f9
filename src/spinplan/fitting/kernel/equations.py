"""The likelihood of a chunk of voxels, in the coordinates that the solver moves in."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from spinplan.base.engine import STATIC, Array
from spinplan.core.independence import is_additive, one_by_one
from spinplan.declaration.model import INPUT, Model, Values
from spinplan.fitting.problem import FitProblem
from spinplan.fitting.voxels import NOISE_MAP
from spinplan.noise import Noise, in_phase, over_samples
from spinplan.numerics.cholesky import Matrix, Vector
from spinplan.numerics.trust_region import Limits, Quadratic


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Chunk:
    """Voxels on the last axis: data and 1 / sigma, in the shapes that noise models take, and known values."""

    data: Array
    scale: Array
    known: Mapping[str, Array]


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Equations:
    """A problem as compiled code sees it. A parameter that is bounded above zero moves as its logarithm."""

    model: Model = field(metadata=STATIC)
    free: tuple[str, ...] = field(metadata=STATIC)
    logarithmic: tuple[bool, ...] = field(metadata=STATIC)
    noise: type[Noise] = field(metadata=STATIC)
    folded: bool = field(metadata=STATIC)
    additive: bool = field(metadata=STATIC)
    settings: Values
    known: Values
    limits: Limits
    sigma: np.ndarray

    @classmethod
    def of(cls, problem: FitProblem, folded: bool) -> "Equations":
        """With `folded`, the data is compared with the size of the signal, whatever its sign."""
        limits = np.array([problem.limits(name) for name in problem.free], float)
        logarithmic = limits[:, 0] > 0
        limits[logarithmic] = np.log(limits[logarithmic])
        known = {name: np.asarray(value, float) for name, value in problem.known.items()}
        return cls(
            problem.model,
            problem.free,
            tuple(logarithmic.tolist()),
            problem.noise,
            folded,
            is_additive(problem.model),
            problem.scan.arrays,
            known,
            Limits(limits[:, 0], limits[:, 1], np.where(logarithmic, 0.7, np.ptp(limits, axis=1) / 4)),
            problem.sigma,
        )

    def chunk(self, rows: Array, maps: Values) -> Chunk:
        """A chunk from data (voxels, channels, measurements, parts) and values known for each voxel."""
        data = rows.astype(float).transpose(3, 1, 2, 0)
        known = {name: values.astype(float) for name, values in maps.items()}
        scale = 1 / (known.pop(NOISE_MAP)[None, None] if NOISE_MAP in known else self.sigma[:, None, None])
        if self.model.measures_input:
            known[INPUT] = in_phase(data[:, :1])[0]
        return Chunk(data * scale, scale, known)

    def values(self, point: Vector) -> list[Array]:
        """The parameters at a point."""
        return [jnp.exp(x) if log else x for x, log in zip(point, self.logarithmic, strict=True)]

    def point(self, values: Vector) -> list[Array]:
        """The inverse of `values`, within the bounds."""
        point = [jnp.log(jnp.maximum(v, 1e-300)) if log else v for v, log in zip(values, self.logarithmic, strict=True)]
        return self.limits.clip(point)

    def signal(self, point: Vector, chunk: Chunk) -> Array:
        """The noise-free signal in units of sigma, (channels, measurements, voxels)."""
        own = {**chunk.known, **dict(zip(self.free, self.values(point), strict=True))}

        def of_voxels(settings: Values) -> Array:
            return jax.vmap(lambda values: self.model({**self.known, **values}, settings), -1, -1)(own)

        # vmap keeps its axis first in all that it computes. Mapping over measurements too leaves voxels last.
        signal = one_by_one(self.model, of_voxels, self.settings) if self.additive else of_voxels(self.settings)
        return (abs(signal) if self.folded else signal) * chunk.scale

    def linearise(self, point: Vector, chunk: Chunk) -> tuple[Array, list[Array]]:
        """The signal, and its derivative along each coordinate."""

        def along(direction: Any) -> tuple[Array, Array]:
            tangent = [jnp.full_like(point[0], step) for step in direction]
            return jax.jvp(lambda x: self.signal(x, chunk), [list(point)], [tangent])

        if self.additive:  # one direction at a time, so that the zeros fold away
            signals, columns = zip(*(along(direction) for direction in np.eye(len(point))), strict=True)
            return signals[0], list(columns)
        signal, stacked = jax.vmap(along, out_axes=(None, 0))(jnp.eye(len(point)))  # all in one pass over the frames
        return signal, list(stacked)

    def information(self, signal: Array, columns: Vector) -> Matrix:
        """The lower triangle of the Fisher information."""
        weight = self.noise.information(signal)
        if (
            self.folded
        ):  # A magnitude at a zero crossing has no information on average, but still holds the curve there.
            weight = jnp.maximum(weight, 0.5)
        return [[over_samples(weight * row * column) for column in columns[: i + 1]] for i, row in enumerate(columns)]

    def expand(self, point: Vector, chunk: Chunk) -> Quadratic:
        """−2 log likelihood near `point`, with the Fisher information as its curvature."""
        signal, columns = self.linearise(point, chunk)
        cost, residual = self.noise.compare(signal, chunk.data)
        return Quadratic(
            cost,
            over_samples(residual**2 + 1e-16 * signal**2),  # the floor lets exact data converge
            [over_samples(column * residual) for column in columns],
            self.information(signal, columns),
        )
