"""Whether a model leaves a pattern that voxels share, and whether another removes it.

The pattern is the mean residual of each sample. It is judged against the residuals' own scatter, and never against
an estimate of sigma, which a misfit may inflate. Residuals are (voxels, samples), and NaN where there is none.
"""

import numpy as np
from scipy.special import chdtri, fdtri

#: The probability that noise alone passes a test.
FALSE_ALARM = 1e-3
#: A smaller pattern than this share of the signal moves no value by more than about 1%.
_MATTERS = 0.003
#: A right model leaves a pattern of up to this share of the noise, from the estimator's bias at low SNR.
_ESTIMATOR_BIAS = 0.1
#: A model explains a pattern if it leaves no more than this share of its energy.
_MOST_LEFT = 0.5


def has_pattern(residuals: np.ndarray, signal: float, stated_sigma: float | None) -> bool:
    """Whether the pattern is beyond chance, and large enough to matter in a `signal` of this RMS.

    One voxel shows no scatter, so there only a sigma that the caller stated can rule a pattern out.
    """
    voxels, samples = _counts(residuals)
    energy = _pattern_energy(residuals)
    if not voxels or energy <= samples * (_MATTERS * signal) ** 2:
        return False
    if voxels == 1:
        return stated_sigma is None or bool(energy > stated_sigma**2 * chdtri(samples, FALSE_ALARM))
    variance = max(np.nansum(residuals**2) - voxels * energy, 0) / ((voxels - 1) * samples)
    return _is_beyond_noise(energy, variance, voxels, samples, (voxels - 1) * samples)


def removes_pattern(before: np.ndarray, after: np.ndarray, unknowns: int) -> bool:
    """Whether a fit with so many `unknowns` removes most of an earlier one's pattern, and more than by chance."""
    in_both = np.isfinite(before + after)
    before = np.where(in_both, before, np.nan)
    after = np.where(in_both, after, np.nan)
    voxels, samples = _counts(before)
    freedom = int(in_both.sum()) - voxels * unknowns
    if freedom < 1 or _pattern_energy(after) > _MOST_LEFT * _pattern_energy(before):
        return False
    removed = _pattern_energy(before) - _pattern_energy(after)
    return _is_beyond_noise(removed, np.nansum(after**2) / freedom, voxels, samples, freedom)


def _is_beyond_noise(energy: float, variance: float, voxels: int, samples: int, freedom: int) -> bool:
    """An F test of a pattern's energy, where `freedom` is that of the `variance` of one residual."""
    by_chance = fdtri(samples, freedom, 1 - FALSE_ALARM) / voxels
    return bool(energy > samples * variance * max(by_chance, _ESTIMATOR_BIAS**2))


def _counts(residuals: np.ndarray) -> tuple[int, int]:
    """The voxels and the samples that have a residual."""
    is_there = np.isfinite(residuals)
    return int(is_there.any(axis=1).sum()), int(is_there.any(axis=0).sum())


def _pattern_energy(residuals: np.ndarray) -> float:
    voxels = max(_counts(residuals)[0], 1)
    return float(np.sum((np.nansum(residuals, axis=0) / voxels) ** 2))
