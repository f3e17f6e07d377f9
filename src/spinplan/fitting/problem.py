"""What a fit is asked to do, apart from the data."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from spinplan.base.errors import InputError
from spinplan.core.roles import Targets, assign_roles
from spinplan.core.scan import Scan
from spinplan.declaration.model import INPUT, Model
from spinplan.noise import Gaussian, Noise

Bounds = Mapping[str, tuple[float, float]]


@dataclass(frozen=True)
class FitProblem:
    """A scan, its unknowns and its noise.

    Attributes:
        free: The parameters that each voxel estimates.
        targets: Those of them that must be identifiable.
        bounds: The caller's limits, in place of the model's.
        known: Values that all voxels share. For a value that differs between voxels, a typical one.
        sigma: One for each channel.
        magnitude: The data has lost its sign.
        varying: The known values that differ between voxels.
        expected: For estimators that learn from simulations, the range of each parameter in the tissue.
    """

    scan: Scan
    free: tuple[str, ...]
    targets: tuple[str, ...]
    bounds: Bounds
    known: Mapping[str, Any]
    noise: type[Noise]
    sigma: np.ndarray
    magnitude: bool = False
    varying: tuple[str, ...] = ()
    expected: Bounds = field(default_factory=dict)

    @property
    def model(self) -> Model:
        """The scan's model."""
        return self.scan.model

    @property
    def freedom(self) -> int:
        """The number of fitted samples in a voxel, less the number of unknowns."""
        return (self.scan.channels - self.model.measures_input) * self.scan.count - len(self.free)

    def freeing(self, names: Sequence[str]) -> "FitProblem":
        """This problem with some known parameters estimated."""
        free = tuple(name for name in self.model.parameters if name in (*self.free, *names))
        return replace(self, free=free, known={name: value for name, value in self.known.items() if name not in names})

    def limits(self, name: str) -> tuple[float, float]:
        """The bounds of a parameter in this fit."""
        return self.bounds.get(name, self.model.parameters[name].bounds)


def pose(scan: Scan, target: Targets, known: Mapping[str, Any], bounds: Bounds, varying: tuple[str, ...]) -> FitProblem:
    """The problem of one voxel once its input function is known, with the noise still to be filled in."""
    model = scan.model
    roles = assign_roles(model, target, known, "known" if model.input else None)
    defaults = {name: p.default for name, p in model.parameters.items() if p.default is not None}
    known = {**{name: value for name, value in defaults.items() if name not in roles.free}, **known}
    if model.measures_input:
        known, varying = {**known, INPUT: np.ones(scan.count)}, (*varying, INPUT)  # each voxel brings its own
    free = tuple(name for name in model.parameters if name in roles.free)
    problem = FitProblem(scan, free, roles.targets, bounds, known, Gaussian, np.ones(scan.channels), varying=varying)

    listed = [array for name, array in scan.arrays.items() if model.settings[name].per == "measurement"]
    different = scan.count if model.channels or not listed else np.unique(listed, axis=1).shape[1]
    if problem.freedom + different - scan.count < 0:
        raise InputError(
            f"{', '.join(free)} cannot be identified from {scan.count} measurement(s) with {different} different "
            f"setting(s): {len(free)} are needed. Check the settings, or give some parameters with --known."
        )
    return problem


def checked_bounds(model: Model, bounds: Mapping[str, Any] | None) -> Bounds:
    """A caller's bounds as pairs of floats."""
    checked = {}
    for name, pair in (bounds or {}).items():
        floor = model.parameter(name).bounds[0]
        if np.shape(pair) != (2,) or None in tuple(pair) or not pair[0] < pair[1]:
            raise InputError(f"The bounds of {name} must be a low and a higher value (np.inf for none); got {pair}.")
        # A time constant has no signal at zero, so "from 0" means from just above it.
        low = min(floor, pair[1] / 1000) if pair[0] <= 0 < floor else pair[0]
        checked[name] = (float(low), float(pair[1]))
    return checked
