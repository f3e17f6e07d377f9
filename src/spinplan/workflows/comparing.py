"""`compare`: maps against a reference, one another, or the concentrations of their regions."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from pathlib import Path

import numpy as np

from spinplan.analysis.comparison import REFERENCE, Comparison, compare_arrays
from spinplan.analysis.regions import region_rows
from spinplan.base.errors import InputError, choose
from spinplan.base.signatures import takes_fields_of
from spinplan.base.units import convertible, factor
from spinplan.fitting.maps import Maps
from spinplan.fitting.options import ArrayOrFile
from spinplan.io.images import Image, read_image, write_image
from spinplan.io.results.maps import SavedFit, write_regions
from spinplan.io.tables.labels import read_concentrations
from spinplan.io.text import write_json
from spinplan.workflows.acquisition import GridImages
from spinplan.workflows.fitting import RegionOptions
from spinplan.workflows.given_values import is_file
from spinplan.workflows.output import OutputOptions

#: An array, an image file, the result of a fit, or the folder that holds one.
MapSource = ArrayOrFile | Maps
#: The map that shows the anatomy best, and so guides a registration.
_GUIDE = "S0"


@dataclass(frozen=True, kw_only=True)
class ConcentrationOption(RegionOptions):
    """What regions are regressed on.

    Attributes:
        concentrations: That of each label, or the table that holds them. A map of a time becomes a rate in 1/s.
    """

    concentrations: Mapping[int, float] | str | Path | None = None

    def label_concentrations(self, files: list[Path]) -> Mapping[int, float] | None:
        """The concentrations by label. A table that is read is added to `files`."""
        if not isinstance(self.concentrations, str | Path):
            return self.concentrations
        files.append(Path(self.concentrations))
        return read_concentrations(self.concentrations)


@dataclass(frozen=True)
class CompareRequest(ConcentrationOption, OutputOptions):
    """The arguments of `compare`.

    Attributes:
        maps: Maps of one quantity, as a list or by label. Each is an array, an image file, `Maps` or their folder.
        reference: The one that the others are scored against. All are put on its grid, or else on the first's.
        mask: The voxels to compare.
        name: The quantity. It picks the map of a fit, by default its first target.
        unit: Its unit, where no map states one.
        register: Align repeated scans rigidly with the reference, or else with the first.
    """

    maps: Mapping[str, MapSource] | Sequence[MapSource]
    _: KW_ONLY
    reference: MapSource | None = None
    mask: ArrayOrFile | None = None
    name: str | None = None
    unit: str | None = None
    register: bool = False


@takes_fields_of(CompareRequest)
def compare(request: CompareRequest) -> Comparison:
    """Score maps of one quantity against a reference, one another, and the concentrations of labelled regions."""
    request.check_output()
    labelled = _labelled(request.maps)
    sources = labelled if request.reference is None else {REFERENCE: request.reference, **labelled}
    name = request.name or _quantity(list(sources.values()))
    images = {label: _image(source, name) for label, source in sources.items()}
    first = next(iter(images.values()))
    grid = GridImages(first.data.shape, first.affine)
    unit = request.unit or str(first.sidecar.get("Units", ""))
    facts = {}
    if request.register:
        arrays, facts["motion"] = _registered(images, _guides(sources) or images)
        grid.files += [file for image in images.values() for file in image.files]
    else:
        arrays = {label: _placed(image, grid, label) for label, image in images.items()}
    arrays = {label: values * _scale(images[label], unit) for label, values in arrays.items()}

    comparison = compare_arrays(
        {label: arrays[label] for label in labelled},
        reference=None if request.reference is None else arrays[REFERENCE],
        mask=grid.read(request.mask, "mask", "The mask"),
        labels=grid.read(request.labels, "labels", "The label image"),
        names=request.label_names(grid.files),
        concentrations=request.label_concentrations(grid.files),
        name=name,
        unit=unit,
    )
    comparison = replace(comparison, affine=first.affine, facts=facts, files=tuple(grid.files), notes=tuple(grid.notes))
    save_comparison(comparison, request)
    return comparison


def save_comparison(comparison: Comparison, where: OutputOptions) -> None:
    """Write the summary, the error maps, the regions and the report."""

    def write(folder: Path) -> None:
        write_json(folder / "summary.json", comparison.summary())
        for number, (label, errors) in enumerate(comparison.error_maps.items(), 1):
            stem = f"error_{number}" if len(comparison.error_maps) > 1 else "error"
            sidecar = {"Description": f"({label} − reference) / |reference|", "Units": ""}
            write_image(folder / f"{stem}.nii.gz", errors.astype(np.float32), comparison.affine, sidecar)
        if comparison.regions:
            units = dict.fromkeys(comparison.regions, comparison.unit)
            write_regions(folder / "regions.csv", region_rows(comparison.regions, units))

    where.write(
        "compare", comparison.files, write, lambda report, command: report.comparison_page(comparison, command=command)
    )


def _labelled(maps: Mapping[str, MapSource] | Sequence[MapSource]) -> dict[str, MapSource]:
    """By file name, numbered where those are not all different. Folders above them may be named for patients."""
    if isinstance(maps, Mapping) and not isinstance(maps, Maps):
        sources = dict(maps)
    else:
        listed = [maps] if isinstance(maps, Maps) or is_file(maps) else list(maps)
        names = [(Path(source).name or str(source)) if is_file(source) else "maps" for source in listed]
        if REFERENCE in names or len(set(names)) < len(names):
            names = [f"{number}: {name}" for number, name in enumerate(names, 1)]
        sources = dict(zip(names, listed, strict=True))
    if not sources:
        raise InputError("Give the maps to compare.")
    return sources


def _is_folder(source: MapSource) -> bool:
    return is_file(source) and Path(source).is_dir()


def _quantity(sources: Sequence[MapSource]) -> str:
    """The first target of the first fit; else the name of the last file."""
    for source in sources:
        if isinstance(source, Maps):
            return source.targets[0]
        if is_file(source) and Path(source, "summary.json").is_file():
            return SavedFit.of(Path(source)).targets[0]
    if folders := list(filter(_is_folder, sources)):
        raise InputError(f"{folders[0]} is not a folder that spinplan fit wrote. Name a map in it, or give `name`.")
    last = sources[-1]
    return Path(last).name.split(".")[0] if is_file(last) else "value"


def _image(source: MapSource, name: str) -> Image:
    if isinstance(source, Maps):
        return Image(choose(source, name, "map"), source.affine, (), {"Units": source.unit(name)})
    if not is_file(source):
        return Image(np.asarray(source), None, (), {})
    if Path(source, "summary.json").is_file():
        return read_image(choose(SavedFit.of(Path(source)).files(Path(source)), name, "map"))
    return read_image(Path(source, f"{name}.nii.gz") if _is_folder(source) else source)


def _placed(image: Image, grid: GridImages, label: str) -> np.ndarray:
    is_bare = not image.files and image.affine is None
    return image.data if is_bare else grid.place(image, "map", f"The map {label}")


def _scale(image: Image, unit: str) -> float:
    """What turns an image into `unit`, where both state one."""
    own = image.sidecar.get("Units", unit)
    if unit and not convertible(own, unit):
        raise InputError(f"{image.name} is in {own}, which cannot be compared with a map in {unit}.")
    return factor(own, unit) if unit else 1.0


def _guides(sources: Mapping[str, MapSource]) -> dict[str, Image] | None:
    """The amplitude map that goes with each source, if each has its own."""
    places: list[MapSource] = []
    for source in sources.values():
        if is_file(source):
            folder = Path(source) if _is_folder(source) else Path(source).parent
            has_guide = (folder / f"{_GUIDE}.nii.gz").is_file() and folder not in places
            source = folder
        else:
            has_guide = isinstance(source, Maps) and _GUIDE in source
        if not has_guide:
            return None
        places.append(source)
    return {label: _image(place, _GUIDE) for label, place in zip(sources, places, strict=True)}


def _registered(
    images: Mapping[str, Image], guides: Mapping[str, Image]
) -> tuple[dict[str, np.ndarray], list[Mapping[str, object]]]:
    """Every map on the grid of the first, and the motions."""
    from spinplan.imaging.registration import register, resample  # SimpleITK is an extra.

    (label, first), *others = images.items()
    arrays, motions = {label: first.data}, []
    for other, image in others:
        motion = register(guides[other].data, guides[label].data, first.affine, guides[other].affine)
        arrays[other] = resample(image.data, motion, first.affine, image.affine, shape=first.data.shape)
        motions.append(motion.summary())
    return arrays, list(motions)
