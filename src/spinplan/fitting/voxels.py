"""An image series as a flat list of voxels, without a copy."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from spinplan.base.errors import InputError
from spinplan.base.limits import VOXELS
from spinplan.core.scan import Scan
from spinplan.noise import Noise, Numbers
from spinplan.numerics.spread import one_from_each_run


class Rows(NamedTuple):
    """Voxels as compiled code takes them, on the first axis. `data` has a last axis for the parts of a sample."""

    data: Numbers
    known: Mapping[str, Numbers]
    relative_sigma: Numbers
    kept: Numbers | None


@dataclass(frozen=True)
class Voxels:
    """Data as (voxels, channels, measurements), with what else is known of each voxel.

    Attributes:
        grid: The shape of a map.
        order: How a map is flattened. NIfTI arrays are in Fortran order, and are left in it.
        mask: The voxels to fit; None for all.
        known: Values that differ between voxels, by name.
        relative_sigma: The noise level of each voxel over the problem's; None where that serves for all.
        kept: Of the data's shape: the samples that are in the likelihood; None for all.
    """

    data: np.ndarray
    grid: tuple[int, ...] = ()
    order: Literal["C", "F"] = "C"
    mask: np.ndarray | None = None
    known: Mapping[str, np.ndarray] = field(default_factory=dict)
    relative_sigma: np.ndarray | None = None
    kept: np.ndarray | None = None

    @classmethod
    def of(cls, scan: Scan, data: ArrayLike) -> Voxels:
        """The voxels of `data`, whose last axes must be those of the scan."""
        data = np.asarray(data)
        if data.dtype.kind not in "uifc":
            raise InputError(f"The data must be numbers, not {data.dtype}.")
        if data.shape[-len(scan.shape) :] != scan.shape:
            has = f"{scan.count} measurement(s)"
            if scan.model.channels:
                has = f"{scan.channels} channels and {scan.count} frames"
            raise InputError(
                f"The data has shape {data.shape}, but the scan has {has}. The data's last axes must be {scan.shape}."
            )
        if not data.size:
            raise InputError(f"The data has shape {data.shape}, which holds no voxels.")
        grid = data.shape[: -len(scan.shape)]
        VOXELS.check(np.prod(grid, dtype=float), "The data")
        order: Literal["C", "F"] = "F" if len(grid) > 1 and abs(data.strides[0]) < abs(data.strides[1]) else "C"
        return cls(data.reshape((-1, scan.channels, scan.count), order=order), grid, order)

    def __len__(self) -> int:
        return len(self.data)

    def flatten(self, image: object, what: str) -> np.ndarray:
        """A map on the data's grid, with one value a voxel. `what` names it in an error."""
        values = np.asarray(image)
        if np.squeeze(values).shape != tuple(length for length in self.grid if length != 1):
            raise InputError(f"{what} has shape {values.shape}, but the data's grid is {self.grid}.")
        return values.reshape(self.grid).ravel(self.order)

    def region(self, image: object, what: str) -> np.ndarray:
        """The voxels where a map is above zero."""
        inside = self.flatten(image, what) > 0
        if not inside.any():
            raise InputError(f"{what} holds no voxels.")
        return inside

    def unflatten(self, values: np.ndarray) -> np.ndarray:
        """The inverse of `flatten`. Any further axes stay last."""
        return values.reshape((*self.grid, *values.shape[1:]), order=self.order)

    def take(self, which: np.ndarray | slice) -> Voxels:
        """Some of the voxels, as a plain list. Their samples that are left out become zero, whatever they held."""
        data = self.data[which]
        kept = None if self.kept is None else self.kept[which]
        if kept is not None and kept.all():
            kept = None
        return Voxels(
            data=data if kept is None else np.where(kept, data, 0),
            mask=None if self.mask is None else self.mask[which],
            known={name: values[which] for name, values in self.known.items()},
            relative_sigma=None if self.relative_sigma is None else self.relative_sigma[which],
            kept=kept,
        )

    def sample(self, count: int, within: np.ndarray | None = None) -> np.ndarray:
        """The indices of at most `count` voxels, spread evenly. The choice does not depend on the memory order."""
        candidates = None
        if within is not None:
            candidates = np.flatnonzero(self.unflatten(within) if self.grid else within)
        size = len(self) if candidates is None else len(candidates)
        chosen = one_from_each_run(size, count)
        if candidates is not None:
            chosen = candidates[chosen]
        if self.order == "F":
            chosen = np.ravel_multi_index(np.unravel_index(chosen, self.grid), self.grid, order="F")
        return chosen

    def is_finite(self, energy: np.ndarray) -> np.ndarray:
        """Whether each voxel's data, which has this `energy`, and all that is known of it are finite."""
        sigma = 0 if self.relative_sigma is None else self.relative_sigma
        return np.isfinite(energy + sum(self.known.values()) + sigma)

    def sigmas(self, typical: np.ndarray) -> np.ndarray:
        """The noise level (voxels, channels), from the `typical` one of each channel."""
        return self._relative_sigma[:, None] * typical

    def sigma_map(self, typical: float) -> np.ndarray:
        """The noise level on the grid, in float32. One that is the same everywhere takes no memory."""
        if self.relative_sigma is None:
            return np.broadcast_to(np.float32(typical), self.grid)
        return self.unflatten(self.relative_sigma * np.float32(typical))

    def without_zeros(self, which: np.ndarray) -> Voxels:
        """These voxels, with the exact zeros of some left out."""
        if not len(which):
            return self
        kept = np.ones_like(self.data, bool) if self.kept is None else self.kept.copy()
        kept[which] &= self.data[which] != 0
        return replace(self, kept=kept)

    def usable(self) -> Voxels:
        """The voxels that hold finite data, not all zero, and finite known values."""
        energy = self.energy().sum(axis=1)
        return self.take(self.is_finite(energy) & (energy > 0))

    def energy(self) -> np.ndarray:
        """The sum of squares of each channel, (voxels, channels)."""
        return np.asarray(sum(np.einsum("vcm,vcm->vc", part, part, dtype=float) for part in self._parts))

    def seen_by(self, noise: Noise) -> Voxels:
        """These voxels as a noise model sees them: as magnitudes, unless it keeps the phase."""
        if np.iscomplexobj(self.data) and not noise.keeps_phase:
            return replace(self, data=np.abs(self.data))
        return self

    def parts(self) -> np.ndarray:
        """The data as noise models take it: (real and imaginary parts, channels, measurements, voxels)."""
        return np.moveaxis(np.array(self._parts, float), 1, -1)

    def weights(self) -> np.ndarray | None:
        """`kept` with voxels last, as ones and zeros."""
        return None if self.kept is None else np.moveaxis(self.kept, 0, -1).astype(float)

    def rows(self, noise: Noise) -> Rows:
        """These voxels as compiled code takes them under a noise model."""
        data = np.ascontiguousarray(self.seen_by(noise).data, complex if noise.keeps_phase else float)
        return Rows(data[..., None].view(float), dict(self.known), self._relative_sigma, self.kept)

    @property
    def _relative_sigma(self) -> np.ndarray:
        return np.ones(len(self), np.float32) if self.relative_sigma is None else self.relative_sigma

    @property
    def _parts(self) -> tuple[np.ndarray, ...]:
        return (self.data.real, self.data.imag) if np.iscomplexobj(self.data) else (self.data,)
