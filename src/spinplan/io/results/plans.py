"""`plan.json`: a scan, what its design assumed, and how it scored."""

import math
from dataclasses import asdict, fields, replace
from pathlib import Path

import numpy as np

from spinplan.base.errors import InputError, choose
from spinplan.core.priors import DISTRIBUTIONS, Distribution
from spinplan.core.scan import Scan, trusted_scan
from spinplan.core.settings import in_model_unit
from spinplan.declaration.model import INPUT, Model
from spinplan.io.results.plan_records import (
    AlternativeRecord,
    DesignRecord,
    GridRecord,
    PilotRecord,
    PlanRecord,
    PriorRecord,
    ScoreRecord,
    with_infinities,
)
from spinplan.io.results.records import (
    BIASED_PLAN_FORMAT,
    ScanRecord,
    limits_of,
    read_record,
    scan_fields,
)
from spinplan.io.text import read_json, write_json
from spinplan.models import is_built_in
from spinplan.noise import Noise
from spinplan.planning.assumptions import Assumptions, assume
from spinplan.planning.bias.pilot_curves import PilotCurves
from spinplan.planning.bias.truth import Truth
from spinplan.planning.evaluation import Evaluation, score
from spinplan.planning.options import DesignOptions, Prior, SearchOptions
from spinplan.planning.plan import MATCHED, Plan, Scored, plan_of
from spinplan.planning.posing import pose_design
from spinplan.planning.problem import DesignProblem
from spinplan.planning.ranges import Grid

#: Saved bounds that agree this closely with those of the saved scan belong to it. Machines round differently.
_UNEDITED = 1e-6
#: The same for figures that come from a fit, which stops short of the last digits.
_UNEDITED_FIT = 1e-4


def write_plan(path: Path, plan: Plan) -> None:
    """Write a plan as plain JSON."""
    problem, assumed = plan.problem, plan.assumptions
    options = problem.options()
    stored = [*DesignRecord.model_fields, *(field.name for field in fields(SearchOptions))]
    design = {key: getattr(options, key) for key in stored if key != "held"} | {
        "vary": {name: asdict(each) if isinstance(each, Grid) else each for name, each in problem.vary.items()},
        "settings": {name: values for name, values in problem.settings.items() if np.isfinite(values).all()},
        "known": list(assumed.known),
        "held": {name: value for name, value in assumed.known.items() if value is not None},
    }
    content = {
        **scan_fields(plan.scan),
        **({"format": BIASED_PLAN_FORMAT} if assumed.is_biased else {}),
        "headline": plan.headline,
        "prior": {name: _prior_fields(prior) for name, prior in (options.prior or {}).items()},
        "noise": _noise_fields(assumed.noise),
        "design": design,
        **plan.figures(),
        **_tissue_fields(assumed),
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


def load_plan(path: str | Path, model: Model | None = None, truth: Model | None = None) -> Plan:
    """A saved plan, from its file or folder. One for a user's model needs that `model`, and likewise its `truth`.

    One that has been edited is scored again, and loses its proof.
    """
    path = plan_file(path)
    record = read_record(path, PlanRecord, "a whole plan")
    scan = record.scan(model)
    options = replace(_options(record, scan.model, path), truth=_truth(record, truth))
    problem = pose_design(scan.model, options, _assumptions(record, scan.model, options, path))
    targets = set(problem.assumptions.roles.targets)
    scores_targets = all(targets <= {*each.relative_sd, *each.sd} for each in (record, *record.alternatives.values()))
    if not set(problem.vary) <= set(scan.settings) or not scores_targets:
        raise InputError(f"{path} is not a whole plan: it lacks a varied setting or the precision of a target.")
    if not _still_holds(record, score(scan, problem.assumptions)):
        return plan_of(problem, Scored.of(problem, scan), None, None, {})
    others = {
        name: other.scored(problem, _alternative(problem, scan, name, other))
        for name, other in record.alternatives.items()
    }
    return Plan(problem, record.scored(problem, scan), record.lower_bound, record.agreement, record.objective, others)


def _options(record: PlanRecord, model: Model, path: Path) -> DesignOptions:
    design = record.design
    prior = {name: _prior(stored, path) for name, stored in record.prior.items()}
    if INPUT in design.known and INPUT not in prior:
        raise InputError(f"{path} takes the input function as known, but does not hold it.")
    return replace(
        DesignOptions(**vars(design.search_options())),
        vary={name: Grid(**dict(each)) if isinstance(each, GridRecord) else each for name, each in design.vary.items()},
        settings=design.settings,
        units={name: setting.unit for name, setting in model.settings.items()},
        channels=model.channels,
        prior=prior,
        target=design.target,
        known={name: design.held.get(name) for name in (*design.known, *_taken_as_measured(record, model))},
        input=design.input,
        noise=record.noise.noise(),
        include=design.include,
        start=design.start,
        bounds=limits_of(design.bounds),
    )


def _taken_as_measured(record: PlanRecord, model: Model) -> list[str]:
    """Format 1 gives the fit the true value of every parameter that it does not estimate."""
    if record.format != 1:
        return []
    held = {name: each.default for name, each in model.parameters.items() if each.default is not None}
    differing = [name for name, default in held.items() if record.prior.get(name, default) != default]
    return [name for name in differing if name not in record.design.target]


def _truth(record: PlanRecord, given: Model | None) -> str | Model | None:
    if record.truth is None:
        return None
    if record.truth.built_in:
        return record.truth.model
    if given is None or given.name != record.truth.model:
        raise InputError(
            f"This plan is for tissue that follows {record.truth.model!r}, which is not built in. Name it as `truth`: "
            "the decorated function, or file.py:function."
        )
    return given


def _assumptions(record: PlanRecord, model: Model, options: DesignOptions, path: Path) -> Assumptions:
    assumed = assume(model, options)
    truth = assumed.truth.model
    settings = {
        name: in_model_unit(name, truth.setting(name), values, truth.setting(name).unit)
        for name, values in (record.truth.settings if record.truth else {}).items()
    }
    return replace(
        assumed,
        truth=Truth(truth, settings),
        match=trusted_scan(model, record.match.settings, record.match.count) if record.match else None,
        pilot=_pilot(record.pilot, model, assumed.roles.targets, path) if record.pilot else None,
        saw_misfit=record.saw_misfit,
    )


def _pilot(record: PilotRecord, model: Model, targets: tuple[str, ...], path: Path) -> PilotCurves:
    scan = trusted_scan(model, record.scan.settings, record.scan.count)
    columns: list[list] = [
        record.signals,
        record.sigma,
        record.is_unseen,
        *record.values.values(),
        *record.right.values(),
    ]
    lengths = {(len(voxel), *{len(row) for row in voxel}) for voxel in record.signals}
    is_even = len({len(column) for column in columns}) == 1 and lengths == {(scan.channels, scan.count)}
    has_names = set(model.parameters) == set(record.values) and set(targets) <= set(record.right)
    if not is_even or not has_names or len(set(record.is_unseen)) < 2:
        raise InputError(f"{path} is not a whole plan: the pilot's curves are damaged.")
    return PilotCurves(
        scan=scan,
        signals=np.array(record.signals),
        values={name: np.array(values) for name, values in record.values.items()},
        right={name: np.array(values) for name, values in record.right.items()},
        sigma=np.array(record.sigma),
        noise=record.noise.noise(),
        is_unseen=np.array(record.is_unseen),
        bridged=record.bridged,
        remarks=record.remarks,
    )


def _alternative(problem: DesignProblem, scan: Scan, name: str, record: AlternativeRecord) -> Scan:
    match = problem.assumptions.match
    return match if match and name == MATCHED else scan.replace(**record.settings)


def _tissue_fields(assumed: Assumptions) -> dict[str, object]:
    """The keys for whatever lies beyond a prior of the fitted model. Most plans have none."""
    content: dict[str, object] = {"saw_misfit": True} if assumed.saw_misfit else {}
    if assumed.has_other_truth:
        truth = assumed.truth
        content["truth"] = {"model": truth.model.name, "built_in": is_built_in(truth.model), "settings": truth.settings}
    if assumed.match is not None:
        content["match"] = _played_fields(assumed.match)
    if (pilot := assumed.pilot) is not None:
        stored = {name: getattr(pilot, name) for name in PilotRecord.model_fields}
        content["pilot"] = stored | {"scan": _played_fields(pilot.scan), "noise": _noise_fields(pilot.noise)}
    return content


def _played_fields(scan: Scan) -> dict[str, object]:
    return {"settings": scan.listed(), "count": scan.count}


def _noise_fields(noise: Noise) -> dict[str, object]:
    return {"model": noise.name, **asdict(noise)}


def _prior_fields(prior: Prior) -> object:
    return {"distribution": prior.name, "arguments": vars(prior)} if isinstance(prior, Distribution) else prior


def _prior(stored: float | PriorRecord | list[float], path: Path) -> Prior:
    if not isinstance(stored, PriorRecord):
        return stored
    try:
        return choose(DISTRIBUTIONS, stored.distribution, "distribution")(**stored.arguments)
    except TypeError as error:
        raise InputError(f"{path} gives a {stored.distribution} prior the wrong arguments.") from error


def _still_holds(record: ScoreRecord, evaluation: Evaluation) -> bool:
    """Whether the saved bounds are those of the saved scan and assumptions."""
    saved = with_infinities(record.sd)
    pairs = [(saved.get(name, math.inf), evaluation.sd[name]) for name in evaluation.assumptions.roles.free]
    pairs += [(record.predicted.get(name, {}).get("rms") or 0, each.rms) for name, each in evaluation.predicted.items()]
    tolerance = _UNEDITED_FIT if evaluation.predicted else _UNEDITED
    return all(math.isclose(*pair, rel_tol=tolerance) for pair in pairs)
