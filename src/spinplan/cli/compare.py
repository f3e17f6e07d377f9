"""`spinplan compare`."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated, Any

import numpy as np

from spinplan import comparison
from spinplan.cli import options, parsing
from spinplan.cli.acquisition import Reading
from spinplan.cli.console import command_line, show
from spinplan.cli.fitted import Fitting
from spinplan.cli.options import Many, option
from spinplan.cli.regions import label_names
from spinplan.cli.subject import Subject
from spinplan.display import comparison_blocks, schedule
from spinplan.errors import InputError, choose
from spinplan.io.images import Image, on_grid, read_image, write_image
from spinplan.io.maps import saved_fit, write_regions
from spinplan.io.outputs import check_output, output_folder, write_json
from spinplan.io.tables import read_concentrations
from spinplan.scan import Scan
from spinplan.units import convertible, factor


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
    tables = {
        "names": label_names(names, labels),
        "concentrations": read_concentrations(concentrations) if concentrations else None,
    }
    files, extra = [path for path in (names, concentrations) if path], {}
    if subset:
        if reference or register or map:
            raise InputError("With --subset, the fit of all measurements is the reference, and --target picks the map.")
        subject = Subject(sources[0], user_model)
        acquisition = reading.read(subject, sources[1:])
        scan, affine, arguments = acquisition.scan, acquisition.affine, fitting.arguments(subject, acquisition)
        subsets = dict(_subset(text, subject, scan) for text in subset)
        regions = {"mask": arguments["mask"], "labels": acquisition.image(labels)}
        result = comparison.compare_subsets(scan, acquisition.data, subsets, fitting=arguments, **regions, **tables)
        files += acquisition.files
    else:
        if reading != Reading() or fitting != Fitting(mask=fitting.mask):
            raise InputError("The options for reading and fitting data go with --subset.")
        name, images = _maps([*([reference] if reference else []), *sources], map)
        first = images[0]
        affine, unit = first.affine, str(first.sidecar.get("Units", ""))
        drawn = {key: read_image(source) for key, source in (("mask", fitting.mask), ("labels", labels)) if source}
        place: Callable[[Image], np.ndarray] = lambda image: on_grid(image, first.data.shape, affine)  # noqa: E731
        if register:
            moved, extra["motion"] = _registered(images)
        arrays = [_scale(image, unit) * (moved[i] if register else place(image)) for i, image in enumerate(images)]
        result = comparison.compare(
            dict(zip(_labels(sources), arrays[bool(reference) :], strict=True)),
            reference=arrays[0] if reference else None,
            name=name,
            unit=unit,
            **{key: place(image) for key, image in drawn.items()},
            **tables,  # type: ignore[arg-type]
        )
        files += [file for image in (*images, *drawn.values()) for file in image.files]

    summary = result.summary() | extra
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


def _subset(text: str, subject: Subject, scan: Scan) -> tuple[str, np.ndarray]:
    """A label, and the indices of the measurements."""
    listed = [
        name for name in scan.settings if scan.model.settings[name].per == "measurement" and np.ptp(scan.settings[name])
    ]
    if not listed:
        raise InputError(f"Measurements of {scan.model.name} cannot be fitted apart from one another.")
    kind, _, count = text.partition(":")
    if kind in ("linear", "log"):
        indices = comparison.spaced_subset(
            scan, int(min(parsing.number(count, f"--subset {kind}:COUNT"), 1e9)), kind == "log"
        )
    elif "=" in text or parsing.is_typed(text):
        wanted = parsing.SettingReader(scan.model, ()).values(
            [text if "=" in text else f"{listed[0]}={text}"], "--subset"
        )
        kind, indices = "chosen", comparison.subset_of(scan, wanted)
    else:
        planned = Subject(text, subject.user_model).scan
        if planned is None or not set(listed) <= set(planned.settings):
            raise InputError(f"{text} is not a plan that sets {' and '.join(listed)}.")
        kind, indices = "designed", comparison.subset_of(scan, {name: planned.settings[name] for name in listed})
    return f"{kind} ({schedule(scan.settings[listed[0]][indices], most=99)})", indices


def _maps(sources: Sequence[str], name: str | None) -> tuple[str, list[Image]]:
    """The name of the quantity, and its image in each source."""
    folders = [Path(source) for source in sources if Path(source).is_dir()]
    fits = [saved_fit(folder) for folder in folders if (folder / "summary.json").is_file()]
    if folders and not (name or fits):
        raise InputError(f"{folders[0]} is not a folder that spinplan fit wrote. Name a map in it, or give --map NAME.")
    name = name or (fits[0].targets[0] if fits else Path(sources[-1]).name.split(".")[0])
    if fits:
        choose(fits[0].files, name, "map")
    return name, [read_image(Path(source, f"{name}.nii.gz") if Path(source).is_dir() else source) for source in sources]


def _scale(image: Image, unit: str) -> float:
    """What turns an image into `unit`, where both state one."""
    own = image.sidecar.get("Units", unit)
    if unit and not convertible(own, unit):
        raise InputError(f"{image.files[0]} is in {own}, which cannot be compared with a map in {unit}.")
    return factor(own, unit) if unit else 1.0


def _labels(sources: Sequence[str]) -> list[str]:
    """File names, numbered where they are not all different. Folders above them may be named for patients."""
    names = [Path(source).name or source for source in sources]
    distinct = len({*names, comparison.REFERENCE}) > len(names)
    return names if distinct else [f"{index}: {name}" for index, name in enumerate(names, 1)]


def _registered(images: Sequence[Image]) -> tuple[list[np.ndarray], list[dict[str, Any]]]:
    """Every map on the grid of the first, and the motions. An amplitude map beside each, if any, guides the alignment."""
    from spinplan.imaging.motion import resample
    from spinplan.imaging.registration import register

    beside = [image.files[0].with_name("S0.nii.gz") for image in images]
    guides = (
        [read_image(path) for path in beside]
        if all(path.is_file() for path in beside) and len(set(beside)) == len(beside)
        else images
    )
    first = images[0]
    motions = [register(guide.data, guides[0].data, first.affine, guide.affine) for guide in guides[1:]]
    moved = [
        resample(x.data, motion, first.affine, x.affine, shape=first.data.shape)
        for x, motion in zip(images[1:], motions, strict=True)
    ]
    return [first.data, *moved], [motion.summary() for motion in motions]
