"""Conversion between the units that users and files bring and the one unit that each quantity has."""

import math
from typing import TypeGuard

from spinplan.base.errors import choose

#: The Hz that one µT turns the protons of water at.
HZ_PER_MICROTESLA = 42.576

# Each family holds units of one dimension, with their size in a common unit.
_FAMILIES: tuple[dict[str, float], ...] = (
    {"s": 1e6, "ms": 1e3, "us": 1.0, "min": 6e7},
    {"deg": 1.0, "rad": 180 / math.pi},
    {"1/s": 1.0, "1/ms": 1e3},
    {"s/mm²": 1.0, "s/mm2": 1.0, "ms/um2": 1e3, "s/m2": 1e-6},
    {"mm²/s": 1.0, "mm2/s": 1.0, "um2/ms": 1e-3},
    {"": 100.0, "%": 1.0, "percent": 1.0, "ratio": 100.0},
)


def factor(unit: str, to: str) -> float:
    """What a value in `unit` is multiplied by to give it in `to`."""
    return choose(_family(to), str(unit), f"unit for a quantity in {to or 'no unit'},") / _family(to)[to]


def convertible(unit: object, to: str) -> TypeGuard[str]:
    """Whether `factor` knows how."""
    return isinstance(unit, str) and unit in _family(to)


def _family(unit: str) -> dict[str, float]:
    return next((family for family in _FAMILIES if unit in family), {unit: 1.0})
