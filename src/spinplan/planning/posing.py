"""From a caller's options to a `DesignProblem`."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from spinplan.base.errors import InputError, choose
from spinplan.base.limits import DESIGNED, STARTS, Limit
from spinplan.core.scan import trusted_scan
from spinplan.core.settings import in_model_unit, stated_count
from spinplan.core.simulation import with_derived
from spinplan.declaration.model import Model
from spinplan.declaration.quantities import Values
from spinplan.fitting.estimators import find_estimator
from spinplan.fitting.problem import checked_bounds
from spinplan.models import find_model
from spinplan.planning.assumptions import Assumptions, assume
from spinplan.planning.bias.pilot_curves import PilotCurves
from spinplan.planning.criteria import CRITERIA, Criterion
from spinplan.planning.monte_carlo import check_suits_pilot
from spinplan.planning.options import DesignOptions
from spinplan.planning.problem import DesignProblem
from spinplan.planning.ranges import Allowed, Constraints, Grid, allowed_values, extent, listed
from spinplan.planning.rests import shot_options, within_longest_lock
from spinplan.planning.schedules import dense_scan
from spinplan.planning.search.strategies import SEARCHES


class _Settings(NamedTuple):
    varied: dict[str, Allowed]
    fixed: dict[str, np.ndarray]


def pose_design(model: str | Model, options: DesignOptions, assumptions: Assumptions | None = None) -> DesignProblem:
    """Check the options of a design, and fill in the model's defaults. `assumptions` replace those of the options."""
    model = find_model(model).with_channels(options.channels)
    assumptions = assumptions or assume(model, options)
    settings = _settings(model, options, assumptions.pilot)
    constraints = _constraints(model, options, settings.varied)
    shot = shot_options(model, options, options.duration)
    allowed = within_longest_lock(model, shot, settings.varied, settings.fixed, constraints.include)
    settings = settings._replace(varied=allowed)
    start = _in_model_units(model, options.start, options.units)
    if not set(start) <= set(settings.varied):
        raise InputError(f"A start is for the varied settings: {', '.join(settings.varied)}.")

    over, search = options.over or "mean", options.search or "default"
    choose(dict.fromkeys(("mean", "worst")), over, "value of `over`")
    choose(SEARCHES, search, "search")
    criterion = _criterion(options.criterion or usual_criterion(assumptions), assumptions)
    count = options.count
    if count is None and options.budget is None:
        count = max(_usual_count(assumptions, settings), constraints.included + 1)
    if (pilot := assumptions.pilot) is not None:
        pilot = pilot.bridging(bool(options.repeats) or not _is_part_of(pilot, settings, constraints, count))
        assumptions = replace(assumptions, pilot=pilot)
        constraints = constraints if pilot.bridged else replace(constraints, repeats=False)
    smoothing = model.smoothing if options.smoothing is None else options.smoothing
    seed = options.seed or 0
    if not 0 <= smoothing < np.inf or seed < 0:
        raise InputError(f"The smoothing and the seed must be zero or more; got {smoothing} and {seed}.")
    problem = DesignProblem(
        assumptions=assumptions,
        vary=settings.varied,
        settings=settings.fixed,
        count=_whole(count, DESIGNED),
        criterion=criterion,
        over=over,
        constraints=constraints,
        reveal_misfit=bool(options.reveal_misfit),
        duration_without_rests=options.duration or model.duration,
        shot=shot,
        smoothing=float(smoothing),
        tie=bool(options.tie),
        estimator=_estimator(options.estimator, criterion, over, assumptions),
        bounds=checked_bounds(model, options.bounds),
        search=search,
        starts=_whole(options.starts, STARTS),
        start=start,
        trials=options.trials,
        seed=seed,
    )
    if problem.reveal_misfit and options.count is None and count is not None:
        problem = replace(problem, count=max(count, problem.settings_to_reveal))
    dense = dense_scan(problem) if needs_dense(assumptions) else None
    return replace(problem, assumptions=replace(assumptions, dense=dense))


def usual_criterion(assumptions: Assumptions) -> str:
    """The name of the default criterion."""
    return "mnae" if assumptions.is_biased else "modified-crlb"


def needs_dense(assumptions: Assumptions) -> bool:
    """Whether some target has no right answer but that of a dense schedule."""
    truth = assumptions.truth.model
    return assumptions.match is None and not set(assumptions.roles.targets) <= {*truth.parameters, *truth.derived}


def _is_part_of(pilot: PilotCurves, settings: _Settings, constraints: Constraints, count: int | None) -> bool:
    """Whether every schedule that is allowed could be picked from the pilot's measurements."""
    wanted = [*((name, listed(each)) for name, each in settings.varied.items()), *constraints.include.items()]
    if any(pilot.lacks(name, values) for name, values in (*wanted, *settings.fixed.items())):
        return False
    return (
        set(pilot.scan.varying_settings) <= set(settings.varied) and (count or 0) <= pilot.offers(settings.varied).sum()
    )


def _in_model_units(model: Model, given: Values | None, units: Mapping[str, str] | None) -> dict[str, np.ndarray]:
    return {
        name: in_model_unit(name, model.setting(name), values, (units or {}).get(name))
        for name, values in (given or {}).items()
    }


def _settings(model: Model, options: DesignOptions, pilot: PilotCurves | None) -> _Settings:
    """What is varied and what is fixed. A setting that the options leave open is the pilot's, typical, or varied."""
    fixed = _in_model_units(model, options.settings, options.units)
    given: Values = options.vary or {}
    varied = {name: allowed_values(model, name, given[name], (options.units or {}).get(name)) for name in given}
    if both := set(varied) & set(fixed):
        raise InputError(f"{', '.join(sorted(both))} cannot be both set and varied.")
    for name, values in pilot.scan.settings.items() if pilot else ():
        if name in varied or name in fixed:
            continue
        if pilot and name in pilot.scan.varying_settings:
            varied[name] = np.unique(values)
        else:
            fixed[name] = np.asarray(values.flat[0]) if name in model.listed_settings else values
    for name in model.required_settings:
        setting = model.settings[name]
        if name in varied or name in fixed:
            continue
        if setting.typical is not None:
            fixed[name] = setting.assumed(options.count or stated_count(model, fixed) or model.count or 1)
        elif setting.limits is not None and setting.size == 1:
            varied[name] = Grid(*setting.limits, setting.step)
        else:
            raise InputError(
                f'{model.name} has no default for {name}. Give `settings={{"{name}": VALUE}}` or '
                f'`vary={{"{name}": (LO, HI)}}`.'
            )
    if not varied:
        raise InputError("Every setting is given, so there is nothing to design. Use `vary`, or evaluate the scan.")
    return _Settings({name: varied[name] for name in model.settings if name in varied}, fixed)


def _constraints(model: Model, options: DesignOptions, varied: Mapping[str, Allowed]) -> Constraints:
    included = _in_model_units(model, options.include, options.units)
    lengths = {values.size for values in included.values()} - {1}
    if included and (included.keys() != varied.keys() or len(lengths) > 1):
        raise InputError(f"Included measurements need equally many values of each varied setting: {', '.join(varied)}.")
    columns = np.broadcast_arrays(*map(np.ravel, included.values()))
    repeats = options.repeats is None or options.repeats
    return Constraints(dict(zip(included, columns, strict=True)), repeats, options.spacing, options.budget)


def _criterion(name: str, assumptions: Assumptions) -> Criterion:
    criterion = choose(CRITERIA, name, "criterion")
    if criterion.relative and assumptions.pilot is None:
        extremes = with_derived(assumptions.truth.model, assumptions.corners)
        for target in assumptions.roles.targets:
            if target in extremes and not extremes[target].min() * extremes[target].max() > 0:
                raise InputError(f"{name} divides by {target}, whose prior reaches zero. Narrow it, or use crlb.")
    return criterion


def _estimator(name: str | None, criterion: Criterion, over: str, assumptions: Assumptions) -> str | None:
    """The name of the estimator that the criterion runs, if it runs one."""
    if criterion.loss is None:
        if name is not None:
            raise InputError(
                f"{criterion.name} is a formula, and runs no estimator. Use msf-mnae or msf-mse to design for one."
            )
        return None
    if over == "worst":
        raise InputError(f"{criterion.name} is a mean over trials. For a worst case, use modified-crlb or crlb.")
    estimator = find_estimator(name, assumptions.has_first_step)
    check_suits_pilot(assumptions, estimator)
    return estimator.name


def _usual_count(assumptions: Assumptions, settings: _Settings) -> int:
    model = assumptions.model
    if stated := stated_count(model, settings.fixed):
        return stated
    if assumptions.input_function is not None:
        return len(assumptions.input_function)
    if not model.scheduled_settings:  # Then the model's function says.
        lowest = {name: extent(allowed)[0] for name, allowed in settings.varied.items()}
        return trusted_scan(model, {**settings.fixed, **lowest}).count
    return model.count or len(assumptions.roles.free) + 1


def _whole(number: int | None, limit: Limit) -> int | None:
    if number is None:
        return None
    if number < 1 or number != int(number):
        raise InputError(f"The number of {limit.what} must be a whole number, 1 or more; got {number}.")
    limit.check(number, "The design")
    return int(number)
