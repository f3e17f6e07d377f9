"""A look at a few voxels before the fit of all."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import chdtri

from spinplan.core.simulation import predict
from spinplan.fitting.kernel.batching import Fitter
from spinplan.fitting.kernel.block import Estimates
from spinplan.fitting.model_free import measured_values
from spinplan.fitting.problem import FitProblem
from spinplan.fitting.voxels import Voxels
from spinplan.noise import Noise

#: A fit of the tissue takes enough voxels for this many degrees of freedom, up to the most, from among so many.
_FREEDOM, _MOST_FITTED, _SURVEYED = 8192, 2048, 16_384
#: A voxel holds a signal if noise alone has so much energy with this probability or less.
_SURELY_SIGNAL = 1e-6
#: It is bright with this share of the signal of nearly the strongest. A few voxels of fat or vessel may outshine the
#: tissue, so that is a quantile: of those with a signal or, until sigma is known, of all.
_BRIGHT, _STRONGEST, _STRONGEST_OF_ALL = 0.15, 0.9, 0.998


class SampleFit(NamedTuple):
    """A fit of a few voxels: data and signals with voxels last, parameter values, and which ended within bounds."""

    data: np.ndarray
    signal: np.ndarray
    values: dict[str, np.ndarray]
    interior: np.ndarray

    @classmethod
    def of(cls, fitter: Fitter, voxels: Voxels, estimates: Estimates) -> SampleFit:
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

    def trusted(self) -> SampleFit:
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
    has_sigma: bool = False

    def at(self, problem: FitProblem, sigma: np.ndarray | None, relative: np.ndarray | None) -> VoxelSample:
        """The sample for a `problem` whose noise has this `sigma`, if any, times each voxel's `relative` one."""
        used = self.negligible if sigma is None else np.maximum(sigma, self.negligible / 10)
        voxels = replace(self.voxels, relative_sigma=relative)
        return VoxelSample(replace(problem, sigma=used), voxels, self.prepare, has_sigma=sigma is not None)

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
        energy = inside.energy()
        candidates = np.ones(len(inside), bool)
        if self.has_sigma:
            draws = self.problem.draws * math.prod(inside.data.shape[1:])
            candidates = (energy / inside.sigmas(self.problem.sigma) ** 2).sum(axis=1) > chdtri(draws, _SURELY_SIGNAL)
        if candidates.any():
            energy = energy.sum(axis=1)
            strongest = np.quantile(
                energy[candidates], _STRONGEST if self.has_sigma else _STRONGEST_OF_ALL, method="lower"
            )
            candidates &= energy >= _BRIGHT**2 * strongest
        return inside.take(inside.sample(min(_FREEDOM // max(self.problem.freedom, 1), _MOST_FITTED), candidates))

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
