"""A look at a few voxels before the fit of all."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from spinplan.core.simulation import predict
from spinplan.fitting.kernel.batching import Fitter
from spinplan.fitting.kernel.block import Estimates
from spinplan.fitting.model_free import measured_values
from spinplan.fitting.problem import FitProblem
from spinplan.fitting.voxels import Voxels
from spinplan.noise import Noise

#: A pilot fit takes enough voxels for this many degrees of freedom, which fix sigma to 0.5%.
_FREEDOM = 20_000
_SURVEYED = 16_384


class SampleFit(NamedTuple):
    """A fit of a few voxels: data and signals with voxels last, parameter values, and which ended within bounds."""

    data: np.ndarray
    signal: np.ndarray
    values: dict[str, np.ndarray]
    interior: np.ndarray

    @classmethod
    def of(cls, fitter: Fitter, voxels: Voxels, estimates: Estimates) -> "SampleFit":
        """The curves that go with some estimates."""
        problem, weights = fitter.problem, voxels.weights()
        data = voxels.seen_by(problem.noise).parts()
        values = dict(zip(problem.free, estimates.values, strict=False))
        measured = {name: curves.T for name, curves in measured_values(problem, voxels).items()}
        signal = np.moveaxis(predict(problem.scan, {**problem.known, **voxels.known, **measured, **values}), 0, -1)
        signal = np.where(np.isfinite(signal), abs(signal) if fitter.folded else signal, 0)
        if weights is not None:
            signal = signal * weights
        return cls(data, signal, values, ~estimates.at_edge & ~estimates.unfinished)

    def trusted(self) -> "SampleFit":
        """The voxels that ended within the bounds, if any did."""
        if self.interior.all() or not self.interior.any():
            return self
        kept = self.interior
        values = {name: flat[kept] for name, flat in self.values.items()}
        return SampleFit(self.data[..., kept], self.signal[..., kept], values, kept[kept])


@dataclass(frozen=True)
class VoxelSample:
    """Samples of the data. `prepare` gives the maximum-likelihood fitter of a problem."""

    problem: FitProblem
    voxels: Voxels
    prepare: Callable[[FitProblem], Fitter]

    @cached_property
    def everywhere(self) -> Voxels:
        """Voxels from the whole image."""
        return self.voxels.take(self.voxels.sample(_SURVEYED)).usable()

    @cached_property
    def inside(self) -> Voxels:
        """Voxels from within the mask."""
        mask = self.voxels.mask
        return self.everywhere if mask is None else self.voxels.take(self.voxels.sample(_SURVEYED, mask)).usable()

    @cached_property
    def tissue(self) -> Voxels:
        """Bright voxels within the mask."""
        inside = self.inside
        if not len(inside):
            return inside
        energy = inside.energy().sum(axis=1)
        bright = _brightest(energy, energy > 0)
        # A few voxels of fat or vessel may outshine the tissue, which is then the larger group below them.
        while bright.mean() < 0.1 and (below := _brightest(energy, ~bright)).sum() > 3 * bright.sum():
            if not _share_a_curve(inside.data[below][:1024]):
                break
            bright |= below
        chosen = inside.take(inside.sample(min(_FREEDOM // max(self.problem.freedom, 1), 8192), bright))
        return replace(chosen, sigma=None)

    @cached_property
    def level(self) -> float:
        """The size of a bright sample."""
        return (
            float(np.quantile(np.abs(self.tissue.data[:: len(self.tissue) // 512 + 1]).max(axis=(1, 2)), 0.9))
            if len(self.tissue)
            else 1
        )

    @property
    def negligible(self) -> np.ndarray:
        """A sigma so small that any likelihood turns into least squares."""
        return np.full(self.problem.scan.channels, 1e-6 * self.level)

    def with_amplitudes(self, problem: FitProblem) -> FitProblem:
        """The problem with the tissue's range of amplitudes, which sets the SNR that an estimator trains for."""
        name = problem.model.amplitude
        if name is None or name not in problem.free or not len(self.tissue):
            return problem
        low, high = np.quantile(np.abs(self.fit(problem).trusted().values[name]), [0.05, 0.95])
        return replace(problem, expected={name: (low, high)})

    def under(self, noise: Noise, magnitude: bool, sigma: np.ndarray | None = None) -> FitProblem:
        """The problem under some noise; by default, so little that any likelihood turns into least squares."""
        return replace(
            self.problem, noise=noise, magnitude=magnitude, sigma=self.negligible if sigma is None else sigma
        )

    def fit(self, problem: FitProblem) -> SampleFit:
        """A fit of the tissue."""
        fitter = self.prepare(problem)
        return SampleFit.of(fitter, self.tissue, fitter(self.tissue))


def _brightest(energy: np.ndarray, among: np.ndarray) -> np.ndarray:
    """Those of some voxels whose signal is at least 15% of nearly the strongest."""
    return np.asarray(among & (energy >= 0.15**2 * np.quantile(energy[among], 0.998, method="lower")))


def _share_a_curve(data: np.ndarray) -> bool:
    """Whether voxels follow one curve that is not flat, far more closely than noise does."""
    sizes = np.abs(data).reshape(len(data), -1).astype(float)
    shapes = sizes / np.linalg.norm(sizes, axis=1, keepdims=True)
    curve = shapes.mean(axis=0)
    return bool(1 - curve @ curve < 0.1 * (1 - 1 / len(curve)) and curve.max() > 1.2 * curve.min())
