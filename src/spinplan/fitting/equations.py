"""The likelihood of a chunk of voxels, in the coordinates that the solver moves in."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import jax
import jax.numpy as jnp
import numpy as np

from spinplan.engine import STATIC, Array
from spinplan.fitting.problem import Problem
from spinplan.fitting.voxels import NOISE_MAP
from spinplan.noise import Noise, in_phase, over_samples
from spinplan.signal import INPUT, Model, Values
from spinplan.solvers.cholesky import Matrix, Vector
from spinplan.solvers.trust_region import Quadratic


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
    settings: Values
    known: Values
    lower: list[float]
    upper: list[float]
    sigma: np.ndarray

    @classmethod
    def of(cls, problem: Problem, folded: bool) -> "Equations":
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
            problem.scan.arrays,
            known,
            list(limits[:, 0]),
            list(limits[:, 1]),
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
        return [jnp.clip(x, low, high) for x, low, high in zip(point, self.lower, self.upper, strict=True)]

    def signal(self, point: Vector, chunk: Chunk) -> Array:
        """The noise-free signal in units of sigma, (channels, measurements, voxels)."""
        own = {**chunk.known, **dict(zip(self.free, self.values(point), strict=True))}
        signal = jax.vmap(lambda values: self.model({**self.known, **values}, self.settings), -1, -1)(own)
        return (abs(signal) if self.folded else signal) * chunk.scale

    def linearise(self, point: Vector, chunk: Chunk) -> tuple[Array, list[Array]]:
        """The signal, and its derivative along each coordinate."""
        signal, tangent = jax.linearize(lambda x: self.signal(x, chunk), list(point))
        unknowns = range(len(point))
        return signal, [tangent([jnp.full_like(point[0], i == j) for j in unknowns]) for i in unknowns]

    def information(self, signal: Array, columns: Vector) -> Matrix:
        """The lower triangle of the Fisher information."""
        weight = self.noise.information(signal)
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
