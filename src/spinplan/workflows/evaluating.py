"""`evaluate`: how precise a scan is, by the bound and by the real fitter."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from pathlib import Path

from spinplan.base.errors import InputError
from spinplan.base.signatures import takes_fields_of
from spinplan.core.scan import Scan
from spinplan.declaration.quantities import Values
from spinplan.fitting.estimators import Estimator
from spinplan.fitting.options import ArrayOrFile
from spinplan.fitting.problem import checked_bounds
from spinplan.io.outputs import write_json
from spinplan.planning.assumptions import Assumptions
from spinplan.planning.evaluation import Evaluation, check_identified, score
from spinplan.planning.monte_carlo import Trials
from spinplan.planning.options import DesignOptions, ScanOptions
from spinplan.planning.plan import Plan
from spinplan.planning.posing import pose_design
from spinplan.planning.ranges import Grid
from spinplan.planning.schedules import usual_scan
from spinplan.planning.sweeps import sweep
from spinplan.workflows.given_values import GivenValues, planned_scan
from spinplan.workflows.model_source import ModelOrPlan, ModelSource, UserModelOption
from spinplan.workflows.output import OutputOptions
from spinplan.workflows.tissue import PilotOptions, assumptions_for


@dataclass(frozen=True)
class EvaluateRequest(PilotOptions, ScanOptions, UserModelOption, OutputOptions):
    """The arguments of `evaluate`.

    Attributes:
        scan: A `Scan`; a `Plan`, a saved plan or an `Evaluation`, whose assumptions are reused unless they are given
            here; or a model, with `settings` or `schedules`.
        count: The number of measurements, where the settings are constant or a schedule is named.
        schedules: Others to score beside it: usual ones by name, plans, or saved plans.
        vary: The range that a usual schedule covers. By default, the plan's or the model's.
        estimator: "nls", "two-step", "ann", or a trained `Network` or its file, to run on simulated data.
        bounds: The limits of that fit.
        shared: Parameters that the two-step fit takes from its first step.
        trials: The number of simulated voxels.
        sweep: For a parameter, "sigma" or "snr", the values at which to repeat the evaluation.
        seed: Seeds the tissue and the noise.
    """

    scan: ModelOrPlan
    _: KW_ONLY
    count: int | None = None
    schedules: Sequence[str | Path | Plan | Scan] = ()
    vary: Mapping[str, Grid | ArrayOrFile] | None = None
    estimator: str | Path | Estimator | None = None
    bounds: Mapping[str, tuple[float, float]] | None = None
    shared: Sequence[str] = ()
    trials: int | None = None
    sweep: Mapping[str, Sequence[float]] | None = None
    seed: int = 0


@takes_fields_of(EvaluateRequest)
def evaluate(request: EvaluateRequest) -> Evaluation:
    """The bound on each parameter over the prior and, with an `estimator`, its error on simulated data."""
    request.check_output()
    source = ModelSource(request.scan, request.user_model)
    given = GivenValues.of(source, request.units)
    scans, assumptions = _schedules(request, source, given)
    label, scan = next(iter(scans.items()))
    check_identified(score(scan, assumptions))

    estimator, bounds = source.estimator(request.estimator), checked_bounds(scan.model, request.bounds)
    trials = None
    if estimator is not None:
        trials = Trials.of(assumptions, estimator, bounds, request.trials, request.seed, request.shared)
    scored = {name: score(each, assumptions, trials) for name, each in scans.items()}
    sweeps = [
        sweep(
            scans,
            name,
            values,
            assumptions=assumptions,
            estimator=estimator,
            bounds=bounds,
            shared=request.shared,
            trials=request.trials,
            seed=request.seed,
        )
        for name, values in (request.sweep or {}).items()
    ]
    evaluation = replace(scored.pop(label), label=label, alternatives=scored, sweeps=sweeps)
    save_evaluation(evaluation, request, given.files)
    return evaluation


def save_evaluation(evaluation: Evaluation, where: OutputOptions, inputs: Iterable[Path] = ()) -> None:
    """Write `summary.json` and the report."""
    where.write(
        "evaluate",
        inputs,
        lambda folder: write_json(folder / "summary.json", evaluation.summary()),
        lambda report, command: report.evaluation_page(evaluation, command=command),
    )


def _schedules(
    request: EvaluateRequest, source: ModelSource, given: GivenValues
) -> tuple[dict[str, Scan], Assumptions]:
    """Every scan by its label, the main one first, and what they are scored for."""
    settings, ranges = given.settings(request.settings), given.settings(request.vary)
    open_settings = [name for name in source.model.required_settings if source.model.settings[name].typical is None]
    own = None
    if source.scan or not request.schedules or set(open_settings) <= set(settings):
        own = planned_scan(source, given, settings, request.channels, request.count)
    model = own.model if own else source.scanned(request.channels)
    assumptions = assumptions_for(model, source, request, given)
    options = DesignOptions(**vars(assumptions.options()), channels=model.channels, count=request.count)
    usual = _usual_options(options, own, source, settings, ranges, given.units_of(model.settings), open_settings)

    is_planned = source.plan_file or source.plan
    scans = {"plan" if is_planned else "given": own} if own else {}
    schedules = [request.schedules] if isinstance(request.schedules, str) else request.schedules
    for number, schedule in enumerate(schedules, 1):
        label = str(schedule) if isinstance(schedule, str | Path) else f"schedule {number}"
        is_usual = label in ("linear", "log", "best-constant", *model.schedules)
        other = ModelSource(schedule, request.user_model if Path(label).exists() else None)
        if not is_usual and other.scan:
            if other.scan.model is not model:
                found = f"{other.scan.model.name} with {other.scan.channels} channel(s)"
                raise InputError(f"{label} is a plan for {found}, not for this scan.")
            given.files += other.files
            scans[label] = other.scan
        else:
            problem = pose_design(model, usual)
            scans[label] = usual_scan(problem, label, int(problem.count or 0))
    return scans, assumptions


def _usual_options(
    options: DesignOptions,
    beside: Scan | None,
    source: ModelSource,
    settings: Values,
    ranges: Values,
    units: Mapping[str, str],
    open_settings: Sequence[str],
) -> DesignOptions:
    """The options of a usual schedule: as long as the scan that it stands `beside`, and over the same range."""
    if beside is None:
        return replace(options, settings=settings, vary=ranges, units=units)
    designed = source.plan.problem.vary if source.plan and not ranges else {}
    varied = ranges or designed or open_settings
    fixed = {name: values for name, values in beside.settings.items() if name not in varied}
    units = {**units, **{name: beside.model.settings[name].unit for name in (*fixed, *designed)}}
    return replace(options, count=beside.count, settings=fixed, vary=ranges or designed, units=units)
