"""`spinplan export`."""

from decimal import Decimal
from typing import Annotated

import numpy as np

from spinplan.base.text import TextTable, percent
from spinplan.base.units import factor
from spinplan.cli import options, parsing
from spinplan.cli.console import show
from spinplan.cli.options import Many, option
from spinplan.cli.subject import Subject
from spinplan.io.outputs import output_folder, write_csv
from spinplan.io.results.plans import write_plan
from spinplan.planning.export import rounded


def export(
    plan: Annotated[str, option("A plan.json, or the folder that holds it.")],
    /,
    *,
    unit: Annotated[Many, option("NAME=UNIT: the unit that the scanner takes, such as tsl=us or flip=rad.")] = (),
    round: Annotated[Many, option("NAME=STEP: round to multiples of this, in that unit.")] = (),
    user_model: options.UserModel = None,
    output: options.Output = None,
    json: options.Json = False,
) -> None:
    """Write a schedule as CSV and as one number a line, with a plan.json of exactly those values for `fit`."""
    subject = Subject(plan, user_model)
    before, model = subject.designed(), subject.model
    units = {name: setting.unit for name, setting in model.settings.items()} | parsing.SettingReader(model, unit).units
    texts = [f"{name}={text}" for text in round for name in before.brief.vary if "=" not in text] + [
        x for x in round if "=" in x
    ]
    steps = {name: parsing.number(text, f"--round {name}") for name, text in parsing.pairs(texts, "--round").items()}
    after = rounded(before, steps, units)
    scan = after.scan

    columns = {}  # by file name: the heading, and the values as text
    for name in (
        name
        for name in scan.listed()
        if model.settings[name].per in ("measurement", "sample") or name in before.brief.vary
    ):
        values = scan.settings[name] / factor(units[name], model.settings[name].unit)
        by_channel = model.settings[name].per == "sample" and model.channels
        for channel, row in zip(
            model.channels if by_channel else [""], values if by_channel else [values], strict=True
        ):
            label = f"{name} {channel}".strip()
            cells = [
                np.format_float_positional(x, 10, fractional=False, trim="-") for x in np.broadcast_to(row, scan.count)
            ]
            columns[f"{label.replace(' ', '_')}.txt"] = f"{label} ({units[name]})", cells
    header, rows = (
        [heading for heading, _ in columns.values()],
        list(zip(*(cells for _, cells in columns.values()), strict=True)),
    )
    if output:
        with output_folder(output, kind="export", inputs=subject.files) as folder:
            write_plan(folder / "plan.json", after)
            write_csv(folder / "schedule.csv", header, [[Decimal(cell) for cell in row] for row in rows])
            for file, (_, cells) in columns.items():
                (folder / file).write_text("".join(f"{cell}\n" for cell in cells), encoding="ascii")
    exported, designed = (percent(version.scored.evaluation.precision) for version in (after, before))
    change = f"Mean relative SD: {exported} as exported, {designed} as designed."
    summary = after.summary() | {
        "designed_cost": before.cost,
        "exported": {heading: [float(x) for x in cells] for heading, cells in columns.values()},
    }
    show(
        summary,
        [TextTable("Schedule", header, rows), change, *([f"Fit with {output / 'plan.json'}."] if output else [])],
        json=json,
    )
