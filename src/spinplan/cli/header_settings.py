"""A model's settings as the files' headers state them."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from spinplan.base.errors import InputError, choose
from spinplan.base.units import factor
from spinplan.cli import parsing
from spinplan.declaration.model import Model
from spinplan.io.scanner import headers
from spinplan.io.scanner.series import Series
from spinplan.io.scanner.sidecars import in_seconds
from spinplan.models import MODELS


def header_tags(model: Model | None, texts: Sequence[str]) -> dict[str, str]:
    """--tag, by header key."""
    places = parsing.pairs(texts, "--tag")
    return dict(zip(header_keys(model, places, "--tag"), places.values(), strict=True))


def header_keys(model: Model | None, names: Iterable[str], option: str) -> list[str]:
    """The header key for each name, which is a setting of this or a built-in model, or a key itself."""
    models = [*MODELS.values(), *([model] if model else [])]
    keys = {n: s.header for each in models for n, s in each.settings.items() if s.header}
    return [choose(keys | {key: key for key in headers.UNITS}, name, f"setting for {option}") for name in names]


def stated_values(series: Series, key: str, tags: Mapping[str, str], unit: str | None) -> tuple[np.ndarray, str]:
    """A header's values and their unit. A `unit` that the user names is that of the numbers as the files hold them."""
    values, standard = series.header[key], headers.UNITS[key]
    if unit is None:
        return values, standard
    if series.description["format"] == "NIfTI" and in_seconds(key, tags):
        return values * factor(standard, "s"), unit
    if series.description["format"] == "DICOM" and key not in tags and factor(unit, standard) != 1:
        raise InputError(f"DICOM gives {key} in {standard}, not {unit}. Leave out --unit, or give the values by --set.")
    return values, unit


def agreement(
    model: Model, series: Series, settings: Mapping[str, Any], units: Mapping[str, str], planned: Any
) -> list[str]:
    """Compare given settings with the headers. A plan that was not followed is refused; --set overrules them."""
    notes = []
    for name, values in settings.items():
        setting = model.settings[name]
        if setting.header not in series.header:
            continue
        played = series.header[setting.header] * factor(headers.UNITS[setting.header], setting.unit)
        given = np.ravel(values) * factor(units.get(name, setting.unit), setting.unit)
        if given.size in (1, played.size) and not np.allclose(given, played, rtol=5e-3, atol=1e-3):
            stated = f"{name} = {', '.join(f'{x:g}' for x in played)} {setting.unit}"
            if name in planned:
                raise InputError(
                    f"The files state {stated}, which is not the plan's. Give {model.name} in place of the plan "
                    f"to use theirs, or --set {name}=VALUES."
                )
            if given.size > 1 and np.allclose(np.sort(given), np.sort(played), rtol=5e-3):
                raise InputError(
                    f"The files state {stated}: the values of --set {name}, but in another order. Leave --set out."
                )
            notes.append(f"--set {name} overrules the files, which state {stated}.")
    return notes
