"""The assumptions of a design, an evaluation or a simulation, from options that may name files."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from spinplan.base.errors import InputError
from spinplan.core.priors import Distribution, Samples
from spinplan.core.roles import target_names
from spinplan.core.settings import in_model_unit
from spinplan.declaration.model import INPUT, Model
from spinplan.declaration.quantities import Values
from spinplan.fitting.maps import Maps
from spinplan.fitting.options import ArrayOrFile
from spinplan.io.tables.curves import is_curve_table
from spinplan.io.tables.numbers import read_numbers, source_files
from spinplan.io.tables.settings import read_input_function
from spinplan.io.text import read_json
from spinplan.io.user_models import load_model, model_file
from spinplan.noise import Level, filled_noise, stated_noise
from spinplan.planning.assumptions import Assumptions, assume, known_values
from spinplan.planning.bias.truth import Truth
from spinplan.planning.options import Prior, ScanOptions, TissueOptions
from spinplan.workflows.given_values import GivenValues, is_file
from spinplan.workflows.model_source import ModelSource

if TYPE_CHECKING:
    from spinplan.io.images import Image
    from spinplan.workflows.acquisition import Acquisition
    from spinplan.workflows.reading import Data


@dataclass(frozen=True, kw_only=True)
class PilotOptions(TissueOptions):
    """Tissue from an earlier scan.

    Attributes:
        pilot: Fitted maps, or their folder, to take the tissue and the noise from. `design` and `evaluate` also take
            images, as `fit` does, and then use their real curves.
        mask: The region of the pilot, or of any maps in `prior`, to use.
    """

    pilot: "Maps | Data | Acquisition | None" = None  # noqa: UP037 (a signature would look the name up)
    mask: ArrayOrFile | None = None


class TruthValues(NamedTuple):
    """The settings and units of a call that only its truth has."""

    settings: Values
    units: dict[str, str]


def is_maps(pilot: object) -> bool:
    """Whether a pilot is what `fit` gave or wrote."""
    if not is_file(pilot) or not (summary := Path(pilot, "summary.json")).is_file():
        return isinstance(pilot, Maps)
    content = read_json(summary)
    return isinstance(content, dict) and "maps" in content


def split_off_truth[Request: ScanOptions](
    request: Request, truth: str | Model | Path | None, source: ModelSource
) -> tuple[Request, TruthValues]:
    """The request without the settings and units that only the truth has, and those."""
    tissue = _truth_model(truth, source)
    own = {*tissue.settings, *tissue.parameters} - {*source.model.settings, *source.model.parameters}

    def part(values: Values | None, of_truth: bool) -> dict:
        return {name: each for name, each in (values or {}).items() if (name in own) == of_truth}

    rest = replace(request, settings=part(request.settings, False), units=part(request.units, False))
    return rest, TruthValues(part(request.settings, True), part(request.units, True))


def assumptions_for(
    model: Model, source: ModelSource, options: PilotOptions, given: GivenValues, of_truth: TruthValues | None = None
) -> Assumptions:
    """The assumptions: the options', then the plan's, then the model's."""
    of_truth = of_truth or TruthValues({}, {})
    truth = _truth_model(options.truth, source)
    given.files += [file] if (file := model_file(options.truth)) else []
    of_tissue = GivenValues(truth, {**given.units, **of_truth.units}, given.files)
    known = {name: _prior(name, value, given) for name, value in known_values(options).items()}
    stated = {**{name: value for name, value in known.items() if _is_map(name, value)}, **(options.prior or {})}
    maps = {name: value for name, value in stated.items() if _is_map(name, value)}
    prior = {name: _prior(name, value, of_tissue) for name, value in stated.items() if name not in maps}
    known |= dict.fromkeys(name for name, value in known.items() if _is_map(name, value))
    noise: Level = stated_noise(options.noise, given.sigma(options.sigma), options.snr, options.coils)
    saw_misfit = False
    notes: list[str] = []
    if maps or options.pilot is not None or options.mask is not None:
        # Most designs read no image, and nibabel is slow to load.
        from spinplan.workflows.pilot import read_pilot, sampled_priors

        images: dict[str, Image | str | Path] = {name: str(file) for name, file in maps.items()}
        if options.pilot is not None:
            if not is_maps(options.pilot):
                raise InputError(f"{options.pilot} is not a folder that spinplan fit wrote.")
            pilot = read_pilot(truth, options.pilot)  # type: ignore[arg-type]
            is_stated = {*prior, *(name for name, value in known.items() if value is not None)}
            images = {name: image for name, image in pilot.images.items() if name not in is_stated} | images
            noise = filled_noise(noise, pilot.noise) if pilot.noise.is_stated else noise
            prior |= {name: value for name, value in pilot.values.items() if name not in {*is_stated, *maps}}
            saw_misfit = pilot.misfits
            known = dict.fromkeys(_estimated_in_pilot(model, pilot.images, options)) | known
        sampled, notes = sampled_priors(images, options.mask, of_tissue)
        prior |= sampled
    loaded = TissueOptions(
        prior=prior, truth=options.truth and truth, target=options.target, known=known, input=options.input, noise=noise
    )
    planned = source.assumptions
    assumed = planned.changed(loaded) if planned and planned.model is model else assume(model, loaded)
    if assumed.noise.snr and assumed.input_function is not None:
        raise InputError("A measured input function has its own scale, so give the noise as `sigma`, not `snr`.")
    assumed = replace(
        assumed, truth=_with_settings(assumed.truth, of_truth.settings, of_tissue), reading_notes=tuple(notes)
    )
    return replace(assumed, saw_misfit=not assumed.has_other_truth) if saw_misfit else assumed


def _with_settings(truth: Truth, stated: Values, given: GivenValues) -> Truth:
    """The truth with the caller's values of the settings that only it has."""
    read: Values = given.settings(stated)
    declared = given.model.settings
    settings = {name: in_model_unit(name, declared[name], x, given.units.get(name)) for name, x in read.items()}
    return replace(truth, settings={**truth.settings, **settings})


def _truth_model(given: str | Model | Path | None, source: ModelSource) -> Model:
    """The model of the tissue: the call's, the plan's, or the one that is fitted."""
    if given is not None:
        return load_model(given)
    planned = source.assumptions
    return planned.truth.model if planned and planned.has_other_truth else source.model


def _estimated_in_pilot(model: Model, maps: Values, options: PilotOptions) -> list[str]:
    """The parameters that a fit holds by default, but that the pilot's did not. Nor will the next one."""
    held = [name for name, each in model.parameters.items() if each.default is not None]
    freed = {*target_names(options.target), *(model.input.initial if model.input else ())}
    return [name for name in held if name in maps and name not in freed]


def _is_map(name: str, value: Prior) -> bool:
    return name != INPUT and is_file(value) and not is_curve_table(value)


def _prior(name: str, value: Prior, given: GivenValues) -> Prior:
    """A prior in its parameter's unit, with any table read. A map is left as it is."""
    if _is_map(name, value):
        return value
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
