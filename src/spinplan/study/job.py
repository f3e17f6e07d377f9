"""The fit that `batch` gives each series: that of `fit`, with the series' own files filled in."""

import hashlib
import inspect
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, fields, is_dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from spinplan.analysis.scores import region_table
from spinplan.base.errors import InputError
from spinplan.base.signatures import options_of
from spinplan.core.roles import assign_roles
from spinplan.core.status import Status
from spinplan.declaration.model import Model
from spinplan.fitting.maps import Maps
from spinplan.fitting.problem import checked_bounds
from spinplan.fitting.refining import Decision
from spinplan.io.arrays import split_source
from spinplan.io.nifti import beside, is_nifti
from spinplan.io.results.input_regions import REGION_FILE
from spinplan.io.tables.numbers import source_files
from spinplan.noise import stated_noise
from spinplan.planning.evaluation import Evaluation
from spinplan.planning.plan import Plan
from spinplan.study.companions import field_map_unit
from spinplan.study.dataset import BidsSeries
from spinplan.workflows.fit_inputs import own_noise_map
from spinplan.workflows.fitting import MappingOptions, fit_acquisition
from spinplan.workflows.given_values import GivenValues, is_file
from spinplan.workflows.header_settings import header_keys, header_tags
from spinplan.workflows.model_source import ModelOrPlan, ModelSource, is_network_file
from spinplan.workflows.reading import acquire
from spinplan.workflows.series_reading import several

_PLACEHOLDER = re.compile(r"\{(subject|visit|series)\}")


@dataclass(frozen=True)
class SeriesJob:
    """A model and the options of its fit. Any path in them may hold {subject}, {visit} or {series}."""

    model: ModelOrPlan
    options: MappingOptions

    def __call__(self, series: BidsSeries, decision: Decision | None = None) -> Maps:
        """Fit one series. Without labels, the mask or the whole image is its one region."""
        job = self._filled(series)
        source = ModelSource(job.model, job.options.user_model)
        options, notes = _with_companions(job.options, series)
        acquisition = acquire(source, list(series.images), options, series.sidecars())
        maps = fit_acquisition(source, acquisition, options, decision)
        regions = {name: rows for name, rows in maps.region_statistics.items() if name in maps.targets}
        if options.labels is None:
            fitted, names = maps.status != Status.OUTSIDE_MASK, {1: "image" if options.mask is None else "mask"}
            regions = {name: region_table(maps[name], fitted, names) for name in maps.targets}
        facts = {"mask": Path(options.mask).name if is_file(options.mask) else None, "seed": options.seed}
        return replace(maps, region_statistics=regions, facts={**maps.facts, **facts}, notes=(*notes, *maps.notes))

    def named_model(self) -> Model:
        """The model, before any refinement."""
        return ModelSource(self.model, self.options.user_model).model

    def has_labels(self, series: BidsSeries) -> bool:
        """Whether the regions of this series are numbered ones."""
        return self.options.labels is not None or "labels" in series.companions

    def files(self, series: BidsSeries) -> list[Path]:
        """The files that the fit of this series reads besides the dataset's own."""
        files = list(self._filled(series)._named_files())
        with suppress(InputError):  # The fit reports a damaged sidecar.
            files += filter(None, [own_noise_map(tuple(series.images))])
        return files + [sidecar for file in filter(is_nifti, files) if (sidecar := beside(file, ".json")).is_file()]

    def choices(self, series: BidsSeries) -> dict[str, object]:
        """The options that are not at their default, ready for JSON. A file stands in them by its name alone."""
        job = self._filled(series)
        files = sorted(job._named_files(), key=lambda path: -len(str(path)))
        plain = {name: _plain(value, files) for name, value in options_of(job.options, MappingOptions).items()}
        defaults = {each.name: each.default for each in fields(MappingOptions)}
        chosen = {name: value for name, value in plain.items() if value not in (None, [], {}, defaults[name])}
        return {"model": _plain(job.model, files), **chosen}

    def check(self) -> None:
        """Refuse options that no series could be fitted with."""
        options, source = self.options, ModelSource(self.model, self.options.user_model)
        model, given = source.model, GivenValues.of(source, options.units)
        own = {name: value for name, value in (options.settings or {}).items() if name not in model.richer_settings}
        given.settings({name: value for name, value in own.items() if not _varies(value)})
        header_tags(model, options.tag)
        header_keys(model, several(options.ignore), "`ignore`")
        checked_bounds(model, options.bounds)
        assign_roles(model, options.target, options.known or (), options.input)
        stated_noise(options.noise, None if _varies(options.sigma) else given.sigma(options.sigma), options.snr)
        if not _varies(options.estimator):
            source.estimator(options.estimator)
        for path in self._named_files():
            if not _varies(path) and not path.is_file():
                hint = " For a folder of masks, use `masks`." if path.is_dir() else ""
                raise InputError(f"{path} is not a file.{hint} A path may hold {{subject}}, {{visit}} or {{series}}.")

    def _filled(self, series: BidsSeries) -> SeriesJob:
        words = {"subject": series.subject, "visit": series.visit, "series": series.name.rpartition("_")[0]}
        options = _filled(options_of(self.options, MappingOptions), words)
        return SeriesJob(_filled(self.model, words), MappingOptions(**options))

    def _named_files(self) -> Iterator[Path]:
        options = self.options
        yield from ModelSource(self.model, options.user_model).files
        images = (options.mask, options.noise_roi, options.noise_map, options.input_roi, options.labels, options.names)
        yield from (split_source(image)[0] for image in images if is_file(image))
        values = (*(options.settings or {}).values(), *(options.known or {}).values(), options.sigma)
        yield from (file for value in values if is_file(value) for file in source_files(value))
        if is_network_file(options.estimator):
            yield Path(str(options.estimator))
        yield from (Path(folder, REGION_FILE) for folder in options.joint if is_file(folder))


def _with_companions(options: MappingOptions, series: BidsSeries) -> tuple[MappingOptions, list[str]]:
    """The options with the dataset's own mask, labels and field maps where they name none, and notes on their units."""
    found, stated = series.companions, options.units or {}
    units = {name: field_map_unit(series, name) for name in series.companion_sidecars if name not in stated}
    labels = found.get("labels") if options.labels is None else options.labels
    options = replace(
        options,
        mask=found.get("mask") if options.mask is None else options.mask,
        labels=labels,
        names=None if labels is None else options.names or found.get("names"),
        known={**(options.known or {}), **{name: found[name] for name in series.companion_sidecars}},
        units={**stated, **units},
    )
    return options, [f"{name} was read from {found[name].name} as a {unit}." for name, unit in units.items()]


def _varies(value: object) -> bool:
    return is_file(value) and bool(_PLACEHOLDER.search(str(value)))


def _filled(value: Any, words: Mapping[str, str]) -> Any:
    """`value` with the placeholders in all of its text replaced."""
    if isinstance(value, dict):
        return {key: _filled(item, words) for key, item in value.items()}
    if isinstance(value, tuple | list):
        return [_filled(item, words) for item in value]
    return _PLACEHOLDER.sub(lambda match: words[match[1]], str(value)) if _varies(value) else value


def _plain(value: object, files: list[Path]) -> object:
    """Any option as JSON that changes whenever the option does, and not when a study is moved."""
    if is_file(value):
        text = str(value)
        for path in files:
            text = text.replace(str(path), path.name)
        return Path(text).name if Path(text).is_dir() else text
    if isinstance(value, Plan | Evaluation):
        return _plain(value.scan, files)
    if isinstance(value, Model):
        return [value.name, _source_text(value), repr(value.parameters), list(value.channels)]
    if isinstance(value, Mapping):
        return {str(key): _plain(item, files) for key, item in value.items()}
    if isinstance(value, tuple | list):
        return [_plain(item, files) for item in value]
    if isinstance(value, np.ndarray):
        return [list(value.shape), hashlib.sha256(value.tobytes()).hexdigest()]
    if is_dataclass(value):
        return [type(value).__name__, *(_plain(getattr(value, each.name), files) for each in fields(value))]
    return value.item() if isinstance(value, np.generic) else value


def _source_text(model: Model) -> str:
    try:
        return inspect.getsource(model.function)
    except OSError:  # It was typed at a prompt.
        return model.function.__code__.co_code.hex()
