"""The files that the options of a fit name."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from spinplan.base.signatures import options_of
from spinplan.declaration.model import INPUT
from spinplan.fitting.input_function.first_step import InputRegion
from spinplan.fitting.options import FitOptions
from spinplan.io.images import read_image
from spinplan.io.nifti import is_nifti, read_sidecar
from spinplan.io.results.input_regions import REGION_FILE, load_region
from spinplan.io.tables.numbers import source_files
from spinplan.io.tables.settings import read_input_function
from spinplan.noise import Level, stated_noise
from spinplan.workflows.acquisition import Acquisition, GridImages
from spinplan.workflows.given_values import GivenValues, is_file
from spinplan.workflows.model_source import ModelSource, is_network_file


def loaded_options(
    options: FitOptions, source: ModelSource, acquisition: Acquisition, given: GivenValues, images: GridImages
) -> FitOptions:
    """The options with every file read, every image on the data's grid, and every value in its model's unit."""
    noise = stated_noise(options.noise, given.sigma(options.sigma), options.snr, options.coils)
    noise_map = options.noise_map
    if noise_map is None and not noise.is_stated and options.noise_roi is None and options.noise_from is None:
        noise_map = own_noise_map(acquisition.files)
        noise = noise.at(Level(sigma=acquisition.sigma))
    if is_network_file(options.estimator):
        given.files.append(Path(str(options.estimator)))
    loaded: dict[str, Any] = {
        "mask": images.read(options.mask, "mask", "The mask"),
        "known": {name: _known(name, value, given, images) for name, value in (options.known or {}).items()},
        "estimator": source.estimator(options.estimator),
        "noise": noise,
        "sigma": None,
        "snr": None,
        "coils": None,
        "noise_roi": images.read(options.noise_roi, "mask", "The noise region"),
        "noise_map": images.read(noise_map, "map", "The noise map"),
        "input_roi": images.read(options.input_roi, "mask", "The input region"),
        "joint": [_region(other, given) for other in options.joint],
    }
    return FitOptions(**(options_of(options, FitOptions) | loaded))


def own_noise_map(files: tuple[Path, ...]) -> Path | None:
    """The noise map that the data's sidecars name. Measurements that were reconstructed apart have no common one."""
    named = set(_named_noise_maps(files))
    return next((path for path in named if path.is_file()), None) if len(named) == 1 else None


def _named_noise_maps(files: tuple[Path, ...]) -> Iterator[Path]:
    for file in filter(is_nifti, files):
        if isinstance(name := read_sidecar(file).get("NoiseMap"), str):
            yield file.with_name(Path(name).name)


def _known(name: str, value: object, given: GivenValues, images: GridImages) -> object:
    if name == INPUT:
        if not is_file(value):
            return value
        given.files += source_files(value)
        return read_input_function(str(value))
    if not is_file(value):
        return np.asarray(value) * given.scale(name)
    given.model.parameter(name)
    image = read_image(value)
    return images.place(image, "map", f"The map of {name}") * given.scale(name, image.sidecar.get("Units"))


def _region(other: InputRegion | str | Path, given: GivenValues) -> InputRegion:
    if isinstance(other, InputRegion):
        return other
    given.files.append(Path(other, REGION_FILE))
    return load_region(other, given.model)
