"""The non-central chi distribution: the length of a signal plus unit Gaussian noise in `2 * order` dimensions.

Order 1 is the Rice distribution. Any real order from 1 up is allowed. Each form takes NumPy or JAX arrays, and holds
its order as data, so one compiled program serves all orders above 1.
"""

import operator
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import scipy

from spinplan.numerics import bessel
from spinplan.numerics.cholesky import total

#: A NumPy or a JAX array. No static type covers the arithmetic of both.
Numbers = Any

#: Logarithms are slow, so one is taken of a product of so many Bessel factors. More could underflow.
_FACTORS_A_LOGARITHM = 16
#: The terms of each correction, which then leaves an error under 0.05%; and the points that it is fitted at.
_TERMS, _POINTS = 5, 24
#: Above this order SciPy's Bessel functions underflow, and the closed forms are within 0.2% without a correction.
_HIGHEST_CORRECTED = 160
#: A length lies within so many deviations of its centre, and so many steps integrate over that range.
_REACH, _STEPS = 8, 321


class Rice(NamedTuple):
    """The forms of order 1."""

    @property
    def order(self) -> int:
        """Half the number of dimensions."""
        return 1

    def ratio(self, z: Numbers) -> Numbers:
        """I₁(z) / I₀(z), where z is a length times its signal."""
        return bessel.ratio(z)

    def log_factors(self, z: Numbers) -> Numbers:
        """The sum of 2 (log I₀(z) − z) over the first axis."""
        factors = bessel.i0e_squared(z)
        groups = [factors[i : i + _FACTORS_A_LOGARITHM] for i in range(0, len(factors), _FACTORS_A_LOGARITHM)]
        return sum(z.__array_namespace__().log(total(group, operator.mul)) for group in groups)

    def information(self, signal: Numbers) -> Numbers:
        """The Fisher information that a length holds about its signal."""
        return bessel.psi(signal)

    def mean(self, signal: Numbers) -> Numbers:
        """The expected length."""
        x = signal**2 / 4
        return (np.pi / 2 * bessel.i0e_squared(x)) ** 0.5 * (1 + 2 * x * (1 + bessel.ratio(x)))


class Chi(NamedTuple):
    """The forms of `Rice` for any order: closed forms that are exact at both ends, plus short fitted polynomials.

    The ratio of Bessel functions starts from the bound of Amos (Mathematics of Computation 28:239, 1974), whose
    integral is elementary. The likelihood and its slope therefore agree exactly.
    """

    order: Numbers
    log_terms: Numbers
    information_terms: Numbers
    variance_terms: Numbers

    def ratio(self, z: Numbers) -> Numbers:
        root, rise = self._root_and_rise(z)
        slopes = [(power + 2) * self.log_terms[power] for power in range(_TERMS)]
        correction = rise * bessel.polynomial(slopes, rise) * (1 - rise) / root**2
        return z * (1 / (self.order - 0.5 + root) + correction)

    def log_factors(self, z: Numbers) -> Numbers:
        root, rise = self._root_and_rise(z)
        gained = root * rise
        logarithm = z.__array_namespace__().log1p(gained / (2 * self.order))
        correction = rise**2 * bessel.polynomial(list(self.log_terms), rise)
        return 2 * total(gained - z - (self.order - 0.5) * logarithm + correction)

    def information(self, signal: Numbers) -> Numbers:
        share = signal**2 / (signal**2 + self.order)
        return share * (1 + share * (1 - share) * bessel.polynomial(list(self.information_terms), share))

    def mean(self, signal: Numbers) -> Numbers:
        power = signal**2 + 2 * self.order
        floor = 2 * self.order / power
        variance = 1 - floor / 2 + floor * bessel.polynomial(list(self.variance_terms), floor)
        return (power - variance) ** 0.5

    def _root_and_rise(self, z: Numbers) -> tuple[Numbers, Numbers]:
        """√(b² + z²) for b = order + ½, and the share of that root which lies above b."""
        base = self.order + 0.5
        root = z.__array_namespace__().sqrt(base**2 + z**2)
        return root, z**2 / ((root + base) * root)


@lru_cache(maxsize=64)
def forms_of(order: float) -> Rice | Chi:
    """The forms for an order of 1 or more."""
    if order == 1:
        return Rice()
    none = np.zeros(_TERMS)
    plain = Chi(np.float64(order), none, none, none)
    if order > _HIGHEST_CORRECTED:
        return plain
    nodes = (1 - np.cos(np.pi * (np.arange(_POINTS) + 0.5) / _POINTS)) / 2
    z = (order + 0.5) * np.sqrt(1 / (1 - nodes) ** 2 - 1)
    signal = np.sqrt(order * nodes / (1 - nodes))
    mean, information = _moments(order, signal)

    def terms(field: str, error_of: Any) -> np.ndarray:
        """The terms that minimise an error which is linear in them."""
        error = error_of(plain)
        columns = [error_of(plain._replace(**{field: unit * 1e-3})) - error for unit in np.eye(_TERMS)]
        return np.asarray(1e-3 * np.linalg.lstsq(np.transpose(columns), -error)[0])

    return Chi(
        plain.order,
        terms("log_terms", lambda forms: forms.ratio(z) / _exact_ratio(order, z) - 1),
        terms("information_terms", lambda forms: forms.information(signal) / information - 1),
        terms("variance_terms", lambda forms: forms.mean(signal) ** 2 - mean**2),
    )


def squared_length(dimensions: float, draws: np.ndarray) -> np.ndarray:
    """Chi-squared values from unit Gaussian `draws`, rank for rank."""
    knots = np.linspace(-_REACH, _REACH, 2 * _STEPS)
    # The cube root of a chi-squared value is nearly Gaussian, so it interpolates well.
    roots = np.cbrt(scipy.special.chdtri(dimensions, scipy.special.ndtr(-knots)))
    return np.asarray(np.interp(draws, knots, roots) ** 3)


def _exact_ratio(order: float, z: np.ndarray) -> np.ndarray:
    return np.asarray(scipy.special.ive(order, z) / scipy.special.ive(order - 1, z))


def _moments(order: float, signal: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean and the information at each signal, by quadrature."""
    centre = np.sqrt(signal**2 + 2 * order - 1)
    lengths = np.linspace(np.maximum(centre - _REACH, 0.01), centre + _REACH, _STEPS)
    z = lengths * signal
    log_density = order * np.log(lengths) - (lengths - signal) ** 2 / 2 + np.log(scipy.special.ive(order - 1, z))
    weights = scipy.special.softmax(log_density, axis=0)
    score = lengths * _exact_ratio(order, z) - signal
    return (weights * lengths).sum(axis=0), (weights * score**2).sum(axis=0)
