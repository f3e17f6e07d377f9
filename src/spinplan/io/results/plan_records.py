"""The keys of `plan.json`, and the type of each."""

from dataclasses import replace

import numpy as np
from pydantic import ConfigDict, TypeAdapter, model_validator

from spinplan.core.scan import Scan
from spinplan.io.results.records import (
    FileRecord,
    Numbers,
    ScanRecord,
)
from spinplan.noise import Noise, named_noise
from spinplan.planning.bias.whole_error import PredictedError
from spinplan.planning.evaluation import EstimatorError, Evaluation
from spinplan.planning.options import SearchOptions
from spinplan.planning.plan import Scored
from spinplan.planning.problem import DesignProblem


class PriorRecord(FileRecord):
    """A distribution by its name."""

    distribution: str
    arguments: dict[str, float | list[float]]


class _NoiseRecord(FileRecord):
    model: str
    sigma: float | list[float] | None = None
    snr: float | None = None
    coils: float | None = None

    def noise(self) -> Noise:
        return named_noise(self.model, self.sigma, self.snr, self.coils)


class GridRecord(FileRecord):
    """The range of a varied setting."""

    low: float
    high: float
    step: float | None = None
    highs: tuple[float, ...] = ()


class DesignRecord(FileRecord):
    """The options of `design` other than the prior and the noise. Those of `SearchOptions` are its further keys."""

    model_config = ConfigDict(extra="allow")

    vary: dict[str, GridRecord | list[float]]
    settings: dict[str, Numbers]
    target: dict[str, float]
    known: list[str]
    held: dict[str, float] = {}  # noqa: RUF012
    input: str | None
    include: dict[str, list[float]]
    bounds: dict[str, tuple[float | None, float | None]]
    start: dict[str, Numbers]

    @model_validator(mode="after")
    def _check_search(self) -> DesignRecord:
        self.search_options()
        return self

    def search_options(self) -> SearchOptions:
        """The further keys, checked."""
        return TypeAdapter(SearchOptions).validate_python(self.model_extra)


class ScoreRecord(FileRecord):
    """A null figure is an infinite one: the parameter cannot be identified."""

    cost: float | None
    cost_interval: tuple[float, float] | None
    duration: float | None
    sd: dict[str, float | None]
    relative_sd: dict[str, float | None]
    worst_relative_sd: dict[str, float | None]
    error: dict[str, EstimatorError] = {}  # noqa: RUF012
    estimator: str | None = None
    trials: int = 0
    predicted: dict[str, dict[str, float | None]] = {}  # noqa: RUF012

    def scored(self, problem: DesignProblem, scan: Scan) -> Scored:
        """These figures as those of `scan`."""
        sd, relative, worst = map(with_infinities, (self.sd, self.relative_sd, self.worst_relative_sd))
        evaluation = Evaluation(scan, problem.assumptions, sd, relative, worst, self.error, self.estimator, self.trials)
        predicted = {name: PredictedError(**with_infinities(each)) for name, each in self.predicted.items()}
        evaluation = replace(evaluation, predicted=predicted)
        return Scored(evaluation, np.inf if self.cost is None else self.cost, self.cost_interval, self.duration)


class AlternativeRecord(ScoreRecord):
    """A schedule beside the designed one."""

    settings: dict[str, Numbers | str]


class _TruthRecord(FileRecord):
    model: str
    built_in: bool
    settings: dict[str, Numbers]


class _PlayedRecord(FileRecord):
    """A scan of the plan's model."""

    settings: dict[str, Numbers | str]
    count: int


class PilotRecord(FileRecord):
    """The fields of `PilotCurves`."""

    scan: _PlayedRecord
    signals: list[list[list[float]]]
    values: dict[str, list[float]]
    right: dict[str, list[float]]
    sigma: list[float]
    noise: _NoiseRecord
    is_unseen: list[bool]
    bridged: bool
    remarks: tuple[str, ...]


class PlanRecord(ScanRecord, ScoreRecord):
    """Format 2 is for a plan whose cost has a bias, which a reader of format 1 would leave out without a word."""

    truth: _TruthRecord | None = None
    match: _PlayedRecord | None = None
    pilot: PilotRecord | None = None
    saw_misfit: bool = False
    prior: dict[str, float | PriorRecord | list[float]]
    noise: _NoiseRecord
    design: DesignRecord
    lower_bound: float | None
    agreement: tuple[int, int] | None
    objective: float | None
    alternatives: dict[str, AlternativeRecord]


def with_infinities(figures: dict[str, float | None]) -> dict[str, float]:
    """Figures as a file holds them, with null for an infinite one."""
    return {name: np.inf if value is None else value for name, value in figures.items()}
