"""What a parameter is expected to be."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.polynomial.legendre import Legendre
from scipy.special import ndtr, ndtri

from spinplan.base.errors import InputError


class Distribution(ABC):
    """A prior for one parameter."""

    name: ClassVar[str]

    @abstractmethod
    def quantile(self, fraction: np.ndarray) -> np.ndarray:
        """The values below which these fractions of the tissue lie."""

    @property
    def support(self) -> tuple[float, float]:
        """The lowest and highest value."""
        low, high = self.quantile(np.array([0.0, 1.0]))
        return float(low), float(high)

    def quadrature(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Values and weights for an average. Both ends are among them, as a worst case needs."""
        nodes, weights = _lobatto(count)
        return self.quantile(nodes), weights


@dataclass(frozen=True)
class Uniform(Distribution):
    """Every value from `low` to `high` is equally likely."""

    low: float
    high: float
    name = "uniform"

    def __post_init__(self) -> None:
        floor = -np.inf if type(self) is Uniform else 0
        if not floor < self.low < self.high < np.inf:
            kind = "finite" if floor else "positive"
            raise InputError(f"A {self.name} prior needs {kind} limits, the lower first; got {self.low}:{self.high}.")

    def __str__(self) -> str:
        return f"{self.low:.4g} to {self.high:.4g} ({self.name})"

    def quantile(self, fraction: np.ndarray) -> np.ndarray:
        return self.low + (self.high - self.low) * fraction


class LogUniform(Uniform):
    """Uniform in the logarithm."""

    name = "log-uniform"

    def quantile(self, fraction: np.ndarray) -> np.ndarray:
        return np.asarray(self.low * (self.high / self.low) ** fraction)


class Reciprocal(Uniform):
    """Uniform in one over the value: the rate of a tissue whose time constant is uniform."""

    name = "reciprocal"

    def quantile(self, fraction: np.ndarray) -> np.ndarray:
        return 1 / (1 / self.low + (1 / self.high - 1 / self.low) * fraction)


@dataclass(frozen=True)
class Normal(Distribution):
    """A normal distribution, cut off three standard deviations from its mean."""

    mean: float
    sd: float
    name = "normal"

    def __post_init__(self) -> None:
        if not (0 < self.sd < np.inf and np.isfinite(self.mean)):
            raise InputError(f"A normal prior needs a mean and a positive deviation; got {self.mean} and {self.sd}.")

    def __str__(self) -> str:
        return f"{self.mean:.4g} ± {self.sd:.4g} (normal)"

    def quantile(self, fraction: np.ndarray) -> np.ndarray:
        return np.asarray(self.mean + self.sd * ndtri(ndtr(-3) + (1 - 2 * ndtr(-3)) * fraction))

    def quadrature(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        nodes, weights = _lobatto(count)
        weights = weights * np.exp(-((6 * nodes - 3) ** 2) / 2)
        return self.mean + self.sd * (6 * nodes - 3), weights / weights.sum()


@dataclass(frozen=True, eq=False)
class Samples(Distribution):
    """Values from real tissue, such as a fitted map. NaN marks a voxel to leave out.

    The samples of several parameters are drawn together, voxel by voxel, so they must be equally long.
    """

    values: Any
    name = "samples"

    def __post_init__(self) -> None:
        object.__setattr__(self, "values", np.asarray(self.values, float).ravel())
        if not np.isfinite(self.values).any():
            raise InputError("The samples of a prior hold no finite value. Check the map and the region.")

    def __str__(self) -> str:
        low, median, high = np.nanquantile(self.values, [0, 0.5, 1])
        return f"{low:.4g} to {high:.4g}, median {median:.4g} ({np.isfinite(self.values).sum():,} samples)"

    @property
    def support(self) -> tuple[float, float]:
        return float(np.nanmin(self.values)), float(np.nanmax(self.values))

    def quantile(self, fraction: np.ndarray) -> np.ndarray:
        """The values in their stored order, which keeps the samples of several parameters paired."""
        return np.asarray(self.values[np.minimum((fraction * len(self.values)).astype(int), len(self.values) - 1)])


DISTRIBUTIONS: dict[str, type[Distribution]] = {d.name: d for d in (Uniform, LogUniform, Reciprocal, Normal, Samples)}


def _lobatto(count: int) -> tuple[np.ndarray, np.ndarray]:
    """The Gauss-Lobatto rule on 0 to 1."""
    polynomial = Legendre.basis(count - 1)
    nodes = np.concatenate([[-1], polynomial.deriv().roots().real, [1]])
    return (nodes + 1) / 2, 1 / (count * (count - 1) * polynomial(nodes) ** 2)
