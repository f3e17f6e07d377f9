"""The series in some files, as the options of a verb pick it. This needs no scan, and computes nothing."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from spinplan.declaration.model import Model
from spinplan.io.scanner.headers import Fields
from spinplan.io.scanner.series import Series, read_series
from spinplan.workflows.header_settings import header_keys, header_tags
from spinplan.workflows.series_options import SeriesOptions


def read_files(
    model: Model | None,
    paths: Sequence[str],
    options: SeriesOptions,
    *,
    count: int | None = None,
    channels: int | None = None,
    sidecars: Mapping[Path, Fields] | None = None,
    paired: bool = False,
) -> Series:
    """The series in some files, with the header values that a model asks for."""
    key_units = {key: model.settings[name].unit for name, key in model.headers.items()} if model else {}
    return read_series(
        [own_images(path) for path in paths],
        keys=list(key_units),
        key_units=key_units,
        count=count,
        channels=channels,
        axis=options.axis,
        series=several(options.series),
        tags=header_tags(model, options.tag),
        ignored=header_keys(model, several(options.ignore), "`ignore`"),
        sidecars=sidecars or {},
        components=options.components or {},
        paired=paired,
    )


def own_images(path: str) -> str:
    """The images in a folder that `simulate` or `recon` wrote, which holds other images too; else the path itself."""
    own = [file for name in ("data.nii.gz", "images.nii.gz") if (file := Path(path, name)).is_file()]
    return str(own[0]) if own and Path(path, "summary.json").is_file() else path


def several(values: Sequence[str | int] | str | int) -> list[str]:
    """One value or many, as a list of text."""
    return [str(values)] if isinstance(values, str | int) else list(map(str, values))
