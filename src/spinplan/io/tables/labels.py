"""Tables that give each region's label number a name or a concentration."""

import re
from collections.abc import Sequence
from pathlib import Path

from spinplan.base.errors import InputError
from spinplan.io.tables.cells import BLANKS, Row, is_number, to_float
from spinplan.io.tables.sheets import Heading, Sheet, split_table
from spinplan.io.text import read_text

_LABEL_HEADING = re.compile(r"(label|index|id|roi|region|tube|vial)([ _]?(id|no\.?|number))?")
#: FreeSurfer gives each label four whole numbers for its colour, and ITK-SNAP six. Fewer belong to the name.
_COLOUR_NUMBERS = 4


def read_labels(path: str | Path) -> dict[int, str]:
    """Region names by label number, from a table or an ITK-SNAP or FreeSurfer label file."""
    head, body, separator = split_table(read_text(Path(path)), path)
    if separator == BLANKS:
        return _by_label(body, 0, [_name_between_blanks(row) for row in body])
    sheet = Sheet.of(head, body, separator)
    label = _label_column(sheet)
    others = [column for column in sheet.columns if column != label]
    if not others:
        raise InputError(f"{body[0].place} needs a label number and a name.")
    worded = [column for column in others if not all(map(is_number, sheet.cells(column)))]
    names = sheet.cells((_headed(sheet, "name") or worded or others)[0])
    if "" in names:
        raise InputError(f"{body[names.index('')].place} needs a name.")
    return _by_label(sheet.rows, label, names)


def read_concentrations(path: str | Path) -> dict[int, float]:
    """Concentrations by label number, in the table's own unit."""
    sheet = Sheet.of(*split_table(read_text(Path(path)), path))
    label = _label_column(sheet)
    columns = [column for column in _headed(sheet, "conc.*") or _numeric(sheet) if column != label]
    if len(columns) != 1:
        raise InputError(
            f"{sheet.rows[0].place} needs one label number and one concentration, such as 1,0.5. "
            'Among more columns, head those two "label" and "concentration".'
        )
    return _by_label(sheet.rows, label, sheet.numbers(columns).ravel().tolist())


def _headed(sheet: Sheet, pattern: str | re.Pattern[str]) -> list[int]:
    return [column for column, cell in enumerate(sheet.header) if re.fullmatch(pattern, Heading.of(cell).name.lower())]


def _numeric(sheet: Sheet) -> list[int]:
    return [column for column in sheet.columns if any(map(is_number, sheet.cells(column)))]


def _label_column(sheet: Sheet) -> int:
    """The column of numbers that is headed as labels, or else the first that is not headed as concentrations."""
    candidates = [column for column in _numeric(sheet) if column not in _headed(sheet, "conc.*")]
    named = [column for column in candidates if column in _headed(sheet, _LABEL_HEADING)]
    return (named or candidates or [0])[0]


def _name_between_blanks(row: Row) -> str:
    words = list(row.cells[1:])
    if sum(map(str.isdigit, words)) >= _COLOUR_NUMBERS:
        words = [word for word in words if not word.isdigit()]
    if not any(words):
        raise InputError(f"{row.place} needs a label number and a name.")
    return " ".join(words)


def _by_label[T](rows: Sequence[Row], column: int, values: Sequence[T]) -> dict[int, T]:
    table: dict[int, T] = {}
    for row, value in zip(rows, values, strict=True):
        cell = row.cells[column]
        may_be_thousands = re.fullmatch(r"\d+[.,]000", cell)
        if not is_number(cell) or not to_float(cell).is_integer() or may_be_thousands:
            raise InputError(f"{row.place}: {cell[:40]!r} is not a label. Labels are whole numbers.")
        label = int(to_float(cell))
        if table.setdefault(label, value) != value:
            raise InputError(f"{row.place}: label {label} appears twice. Keep one row for it.")
    return table
