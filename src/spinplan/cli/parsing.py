"""From what is typed after an option to the values that Python takes."""

import math
import re
from collections.abc import Callable, Sequence

import numpy as np

from spinplan.base.errors import InputError
from spinplan.base.limits import SWEPT
from spinplan.core.priors import Distribution, LogUniform, Normal, Reciprocal, Uniform
from spinplan.io.tables.numbers import read_numbers
from spinplan.planning.ranges import Grid

#: A sweep over LO:HI has so many values.
_SWEEP_COUNT = 5
#: The distributions that two numbers describe.
_TYPED_PRIORS: dict[str, Callable[[float, float], Distribution]] = {
    "log": LogUniform,
    **{kind.name: kind for kind in (Uniform, LogUniform, Reciprocal)},
    Normal.name: Normal,
}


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


def words(texts: Sequence[str]) -> list[str]:
    """A list that is typed with commas, or as a repeated option."""
    return [word.strip() for text in texts for word in text.split(",") if word.strip()]


def number(text: str, what: str) -> float:
    """One number, which may end in %."""
    try:
        value = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        value = math.nan
    if math.isnan(value):
        raise InputError(f"{what} needs a number, with a decimal point if any; got {text!r}.")
    return value


def numbers(text: str | None, what: str) -> list[float] | None:
    """Numbers with commas between."""
    return None if text is None else [number(part, what) for part in text.split(",")]


def named_numbers(texts: Sequence[str], option: str) -> dict[str, float]:
    """NAME=NUMBER options."""
    return {name: number(text, f"{option} {name}") for name, text in pairs(texts, option).items()}


def is_typed(text: str) -> bool:
    """Whether a value is numbers, and not the name of a file."""
    return re.fullmatch(r"([-+\d.,:%\s]|[eE](?=[-+\d])|inf|nan)*", text) is not None


def bounds(texts: Sequence[str]) -> dict[str, tuple[float, float]]:
    """--bounds."""
    return {name: _range(text, f"--bounds {name}") for name, text in pairs(texts, "--bounds").items()}


def targets(texts: Sequence[str]) -> dict[str, float] | None:
    """--target: names with commas between, or one name and its weight."""
    names = [name for text in texts for name in ([text] if "=" in text else text.split(","))]
    return {name: number(text, f"--target {name}") for name, text in pairs(names, "--target", "1").items()} or None


def settings(texts: Sequence[str], option: str) -> dict[str, np.ndarray | str]:
    """LO:HI:STEP as a list. Any other list, and any file, is left for the workflow to read."""
    return {
        name: Grid(*_colons(text, f"{option} {name}", "LO:HI:STEP", (3,))).values() if _is_range(text) else text
        for name, text in pairs(texts, option).items()
    }


def ranges(texts: Sequence[str]) -> dict[str, Grid | str]:
    """--vary."""
    given = pairs(texts, "--vary")
    return {name: _grid(text, f"--vary {name}") if _is_range(text) else text for name, text in given.items()}


def _grid(text: str, what: str) -> Grid:
    """LO:HI[:STEP], or LO:HI,LO:HI with one range for each channel."""
    if "," not in text:
        return Grid(*_colons(text, what, "LO:HI[:STEP]", (2, 3)))
    lows, highs = zip(*(_range(part, what) for part in text.split(",")), strict=True)
    if len(set(lows)) > 1:
        raise InputError(f"{what} takes the same LO for every channel; got {text!r}.")
    return Grid(lows[0], max(highs), highs=highs)


def prior(text: str, what: str) -> float | Distribution | str:
    """VALUE, LO:HI, a named distribution such as normal:45:8, or a file."""
    kind, _, arguments = text.partition(":")
    if kind in _TYPED_PRIORS:
        return _TYPED_PRIORS[kind](*_range(arguments, what))
    if not is_typed(text):
        return text
    return Uniform(*_range(text, what)) if ":" in text else number(text, what)


def swept(text: str, what: str) -> list[float]:
    """LO:HI[:COUNT] or a list."""
    if not _is_range(text):
        return list(read_numbers(text).ravel())
    low, high, *given = _colons(text, what, "LO:HI[:COUNT]", (2, 3))
    count = given[0] if given else _SWEEP_COUNT
    SWEPT.check(count, what)
    if count < 2 or count != int(count) or not math.isfinite(low + high):
        raise InputError(f"{what} takes LO:HI:COUNT, with a count of 2 or more; got {text!r}.")
    return list(np.linspace(low, high, int(count)))


def _is_range(text: str) -> bool:
    return ":" in text and is_typed(text)


def _range(text: str, what: str) -> tuple[float, float]:
    low, high = _colons(text, what, "LO:HI", (2,))
    return low, high


def _colons(text: str, what: str, form: str, sizes: Sequence[int]) -> list[float]:
    parts = text.split(":")
    if len(parts) not in sizes:
        raise InputError(f"{what} takes {form}; got {text!r}.")
    return [number(part, what) for part in parts]
