"""The real curves of a pilot scan, as the tissue that a design is for."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import scipy

from spinplan.base.errors import InputError
from spinplan.base.text import with_unit
from spinplan.core.scan import Scan
from spinplan.core.settings import HEADER_ROUNDING
from spinplan.core.simulation import predict
from spinplan.declaration.quantities import Values
from spinplan.noise import Noise
from spinplan.planning.ranges import Allowed, listed


@dataclass(frozen=True, eq=False)
class PilotCurves:
    """Some voxels of a pilot. Every array has one entry a voxel.

    Attributes:
        scan: What the pilot played. Its measurements do not affect one another.
        signals: The real data, (voxels, channels, measurements).
        values: Each parameter of the model, as the fit of all measurements estimated it or was told.
        right: The right answer for each estimated quantity.
        sigma: The noise level.
        noise: The noise model of `signals`.
        is_unseen: The voxels that are kept from the choice, to score it.
        bridged: Use smooth curves and fresh noise, even for a scan that is a part of the pilot.
        remarks: How the right answers were found, where that is not plain.
    """

    scan: Scan
    signals: np.ndarray
    values: Mapping[str, np.ndarray]
    right: Mapping[str, np.ndarray]
    sigma: np.ndarray
    noise: Noise
    is_unseen: np.ndarray
    bridged: bool = False
    remarks: tuple[str, ...] = ()

    def bridging(self, is_needed: bool = True) -> PilotCurves:
        """These curves, bridged if they were or if that `is_needed`."""
        return replace(self, bridged=True) if is_needed and not self.bridged else self

    def offers(self, vary: Mapping[str, Allowed]) -> np.ndarray:
        """Whether each of the pilot's measurements has allowed values."""
        is_allowed = np.ones(self.scan.count, bool)
        for name, allowed in vary.items():
            is_allowed &= self._has(name, listed(allowed)).any(axis=1)
        return is_allowed

    def lacks(self, name: str, values: np.ndarray) -> bool:
        """Whether the pilot never played some of these values of a setting."""
        return not self._has(name, values).any(axis=0).all()

    def places(self, scan: Scan) -> np.ndarray | None:
        """The pilot's own measurement for each of a scan's, each used once. None if it lacks any."""
        is_same = np.ones((self.scan.count, scan.count), bool)
        for name in scan.model.settings:
            own, wanted = self.scan.arrays[name], scan.arrays[name]
            if name in scan.model.listed_settings:
                own, wanted = own.reshape(len(own), 1, -1), wanted.reshape(len(wanted), -1)
                is_same &= np.isclose(own, wanted, rtol=HEADER_ROUNDING, atol=0).all(axis=-1)
            elif own.shape != wanted.shape or not np.allclose(own, wanted, rtol=HEADER_ROUNDING, atol=0):
                return None
        places = []
        for column in range(scan.count):
            if not is_same[:, column].any():
                return None
            places.append(is_same[:, column].argmax())
            is_same[places[-1]] = False
        return np.array(places)

    def smooth(self, scan: Scan) -> np.ndarray:
        """Each voxel's signal (voxels, channels, measurements) at any settings: its fit, plus its own misfit.

        The misfit is interpolated along the main setting. Beyond the pilot's range, it fades with the signal.
        """
        main = self.scan.main_setting
        if main is None:
            raise InputError("No setting tells the pilot's measurements apart, so only those can be chosen from.")
        knots, group = np.unique(self.scan.arrays[main], return_inverse=True)
        averaging = (group[:, None] == np.arange(len(knots))) / np.bincount(group)
        wanted = scan.arrays[main]
        inside = np.clip(wanted, knots[0], knots[-1])
        misfit = scipy.interpolate.PchipInterpolator(knots, self._misfit @ averaging, axis=-1)(inside)

        signals = predict(scan, self.values)
        at_nearest_end = (abs(self._fitted) @ averaging)[..., np.where(wanted < knots[0], 0, -1)]
        fading = np.minimum(abs(signals) / np.maximum(at_nearest_end, np.finfo(float).tiny), 1)
        return np.asarray(signals + misfit * np.where(wanted == inside, 1, fading))

    def notes(self, scan: Scan) -> tuple[str, ...]:
        """What a reader of the figures of a scan should know."""
        main = self.scan.main_setting
        if main is None or not self.bridged:
            return self.remarks
        own, wanted = self.scan.arrays[main], scan.arrays[main]
        if own.min() * (1 - HEADER_ROUNDING) <= wanted.min() and wanted.max() <= own.max() * (1 + HEADER_ROUNDING):
            return self.remarks
        span = with_unit(f"{own.min():g} to {own.max():g}", scan.model.units[main])
        return (*self.remarks, f"The pilot has {main} from {span}. Beyond that, its curves are extrapolated.")

    def part(self, unseen: bool) -> PilotCurves:
        """The voxels that choose, or the `unseen` ones."""
        chosen = self.is_unseen == unseen

        def cut(arrays: Values) -> dict[str, np.ndarray]:
            return {name: each[chosen] for name, each in arrays.items()}

        return replace(
            self,
            signals=self.signals[chosen],
            values=cut(self.values),
            right=cut(self.right),
            sigma=self.sigma[chosen],
            is_unseen=self.is_unseen[chosen],
        )

    def _has(self, name: str, values: np.ndarray) -> np.ndarray:
        """Whether each of the pilot's values of a setting (rows) is each of `values` (columns)."""
        return np.isclose(self.scan.with_defaults[name].reshape(-1, 1), np.ravel(values), rtol=HEADER_ROUNDING, atol=0)

    @cached_property
    def _fitted(self) -> np.ndarray:
        return predict(self.scan, self.values)

    @cached_property
    def _misfit(self) -> np.ndarray:
        """The residuals without their noise: the pattern that all voxels share, and of the rest what exceeds noise."""
        sigma = self.sigma[:, None, None]
        signal, data = (np.moveaxis(each / sigma, 0, -1) for each in (self._fitted, self.signals))
        voxels_last = self.noise.compare(signal, data[None]).residual
        residuals = np.moveaxis(voxels_last, -1, 0).reshape(len(sigma), -1)
        size = np.linalg.norm(signal, axis=(0, 1))
        shared = np.outer(size, size @ residuals / (size @ size))
        left, strengths, patterns = np.linalg.svd(residuals - shared, full_matrices=False)
        # Unit noise alone has singular values up to this (Marchenko and Pastur).
        edge = np.sqrt(residuals.shape).sum()
        kept = np.where(strengths > edge, strengths - len(residuals) / np.maximum(strengths, edge), 0)
        misfit = shared + (left * kept) @ patterns
        return np.asarray(misfit.reshape(self.signals.shape) * sigma)
