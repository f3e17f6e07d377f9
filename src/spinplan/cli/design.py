"""`spinplan design`."""

from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from cyclopts import Parameter

from spinplan.base.errors import InputError
from spinplan.base.text import TextTable, duration, percent, schedule
from spinplan.cli import options, parsing
from spinplan.cli.assumed import Assumed
from spinplan.cli.console import command_line, show
from spinplan.cli.options import Many, option
from spinplan.cli.subject import Subject
from spinplan.io.outputs import check_output, output_folder
from spinplan.io.results.plans import write_plan
from spinplan.planning import design as planning
from spinplan.planning import scan_time
from spinplan.planning.plan import Plan
from spinplan.planning.tables import plan_blocks


@Parameter(name="*", group="Design")
@dataclass(frozen=True, kw_only=True)
class Choices:
    """The options that go to `spinplan.design` as they are. None leaves the default, or the plan's."""

    count: options.Count = None
    criterion: Annotated[
        str | None, option("crlb, modified-crlb (default), d-optimal, e-optimal, msf-mse or msf-mnae.")
    ] = None
    over: Annotated[str | None, option("mean (default) or worst, over the prior.")] = None
    repeats: Annotated[bool | None, option("Allow a measurement to be repeated.", negative="--no-repeats")] = None
    spacing: Annotated[float | None, option("The least distance between values, in the model's unit.")] = None
    budget: Annotated[float | None, option("The longest scan time, in seconds.")] = None
    duration: Annotated[str | None, option('Seconds for one measurement, as in "128 * (tsl + 1500) / 1000".')] = None
    smoothing: Annotated[float | None, option("The weight of the penalty on steps between measurements.")] = None
    tie: Annotated[bool | None, option("Give all channels the same schedule.")] = None
    estimator: Annotated[str | None, option("The fitter of a matched criterion: nls, ann or two-step.")] = None
    trials: options.TrialCount = None
    search: Annotated[str | None, option("default, poss or ponss.")] = None
    starts: Annotated[int | None, option("The number of starting schedules.")] = None
    seed: Annotated[int | None, option("The same seed gives the same plan.")] = None


def design(
    model: options.ModelName,
    /,
    *,
    vary: options.Vary = (),
    set: options.Set = (),
    unit: options.Unit = (),
    channels: options.Channels = None,
    assumed: Assumed = Assumed(),  # noqa: B008
    choices: Choices = Choices(),
    include: Annotated[Many, option("NAME=VALUES: measurements that the schedule must have.")] = (),
    add: Annotated[int | None, option("Add this many to a plan, or to the included measurements.")] = None,
    precision: Annotated[str | None, option("Find the shortest scan with this relative SD, such as 3%.")] = None,
    tradeoff: Annotated[bool, option("Also give precision against scan time.")] = False,
    bounds: options.Bounds = (),
    start: Annotated[Many, option("NAME=VALUES: the first starting schedule. The others are random.")] = (),
    user_model: options.UserModel = None,
    output: options.Output = None,
    report: options.Report = True,
    json: options.Json = False,
) -> None:
    """Choose the scan that measures a parameter best. With a plan as MODEL, its options are the defaults."""
    subject = Subject(model, user_model)
    scanned = subject.scanned(channels)
    reader = parsing.SettingReader(scanned, unit)
    if output:
        check_output(output)
    given: dict[str, Any] = {
        "vary": reader.values(vary, "--vary"),
        "settings": reader.values(set, "--set"),
        "include": reader.values(include, "--include"),
        "start": reader.values(start, "--start"),
        "bounds": parsing.bounds(bounds),
        "channels": scanned.channels,
        "units": reader.units,
        **assumed.assumptions(scanned, subject, reader).options(),
        **vars(choices),
    }
    chosen = {key: value for key, value in given.items() if value is not None and value != {}}
    if subject.plan_file:
        chosen = _over_plan(
            subject.designed(), chosen, extends=add is not None, sized=bool(precision or choices.budget or add)
        )
    if add is not None:
        if "include" not in chosen or choices.count is not None or add < 1:
            raise InputError("--add takes a positive number and a plan or --include, and no --count.")
        chosen["count"] = add + max(np.size(x) for x in chosen["include"].values())
    plan = planning.design(scanned, precision=parsing.number(precision, "--precision") if precision else None, **chosen)

    summary = plan.summary()
    blocks = plan_blocks(summary)
    if tradeoff:
        curve = scan_time.tradeoff(plan)["designed"]
        summary["tradeoff"] = [{**e.figures(), "duration": e.scan.duration(plan.brief.duration)} for e in curve]
        blocks.append(_tradeoff_table(summary))
    if output:
        with output_folder(output, kind="design", inputs=[*subject.files, *reader.files]) as folder:
            write_plan(folder / "plan.json", plan)
            if report:
                from spinplan.report.pages import design_page

                (folder / "report.html").write_text(design_page(plan, command=command_line()), encoding="utf-8")
    show(summary, blocks, json=json)


def _over_plan(plan: Plan, chosen: dict[str, Any], extends: bool, sized: bool) -> dict[str, Any]:
    """The plan's options with the chosen ones in their place. With `extends`, its measurements are included."""
    options, model = plan.brief.options(), plan.scan.model
    if converted := [name for name, unit in chosen.get("units", {}).items() if unit != model.setting(name).unit]:
        raise InputError(f"With a plan, give {converted[0]} in {model.settings[converted[0]].unit}.")
    named = {*chosen.get("vary", ()), *chosen.get("settings", ())}
    for key in ("vary", "settings"):
        chosen[key] = {name: x for name, x in options[key].items() if name not in named} | chosen.get(key, {})
    if extends:
        options["include"] = {name: plan.scan.arrays[name] for name in chosen["vary"]}
    if sized or "count" in chosen:
        options |= {"count": None, "budget": None}
    if "criterion" in chosen:
        options["estimator"] = None
    return (
        options
        | chosen
        | {
            "units": {name: unit for name, unit in options["units"].items() if name not in named}
            | chosen.get("units", {})
        }
    )


def _tradeoff_table(summary: dict[str, Any]) -> TextTable:
    rows = [
        [
            *(schedule(point["settings"][name]) for name in summary["varied"]),
            duration(point["duration"]),
            *(percent(point["relative_sd"][name]) for name in summary["targets"]),
        ]
        for point in summary["tradeoff"]
    ]
    return TextTable(
        "Precision against scan time",
        [*summary["varied"], "scan time", *(f"{name} SD" for name in summary["targets"])],
        rows,
    )
