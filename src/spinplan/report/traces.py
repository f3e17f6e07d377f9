"""The data of single voxels beside their fitted curves."""

from dataclasses import dataclass, replace

import numpy as np

from spinplan.core.scan import Scan
from spinplan.fitting.maps import Maps
from spinplan.fitting.voxels import Voxels
from spinplan.noise import Complex, in_phase
from spinplan.planning.curves import abscissa, between


@dataclass(frozen=True)
class Traces:
    """A fit and its data, (..., K) or (..., channels, frames). Curves are drawn at the measurements of `drawn`."""

    maps: Maps
    data: np.ndarray
    drawn: Scan

    @classmethod
    def of(cls, maps: Maps, data: np.ndarray) -> "Traces":
        """With smooth curves, where the model has a signal between the measurements."""
        tissue = {name: parameter.centre for name, parameter in maps.scan.model.parameters.items()}
        return cls(maps, np.asarray(data), between(maps.scan, tissue, 32) or maps.scan)

    @property
    def positions(self) -> tuple[np.ndarray, np.ndarray]:
        """Where the data, and the points of a curve, lie along the abscissa."""
        return abscissa(self.maps.scan)[1], abscissa(self.drawn)[1]

    def at(self, voxels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Real data and curves, each (voxels, channels, points), by flat index. A failed voxel's curve is NaN.

        Complex data is turned to the phase of its curve. For magnitude data, the curve is a magnitude too.
        """
        maps, scan = self.maps, self.maps.scan
        where = np.unravel_index(voxels, maps.status.shape) if maps.status.ndim else ()
        chosen = Voxels(self.data[where].reshape(-1, scan.channels, scan.count)).seen_by(type(maps.noise))
        with np.errstate(invalid="ignore", over="ignore"):
            data = np.moveaxis(in_phase(chosen.parts()), -1, 0)
            curves = replace(maps, scan=self.drawn).curves(where, data[:, 0])
            if isinstance(maps.noise, Complex):
                data = np.where((data * maps.curves(where, data[:, 0])).sum(axis=-1, keepdims=True) < 0, -data, data)
            elif np.iscomplexobj(self.data) or not (self.data < 0).any():
                curves = abs(curves)
        return data, np.where(np.ravel(maps.status[where])[:, None, None] == 0, curves, np.nan)
