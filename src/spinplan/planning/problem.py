"""Everything that a design is asked to do."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np

from spinplan.core.scan import Scan, trusted_scan
from spinplan.declaration.model import Model, Values
from spinplan.fitting.problem import Bounds
from spinplan.planning.assumptions import Assumptions
from spinplan.planning.criteria import Criterion
from spinplan.planning.objective import Objective
from spinplan.planning.ranges import Allowed, Constraints


@dataclass(frozen=True)
class DesignProblem:
    """The arguments of `design`, checked, in the model's units and with every default filled in.

    `count` is None where a time budget decides it.
    """

    assumptions: Assumptions
    vary: Mapping[str, Allowed]
    settings: Mapping[str, np.ndarray]
    count: int | None
    criterion: Criterion
    over: str
    constraints: Constraints
    duration: str | None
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

    def scan(self, varied: Values, count: int | None = None) -> Scan:
        """The scan with these values of the varied settings."""
        return trusted_scan(self.model, {**self.settings, **varied}, count)

    def options(self) -> dict[str, Any]:
        """The arguments of `design` that give this brief."""
        plain = {key: value for key, value in vars(self).items() if key in {field.name for field in fields(self)}}
        del plain["assumptions"], plain["constraints"]
        units = {name: setting.unit for name, setting in self.model.settings.items()}
        named = {"criterion": self.criterion.name, "channels": self.model.channels, "units": units}
        return plain | vars(self.constraints) | self.assumptions.options() | named

    @cached_property
    def objective(self) -> Objective:
        """The criterion, or for a matched one the bound that it starts from, over the whole prior."""
        return Objective.of(self.assumptions, self.criterion, self.over == "worst", self.count or 0)
