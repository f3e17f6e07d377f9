"""Numbers, lists and tables as text, for the terminal, notebooks and reports alike."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from html import escape

import numpy as np
from numpy.typing import ArrayLike

#: Stands for a figure that is unknown or infinite.
DASH = "–"
#: A setting with more values than this is summarised by its range.
LONGEST_LIST = 12
#: From here on, a number is easier to read with an exponent than with its thousands grouped.
_LARGEST_GROUPED = 1e9
#: From here on, a scan time is given in minutes.
_MOST_SECONDS = 120


@dataclass(frozen=True)
class TextTable:
    """Rows of text under a title and a header."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]


#: A sentence or a table. A result shows itself as a list of these.
Block = str | TextTable


def to_html(blocks: Sequence[Block]) -> str:
    """Sentences and tables as HTML, with all text escaped."""
    return "".join(f"<p>{escape(block)}</p>" if isinstance(block, str) else _html_table(block) for block in blocks)


def number(value: float | None, digits: int = 4) -> str:
    """A figure with so many significant digits, or a dash where there is none."""
    if value is None or not math.isfinite(value):
        return DASH
    if 10**digits <= abs(value) < _LARGEST_GROUPED:
        return f"{value:,.0f}"
    return f"{value:.{digits}g}"


def percent(fraction: float | None) -> str:
    """A fraction in percent, or a dash where there is none."""
    if fraction is None or not math.isfinite(fraction):
        return DASH
    return f"{number(100 * fraction, 3)}%"


def duration(seconds: float | None) -> str:
    """A scan time, in seconds or in minutes and seconds."""
    if seconds is None:
        return DASH
    if seconds < _MOST_SECONDS:
        return f"{seconds:.4g} s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest:02d} s"


def schedule(values: ArrayLike, most: int = LONGEST_LIST) -> str:
    """A setting's values, with semicolons between rows. With over `most` values, only the range of each row."""
    rows = np.atleast_2d(values)
    if rows.size <= most:
        return "; ".join(", ".join(map(number, row.flat)) for row in rows)
    return "; ".join(_span(row) for row in rows)


def labelled(name: str, unit: str) -> str:
    """A quantity with its unit in brackets, if it has one."""
    return f"{name} ({unit})" if unit else name


def with_unit(amount: str, unit: str) -> str:
    """An amount followed by its unit, if it has one."""
    return f"{amount} {unit}".rstrip()


def joined(words: Iterable[str]) -> str:
    """Words as a sentence lists them: "a, b and c"."""
    *first, last = words
    return f"{', '.join(first)} and {last}" if first else last


def counted(count: int, noun: str) -> str:
    """Such as "1 voxel" or "1,024 voxels"."""
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def _span(values: np.ndarray) -> str:
    low, high = number(values.min(), 3), number(values.max(), 3)
    return low if low == high else f"{low} to {high}"


def _html_table(table: TextTable) -> str:
    body = "".join(_html_row(cells, "td") for cells in table.rows)
    return f"<table><caption>{escape(table.title)}</caption>{_html_row(table.header, 'th')}{body}</table>"


def _html_row(cells: Sequence[str], tag: str) -> str:
    return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"
