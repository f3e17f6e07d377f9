"""`plan.json`: a scan, what its design assumed, and how it scored. docs/files.md describes the format."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from spinplan.base.errors import InputError, choose
from spinplan.core.priors import DISTRIBUTIONS, Distribution
from spinplan.core.scan import Scan
from spinplan.declaration.model import INPUT, Model
from spinplan.io.outputs import write_json
from spinplan.io.results.records import FileRecord, Numbers, ScanRecord, read_record, scan_fields
from spinplan.io.text import read_json
from spinplan.noise import NOISES
from spinplan.planning.design import make_brief
from spinplan.planning.evaluation import Error, Evaluation, score
from spinplan.planning.plan import Plan, Scored, plan_of
from spinplan.planning.problem import DesignProblem
from spinplan.planning.ranges import Grid


class _Distribution(FileRecord):
    distribution: str
    arguments: dict[str, float | list[float]]


class _Noise(FileRecord):
    model: str
    sigma: float | list[float] | None = None
    snr: float | None = None


class _Grid(FileRecord):
    low: float
    high: float
    step: float | None = None


class _Design(FileRecord):
    """The arguments of `design`, other than the prior and the noise."""

    count: int | None
    vary: dict[str, _Grid | list[float]]
    settings: dict[str, Numbers]
    target: dict[str, float]
    known: list[str]
    input: str | None
    criterion: str
    over: str
    include: dict[str, list[float]]
    repeats: bool
    spacing: float | None
    budget: float | None
    duration: str | None
    smoothing: float
    tie: bool
    estimator: str | None
    bounds: dict[str, tuple[float | None, float | None]]
    trials: int | None
    search: str
    starts: int | None
    start: dict[str, Numbers]
    seed: int


class _Scored(FileRecord):
    """A null figure is an infinite one: the parameter cannot be identified."""

    cost: float | None
    cost_interval: tuple[float, float] | None
    duration: float | None
    sd: dict[str, float | None]
    relative_sd: dict[str, float | None]
    worst_relative_sd: dict[str, float | None]
    error: dict[str, Error] = {}  # noqa: RUF012
    estimator: str | None = None
    trials: int = 0

    def scored(self, brief: DesignProblem, scan: Scan) -> Scored:
        bounds = [
            {name: np.inf if x is None else x for name, x in figures.items()}
            for figures in (self.sd, self.relative_sd, self.worst_relative_sd)
        ]
        evaluation = Evaluation(
            scan, brief.assumptions, bounds[0], bounds[1], bounds[2], self.error, self.estimator, self.trials
        )
        return Scored(evaluation, np.inf if self.cost is None else self.cost, self.cost_interval, self.duration)


class _Alternative(_Scored):
    settings: dict[str, Numbers]


class _Plan(ScanRecord, _Scored):
    prior: dict[str, float | _Distribution | list[float]]
    noise: _Noise
    design: _Design
    lower_bound: float | None
    agreement: tuple[int, int] | None
    objective: float | None
    alternatives: dict[str, _Alternative]


def write_plan(path: Path, plan: Plan) -> None:
    """Write a plan as plain JSON."""
    options = plan.brief.options()
    noise, prior = options.pop("noise"), options.pop("prior")
    options |= {
        "vary": {name: asdict(x) if isinstance(x, Grid) else x for name, x in options["vary"].items()},
        "settings": {name: x for name, x in options["settings"].items() if np.isfinite(x).all()},
        "known": list(options["known"]),
    }
    content = {
        **scan_fields(plan.scan),
        "headline": plan.headline,
        "prior": {
            name: {"distribution": p.name, "arguments": vars(p)} if isinstance(p, Distribution) else p
            for name, p in prior.items()
        },
        "noise": {"model": noise.name, **asdict(noise)},
        "design": {key: value for key, value in options.items() if key in _Design.model_fields},
        **plan.scored.summary(),
        "lower_bound": plan.lower_bound,
        "agreement": plan.agreement,
        "objective": plan.objective,
        "alternatives": {name: other.summary() for name, other in plan.alternatives.items()},
    }
    write_json(path, content)


def load_scan(path: str | Path, model: Model | None = None) -> Scan:
    """Only the model and the settings of a plan."""
    return read_record(path, ScanRecord, "a plan").scan(model)


def write_scan(path: Path, scan: Scan) -> None:
    """Write a plan that holds only the model and the settings."""
    write_json(path, scan_fields(scan))


def holds_design(path: Path) -> bool:
    """Whether a plan states any assumption or design, and not just a scan."""
    content = read_json(path)
    return not isinstance(content, dict) or bool(content.keys() & {"prior", "noise", "design"})


def load_plan(path: str | Path, model: Model | None = None) -> Plan:
    """A saved plan, from its file or folder. One for a user's model needs that `model`.

    One that has been edited is scored again.
    """
    path = Path(path, "plan.json") if Path(path).is_dir() else path
    record = read_record(path, _Plan, "a whole plan")
    scan, design = record.scan(model), dict(record.design)
    prior = {name: _distribution(p, path) if isinstance(p, _Distribution) else p for name, p in record.prior.items()}
    design |= {
        "vary": {name: Grid(**dict(x)) if isinstance(x, _Grid) else x for name, x in record.design.vary.items()},
        "known": {name: prior.get(name) for name in record.design.known},
        "bounds": {
            n: (-np.inf if a is None else a, np.inf if b is None else b) for n, (a, b) in record.design.bounds.items()
        },
    }
    if INPUT in record.design.known and INPUT not in prior:
        raise InputError(f"{path} takes the input function as known, but does not hold it.")
    brief = make_brief(
        scan.model,
        channels=scan.model.channels,
        units={name: setting.unit for name, setting in scan.model.settings.items()},
        prior=prior,
        noise=choose(NOISES, record.noise.model, "noise model")(sigma=record.noise.sigma, snr=record.noise.snr),
        **design,
    )
    if not set(brief.vary) <= set(scan.settings) or any(
        not set(brief.assumptions.roles.targets) <= set(x.relative_sd) | set(x.sd)
        for x in (record, *record.alternatives.values())
    ):
        raise InputError(f"{path} is not a whole plan: it lacks a varied setting or the precision of a target.")
    if not _still_holds(record, score(scan, brief.assumptions)):
        return plan_of(brief, Scored.of(brief, scan), None, None, {})
    others = {name: other.scored(brief, scan.replace(**other.settings)) for name, other in record.alternatives.items()}
    return Plan(brief, record.scored(brief, scan), record.lower_bound, record.agreement, record.objective, others)


def _still_holds(record: _Scored, evaluation: Evaluation) -> bool:
    """Whether the saved bounds are those of the saved scan and assumptions."""
    saved = [np.inf if (sd := record.sd.get(name)) is None else sd for name in evaluation.sd]
    return bool(np.allclose(saved, list(evaluation.sd.values()), rtol=1e-6, atol=0))


def _distribution(record: _Distribution, path: str | Path) -> Any:
    try:
        return choose(DISTRIBUTIONS, record.distribution, "distribution")(**record.arguments)
    except TypeError as error:
        raise InputError(f"{path} gives a {record.distribution} prior the wrong arguments.") from error
