"""What a parameter is expected to be."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
import scipy
from numpy.polynomial.legendre import Legendre
from numpy.typing import ArrayLike

from spinplan.base.errors import InputError
from spinplan.base.text import with_unit

#: A normal prior is cut off so many standard deviations from its mean.
_CUT_OFF = 3


class Distribution(ABC):
    """A prior for one parameter."""

    name: ClassVar[str]

    @abstractmethod
    def quantile(self, fraction: np.ndarray) -> np.ndarray:
        """The values below which these fractions of the tissue lie."""

    @abstractmethod
    def described(self, unit: str) -> str:
        """The prior in words."""

    @property
    def support(self) -> tuple[float, float]:
        """The lowest and highest value."""
        low, high = self.quantile(np.array([0.0, 1.0]))
        return float(low), float(high)

    def quadrature(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Values and weights for an average. Both ends are among them, as a worst case needs."""
        nodes, weights = _lobatto(count)
        return self.quantile(nodes), weights

    def scaled(self, factor: float) -> Self:
        """The same prior in a unit whose numbers are `factor` times as large."""
        return type(self)(**{name: value * factor for name, value in vars(self).items()})


@dataclass(frozen=True)
class Uniform(Distribution):
    """Every value from `low` to `high` is equally likely."""

    low: float
    high: float
    name = "uniform"
    positive: ClassVar[bool] = False

    def __post_init__(self) -> None:
        floor, kind = (0, "positive") if self.positive else (-np.inf, "finite")
        if not floor < self.low < self.high < np.inf:
            raise InputError(f"A {self.name} prior needs {kind} limits, the lower first; got {self.low}:{self.high}.")

    def described(self, unit: str) -> str:
        return f"{with_unit(f'{self.low:.4g} to {self.high:.4g}', unit)} ({self.name})"

    def quantile(self, fraction: np.ndarray) -> np.ndarray:
        return self.low + (self.high - self.low) * fraction


class LogUniform(Uniform):
    """Uniform in the logarithm."""

    name = "log-uniform"
    positive = True

    def quantile(self, fraction: np.ndarray) -> np.ndarray:
        return np.asarray(self.low * (self.high / self.low) ** fraction)


class Reciprocal(Uniform):
    """Uniform in one over the value: the rate of a tissue whose time constant is uniform."""

    name = "reciprocal"
    positive = True

    def quantile(self, fraction: np.ndarray) -> np.ndarray:
        return 1 / (1 / self.low + (1 / self.high - 1 / self.low) * fraction)


@dataclass(frozen=True)
class Normal(Distribution):
    """A normal distribution, cut off three standard deviations (`sd`) from its `mean`."""

    mean: float
    sd: float
    name = "normal"

    def __post_init__(self) -> None:
        if not (0 < self.sd < np.inf and np.isfinite(self.mean)):
            raise InputError(f"A normal prior needs a mean and a positive deviation; got {self.mean} and {self.sd}.")

    def described(self, unit: str) -> str:
        return f"{with_unit(f'{self.mean:.4g} ± {self.sd:.4g}', unit)} (normal)"

    def quantile(self, fraction: np.ndarray) -> np.ndarray:
        tail = scipy.special.ndtr(-_CUT_OFF)
        return np.asarray(self.mean + self.sd * scipy.special.ndtri(tail + (1 - 2 * tail) * fraction))

    def quadrature(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        nodes, weights = _lobatto(count)
        deviations = 2 * _CUT_OFF * nodes - _CUT_OFF
        weights = weights * np.exp(-(deviations**2) / 2)
        return self.mean + self.sd * deviations, weights / weights.sum()


@dataclass(frozen=True, eq=False, init=False)
class Samples(Distribution):
    """The `values` of real tissue, such as a fitted map. NaN marks a voxel to leave out.

    The samples of several parameters are drawn together, voxel by voxel, so they must be equally long.
    """

    values: np.ndarray
    name = "samples"

    def __init__(self, values: ArrayLike) -> None:
        object.__setattr__(self, "values", np.asarray(values, float).ravel())
        if not np.isfinite(self.values).any():
            raise InputError("The samples of a prior hold no finite value. Check the map and the region.")

    def described(self, unit: str) -> str:
        low, median, high = np.nanquantile(self.values, [0, 0.5, 1])
        spread = with_unit(f"{low:.4g} to {high:.4g}, median {median:.4g}", unit)
        return f"{spread} ({np.isfinite(self.values).sum():,} samples)"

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
