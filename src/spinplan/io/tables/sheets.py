"""Rows of cells as a table: a title, a header with units, and a rectangle of data."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from spinplan.base.errors import InputError
from spinplan.base.text import counted
from spinplan.io.tables.cells import BLANKS, Row, is_number, meant_as_number, parse_numbers, split_rows

_SPELLINGS = {
    "s": "s sec secs second seconds",
    "ms": "ms msec millisecond milliseconds",
    "us": "us µs μs usec microseconds",
    "deg": "deg degree degrees °",
    "rad": "rad radian radians",
    "s/mm²": "s/mm² s/mm2 s/mm^2",
}
#: Units by their spellings, in lower case.
UNITS = {spelling: unit for unit, spellings in _SPELLINGS.items() for spelling in spellings.split()}
#: What a row of units holds under a column that has none.
_NO_UNIT = {"", "-", "a.u.", "a.u", "au"}
#: Anything longer is prose, and searching it for a unit would be slow.
_LONGEST_HEADING = 200


class Heading(NamedTuple):
    """What a header cell such as "tsl (s)", "tsl [s]", "tsl in s" or "tsl_s" says."""

    name: str
    unit: str | None

    @classmethod
    def of(cls, cell: str) -> Heading:
        """In brackets any text is a unit; without them, only one of `UNITS` is."""
        text = cell[:_LONGEST_HEADING].strip(" :=")
        if bracketed := re.fullmatch(r"(.*?)\s*[(\[]\s*(?:in )?([^()\[\]]+?)\s*[)\]]", text):
            return cls(bracketed[1], UNITS.get(bracketed[2].lower(), bracketed[2]))
        for gap in re.finditer(r" in |\s*[_/, ]\s*|^", text):
            if unit := UNITS.get(text[gap.end() :].lower()):
                return cls(text[: gap.start()], unit)
        return cls(text, None)


@dataclass(frozen=True)
class Sheet:
    """Rows of equal length. `header` has a cell for each column, or none; `title` is the line above the rows."""

    title: str
    header: tuple[str, ...]
    rows: tuple[Row, ...]
    separator: str

    @classmethod
    def of(cls, head: Sequence[Row], body: Sequence[Row], separator: str) -> Sheet:
        """The table whose data is `body`, without the empty columns that spreadsheets leave."""
        used = _used_columns(body)
        title = head[-1].text if head else ""
        if head and separator == "," and len(body) > 1 and 1 < len(head[-1].filled) == len(head[-1].cells) < len(used):
            raise InputError(f"{body[0].place} has more values than the header has names. Write decimal points.")
        if separator != BLANKS:
            head = [row.only(used) if len(row.cells) > used[-1] else row for row in head]
        header = _header([row for row in head if row.filled], len(used))
        return cls(title, header, tuple(row.only(used) for row in body), separator)

    @property
    def columns(self) -> range:
        """The numbers of the columns."""
        return range(len(self.rows[0].cells))

    def cells(self, column: int) -> list[str]:
        """One column, without its heading."""
        return [row.cells[column] for row in self.rows]

    def holds_words(self, column: int) -> bool:
        """Whether a column holds names or remarks: no numbers, flawed or not, and not the units of its neighbour."""
        cells = list(filter(None, self.cells(column)))
        return not any(map(meant_as_number, cells)) and not all(cell.lower() in UNITS for cell in cells)

    def numbers(self, columns: Sequence[int]) -> np.ndarray:
        """These columns as finite numbers, (rows, columns)."""
        return parse_numbers([row.only(columns) for row in self.rows], self.separator)


def split_table(text: str, source: object, separator: str | None = None) -> tuple[list[Row], list[Row], str]:
    """The arguments of `Sheet.of`. The data starts at the first row that starts with a number, or else holds one."""
    rows, separator = split_rows(text, source, separator)
    data = [row for row in rows if not row.is_comment]
    starts = [row for row in data if meant_as_number(row.filled[0])]
    starts = starts or [row for row in data if any(map(is_number, row.filled))]
    if not starts:
        raise InputError(f"{source} holds no numbers.")
    start = data.index(starts[0])
    _check_head(data[:start], starts[0])
    return rows[: rows.index(starts[0])], data[start:], separator


def has_decimal_commas(head: Sequence[Row], body: Sequence[Row]) -> bool:
    """Whether lines such as 12,5 that were split at commas are one column. Refuses where they could as well be two."""
    pairs = [row for row in body if len(row.filled) > 1]
    names_two_columns = bool(head) and len(head[-1].cells) == 2
    if len(body) < 2 or not pairs or names_two_columns:
        return False
    if not all(re.fullmatch(r"[-+]?\d+,\d+", ",".join(row.cells)) for row in pairs):
        return False
    tails = [row.cells[1] for row in pairs]
    if any(re.match(r"0\d", tail) for tail in tails):  # No whole number is written 05.
        return True
    # A format that writes 50 bare writes no 12,50.
    if len(pairs) < len(body) and not any(tail.endswith("0") for tail in tails):
        return True
    whole, tail = pairs[0].cells
    raise InputError(
        f"{pairs[0].place}: '{whole},{tail}' could be one number or two. "
        f"Write {whole}.{tail} for one; for two, write {whole};{tail} or add a header that names both columns."
    )


def _check_head(head: Sequence[Row], first: Row) -> None:
    """A first row of data with a flaw in it must not pass for a heading."""
    width = len(first.filled)
    flawed = [row for row in head if len(row.filled) == width and any(map(is_number, row.filled))]
    if len(head) > 1 and len(head[-2].filled) == width:
        # Under what may be the header: a row such as "about 5", or one that has lost its first cell.
        last = head[-1]
        has_one_number = sum(is_number(cell.split()[-1]) for cell in last.filled) == 1
        if has_one_number or (first.cells[0] and not last.cells[0]):
            flawed.append(last)
    if flawed:
        raise InputError(
            f"{flawed[0].place}: {flawed[0].text[:40]!r} is neither a header nor a full row of data. "
            "Mend it, or start a title line with #."
        )


def _used_columns(body: Sequence[Row]) -> list[int]:
    used = sorted({column for row in body for column, cell in enumerate(row.cells) if cell})
    if len(body) == 1:  # A gap in a single row is a missing value.
        return list(range(used[0], used[-1] + 1))
    for row in body:
        if len(row.cells) <= used[-1]:
            longest = max(body, key=lambda row: len(row.filled))
            raise InputError(
                f"{row.place} has {counted(len(row.filled), 'value')} ({row.text[:40]}), but {longest.place} has "
                f"{len(longest.filled)}. Give every row the same columns, write decimal points, and start any title "
                "with #."
            )
    return used


def _header(head: Sequence[Row], width: int) -> tuple[str, ...]:
    """The last row of the head, if it has a cell for each column. A row of units is joined to the one above it."""
    rows = [(row.text,) if width == 1 else row.cells for row in head[-2:]]
    if not rows or len(rows[-1]) != width:
        return ()
    spellings = [cell.strip("()[]").lower() for cell in rows[-1]]
    if len(rows) == 2 and len(rows[0]) == width and set(spellings) <= {*UNITS, *_NO_UNIT}:
        pairs = zip(rows[0], spellings, strict=True)
        return tuple(_with_unit(cell, UNITS.get(spelling), head[-1].place) for cell, spelling in pairs)
    is_padded_title = width > 2 and len(head[-1].filled) == 1
    return () if is_padded_title else rows[-1]


def _with_unit(cell: str, unit: str | None, place: str) -> str:
    if unit is None:
        return cell
    name, own_unit = Heading.of(cell)
    if own_unit not in (None, unit):
        raise InputError(f"{place} gives {name} in {unit}, but the line above gives it in {own_unit}. Keep one unit.")
    return f"{name} ({unit})"
