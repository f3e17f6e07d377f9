"""Noise whitening: the mix of coils whose noise is independent, with a deviation of 1 in each real channel."""

import numpy as np

from spinplan.reconstruction.kspace import KSpace, centre, to_image

#: So many outer lines give ample samples of the noise. More would only lie nearer the signal.
_MOST_LINES = 1024
#: One line in so many counts as outer, and one position in so many as quiet. An object seldom reaches either.
_OUTER_ONE_IN, _QUIET_ONE_IN = 4, 10
#: Noise is sought within this multiple of the field of view. Further out, the receiver's filter falls.
_NEAR_MARGIN = 4 / 3
#: With fewer, the covariance is so uncertain that whitening by it would cost more than about 6% of the SNR.
_FEWEST_SAMPLES_PER_COIL = 8
#: A mix of coils whose noise power is this far below the largest is a dead or duplicated channel.
_DEAD = 1e-8
#: Two noise levels that differ by more than this factor are on different scales: the error of an estimate is far less.
_MISMATCH = 2.5


def whitening(kspace: KSpace, averages: np.ndarray, readout: float) -> tuple[np.ndarray | None, list[str]]:
    """W of shape (coils, channels) that makes `samples @ W` white, or None if the noise is unknown; and notes.

    `averages` counts the readouts in each line, (y, z, K), and `readout` is the share of a line that was sampled.
    """
    profiles = _outer_profiles(kspace, averages) / np.sqrt(readout)
    estimated = _estimated_whitener(profiles, kspace.kept[0])
    measured = None if kspace.noise is None else _whitener(kspace.noise)
    if kspace.noise is None:
        cause = "There are no noise lines"
    elif measured is None:
        cause = "The noise samples are too few"
    else:
        ratio = None if estimated is None else _mismatch(measured, estimated, _quietest(profiles))
        if ratio is None:
            return measured, []
        cause = f"The noise in the data is {ratio:.3g} times that of the noise lines"
    if estimated is None:
        return None, [f"{cause}, and the data gives no estimate: the coils are not whitened and there is no noise map."]
    return estimated, [
        f"{cause}, so the noise was estimated from the quietest part of outer k-space. "
        "It is too high if the object spans the whole readout."
    ]


def _estimated_whitener(profiles: np.ndarray, kept: int) -> np.ndarray | None:
    """The whitener that the data's own outer `profiles` give, of which the image keeps `kept` positions."""
    positions = profiles.shape[1]
    near = centre(positions, min(positions, int(kept * _NEAR_MARGIN)))
    whitener = _whitener(_quietest(profiles[:, near]))
    # Noise fills every coil that works, so samples that span fewer are signal.
    working_coils = np.count_nonzero(profiles.any(axis=(0, 1)))
    if whitener is None or whitener.shape[1] < working_coils:
        return None
    return whitener


def _mismatch(measured: np.ndarray, estimated: np.ndarray, quiet: np.ndarray) -> float | None:
    """The data's noise over that of the noise lines, if they are plainly on different scales."""
    ratios = np.linalg.svd(np.linalg.pinv(estimated) @ measured, compute_uv=False)
    greatest, least = ratios[0], ratios[-1]
    # Signal can also raise the estimate, but not alike in every mix of coils, nor in the oversampled margin too.
    in_margin = np.sqrt(np.mean(np.abs(quiet @ measured) ** 2) / 2)
    alike = greatest < _MISMATCH * least
    higher = alike and min(least, in_margin) > _MISMATCH
    lower = greatest < 1 / _MISMATCH
    return float(np.median(ratios)) if higher or lower else None


def _whitener(noise: np.ndarray) -> np.ndarray | None:
    """The mix (coils, channels) that whitens `noise` (samples, coils), or None if there is too little of it."""
    count, coils = noise.shape
    if count < _FEWEST_SAMPLES_PER_COIL * coils or not noise.any():
        return None
    noise = noise.astype(np.complex128)
    # Dividing by count - coils makes the inverse of the covariance unbiased, and that is what weights the coils.
    powers, mixes = np.linalg.eigh(noise.conj().T @ noise / (2 * (count - coils)))
    alive = powers > _DEAD * powers[-1]
    return (mixes[:, alive] / np.sqrt(powers[alive])).astype(np.complex64)


def _outer_profiles(kspace: KSpace, averages: np.ndarray) -> np.ndarray:
    """The outer lines, transformed along the readout: (lines, x, coils)."""
    y, z, measurement = np.nonzero(averages)
    ny, nz, _ = averages.shape
    radius = np.hypot((y - ny // 2) / ny, 0 if kspace.multislice else (z - nz // 2) / nz)
    count = min(max(len(y) // _OUTER_ONE_IN, 2), _MOST_LINES)  # `_quietest` needs two
    outer = np.argsort(-radius, kind="stable")[:count]
    y, z, measurement = y[outer], z[outer], measurement[outer]
    # Averaging has lowered the noise of a line, so each is scaled back to that of one readout.
    lines = kspace.data[:, y, z, :, measurement] * np.sqrt(averages[y, z, measurement])[:, None, None]
    return to_image(lines, [1])


def _quietest(profiles: np.ndarray) -> np.ndarray:
    """The quietest positions, as (samples, coils). That is noise alone if the object does not reach it."""
    # Other lines rank the positions than are returned: ranking on the returned noise would bias it low.
    _, positions, coils = profiles.shape
    power = (np.abs(profiles[::2]) ** 2).sum(axis=(0, 2))
    quiet = np.argsort(power)[: max(positions // _QUIET_ONE_IN, 1)]
    return profiles[1::2, quiet].reshape(-1, coils)
