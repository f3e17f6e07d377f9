"""Other scans, tried on the bright voxels of a fit."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from spinplan.base.errors import InputError
from spinplan.core.roles import assign_roles
from spinplan.core.scan import Scan
from spinplan.declaration.refinement import Refinement
from spinplan.fitting.bright_voxels import BrightVoxels
from spinplan.fitting.declared_fit import fit_scan
from spinplan.fitting.maps import Maps
from spinplan.fitting.options import FitOptions
from spinplan.fitting.patterns import has_pattern, removes_pattern
from spinplan.fitting.richer_scans import Candidate, candidate_scan, first_candidate, neighbours

#: A model has failed if under half of the bright voxels have an estimate. Another succeeds with nine in ten.
_FAILED, _SUCCEEDED = 0.5, 0.9
#: Fewer voxels than this could fail under one model and succeed under another by chance.
_FEWEST_TO_RESCUE = 32
#: With an RMS under so many sigma, voxels fail for their noise under any model.
_STRONG = 4


class _Trial(NamedTuple):
    """A scan, and its residuals (voxels, samples) in the bright voxels."""

    scan: Scan
    residuals: np.ndarray

    @property
    def is_fitted(self) -> np.ndarray:
        return np.asarray(np.isfinite(self.residuals).any(axis=1))


@dataclass(frozen=True)
class Rivals:
    """Questions about the `first` maps, which came from `data` under `options`. Only `better` fits anything."""

    first: Maps
    data: np.ndarray
    options: FitOptions

    def shows(self, refinement: Refinement) -> bool:
        """Whether the bright voxels pass a refinement's own test."""
        return bool(refinement.shown and len(self._voxels) and refinement.shown(self._voxels.in_maps(self.first)))

    @property
    def has_failed(self) -> bool:
        """Whether most bright voxels have no estimate, and not for lack of signal."""
        if len(self._voxels) < _FEWEST_TO_RESCUE or self._first.is_fitted.mean() >= _FAILED:
            return False
        return self._signal > _STRONG * max(self.first.sigma or [0])

    @property
    def has_pattern(self) -> bool:
        """Whether the bright voxels share a pattern in their residuals."""
        if not len(self._voxels):
            return False
        stated = self.first.sigma if self.first.noise_source == "given" else None
        return has_pattern(self._first.residuals, self._signal, max(stated) if stated else None)

    def better(self, scan: Scan) -> Scan | None:
        """The candidate of a scan that fits best, if that is clearly better than the first maps."""
        if scan.model.input:  # A few voxels do not show an input function.
            return None
        unknowns = len(assign_roles(scan.model, self.options.target, self.options.known or ()).free)
        if scan.distinct_count - len(self.first.excluded) <= unknowns:  # It would fit any data.
            return None
        best = self._closest(scan)
        if best is None:
            return None
        is_rescue = self.has_failed and best.is_fitted.mean() >= _SUCCEEDED
        return best.scan if is_rescue or removes_pattern(self._first.residuals, best.residuals, unknowns) else None

    @cached_property
    def _voxels(self) -> BrightVoxels:
        return BrightVoxels.of(self.first, self.data, self.options)

    @property
    def _signal(self) -> float:
        return float(np.sqrt(np.nanmean(abs(self._voxels.data).astype(float) ** 2)))

    @cached_property
    def _first(self) -> _Trial:
        return _Trial(self.first.scan, self._voxels.residuals(self.first))

    def _closest(self, scan: Scan) -> _Trial | None:
        """The candidate with the least residuals, by steps from the default for as long as they help."""
        trials: dict[Candidate, _Trial] = {}
        best = first_candidate(scan)
        while untried := [each for each in neighbours(scan, best) if each not in trials]:
            try:
                trials |= {each: self._tried(candidate_scan(scan, each)) for each in untried}
            except InputError:  # The scan gives that model no signal.
                return None
            best = list(trials)[_least_residuals(list(trials.values()))]
        return trials[best]

    def _tried(self, scan: Scan) -> _Trial:
        voxels = self._voxels
        maps = fit_scan(voxels.own_scan(scan), voxels.data, voxels.own_options(self.options, self.first))
        return _Trial(scan, voxels.alone().residuals(maps))


def _least_residuals(trials: list[_Trial]) -> int:
    """The place of the trial that fits best. A voxel that it fails in counts as in the worst trial."""
    sizes = np.array([np.sqrt(np.nansum(trial.residuals**2, axis=1)) for trial in trials])
    is_fitted = np.array([trial.is_fitted for trial in trials])
    return int(np.where(is_fitted, sizes, sizes.max(axis=0)).sum(axis=1).argmin())
