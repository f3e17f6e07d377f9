"""The noise level in voxels that hold no signal. Data is (voxels, channels, measurements)."""

import numpy as np
from scipy.special import chdtri

_FEWEST_SAMPLES = 400
_MOST_SAMPLES = 2**18


def sampled_voxels(data: np.ndarray) -> np.ndarray:
    """Enough voxels for `background_sigma`, spread evenly, without those that are all zero or not finite."""
    rows = data[:: data.size // _MOST_SAMPLES + 1]
    return rows[np.isfinite(rows).all(axis=(1, 2)) & rows.any(axis=(1, 2))]


def region_sigma(data: np.ndarray, draws: float) -> np.ndarray:
    """The likeliest sigma of each channel, where a sample is made of `draws` Gaussian values and nothing else."""
    return np.asarray(np.sqrt(np.mean(np.abs(data) ** 2, axis=(0, 2), dtype=float) / draws))


def background_sigma(data: np.ndarray, draws: float) -> np.ndarray | None:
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


def neighbour_sigma(images: np.ndarray) -> float | None:
    """Sigma from the finest grain of bright voxels in images (x, y, ..., measurements); None unless they are smooth.

    Fine anatomy counts as noise here, so this errs on the high side.
    """
    if images.ndim < 3 or min(images.shape[:2]) < 16:
        return None
    planes = np.abs(images[: len(images) // 2 * 2, : images.shape[1] // 2 * 2]).astype(np.float32)
    a, b, c, d = (planes[i::2, j::2] for i in (0, 1) for j in (0, 1))
    dimmest = np.nan_to_num(np.minimum(np.minimum(a, b), np.minimum(c, d))).max(axis=-1)
    bright = dimmest > 0.15 * np.quantile(dimmest, 0.99)
    if bright.sum() < _FEWEST_SAMPLES / 4:
        return None
    grain = np.nanmedian(np.abs(a - b - c + d)[bright], axis=0) / (2 * 0.6745)
    return float(grain.min()) if 0 < grain.min() < np.nanstd(a[bright], axis=0)[grain.argmin()] / 2 else None
