"""Means over the neighbours whose curves are like a voxel's own: a non-local mean in two steps.

One noisy curve says little about which side of an edge it lies on. So a first, small mean makes a guide, and the
second takes the raw data of those neighbours whose guides agree (after Polzehl and Spokoiny, Probability Theory and
Related Fields 135:335, 2006). Beside an edge, those are the voxels along it.
"""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.special import chdtri

from spinplan.base.threads import in_parallel

#: How far the guide and the mean reach, in voxels, by the number of axes. An image of one slice has fewer neighbours.
_REACHES = {2: (2, 4), 3: (1, 2)}
#: A neighbour counts in full until noise gives so large a difference with the first probability, and not at all
#: from the second: for single curves, and for guides.
_CURVES_AGREE, _GUIDES_AGREE = (0.05, 1e-3), (0.9, 0.2)
#: Voxels in one job, which then stay in a core's cache.
_BLOCK = 4096
#: Pure noise of about so many voxels shows what the choice of neighbours adds to the variance, to 5%.
_CALIBRATION_VOXELS = 8000


class Pooled(NamedTuple):
    """The means (voxels, values), and the number of independent voxels that would give as good a one."""

    means: np.ndarray
    counts: np.ndarray


@dataclass(frozen=True)
class Neighbourhoods:
    """The voxels of an image that may be pooled.

    Attributes:
        shape: That of the image, with two or three axes. The other attributes are flat, in C order.
        features: A few components of each voxel's curve, (voxels, components), whose noise is independent.
        variance: That of the noise in each voxel's features.
        kinds: Only voxels of one kind are pooled, and none of kind 0.
    """

    shape: tuple[int, ...]
    features: np.ndarray
    variance: np.ndarray
    kinds: np.ndarray

    @property
    def reach(self) -> int:
        """How far away a voxel may be and still give its data to a mean."""
        return _REACHES[len(self.shape)][1]

    def pool(self, values: np.ndarray, which: np.ndarray, within_reach: np.ndarray) -> Pooled:
        """The means of `values` (voxels, values) about the voxels `which`; `within_reach` lists their neighbours."""
        means, counts = self._uncalibrated(values, which, within_reach)
        return Pooled(means, np.maximum(counts / _added_variance(len(self.shape), self.features.shape[1]), 1))

    def _uncalibrated(self, values: np.ndarray, which: np.ndarray, within_reach: np.ndarray) -> Pooled:
        near, far = _REACHES[len(self.shape)]
        curves_agree = _agreement(self.features, self.variance, _CURVES_AGREE)
        first = self._means(self.features, within_reach, near, curves_agree)
        guides, variance = self.features.copy(), self.variance.copy()
        guides[within_reach], variance[within_reach] = first.means, variance[within_reach] / first.counts
        guides_agree = _agreement(guides, variance, _GUIDES_AGREE)
        return self._means(
            values, which, far, lambda own, others: guides_agree(own, others) * curves_agree(own, others)
        )

    def _means(self, values: np.ndarray, which: np.ndarray, reach: int, weigh: _Weigh) -> Pooled:
        steps = np.array(list(itertools.product(range(-reach, reach + 1), repeat=len(self.shape))))
        strides = [math.prod(self.shape[axis + 1 :]) for axis in range(len(self.shape))]

        def of_block(own: np.ndarray) -> Pooled:
            is_inside = np.ones((len(own), len(steps)), bool)
            for places, step, length in zip(np.unravel_index(own, self.shape), steps.T, self.shape, strict=True):
                is_inside &= (places[:, None] >= -step) & (places[:, None] < length - step)
            others = own[:, None] + np.where(is_inside, steps @ strides, 0)
            is_inside &= self.kinds[others] == self.kinds[own, None]
            others = np.where(is_inside, others, own[:, None])
            weights = weigh(own, others) * is_inside
            weights /= weights.sum(axis=1, keepdims=True)
            return Pooled((weights[:, None] @ values.take(others, axis=0))[:, 0], 1 / (weights**2).sum(axis=1))

        blocks = list(in_parallel(of_block, np.array_split(which, len(which) // _BLOCK + 1)))
        return Pooled(*map(np.concatenate, zip(*blocks, strict=True)))


#: The weight of each of the others (voxels, neighbours) in the mean of a voxel.
_Weigh = Callable[[np.ndarray, np.ndarray], np.ndarray]


def _agreement(features: np.ndarray, variance: np.ndarray, probabilities: tuple[float, float]) -> _Weigh:
    full, none = chdtri(features.shape[1], probabilities).tolist()

    def weigh(own: np.ndarray, others: np.ndarray) -> np.ndarray:
        differences = features.take(others, axis=0) - features[own, None]
        distance = np.einsum("vnc,vnc->vn", differences, differences) / (variance[own, None] + variance[others])
        return np.asarray(np.clip((none - distance) / (none - full), 0, 1))

    return weigh


@lru_cache
def _added_variance(axes: int, components: int) -> float:
    """Neighbours that agree with a voxel share some of its noise, so their mean varies more than its weights say."""
    shape = (round(_CALIBRATION_VOXELS ** (1 / axes)),) * axes
    every = np.arange(math.prod(shape))
    noise = np.random.default_rng(0).standard_normal((len(every), components), np.float32)
    ones = np.ones(len(every), np.float32)
    means, counts = Neighbourhoods(shape, noise, ones, ones)._uncalibrated(noise, every, every)
    return float(np.mean(means**2 * counts[:, None]))
