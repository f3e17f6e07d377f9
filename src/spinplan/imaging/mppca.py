"""The noise level of a series of images, by Marchenko-Pastur principal component analysis (MP-PCA)."""

import numpy as np

from spinplan.base.errors import InputError

_PATCH_VOXELS = 64
_MOST_SAMPLES = 2**21
# This many noise-only real numbers fix sigma to about 2%.
_FEWEST_NOISE_SAMPLES = 1000
# Real noise is never quite equal in all measurements. This much more spread for each eigenvalue, up to the most,
# lets a component of signal move sigma by about 1%.
_SPREAD_EACH, _SPREAD_MOST = 0.025, 0.2
# How closely two estimates of sigma must agree, and how much rougher than the median a flat patch may be.
_AGREEMENT, _ROUGHEST = 0.025, 2.5
# Above this SNR, the deviation of a magnitude is within 4% of sigma.
_GAUSSIAN_SNR = 3.0
# Eigenvalues this far below the largest are rounding error.
_ROUNDING = 1e-13


def mppca_sigma(data: np.ndarray) -> float:
    """The standard deviation of one real channel of the noise in `data`, of shape (..., K).

    The weakest principal components across the K measurements hold noise alone when their eigenvalues lie within
    the width of the Marchenko-Pastur law (Veraart and others, NeuroImage 142:394, 2016). At least two must, since
    a single eigenvalue cannot show that it is free of signal. The bright voxels are tried first. Where K is too
    small for that, the image's structure stands in for more measurements: the same test runs on its flattest
    patches, less their means, and last on the background. Voxels that are all zero, or not finite, are ignored.

    Real data with next to no negative values is taken as magnitudes. Their noise is Gaussian only at high SNR, so
    the background and the measurements with an SNR under 3 are left out.

    The noise is assumed to be independent between measurements and equal in all. Where it varies across the image,
    the result is its RMS over the voxels that were used. Raises InputError where no noise floor can be shown.
    """
    data = np.asarray(data)
    if data.ndim < 2 or data.shape[-1] < 2 or data.size == 0:
        raise InputError(f"MP-PCA needs voxels with two or more measurements, not shape {data.shape}. Give sigma.")
    patches = _patches(data)
    usable = np.isfinite(patches).all(axis=-1) & patches.any(axis=-1)
    if not usable.any():
        raise InputError("MP-PCA found only voxels that are zero or not finite. Check the data and the mask.")
    patches[~usable] = 0
    bright = _bright(patches, usable)
    if np.iscomplexobj(patches) or np.mean(patches[usable] < 0) > 0.01:
        return _sigma(patches, [bright, usable])

    level = np.quantile(patches[bright], 0.25, axis=0)
    # The weakest eigenvalue gives a first sigma even where the noise floor has made the eigenvalues unequal.
    sigma = _flat_floor(patches, bright) or np.sqrt(_eigenvalues(patches[bright])[-1])
    for _ in range(2):
        strong = level >= _GAUSSIAN_SNR * sigma
        if strong.sum() < 2:
            raise InputError(
                f"MP-PCA of magnitudes needs two or more measurements with an SNR above {_GAUSSIAN_SNR:g}; "
                f"{strong.sum()} of {strong.size} can be shown to have that. Give sigma or a region of noise."
            )
        sigma = _sigma(patches[..., strong], [bright])
    return float(sigma)


def _sigma(patches: np.ndarray, regions: list[np.ndarray]) -> float:
    """The noise level in the first of `regions` (masks of shape (patches, voxels)) that shows a noise floor."""
    for region in regions:
        if sigma := _noise_floor(patches[region]) or _flat_floor(patches, region):
            return sigma
    raise InputError(
        f"MP-PCA finds no two components of noise alone in {patches.shape[-1]} measurements of {regions[-1].sum():,} "
        "voxels, nor in their flat regions. Either they are too few, or motion or filtering hides the noise floor. "
        "Give sigma or a region of noise, or use more measurements."
    )


def _patches(data: np.ndarray) -> np.ndarray:
    """Blocks of neighbouring voxels, padded with zeros: (patches, voxels, K). A large image gives a sample."""
    shape = np.array(data.shape[:-1])
    block = np.ones_like(shape)
    while block.prod() < _PATCH_VOXELS and (block < shape).any():
        block[np.argmin(np.where(block < shape, block, _PATCH_VOXELS))] *= 2
    counts = -(-shape // block)
    corners = np.indices(tuple(counts)).reshape(len(shape), -1) * block[:, None]
    occupied = data.any(axis=-1)
    for axis, step in enumerate(block):
        occupied = np.logical_or.reduceat(occupied, np.arange(0, shape[axis], step), axis=axis)
    corners = corners[:, occupied.ravel()]
    most = max(_MOST_SAMPLES // (_PATCH_VOXELS * data.shape[-1]), 64)
    if corners.shape[1] > most:
        corners = np.random.default_rng(0).choice(corners, most, replace=False, axis=1)
    index = corners[:, :, None] + np.indices(tuple(block)).reshape(len(shape), 1, -1)
    last = shape[:, None, None] - 1
    patches = data[tuple(np.minimum(index, last))].astype(np.result_type(data, np.float64))
    patches[(index > last).any(axis=0)] = 0
    return patches


def _bright(patches: np.ndarray, usable: np.ndarray) -> np.ndarray:
    """Voxels that are strong in the first principal component, a choice that leaves the others' noise unbiased."""
    rows = patches[usable]
    strength = np.abs(patches @ np.linalg.eigh(rows.conj().T @ rows)[1][:, -1])
    typical = np.average(strength[usable], weights=strength[usable])
    return usable & (strength >= 0.4 * typical)


def _flat_floor(patches: np.ndarray, region: np.ndarray) -> float | None:
    """Sigma from as many of the flattest patches, less their means, as show a noise floor."""
    # Half of each patch ranks it and the other half is measured: ranking on the measured noise would bias it low.
    half = np.repeat(np.random.default_rng(0).permutation(_PATCH_VOXELS // 2) % 2 == 0, 2)[: region.shape[1]]
    ranked, measured = region & half, region & ~half
    keep = (ranked.sum(axis=1) >= 4) & (measured.sum(axis=1) >= 4)
    ranked, measured, patches = ranked[keep], measured[keep], patches[keep]
    order = np.argsort(_roughness(patches, ranked))
    residuals, roughness = _centred(patches, measured)[order], _roughness(patches, measured)[order]
    measured = measured[order]
    steps, paired = np.diff(patches[order], axis=1)[:, ::2] / np.sqrt(2), measured[:, :-1:2] & measured[:, 1::2]
    count = len(order)
    while count:
        # An edge can cross the measured half of a patch alone.
        flat = np.flatnonzero(roughness[:count] <= _ROUGHEST * np.median(roughness[:count]))
        rows = residuals[flat][measured[flat]]
        if sigma := _noise_floor(rows, fewest=4):
            return sigma
        # Smooth signal can make a few eigenvalues equal by chance, but it all but cancels between neighbours.
        sigma, between = _noise_floor(rows), _noise_floor(steps[flat][paired[flat]])
        if sigma and between and abs(between / sigma - 1) < _AGREEMENT:
            return sigma
        count = count * 2 // 3
    return None


def _roughness(patches: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    return (np.abs(_centred(patches, chosen)) ** 2).sum(axis=(1, 2)) / chosen.sum(axis=1)


def _centred(patches: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """The chosen voxels less their patch's mean, scaled to keep the variance of the noise; zero elsewhere."""
    weights = chosen[..., None]
    count = weights.sum(axis=1, keepdims=True)
    return (patches - (patches * weights).sum(axis=1, keepdims=True) / count) * weights * np.sqrt(count / (count - 1))


def _eigenvalues(rows: np.ndarray) -> np.ndarray:
    """Variance per real channel along each principal component, largest first."""
    channels = 2 if np.iscomplexobj(rows) else 1
    return np.linalg.svd(rows, compute_uv=False) ** 2 / (max(rows.shape) * channels)


def _noise_floor(rows: np.ndarray, fewest: int = 2) -> float | None:
    """Sigma from the longest tail of eigenvalues that is no wider than the Marchenko-Pastur law, if there is one."""
    if not rows.size:
        return None
    values, length = _eigenvalues(rows), max(rows.shape)
    channels = 2 if np.iscomplexobj(rows) else 1
    for rank in range(len(values) - fewest + 1):
        # Each signal component takes a degree of freedom from both sides of the matrix.
        tail = values[rank:] * length / (length - rank)
        if len(tail) * (length - rank) * channels < _FEWEST_NOISE_SAMPLES or tail[-1] <= _ROUNDING * values[0]:
            return None
        width = 4 * np.sqrt(len(tail) / (length - rank)) + min(_SPREAD_EACH * len(tail), _SPREAD_MOST)
        if tail[0] - tail[-1] <= width * tail.mean():
            return float(np.sqrt(tail.mean()))
    return None
