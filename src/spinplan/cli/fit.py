"""`spinplan fit`."""

from typing import Annotated

from spinplan.base.errors import InputError
from spinplan.cli import options, parsing
from spinplan.cli.console import complain, say, show
from spinplan.cli.groups import FitGroup, ReadGroup, ScanGroup
from spinplan.cli.options import option
from spinplan.workflows import fitting


def fit(
    model: options.ModelName,
    /,
    *data: Annotated[
        str,
        option("A DICOM or NIfTI folder, NIfTI files, .npy, file.mat:variable or a table of curves; one a channel."),
    ],
    scan: ScanGroup = ScanGroup(),
    reading: ReadGroup = ReadGroup(),
    choices: FitGroup = FitGroup(),
    anatomy: Annotated[str | None, option("An image or DICOM folder to lay the maps over in the report.")] = None,
    anatomy_slices: Annotated[str | None, option("Its slices under those of the maps, counted from 0.")] = None,
    output: options.Output = None,
    report: options.Report = True,
    json: options.Json = False,
) -> int:
    """Turn images into maps with error bars. A plan as MODEL gives the settings, and nothing else."""
    slices = parsing.numbers(anatomy_slices, "--anatomy-slices")
    if slices is not None and any(number % 1 for number in slices):
        raise InputError(f"--anatomy-slices takes whole numbers; got {anatomy_slices}.")
    maps = fitting.fit(
        model,
        data,
        **scan.arguments(),
        **reading.arguments(),
        **choices.arguments(),
        anatomy=anatomy,
        anatomy_slices=None if slices is None else list(map(int, slices)),
        output=output,
        report=report,
    )
    show(maps.summary(), maps.blocks(), json=json)
    if maps.failure:
        complain(maps.failure)
        return 1
    if not output:
        say("Nothing was saved. Give -o a folder to keep the maps.")
    return 0
