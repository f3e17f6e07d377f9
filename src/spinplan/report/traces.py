"""The data of single voxels beside their fitted curves."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from spinplan.base.errors import InputError
from spinplan.core.abscissa import abscissa, through
from spinplan.core.scan import Scan
from spinplan.core.status import Status
from spinplan.fitting.maps import Maps
from spinplan.fitting.voxels import Voxels
from spinplan.noise import in_phase
from spinplan.report.layers import sample

#: The points on a smooth curve.
_POINTS = 32
#: The curves of so many voxels take some tens of megabytes.
_AT_ONCE = 50_000


@dataclass(frozen=True)
class Traces:
    """A fit and its data, (..., K) or (..., channels, frames)."""

    maps: Maps
    data: np.ndarray

    @classmethod
    def of(cls, maps: Maps, data: ArrayLike | None = None) -> Traces:
        """The traces of a fit. `data` stands in for that which the maps hold."""
        data = maps.data if data is None else np.asarray(data)
        if data is None:
            raise InputError("Maps that were loaded from a folder hold no data. Give the data that was fitted.")
        if data.shape != (fitted := (*maps.status.shape, *maps.scan.shape)):
            raise InputError(f"The data has shape {data.shape}, but the fit was of {fitted}.")
        return cls(maps, data)

    def for_voxels(self, voxels: np.ndarray) -> Traces:
        """These traces with the settings of one slice, if settings differ by slice and the `voxels` all lie in one."""
        scan = self.maps.scan
        numbers = scan.slice_numbers(self.maps.status.shape)
        if numbers is None or np.ptp(slices := numbers.flat[voxels]):
            return self
        own = scan.replace(**{name: np.squeeze(rows[slices[0]]) for name, rows in scan.by_slice.items()})
        return replace(self, maps=replace(self.maps, scan=own))

    @cached_property
    def drawn(self) -> Scan:
        """Curves are drawn at its measurements: finely, where the model has a signal between the real ones."""
        return through(self.maps.scan, _POINTS) or self.maps.scan

    @property
    def is_curve(self) -> bool:
        """Whether the fitted points may be joined. They may not where several settings share one abscissa."""
        drawn = self.positions[1]
        return len(np.unique(drawn)) == len(drawn)

    def description(self) -> dict[str, object]:
        """What a plot needs besides the values, ready for JSON."""
        scan = self.maps.scan
        measured, drawn = self.positions
        return {
            "label": abscissa(scan).label,
            "channels": scan.model.channels or ["data"],
            "measured": measured.tolist(),
            "drawn": drawn.tolist(),
            "joined": self.is_curve,
        }

    @property
    def positions(self) -> tuple[np.ndarray, np.ndarray]:
        """Where the data, and the points of a curve, lie along the abscissa."""
        return abscissa(self.maps.scan).values, abscissa(self.drawn).values

    def at(self, voxels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Real data and curves, each (voxels, channels, points), by flat index. A failed voxel's curve is NaN.

        Complex data is turned to the phase of its curve. For magnitude data, the curve is the magnitude to expect,
        which the noise raises above the signal.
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
            elif maps.noise.has_floor and maps.sigma is not None:
                sigma = maps.sigma_at(where)
                curves = sigma * maps.noise.mean(abs(curves) / sigma)
            elif self._is_magnitude:
                curves = abs(curves)
        is_good = np.ravel(maps.status[where]) == Status.OK
        return data, np.where(is_good[:, None, None], curves, np.nan)

    def mean(self, voxels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The means (channels, points) of what `at` gives for some good voxels."""
        parts = np.array_split(voxels, math.ceil(len(voxels) / _AT_ONCE))
        data, curves = zip(*([each.sum(axis=0) for each in self.at(part)] for part in parts), strict=True)
        return np.sum(data, axis=0) / len(voxels), np.sum(curves, axis=0) / len(voxels)

    @cached_property
    def _is_magnitude(self) -> bool:
        return self.maps.noise.has_floor or np.iscomplexobj(self.data) or not (sample(self.data) < 0).any()
