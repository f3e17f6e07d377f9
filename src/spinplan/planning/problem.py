"""Everything that a design is asked to do."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np

from spinplan.core.scan import Scan, trusted_scan
from spinplan.declaration.model import Model
from spinplan.declaration.quantities import Values
from spinplan.fitting.problem import Bounds
from spinplan.planning.assumptions import Assumptions
from spinplan.planning.bias.as_fitted import as_fitted
from spinplan.planning.criteria import Criterion
from spinplan.planning.objective import Objective
from spinplan.planning.options import DesignOptions
from spinplan.planning.ranges import Allowed, Constraints
from spinplan.planning.rests import ShotOptions, with_rests


@dataclass(frozen=True, kw_only=True)
class DesignProblem:
    """`DesignOptions` once they are checked, in the model's units, and with every default filled in.

    `count` is None where a time budget decides it.
    """

    assumptions: Assumptions
    vary: Mapping[str, Allowed]
    settings: Mapping[str, np.ndarray]
    count: int | None
    criterion: Criterion
    over: str
    constraints: Constraints
    reveal_misfit: bool
    duration_without_rests: str | None
    shot: ShotOptions
    smoothing: float
    tie: bool
    estimator: str | None
    bounds: Bounds
    search: str
    starts: int | None
    start: Mapping[str, np.ndarray]
    trials: int | None
    seed: int

    @property
    def model(self) -> Model:
        """The model, with the channels of the scan."""
        return self.assumptions.model

    @cached_property
    def duration(self) -> str | None:
        """The formula for the seconds that one measurement takes, with the rest that the RF limits need."""
        return with_rests(self.model, self.settings, self.duration_without_rests, self.shot)

    @property
    def for_worst_case(self) -> bool:
        """Whether the cost is the worst over the prior, and not the mean."""
        return self.over == "worst"

    @property
    def is_matched(self) -> bool:
        """Whether the cost is the error of the real estimator on simulated data."""
        return self.criterion.loss is not None and self.assumptions.pilot is None

    @property
    def is_constrained(self) -> bool:
        """Whether some schedules of the allowed values are ruled out."""
        return bool(self.constraints) or self.reveal_misfit

    @property
    def settings_to_reveal(self) -> int:
        """The number of separate settings that leaves the fit a residual, in which a misfit can show."""
        return math.ceil((len(self.assumptions.roles.free) + 1) / self.model.channel_count)

    @property
    def fewest_measurements(self) -> int:
        """The fewest that can identify every unknown, and reveal a misfit if they must."""
        if self.reveal_misfit:
            return self.settings_to_reveal
        return math.ceil(len(self.assumptions.roles.free) / self.model.channel_count)

    @cached_property
    def as_fitted(self) -> Assumptions:
        """The assumptions in the terms of the fitted model."""
        return as_fitted(self.assumptions)

    @cached_property
    def objective(self) -> Objective:
        """The criterion of noise alone, or for a matched one the bound that it starts from, over the whole prior."""
        return Objective.of(self.as_fitted, self.criterion, self.for_worst_case, self.count or 0)

    def scan(self, varied: Values, count: int | None = None) -> Scan:
        """The scan with these values of the varied settings."""
        return trusted_scan(self.model, {**self.settings, **varied}, count)

    def options(self) -> DesignOptions:
        """The options that give this problem."""
        values = {**vars(self), **vars(self.constraints), **vars(self.shot), **vars(self.assumptions.options())}
        values |= {
            "duration": self.duration_without_rests,
            "criterion": self.criterion.name,
            "channels": self.model.channels,
            "units": {name: setting.unit for name, setting in self.model.settings.items()},
        }
        return DesignOptions(**{field.name: values[field.name] for field in fields(DesignOptions)})
