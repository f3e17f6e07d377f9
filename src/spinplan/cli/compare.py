"""`spinplan compare`."""

from pathlib import Path
from typing import Annotated

from spinplan.analysis.tables import comparison_blocks
from spinplan.base.errors import InputError
from spinplan.cli import options, parsing
from spinplan.cli.console import show
from spinplan.cli.groups import Arguments, FitGroup, ReadGroup, ScanGroup
from spinplan.cli.options import Many, option
from spinplan.io.user_models import model_file
from spinplan.models import MODELS
from spinplan.workflows import comparing
from spinplan.workflows.choosing import compare_models
from spinplan.workflows.subsets import compare_subsets


def compare(
    *sources: Annotated[str, option("Maps or folders that fit wrote; MODEL MODEL DATA; or MODEL DATA with --subset.")],
    reference: Annotated[str | None, option("The map, or folder, that the others are scored against.")] = None,
    map: Annotated[str | None, option("Which map of a folder to use. By default its first target.")] = None,
    concentrations: Annotated[str | None, option("A table of label numbers and concentrations.")] = None,
    register: Annotated[bool, option("Align repeated scans with the reference, or else the first.")] = False,
    subset: Annotated[Many, option("Measurements to fit alone: a plan, NAME=VALUES, linear:COUNT or log:COUNT.")] = (),
    scan: ScanGroup = ScanGroup(),
    reading: ReadGroup = ReadGroup(),
    choices: FitGroup = FitGroup(),
    output: options.Output = None,
    report: options.Report = True,
    json: options.Json = False,
) -> None:
    """Score maps against a reference or one another; subsets against their long scan; or two models in each voxel."""
    if not sources:
        raise InputError("Give the maps to compare, or a model and its data with --subset.")
    if len(sources) > 1 and all(_is_model(source) for source in sources[:2]):
        if subset or reference or register or map or concentrations:
            raise InputError("Two models are compared on one data set, with the options of fit and no others.")
        fitting = scan.arguments() | reading.arguments() | choices.arguments()
        choice = compare_models(sources[:2], sources[2:], **fitting, output=output, report=report)
        show(choice.summary(), choice.blocks(), json=json)
        return
    common: Arguments = {"concentrations": concentrations, "output": output, "report": report}
    if subset:
        if reference or register or map:
            raise InputError("With --subset, the fit of all measurements is the reference, and --target picks the map.")
        subsets = [parsing.settings([text], "--subset") if "=" in text else text for text in subset]
        arguments = scan.arguments() | reading.arguments() | choices.arguments()
        result = compare_subsets(sources[0], sources[1:], subsets, **arguments, **common)
    else:
        regions: Arguments = {"mask": choices.mask, "labels": choices.labels, "names": choices.names}
        if (scan, reading, choices) != (ScanGroup(), ReadGroup(), FitGroup(**regions)):
            raise InputError("The options for reading and fitting data go with --subset, or with two models.")
        result = comparing.compare(sources, reference=reference, name=map, register=register, **regions, **common)
    summary = result.summary()
    show(summary, comparison_blocks(summary), json=json)


def _is_model(source: str) -> bool:
    """A folder of maps may be named for its model, and is then meant."""
    return bool(model_file(source)) or (source in MODELS and not Path(source, "summary.json").is_file())
