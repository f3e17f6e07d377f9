"""What a fit is asked to do, apart from the data."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

import numpy as np

from spinplan.base.errors import InputError
from spinplan.core.roles import Targets, assign_roles
from spinplan.core.scan import Scan
from spinplan.declaration.model import Model
from spinplan.declaration.quantities import Values
from spinplan.noise import Gaussian, Noise

Bounds = Mapping[str, tuple[float, float]]

#: A time constant has no signal at zero, so a bound of zero on one stands for this share of the upper bound.
_JUST_ABOVE_ZERO = 1e-3
#: The estimate of a rate may lie this share of its range below zero. No voxel worth keeping scatters so far.
_BELOW_ZERO = 0.1


class End(NamedTuple):
    """One bound of an estimated parameter, and whether a voxel that ends on it `loses` its estimate."""

    parameter: str
    side: Literal["lower", "upper"]
    value: float
    loses: bool


@dataclass(frozen=True)
class FitProblem:
    """A scan, its unknowns and its noise.

    Attributes:
        free: The parameters that each voxel estimates.
        targets: The parameters and derived quantities that must be identifiable.
        bounds: The caller's limits, in place of the model's.
        known: Values that all voxels share. For a value that differs between voxels, a typical one.
        sigma: One for each channel.
        magnitude: The data has lost its sign.
        varying: The known values that differ between voxels.
        expected: For estimators that learn from simulations, the range of each parameter in the tissue.
        needs_first_channel: A voxel whose first channel is dark cannot be explained.
    """

    scan: Scan
    free: tuple[str, ...]
    targets: tuple[str, ...]
    bounds: Bounds
    known: Values
    noise: Noise
    sigma: np.ndarray
    magnitude: bool = False
    varying: tuple[str, ...] = ()
    expected: Bounds = field(default_factory=dict)
    needs_first_channel: bool = False

    @property
    def model(self) -> Model:
        """The scan's model."""
        return self.scan.model

    @property
    def estimated(self) -> tuple[str, ...]:
        """The rows of a fit's results: the free parameters, then what is derived from them."""
        return (*self.free, *self.model.derived)

    @property
    def rates(self) -> dict[str, str]:
        """The estimated parameters that each scale one channel, with that channel."""
        declared = self.model.input.rates if self.model.input else {}
        return {name: channel for name, channel in declared.items() if name in self.free}

    @property
    def freedom(self) -> int:
        """The number of fitted samples in a voxel, less the number of unknowns."""
        return len(self.model.fitted_channels) * self.scan.count - len(self.free)

    @property
    def draws(self) -> float:
        """The number of Gaussian values behind one sample. A magnitude has at least two, however it is fitted."""
        return max(self.noise.dimensions, 2) if self.magnitude else self.noise.dimensions

    @property
    def ends(self) -> list[End]:
        """The lower and the upper bound of each estimated parameter in turn."""
        sides: tuple[Literal["lower", "upper"], ...] = ("lower", "upper")
        return [
            End(name, side, limit, self._loses_at(name, limit))
            for name in self.free
            for side, limit in zip(sides, self.reach(name), strict=True)
        ]

    def is_share(self, name: str) -> bool:
        """Whether a parameter is a part of a whole, from none to all."""
        parameter = self.model.parameters[name]
        return not parameter.unit and parameter.bounds == (0, 1)

    def _loses_at(self, name: str, limit: float) -> bool:
        """None of something, or the whole of a share, is an answer. Any other bound only marks where a search ended.

        That matters for what a target is made of, and for an amplitude, whose error all else has to make up for.
        """
        parameter, derived = self.model.parameters[name], self.model.derived
        if limit == 0 or (limit == 1 and self.is_share(name)):
            return False
        sources = [derived[target].arguments if target in derived else (target,) for target in self.targets]
        return parameter.amplitude or any(name in each for each in sources)

    def knowing(self, values: Values) -> FitProblem:
        """This problem with more values known, and no longer estimated."""
        free = tuple(name for name in self.free if name not in values)
        return replace(self, free=free, known={**self.known, **values})

    def limits(self, name: str) -> tuple[float, float]:
        """The bounds of a parameter in this fit."""
        return self.bounds.get(name, self.model.parameters[name].bounds)

    def reach(self, name: str) -> tuple[float, float]:
        """The bounds of a voxel's estimate. Noise could only raise a small rate that had to stay above zero.

        A channel whose phase is unknown has no sign to show.
        """
        low, high = self.limits(name)
        may_be_negative = name in self.rates and name not in self.bounds and low == 0
        may_be_negative &= not self.noise.keeps_phase
        return (-_BELOW_ZERO * high if may_be_negative else low), high


def pose(scan: Scan, target: Targets, known: Values, bounds: Bounds, varying: Sequence[str]) -> FitProblem:
    """The problem of one voxel once any input function is known, with the noise still to be filled in."""
    model = scan.model
    declared = {name: value for name, value in known.items() if name.isidentifier()}
    roles = assign_roles(model, target, declared, "known" if model.input else None)
    held = {name: each.default for name, each in model.parameters.items() if name not in roles.free}
    problem = FitProblem(
        scan=scan,
        free=tuple(name for name in model.parameters if name in roles.free),
        targets=roles.targets,
        bounds={**scan.basin, **bounds},
        known={**{name: value for name, value in held.items() if value is not None}, **known},
        noise=Gaussian(),
        sigma=np.ones(scan.channels),
        varying=tuple(varying),
    )
    check_enough(problem, scan.count, scan.distinct_count)
    return problem


def check_enough(problem: FitProblem, measurements: int, different: int) -> None:
    """Refuse a problem with more unknowns than its `different` measurements have samples."""
    if different * len(problem.model.fitted_channels) < len(problem.free):
        raise InputError(
            f"{', '.join(problem.free)} cannot be identified from {measurements} measurement(s) with {different} "
            f"different setting(s): {len(problem.free)} are needed. Check the settings, or give some parameters "
            "with `known`."
        )


def checked_bounds(model: Model, bounds: Mapping[str, Sequence[float]] | None) -> Bounds:
    """A caller's bounds as pairs of floats."""
    checked = {}
    for name, pair in (bounds or {}).items():
        floor = model.parameter(name).bounds[0]
        if np.shape(pair) != (2,) or None in tuple(pair) or not pair[0] < pair[1]:
            raise InputError(f"The bounds of {name} must be a low and a higher value (np.inf for none); got {pair}.")
        low, high = map(float, pair)
        if low <= 0 < floor:
            low = min(floor, high * _JUST_ABOVE_ZERO)
        checked[name] = (low, high)
    return checked
