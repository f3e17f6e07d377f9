"""The shape of a line, which says how much of it lies outside its own window."""

from typing import NamedTuple

import numpy as np
from scipy import optimize, special

#: A fit keeps each width above so many points, where the Voigt function stays well conditioned.
_NARROWEST = 0.02


class LineShape(NamedTuple):
    """A Voigt line of unit area.

    Attributes:
        lorentzian: The half width at half height of that part, in points.
        gaussian: The standard deviation of that part, in points.
        dispersion: The sign of its imaginary part, which follows the direction of the axis. Zero in a real spectrum.
    """

    lorentzian: float
    gaussian: float
    dispersion: int

    def __call__(self, distance: np.ndarray) -> np.ndarray:
        """The line at these distances from its centre."""
        spread = self.gaussian * np.sqrt(2)
        line = special.wofz((distance + 1j * self.lorentzian) / spread) / (spread * np.sqrt(np.pi))
        return np.asarray(line.real + 1j * self.dispersion * line.imag if self.dispersion else line.real)

    @property
    def width(self) -> float:
        """The full width at half height, within about 1% (Whiting, 1968)."""
        return float(self.lorentzian + np.sqrt(self.lorentzian**2 + 8 * np.log(2) * self.gaussian**2))


def fitted_shape(spectrum: np.ndarray, centre: float, width: float, reach: float) -> LineShape:
    """The shape of the peak of about this `width` at `centre`, from the points within `reach` of it."""
    distance = np.arange(len(spectrum)) - centre
    near = abs(distance) <= reach
    distance, values = distance[near], spectrum[near] / abs(spectrum[near]).max()

    def misfit(unknown: np.ndarray, dispersion: int) -> np.ndarray:
        line = LineShape(unknown[0], unknown[1], dispersion)(distance - unknown[2])
        columns = np.column_stack([line, np.ones_like(distance), distance])
        residual = values - columns @ np.linalg.lstsq(columns, values)[0]
        return np.concatenate([residual.real, residual.imag])

    start = [max(width / 4, 2 * _NARROWEST)] * 2 + [0]
    bounds = ([_NARROWEST, _NARROWEST, -np.inf], np.inf)
    signs = (1, -1, 0) if np.iscomplexobj(spectrum) else (0,)
    fits = {sign: optimize.least_squares(misfit, start, bounds=bounds, args=(sign,)) for sign in signs}
    sign = min(fits, key=lambda sign: fits[sign].cost)
    return LineShape(fits[sign].x[0], fits[sign].x[1], sign)
