"""`spinplan evaluate`."""

from typing import Annotated, Any

from spinplan.base.errors import InputError
from spinplan.cli import options, parsing
from spinplan.cli.assumed import Assumed, planned_scan
from spinplan.cli.console import command_line, show
from spinplan.cli.options import Many, option
from spinplan.cli.subject import Subject
from spinplan.core.scan import Scan
from spinplan.io.outputs import check_output, output_folder, write_json
from spinplan.planning import sweeps
from spinplan.planning.assumptions import Assumptions
from spinplan.planning.design import standard_scan
from spinplan.planning.evaluation import check_identified, make_trials, score
from spinplan.planning.tables import evaluation_blocks


def evaluate(
    model: options.ModelName,
    /,
    *,
    set: options.Set = (),
    unit: options.Unit = (),
    schedule: Annotated[Many, option("A usual schedule by name, or a plan, to score as well.")] = (),
    vary: Annotated[Many, option("NAME=LO:HI[:STEP]: the range that a usual schedule covers.")] = (),
    count: options.Count = None,
    channels: options.Channels = None,
    assumed: Assumed = Assumed(),  # noqa: B008
    estimator: options.Estimator = None,
    bounds: options.Bounds = (),
    shared: Annotated[Many, option("A parameter that two-step takes from its first step.")] = (),
    sweep: Annotated[Many, option("NAME=LO:HI[:COUNT] or NAME=LIST: repeat over a parameter, sigma or snr.")] = (),
    trials: options.TrialCount = None,
    seed: options.Seed = 0,
    user_model: options.UserModel = None,
    output: options.Output = None,
    report: options.Report = True,
    json: options.Json = False,
) -> None:
    """Score a scan by the Cramér-Rao bound and, with --estimator, by the error of the real fitter."""
    subject = Subject(model, user_model)
    reader = parsing.SettingReader(subject.model, unit)
    settings, ranges = reader.values(set, "--set"), reader.values(vary, "--vary")
    if output:
        check_output(output)
    needed = [n for n, s in subject.model.settings.items() if s.default is None and s.typical is None]
    scans: dict[str, Scan] = {}
    if subject.scan or not schedule or all(name in settings for name in needed):
        scans["plan" if subject.scan else "given"] = planned_scan(subject, settings, reader, count, channels)
    first = next(iter(scans.values()), None)
    scanned = first.model if first else subject.scanned(channels)
    assumptions = assumed.assumptions(scanned, subject, reader)
    for name in (name for text in schedule for name in text.split(",")):
        shape = {"count": count, "vary": ranges, "settings": settings, "units": reader.units}
        scans[name] = _usual(name, subject, assumptions, first, shape)

    fitting: dict[str, Any] = {
        "estimator": subject.estimator(estimator),
        "bounds": parsing.bounds(bounds),
        "shared": shared,
        "seed": seed,
    }
    label = next(iter(scans))
    check_identified(score(scans[label], assumptions))
    run = make_trials(assumptions, count=trials, **fitting)
    others = {name: score(scan, assumptions, run) for name, scan in scans.items()}
    evaluation = others.pop(label)
    swept = [
        sweeps.sweep(
            scans,
            name,
            parsing.swept(text, f"--sweep {name}").tolist(),
            assumptions=assumptions,
            trials=trials,
            **fitting,
        )
        for name, text in parsing.pairs(sweep, "--sweep").items()
    ]
    summary = {
        **evaluation.summary(),
        "label": label,
        "alternatives": {name: other.figures() for name, other in others.items()},
        "sweeps": {result.name: result.summary() for result in swept},
    }
    if output:
        with output_folder(output, kind="evaluate", inputs=[*subject.files, *reader.files]) as folder:
            write_json(folder / "summary.json", summary)
            if report:
                from spinplan.report.pages import evaluation_page

                page = evaluation_page(evaluation, label=label, others=others, sweeps=swept, command=command_line())
                (folder / "report.html").write_text(page, encoding="utf-8")
    show(summary, evaluation_blocks(summary), json=json)


def _usual(name: str, subject: Subject, assumptions: Assumptions, beside: Scan | None, shape: dict[str, Any]) -> Scan:
    """A plan's scan, or a usual schedule: as long as the scan that it stands `beside`, and over the same range."""
    model = assumptions.model
    if scan := Subject(name, subject.user_model).scan if name.endswith(".json") else None:
        if scan.model is not model:
            raise InputError(
                f"{name} is a plan for {scan.model.name} with {scan.channels} channel(s), not for this scan."
            )
        return scan
    if beside:
        designed = subject.plan.brief.vary if subject.plan else {}
        varied = (
            shape["vary"]
            or designed
            or {n: None for n, s in model.settings.items() if s.default is None and s.typical is None}
        )
        fixed = {n: x for n, x in beside.settings.items() if n not in varied}
        units = shape["units"] | {n: model.settings[n].unit for n in (*fixed, *(() if shape["vary"] else designed))}
        shape = {"count": beside.count, "vary": shape["vary"] or designed, "settings": fixed, "units": units}
    return standard_scan(model, name, channels=model.channels, **shape, **assumptions.options())
