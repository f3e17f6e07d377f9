"""Hyperpolarized curves by matrix exponentials over short steps. It shares no code with the models."""

import numpy as np
from scipy.linalg import expm

RELAXATION = (1 / 30, 1 / 25, 1 / 15, 1 / 25)
SUBSTEPS = 30


def curves(rates=(0.02,), flips=(20, 30, 30), times=None, arrival=2.0, profile=(1.0,), relaxation=RELAXATION):
    """Signals (channels, frames) with a pyruvate peak of 1. The bolus may arrive before the first frame."""
    times = 3.0 * np.arange(20) if times is None else np.asarray(times, float)
    size = len(rates) + 1
    generator = np.diag([*(-np.array(relaxation[:size])), 0.0])
    generator[0, 0] -= sum(rates)
    generator[1:size, 0], generator[0, size] = rates, 1
    angles = np.radians(np.broadcast_to(np.reshape(flips[:size], (size, -1)), (size, len(times))))
    signal = np.zeros((size, len(times)))
    for scale in profile:
        state, now = np.zeros(size + 1), min(arrival, times[0])
        for frame, time in enumerate(times):
            step = expm(generator * (time - now) / SUBSTEPS)
            for middle in now + (np.arange(SUBSTEPS) + 0.5) * (time - now) / SUBSTEPS:
                since = max(middle - arrival, 0)
                state[size] = since**3 * np.exp(-since / 2.5)
                state = step @ state
            signal[:, frame] += state[:size] * np.sin(scale * angles[:, frame])
            state[:size] *= np.cos(scale * angles[:, frame])
            now = time
    return signal / signal[0].max()


def magnitudes(signal, snr, voxels, coils=1, air=0, seed=0):
    """`voxels` noisy copies with a sigma of 1, as the root sum of squares of some coils, and then `air` empty ones."""
    exact = np.concatenate([np.broadcast_to(snr * signal, (voxels, *signal.shape)), np.zeros((air, *signal.shape))])
    rng = np.random.default_rng(seed)
    return np.sqrt((exact + rng.normal(size=exact.shape)) ** 2 + rng.chisquare(2 * coils - 1, exact.shape))
