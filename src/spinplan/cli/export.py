"""`spinplan export`."""

from typing import Annotated

from spinplan.base.errors import InputError
from spinplan.cli import options, parsing
from spinplan.cli.console import show
from spinplan.cli.options import Many, option
from spinplan.workflows import exporting


def export(
    plan: Annotated[str, option("A plan.json, or the folder that holds it.")],
    /,
    *,
    unit: Annotated[Many, option("NAME=UNIT: the unit that the scanner takes, such as tsl=us or flip=rad.")] = (),
    round: Annotated[Many, option("NAME=STEP, or STEP for all: round to multiples of this, in that unit.")] = (),
    user_model: options.UserModel = None,
    output: options.Output = None,
    json: options.Json = False,
) -> None:
    """Write a schedule as CSV and as one number a line, with a plan.json of exactly those values for fit."""
    result = exporting.export(
        plan, output, units=parsing.pairs(unit, "--unit"), round=_steps(round), user_model=user_model
    )
    blocks = result.blocks()
    if output:
        blocks.append(f"Fit with {output / 'plan.json'}.")
    show(result.summary(), blocks, json=json)


def _steps(texts: Many) -> float | dict[str, float]:
    if all("=" in text for text in texts):
        return parsing.named_numbers(texts, "--round")
    if len(texts) > 1:
        raise InputError("--round takes one STEP for all settings, or NAME=STEP for each.")
    return parsing.number(texts[0], "--round")
