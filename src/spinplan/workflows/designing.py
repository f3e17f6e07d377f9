"""`design`: the best scan for a model, a prior and a noise level."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from spinplan.base.errors import InputError
from spinplan.base.progress import begin
from spinplan.base.signatures import options_of, takes_fields_of
from spinplan.core.scan import Scan
from spinplan.io.results.plans import write_plan
from spinplan.planning.design import solve_design
from spinplan.planning.options import DesignOptions
from spinplan.planning.plan import Plan
from spinplan.planning.posing import pose_design, usual_criterion
from spinplan.planning.problem import DesignProblem
from spinplan.planning.scan_time import shortest
from spinplan.planning.schedules import usual_scan
from spinplan.workflows.given_values import GivenValues
from spinplan.workflows.model_source import ModelOrPlan, ModelSource
from spinplan.workflows.output import OutputOptions
from spinplan.workflows.tissue import split_off_truth
from spinplan.workflows.whole_error import WholeErrorOptions, whole_assumptions


@dataclass(frozen=True)
class _Posed(DesignOptions, WholeErrorOptions):
    """What `design` and `standard_scan` share.

    Attributes:
        model: A built-in name, a decorated function or file.py:function. Or a plan, whose options are the defaults.
    """

    model: ModelOrPlan


@dataclass(frozen=True)
class DesignRequest(_Posed, OutputOptions):
    """The arguments of `design`.

    Attributes:
        add: Add so many measurements to the plan's, or to the included ones.
        precision: Find the shortest scan whose targets have this mean relative SD, such as 0.03, or less. Where
            the fit is biased, that is their relative RMS error.
    """

    add: int | None = field(default=None, kw_only=True)
    precision: float | None = field(default=None, kw_only=True)


@dataclass(frozen=True)
class StandardScanRequest(_Posed):
    """The arguments of `standard_scan`.

    Attributes:
        schedule: "linear", "log", "best-constant", or one that the model declares, such as "rf-compensated".
    """

    schedule: str


@takes_fields_of(DesignRequest)
def design(request: DesignRequest) -> Plan:
    """The scan that minimises a criterion over the tissue that is expected. Every option has a default."""
    begin("Designing")
    request.check_output()
    if request.precision is not None and request.count is not None:
        raise InputError("`precision` chooses the number of measurements, so leave out `count`.")
    problem, files = _problem(request, request.add, resizes=request.precision is not None)
    problem.assumptions.truth.check_varied(problem.model, problem.vary)
    plan = solve_design(problem if request.precision is None else shortest(problem, request.precision))
    save_plan(plan, request, files)
    return plan


@takes_fields_of(StandardScanRequest)
def standard_scan(request: StandardScanRequest) -> Scan:
    """A usual schedule by name, over the range and for the tissue that a design with these options would have."""
    problem, _ = _problem(request, add=None, resizes=False)
    return usual_scan(problem, request.schedule, int(problem.count or 0))


def save_plan(plan: Plan, where: OutputOptions, inputs: Iterable[Path] = ()) -> None:
    """Write `plan.json` and its report."""
    where.write(
        "design",
        inputs,
        lambda folder: write_plan(folder / "plan.json", plan),
        lambda report, command: report.design_page(plan, command=command),
    )


def _problem(request: _Posed, add: int | None, resizes: bool) -> tuple[DesignProblem, list[Path]]:
    """The problem, and the files that were read for it. With `resizes`, something else will choose the count."""
    source = ModelSource(request.model, request.user_model, request.truth)
    request, of_truth = split_off_truth(request, request.truth, source)
    model = source.scanned(request.channels)
    given = replace(GivenValues.of(source, request.units), model=model)
    request = _with_pilots_settings(request, given)
    assumptions = whole_assumptions(model, source, request, given, of_truth, request.bounds, request.count)
    chosen = options_of(request, DesignOptions)
    chosen |= {key: given.settings(chosen[key]) or None for key in ("vary", "settings", "include", "start")}
    chosen |= vars(assumptions.options())
    chosen |= {"channels": model.channels, "units": given.units_of(model.settings), "bounds": request.bounds or None}
    options = DesignOptions(**chosen)
    if source.scan:
        plan = source.designed()
        options = _over_plan(plan, options, extends=add is not None, resizes=resizes)
        if request.criterion is None and options.criterion == usual_criterion(plan.assumptions):
            options = replace(options, criterion=usual_criterion(assumptions))
        if request.repeats is None and plan.assumptions.pilot is not None:  # The pilot decides that afresh.
            options = replace(options, repeats=None)
    if add is not None:
        if not options.include or request.count is not None or add < 1:
            raise InputError("`add` takes a positive number and a plan or `include`, and no `count`.")
        options = replace(options, count=add + max(np.size(np.asarray(each)) for each in options.include.values()))
    return pose_design(model, options, assumptions), given.files


def _with_pilots_settings(request: _Posed, given: GivenValues) -> _Posed:
    """With images as the pilot, a list of values cannot be for the design, so the settings are the pilot's."""
    if not request.has_pilot_images or request.pilot_settings:
        return request
    settings = given.settings(request.settings)
    lists = [name for name in given.model.scheduled_settings if np.size(np.asarray(settings.get(name))) > 1]
    if not lists:
        return request
    others = {name: values for name, values in (request.settings or {}).items() if name not in lists}
    return replace(request, pilot_settings=request.settings, settings=others)


def _over_plan(plan: Plan, chosen: DesignOptions, extends: bool, resizes: bool) -> DesignOptions:
    """The plan's options with the chosen ones in their place. With `extends`, its measurements are included."""
    planned, model, units = plan.problem.options(), plan.scan.model, chosen.units or {}
    if converted := [name for name, unit in units.items() if unit != model.setting(name).unit]:
        raise InputError(f"With a plan, give {converted[0]} in {model.settings[converted[0]].unit}.")
    vary, settings = chosen.vary or {}, chosen.settings or {}
    renewed = {*vary, *settings}
    vary = {**{name: each for name, each in plan.problem.vary.items() if name not in renewed}, **vary}
    settings = {**{name: each for name, each in plan.problem.settings.items() if name not in renewed}, **settings}
    units = {**{name: each.unit for name, each in model.settings.items() if name not in renewed}, **units}
    if extends:
        planned = replace(planned, include={name: plan.scan.arrays[name] for name in vary})
    if extends or resizes or chosen.count is not None or chosen.budget is not None:
        planned = replace(planned, count=None, budget=None)
    if chosen.criterion is not None:
        planned = replace(planned, estimator=None)
    changes = {key: value for key, value in vars(chosen).items() if value is not None}
    return replace(replace(planned, **changes), vary=vary, settings=settings, units=units)
