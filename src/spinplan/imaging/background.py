"""The noise level in voxels that hold no signal. Data is (voxels, channels, measurements)."""

import numpy as np
from scipy.special import chdtri

_FEWEST_SAMPLES = 400


def region_sigma(data: np.ndarray, draws: int) -> np.ndarray:
    """The likeliest sigma of each channel, where a sample is made of `draws` Gaussian values and nothing else."""
    return np.asarray(np.sqrt(np.mean(np.abs(data) ** 2, axis=(0, 2), dtype=float) / draws))


def background_sigma(data: np.ndarray, draws: int) -> np.ndarray | None:
    """The sigma of each channel in the dimmest voxels, or None unless they behave as pure noise does."""
    power = np.abs(data).astype(float) ** 2
    energy, freedom = power.sum(axis=2), draws * data.shape[2]
    variance = np.quantile(energy, 0.05, axis=0) / chdtri(freedom, 0.9)
    for _ in range(8):
        quiet = (energy < variance * chdtri(freedom, 0.003)).all(axis=1)
        if quiet.sum() * data.shape[2] < _FEWEST_SAMPLES:
            return None
        variance = np.median(energy[quiet], axis=0) / chdtri(freedom, 0.5)
    # Noise is as strong in every measurement, and varies within a voxel as much as its distribution says.
    level = power[quiet].mean(axis=0) / (variance * draws)[:, None]
    steady = np.abs(level - 1).max() < 0.25 + 5 / np.sqrt(quiet.sum())
    spread = power[quiet].var(axis=2, ddof=1).mean(axis=0) / (2 * draws * variance**2) if data.shape[2] > 1 else 0
    return np.sqrt(variance) if steady and np.all((spread > 0.6) & (spread < 1.8)) else None
