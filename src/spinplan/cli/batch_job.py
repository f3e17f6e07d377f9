"""The fit that `spinplan batch` gives each series: that of `spinplan fit`, with the series' own files filled in."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, fields, is_dataclass, replace
from pathlib import Path
from typing import Any

from spinplan.base.errors import InputError
from spinplan.cli import parsing
from spinplan.cli.acquisition import Reading
from spinplan.cli.fitted import Fitting
from spinplan.cli.header_settings import header_keys, header_tags
from spinplan.cli.regions import label_names, region_tables
from spinplan.cli.subject import Subject
from spinplan.core.roles import assign_roles
from spinplan.core.status import Status
from spinplan.fitting import fit as fitting_module
from spinplan.fitting.problem import checked_bounds
from spinplan.io.arrays import split_source
from spinplan.io.nifti import beside, is_nifti, read_sidecar
from spinplan.io.tables.numbers import source_files
from spinplan.noise import Level
from spinplan.study.companions import field_map_unit
from spinplan.study.dataset import BidsSeries
from spinplan.study.job import Fitted

_PLACEHOLDER = re.compile(r"\{(subject|visit|series)\}")


@dataclass(frozen=True)
class FitJob:
    """The options of a command. Any path in them may hold {subject}, {visit} or {series}."""

    model: str
    user_model: str | None
    reading: Reading
    fitting: Fitting
    labels: str | None
    names: str | None

    def __call__(self, series: BidsSeries) -> Fitted:
        """Fit one series."""
        job, found = _filled(self, series), {role: str(path) for role, path in series.companions.items()}
        subject, stated = Subject(job.model, job.user_model), parsing.pairs(job.reading.unit, "--unit")
        units = {name: field_map_unit(series, name) for name in series.companion_sidecars if name not in stated}
        reading = replace(job.reading, unit=(*job.reading.unit, *(f"{name}={unit}" for name, unit in units.items())))
        known = (*job.fitting.known, *(f"{name}={found[name]}" for name in series.companion_sidecars))
        fitting = replace(job.fitting, mask=job.fitting.mask or found.get("mask"), known=known)

        acquisition = reading.read(subject, [str(path) for path in series.images], series.sidecars())
        arguments = fitting.arguments(subject, acquisition)
        labels, names = acquisition.image(job.labels or found.get("labels")), job.names or found.get("names")
        region_names = label_names(Path(names), labels) if names and labels is not None else None
        maps = fitting_module.fit(acquisition.scan, acquisition.data, **arguments)

        if labels is not None:
            regions = region_tables(maps, labels, region_names)
        else:
            whole = region_tables(maps, maps.status != Status.OUTSIDE_MASK, {1: "mask" if fitting.mask else "image"})
            regions = {name: [row | {"label": None} for row in rows] for name, rows in whole.items()}
        read = [f"{name} was read from {series.companions[name].name} as a {unit}." for name, unit in units.items()]
        facts = {**acquisition.facts, "mask": fitting.mask and Path(fitting.mask).name, "seed": fitting.seed}
        return Fitted(maps, acquisition.affine, regions, facts, [*acquisition.notes, *read, *maps.notes])

    def choices(self, series: BidsSeries) -> tuple[str, list[Path]]:
        """The options for this series as text, and the files that they name."""
        job = _filled(self, series)
        files, text = [*job._files(), *_noise_maps(series)], repr(job)
        for path in sorted(files, key=lambda path: -len(str(path))):  # The same file may be reached by another path.
            text = text.replace(str(path), path.name)
        return text, files + [sidecar for f in files if is_nifti(f) and (sidecar := beside(f, ".json")).is_file()]

    def check(self) -> None:
        """Refuse options that no series could be fitted with."""
        subject, fitting = Subject(self.model, self.user_model), self.fitting
        reader = parsing.SettingReader(subject.model, self.reading.unit)
        reader.values([text for text in self.reading.set if not _PLACEHOLDER.search(text)], "--set")
        header_tags(subject.model, self.reading.tag)
        header_keys(subject.model, self.reading.ignore, "--ignore")
        checked_bounds(subject.model, parsing.bounds(fitting.bounds))
        known = parsing.pairs(fitting.known, "--known")
        assign_roles(subject.model, parsing.targets(fitting.target), known, fitting.input)
        kind, level = parsing.noise(fitting.noise, fitting.snr, None if self._varies("sigma") else fitting.sigma)
        (kind or Level)(**level)
        if not self._varies("estimator"):
            subject.estimator(fitting.estimator)
        for path in self._files():
            if not _PLACEHOLDER.search(str(path)) and not path.is_file():
                hint = " For a folder of masks, use --masks." * path.is_dir()
                raise InputError(f"{path} is not a file.{hint} A path may hold {{subject}}, {{visit}} or {{series}}.")

    def _varies(self, option: str) -> bool:
        return bool(_PLACEHOLDER.search(getattr(self.fitting, option) or ""))

    def _files(self) -> Iterator[Path]:
        fitting = self.fitting
        yield from Subject(self.model, self.user_model).files
        for image in (fitting.mask, fitting.noise_roi, fitting.noise_map, fitting.input_roi, self.labels, self.names):
            if image:
                yield split_source(image)[0]
        for text in (*self.reading.set, *fitting.known, f"={fitting.sigma or ''}"):
            yield from source_files(text.partition("=")[2].strip())
        if fitting.estimator and fitting.estimator.endswith(".json"):
            yield Path(fitting.estimator)
        yield from (Path(folder, "region.json") for folder in fitting.joint)


def _filled(value: Any, series: BidsSeries) -> Any:
    """`value` with the placeholders in all of its text replaced."""
    if is_dataclass(value) and not isinstance(value, type):
        return replace(value, **{field.name: _filled(getattr(value, field.name), series) for field in fields(value)})
    if isinstance(value, tuple):
        return tuple(_filled(item, series) for item in value)
    words = {"subject": series.subject, "visit": series.visit, "series": series.name.rpartition("_")[0]}
    return _PLACEHOLDER.sub(lambda match: words[match[1]], value) if isinstance(value, str) else value


def _noise_maps(series: BidsSeries) -> Iterator[Path]:
    """The noise maps that a fit finds by itself."""
    for image in series.images:
        try:
            name = read_sidecar(image).get("NoiseMap")
        except InputError:  # The fit reports it.
            continue
        if isinstance(name, str) and (path := image.parent / Path(name).name).is_file():
            yield path
