"""`spinplan export`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any

from cyclopts import Parameter

from spinplan.base.errors import InputError
from spinplan.cli import options, parsing
from spinplan.cli.console import show
from spinplan.cli.options import Many, option
from spinplan.io.sequences.options import SequenceOptions
from spinplan.workflows import exporting


def _typed(numbers: Sequence[float]) -> str:
    return ",".join(map(str, numbers))


@Parameter(name="*", group="Sequence")
@dataclass(frozen=True, kw_only=True)
class SequenceGroup(SequenceOptions):
    """Those that are not named here are typed as Python takes them, and get their help from there."""

    fov: Annotated[str, option("X,Y,Z in mm. In 2-D, Z is the slice thickness.")] = _typed(SequenceOptions.fov)  # type: ignore[assignment]
    matrix: Annotated[str, option("X,Y for one slice, or X,Y,Z for 3-D.")] = _typed(SequenceOptions.matrix)  # type: ignore[assignment]
    cycled: Annotated[
        bool | None, option("Phase-cycle the tip-up pulse, as is the default.", negative="--no-cycled")
    ] = None

    def arguments(self) -> dict[str, Any]:
        return vars(self) | {name: parsing.numbers(getattr(self, name), f"--{name}") for name in ("fov", "matrix")}


def export(
    plan: Annotated[str, option("A plan.json, or the folder that holds it.")],
    /,
    *,
    unit: Annotated[Many, option("NAME=UNIT: the unit that the scanner takes, such as tsl=us or flip=rad.")] = (),
    round: Annotated[Many, option("NAME=STEP, or STEP for all: round to multiples of this, in that unit.")] = (),
    pulseq: Annotated[bool, option("Also write scan.seq, a Pulseq sequence that plays the plan.")] = False,
    sequence: SequenceGroup = SequenceGroup(),
    user_model: options.UserModel = None,
    truth: Annotated[str | None, option("file.py:function, for a plan whose tissue follows your own model.")] = None,
    output: options.Output = None,
    report: options.Report = True,
    json: options.Json = False,
) -> None:
    """Write a schedule as CSV and as one number a line, with a plan.json of exactly those values for fit."""
    result = exporting.export(
        plan,
        output,
        units=parsing.pairs(unit, "--unit"),
        round=_steps(round),
        user_model=user_model,
        truth=truth,
        pulseq=pulseq,
        report=report,
        **sequence.arguments(),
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
