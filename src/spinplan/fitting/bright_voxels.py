"""A few bright voxels of a fit, on which other models can be tried at little cost."""

from dataclasses import dataclass, replace

import numpy as np

from spinplan.core.scan import Scan
from spinplan.core.status import Status
from spinplan.declaration.model import INPUT
from spinplan.declaration.refinement import FittedSample
from spinplan.fitting.maps import Maps
from spinplan.fitting.options import FitOptions
from spinplan.fitting.voxels import Voxels
from spinplan.noise import Noise, Rician, in_phase

#: So many voxels show a pattern of a tenth of the noise. They are chosen among so many.
_KEPT, _SURVEYED = 1024, 16_384
#: A voxel is bright with this share of the signal of nearly the brightest, which is that at this quantile.
_BRIGHT, _NEARLY_BRIGHTEST = 0.2, 0.995


@dataclass(frozen=True)
class BrightVoxels:
    """Voxels of one set of maps.

    Attributes:
        where: Their indices along each axis of a map. For the map of a single voxel, True.
        data: (voxels, ...) with the axes of the scan.
        left_out: True, in that shape, for a sample that is not in the likelihood.
        slice_number: The one slice that they are all in, where the settings differ by slice.
    """

    where: tuple[np.ndarray, ...] | bool
    data: np.ndarray
    left_out: np.ndarray
    slice_number: int | None

    @classmethod
    def of(cls, maps: Maps, data: np.ndarray, options: FitOptions) -> BrightVoxels:
        """Bright voxels of the `data` that gave `maps`, whether or not they have an estimate."""
        voxels = Voxels.of(maps.scan, data)
        status = voxels.flatten(maps.status, "The status")
        allowed = (status != Status.OUTSIDE_MASK) & (status != Status.INVALID_DATA)
        slice_number = None
        if (slices := maps.scan.slice_numbers(voxels.grid)) is not None:
            numbers = voxels.flatten(slices, "The slices")
            slice_number = int(np.bincount(numbers, weights=status == Status.OK).argmax())
            allowed &= numbers == slice_number
        surveyed = voxels.sample(_SURVEYED, None if allowed.all() else allowed)
        size = np.nan_to_num(np.sqrt(voxels.take(surveyed).energy().sum(axis=1)))
        bright = surveyed[size > _BRIGHT * np.quantile(size, _NEARLY_BRIGHTEST)] if len(size) else surveyed
        chosen = bright[:: len(bright) // (_KEPT + 1) + 1]
        where = np.unravel_index(chosen, voxels.grid, order=voxels.order) if voxels.grid else bool(len(chosen))

        left_out = np.ma.getmaskarray(data[where]) | maps.is_excluded
        if np.asarray(options.exclude).dtype == bool:
            left_out |= np.broadcast_to(np.asarray(options.exclude), data.shape)[where]
        return cls(where, np.asarray(data)[where], left_out, slice_number)

    def __len__(self) -> int:
        return len(self.data)

    def own_scan(self, scan: Scan) -> Scan:
        """A scan as these voxels' slice has it."""
        if not scan.by_slice:
            return scan
        return scan.replace(**{name: rows[self.slice_number] for name, rows in scan.by_slice.items()})

    def own_options(self, options: FitOptions, maps: Maps) -> FitOptions:
        """The options for a fit of these voxels alone, from those that gave the whole `maps`, and with their noise."""
        known = dict(options.known or {})
        for name, values in known.items():
            if name != INPUT and np.size(np.asarray(values)) > 1:
                known[name] = np.reshape(np.asarray(values), maps.status.shape)[self.where]
        exclude = self.left_out if self.left_out.any() else None
        noise = maps.noise_options(self.where)
        return FitOptions(known=known, bounds=options.bounds, target=options.target, exclude=exclude, **noise)

    def in_maps(self, maps: Maps) -> FittedSample:
        """These voxels in maps of the whole grid."""
        model = maps.scan.model
        data = self.data.reshape(len(self), maps.scan.channels, -1)
        first_channel = None
        if model.measures_input:
            first_channel = _as_real(data, maps.noise)[:, 0]
        return FittedSample(
            data=np.where(self.left_out.reshape(data.shape), np.nan, data),
            curves=maps.curves(self.where, first_channel),
            values={name: np.ravel(maps[name][self.where]) for name in maps},
            sd={name: np.ravel(sd[self.where]) for name, sd in maps.sd.items()},
            sigma=None if maps.sigma is None else np.array(maps.sigma),
            draws=maps.noise.dimensions,
        )

    def alone(self) -> BrightVoxels:
        """These voxels as they lie in maps of nothing else."""
        return replace(self, where=(np.arange(len(self)),))

    def residuals(self, maps: Maps) -> np.ndarray:
        """The data less what the fit expects, noise floor included, (voxels, samples); NaN without an estimate."""
        fitted = self.in_maps(maps)
        data, curves = fitted.data, fitted.curves
        if np.iscomplexobj(data) or not (data < 0).any():
            data = abs(data)
            curves = abs(curves)
        if maps.sigma is not None:
            sigma = maps.sigma_at(self.where)
            noise = Rician() if maps.noise.keeps_phase else maps.noise
            expected = noise.mean(np.nan_to_num(curves) / sigma) * sigma
            curves = np.where(np.isnan(curves), np.nan, expected)
        return np.asarray(data - curves).reshape(len(self), -1)


def _as_real(data: np.ndarray, noise: Noise) -> np.ndarray:
    """Data (voxels, channels, measurements) as a fit under this noise sees it."""
    if not np.iscomplexobj(data):
        return data
    if not noise.keeps_phase:
        return np.asarray(abs(data))
    parts = np.moveaxis(np.array([data.real, data.imag]), 1, -1)
    return np.moveaxis(in_phase(parts), -1, 0)
