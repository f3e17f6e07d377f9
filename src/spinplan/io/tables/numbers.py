"""Schedules and other numbers that users type or keep in tables."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from spinplan.base.errors import InputError
from spinplan.io.arrays import is_array_file, read_array, shape_text, split_source
from spinplan.io.tables.cells import BLANKS
from spinplan.io.tables.sheets import Heading, Sheet, has_decimal_commas, split_table
from spinplan.io.text import read_text

_ONLY_NUMBERS = r"[-+−\d.,;eE\s()\[\]]*"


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
    if not names:
        return _read_typed(str(source))
    tables = [_read_file(name) for name in names]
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
    return NumberTable(np.stack([table.values for table in tables]), units=tuple(units - {None}))


def source_files(source: str | Path) -> list[Path]:
    """The files that `read_table(source)` reads."""
    return [split_source(name)[0] for name in _file_names(str(source))]


def _file_names(source: str) -> list[str]:
    """The files that `source` lists, or none if it is typed numbers."""
    if re.fullmatch(_ONLY_NUMBERS, source):
        return []
    if os.path.isfile(split_source(source)[0]):  # noqa: PTH113 (Path.is_file raises on a name that is too long)
        return [source]
    has_suffix_or_folder = re.search(r"\.[A-Za-z]{2}|[/\\][A-Za-z]", source)
    return [name.strip() for name in source.split(",")] if has_suffix_or_folder else []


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
    sheet = _sheet(text, source)
    # Names may come before the numbers, and under a header so may remarks after them.
    columns = [column for column in sheet.columns if not sheet.holds_words(column)] or [0]
    first = columns[0]
    if not sheet.header or sheet.separator == BLANKS:
        columns = list(sheet.columns[first:])
    values = sheet.numbers(columns)

    if sheet.header:
        headers = [sheet.header[column] for column in columns]
    elif first > 0:  # Each row starts with its name.
        headers = [" ".join(row.cells[:first]) for row in sheet.rows]
        values = values.T
    elif Heading.of(sheet.title).unit:  # A title's unit holds for all the numbers under it.
        headers = [sheet.title] if 1 in values.shape else [sheet.title for _ in columns]
    else:
        headers = []
    headings = [Heading.of(cell) for cell in headers]
    names = tuple(heading.name for heading in headings)
    units = tuple(heading.unit for heading in headings)
    return NumberTable(np.atleast_1d(values.squeeze()), names, units)


def _sheet(text: str, source: object) -> Sheet:
    if re.fullmatch(rf"[\[(]{_ONLY_NUMBERS}[\])]", text.strip()):  # Rows as Python and MATLAB write them.
        rows = re.split(r"[\])]\s*,?\s*[\[(]|;", " ".join(text.split()))
        return Sheet.of(*split_table("\n".join(row.strip("[]() ") for row in rows), source))
    head, body, separator = split_table(text, source)
    if separator == "," and has_decimal_commas(head, body):
        return Sheet.of(*split_table(text, source, BLANKS))
    return Sheet.of(head, body, separator)
