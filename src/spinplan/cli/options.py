"""Options that several verbs share."""

from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter


def option(help: str, *names: str, **settings: Any) -> Parameter:
    """The declaration of an option. A tuple-valued one may be repeated."""
    return Parameter(name=names or None, help=help, **settings)


Many = tuple[str, ...]

ModelName = Annotated[str, option("A built-in model, file.py:function, or a saved plan.json.", "MODEL")]
UserModel = Annotated[str | None, option("file.py:function, for a plan that was made with your own model.", "--model")]
Output = Annotated[Path | None, option("The folder for the results.", "--output", "-o")]
Json = Annotated[bool, option("Print the summary as JSON.")]
Report = Annotated[bool, option("Write report.html.", negative="--no-report")]
Set = Annotated[Many, option("NAME=VALUES: a scanner setting, as numbers, a table, .npy or file.mat:variable.")]
Unit = Annotated[Many, option("NAME=UNIT: the unit of those values, where it is not the model's (flip=rad, tsl=s).")]
Vary = Annotated[Many, option("NAME=LO:HI[:STEP] or NAME=LIST: a setting to choose, and its allowed values.")]
Count = Annotated[int | None, option("The number of measurements.")]
Channels = Annotated[str | None, option("The channels that are scanned, with commas between.")]
Target = Annotated[Many, option("NAME or NAME=WEIGHT: a parameter of interest.")]
Known = Annotated[
    Many, option("NAME=VALUE or NAME=MAP: a parameter that is not estimated; input=FILE for the input function.")
]
Bounds = Annotated[Many, option("NAME=LO:HI: the limits of a fitted parameter.")]
InputRole = Annotated[str | None, option("The input function is free, parametric or known.", "--input")]
NoiseName = Annotated[str | None, option("complex, gaussian or rician.", "--noise")]
Snr = Annotated[float | None, option("|S0| / sigma.")]
Sigma = Annotated[str | None, option("The standard deviation of one real channel; X,X for one a channel.")]
Estimator = Annotated[str | None, option("nls, two-step, ann, or a saved network.json.")]
TrialCount = Annotated[int | None, option("The number of simulated voxels.", "--trials")]
Seed = Annotated[int, option("The same seed gives the same result.", validator=lambda _, seed: _not_negative(seed))]
Mask = Annotated[str | None, option("An image of the voxels to use.")]
Labels = Annotated[str | None, option("An image of numbered regions, for a table.")]
Names = Annotated[Path | None, option("A table of label numbers and names.")]
Axis = Annotated[int | None, option("The axis of an array that holds the measurements, counted from 0.")]
SeriesChoice = Annotated[Many, option("The series to use, by number, range or description.", "--series")]
Tag = Annotated[Many, option(r"NAME=WHERE: where the files hold a setting, as in tsl=SeriesDescription:TSL(\d+).")]
Ignore = Annotated[Many, option("A header value that the model does not use and that may vary, such as tr.")]


def _not_negative(value: int) -> None:
    if value < 0:
        raise ValueError("It must be 0 or more.")
