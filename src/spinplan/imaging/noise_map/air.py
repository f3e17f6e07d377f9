"""What the voxels without signal show: how many coils a magnitude is made of, and the floor that they leave."""

from typing import NamedTuple

import numpy as np

#: Voxels are judged in so many bands of equal count, from the dimmest up, each with at least so many samples.
_BANDS, _FEWEST_SAMPLES = 32, 400
#: The bright voxels are those at this quantile.
_BRIGHT = 0.998
#: Values were rounded if so many pairs of them lie the least step apart, give or take this factor. A few values, as of
#: a noise-free curve, lie far apart without that.
_FEWEST_STEPS, _SAME_STEP = 3, 1.5
#: A mean is beyond chance at so many standard errors.
_BEYOND_CHANCE = 3.5
#: Rounding to whole numbers and a little filtering make one coil look like up to so many.
AS_GOOD_AS_ONE = 1.3


class Likeness(NamedTuple):
    """How like air some voxels must be.

    Attributes:
        unevenness: The share by which the mean power of a measurement may differ from that of the others.
        dim: The most power that they may have, as a share of that of the bright voxels.
    """

    unevenness: float
    dim: float


#: Air is equally strong in every measurement, but for ghosts.
WITH_GHOSTS = Likeness(unevenness=0.15, dim=0.25)


class Air(NamedTuple):
    """The dimmest voxels of an image, where they behave as noise.

    Attributes:
        coils: The number of coils whose sum of squares would scatter as much. It is far higher after denoising.
        power: The mean square of each channel.
        members: Their indices.
    """

    coils: float
    power: np.ndarray
    members: np.ndarray

    @property
    def least_quietness(self) -> float:
        """The least that its variance for one coil can be, as a share of that in tissue.

        Coils may be unequal or share noise. Air shows the mean of their variances, weighted by themselves; tissue may
        show the largest, which is at most the root of the number of coils times that.
        """
        return float(self.coils**-0.5)


def find_air(sizes: np.ndarray, likeness: Likeness = WITH_GHOSTS) -> Air | None:
    """The air among magnitudes (voxels, channels, measurements); None if the dimmest voxels hold a signal.

    In air, each measurement's share of a voxel's energy follows a Dirichlet law whose parameter is the number of
    coils. Those shares do not depend on the energy, so neither choosing dim voxels nor an uneven sigma biases it.
    """
    count = sizes.shape[2]
    whole = np.flatnonzero(holds_data(sizes) & sizes.all(axis=(1, 2)))
    bands = min(len(whole) * sizes.shape[1] * count // _FEWEST_SAMPLES, _BANDS)
    if count < 2 or bands < 2:
        return None
    power = sizes[whole].astype(float) ** 2
    level = power.mean(axis=2)
    order = np.argsort(level.sum(axis=1), kind="stable")
    bright, step = np.quantile(level.sum(axis=1), _BRIGHT), rounding_step(sizes)

    found, coils = [], []
    for band in np.array_split(order, bands):
        shares = (power[band] / level[band, :, None]).reshape(-1, count)
        variance = shares.var(axis=0, ddof=1).mean()
        is_steady = abs(shares.mean(axis=0) - 1).max() < likeness.unevenness + _BEYOND_CHANCE * np.sqrt(
            variance / len(shares)
        )
        scatter = np.sqrt(variance * level[band].mean()) / 2
        if not is_steady or level[band].sum(axis=1).mean() > likeness.dim * bright:
            break
        if scatter > step:  # Otherwise it is rounding that scatters.
            found.append(band)
            coils.append(((count - 1) / variance - 1) / count)
    if not found:
        return None
    members, typical = np.concatenate(found), float(np.median(coils))
    return Air(typical if typical > AS_GOOD_AS_ONE else 1, np.median(level[members], axis=0), whole[members])


def holds_data(data: np.ndarray) -> np.ndarray:
    """Which voxels of (voxels, channels, measurements) are finite, and not a background filled with one value."""
    if not data.size:
        return np.zeros(len(data), bool)
    first = data[:, 0, 0]
    is_constant = (data == first[:, None, None]).all(axis=(1, 2))
    # Rounded noise is constant now and then. A fill is so in most of the voxels that have its value, side by side.
    values, places = np.unique(first[is_constant], return_inverse=True)
    repeats = (is_constant & np.roll(is_constant, 1) & (first == np.roll(first, 1)))[is_constant]
    is_fill = (values == 0) | (2 * np.bincount(places, repeats) > np.bincount(places))
    is_filled = is_constant & np.isin(first, values[is_fill])
    return np.asarray(np.isfinite(data).all(axis=(1, 2)) & ~is_filled)


def rounding_step(data: np.ndarray) -> float:
    """The least difference between two values of real `data`: 1 for whole numbers, and next to nothing for floats."""
    values = np.unique(data[:: data.size // 2**14 + 1])
    steps = np.diff(values.astype(float))
    is_least = steps < _SAME_STEP * steps.min(initial=np.inf)
    return float(steps.min()) if is_least.sum() >= _FEWEST_STEPS else 0.0


def region_sigma(data: np.ndarray, dimensions: float) -> np.ndarray:
    """The likeliest sigma of each channel of (voxels, channels, measurements) that hold noise alone."""
    return np.asarray(np.sqrt(np.mean(np.abs(data).astype(float) ** 2, axis=(0, 2)) / dimensions))
