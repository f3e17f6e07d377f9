"""From the files that `compare` is given to a comparison."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from spinplan.analysis import comparison
from spinplan.base.errors import InputError, choose
from spinplan.base.text import schedule
from spinplan.base.units import convertible, factor
from spinplan.cli import parsing
from spinplan.cli.acquisition import Reading
from spinplan.cli.fitted import Fitting
from spinplan.cli.subject import Subject
from spinplan.core.scan import Scan
from spinplan.io.images import Image, on_grid, read_image
from spinplan.io.results.maps import saved_fit
from spinplan.workflows import subsets as subsets_module


class Compared(NamedTuple):
    """A comparison, its grid, the files that were read for it, and more facts for the summary."""

    result: comparison.Comparison
    affine: np.ndarray | None
    files: list[Path]
    facts: Mapping[str, Any]


def compare_subsets(
    subject: Subject,
    data: Sequence[str],
    subsets: Sequence[str],
    reading: Reading,
    fitting: Fitting,
    labels: str | None,
    tables: Mapping[str, Any],
) -> Compared:
    """Fits of some measurements against the fit of all. `tables` are further arguments of `spinplan.compare`."""
    acquisition = reading.read(subject, data)
    scan, arguments = acquisition.scan, fitting.arguments(subject, acquisition)
    chosen = dict(_subset(text, subject, scan) for text in subsets)
    regions = {"mask": arguments["mask"], "labels": acquisition.image(labels)}
    result = subsets_module.compare_subsets(scan, acquisition.data, chosen, fitting=arguments, **regions, **tables)
    return Compared(result, acquisition.affine, acquisition.files, acquisition.facts)


def compare_maps(
    sources: Sequence[str],
    reference: str | None,
    name: str | None,
    register: bool,
    drawn: Mapping[str, str],
    tables: Mapping[str, Any],
) -> Compared:
    """Saved maps, on the grid and in the unit of the reference or else the first. `drawn` names the mask and labels."""
    name, images = _maps([*([reference] if reference else []), *sources], name)
    first, regions = images[0], {key: read_image(source) for key, source in drawn.items()}
    grid, unit = (first.data.shape, first.affine), str(first.sidecar.get("Units", ""))
    arrays, motions = _registered(images) if register else ([on_grid(image, *grid) for image in images], [])
    arrays = [array * _scale(image, unit) for array, image in zip(arrays, images, strict=True)]
    result = comparison.compare(
        dict(zip(_labels(sources), arrays[bool(reference) :], strict=True)),
        reference=arrays[0] if reference else None,
        name=name,
        unit=unit,
        **{**tables, **{key: on_grid(image, *grid) for key, image in regions.items()}},
    )
    files = [file for image in (*images, *regions.values()) for file in image.files]
    return Compared(result, first.affine, files, {"motion": motions} if register else {})


def _subset(text: str, subject: Subject, scan: Scan) -> tuple[str, np.ndarray]:
    """A label, and the indices of the measurements."""
    listed = [
        name for name in scan.settings if scan.model.settings[name].per == "measurement" and np.ptp(scan.settings[name])
    ]
    if not listed:
        raise InputError(f"Measurements of {scan.model.name} cannot be fitted apart from one another.")
    kind, _, count = text.partition(":")
    if kind in ("linear", "log"):
        indices = subsets_module.spaced_subset(
            scan, int(min(parsing.number(count, f"--subset {kind}:COUNT"), 1e9)), kind == "log"
        )
    elif "=" in text or parsing.is_typed(text):
        wanted = parsing.SettingReader(scan.model, ()).values(
            [text if "=" in text else f"{listed[0]}={text}"], "--subset"
        )
        kind, indices = "chosen", subsets_module.subset_of(scan, wanted)
    else:
        planned = Subject(text, subject.user_model).scan
        if planned is None or not set(listed) <= set(planned.settings):
            raise InputError(f"{text} is not a plan that sets {' and '.join(listed)}.")
        kind, indices = "designed", subsets_module.subset_of(scan, {name: planned.settings[name] for name in listed})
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
    """Every map on the grid of the first, and the motions. An amplitude map beside each guides the alignment."""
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
