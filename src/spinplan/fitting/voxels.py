"""An image series as a flat list of voxels, without a copy."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from spinplan.base.errors import InputError
from spinplan.base.limits import VOXELS
from spinplan.core.scan import Scan
from spinplan.noise import Complex, Noise

#: The key, among a voxel's known values, of its own sigma.
NOISE_MAP = "noise map"


@dataclass(frozen=True)
class Voxels:
    """Data as (voxels, channels, measurements), with what else is known of each voxel.

    Attributes:
        grid: The shape of a map.
        order: How a map is flattened. NIfTI arrays are in Fortran order, and are left in it.
        mask: The voxels to fit; None for all.
        maps: Values that are known for each voxel.
    """

    data: np.ndarray
    grid: tuple[int, ...] = ()
    order: Literal["C", "F"] = "C"
    mask: np.ndarray | None = None
    maps: Mapping[str, np.ndarray] = field(default_factory=dict)

    @classmethod
    def of(cls, scan: Scan, data: Any) -> "Voxels":
        """The voxels of `data`, whose last axes must be those of the scan."""
        data = np.asarray(data)
        if data.dtype.kind not in "uifc":
            raise InputError(f"The data must be numbers, not {data.dtype}. To read files, use sp.read_series.")
        if data.shape[-len(scan.shape) :] != scan.shape:
            wanted = f"{scan.channels} channels and {scan.count} frames" if scan.model.channels else ""
            raise InputError(
                f"The data has shape {data.shape}, but the scan has {wanted or f'{scan.count} measurement(s)'}. "
                f"The data's last axes must be {scan.shape}."
            )
        grid = data.shape[: -len(scan.shape)]
        if not data.size:
            raise InputError(f"The data has shape {data.shape}, which holds no voxels.")
        VOXELS.check(np.prod(grid, dtype=float), "The data")
        order: Literal["C", "F"] = "F" if len(grid) > 1 and abs(data.strides[0]) < abs(data.strides[1]) else "C"
        return cls(data.reshape((-1, scan.channels, scan.count), order=order), grid, order)

    def __len__(self) -> int:
        return len(self.data)

    def flatten(self, image: Any, what: str) -> np.ndarray:
        """A map on the data's grid, with one value a voxel."""
        image = np.asarray(image)
        if np.squeeze(image).shape != tuple(n for n in self.grid if n != 1):
            raise InputError(f"{what} has shape {image.shape}, but the data's grid is {self.grid}.")
        return image.reshape(self.grid).ravel(self.order)

    def region(self, image: Any, what: str) -> np.ndarray:
        """The voxels where a map is above zero."""
        inside = self.flatten(image, what) > 0
        if not inside.any():
            raise InputError(f"{what} holds no voxels.")
        return inside

    def unflatten(self, values: np.ndarray) -> np.ndarray:
        """The inverse of `flatten`."""
        return values.reshape(self.grid, order=self.order)

    def take(self, which: np.ndarray | slice) -> "Voxels":
        """Some of the voxels, as a plain list."""
        return Voxels(self.data[which], maps={name: values[which] for name, values in self.maps.items()})

    def sample(self, count: int, within: np.ndarray | None = None) -> np.ndarray:
        """The indices of at most `count` voxels, spread evenly. The choice does not depend on the memory order."""
        candidates = None if within is None else np.flatnonzero(self.unflatten(within) if self.grid else within)
        size = len(self) if candidates is None else len(candidates)
        # One random voxel from each of `count` equal runs: a fixed stride could fall in step with the rows.
        jitter = np.random.default_rng(0).random(min(count, size))
        chosen = ((np.arange(count) + jitter) * (size / count)).astype(int) if size > count else np.arange(size)
        chosen = np.unique(chosen) if candidates is None else candidates[np.unique(chosen)]
        if self.order == "F":
            chosen = np.ravel_multi_index(np.unravel_index(chosen, self.grid), self.grid, order="F")
        return chosen

    def usable(self) -> "Voxels":
        """The voxels that hold finite data, not all zero, and finite known values."""
        energy = self.energy().sum(axis=1)
        return self.take(np.isfinite(energy + sum(self.maps.values())) & (energy > 0))

    def energy(self) -> np.ndarray:
        """The sum of squares of each channel, (voxels, channels)."""
        parts = (self.data.real, self.data.imag) if np.iscomplexobj(self.data) else (self.data,)
        return np.asarray(sum(np.einsum("vcm,vcm->vc", part, part, dtype=float) for part in parts))

    def seen_by(self, noise: type[Noise]) -> "Voxels":
        """These voxels as a noise model sees them: only complex noise keeps the phase."""
        return replace(self, data=np.abs(self.data)) if np.iscomplexobj(self.data) and noise is not Complex else self

    def parts(self) -> np.ndarray:
        """The data as noise models take it: (real and imaginary parts, channels, measurements, voxels)."""
        parts = [self.data.real, self.data.imag] if np.iscomplexobj(self.data) else [self.data]
        return np.moveaxis(np.array(parts, float), 1, -1)
