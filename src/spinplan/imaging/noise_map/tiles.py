"""A sample of an image in small square tiles, which keeps each voxel's neighbours."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from spinplan.numerics.spread import one_from_each_run

#: A tile is so many voxels across. Noise hardly changes within one, and its 64 voxels fix sigma to 9% or better.
SIDE = 8
#: The share of a large image that is sampled, and the least and the most voxels and samples that this may come to.
_SHARE, _FEWEST_VOXELS, _MOST_VOXELS, _MOST_SAMPLES = 0.01, 2**15, 2**17, 2**19
#: A list has one sigma, which about so many samples fix to 0.6%. It takes so many voxels at least, to show its kinds.
_SAMPLES_OF_A_LIST, _FEWEST_IN_A_LIST = 2**15, 2**12
#: So many times more tiles than are wanted are looked at, since some hold only zeros.
_CANDIDATES = 3
#: Neighbours that share more of their noise than this cannot be told from a smooth signal within a tile.
_MOST_CORRELATION = 0.65
#: The sharing depends on how much correlation was lost, and that on the sharing. It settles in so many rounds.
_ROUNDS = 3


@dataclass(frozen=True)
class Tiles:
    """Voxels, tile after tile. A tile at the image's edge has fewer.

    Attributes:
        grid: The shape of the image.
        plane: The two axes that tiles lie along; none for a list of voxels, whose order means nothing.
        places: The indices of each voxel, (axes, voxels).
    """

    grid: tuple[int, ...]
    plane: tuple[int, ...]
    places: np.ndarray

    @classmethod
    def of(cls, images: np.ndarray, share: float = 1) -> Tiles:
        """Tiles spread evenly over the parts of `images`, (..., channels, measurements), that are not zero.

        They are as many as a noise map needs, or this `share` of that.
        """
        grid, samples = images.shape[:-2], math.prod(images.shape[-2:])
        longest = np.sort(np.argsort(np.negative(grid), kind="stable")[:2])
        plane = tuple(longest.tolist()) if sum(length > 1 for length in grid) > 1 else ()
        sides = np.array([SIDE if axis in plane else 1 for axis in range(len(grid))])
        wanted = min(np.clip(_SHARE * math.prod(grid), _FEWEST_VOXELS, _MOST_VOXELS), _MOST_SAMPLES / samples)
        if not plane:
            wanted = min(wanted, max(_SAMPLES_OF_A_LIST / samples, _FEWEST_IN_A_LIST))
        count = max(int(share * wanted), SIDE**2) // math.prod(sides)
        corners = _corners(images, sides, count)
        places = corners[:, :, None] + np.indices(sides.tolist()).reshape(len(grid), 1, -1)
        places = places.reshape(len(grid), -1)
        return cls(grid, plane, places[:, (places < np.array(grid)[:, None]).all(axis=0)])

    def flat(self, order: Literal["C", "F"] = "C") -> np.ndarray:
        """The index of each voxel in the flattened image."""
        return np.asarray(np.ravel_multi_index(tuple(self.places), self.grid, order=order))

    def take(self, which: np.ndarray) -> Tiles:
        """Some of the voxels."""
        return Tiles(self.grid, self.plane, self.places[:, which])

    def sharing(self, noise: np.ndarray) -> float:
        """How many voxels share one draw of `noise`, (voxels, samples). It is 1 unless the image was interpolated.

        The noise of each tile has lost its mean and its slopes, and with them some of its correlation.
        """
        flat, correlations = self.flat(), []
        size = np.linalg.norm(noise, axis=1)
        order = np.argsort(flat)
        for axis in self.plane:
            beside = flat + math.prod(self.grid[axis + 1 :])
            other = order[np.minimum(np.searchsorted(flat, beside, sorter=order), len(flat) - 1)]
            paired = np.flatnonzero(flat[other] == beside)
            other = other[paired]
            # Each pair counts alike, however strong its noise.
            power = (size[paired] ** 2 + size[other] ** 2) / 2
            agreement = np.einsum("vk,vk->v", noise[paired], noise[other])[power > 0] / power[power > 0]
            if len(agreement) > SIDE**2:
                correlations.append(_correlation(agreement.mean(), noise.shape[1]))
        sharing = 1.0
        for _ in range(_ROUNDS):
            lost = (1 + len(self.plane)) * sharing / SIDE**2
            sharing = np.prod(1 + 2 * np.clip(lost + (1 - lost) * np.array(correlations), 0, _MOST_CORRELATION))
        return float(sharing)


def _correlation(agreement: float, samples: int) -> float:
    """Pairs of short curves, each scaled by its own power, agree less than their noise is correlated."""
    return agreement * (1 + (1 - agreement**2) / samples)


def _corners(images: np.ndarray, sides: np.ndarray, count: int) -> np.ndarray:
    """The first voxels (axes, tiles) of at most `count` tiles that hold data.

    The first voxels of some tiles tell where the data is, unless they find too little. Then every voxel is read.
    """
    shape = tuple((-(-np.array(images.shape[:-2]) // sides)).tolist())

    def corners(tiles: np.ndarray) -> np.ndarray:
        return np.asarray(np.unravel_index(tiles, shape) * sides[:, None])

    tiles = one_from_each_run(math.prod(shape), _CANDIDATES * count)
    if len(tiles) > count:
        tiles = tiles[(abs(images[tuple(corners(tiles))]) > 0).any(axis=(1, 2))]
        if len(tiles) < count / _CANDIDATES:
            occupied = (abs(images) > 0).any(axis=(-2, -1))
            for axis, side in enumerate(sides):
                occupied = np.logical_or.reduceat(occupied, np.arange(0, occupied.shape[axis], side), axis=axis)
            tiles = np.flatnonzero(occupied)
    return corners(tiles[one_from_each_run(len(tiles), count)])
