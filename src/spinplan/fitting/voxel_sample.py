"""A look at a few voxels before the fit of all."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from spinplan.core.simulation import predict
from spinplan.declaration.model import INPUT
from spinplan.fitting.kernel.batching import Fitter
from spinplan.fitting.kernel.block import Estimates
from spinplan.fitting.problem import FitProblem
from spinplan.fitting.voxels import NOISE_MAP, Voxels
from spinplan.noise import Noise, in_phase

#: A pilot fit takes enough voxels for this many degrees of freedom, which fix sigma to 0.5%.
_FREEDOM = 20_000
_SURVEYED = 16_384


class Kind(NamedTuple):
    """A noise model, and whether the data that it sees are magnitudes."""

    noise: type[Noise]
    magnitude: bool

    @property
    def draws(self) -> int:
        """The number of Gaussian values behind one sample."""
        return 2 if self.magnitude else self.noise.draws


class SampleFit(NamedTuple):
    """A fit of a few voxels: data and signals with voxels last, parameter values, and which ended within bounds."""

    data: np.ndarray
    signal: np.ndarray
    values: dict[str, np.ndarray]
    interior: np.ndarray

    @classmethod
    def of(cls, fitter: Fitter, voxels: Voxels, estimates: Estimates) -> "SampleFit":
        """The curves that go with some estimates."""
        problem, data = fitter.problem, voxels.seen_by(fitter.problem.noise).parts()
        values = dict(zip(problem.free, estimates.values, strict=True))
        own = {name: flat for name, flat in voxels.maps.items() if name != NOISE_MAP}
        if problem.model.measures_input:
            own[INPUT] = in_phase(data[:, :1])[0].T
        signal = np.moveaxis(predict(problem.scan, {**problem.known, **own, **values}), 0, -1)
        signal = np.where(np.isfinite(signal), abs(signal) if fitter.folded else signal, 0)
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
        return replace(chosen, maps={name: flat for name, flat in chosen.maps.items() if name != NOISE_MAP})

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

    def fit(self, kind: Kind, sigma: np.ndarray) -> SampleFit:
        """A pilot fit of the tissue."""
        fitter = self.prepare(replace(self.problem, noise=kind.noise, sigma=sigma, magnitude=kind.magnitude))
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
