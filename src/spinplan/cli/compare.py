"""`spinplan compare`."""

from pathlib import Path
from typing import Annotated, Any

import numpy as np

from spinplan.analysis.tables import comparison_blocks
from spinplan.base.errors import InputError
from spinplan.cli import options
from spinplan.cli.acquisition import Reading
from spinplan.cli.compared import compare_maps, compare_subsets
from spinplan.cli.console import command_line, show
from spinplan.cli.fitted import Fitting
from spinplan.cli.options import Many, option
from spinplan.cli.regions import label_names
from spinplan.cli.subject import Subject
from spinplan.io.images import write_image
from spinplan.io.outputs import check_output, output_folder, write_json
from spinplan.io.results.maps import write_regions
from spinplan.io.tables.numbers import read_concentrations


def compare(
    *sources: Annotated[str, option("Maps, or folders that `fit` wrote. With --subset: MODEL, then the data.")],
    reference: Annotated[str | None, option("The map, or folder, that the others are scored against.")] = None,
    map: Annotated[str | None, option("Which map of a folder to use. By default its first target.")] = None,
    labels: options.Labels = None,
    names: options.Names = None,
    concentrations: Annotated[Path | None, option("A table of label numbers and concentrations.")] = None,
    register: Annotated[bool, option("Align repeated scans with the reference, or else the first.")] = False,
    subset: Annotated[Many, option("Measurements to fit alone: a plan, NAME=VALUES, linear:COUNT or log:COUNT.")] = (),
    reading: Reading = Reading(),  # noqa: B008
    fitting: Fitting = Fitting(),  # noqa: B008
    user_model: options.UserModel = None,
    output: options.Output = None,
    report: options.Report = True,
    json: options.Json = False,
) -> None:
    """Score maps against a reference, one another or concentrations; or subsets of a long scan against all of it."""
    if not sources:
        raise InputError("Give the maps to compare, or a model and its data with --subset.")
    if output:
        check_output(output)
    tables: dict[str, Any] = {
        "names": label_names(names, labels),
        "concentrations": read_concentrations(concentrations) if concentrations else None,
    }
    if subset:
        if reference or register or map:
            raise InputError("With --subset, the fit of all measurements is the reference, and --target picks the map.")
        result, affine, files, extra = compare_subsets(
            Subject(sources[0], user_model), sources[1:], subset, reading, fitting, labels, tables
        )
    else:
        if reading != Reading() or fitting != Fitting(mask=fitting.mask):
            raise InputError("The options for reading and fitting data go with --subset.")
        drawn = {key: source for key, source in (("mask", fitting.mask), ("labels", labels)) if source}
        result, affine, files, extra = compare_maps(sources, reference, map, register, drawn, tables)
    files += [path for path in (names, concentrations) if path]

    summary = {**result.summary(), **extra}
    if output:
        with output_folder(output, kind="compare", inputs=files) as folder:
            write_json(folder / "summary.json", summary)
            for index, (label, errors) in enumerate(result.error_maps.items(), 1):
                sidecar = {"Description": f"({label} − reference) / |reference|", "Units": ""}
                write_image(
                    folder / f"error{f'_{index}' * (len(result.error_maps) > 1)}.nii.gz",
                    errors.astype(np.float32),
                    affine,
                    sidecar,
                )
            if result.regions:
                write_regions(folder / "regions.csv", summary["regions"], dict.fromkeys(result.regions, result.unit))
            if report:
                from spinplan.report.pages import comparison_page

                (folder / "report.html").write_text(
                    comparison_page(result, affine=affine, command=command_line()), encoding="utf-8"
                )
    show(summary, comparison_blocks(summary), json=json)
