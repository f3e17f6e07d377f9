"""The data of single voxels beside their fitted curves."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from spinplan.base.errors import InputError
from spinplan.core.abscissa import abscissa, between
from spinplan.core.scan import Scan
from spinplan.core.status import Status
from spinplan.fitting.maps import Maps
from spinplan.fitting.voxels import Voxels
from spinplan.noise import in_phase

#: The points on a smooth curve.
_POINTS = 32


@dataclass(frozen=True)
class Traces:
    """A fit and its data, (..., K) or (..., channels, frames). Curves are drawn at the measurements of `drawn`."""

    maps: Maps
    data: np.ndarray
    drawn: Scan

    @classmethod
    def of(cls, maps: Maps, data: ArrayLike | None = None) -> "Traces":
        """With smooth curves, where the model has a signal between the measurements. `data` stands in for the maps'."""
        data = maps.data if data is None else np.asarray(data)
        if data is None:
            raise InputError("Maps that were loaded from a folder hold no data. Give the data that was fitted.")
        if data.shape != (fitted := (*maps.status.shape, *maps.scan.shape)):
            raise InputError(f"The data has shape {data.shape}, but the fit was of {fitted}.")
        return cls(maps, data, between(maps.scan, _POINTS) or maps.scan)

    @property
    def positions(self) -> tuple[np.ndarray, np.ndarray]:
        """Where the data, and the points of a curve, lie along the abscissa."""
        return abscissa(self.maps.scan).values, abscissa(self.drawn).values

    def at(self, voxels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Real data and curves, each (voxels, channels, points), by flat index. A failed voxel's curve is NaN.

        Complex data is turned to the phase of its curve. For magnitude data, the curve is a magnitude too.
        """
        maps, scan = self.maps, self.maps.scan
        where = np.unravel_index(voxels, maps.status.shape) if maps.status.ndim else ()
        chosen = Voxels(self.data[where].reshape(-1, scan.channels, scan.count)).seen_by(maps.noise)
        with np.errstate(invalid="ignore", over="ignore"):
            data = np.moveaxis(in_phase(chosen.parts()), -1, 0)
            curves = replace(maps, scan=self.drawn).curves(where, data[:, 0])
            if maps.noise.keeps_phase:
                overlap = (data * maps.curves(where, data[:, 0])).sum(axis=-1, keepdims=True)
                data = np.where(overlap < 0, -data, data)
            elif self._is_magnitude:
                curves = abs(curves)
        is_good = np.ravel(maps.status[where]) == Status.OK
        return data, np.where(is_good[:, None, None], curves, np.nan)

    @cached_property
    def _is_magnitude(self) -> bool:
        return self.maps.noise.has_floor or np.iscomplexobj(self.data) or not (self.data < 0).any()
