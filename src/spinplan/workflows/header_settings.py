"""A model's settings as the data's files state them."""

from collections.abc import Collection, Iterable, Mapping

import numpy as np

from spinplan.base.errors import InputError, choose
from spinplan.base.text import with_unit
from spinplan.base.units import factor
from spinplan.declaration.model import Model
from spinplan.declaration.quantities import Values
from spinplan.io.scanner import headers
from spinplan.io.scanner.series import Series
from spinplan.io.tables.settings import StatedValues
from spinplan.models import MODELS

#: Headers round, so given values agree with them within this share, or this much in the model's unit.
_RELATIVE_ROUNDING, _ABSOLUTE_ROUNDING = 5e-3, 1e-3


def header_tags(model: Model | None, tag: Mapping[str, str] | None) -> dict[str, str]:
    """Where the files hold each value, by header key."""
    places = tag or {}
    return dict(zip(header_keys(model, places, "`tag`"), places.values(), strict=True))


def header_keys(model: Model | None, names: Iterable[str], argument: str) -> list[str]:
    """The header key for each name, which is a setting of this or a built-in model, or a key itself."""
    keys: dict[str, str] = {}
    for each in (*MODELS.values(), *([model] if model else [])):
        keys |= each.headers
    keys |= {key: key for key in (*headers.UNITS, *keys.values())}
    return [choose(keys, name, f"setting for {argument}") for name in names]


def stated_by_headers(model: Model, series: Series, units: Mapping[str, str]) -> dict[str, StatedValues]:
    """The settings that the headers give. A unit in `units` is that of the numbers as the files hold them."""
    stated = {}
    for name, key in model.headers.items():
        if key not in series.header:
            continue
        values, standard, named = series.header[key], series.units[key], units.get(name)
        if model.settings[name].per == "scan" and np.ptp(values) == 0:
            values = values[0]
        if named is None:
            stated[name] = StatedValues(values, standard)
            continue
        stored = series.stored_units[key]
        if key in series.fixed_units and factor(named, stored) != 1:
            raise InputError(f"DICOM gives {key} in {stored}, not {named}. Leave out `units`, or give `settings`.")
        stated[name] = StatedValues(values * factor(standard, stored), named)
    return stated


def check_agreement(
    model: Model,
    stated: Mapping[str, StatedValues],
    settings: Values,
    units: Mapping[str, str],
    planned: Collection[str],
) -> list[str]:
    """Compare given settings with the files'. A `planned` one that differs is refused; any other gets a note."""
    notes = []
    for name in (name for name in settings if name in stated):
        unit = model.settings[name].unit
        played = np.ravel(stated[name].values) * factor(stated[name].unit or unit, unit)
        given = np.ravel(settings[name]) * factor(units.get(name, unit), unit)
        if given.size not in (1, played.size) or _agree(given, played):
            continue
        listed = with_unit(f"{name} = {', '.join(f'{value:g}' for value in played)}", unit)
        argument = f'`settings["{name}"]`'
        if name in planned:
            raise InputError(
                f"The files state {listed}, which is not the plan's. Give {model.name} in place of the plan "
                f'to use theirs, or `settings={{"{name}": VALUES}}`.'
            )
        if given.size > 1 and _agree(np.sort(given), np.sort(played)):
            raise InputError(f"The files state {listed}: the values of {argument}, but in another order. Leave it out.")
        notes.append(f"{argument} overrules the files, which state {listed}.")
    return notes


def missing_setting(model: Model, name: str, series: Series) -> InputError:
    """The error for a setting that nothing gives."""
    key = model.settings[name].header
    if key in series.hints:
        place = series.hints[key]
        return InputError(
            f"The files do not give {name}, but the series seems to hold it in {place}. "
            f'If it does, add `tag={{"{name}": "{place}"}}`. Otherwise give `settings={{"{name}": VALUES}}`.'
        )
    other_ways = f', a plan, or `tag={{"{name}": WHERE}}`' if key else ""
    return InputError(f'The files do not give {name}. Give `settings={{"{name}": VALUES}}`{other_ways}.')


def _agree(given: np.ndarray, played: np.ndarray) -> bool:
    return np.allclose(given, played, rtol=_RELATIVE_ROUNDING, atol=_ABSOLUTE_ROUNDING)
