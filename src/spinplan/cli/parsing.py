"""From what is typed after an option to values."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from spinplan.base.errors import InputError, choose
from spinplan.base.limits import SWEPT
from spinplan.core.priors import DISTRIBUTIONS, Distribution, Samples, Uniform
from spinplan.declaration.model import INPUT, Model
from spinplan.io.tables.numbers import NumberTable, read_numbers, read_table, source_files
from spinplan.noise import NOISES, Noise
from spinplan.planning.ranges import Grid

_COUNTERS = re.compile(r"#|no\.?|nr\.?|n|i|index|number|frame|measurement|echo|volume", re.IGNORECASE)


def pairs(texts: Sequence[str], option: str, bare: str | None = None) -> dict[str, str]:
    """NAME=VALUE options as a mapping. With `bare`, a name alone has that value."""
    found: dict[str, str] = {}
    for text in texts:
        name, equals, value = (part.strip() for part in text.partition("="))
        if not name or (not value and (equals or bare is None)):
            raise InputError(f"{option} takes NAME=VALUE; got {text!r}.")
        if name in found:
            raise InputError(f"{option} is given twice for {name}.")
        found[name] = value or str(bare)
    return found


def number(text: str, what: str) -> float:
    """One number, which may end in %."""
    try:
        value = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        value = np.nan
    if np.isnan(value):
        raise InputError(f"{what} needs a number, with a decimal point if any; got {text!r}.")
    return value


def is_typed(text: str) -> bool:
    """Whether a value is numbers, and not the name of a file."""
    return re.fullmatch(r"([-+\d.,:%\s]|[eE](?=[-+\d])|inf|nan)*", text) is not None


def limits(text: str, what: str, sizes: Sequence[int] = (2,)) -> list[float]:
    """Numbers with colons between."""
    if text.count(":") + 1 not in sizes:
        raise InputError(f"{what} takes LO:HI{'[:STEP]' * (3 in sizes)}; got {text!r}.")
    return [number(part, what) for part in text.split(":")]


def bounds(texts: Sequence[str]) -> dict[str, Any]:
    """--bounds."""
    return {name: tuple(limits(text, f"--bounds {name}")) for name, text in pairs(texts, "--bounds").items()}


def targets(texts: Sequence[str]) -> dict[str, float] | None:
    """--target."""
    names = [name for text in texts for name in ([text] if "=" in text else text.split(","))]
    return {name: number(text, f"--target {name}") for name, text in pairs(names, "--target", "1").items()} or None


def noise(kind: str | None, snr: float | None, sigma: str | None) -> tuple[type[Noise] | None, dict[str, Any]]:
    """--noise, and the level that --snr or --sigma gives."""
    level = {"snr": snr, "sigma": None if sigma is None else read_numbers(sigma).squeeze().tolist()}
    return choose(NOISES, kind.lower(), "noise model") if kind else None, {
        k: v for k, v in level.items() if v is not None
    }


def distribution(text: str, what: str, scale: float = 1) -> float | Distribution | None:
    """VALUE, LO:HI, or a named distribution such as normal:45:8, times `scale`. None for a file."""
    kind, _, rest = text.partition(":")
    kind = {"log": "log-uniform"}.get(kind, kind)
    if kind in DISTRIBUTIONS and kind != Samples.name:
        return DISTRIBUTIONS[kind](*(x * scale for x in limits(rest, what)))
    if not is_typed(text):
        return None
    return Uniform(*(x * scale for x in limits(text, what))) if ":" in text else number(text, what) * scale


def input_function(source: str) -> np.ndarray:
    """A measured input function: a list, or a table with a column headed "input", as `fit` writes it."""
    table = read_table(source)
    return table.column(table.columns.index(INPUT)) if INPUT in table.columns else table.values


def swept(text: str, what: str) -> np.ndarray:
    """LO:HI[:COUNT] or a list."""
    if ":" not in text or not is_typed(text):
        return read_numbers(text).ravel()
    low, high, count = [*limits(text, what, (2, 3)), 5][:3]
    SWEPT.check(count, what)
    if count < 2 or count != int(count) or not np.isfinite(low + high):
        raise InputError(f"{what} takes LO:HI:COUNT, with a count of 2 or more; got {text!r}.")
    return np.linspace(low, high, int(count))


class SettingReader:
    """Reads the values of settings, and keeps the units that they state and the files that they came from."""

    def __init__(self, model: Model, units: Sequence[str]) -> None:
        self.model, self.units = model, pairs(units, "--unit")
        self.files: list[Path] = []
        for name in self.units:
            choose({**model.settings, **model.parameters}, name, f"quantity of {model.name}")

    def values(self, texts: Sequence[str], option: str) -> dict[str, Any]:
        """Lists and tables. LO:HI:STEP is a list too, and for --vary a range."""
        found: dict[str, Any] = {}
        for name, text in pairs(texts, option).items():
            self.model.setting(name)
            if ":" in text and is_typed(text):
                grid = Grid(*limits(text, f"{option} {name}", (2, 3) if option == "--vary" else (3,)))
                found[name] = grid if option == "--vary" else grid.values()
            else:
                self.files += source_files(text)
                found[name] = self._column(name, read_table(text), text)
        return found

    def units_of(self, names: Mapping[str, Any]) -> dict[str, str]:
        """The units that are named for these settings."""
        return {name: unit for name, unit in self.units.items() if name in names}

    def _column(self, name: str, table: NumberTable, source: str) -> np.ndarray:
        """The part of a table that holds a setting: the columns that name it or a channel, else all but a counter."""
        setting, values, units = self.model.settings[name], table.values, set(table.units)
        if len(table.columns) == 1 and values.size > 1:
            self._check_lone(name, table.columns[0], values, source)
        if len(table.columns) > 1 and values.size > len(table.columns):
            words = [_words(column) for column in table.columns]
            named = [i for i, heading in enumerate(words) if heading & {name.lower(), str(setting.header).lower()}]
            chosen = named or [i for i, column in enumerate(table.columns) if not _COUNTERS.fullmatch(column)]
            by_channel = [i for channel in self.model.channels for i in chosen if _names(table.columns[i], channel)]
            chosen = by_channel if sorted(by_channel) == chosen else chosen
            if not chosen or (len(chosen) > 1 and setting.per != "sample"):
                raise InputError(f"{source} has the columns {', '.join(table.columns)}. Head the right one {name}.")
            values, units = np.squeeze([table.column(i) for i in chosen]), {table.units[i] for i in chosen}
            if len(chosen) == 1:
                self._check_lone(name, table.columns[chosen[0]], values, source)
        if stated := units - {None}:
            if len(stated | {self.units.get(name, *list(stated)[:1])}) > 1:
                raise InputError(
                    f"{source} and --unit do not agree on the unit of {name}: {', '.join(map(str, stated))}."
                )
            self.units[name] = str(stated.pop())
        return values

    def _check_lone(self, name: str, heading: str, values: np.ndarray, source: str) -> None:
        """Refuse a single column whose heading shows that the table has lost another."""
        if _COUNTERS.fullmatch(heading) and np.all(np.diff(values) == 1):
            raise InputError(f"{source} only counts the measurements, under {heading!r}. Add a column headed {name}.")
        named = [channel for channel in self.model.channels if _names(heading, channel)]
        if self.model.settings[name].per == "sample" and len(named) == 1 < len(self.model.channels):
            raise InputError(
                f"{source} gives {name} for {named[0]} alone. Add a column for each other channel, "
                f"or head this one {name} if all share it."
            )


def _words(heading: str) -> set[str]:
    return set(re.split(r"[\W_]+", heading.lower())) | {heading.lower().replace(" ", "")}


def _names(heading: str, channel: str) -> bool:
    return any(len(word) > 2 and channel.startswith(word) for word in _words(heading))
