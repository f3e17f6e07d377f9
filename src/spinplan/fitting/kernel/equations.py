"""The likelihood of a chunk of voxels, in the coordinates that the solver moves in."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from spinplan.base.engine import STATIC, Array, stored
from spinplan.core.independence import is_independent, one_by_one
from spinplan.core.information import value_and_slopes
from spinplan.core.input_function import values_in_data
from spinplan.core.noise_floor import FloorRemoval, floor_removal
from spinplan.declaration.model import Model
from spinplan.declaration.quantities import Values
from spinplan.fitting.kernel import rates
from spinplan.fitting.problem import FitProblem
from spinplan.fitting.voxels import Rows
from spinplan.noise import Deviance, Noise, Numbers, Rician, over_samples
from spinplan.numerics.cholesky import Matrix, Vector
from spinplan.numerics.trust_region import Limits, Quadratic

#: One step may change a logarithm by this much, which is a factor of two; any other coordinate by this share of its
#: range. Longer steps leave the basin that the start chose.
_LOGARITHMIC_STRIDE, _LINEAR_STRIDE = 0.7, 1 / 4
#: A magnitude at a zero crossing has no information on average, but still holds the curve there with about this much.
_LEAST_FOLDED_WEIGHT = 0.5
#: The square of a float's precision. So much misfit lets exact data converge.
_ROUNDING = 1e-16


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Chunk:
    """Voxels on the last axis, in the shapes that noise models take.

    Attributes:
        data: In units of sigma, (parts, channels, measurements, voxels).
        scale: 1 / sigma, for each channel or each voxel.
        known: Values that differ between voxels.
        kept: 1 for a sample that is in the likelihood, and 0 for one that is not; None if all are. Such a sample is
            zero in both the data and the signal, which agree perfectly under any noise model.
    """

    data: Array
    scale: Array
    known: Mapping[str, Array]
    kept: Array | None

    @property
    def lost(self) -> Array | int:
        """The number of samples that are left out of each voxel."""
        return 0 if self.kept is None else over_samples(1 - self.kept).astype(int)


def sigma_of(rows: Rows, of_channels: Numbers) -> Numbers:
    """Each voxel's own sigma, or else that of each channel, to broadcast as (channels, measurements, voxels)."""
    return of_channels[:, None, None] * rows.relative_sigma.astype(float)


class Quantity(NamedTuple):
    """A derived quantity in each voxel, and its derivative along each coordinate."""

    value: Array
    slopes: list[Array]


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Equations:
    """A problem as compiled code sees it. A parameter that is bounded above zero moves as its logarithm."""

    model: Model = field(metadata=STATIC)
    free: tuple[str, ...] = field(metadata=STATIC)
    logarithmic: tuple[bool, ...] = field(metadata=STATIC)
    folded: bool = field(metadata=STATIC)
    independent: bool = field(metadata=STATIC)
    scaled: tuple[rates.ScaledChannel, ...] = field(metadata=STATIC)
    noise: Noise
    removal: FloorRemoval | None
    rate_removal: FloorRemoval | None
    least_weight: float
    settings: Values
    known: Values
    limits: Limits
    sigma: np.ndarray

    @classmethod
    def of(cls, problem: FitProblem, folded: bool) -> Equations:
        """With `folded`, the data is compared with the size of the signal, whatever its sign."""
        limits = np.array([problem.reach(name) for name in problem.free], float)
        logarithmic = limits[:, 0] > 0
        limits[logarithmic] = np.log(limits[logarithmic])
        strides = np.where(logarithmic, _LOGARITHMIC_STRIDE, np.ptp(limits, axis=1) * _LINEAR_STRIDE)
        return cls(
            model=problem.model,
            free=problem.free,
            logarithmic=tuple(logarithmic.tolist()),
            folded=folded,
            independent=is_independent(problem.model),
            scaled=rates.scaled_channels(problem),
            noise=problem.noise,
            removal=floor_removal(problem.noise) if problem.model.measures_input else None,
            rate_removal=floor_removal(Rician()) if problem.rates and problem.noise.keeps_phase else None,
            least_weight=_LEAST_FOLDED_WEIGHT if folded else rates.least_information(problem),
            settings=problem.scan.arrays,
            known={name: np.asarray(value, float) for name, value in problem.known.items()},
            limits=Limits(limits[:, 0], limits[:, 1], strides),
            sigma=problem.sigma,
        )

    def chunk(self, rows: Rows) -> Chunk:
        """A chunk from rows of voxels."""
        data = rows.data.astype(float).transpose(3, 1, 2, 0)
        kept = None if rows.kept is None else rows.kept.astype(float).transpose(1, 2, 0)
        scale = stored(1 / sigma_of(rows, self.sigma))
        known = {name: values.astype(float) for name, values in rows.known.items()}
        return Chunk(data * scale, scale, known | values_in_data(self.model, data, kept, self.removal, scale), kept)

    def values(self, point: Vector) -> list[Array]:
        """The parameters at a point."""
        return [jnp.exp(x) if is_log else x for x, is_log in zip(point, self.logarithmic, strict=True)]

    def point(self, values: Vector) -> list[Array]:
        """The inverse of `values`, within the bounds."""
        pairs = zip(values, self.logarithmic, strict=True)
        return self.limits.clip([jnp.log(jnp.maximum(value, 1e-300)) if is_log else value for value, is_log in pairs])

    def stretches(self, values: Vector) -> list[Numbers]:
        """The derivative of each parameter along its own coordinate."""
        return [value if is_log else 1 for value, is_log in zip(values, self.logarithmic, strict=True)]

    def derived(self, point: Vector, chunk: Chunk) -> list[Quantity]:
        """Each of the model's derived quantities at a point."""
        values = self.values(point)
        shared = {name: jnp.full_like(point[0], x) for name, x in self.known.items() if name in self.model.parameters}
        own = {name: x for name, x in chunk.known.items() if name in self.model.parameters}
        tissue = {**shared, **own, **dict(zip(self.free, values, strict=True))}
        quantities = []
        for name in self.model.derived:
            value, slopes = value_and_slopes(self.model, name, self.free, tissue)
            along = [slope * stretch for slope, stretch in zip(slopes, self.stretches(values), strict=True)]
            quantities.append(Quantity(value, along))
        return quantities

    def signal(self, point: Vector, chunk: Chunk) -> Array:
        """The noise-free signal in units of sigma, (channels, measurements, voxels)."""
        own = {**chunk.known, **dict(zip(self.free, self.values(point), strict=True))}

        def of_voxels(settings: Values) -> Array:
            return jax.vmap(lambda values: self.model({**self.known, **values}, settings), -1, -1)(own)

        # vmap keeps its axis first in all that it computes. Mapping over measurements too leaves voxels last.
        signal = one_by_one(self.model, of_voxels, self.settings) if self.independent else of_voxels(self.settings)
        if self.folded:
            signal = jnp.where(self._is_negative(point, signal), signal, abs(signal))
        scaled = signal * chunk.scale
        return scaled if chunk.kept is None else scaled * chunk.kept

    def linearise(self, point: Vector, chunk: Chunk) -> tuple[Array, list[Array]]:
        """The signal, and its derivative along each coordinate."""

        signal, slope = jax.linearize(lambda x: self.signal(x, chunk), list(point))

        def along(direction: Numbers) -> Array:
            return slope([jnp.full_like(point[0], step) for step in direction])

        if self.independent:  # one direction at a time, so that the zeros fold away
            return signal, [along(direction) for direction in np.eye(len(point))]
        # All in one pass over the frames. Storing them puts the voxels last, where the sums over samples want them.
        return stored((signal, list(jax.vmap(along)(jnp.eye(len(point))))))

    def weight(self, signal: Array) -> Numbers:
        """The Fisher information in each sample."""
        weight = self.noise.information(signal)
        return jnp.maximum(weight, self.least_weight) if self.folded or self.scaled else weight

    def information(self, signal: Array, columns: Vector) -> Matrix:
        """The lower triangle of the Fisher information."""
        weight = self.weight(signal)
        return [[over_samples(weight * row * column) for column in columns[: i + 1]] for i, row in enumerate(columns)]

    def expand(self, point: Vector, chunk: Chunk) -> Quadratic:
        """−2 log likelihood near `point`, with the Fisher information as its curvature."""
        signal, columns = self.linearise(point, chunk)
        # A measured input fits itself, but for its phase.
        rows = slice(int(self.model.measures_input and not self.noise.keeps_phase), None)
        cost, residual = self._compare(point, signal, chunk, rows)
        signal, columns = signal[rows], [column[rows] for column in columns]
        return Quadratic(
            cost,
            over_samples(residual**2 + _ROUNDING * signal**2),
            [over_samples(column * residual) for column in columns],
            self.information(signal, columns),
        )

    def with_matched_rates(self, point: Vector, chunk: Chunk) -> Vector:
        """A start at which each rate gives its channel the size that it has in the data."""
        if not self.scaled:
            return point
        values = rates.lifted(self.scaled, self.values(point))
        signal = self.signal(self.point(values), chunk)
        return self.point(rates.matched(self.scaled, self.noise, values, signal, chunk.data))

    def _compare(self, point: Vector, signal: Array, chunk: Chunk, rows: slice) -> Deviance:
        if self.scaled and self.noise.has_floor:
            return rates.continued(
                self.noise, signal[rows], chunk.data[:, rows], self._is_negative(point, signal)[rows]
            )
        return self.noise.compare(signal[rows], chunk.data[:, rows])

    def _is_negative(self, point: Vector, signal: Array) -> Array:
        return rates.is_negative(self.scaled, self.values(point), signal) if self.scaled else jnp.array(False)
