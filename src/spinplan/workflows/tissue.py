"""The assumptions of a design, an evaluation or a simulation, from options that may name files."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from spinplan.core.priors import Distribution, Samples
from spinplan.declaration.model import INPUT, Model
from spinplan.fitting.maps import Maps
from spinplan.fitting.options import ArrayOrFile
from spinplan.io.tables.curves import is_curve_table
from spinplan.io.tables.numbers import read_numbers, source_files
from spinplan.io.tables.settings import read_input_function
from spinplan.noise import Level, filled_noise, stated_noise
from spinplan.planning.assumptions import Assumptions, assume, known_values
from spinplan.planning.options import Prior, TissueOptions
from spinplan.workflows.given_values import GivenValues, is_file
from spinplan.workflows.model_source import ModelSource

if TYPE_CHECKING:
    from spinplan.io.images import Image


@dataclass(frozen=True, kw_only=True)
class PilotOptions(TissueOptions):
    """Tissue from an earlier scan.

    Attributes:
        pilot: Fitted maps, or their folder, to take the tissue and the noise from.
        mask: The region of those maps, or of any maps in `prior`, to use.
    """

    pilot: Maps | str | Path | None = None
    mask: ArrayOrFile | None = None


def assumptions_for(model: Model, source: ModelSource, options: PilotOptions, given: GivenValues) -> Assumptions:
    """The assumptions: the options', then the plan's, then the model's."""
    known = known_values(options)
    stated = {**{name: value for name, value in known.items() if value is not None}, **(options.prior or {})}
    maps = {name: value for name, value in stated.items() if _is_map(name, value)}
    prior = {name: _prior(name, value, given) for name, value in stated.items() if name not in maps}
    noise: Level = stated_noise(options.noise, given.sigma(options.sigma), options.snr, options.coils)
    if maps or options.pilot is not None or options.mask is not None:
        # Most designs read no image, and nibabel is slow to load.
        from spinplan.workflows.pilot import read_pilot, sampled_priors

        images: dict[str, Image | str | Path] = {name: str(file) for name, file in maps.items()}
        if options.pilot is not None:
            pilot = read_pilot(model, options.pilot)
            images = {name: image for name, image in pilot.images.items() if name not in prior} | images
            noise = filled_noise(noise, pilot.noise) if pilot.noise.is_stated else noise
        prior |= sampled_priors(images, options.mask, given)
    loaded = TissueOptions(
        prior=prior,
        target=options.target,
        known={name: prior.get(name) for name in known},
        input=options.input,
        noise=noise,
    )
    planned = source.assumptions
    return planned.changed(loaded) if planned and planned.model is model else assume(model, loaded)


def _is_map(name: str, value: Prior) -> bool:
    return name != INPUT and is_file(value) and not is_curve_table(value)


def _prior(name: str, value: Prior, given: GivenValues) -> Prior:
    """A prior in its parameter's unit, with any table read."""
    if is_file(value):
        given.files += source_files(value)
        return (
            read_input_function(str(value)) if name == INPUT else Samples(read_numbers(str(value)) * given.scale(name))
        )
    if value is None or name not in given.units:
        return value
    scale = given.scale(name)
    if isinstance(value, Distribution):
        return value.scaled(scale)
    scaled = np.asarray(value, float) * scale
    return type(value)(scaled) if isinstance(value, tuple | list) else scaled
