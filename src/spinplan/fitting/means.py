"""Fits of the mean signal of several voxels: of a region, or of a voxel's similar neighbours."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from spinplan.declaration.model import SLICE
from spinplan.fitting.estimators import NLS
from spinplan.fitting.finishing import FlatMaps, finished
from spinplan.fitting.input_function.source import ResolvedInput
from spinplan.fitting.noise_level import noise_sharing
from spinplan.fitting.problem import FitProblem
from spinplan.fitting.solving import solve_resolved
from spinplan.fitting.voxels import Voxels
from spinplan.noise import Noise, Rician

#: Signals, in units of sigma, at which the variance of a magnitude is tabulated. Beyond them it is 1.
_SIGNALS = np.concatenate([[0], np.geomspace(0.05, 200, 200)])
#: A sample is part of a mean only if this share of the voxels has it. Those that lack it are often the brightest.
_NEARLY_ALL = 0.97


class Averaged(NamedTuple):
    """What is averaged of each voxel, or the means of that.

    Attributes:
        data: (voxels, channels, measurements), with zero for a sample that is left out.
        kept: In that shape, 1 for a sample that is kept; None if all are.
        known: The known maps.
        variance: The square of the relative sigma.
    """

    data: np.ndarray
    kept: np.ndarray | None
    known: dict[str, np.ndarray]
    variance: np.ndarray


@dataclass(frozen=True)
class MeanFitter:
    """The voxels of a fit, and its problem as that fit settled it.

    Attributes:
        input: Holds the problem, with its noise and any input function.
        voxels: All of them, whatever their status.
        widening: What the standard errors are multiplied by; NaN where the noise level gives none.
    """

    input: ResolvedInput
    voxels: Voxels
    widening: float

    @cached_property
    def problem(self) -> FitProblem:
        """The problem for what is averaged. Each voxel has its own phase, so complex data gives its magnitudes."""
        problem = self.input.problem
        return replace(problem, noise=Rician(), magnitude=True) if problem.noise.keeps_phase else problem

    @cached_property
    def sharing(self) -> float:
        """The number of neighbouring voxels that share one draw of noise."""
        return noise_sharing(self.voxels, self.problem)

    def columns(self, which: np.ndarray | slice) -> tuple[np.ndarray, np.ndarray]:
        """All that is to be averaged of some voxels, as (voxels, columns); and which voxels hold data."""
        block = self.voxels.take(which).seen_by(self.problem.noise)
        parts = [block.sigmas(np.ones(1)) ** 2, *block.known.values(), block.data.reshape(len(block), -1)]
        if self.voxels.kept is not None:
            parts.append(self.voxels.kept[which].reshape(len(block), -1))
        columns = np.column_stack(parts)
        has_data = np.isfinite(columns).all(axis=1) & block.data.any(axis=(1, 2))
        return np.where(has_data[:, None], columns, 0), has_data

    def unpacked(self, columns: np.ndarray) -> Averaged:
        """The parts of `columns`, or of their means."""
        variance, *known = columns[:, : 1 + len(self.voxels.known)].T
        samples = columns[:, 1 + len(known) :].reshape(len(columns), -1, *self.voxels.data.shape[1:])
        share = samples[:, 1] if samples.shape[1] > 1 else None
        return Averaged(samples[:, 0], share, dict(zip(self.voxels.known, known, strict=True)), variance)

    def fit(self, means: np.ndarray, counts: np.ndarray, threshold: Mapping[str, float] | None = None) -> FlatMaps:
        """Fit means of the `columns`, each over so many voxels."""
        independent = 1 + (counts - 1) / self.sharing
        # The floor of a mean is that of as many times more coils. One number of them serves for an octave of counts.
        octaves = np.round(np.log2(independent)) if self.problem.noise.has_floor else np.zeros(len(counts))
        whole = FlatMaps.blank(self.problem, len(counts))
        for octave in np.unique(octaves):
            which = np.flatnonzero(octaves == octave)
            problem, voxels = self._as_voxels(means[which], independent[which], 2**octave)
            solved = solve_resolved(replace(self.input, problem=problem), voxels, NLS, seed=0, screen=True)
            whole.put(which, finished(solved, voxels, self.widening, threshold or {}))
        return whole

    def _as_voxels(self, means: np.ndarray, counts: np.ndarray, nominal: float) -> tuple[FitProblem, Voxels]:
        problem, (data, share, known, variance) = self.problem, self.unpacked(means)
        relative = np.sqrt(variance)
        if share is not None:
            data = data / np.maximum(share, _NEARLY_ALL)
        if SLICE in known:
            known[SLICE] = known[SLICE].round()
        if problem.noise.has_floor:
            sigma = relative[:, None, None] * problem.sigma[:, None]
            floor = problem.noise.dimensions * (nominal / counts[:, None, None] - 1)
            data = sigma * np.sqrt(np.maximum(_mean_square(problem.noise, data / sigma) + floor, 0))
            problem = replace(problem, noise=replace(problem.noise, coils=nominal * (problem.noise.coils or 1)))
        return problem, Voxels(
            data=data,
            known={name: values.astype(np.float32) for name, values in known.items()},
            relative_sigma=(relative / np.sqrt(counts)).astype(np.float32),
            kept=None if share is None else share >= _NEARLY_ALL,
        )


def _mean_square(noise: Noise, mean: np.ndarray) -> np.ndarray:
    """The mean square of magnitudes that have this mean, in units of sigma."""
    means = noise.mean(_SIGNALS)
    return np.asarray(mean**2 + np.interp(mean, means, _SIGNALS**2 + noise.dimensions - means**2))
