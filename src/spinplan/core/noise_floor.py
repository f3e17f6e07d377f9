"""Magnitudes as signed values whose mean is the signal, for sums that the noise floor would otherwise raise.

No function of one magnitude is unbiased right down to zero. This one has the least bias that a modest rise in
variance buys, and follows from the noise model's own likelihood.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
import scipy

from spinplan.noise import Level, Noise, Numbers

#: The table covers magnitudes in so many steps of this share of sigma. Beyond, the bias falls as 1 / size.
_ENTRIES, _STEP = 256, 0.125
#: A magnitude lies within so many sigma of its mean.
_SCATTER = 6.0
#: What a unit of variance costs, against one of squared bias. A sum of about 1 / this samples has the least error.
_VARIANCE_COST = 0.02
#: No signal at all counts as much as so many other steps: frames before an arrival, and channels that stay empty.
_EMPTY_WEIGHT = 8.0
#: Magnitudes that never occur would leave the system singular, so each is drawn this little towards itself.
_RIDGE = 1e-12


class FloorRemoval(NamedTuple):
    """At evenly spaced magnitudes from the `lowest`, in units of sigma: what to take off each, and the scatter left."""

    lowest: Numbers
    excess: Numbers
    scatter: Numbers

    def signed(self, magnitude: Numbers) -> Numbers:
        """The estimate of the signal. Both are in units of sigma, as NumPy or JAX arrays."""
        xp, last = magnitude.__array_namespace__(), self.lowest + _STEP * (_ENTRIES - 1)
        place = self._place(magnitude)
        below = xp.minimum(place.astype("int32"), _ENTRIES - 2)
        excess = self.excess[below] + (place - below) * xp.diff(self.excess)[below]
        return magnitude - excess * last / xp.maximum(magnitude, last)

    def error(self, magnitude: Numbers) -> Numbers:
        """The standard error of `signed`. The nearest entry is within 3% of it."""
        return self.scatter[(self._place(magnitude) + 0.5).astype("int32")]

    def _place(self, magnitude: Numbers) -> Numbers:
        """Where it lies among the entries. Their steps are even, which spares it a search."""
        xp = magnitude.__array_namespace__()
        return xp.fmin(xp.fmax((magnitude - self.lowest) / _STEP, 0), _ENTRIES - 1)


def floor_removal(noise: Noise) -> FloorRemoval | None:
    """The table for a noise model; None if it has no floor."""
    return _table(noise.at(Level())) if noise.has_floor else None


@lru_cache(maxsize=16)
def _table(noise: Noise) -> FloorRemoval:
    lowest = max(noise.dimensions**0.5 - _SCATTER, _STEP / 2)
    highest = lowest + _ENTRIES * _STEP + _SCATTER
    signals = np.arange(0, np.sqrt(highest**2 - noise.dimensions), _STEP)
    means = noise.mean(signals)
    magnitudes = np.arange(lowest, highest + _SCATTER, _STEP)
    chances = _chances(noise, signals, magnitudes)

    weights = np.where(signals == 0, _EMPTY_WEIGHT, 1)
    weighted = chances.T * weights
    occurrence = weighted.sum(axis=1)
    matrix = weighted @ chances + np.diag(_VARIANCE_COST * occurrence + _RIDGE)
    estimates = np.linalg.solve(matrix, (1 + _VARIANCE_COST) * weighted @ signals + _RIDGE * magnitudes)

    variances = chances @ estimates**2 - (chances @ estimates) ** 2
    scatter = np.interp(magnitudes, means, np.sqrt(variances))
    return FloorRemoval(lowest, (magnitudes - estimates)[:_ENTRIES], scatter[:_ENTRIES])


def _chances(noise: Noise, signals: np.ndarray, magnitudes: np.ndarray) -> np.ndarray:
    """The probability (signals, magnitudes) of each step: that of noise alone, times the likelihood ratio."""
    signal, magnitude = (grid.ravel() for grid in np.meshgrid(signals, magnitudes, indexing="ij"))
    cost = noise.compare(signal[None, None], magnitude[None, None, None]).cost.reshape(len(signals), -1)
    logarithms = (noise.dimensions - 1) * np.log(magnitudes) - magnitudes**2 / 2 - (cost - cost[0]) / 2
    return np.asarray(scipy.special.softmax(logarithms, axis=1))
