"""The Bessel-function expressions of Rician statistics, as short rational functions.

They are several times faster than the library's `i0e` and `i1e`, and give the kind of array that they take. The
coefficients are minimax fits over the whole half-line, with exact limits; each has a relative error below 1e-6.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from spinplan.base.engine import Array

# Numerator and denominator, constant term first.
# fmt: off
_RATIO = (
    (0.0, 0.5000000697971, 0.2310851906154, 0.1028179873636, 0.03006185301475, 0.00720503853686,
     0.0009963604266813, 0.000264264181903),
    (1.0, 0.4621791421948, 0.3305477070098, 0.1182324102415, 0.03426199621104, 0.007799743184183,
     0.001128510137235, 0.000264264181903),
)
_SQUARE = (
    (1.0, 6.61381521875, 2.356266994842, 1.914380592136, 0.642164926283, 0.2072408154099, 0.02269484434983,
     0.0149450070049),
    (1.0, 2.330570395363, 2.442322114041, 1.518346178552, 0.563406435547, 0.1972829073278, 0.01658243827279,
     0.0149450070049),
)
_PSI = (
    (0.0, 0.9999995197325, 3.529886856773, 3.107388429623, 0.7790409454337, 0.1247838785362, 0.01001240335039,
     0.001093815753947),
    (1.0, 4.52981728078, 6.388834808531, 3.489479735626, 0.8508593860391, 0.1302755960517, 0.01055965316133,
     0.001093815753947),
)
# fmt: on


def ratio[Numbers: (np.ndarray, Array)](z: Numbers) -> Numbers:
    """I₁(z) / I₀(z), for z ≥ 0. It rises from 0 to 1."""
    numerator, denominator = _RATIO
    return polynomial(numerator, z) / polynomial(denominator, z)


def i0e_squared[Numbers: (np.ndarray, Array)](z: Numbers) -> Numbers:
    """(exp(−z) I₀(z))², for z ≥ 0. It falls from 1, and in the end as 1 / (2πz)."""
    numerator, denominator = _SQUARE
    return polynomial(numerator, z) / (polynomial(denominator, z) * (1 + 2 * np.pi * z))


def psi[Numbers: (np.ndarray, Array)](snr: Numbers) -> Numbers:
    """The share of a Gaussian sample's information that its magnitude keeps (ψ in Maidens and others, 2016).

    `snr` is the true signal over the deviation of one real channel. The share rises from 0 to 1.
    """
    numerator, denominator = _PSI
    return polynomial(numerator, snr * snr) / polynomial(denominator, snr * snr)


def polynomial[Numbers: (np.ndarray, Array)](coefficients: Sequence[Any], x: Numbers) -> Numbers:
    """Horner's rule, for two or more coefficients with the constant first."""
    highest, second, *rest = reversed(coefficients)
    value: Numbers = highest * x + second
    for coefficient in rest:
        value = value * x + coefficient
    return value
