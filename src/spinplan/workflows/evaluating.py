"""`evaluate`: how precise a scan is, by the bound and by the real fitter."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from pathlib import Path

from spinplan.base.errors import InputError
from spinplan.base.signatures import options_of, takes_fields_of
from spinplan.core.scan import Scan
from spinplan.declaration.quantities import Values
from spinplan.fitting.estimators import Estimator
from spinplan.fitting.options import ArrayOrFile
from spinplan.fitting.problem import checked_bounds
from spinplan.io.text import write_json
from spinplan.planning.assumptions import Assumptions
from spinplan.planning.evaluation import Evaluation, check_identified, score
from spinplan.planning.monte_carlo import Trials, check_suits_pilot
from spinplan.planning.options import DesignOptions
from spinplan.planning.plan import MATCHED, Plan
from spinplan.planning.posing import needs_dense, pose_design
from spinplan.planning.ranges import Grid
from spinplan.planning.rests import ShotOptions
from spinplan.planning.schedules import usual_scan
from spinplan.planning.study_size import StudyOptions, study_size
from spinplan.planning.sweeps import sweep
from spinplan.workflows.given_values import GivenValues, planned_scan
from spinplan.workflows.model_source import ModelOrPlan, ModelSource
from spinplan.workflows.output import OutputOptions
from spinplan.workflows.tissue import TruthValues, split_off_truth
from spinplan.workflows.whole_error import WholeErrorOptions, whole_assumptions

_CONSTRAINTS = ("include", "repeats", "spacing", "budget", "duration", "reveal_misfit", *vars(ShotOptions()))


@dataclass(frozen=True)
class EvaluateRequest(WholeErrorOptions, StudyOptions, OutputOptions):
    """The arguments of `evaluate`.

    Attributes:
        scan: A `Scan`; a `Plan`, a saved plan or an `Evaluation`, whose assumptions are reused unless they are given
            here; or a model, with `settings` or `schedules`.
        count: The number of measurements, where the settings are constant or a schedule is named.
        schedules: Others to score beside it: usual ones by name, plans, or saved plans.
        vary: The range that a usual schedule covers. By default, the plan's or the model's.
        estimator: "nls", "two-step", "ann", or a trained `Network` or its file, to run on simulated data.
        bounds: The limits of that fit.
        shared: Parameters that the two-step fit takes from its first step. By default, those that `fit` takes.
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
    shared: Sequence[str] | None = None
    trials: int | None = None
    sweep: Mapping[str, Sequence[float]] | None = None
    seed: int = 0


@takes_fields_of(EvaluateRequest)
def evaluate(request: EvaluateRequest) -> Evaluation:
    """The bound on each parameter over the prior, any bias, and with an `estimator` its error on simulated data."""
    request.check_output()
    source = ModelSource(request.scan, request.user_model, request.truth)
    request, of_truth = split_off_truth(request, request.truth, source)
    given = GivenValues.of(source, request.units)
    scans, assumptions = _schedules(request, source, given, of_truth)
    label, scan = next(iter(scans.items()))
    check_identified(score(scan, assumptions))

    estimator, bounds = source.estimator(request.estimator), checked_bounds(scan.model, request.bounds)
    trials = None
    if estimator is not None:
        check_suits_pilot(assumptions, estimator)
    if estimator is not None and assumptions.pilot is None:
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
    if any(value is not None for value in options_of(request, StudyOptions).values()):
        study = {name: study_size(evaluation.voxel_sd(name), request) for name in assumptions.roles.targets}
        evaluation = replace(evaluation, study=study)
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
    request: EvaluateRequest, source: ModelSource, given: GivenValues, of_truth: TruthValues
) -> tuple[dict[str, Scan], Assumptions]:
    """Every scan by its label, the main one first, and what they are scored for."""
    settings, ranges = given.settings(request.settings), given.settings(request.vary)
    open_settings = [name for name in source.model.required_settings if source.model.settings[name].typical is None]
    own = None
    if source.scan or not request.schedules or set(open_settings) <= set(settings):
        own = planned_scan(source, given, settings, request.channels, request.count)
    model = own.model if own else source.scanned(request.channels)
    count = own.count if own else request.count
    assumptions = whole_assumptions(model, source, request, given, of_truth, request.bounds, count)
    options = DesignOptions(**vars(assumptions.options()), channels=model.channels, count=request.count)
    usual = _usual_options(options, own, source, settings, ranges, given.units_of(model.settings), open_settings)
    if needs_dense(assumptions) and (assumptions.dense is None or ranges):
        assumptions = pose_design(model, usual, assumptions).assumptions

    is_planned = (source.plan_file or source.plan) and not settings.keys() & set(model.scheduled_settings)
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
            problem = pose_design(model, usual, assumptions)
            scans[label] = usual_scan(problem, label, int(problem.count or 0))
    assumptions = assumptions.serving(scans.values())
    if assumptions.match is not None:
        scans[MATCHED] = assumptions.match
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
    """The options of a usual schedule: as long as the scan that it stands `beside`, over the same range.

    Beside a plan, it keeps the constraints too.
    """
    if beside is None:
        return replace(options, settings=settings, vary=ranges, units=units)
    designed = source.plan.problem.vary if source.plan and not ranges else {}
    varied = ranges or designed or open_settings
    fixed = {name: values for name, values in beside.settings.items() if name not in varied}
    units = {**units, **{name: beside.model.settings[name].unit for name in (*fixed, *designed)}}
    if source.plan and designed and beside is source.scan:
        limits = source.plan.problem.options()
        options = replace(options, **{name: getattr(limits, name) for name in _CONSTRAINTS})
    return replace(options, count=beside.count, settings=fixed, vary=ranges or designed, units=units)
