"""A smooth map of sigma from noisy local estimates, on a coarse lattice over the image."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from scipy.special import digamma

from spinplan.imaging.noise_map.components import Tally
from spinplan.imaging.noise_map.tiles import SIDE, Tiles

#: The most cells along an axis of a tile, and along any other. Coils see nothing finer.
_MOST_CELLS, _MOST_SLICES = 32, 16
#: The widths of the Gaussian kernels to choose from, in cells. The first gives one sigma for all.
_WIDTHS = (np.inf, 12, 8, 5.5, 4, 2.8, 2, 1.4, 1)
#: A narrower kernel must predict the other half of the cells better by so many standard errors.
_CLEARLY_BETTER = 2
#: The second pass changes the logarithm of the variance by at most this much, which is 16% in sigma.
_MOST_RESTORED = 0.3
#: Every cell has this much weight everywhere, so that the map is defined far from all of them.
_FAR = 1e-30
#: The map is rounded to this bit of a float32, which is 0.1% and makes its file eight times smaller.
_LAST_BIT = np.uint32(2**14)
#: A cell with fewer degrees of freedom than this says next to nothing.
_LEAST_FREEDOM = 0.5


class Cells(NamedTuple):
    """The logarithm of the noise's variance in each cell, and one over the variance of that logarithm."""

    logarithm: np.ndarray
    weight: np.ndarray

    @property
    def freedom(self) -> float:
        """The degrees of freedom of one cell that had the weight of all."""
        weight = self.weight.sum()
        return float(weight + np.sqrt(weight**2 + 2 * weight))

    def smoothed(self, width: float) -> np.ndarray:
        """The weighted mean under a kernel.

        A second pass restores the peaks and slopes that the first flattens. It is limited, since it would overshoot
        beside a step.
        """
        total = _blurred(self.weight, width)
        first = _blurred(self.weight * self.logarithm, width) / total
        second = _blurred(self.weight * (self.logarithm - first), width) / total
        return np.asarray(first + np.clip(second, -_MOST_RESTORED, _MOST_RESTORED))

    def only(self, which: np.ndarray) -> Cells:
        """Some of the cells."""
        return Cells(self.logarithm, self.weight * which)

    def near(self) -> np.ndarray:
        """The weight in and beside each cell."""
        return _blurred(self.weight, _WIDTHS[-1])

    def best_width(self) -> float:
        """The widest kernel with which each colour of a chequerboard predicts the other about as well as with any."""
        is_white = np.indices(self.weight.shape).sum(axis=0) % 2 == 0
        white, black = self.only(is_white), self.only(~is_white)
        if not white.weight.any() or not black.weight.any():
            return _WIDTHS[0]
        predicted = [np.where(is_white, black.smoothed(width), white.smoothed(width)) for width in _WIDTHS]
        losses = (self.weight * (self.logarithm - predicted) ** 2)[:, self.weight > 0]
        worse = losses - losses[losses.sum(axis=1).argmin()]
        error = np.sqrt(((worse - worse.mean(axis=1, keepdims=True)) ** 2).sum(axis=1))
        return _WIDTHS[np.argmax(worse.sum(axis=1) <= _CLEARLY_BETTER * error)]


def merged(parts: Iterable[Cells]) -> Cells:
    """The weighted mean of several estimates of each cell."""
    logarithms, weights = map(np.array, zip(*parts, strict=True))
    total = weights.sum(axis=0)
    return Cells((logarithms * weights).sum(axis=0) / np.where(total > 0, total, 1), total)


@dataclass(frozen=True)
class Lattice:
    """The cells over an image of shape `grid`, and the `cell` of each sampled voxel. A list has one."""

    grid: tuple[int, ...]
    shape: tuple[int, ...]
    cell: np.ndarray

    @classmethod
    def of(cls, tiles: Tiles) -> Lattice:
        """The lattice for some tiles."""
        shape = tuple(_cells_along(axis, tiles) for axis in range(len(tiles.grid)))
        places = tiles.places * np.array(shape)[:, None] // np.array(tiles.grid)[:, None]
        return cls(tiles.grid, shape, np.asarray(np.ravel_multi_index(tuple(places), shape)))

    def cells(self, tallies: Sequence[Tally], sharing: float) -> Cells:
        """The estimate in each cell."""
        size = int(np.prod(self.shape))
        squares, freedom = np.zeros((2, size))
        for tally in tallies:
            squares += np.bincount(self.cell[tally.members], tally.squares, size)
            freedom += np.bincount(self.cell[tally.members], tally.freedom, size)
        told = (freedom >= _LEAST_FREEDOM) & (squares > 0)
        logarithm, weight = np.zeros((2, size))
        half = np.maximum(freedom[told] / sharing, _LEAST_FREEDOM) / 2
        # The logarithm of a chi-squared value is low on average, and its variance is near 1/h + 1/2h².
        logarithm[told] = np.log(squares[told] / freedom[told]) + (np.log(half) - digamma(half) if size > 1 else 0)
        weight[told] = half**2 / (half + 0.5)
        return Cells(logarithm.reshape(self.shape), weight.reshape(self.shape))

    def image(self, values: np.ndarray, order: Literal["C", "F"]) -> np.ndarray:
        """The cells' `values` in every voxel, by linear interpolation, as a flat float32 map."""
        image, lengths = (values.T, self.grid[::-1]) if order == "F" else (values, self.grid)
        image = image.astype(np.float32)
        for length in lengths:  # Each product moves its axis from first to last.
            count = len(image)
            centres = np.clip((np.arange(length) + 0.5) * count / length - 0.5, 0, count - 1)
            weights = np.maximum(1 - abs(centres - np.arange(count)[:, None]), 0)
            image = np.tensordot(image, weights.astype(np.float32), (0, 0))
        bits = image.ravel().view(np.uint32)
        bits += _LAST_BIT // 2
        bits &= ~(_LAST_BIT - 1)
        return bits.view(np.float32)


def _cells_along(axis: int, tiles: Tiles) -> int:
    if not tiles.plane:
        return 1
    length = tiles.grid[axis]
    return min(-(-length // SIDE), _MOST_CELLS) if axis in tiles.plane else min(length, _MOST_SLICES)


def _blurred(values: np.ndarray, width: float) -> np.ndarray:
    for length in values.shape:
        distance = np.arange(length) - np.arange(length)[:, None]
        values = np.tensordot(values, np.exp(-0.5 * (distance / width) ** 2) + _FAR, (0, 0))
    return values
