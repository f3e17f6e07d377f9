"""Priors from maps of real tissue."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from spinplan.base.errors import InputError
from spinplan.base.notes import MISFIT
from spinplan.core.priors import Samples
from spinplan.declaration.model import Model
from spinplan.fitting.maps import Maps
from spinplan.io.images import Image, read_image
from spinplan.io.results.maps import SavedFit, load_maps
from spinplan.noise import Noise
from spinplan.workflows.acquisition import GridImages
from spinplan.workflows.given_values import GivenValues
from spinplan.workflows.pilot_input import pilot_tissue

Images = Mapping[str, Image | str | Path]


class Pilot(NamedTuple):
    """The maps of an earlier scan that are parameters of the model, and the noise of its fit.

    It `misfits` if that fit said so, or if it had to be made with one of the model's refinements. `values`
    are those that all its voxels share, such as the form of an input function.
    """

    images: Images
    noise: Noise
    misfits: bool
    values: Mapping[str, float]


def read_pilot(model: Model, pilot: Maps | str | Path) -> Pilot:
    """A pilot from maps or their folder."""
    images: Images
    if isinstance(pilot, Maps):
        images = {name: Image(pilot[name], pilot.affine, (), {"Units": pilot.unit(name)}) for name in pilot}
        targets, noise, notes, fitted = pilot.targets, pilot.noise, pilot.notes, pilot.scan.model.name
    else:
        saved = SavedFit.of(Path(pilot))
        images, targets, noise = saved.files(Path(pilot)), saved.targets, saved.noise_model()
        notes, fitted = saved.notes, saved.model
    if not set(targets) & {*model.parameters, *model.derived}:
        raise InputError(f"The pilot holds maps of {', '.join(targets)}, which {model.name} does not have.")
    was_refined = fitted in [richer.name for richer in model.richer_models]
    misfits = was_refined or any(note.startswith(MISFIT) for note in notes)
    if model.input is not None and model.input.strength:
        maps = pilot if isinstance(pilot, Maps) else load_maps(pilot)
        tissue = pilot_tissue(model, maps)
        images = {name: Image(values, maps.affine, (), {}) for name, values in tissue.maps.items()}
        return Pilot(images, noise, misfits, tissue.values)
    return Pilot({name: image for name, image in images.items() if name in model.parameters}, noise, misfits, {})


def sampled_priors(maps: Images, mask: object, given: GivenValues) -> tuple[dict[str, Samples], list[str]]:
    """The voxels of each map within the mask, paired on the grid of the first; and notes on any resampling."""
    if not maps:
        raise InputError("`mask` picks a region of the maps in `prior` or `pilot`, but there are none.")
    images = {name: each if isinstance(each, Image) else read_image(each) for name, each in maps.items()}
    first = next(iter(images.values()))
    grid = GridImages(first.data.shape, first.affine, given.files)
    inside = grid.read(mask, "mask", "The mask")
    if inside is not None and inside.size != first.data.size:
        raise InputError(f"The mask has shape {inside.shape}, but the maps have {first.data.shape}.")
    priors = {}
    for name, image in images.items():
        values = grid.place(image, "map", f"The map of {name}")
        values = np.abs(values) if np.iscomplexobj(values) else values
        is_used = values != 0  # Other programs mark failures with 0.
        if inside is not None:
            is_used &= inside.reshape(values.shape)
        priors[name] = Samples(np.where(is_used, values * given.scale(name, image.sidecar.get("Units")), np.nan))
    return priors, grid.notes
