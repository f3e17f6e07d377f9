"""The ways in which a table lays out curves, told apart by its headings."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from spinplan.base.errors import InputError
from spinplan.base.text import counted, joined
from spinplan.io.tables.cells import BLANKS, Row, is_number, meant_as_number, parse_numbers, to_float
from spinplan.io.tables.curve_headings import Vocabulary, heads_a_counter, heads_names, heads_signals, is_letter
from spinplan.io.tables.sheets import Heading, Sheet


@dataclass(frozen=True, eq=False)
class Curves:
    """`data` is (curves, K), and `names` has a distinct name for each curve.

    `settings` holds K values for each setting that the table gives, as they are written there. `units` holds the
    unit of those whose unit the table states.
    """

    data: np.ndarray
    names: tuple[str, ...]
    settings: dict[str, np.ndarray] = field(default_factory=dict)
    units: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class CurveReader:
    """Reads the table of the file `source`. `count` is the length of a schedule that the user gave."""

    source: str
    words: Vocabulary
    count: int | None

    def read(self, sheet: Sheet) -> Curves:
        """The curves of a table. Any header of numbers must already be its `header`."""
        if any(map(is_list, sheet.rows[0].cells)):
            return self._from_cells(sheet)
        if not sheet.header and len(sheet.columns) > 1 and self.words.setting(sheet.title.partition(" ")[0]):
            raise InputError(
                f"The header of {self.source} does not have a name for each of its {len(sheet.columns)} columns. "
                "Separate them by commas or tabs, or put names with spaces in quotes."
            )
        if curves := self._from_valued_headings(sheet):
            return curves
        if self._has_changing_setting(sheet):
            return self._from_columns(sheet)
        return self._from_signals(sheet)

    def _setting_columns(self, sheet: Sheet) -> dict[str, int]:
        """The column of each setting. One that is headed only "time" is the main setting's, if nothing else is."""
        found: dict[str, int] = {}
        for column, cell in enumerate(sheet.header):
            name = self.words.setting(cell)
            if not name or (column > 0 and is_letter(cell)):
                continue
            if found.setdefault(name, column) != column:
                raise InputError(f"{self.source} gives {name} twice. Keep one, so that all curves share a schedule.")
        for column, cell in enumerate(sheet.header):
            if self.words.is_main_time(cell) and (column == 0 or not is_letter(cell)):
                found.setdefault(self.words.main, column)
        return found

    def _has_changing_setting(self, sheet: Sheet) -> bool:
        """Whether rows are measurements. Beside curves' names, another setting than the main one shows nothing."""
        changing = [name for name, column in self._setting_columns(sheet).items() if len(set(sheet.cells(column))) > 1]
        return self.words.main in changing or (bool(changing) and not sheet.holds_words(0))

    def _signal_columns(self, sheet: Sheet) -> list[int]:
        """The columns of numbers that are not settings, labels or counters."""
        if sheet.header:
            columns = [column for column in sheet.columns if self._holds_signals(sheet, column)]
        else:
            columns = list(sheet.columns[1:] if sheet.holds_words(0) else sheet.columns)
        if not columns:
            raise InputError(f"{self.source} holds no curves: it has no column of signals.")
        return columns

    def _holds_signals(self, sheet: Sheet, column: int) -> bool:
        heading = sheet.header[column]
        cells = sheet.cells(column)
        if self.words.is_foreign(heading) and len(set(cells)) > 1:
            raise InputError(
                f"{self.source} has values of {heading}, which is not a setting of this model. "
                f"Choose another model, or head them {self.words.main}."
            )
        if self.words.is_axis(heading) or sheet.holds_words(column):
            return False
        if column == 0 and column in self._setting_columns(sheet).values():
            return False
        # A column that is headed "tube" holds labels, unless it is the only one.
        if column == 0 and heads_names(heading) and len(sheet.columns) > 1 + len(self._setting_columns(sheet)):
            return False
        return not (heads_a_counter(heading) and _counts(cells))

    def _from_columns(self, sheet: Sheet) -> Curves:
        """Each row is a measurement. A column of names that repeat sorts the rows into curves."""
        setting_columns = self._setting_columns(sheet)
        schedule = np.hstack([sheet.numbers([column]) for column in setting_columns.values()])
        keys = [column for column in sheet.columns if column not in setting_columns.values()]
        keys = [column for column in keys if _sorts_into_curves(sheet, column, schedule)]
        columns = [column for column in self._signal_columns(sheet) if column not in keys]
        groups = _groups([row.only(keys).text for row in sheet.rows])
        if not columns:
            raise InputError(self._unshared(joined(setting_columns)))
        if others := _with_other_schedules(groups, schedule):
            # A misspelt name makes a curve of its own, so the message shows two names.
            example = f", as {next(iter(groups))[:40]!r} and {others[0][:40]!r} show"
            raise InputError(self._unshared(joined(setting_columns) + example))

        signals = _signals(sheet, columns)
        headings = [sheet.header[column] for column in columns]
        if keys and len(columns) == 1:
            names = list(groups)
        else:
            names = [f"{key} {heading}".strip() for key in groups for heading in headings]
        first_rows = next(iter(groups.values()))
        return Curves(
            np.vstack([signals[rows].T for rows in groups.values()]),
            tuple(names),
            dict(zip(setting_columns, schedule[first_rows].T, strict=True)),
            _units(sheet, setting_columns),
        )

    def _from_valued_headings(self, sheet: Sheet) -> Curves | None:
        """Each row is a curve, under headings such as "10", "10 ms" or "TE 10". None for another layout."""
        valued = {column: self.words.value(cell) for column, cell in enumerate(sheet.header)}
        headings = {column: heading for column, heading in valued.items() if heading}
        if len(headings) < 2:
            return None
        corner = sheet.header[0]
        values = [heading.value for heading in headings.values()]
        named = {heading.setting for heading in headings.values()} - {None}
        if not named and self.words.is_axis(corner):
            return self._from_corner(sheet, values)
        units = {heading.unit for heading in headings.values()}
        only_numbered = _counts(values) and units == {None}
        if not named and (only_numbered or self._has_changing_setting(sheet)):
            return None
        for column, cell in enumerate(sheet.header[1:], 1):
            if column not in headings and self.words.is_meant_as_value(cell) and not sheet.holds_words(column):
                raise InputError(f"{self.source}: the heading {cell[:40]!r} is not a value, as those beside it are.")
        curves = self._from_rows(sheet, list(headings))
        if len(named) > 1 or len(units) > 1:
            raise InputError(f"The headings of {self.source} do not all give one setting in one unit.")
        if only_numbered:  # As TE1, TE2 and so on.
            return self._with_schedule(curves)
        name = str(named.pop()) if named else self.words.main
        curves.settings[name] = parse_numbers([Row(f"{self.source}, header", tuple(values))], ";")[0]
        if unit := units.pop():
            curves.units[name] = unit
        return curves

    def _from_corner(self, sheet: Sheet, values: Sequence[str]) -> Curves | None:
        """A setting's name in the corner heads the first row, or the first column if that holds its values."""
        if any(map(is_number, sheet.cells(0))) and all(map(meant_as_number, sheet.cells(0))):
            headings_count = _counts(values)
            if headings_count == _counts(sheet.cells(0)):
                raise InputError(
                    f"In {self.source}, {sheet.header[0]!r} could name the first row or the first column. "
                    "Give the curves names that are not numbers."
                )
            if headings_count:
                return None
        lines = [Row(f"{self.source}, header", sheet.header), *sheet.rows]
        turned = list(zip(*(row.cells for row in lines), strict=True))
        rows = [Row(f"{self.source}, column {number}", cells) for number, cells in enumerate(turned[1:], 2)]
        sheet = Sheet("", turned[0], tuple(rows), sheet.separator)
        return self._from_columns(sheet) if self._setting_columns(sheet) else self._from_signals(sheet)

    def _from_signals(self, sheet: Sheet) -> Curves:
        """No setting changes in the table, so the schedule's length tells rows from columns."""
        columns = self._signal_columns(sheet)
        by_rows = self._with_schedule(self._from_rows(sheet, columns))
        headings = [sheet.header[column] if sheet.header else "" for column in columns]
        rows_fit = len(columns) == self.count
        if self._name_column(sheet, columns) is not None or len(sheet.rows) != self.count:
            if not rows_fit:
                raise InputError(
                    f"{self.source} has {counted(len(sheet.rows), 'row')} of {counted(len(columns), 'signal')}, "
                    f"which are not curves of the {self.count} values that the schedule has."
                )
            return by_rows
        if rows_fit:
            raise InputError(
                f"The curves of {self.source} could be its rows or its columns, since both have {self.count} values. "
                f"Add a column headed {self.words.main}, or start each row with its curve's name."
            )
        settings = {name: np.full(len(sheet.rows), values[0]) for name, values in by_rows.settings.items()}
        return Curves(by_rows.data.T, tuple(headings), settings, by_rows.units)

    def _from_rows(self, sheet: Sheet, columns: Sequence[int]) -> Curves:
        """Each row is a curve in these columns. Any column of a setting has one value for the whole table."""
        setting_columns = self._setting_columns(sheet)
        settings = {
            name: self._shared(name, sheet.numbers([column]), len(columns)) for name, column in setting_columns.items()
        }
        names = self._row_names(sheet, columns)
        return Curves(_signals(sheet, columns), names, settings, _units(sheet, setting_columns))

    def _from_cells(self, sheet: Sheet) -> Curves:
        """Each row is a curve, whose signals and settings are lists in one cell each."""
        setting_columns = self._setting_columns(sheet)
        lists = [column for column in sheet.columns if is_list(sheet.rows[0].cells[column])]
        columns = [column for column in lists if column not in setting_columns.values()]
        if len(columns) > 1 and sheet.header:
            columns = [column for column in columns if heads_signals(sheet.header[column])]
        if len(columns) != 1:
            raise InputError(f'{self.source} needs one column with a list of signals in each cell. Head it "signal".')
        data = _lists(sheet, columns[0])
        settings = {
            name: self._shared(name, _lists(sheet, column), data.shape[1]) for name, column in setting_columns.items()
        }
        curves = Curves(data, self._row_names(sheet, lists), settings, _units(sheet, setting_columns))
        return curves if settings else self._with_schedule(curves)

    def _shared(self, name: str, values: np.ndarray, length: int) -> np.ndarray:
        """A setting's `length` values, from its one value or `length` values for each curve."""
        if (values != values[0]).any():
            raise InputError(self._unshared(name))
        if values.shape[1] not in (1, length):
            raise InputError(f"{self.source} has {values.shape[1]} values of {name} for curves of {length}.")
        return np.resize(values[0], length)

    def _name_column(self, sheet: Sheet, signals: Sequence[int]) -> int | None:
        others = [column for column in sheet.columns if column not in signals]
        headed = [column for column in others if sheet.header and heads_names(sheet.header[column])]
        worded = [column for column in others if sheet.holds_words(column)]
        return next(iter(headed + worded), None)

    def _row_names(self, sheet: Sheet, signals: Sequence[int]) -> tuple[str, ...]:
        column = self._name_column(sheet, signals)
        return tuple("" if column is None else row.cells[column] for row in sheet.rows)

    def _with_schedule(self, curves: Curves) -> Curves:
        if self.count is None:
            main = self.words.main
            raise InputError(
                f"{self.source} does not say at which {main} its curves were measured. Head a column or a row of "
                f'those values {main}, or give `settings={{"{main}": VALUES}}`.'
            )
        return curves

    def _unshared(self, name: str) -> str:
        return f"The curves of {self.source} do not share their values of {name}. Give one table for each schedule."


def _signals(sheet: Sheet, columns: Sequence[int]) -> np.ndarray:
    # Spreadsheets put semicolons between cells where the comma is the decimal mark.
    rows = [row.only(columns) for row in sheet.rows]
    return parse_numbers(rows, sheet.separator, comma_is_decimal=sheet.separator == ";")


def _units(sheet: Sheet, setting_columns: Mapping[str, int]) -> dict[str, str]:
    units = {name: Heading.of(sheet.header[column]).unit for name, column in setting_columns.items()}
    return {name: unit for name, unit in units.items() if unit}


def _items(cell: str) -> tuple[str, ...]:
    return tuple(cell.strip("[]").replace(", ", " ").split())


def is_list(cell: str) -> bool:
    """Whether the cell is a list of numbers, and not one number with a space after its thousands."""
    items = _items(cell)
    is_grouped = re.fullmatch(r"\d{1,2} \d{3}([.,]\d+)?", cell)
    return sum(map(is_number, items)) > 1 and all(map(meant_as_number, items)) and not is_grouped


def _lists(sheet: Sheet, column: int) -> np.ndarray:
    """The lists in one column, (rows, items)."""
    rows = [Row(row.place, _items(row.cells[column]) or ("",)) for row in sheet.rows]
    for row in rows:
        if len(row.cells) != len(rows[0].cells):
            raise InputError(
                f"{row.place} has a list of {counted(len(row.filled), 'value')}, but {rows[0].place} has "
                f"{len(rows[0].filled)}. Give one table for each schedule."
            )
    return parse_numbers(rows, BLANKS, comma_is_decimal=sheet.separator == ";")


def _counts(cells: Sequence[str]) -> bool:
    """Whether the cells count up from 0 or from 1."""
    values = [to_float(cell) for cell in cells if is_number(cell)]
    return values in (list(range(len(cells))), list(range(1, len(cells) + 1)))


def _groups(keys: Sequence[str]) -> dict[str, list[int]]:
    """The rows of each key."""
    groups: dict[str, list[int]] = {}
    for row, key in enumerate(keys):
        groups.setdefault(key, []).append(row)
    return groups


def _with_other_schedules(groups: Mapping[str, list[int]], schedule: np.ndarray) -> list[str]:
    """The keys whose rows do not have the settings of the first key's."""
    first = schedule[next(iter(groups.values()))]
    return [key for key, rows in groups.items() if not np.array_equal(schedule[rows], first)]


def _sorts_into_curves(sheet: Sheet, column: int, schedule: np.ndarray) -> bool:
    """Whether a column says which curve each row belongs to: its values recur while the settings change."""
    groups = _groups(sheet.cells(column))
    if len(groups) < 2 or "" in groups:
        return False
    changing = [bool(np.ptp(schedule[rows], axis=0).any()) for rows in groups.values()]
    if heads_names(sheet.header[column]) and len(sheet.columns) > 2:
        return any(changing)
    if sheet.holds_words(column):  # One word that recurs may be a remark.
        return sum(changing) > 1
    return all(changing) and not _with_other_schedules(groups, schedule)
