"""Noise apart from signal and misfit, within groups of neighbouring voxels.

Misfit follows the voxel's place and its fitted curve, and what is left of it has few principal components. Noise
does neither. So each group is regressed on the first two, and loses the components that stand above the edge of the
Marchenko-Pastur law (Veraart and others, NeuroImage 142:394, 2016).
"""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np
from scipy.special import chdtri

from spinplan.noise import Noise

#: The most voxels in a group; and the fewest that can show their noise with no model.
GROUP, FEWEST_WITHOUT_MODEL = 64, 8
#: A group gives up one regressor for each so many voxels, and keeps at least this share of its degrees of freedom.
_VOXELS_A_REGRESSOR, _LEAST_SHARE = 8, 0.4
#: The curves of a small group differ mostly in size and in one shape.
_CURVE_COMPONENTS = 2
#: A voxel whose residuals noise reaches with this probability, such as one in a vessel, is left out.
_OUTLIER = 1e-5
#: With this in its denominator, 1 − c / (M² + ...) averages to the variance of a magnitude M within 2%.
_SOFTENING = 0.1
#: A measurement lies on the noise floor unless its mean power is so many standard errors above it.
_ABOVE_THE_FLOOR = 3
#: A strong magnitude has up to so many times the variance of one on the floor.
_MOST_CONTRAST = 2
#: The differences between fewer groups than this do not show how far to trust them.
_FEWEST_GROUPS = 8
#: A curve is too flat to show a contrast if its weakness varies by under this share.
_FLAT = 0.25
#: Keeps the ratios of exact data finite.
_TINY = 1e-150


class Tally(NamedTuple):
    """For some voxels: their indices, their sums of squares of noise, and the degrees of freedom in each."""

    members: np.ndarray
    squares: np.ndarray
    freedom: np.ndarray


class Contrast(NamedTuple):
    """For each group, the terms of a regression of its scatter on the weakness of its measurements.

    Attributes:
        product: The scatter's shortfall times the weakness, over all components.
        square: The weakness times itself.
        weakness: Its mean, which the other two have lost.
    """

    product: np.ndarray
    square: np.ndarray
    weakness: np.ndarray

    def coils(self, errors: float = 0) -> float:
        """The number of coils that explains it, less so many standard errors; 0 if it cannot tell."""
        decays = self.square > (_FLAT * self.weakness) ** 2
        if decays.sum() < _FEWEST_GROUPS:
            return 0
        product, square, weakness = (part[decays] for part in self)
        slope = product.sum() / square.sum()
        slope -= errors * np.linalg.norm(product - slope * square) / square.sum()
        if not slope > 0:
            return 0
        # Each group was scaled by its own variance, which is less than sigma² by this factor.
        shrinkage = 1 + slope * np.average(weakness, weights=square)
        return float(slope / shrinkage**2) + 0.5


@dataclass(frozen=True)
class Components:
    """What is left of one channel in each group, along its principal axes.

    Attributes:
        members: The voxels, (groups, size).
        power: Their squared data, (groups, size, measurements).
        scores: What is left, (groups, size, components), strongest first.
        axes: The components, (groups, components, measurements).
        dimensions: How many of them noise fills in each group. A fitted curve takes one for each unknown.
        regressors: The number that each group has lost.
    """

    members: np.ndarray
    power: np.ndarray
    scores: np.ndarray
    axes: np.ndarray
    dimensions: np.ndarray
    regressors: int

    @classmethod
    def of(
        cls,
        members: np.ndarray,
        data: np.ndarray,
        places: np.ndarray,
        curves: np.ndarray | None = None,
        unknowns: np.ndarray | None = None,
    ) -> Components:
        """Group the `members` in their order.

        Args:
            members: Indices into the other arguments.
            data: Real values, (voxels, measurements).
            places: The coordinates, (voxels, axes), along which misfit is smooth.
            curves: Least-squares fits of the data; None to use no model.
            unknowns: The degrees of freedom that each fit has taken.
        """
        groups = -(-len(members) // GROUP)
        members = members[: len(members) // groups * groups].reshape(groups, -1)
        left = data[members]
        power, dimensions = left**2, np.full(groups, float(data.shape[1]))
        columns = [np.ones((*members.shape, 1)), _centred(places[members])]
        if curves is not None and unknowns is not None:
            left, dimensions = left - curves[members], dimensions - unknowns[members].mean(axis=1)
            columns.insert(1, _principal(_centred(curves[members]))[0][..., :_CURVE_COMPONENTS])
        basis = np.linalg.qr(np.concatenate(columns, axis=2))[0][..., : members.shape[1] // _VOXELS_A_REGRESSOR]
        scores, axes = _principal(left - basis @ (basis.mT @ left))
        return cls(members, power, scores, axes, dimensions, basis.shape[2])

    @property
    def residuals(self) -> np.ndarray:
        """The weaker half of what is left of each member, which is the purest noise, (members, measurements)."""
        weak = int(self.dimensions.mean()) // 2
        return np.asarray(self.scores[..., weak:] @ self.axes[:, weak:]).reshape(-1, self.axes.shape[2])

    def tally(self, noise: Noise, sigma: np.ndarray | None, sharing: float) -> Tally:
        """The noise in each member.

        Args:
            noise: Magnitudes scatter less than sigma near their floor, which is allowed for.
            sigma: The last estimate in each member, which says how near that is. None puts all on the floor.
            sharing: The number of voxels that share one draw of noise.
        """
        size, rows = self.members.shape[1], self._rows(sharing)
        variances = self._variances(noise, sigma)
        rank = _rank(self._strengths / variances, self.dimensions, rows, sharing)
        is_noise, filled = self._after(rank)
        variance = np.average(variances, axis=1, weights=filled, keepdims=True)
        squares = np.einsum("gvc,gc->gv", self.scores**2, is_noise / variance)

        degrees = (self.dimensions - rank)[:, None]
        typical = np.median(squares, axis=1, keepdims=True)
        kept = squares <= typical * chdtri(degrees, _OUTLIER) / chdtri(degrees, 0.5)
        freedom = np.broadcast_to(degrees * (rows - rank[:, None]) / size, squares.shape)
        return Tally(self.members[kept], squares[kept], freedom[kept])

    def contrast(self, sharing: float) -> Contrast:
        """How much less the weak measurements scatter than the strong ones.

        A magnitude M of N coils has a variance of about σ² (1 − (N − ½) σ² / M²). A measurement's weakness is the
        group's variance over its M².
        """
        rows = self._rows(sharing)
        _, filled = self._after(_rank(self._strengths, self.dimensions, rows, sharing, _MOST_CONTRAST))
        variances = self._strengths / rows
        variance = np.average(variances, axis=1, weights=filled, keepdims=True) + _TINY
        weakness = variance * (1 / (self.power + _SOFTENING * variance[..., None])).mean(axis=1)
        axes = self.axes * np.sqrt(filled)[..., None]
        along = (axes * weakness[:, None]) @ axes.mT  # (groups, components, components)
        mean = np.einsum("gcc->g", along) / filled.sum(axis=1)
        along -= mean[:, None, None] * filled[..., None] * np.eye(filled.shape[1])
        shortfall = 1 - variances / variance
        return Contrast(np.einsum("gc,gcc->g", shortfall, along), np.einsum("gcd,gcd->g", along, along), mean)

    @cached_property
    def _strengths(self) -> np.ndarray:
        return np.asarray(np.einsum("gvc,gvc->gc", self.scores, self.scores))

    def _rows(self, sharing: float) -> float:
        """The degrees of freedom along each component."""
        size = self.members.shape[1]
        return max(size - self.regressors * sharing, _LEAST_SHARE * size)

    def _after(self, rank: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Which components come after those of the signal, and the share of each that noise fills."""
        numbers = np.arange(self.scores.shape[2])
        is_noise = numbers >= rank[:, None]
        return is_noise, is_noise * np.clip(self.dimensions[:, None] - numbers, 0, 1)

    def _variances(self, noise: Noise, sigma: np.ndarray | None) -> np.ndarray:
        """The variance of noise along each component, in units of sigma."""
        if not noise.has_floor:
            return np.ones(self.axes.shape[:2])
        least, constant = _floor_terms(noise.at(type(noise)()))
        if sigma is None:
            return np.full(self.axes.shape[:2], least)
        power = self.power / sigma[..., None] ** 2
        variance = 1 - constant * (1 / (power + _SOFTENING)).mean(axis=1)
        # On the floor, a lower sigma with some signal explains the data as well, so the floor is taken at its word.
        error = np.sqrt(2 * noise.dimensions / power.shape[1])
        variance[power.mean(axis=1) < noise.dimensions + _ABOVE_THE_FLOOR * error] = least
        return np.asarray(np.clip(np.einsum("gck,gk->gc", self.axes**2, variance), least, 1))


def _rank(strengths: np.ndarray, dimensions: np.ndarray, rows: float, sharing: float, margin: float = 1) -> np.ndarray:
    """In each group, the number of components that are `margin` times too strong for the noise in those after them."""
    taken = np.arange(strengths.shape[1])
    columns, rows_left = dimensions[:, None] - taken, rows - taken
    is_last = (columns < 2) | (rows_left < 2) | (taken == taken[-1])
    columns, rows_left = np.maximum(columns, 1), np.maximum(rows_left, 1)
    noise = np.cumsum(strengths[:, ::-1], axis=1)[:, ::-1] / columns
    edge = margin * (1 + np.sqrt(columns * sharing / rows_left)) ** 2
    return np.asarray(np.argmax((strengths <= edge * noise) | is_last, axis=1))


@lru_cache(maxsize=16)
def _floor_terms(noise: Noise) -> tuple[float, float]:
    """The variance of a magnitude with no signal; and the c that makes 1 − c / (M² + softening) average to it."""
    least = float(noise.dimensions - noise.mean(np.zeros(1))[0] ** 2)
    power = chdtri(noise.dimensions, (np.arange(1000) + 0.5) / 1000)
    return least, float((1 - least) / np.mean(1 / (power + _SOFTENING)))


def _centred(values: np.ndarray) -> np.ndarray:
    return np.asarray(values - values.mean(axis=1, keepdims=True))


def _principal(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The scores and the axes of a stack of matrices, strongest first."""
    if values.shape[1] < values.shape[2]:
        axes = np.linalg.svd(values, full_matrices=False)[2]
    else:  # This is twice as fast.
        axes = np.linalg.eigh(values.mT @ values)[1].mT[:, ::-1]
    return values @ axes.mT, axes
