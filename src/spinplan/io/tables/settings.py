"""The values of a model's settings, from what a user typed or keeps in a table."""

import re
from typing import NamedTuple

import numpy as np

from spinplan.base.errors import InputError
from spinplan.declaration.model import INPUT, Model
from spinplan.io.tables.curve_headings import heads_a_counter
from spinplan.io.tables.numbers import NumberTable, read_table
from spinplan.models import MODELS

#: A heading names a channel by at least so many of its first letters, as "pyr" does.
_SHORTEST_ABBREVIATION = 3


class StatedValues(NamedTuple):
    """A setting's values, and their unit where their source states one."""

    values: np.ndarray
    unit: str | None


def read_setting(model: Model, name: str, source: str) -> StatedValues:
    """The part of a table that holds a setting: the columns that name it or a channel, else all but a counter."""
    table = read_table(source)
    values, units = table.values, set(table.units)
    if len(table.columns) == 1 and values.size > 1:
        _check_lone(model, name, table.columns[0], values, source)
    if len(table.columns) > 1 and values.size > len(table.columns):
        chosen = _chosen_columns(model, name, table, source)
        values, units = np.squeeze([table.column(index) for index in chosen]), {table.units[index] for index in chosen}
        if len(chosen) == 1:
            _check_lone(model, name, table.columns[chosen[0]], values, source)
        elif model.settings[name].per != "sample":
            values = values.T  # A row is then a vector, or a slice.
    stated = sorted(unit for unit in units if unit is not None)
    if len(stated) > 1:
        raise InputError(f"The columns of {source} do not agree on the unit of {name}: {', '.join(stated)}.")
    return StatedValues(values, stated[0] if stated else None)


def read_input_function(source: str) -> np.ndarray:
    """A measured input function: a list, or a table with a column headed "input", as `fit` writes it."""
    table = read_table(source)
    return table.column(table.columns.index(INPUT)) if INPUT in table.columns else table.values


def _chosen_columns(model: Model, name: str, table: NumberTable, source: str) -> list[int]:
    setting, headings = model.settings[name], list(enumerate(table.columns))
    chosen = [index for index, heading in headings if _names_setting(model, name, heading)]
    chosen = chosen or [index for index, heading in headings if not _is_counter(heading)]
    by_channel = [
        index for channel in model.channels for index in chosen if _names_channel(table.columns[index], channel)
    ]
    if sorted(by_channel) == chosen:
        chosen = by_channel
    numbered = all(re.search(r"\d", table.columns[index]) for index in chosen)  # as in "TI 1", "TI 2", ...
    takes_several = setting.per == "sample" or len(chosen) == setting.size or (setting.by_slice and numbered)
    if not chosen or (len(chosen) > 1 and not takes_several):
        raise InputError(f"{source} has the columns {', '.join(table.columns)}. Head the right one {name}.")
    return chosen


def _check_lone(model: Model, name: str, heading: str, values: np.ndarray, source: str) -> None:
    """Refuse a single column whose heading shows that it is not this setting, or that the table has lost another."""
    if _is_counter(heading) and np.all(np.diff(values) == 1):
        raise InputError(f"{source} only counts the measurements, under {heading!r}. Add a column headed {name}.")
    if not _names_setting(model, name, heading) and (other := _other_setting(model, heading)):
        raise InputError(
            f"The column of {source} is headed {other}, but is given as {name}. Head it {name} if it is right."
        )
    named = [channel for channel in model.channels if _names_channel(heading, channel)]
    if name in model.sampled_settings and len(named) == 1 < len(model.channels):
        raise InputError(
            f"{source} gives {name} for {named[0]} alone. Add a column for each other channel, "
            f"or head this one {name} if all share it."
        )


def _other_setting(model: Model, heading: str) -> str | None:
    """The setting of this or any built-in model that a heading names."""
    for each in (model, *MODELS.values()):
        for name in each.listed_settings:
            if _names_setting(each, name, heading):
                return name
    return None


def _is_counter(heading: str) -> bool:
    """A heading that gives only a unit has an empty name, and is no counter."""
    return bool(heading) and heads_a_counter(heading)


def _words(heading: str) -> set[str]:
    return set(re.split(r"[\W_]+", heading.lower())) | {heading.lower().replace(" ", "")}


def _names_setting(model: Model, name: str, heading: str) -> bool:
    spellings = {name, model.settings[name].header or name}
    return bool(_words(heading) & {spelling.lower() for spelling in spellings})


def _names_channel(heading: str, channel: str) -> bool:
    return any(len(word) >= _SHORTEST_ABBREVIATION and channel.startswith(word) for word in _words(heading))
