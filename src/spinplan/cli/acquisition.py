"""From the files and options of a command to a scan and its data."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from cyclopts import Parameter

from spinplan.base.errors import InputError
from spinplan.cli import options, parsing
from spinplan.cli.header_settings import agreement, header_keys, header_tags, stated_values
from spinplan.cli.options import option
from spinplan.cli.subject import Subject
from spinplan.core.scan import Scan
from spinplan.declaration.model import Model
from spinplan.io.images import on_grid, read_image
from spinplan.io.scanner.series import read_series


@dataclass(frozen=True)
class Acquisition:
    """Data with its scan and grid. `files` lists all that has been read for it, and `facts` is ready for JSON."""

    scan: Scan
    data: np.ndarray
    affine: np.ndarray | None
    notes: tuple[str, ...]
    facts: Mapping[str, Any]
    units: Mapping[str, str]
    files: list[Path] = field(default_factory=list)

    def image(self, source: str | None) -> np.ndarray | None:
        """A mask or map on the data's grid."""
        if source is None:
            return None
        image = read_image(source)
        self.files.extend(image.files)
        return on_grid(image, self.data.shape[: -len(self.scan.shape)], self.affine)


@Parameter(name="*", group="Data")
@dataclass(frozen=True, kw_only=True)
class Reading:
    """How to read the data, and what the scanner played."""

    set: options.Set = ()
    unit: options.Unit = ()
    channels: options.Channels = None
    axis: options.Axis = None
    series: options.SeriesChoice = ()
    tag: options.Tag = ()
    ignore: options.Ignore = ()
    exclude: Annotated[
        str | None, option("Measurements to leave out, counted from 1, such as 1 for the first echo.")
    ] = None
    motion: Annotated[bool, option("Correct rigid motion between the measurements.")] = False

    def read(self, subject: Subject, sources: Sequence[str], sidecars: Mapping[Path, Any] | None = None) -> Acquisition:
        """Settings come from --set, then the plan, then the files' headers. No value is ever assumed."""
        subject = subject.with_scan_of(sources)
        model, tags = subject.model, header_tags(subject.model, self.tag)
        reader = parsing.SettingReader(model, self.unit)
        typed = reader.values(self.set, "--set")
        settings, units = subject.with_settings(typed, reader.units_of(typed))
        named = subject.channels(self.channels)
        rows = [
            len(x)
            for n, x in settings.items()
            if model.settings[n].per == "sample" and np.ndim(x) > 1 and len(x) <= len(model.channels)
        ]
        channels = len(named or ()) or (len(sources) if len(sources) > 1 else max([*rows, len(model.default_channels)]))
        series = read_series(
            [own_data(source) for source in sources],
            keys=[s.header for s in model.settings.values() if s.header],
            count=_count(model, settings, channels),
            channels=channels if model.channels else None,
            axis=self.axis,
            series=self.series,
            tags=tags,
            ignored=header_keys(model, self.ignore, "--ignore"),
            sidecars=sidecars or {},
        )
        notes = [*series.notes, *agreement(model, series, settings, units, planned=settings.keys() - typed.keys())]
        for name, setting in model.settings.items():
            if name not in settings and setting.header in series.header:
                settings[name], units[name] = stated_values(series, setting.header, tags, reader.units.get(name))
        if missing := [name for name, s in model.settings.items() if s.default is None and name not in settings]:
            ways = ", a plan, or --tag {0}=WHERE" * bool(model.settings[missing[0]].header)
            raise InputError(
                f"The files do not give {missing[0]}. Give --set {missing[0]}=VALUES{ways.format(missing[0])}."
            )
        data = series.data
        scan = Scan(
            model,
            units=units,
            channels=named or model.channels[:channels],
            count=None if _count(model, settings, channels) else data.shape[-1],
            **settings,
        )
        scan = scan.in_frames(data.shape[-1])
        facts: dict[str, Any] = {"data": series.description}
        if self.exclude:
            kept = _kept(self.exclude, scan.count)
            scan, data = scan.select(kept), data[..., kept]
            notes.append(f"Left out on request: measurement {self.exclude}.")
        if self.motion:
            from spinplan.imaging.registration import correct_motion, motion_notes

            if model.channels:
                raise InputError(f"Motion correction needs one channel, but {model.name} has {scan.channels}.")
            data, motions = correct_motion(data, series.affine)
            facts["motion"] = [motion.summary() for motion in motions]
            notes += motion_notes(motions)
        return Acquisition(
            scan, data, series.affine, tuple(notes), facts, reader.units, [*subject.files, *reader.files, *series.files]
        )


def own_data(source: str) -> str:
    """The images in a folder that `simulate` or `recon` wrote, which holds other images too."""
    own = [path for name in ("data.nii.gz", "images.nii.gz") if (path := Path(source, name)).is_file()]
    return str(own[0]) if own and Path(source, "summary.json").is_file() else source


def _count(model: Model, settings: Mapping[str, Any], channels: int) -> int | None:
    """The length of the schedule that the user gave; None if nothing that is given says."""
    lengths = []
    for name, values in settings.items():
        shape, per = np.shape(values), model.settings[name].per
        if per == "sample" and np.size(values) > channels:
            lengths.append(shape[1] if len(shape) > 1 and shape[0] in (1, channels) else shape[0])
        elif per == "measurement" and np.size(values) > 1:
            lengths.append(int(np.size(values)))
    every = all(name in settings for name, s in model.settings.items() if s.per == "measurement" and s.default is None)
    return max(lengths, default=1 if every and not model.channels else None)


def _kept(text: str, count: int) -> list[int]:
    numbers = [parsing.number(part, "--exclude") for part in text.split(",")]
    if not set(numbers) < set(range(1, count + 1)):
        raise InputError(f"--exclude takes some of the measurement numbers 1 to {count}; got {text}.")
    return [index for index in range(count) if index + 1 not in numbers]
