"""Schedules and other numbers that users type or keep in tables, and tables of region labels."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import numpy as np

from spinplan.base.errors import InputError
from spinplan.io.arrays import is_array_file, read_array, shape_text, split_source
from spinplan.io.tables.cells import Row, Sheet, is_number, meant_as_number, parse_numbers, split_sheet
from spinplan.io.text import read_json, read_text

__all__ = [
    "NumberTable",
    "read_concentrations",
    "read_json",
    "read_labels",
    "read_numbers",
    "read_table",
    "source_files",
]

T = TypeVar("T")

_SPELLINGS = {
    "s": "s sec secs second seconds",
    "ms": "ms msec millisecond milliseconds",
    "us": "us µs μs usec microseconds",
    "deg": "deg degree degrees °",
    "rad": "rad radian radians",
    "s/mm²": "s/mm² s/mm2 s/mm^2",
}
_UNITS = {spelling: unit for unit, spellings in _SPELLINGS.items() for spelling in spellings.split()}
_LABEL_HEADING = re.compile(r"(label|index|id|roi|region|tube|vial)([ _]?(id|no\.?|number))?", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class NumberTable:
    """Numbers, 1-D for one row or column. `columns` and `units` hold one entry a column, or none without a header."""

    values: np.ndarray
    columns: tuple[str, ...] = ()
    units: tuple[str | None, ...] = ()

    def column(self, index: int) -> np.ndarray:
        """The values under `columns[index]`."""
        return self.values.reshape(-1, len(self.columns))[:, index]


def read_numbers(source: str) -> np.ndarray:
    """The values of `read_table(source)`."""
    return read_table(source).values


def read_table(source: str | Path) -> NumberTable:
    """Read typed numbers, a text table, `.npy` or `file.mat:variable`.

    Several files with commas between are stacked on a new first axis. The unit that they all state is then the one
    entry of `units`.
    """
    names = _file_names(str(source))
    tables = [_read_file(name) for name in names] or [_read_typed(str(source))]
    if len(tables) == 1:
        return tables[0]
    for name, table in zip(names, tables, strict=True):
        if table.values.shape != tables[0].values.shape:
            raise InputError(
                f"{names[0]} holds {shape_text(tables[0].values.shape)} values, but {name} holds "
                f"{shape_text(table.values.shape)}. Each channel needs the same number."
            )
    units = {unit for table in tables for unit in table.units or [None]}
    if len(units) > 1:
        raise InputError(f"The headers of {' and '.join(names)} do not state the same unit. Use one unit in all.")
    return NumberTable(np.stack([table.values for table in tables]), (), () if None in units else tuple(units))


def source_files(source: str | Path) -> list[Path]:
    """The files that `read_table(source)` reads."""
    return [split_source(name)[0] for name in _file_names(str(source))]


def read_labels(path: str | Path) -> dict[int, str]:
    """Region names by label number, from a table or an ITK-SNAP or FreeSurfer label file."""
    sheet = split_sheet(read_text(Path(path)), path)
    if sheet.separator == " ":
        return _by_label([Row(row.place, row.cells[:1]) for row in sheet.body], list(map(_spaced_name, sheet.body)))
    head, body = _rectangle(sheet)
    headings = [name.lower() for name, _ in _headings(head, len(body[0].cells))]
    label = _label_column(headings, body)
    others = [column for column in range(len(body[0].cells)) if column != label]
    if not others:
        raise InputError(f"{body[0].place} needs a label number and a name.")
    worded = [column for column in others if not all(is_number(row.cells[column]) for row in body)]
    name = headings.index("name") if "name" in headings else (worded or others)[0]
    if unnamed := [row for row in body if not row.cells[name]]:
        raise InputError(f"{unnamed[0].place} needs a name.")
    return _by_label(_select(body, [label]), [row.cells[name] for row in body])


def read_concentrations(path: str | Path) -> dict[int, float]:
    """Concentrations by label number, in the table's own unit."""
    sheet = split_sheet(read_text(Path(path)), path)
    head, body = _rectangle(sheet)
    headings = [name.lower() for name, _ in _headings(head, len(body[0].cells))]
    label = _label_column(headings, body)
    columns = [column for column, name in enumerate(headings) if name.startswith("conc")]
    columns = [column for column in columns or _numeric_columns(body) if column != label]
    if len(columns) != 1:
        raise InputError(
            f"{body[0].place} needs one label number and one concentration, such as 1,0.5. "
            'Among more columns, head those two "label" and "concentration".'
        )
    values = parse_numbers(_select(body, columns), sheet.separator)
    return _by_label(_select(body, [label]), [value for (value,) in values])


def _file_names(source: str) -> list[str]:
    if re.fullmatch(r"[-+−\d.,;eE\s()\[\]]*", source):
        return []
    if os.path.isfile(split_source(source)[0]):  # noqa: PTH113 (Path.is_file raises on a name that is too long)
        return [source]
    return [name.strip() for name in source.split(",")] if re.search(r"\.[A-Za-z]{2}|[/\\][A-Za-z]", source) else []


def _read_typed(text: str) -> NumberTable:
    if re.match(r"\s*[^-+−\d.\s(\[]", text):
        raise InputError(f"{text[:60]!r} is neither a file nor a list of numbers, such as 1,20,40.")
    return _parse(text.strip(), repr(text[:60]))


def _read_file(source: str) -> NumberTable:
    path, _ = split_source(source)
    if not is_array_file(path):
        return _parse(read_text(path), path)
    values = np.atleast_1d(read_array(source).squeeze())
    if values.ndim > 2 or np.any(values.imag) or not np.isfinite(values).all():
        raise InputError(f"{source} must be a list or table of real, finite numbers; it is {shape_text(values.shape)}.")
    return NumberTable(values.real.astype(float))


def _parse(text: str, source: object) -> NumberTable:
    bracketed = bool(re.fullmatch(r"[\[(][-+−\d.,;eE\s()\[\]]*[\])]", text.strip()))
    if bracketed:  # Rows as Python and MATLAB write them.
        rows = re.split(r"[\])]\s*,?\s*[\[(]|;", " ".join(text.split()))
        text = "\n".join(row.strip("[]() ") for row in rows)
    sheet = split_sheet(text, source)
    if sheet.separator == "," and not bracketed and _has_decimal_commas(sheet):
        sheet = split_sheet(text, source, " ")
    head, body = _rectangle(sheet)
    width = len(body[0].cells)
    headings = _headings(head, width)
    # Names may come before the numbers, and under a header so may remarks after them.
    columns = [column for column in range(width) if not _holds_words(body, column)] or [0]
    start = columns[0]
    if not headings or sheet.separator == " ":
        columns = list(range(start, width))
    values = np.array(parse_numbers(_select(body, columns), sheet.separator))
    if headings:
        headings = [headings[column] for column in columns]
    elif start:
        headings, values = [_heading(" ".join(row.cells[:start])) for row in body], values.T
    elif head and (title := _heading(" ".join(head[-1].filled)))[1]:
        # A title's unit holds for all the numbers under it.
        headings = [title] * (1 if 1 in values.shape else width)
    return NumberTable(
        np.atleast_1d(values.squeeze()), tuple(name for name, _ in headings), tuple(u for _, u in headings)
    )


def _has_decimal_commas(sheet: Sheet) -> bool:
    """Whether lines such as 12,5 are one column. Refuses where they could as well be two."""
    pairs = [row for row in sheet.body if len(row.filled) > 1]
    if len(sheet.body) < 2 or not pairs or (sheet.head and len(sheet.head[-1].cells) == 2):
        return False
    if not all(re.fullmatch(r"[-+]?\d+,\d+", ",".join(row.cells)) for row in pairs):
        return False
    tails = [row.cells[1] for row in pairs]
    if any(re.match(r"0\d", tail) for tail in tails) or (
        len(pairs) < len(sheet.body) and not any(tail.endswith("0") for tail in tails)
    ):
        return True
    whole, tail = pairs[0].cells
    raise InputError(
        f"{pairs[0].place}: '{whole},{tail}' could be one number or two. "
        f"Write {whole}.{tail} for one; for two, write {whole};{tail} or add a header that names both columns."
    )


def _rectangle(sheet: Sheet) -> tuple[list[Row], list[Row]]:
    """The head and the data rows, without the empty columns that spreadsheets leave."""
    used = sorted({column for row in sheet.body for column, cell in enumerate(row.cells) if cell})
    if len(sheet.body) == 1:  # A gap in a single row is a missing value.
        used = list(range(used[0], used[-1] + 1))
    for row in sheet.body:
        if len(row.cells) <= used[-1]:
            longest = max(sheet.body, key=lambda row: len(row.filled))
            raise InputError(
                f"{row.place} has {len(row.filled)} values ({' '.join(row.filled)[:40]}), but {longest.place} has "
                f"{len(longest.filled)}. Give every row the same columns, and write decimal points."
            )
    if sheet.separator == " " or not sheet.head:
        return list(sheet.head), _select(sheet.body, used)
    header = sheet.head[-1]
    if sheet.separator == "," and len(sheet.body) > 1 and 1 < len(header.filled) == len(header.cells) < len(used):
        raise InputError(f"{sheet.body[0].place} has more values than the header has names. Write decimal points.")
    head = [_select([row], used)[0] if len(row.cells) > used[-1] else row for row in sheet.head]
    return [row for row in head if row.filled], _select(sheet.body, used)


def _select(rows: Sequence[Row], columns: Sequence[int]) -> list[Row]:
    return [Row(row.place, tuple(row.cells[column] for column in columns)) for row in rows]


def _headings(head: Sequence[Row], width: int) -> list[tuple[str, str | None]]:
    """Each column's name and unit, from the last row of the head or, if that holds only units, the last two."""
    rows = [(" ".join(row.filled),) if width == 1 else row.cells for row in head[-2:]]
    if not rows or len(rows[-1]) != width or (width > 2 and len(head[-1].filled) == 1):
        return []
    units = [_UNITS.get(cell.strip("()[]").lower()) for cell in rows[-1]]
    if len(rows) == 2 and len(rows[0]) == width and all(units):
        return list(zip(rows[0], units, strict=True))
    return [_heading(cell) for cell in rows[-1]]


def _heading(text: str) -> tuple[str, str | None]:
    text = text[:200].strip(" :=")
    if match := re.fullmatch(r"(.*?)\s*[(\[]\s*(?:in )?([^()\[\]]+?)\s*[)\]]", text):
        return match[1], _UNITS.get(match[2].lower(), match[2])
    for match in re.finditer(r" in |\s*[_/, ]\s*|^", text):
        if unit := _UNITS.get(text[match.end() :].lower()):
            return text[: match.start()], unit
    return text, None


def _holds_words(body: Sequence[Row], column: int) -> bool:
    """Whether a column can be passed over: it has no numbers, flawed or not, and no units."""
    cells = [row.cells[column] for row in body if row.cells[column]]
    return not any(map(meant_as_number, cells)) and not all(cell.lower() in _UNITS for cell in cells)


def _numeric_columns(body: Sequence[Row]) -> list[int]:
    return [column for column in range(len(body[0].cells)) if any(is_number(row.cells[column]) for row in body)]


def _label_column(headings: Sequence[str], body: Sequence[Row]) -> int:
    numeric = _numeric_columns(body)
    named = [column for column in numeric if headings and _LABEL_HEADING.fullmatch(headings[column])]
    return (named or [column for column in numeric if not (headings and headings[column].startswith("conc"))] or [0])[0]


def _spaced_name(row: Row) -> str:
    words = row.cells[1:]
    colours = [word for word in words if word.isdigit()]
    name = " ".join(word for word in words if len(colours) < 4 or not word.isdigit())
    if not name:
        raise InputError(f"{row.place} needs a label number and a name.")
    return name


def _by_label(labels: Sequence[Row], values: Sequence[T]) -> dict[int, T]:
    table: dict[int, T] = {}
    for row, value in zip(labels, values, strict=True):
        label = float(row.cells[0].replace(",", ".")) if is_number(row.cells[0]) else np.nan
        if not label.is_integer() or re.fullmatch(r"\d+[.,]000", row.cells[0]):
            raise InputError(f"{row.place}: {row.cells[0][:40]!r} is not a label. Labels are whole numbers.")
        if table.setdefault(int(label), value) != value:
            raise InputError(f"{row.place}: label {label:g} appears twice. Keep one row for it.")
    return table
