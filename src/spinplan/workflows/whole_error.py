"""The options that `design` and `evaluate` share beyond the tissue: a protocol to match, and a pilot's images."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from spinplan.base.errors import InputError
from spinplan.base.signatures import options_of
from spinplan.core.priors import Distribution
from spinplan.core.scan import Scan
from spinplan.declaration.model import Model
from spinplan.declaration.quantities import Values
from spinplan.fitting.options import ArrayOrFile
from spinplan.planning.assumptions import Assumptions, known_values
from spinplan.planning.options import ScanOptions
from spinplan.planning.plan import Plan
from spinplan.workflows.given_values import GivenValues, planned_scan
from spinplan.workflows.model_source import ModelSource, UserModelOption
from spinplan.workflows.series_options import SeriesOptions
from spinplan.workflows.tissue import PilotOptions, TruthValues, assumptions_for, is_maps


@dataclass(frozen=True, kw_only=True)
class WholeErrorOptions(PilotOptions, ScanOptions, SeriesOptions, UserModelOption):
    """What the fit's result is held to, and how to read a `pilot` that is images. Their real curves are the tissue.

    Attributes:
        match: A protocol, as its values by setting or as a plan. The right answer is what it gives without noise.
            Without it, that is the truth's parameter of the same name, or else what a dense schedule gives.
        pilot_settings: What the pilot played, where its files do not say.
        as_named: Fit the pilot with exactly the model that is named, and none of its refinements.
        motion: Correct rigid motion between the pilot's measurements.
    """

    match: Mapping[str, ArrayOrFile] | Plan | Scan | str | Path | None = None
    pilot_settings: Mapping[str, ArrayOrFile] | None = None
    as_named: bool = False
    motion: bool = False

    @property
    def has_pilot_images(self) -> bool:
        """Whether the pilot is data to fit, and not maps."""
        return self.pilot is not None and not is_maps(self.pilot)


def whole_assumptions(
    model: Model,
    source: ModelSource,
    options: WholeErrorOptions,
    given: GivenValues,
    of_truth: TruthValues,
    bounds: Mapping[str, tuple[float, float]] | None,
    count: int | None,
) -> Assumptions:
    """The assumptions of `assumptions_for`, with any pilot's curves and any protocol to match.

    `bounds` are those of the pilot's fit. A protocol whose settings are constant has `count` measurements.
    """
    reading = options_of(options, SeriesOptions) | {"motion": options.motion}
    if options.has_pilot_images:
        assumed = _with_pilot(model, source, options, given, reading | {"bounds": bounds})
    elif options.pilot_settings or any(each not in (None, (), {}, False) for each in reading.values()):
        raise InputError("The options for reading images need a `pilot` that is images.")
    else:
        assumed = assumptions_for(model, source, options, given, of_truth)
    if options.match is None:
        return assumed
    return replace(assumed, match=_protocol(source, options, given, assumed, count), dense=None)


def _with_pilot(
    model: Model, source: ModelSource, options: WholeErrorOptions, given: GivenValues, reading: Values
) -> Assumptions:
    from spinplan.workflows.pilot_images import fit_pilot  # The readers are slow to load.

    known = {
        name: each for name, each in known_values(options).items() if not isinstance(each, Distribution | tuple | None)
    }
    shared = {name: getattr(options, name) for name in ("mask", "target", "units", "as_named", "coils")}
    noise = options.noise if isinstance(options.noise, str) else None
    arguments = {**reading, **shared, "settings": options.pilot_settings, "known": known, "noise": noise}
    pilot = fit_pilot(model, options.pilot, arguments)  # type: ignore[arg-type]
    given.files += pilot.files
    if pilot.curves is not None and (options.prior or options.truth):
        raise InputError("The pilot's curves are the tissue, so leave out `prior` and `truth`, or give `pilot` maps.")
    truth = options.truth if pilot.curves is None else model
    assumed = assumptions_for(model, source, replace(options, pilot=pilot.maps, truth=truth), given)
    assumed = replace(assumed, reading_notes=(*pilot.reading_notes, *assumed.reading_notes))
    if pilot.curves is None:
        return assumed
    has_other_noise = options.sigma is not None or options.snr is not None or getattr(options.noise, "is_stated", False)
    return replace(assumed, pilot=pilot.curves.bridging(has_other_noise), saw_misfit=False)


def _protocol(
    source: ModelSource, options: WholeErrorOptions, given: GivenValues, assumed: Assumptions, frames: int | None
) -> Scan:
    """The scan to match. Whatever is constant in the call, the plan or the pilot is the same there."""
    model = assumed.model
    if not isinstance(options.match, Mapping):
        assert options.match is not None
        other = ModelSource(options.match, options.user_model if isinstance(options.match, str | Path) else None)
        if other.scan is None or other.scan.model is not model:
            raise InputError(f'`match` takes a plan for {model.name}, or its values, as in `match={{"NAME": VALUES}}`.')
        given.files += other.files
        return other.scan
    inherited = {
        **(assumed.pilot.scan.settings if assumed.pilot else {}),
        **(source.scan.settings if source.scan else {}),
    }
    stated = given.settings(options.settings)
    settings = {**_constant(model, {**inherited, **stated}), **given.settings(options.match)}
    units = {name: model.settings[name].unit for name in inherited if name not in {*stated, *options.match}}
    own = replace(given, units={**given.units, **units})
    protocol = planned_scan(ModelSource(model), own, settings, model.channels, None)
    return protocol.in_frames(frames) if frames and not protocol.sized else protocol


def _constant(model: Model, settings: Values) -> dict[str, object]:
    """The settings that do not change from one measurement to the next."""
    constant = {name: values for name, values in settings.items() if name not in model.scheduled_settings}
    for name in set(settings) & set(model.listed_settings):
        if len(values := np.unique(settings[name])) == 1:
            constant[name] = values[0]
    return constant
