"""`design`: the best scan for a model, a prior and a noise level."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from spinplan.base.errors import InputError, choose
from spinplan.base.limits import DESIGNED, STARTS
from spinplan.core.roles import Targets
from spinplan.core.scan import Scan, in_model_unit
from spinplan.declaration.model import Model
from spinplan.fitting.estimators import find_estimator
from spinplan.fitting.problem import checked_bounds
from spinplan.models import find_model
from spinplan.noise import Noise
from spinplan.planning.assumptions import assume
from spinplan.planning.criteria import CRITERIA
from spinplan.planning.evaluation import check_identified
from spinplan.planning.plan import Plan, Scored, plan_of
from spinplan.planning.problem import DesignProblem
from spinplan.planning.ranges import Constraints, Grid, allowed_values
from spinplan.planning.scan_time import shortest
from spinplan.planning.schedules import schedule_names, usual_scan
from spinplan.planning.search.strategies import SEARCHES, space_of


def design(model: str | Model, *, precision: float | None = None, **options: Any) -> Plan:
    """The scan that minimises a criterion over the tissue that is expected. Every option has a default.

    With `precision`, such as 0.03, it is the shortest scan whose targets have that mean relative SD or less.
    `make_brief` lists the other options.
    """
    brief = make_brief(model, **options)
    if precision is not None:
        if options.get("count") is not None:
            raise InputError("--precision chooses the number of measurements, so leave out --count.")
        brief = shortest(brief, precision)
    found = SEARCHES[brief.search](space_of(brief))
    scored, count = Scored.of(brief, found.scan), found.scan.count
    check_identified(scored.evaluation)
    usual = {name: usual_scan(brief, name, count, found.scan.settings) for name in schedule_names(brief)}
    return plan_of(
        brief,
        scored,
        found.lower_bound,
        found.agreement,
        {name: Scored.of(brief, scan) for name, scan in usual.items()},
    )


def standard_scan(model: str | Model, schedule: str, **options: Any) -> Scan:
    """A usual schedule by name, such as "linear" or "rf-compensated". The options are those of `design`."""
    brief = make_brief(model, **options)
    return usual_scan(brief, schedule, int(brief.count or 0))


def make_brief(
    model: str | Model,
    *,
    count: int | None = None,
    vary: Mapping[str, Any] | None = None,
    settings: Mapping[str, Any] | None = None,
    units: Mapping[str, str] | None = None,
    channels: Sequence[str] | None = None,
    prior: Mapping[str, Any] | None = None,
    noise: Noise | None = None,
    target: Targets = None,
    known: Mapping[str, Any] | None = None,
    input: str | None = None,
    criterion: str = "modified-crlb",
    over: str = "mean",
    include: Mapping[str, Any] | None = None,
    repeats: bool = True,
    spacing: float | None = None,
    budget: float | None = None,
    duration: str | None = None,
    smoothing: float | None = None,
    tie: bool = False,
    estimator: str | None = None,
    bounds: Mapping[str, tuple[float, float]] | None = None,
    trials: int | None = None,
    search: str = "default",
    starts: int | None = None,
    start: Mapping[str, Any] | None = None,
    seed: int = 0,
) -> DesignProblem:
    """Check the options of a design, and fill in the model's defaults.

    Args:
        count: The number of measurements, the included ones among them.
        vary: For each setting to choose, a `Grid` or a list of allowed values. A setting that has no value and no
            default is chosen from the model's own range.
        settings: The values of other settings.
        units: The unit of any values in `vary`, `settings`, `include` and `start` that are not in the model's.
        channels: The channels to scan, where the model has optional ones.
        prior: For each parameter, a value, a distribution or samples; under "input", a measured input function.
        noise: The noise model and its level.
        target: The parameters of interest, or a weight for each.
        known: The parameters that the fit will be told, with their values.
        input: Whether the input function is "free", "parametric" or "known".
        criterion: "crlb", "modified-crlb", "d-optimal", "e-optimal", "msf-mse" or "msf-mnae".
        over: "mean" or "worst" over the prior.
        include, repeats, spacing, budget: See `Constraints`. With a budget and no count, the count is chosen too.
        duration: A formula in the settings for the seconds that one measurement takes.
        smoothing: The weight of the penalty on steps between measurements.
        tie: All channels get the same schedule.
        estimator, bounds, trials: The fitter that a matched criterion runs, its limits and the number of voxels.
        search: "default", "poss" or "ponss".
        starts, start: The number of starting schedules, and the first of them. The others are random.
        seed: The same seed gives the same plan.
    """
    model, units = find_model(model), units or {}
    model = model.with_channels(channels or model.default_channels)
    given = [settings or {}, include or {}, start or {}]
    fixed, included, first = (
        {n: in_model_unit(n, model.setting(n), v, units.get(n)) for n, v in x.items()} for x in given
    )
    varied = {name: allowed_values(model, name, values, units.get(name)) for name, values in (vary or {}).items()}
    if both := set(varied) & set(fixed):
        raise InputError(f"{', '.join(sorted(both))} cannot be both set and varied.")
    for name, setting in model.settings.items():
        if name in varied or name in fixed or setting.default is not None:
            continue
        if setting.typical is not None:
            fixed[name] = np.asarray(float(setting.typical))
        elif setting.limits is not None:
            varied[name] = Grid(*setting.limits, setting.step)
        else:
            raise InputError(f"{model.name} has no default for {name}. Give --set {name}=VALUE or --vary {name}=LO:HI.")
    if not varied:
        raise InputError("Every setting is given, so there is nothing to design. Use --vary, or evaluate the scan.")
    varied = {name: varied[name] for name in model.settings if name in varied}
    if included and (included.keys() != varied.keys() or len({x.size for x in included.values()} - {1}) > 1):
        raise InputError(f"Included measurements need equally many values of each varied setting: {', '.join(varied)}.")
    if not set(first) <= set(varied):
        raise InputError(f"A start is for the varied settings: {', '.join(varied)}.")
    included = dict(zip(included, np.broadcast_arrays(*map(np.ravel, included.values())), strict=True))
    constraints = Constraints(included, repeats, spacing, budget)

    assumptions = assume(model, prior, noise, target, known, input)
    rule = choose(CRITERIA, criterion, "criterion")
    choose(dict.fromkeys(("mean", "worst")), over, "value of --over")
    choose(SEARCHES, search, "search")
    if zero := [
        n
        for n in assumptions.roles.targets
        if rule.relative and not assumptions.corners[n].min() * assumptions.corners[n].max() > 0
    ]:
        raise InputError(f"{criterion} divides by {zero[0]}, whose prior reaches zero. Narrow it, or use crlb.")
    if rule.loss is None and estimator is not None:
        raise InputError(f"{criterion} is a bound, and runs no estimator. Use msf-mnae or msf-mse to design for one.")
    if rule.loss is not None:
        if over == "worst":
            raise InputError(f"{criterion} is a mean over trials. For a worst case, use modified-crlb or crlb.")
        estimator = find_estimator(estimator, model.shares_input and assumptions.roles.input != "known").name

    if count is None and budget is None:
        lengths = [
            x.shape[-1] for n, x in fixed.items() if x.size > 1 and model.settings[n].per in ("measurement", "sample")
        ]
        measured = None if assumptions.input_function is None else len(assumptions.input_function)
        count = max(lengths, default=measured or model.count or len(assumptions.roles.free) + 1)
        count = max(count, constraints.included + 1)
    for number, limit in ((count, DESIGNED), (starts, STARTS)):
        if number is not None:
            if number < 1 or number != int(number):
                raise InputError(f"The number of {limit.what} must be a whole number, 1 or more; got {number}.")
            limit.check(number, "The design")
    smoothing = model.smoothing if smoothing is None else smoothing
    if not 0 <= smoothing < np.inf or seed < 0:
        raise InputError(f"The smoothing and the seed must be zero or more; got {smoothing} and {seed}.")
    return DesignProblem(
        assumptions=assumptions,
        vary=varied,
        settings=fixed,
        count=None if count is None else int(count),
        criterion=rule,
        over=over,
        constraints=constraints,
        duration=duration or model.duration,
        smoothing=float(smoothing),
        tie=tie,
        estimator=estimator,
        bounds=checked_bounds(model, bounds),
        search=search,
        starts=None if starts is None else int(starts),
        start=first,
        trials=trials,
        seed=seed,
    )
