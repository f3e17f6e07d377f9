"""`spinplan fit`."""

from typing import Annotated

from spinplan.cli import options
from spinplan.cli.acquisition import Reading
from spinplan.cli.console import command_line, say, show
from spinplan.cli.fitted import Fitting
from spinplan.cli.options import option
from spinplan.cli.regions import label_names, region_tables
from spinplan.cli.subject import Subject
from spinplan.fitting import fit as fitting_module
from spinplan.fitting.tables import maps_blocks
from spinplan.io.images import read_image
from spinplan.io.outputs import check_output, output_folder, write_json
from spinplan.io.results.maps import write_maps, write_regions


def fit(
    model: options.ModelName,
    /,
    *data: Annotated[
        str, option("A DICOM or NIfTI folder, NIfTI files, .npy or file.mat:variable; one for each channel, in order.")
    ],
    reading: Reading = Reading(),  # noqa: B008
    fitting: Fitting = Fitting(),  # noqa: B008
    labels: options.Labels = None,
    names: options.Names = None,
    anatomy: Annotated[str | None, option("An anatomical image to lay the maps over in the report.")] = None,
    user_model: options.UserModel = None,
    output: options.Output = None,
    report: options.Report = True,
    json: options.Json = False,
) -> None:
    """Turn images into maps with error bars. A plan as MODEL gives the settings, and nothing else."""
    subject = Subject(model, user_model)
    if output:
        check_output(output)
    acquisition = reading.read(subject, data)
    arguments, regions = fitting.arguments(subject, acquisition), acquisition.image(labels)
    region_names, background = label_names(names, labels), read_image(anatomy) if anatomy else None
    maps = fitting_module.fit(acquisition.scan, acquisition.data, **arguments)

    summary = {**maps.summary(), **acquisition.facts, "notes": [*acquisition.notes, *maps.notes]}
    if regions is not None:
        summary["regions"] = region_tables(maps, regions, region_names)
    if output:
        inputs = [*acquisition.files, *(background.files if background else ()), *([names] if names else ())]
        with output_folder(output, kind="fit", inputs=inputs) as folder:
            write_maps(folder, maps, acquisition.affine)
            write_json(folder / "summary.json", summary)
            if regions is not None:
                write_regions(folder / "regions.csv", summary["regions"], {name: maps.unit(name) for name in maps})
            if report:
                from spinplan.report.pages import fit_page

                overlay = {"anatomy": background.data, "anatomy_affine": background.affine} if background else {}
                page = fit_page(
                    maps,
                    acquisition.data,
                    affine=acquisition.affine,
                    summary=summary,
                    command=command_line(),
                    **overlay,
                )
                (folder / "report.html").write_text(page, encoding="utf-8")
    show(summary, maps_blocks(summary), json=json)
    if not output:
        say("Nothing was saved. Give -o a folder to keep the maps.")
