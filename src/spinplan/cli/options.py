"""Single options that several verbs share."""

from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter


def option(help: str, *names: str, **settings: Any) -> Parameter:
    """The declaration of an option. A tuple-valued one may be repeated."""
    return Parameter(name=names or None, help=help, **settings)


def _not_negative(_: type, value: int) -> None:
    if value < 0:
        raise ValueError("It must be 0 or more.")


Many = tuple[str, ...]

ModelName = Annotated[str, option("A built-in model, file.py:function, or a saved plan.json.", "MODEL")]
UserModel = Annotated[str | None, option("file.py:function, for a plan that was made with your own model.", "--model")]
Output = Annotated[Path | None, option("The folder for the results.", "--output", "-o")]
NeededOutput = Annotated[Path, option("The folder for the results.", "--output", "-o")]
Json = Annotated[bool, option("Print the summary as JSON.")]
Report = Annotated[bool, option("Write the report.", negative="--no-report")]
Count = Annotated[int | None, option("The number of measurements.")]
Target = Annotated[Many, option("NAME or NAME=WEIGHT: a quantity of interest.")]
Known = Annotated[
    Many, option("NAME=VALUE or NAME=MAP: a parameter that is not estimated; input=FILE for the input function.")
]
Bounds = Annotated[Many, option("NAME=LO:HI: the limits of a fitted parameter.")]
InputRole = Annotated[str | None, option("The input function is free, parametric or known.", "--input")]
Estimator = Annotated[str | None, option("nls, two-step, ann, or a saved network.json.")]
Seed = Annotated[int, option("The same seed gives the same result.", validator=_not_negative)]
