"""`plan.json`: a scan, what its design assumed, and how it scored."""

import math
from dataclasses import asdict, fields, replace
from pathlib import Path

import numpy as np
from pydantic import ConfigDict, TypeAdapter, model_validator

from spinplan.base.errors import InputError, choose
from spinplan.core.priors import DISTRIBUTIONS, Distribution
from spinplan.core.scan import Scan
from spinplan.declaration.model import INPUT, Model
from spinplan.io.outputs import write_json
from spinplan.io.results.records import FileRecord, Numbers, ScanRecord, limits_of, read_record, scan_fields
from spinplan.io.text import read_json
from spinplan.noise import named_noise
from spinplan.planning.evaluation import EstimatorError, Evaluation, score
from spinplan.planning.options import DesignOptions, Prior, SearchOptions
from spinplan.planning.plan import Plan, Scored, plan_of
from spinplan.planning.posing import pose_design
from spinplan.planning.problem import DesignProblem
from spinplan.planning.ranges import Grid

#: Saved bounds that agree this closely with those of the saved scan belong to it. Machines round differently.
_UNEDITED = 1e-6


class _PriorRecord(FileRecord):
    distribution: str
    arguments: dict[str, float | list[float]]


class _NoiseRecord(FileRecord):
    model: str
    sigma: float | list[float] | None = None
    snr: float | None = None
    coils: float | None = None


class _GridRecord(FileRecord):
    low: float
    high: float
    step: float | None = None


class _DesignRecord(FileRecord):
    """The options of `design` other than the prior and the noise. Those of `SearchOptions` are its further keys."""

    model_config = ConfigDict(extra="allow")

    vary: dict[str, _GridRecord | list[float]]
    settings: dict[str, Numbers]
    target: dict[str, float]
    known: list[str]
    input: str | None
    include: dict[str, list[float]]
    bounds: dict[str, tuple[float | None, float | None]]
    start: dict[str, Numbers]

    @model_validator(mode="after")
    def _check_search(self) -> "_DesignRecord":
        self.search_options()
        return self

    def search_options(self) -> SearchOptions:
        return TypeAdapter(SearchOptions).validate_python(self.model_extra)


class _ScoreRecord(FileRecord):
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

    def scored(self, problem: DesignProblem, scan: Scan) -> Scored:
        sd, relative, worst = map(_with_infinities, (self.sd, self.relative_sd, self.worst_relative_sd))
        evaluation = Evaluation(scan, problem.assumptions, sd, relative, worst, self.error, self.estimator, self.trials)
        return Scored(evaluation, np.inf if self.cost is None else self.cost, self.cost_interval, self.duration)


class _AlternativeRecord(_ScoreRecord):
    settings: dict[str, Numbers | str]


class _PlanRecord(ScanRecord, _ScoreRecord):
    prior: dict[str, float | _PriorRecord | list[float]]
    noise: _NoiseRecord
    design: _DesignRecord
    lower_bound: float | None
    agreement: tuple[int, int] | None
    objective: float | None
    alternatives: dict[str, _AlternativeRecord]


def write_plan(path: Path, plan: Plan) -> None:
    """Write a plan as plain JSON."""
    problem, noise = plan.problem, plan.assumptions.noise
    options = problem.options()
    stored = [*_DesignRecord.model_fields, *(field.name for field in fields(SearchOptions))]
    design = {key: getattr(options, key) for key in stored} | {
        "vary": {name: asdict(each) if isinstance(each, Grid) else each for name, each in problem.vary.items()},
        "settings": {name: values for name, values in problem.settings.items() if np.isfinite(values).all()},
        "known": list(plan.assumptions.known),
    }
    content = {
        **scan_fields(plan.scan),
        "headline": plan.headline,
        "prior": {name: _prior_fields(prior) for name, prior in (options.prior or {}).items()},
        "noise": {"model": noise.name, **asdict(noise)},
        "design": design,
        **plan.figures(),
    }
    write_json(path, content)


def write_scan(path: Path, scan: Scan) -> None:
    """Write a plan that holds only the model and the settings."""
    write_json(path, scan_fields(scan))


def load_scan(path: str | Path, model: Model | None = None) -> Scan:
    """Only the model and the settings of a plan."""
    return read_record(path, ScanRecord, "a plan").scan(model)


def holds_design(path: Path) -> bool:
    """Whether a plan states any assumption or design, and not just a scan."""
    content = read_json(path)
    return not isinstance(content, dict) or bool(content.keys() & {"prior", "noise", "design"})


def plan_file(path: str | Path) -> Path:
    """The file of a plan that is named by that file or by its folder."""
    return Path(path, "plan.json") if Path(path).is_dir() else Path(path)


def load_plan(path: str | Path, model: Model | None = None) -> Plan:
    """A saved plan, from its file or folder. One for a user's model needs that `model`.

    One that has been edited is scored again, and loses its proof.
    """
    path = plan_file(path)
    record = read_record(path, _PlanRecord, "a whole plan")
    scan = record.scan(model)
    problem = pose_design(scan.model, _options(record, scan.model, path))
    targets = set(problem.assumptions.roles.targets)
    scores_targets = all(targets <= {*each.relative_sd, *each.sd} for each in (record, *record.alternatives.values()))
    if not set(problem.vary) <= set(scan.settings) or not scores_targets:
        raise InputError(f"{path} is not a whole plan: it lacks a varied setting or the precision of a target.")
    if not _still_holds(record, score(scan, problem.assumptions)):
        return plan_of(problem, Scored.of(problem, scan), None, None, {})
    others = {
        name: other.scored(problem, scan.replace(**other.settings)) for name, other in record.alternatives.items()
    }
    return Plan(problem, record.scored(problem, scan), record.lower_bound, record.agreement, record.objective, others)


def _options(record: _PlanRecord, model: Model, path: Path) -> DesignOptions:
    design = record.design
    prior = {name: _prior(stored, path) for name, stored in record.prior.items()}
    if INPUT in design.known and INPUT not in prior:
        raise InputError(f"{path} takes the input function as known, but does not hold it.")
    return replace(
        DesignOptions(**vars(design.search_options())),
        vary={
            name: Grid(**dict(each)) if isinstance(each, _GridRecord) else each for name, each in design.vary.items()
        },
        settings=design.settings,
        units={name: setting.unit for name, setting in model.settings.items()},
        channels=model.channels,
        prior=prior,
        target=design.target,
        known={name: prior.get(name) for name in design.known},
        input=design.input,
        noise=named_noise(record.noise.model, record.noise.sigma, record.noise.snr, record.noise.coils),
        include=design.include,
        start=design.start,
        bounds=limits_of(design.bounds),
    )


def _prior_fields(prior: Prior) -> object:
    return {"distribution": prior.name, "arguments": vars(prior)} if isinstance(prior, Distribution) else prior


def _prior(stored: float | _PriorRecord | list[float], path: Path) -> Prior:
    if not isinstance(stored, _PriorRecord):
        return stored
    try:
        return choose(DISTRIBUTIONS, stored.distribution, "distribution")(**stored.arguments)
    except TypeError as error:
        raise InputError(f"{path} gives a {stored.distribution} prior the wrong arguments.") from error


def _with_infinities(figures: dict[str, float | None]) -> dict[str, float]:
    return {name: np.inf if value is None else value for name, value in figures.items()}


def _still_holds(record: _ScoreRecord, evaluation: Evaluation) -> bool:
    """Whether the saved bounds are those of the saved scan and assumptions."""
    saved = _with_infinities(record.sd)
    free = evaluation.assumptions.roles.free
    return all(math.isclose(saved.get(name, math.inf), evaluation.sd[name], rel_tol=_UNEDITED) for name in free)
