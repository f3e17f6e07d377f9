"""`fit`: from files or an array to maps."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from spinplan.base.errors import InputError
from spinplan.base.signatures import takes_fields_of
from spinplan.fitting.maps import Maps
from spinplan.fitting.options import ArrayOrFile, FitOptions
from spinplan.fitting.refining import Decision, fit_refined
from spinplan.io.results.maps import write_maps
from spinplan.io.tables.labels import read_labels
from spinplan.workflows.acquisition import Acquisition, GridImages
from spinplan.workflows.anatomy import read_anatomy
from spinplan.workflows.fit_inputs import loaded_options
from spinplan.workflows.given_values import GivenValues
from spinplan.workflows.model_source import ModelOrPlan, ModelSource
from spinplan.workflows.output import OutputOptions
from spinplan.workflows.pilot_input import first_channel
from spinplan.workflows.reading import Data, ReadOptions, acquire


@dataclass(frozen=True, kw_only=True)
class RegionOptions:
    """The regions of a table.

    Attributes:
        labels: Numbered regions, as an array or an image file.
        names: The name of each label, or the table that holds them.
    """

    labels: ArrayOrFile | None = None
    names: Mapping[int, str] | str | Path | None = None

    def label_names(self, files: list[Path]) -> Mapping[int, str] | None:
        """The names by label. A table that is read is added to `files`."""
        if self.names and self.labels is None:
            raise InputError("`names` names the regions of `labels`. Give both.")
        if not isinstance(self.names, str | Path):
            return self.names
        files.append(Path(self.names))
        return read_labels(self.names)


@dataclass(frozen=True, kw_only=True)
class MappingOptions(FitOptions, ReadOptions, RegionOptions):
    """All that decides the maps of some data. `fit`, `compare_subsets` and `batch` share these.

    Attributes:
        as_named: Use exactly the model that is named. Otherwise one of its refinements takes its place where the
            headers or a sample of voxels call for that.
    """

    as_named: bool = False


@dataclass(frozen=True)
class FitRequest(MappingOptions, OutputOptions):
    """The arguments of `fit`.

    Attributes:
        scan: A `Scan`, a `Plan` or a saved plan, which gives the settings and nothing else. Or a model, by its name,
            its function or as file.py:function, whose settings the files or `settings` give. Or what `read` gave.
        data: An array (..., measurements) or (..., channels, frames), real or complex. Or files, as for `read`.
        anatomy: An image to lay the maps over in figures: an array, an image file or a DICOM folder.
        anatomy_slices: Its slices, counted from 0, that lie under those of the maps, where it has no geometry.
    """

    scan: ModelOrPlan | Acquisition
    data: Data | None = None
    anatomy: ArrayOrFile | None = field(default=None, kw_only=True)
    anatomy_slices: Sequence[int] | None = field(default=None, kw_only=True)


@takes_fields_of(FitRequest)
def fit(request: FitRequest) -> Maps:
    """Estimate a model's parameters in every voxel, with standard errors and a status."""
    request.check_output()
    source, acquisition = acquired(request.scan, request.data, request)
    anatomy, anatomy_files = read_anatomy(request.anatomy, request.anatomy_slices)
    maps = fit_acquisition(source, acquisition, request)
    maps = replace(maps, anatomy=anatomy, files=(*maps.files, *anatomy_files))
    save_maps(maps, request)
    return maps


def acquired(
    scan: ModelOrPlan | Acquisition, data: Data | None, options: ReadOptions
) -> tuple[ModelSource, Acquisition]:
    """The model and the data that a verb's first two arguments name."""
    if isinstance(scan, Acquisition):
        if data is not None:
            raise InputError("What sp.read gave holds its data, so leave out the second argument.")
        if not options.changes_reading():
            return ModelSource(scan.scan), scan
        raise InputError("The options for reading go to sp.read, since the data has been read.")
    source = ModelSource(scan, options.user_model)
    return source, acquire(source, [] if data is None else data, options)


def fit_acquisition(
    source: ModelSource, acquisition: Acquisition, options: MappingOptions, decision: Decision | None = None
) -> Maps:
    """Read the images that the options name, fit, and tabulate any regions. A `decision` settles the model."""
    images = GridImages(acquisition.grid, acquisition.affine)
    given = replace(GivenValues.of(source, options.units), model=acquisition.scan.model)
    loaded = loaded_options(options, source, acquisition, given, images)
    labels, names = images.read(options.labels, "labels", "The label image"), options.label_names(images.files)
    if labels is not None and np.squeeze(labels).shape != np.squeeze(np.empty(acquisition.grid, bool)).shape:
        raise InputError(f"The labels have shape {labels.shape}, but the data's grid is {acquisition.grid}.")

    maps = fit_refined(
        acquisition.scan, acquisition.measured, loaded, acquisition.played, as_named=options.as_named, decision=decision
    )
    if acquisition.sigma and maps.noise.sigma == acquisition.sigma:
        maps = replace(maps, noise_source="spectra")
    if labels is not None:
        maps = maps.with_regions(labels.reshape(acquisition.grid), names)
    return replace(
        maps,
        affine=acquisition.affine,
        facts={**acquisition.facts, **maps.facts, **first_channel(maps)},
        files=(*acquisition.files, *given.files, *images.files),
        notes=(*acquisition.notes, *images.notes, *maps.notes),
    )


def save_maps(maps: Maps, where: OutputOptions) -> None:
    """Write the maps, their summary and their report."""
    where.write(
        "fit",
        maps.files,
        lambda folder: write_maps(folder, maps),
        lambda report, command: report.fit_page(maps, command=command),
        overlap=True,
    )
