"""`spinplan compare`."""

from typing import Annotated

from spinplan.analysis.tables import comparison_blocks
from spinplan.base.errors import InputError
from spinplan.cli import options, parsing
from spinplan.cli.console import show
from spinplan.cli.groups import Arguments, FitGroup, ReadGroup, ScanGroup
from spinplan.cli.options import Many, option
from spinplan.workflows import comparing
from spinplan.workflows.subsets import compare_subsets


def compare(
    *sources: Annotated[str, option("Maps, or folders that fit wrote. With --subset: MODEL, then the data.")],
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
    """Score maps against a reference, one another or concentrations; or subsets of a long scan against all of it."""
    if not sources:
        raise InputError("Give the maps to compare, or a model and its data with --subset.")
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
            raise InputError("The options for reading and fitting data go with --subset.")
        result = comparing.compare(sources, reference=reference, name=map, register=register, **regions, **common)
    summary = result.summary()
    show(summary, comparison_blocks(summary), json=json)
