"""`read`: from files or an array to a scan and its data."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from spinplan.base.errors import InputError
from spinplan.base.signatures import takes_fields_of
from spinplan.core.scan import Scan
from spinplan.core.settings import implied_channels, stated_count
from spinplan.declaration.model import Model
from spinplan.declaration.quantities import Values
from spinplan.io.results.records import ScanRecord, read_record
from spinplan.io.scanner.headers import Fields
from spinplan.io.scanner.series import Series
from spinplan.io.tables.curves import is_curve_table, read_curves
from spinplan.io.tables.settings import StatedValues
from spinplan.models import is_built_in
from spinplan.planning.options import ScanOptions
from spinplan.workflows.acquisition import Acquisition
from spinplan.workflows.cycled_pairs import combined_pairs
from spinplan.workflows.given_values import GivenValues, is_file, over_plan
from spinplan.workflows.header_settings import (
    check_agreement,
    missing_setting,
    stated_by_headers,
)
from spinplan.workflows.model_source import ModelOrPlan, ModelSource, UserModelOption
from spinplan.workflows.richer_settings import meant_otherwise, what_was_played
from spinplan.workflows.sequence_settings import stated_by_sequence
from spinplan.workflows.series_options import SeriesOptions
from spinplan.workflows.series_reading import read_files
from spinplan.workflows.spectra import SPECTRUM, SpectraOptions, holds_spectra, read_spectra, wanted_channels

#: The file in which `simulate` leaves the settings of its phantom.
SIMULATED_SCAN = "scan.json"

#: An array, a file or folder, or one of those for each channel or measurement.
Data = ArrayLike | Path | Sequence[str | Path]


@dataclass(frozen=True, kw_only=True)
class ReadOptions(ScanOptions, SeriesOptions, SpectraOptions, UserModelOption):
    """How to read the data, and what the scanner played.

    Attributes:
        slice_step: For a setting that differs by slice, how much it grows from each slice to the next, in the
            model's unit.
        motion: Correct rigid motion between the measurements.
        cycled: Each two images in a row are a phase-cycled pair, and are combined. Settings have one value a pair.
    """

    slice_step: Mapping[str, float] | None = None
    motion: bool = False
    cycled: bool = False

    def changes_reading(self) -> bool:
        """Whether any option is set that only `read` can follow. Units may also be those of known parameters."""
        return self.frequency is not None or any(
            getattr(self, each.name) not in (None, each.default) for each in fields(ReadOptions) if each.name != "units"
        )


@dataclass(frozen=True)
class ReadRequest(ReadOptions):
    """The arguments of `read`.

    Attributes:
        model: A built-in name, a decorated function or file.py:function; or a `Scan`, a `Plan` or a saved plan, which
            gives the settings too.
        data: A DICOM or NIfTI folder, NIfTI files, a .npy file, file.mat:variable or a table of curves; for a model
            with channels, one for each in order, or dynamic spectra. Or an array, with its measurements last.
    """

    model: ModelOrPlan
    data: Data


@takes_fields_of(ReadRequest)
def read(request: ReadRequest) -> Acquisition:
    """Read data for a model, as `fit` does, without fitting it.

    Settings come from `settings`, then from a plan, then from the files' headers. No value is ever assumed.
    """
    return acquire(ModelSource(request.model, request.user_model), request.data, request)


def acquire(
    source: ModelSource, data: Data, options: ReadOptions, sidecars: Mapping[Path, Fields] | None = None
) -> Acquisition:
    """The work of `read`. `sidecars` stand in for those beside NIfTI files."""
    paths = _paths(data)
    source = _with_simulated_scan(source, paths or ())
    model, given = source.model, GivenValues.of(source, options.units)
    for_richer = {name: x for name, x in (options.settings or {}).items() if name in model.richer_settings}
    typed = given.settings({name: x for name, x in (options.settings or {}).items() if name not in for_richer})
    settings, units = over_plan(source, typed, given.units_of(typed))
    is_spectra = holds_spectra(model, paths, options)
    implied = wanted_channels(model, settings) if is_spectra else _channels(model, settings, paths or ())
    channels = source.channels(options.channels) or implied
    count = _count(model.with_channels(channels), settings)
    if count and options.cycled:
        count *= 2

    facts: dict[str, object] = {}
    stated: dict[str, StatedValues] = {}
    sigma = None
    if is_spectra:
        spectral = read_spectra(model, paths or data, options, channels, count, options.axis)
        series, channels, sigma, stated, facts[SPECTRUM] = spectral
    elif paths is None:
        series = Series(np.asanyarray(data), None, {}, (), (), {})
    elif len(paths) == 1 and is_curve_table(paths[0]):
        series, stated, facts["curves"] = _read_table(model, paths[0], count, settings, given.units)
    else:
        series = read_files(
            model, paths, options, count=count, channels=len(channels) or None, sidecars=sidecars, paired=options.cycled
        )
        header_units = {name: unit for name, unit in given.units.items() if name not in settings}
        stated = stated_by_headers(model, series, header_units)
        stated = stated_by_sequence(model, series, typed) | stated
    if options.cycled:
        series, stated = combined_pairs(model, series, stated)
    if series.description:
        facts["data"] = series.description
    played = what_was_played(given, for_richer, series, stated)
    stated = {name: each for name, each in stated.items() if name not in meant_otherwise(model, played)}
    notes = [*series.notes, *check_agreement(model, stated, settings, units, planned=settings.keys() - typed.keys())]
    for name in stated.keys() - settings.keys():
        settings[name], unit = stated[name]
        if unit:
            units[name] = unit
    if missing := [name for name in model.required_settings if name not in settings]:
        raise missing_setting(model, missing[0], series)

    if source.scan and paths is None and not (typed or options.channels or options.cycled or is_spectra):
        scan = source.scan
    else:
        scan = _scan(model, settings, units, channels, series.data)
    scan = _stepped(scan, series.data, options.slice_step or {})
    files = (*given.files, *series.files)
    acquisition = Acquisition(
        scan, series.data, series.affine, tuple(notes), facts, files, series.saturated, played, sigma
    )
    return _without_motion(acquisition) if options.motion else acquisition


def _paths(data: Data) -> list[str] | None:
    """The files and folders that `data` names; None if it is an array."""
    if is_file(data):
        return [str(data)]
    if isinstance(data, list | tuple) and all(map(is_file, data)):
        return list(map(str, data))
    return None


def _with_simulated_scan(source: ModelSource, paths: Sequence[str]) -> ModelSource:
    """Where only a model is named: the scan that `simulate` left in the data's folder, if it is of this model."""
    if source.scan or len(paths) != 1 or not (file := Path(paths[0], SIMULATED_SCAN)).is_file():
        return source
    if read_record(file, ScanRecord, "a scan").model != source.model.name:
        return source
    user_model = source.source if isinstance(source.source, str) else source.model
    return ModelSource(file, None if is_built_in(source.model) else user_model)


def _channels(model: Model, settings: Values, paths: Sequence[str]) -> tuple[str, ...]:
    """One channel for each of several sources, else those that the settings imply."""
    if model.channels and len(paths) > len(model.channels):
        raise InputError(f"{model.name} has up to {len(model.channels)} channels, but {len(paths)} sources were given.")
    return model.channels[: len(paths)] if len(paths) > 1 else implied_channels(model, settings)


def _count(model: Model, settings: Values) -> int | None:
    """The length of the schedule that the caller gave; None if nothing that is given says."""
    required = set(model.required_settings) & set(model.listed_settings)
    is_one_measurement = bool(model.listed_settings) and required <= set(settings) and not model.channels
    return stated_count(model, settings) or (1 if is_one_measurement else None)


def _scan(model: Model, settings: Values, units: Mapping[str, str], channels: Sequence[str], data: np.ndarray) -> Scan:
    """Where every setting is constant, the data says how many measurements there are."""
    is_open = _count(model.with_channels(channels), settings) is None and data.ndim > 0
    return Scan(model, units=units, channels=channels, count=data.shape[-1] if is_open else None, **settings)


def _read_table(
    model: Model, path: str, count: int | None, settings: Values, units: Mapping[str, str]
) -> tuple[Series, dict[str, StatedValues], list[str]]:
    """The curves of a table, the settings that it states, and the names of the curves."""
    if model.channels:
        raise InputError(f"A table of curves has one channel, but {model.name} has several. Give arrays.")
    headings = {name: [name, model.settings[name].header or name] for name in model.listed_settings}
    schedule = next((settings[name] for name in headings if np.size(settings.get(name, 0)) > 1), None)
    curves = read_curves(path, headings, count, schedule)
    stated = {name: StatedValues(x, curves.units.get(name) or units.get(name)) for name, x in curves.settings.items()}
    description = {"format": "table", "shape": [len(curves.names)], "measurements": curves.data.shape[1]}
    return Series(curves.data, None, {}, (), (Path(path),), description), stated, list(curves.names)


def _stepped(scan: Scan, data: np.ndarray, steps: Mapping[str, float]) -> Scan:
    """The scan with settings that grow by a step from each slice to the next."""
    rows = {}
    for name, step in steps.items():
        if not scan.model.setting(name).by_slice or name in scan.by_slice:
            raise InputError(f"`slice_step` is for a setting that may differ by slice and has one row; {name} is not.")
        slices = scan.slice_count(data.shape[: -len(scan.shape)])
        rows[name] = np.atleast_1d(scan.with_defaults[name]) + step * np.arange(slices)[:, None]
    return scan.replace(**rows) if rows else scan


def _without_motion(acquisition: Acquisition) -> Acquisition:
    from spinplan.imaging.registration import correct_motion, motion_notes  # SimpleITK is an extra.

    scan = acquisition.scan
    if scan.model.channels:
        raise InputError(f"Motion correction needs one channel, but {scan.model.name} has {scan.channels}.")
    data, motions = correct_motion(acquisition.data, acquisition.affine)
    facts = {**acquisition.facts, "motion": [motion.summary() for motion in motions]}
    return replace(acquisition, data=data, facts=facts, notes=(*acquisition.notes, *motion_notes(motions)))
