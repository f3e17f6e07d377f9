"""Lines of text split into cells, and cells read as numbers."""

import csv
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from spinplan.base.errors import InputError

#: The separator of a table whose cells have any number of spaces or tabs between them.
BLANKS = " "

_NUMBER = re.compile(r"[-+]?([0-9]++[.,]?[0-9]*+|[.,][0-9]+)([eE][-+]?[0-9]+)?")
_SPREADSHEET_ERROR = r"#N/A|#[A-Z/0]+[!?]"
# A mistyped or missing number, such as 1O, <5, 10 ms or NaN. It must be reported, and not be taken for a heading.
_FLAWED_NUMBER = re.compile(
    rf"[-+<>~'(]?[.,]?\d\S*(\s+\S{{1,3}})?|[-+]?(nan|inf|n/?a|null|none)|[-?]|{_SPREADSHEET_ERROR}", re.IGNORECASE
)
_COMMENT = re.compile(rf"\s*(?!{_SPREADSHEET_ERROR})[#%]")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
# Between blanks, a cell is a quotation, or a word with any unit that follows it: tsl (s), tsl in s.
_WORD = re.compile(r'"([^"]*)"|([^ \t]+(?: +[(\[][^)\]]{0,20}[)\]]| in [a-z]+)?)')
# Quotation marks around a whole cell. One that stands alone is a ditto mark, and opens nothing.
_QUOTED_CELL = re.compile(r'(?<![^\n,;\t])"(?![\n,;\t])(?:[^"]|"")*+"(?![^\n,;\t])')
# The typographic minus, no-break spaces, and the full-width forms of East Asian keyboards.
_PLAIN = {0x2212: "-", 0xA0: " ", 0x202F: " "} | {code: chr(code - 0xFEE0) for code in range(0xFF01, 0xFF5F)}
_USE_POINTS = "Write decimal points and no thousands separators."


@dataclass(frozen=True)
class Row:
    """The cells of one line. `place` names the line in messages."""

    place: str
    cells: tuple[str, ...]
    is_comment: bool = False

    @property
    def filled(self) -> tuple[str, ...]:
        """The cells that are not empty."""
        return tuple(cell for cell in self.cells if cell)

    @property
    def text(self) -> str:
        """The line without its separators."""
        return " ".join(self.filled)

    def only(self, columns: Sequence[int]) -> Row:
        """The row with these columns alone."""
        return replace(self, cells=tuple(self.cells[column] for column in columns))


def is_number(cell: str) -> bool:
    """Whether the cell holds a finite number, with a decimal point or comma."""
    return bool(_NUMBER.fullmatch(cell)) and math.isfinite(to_float(cell))


def meant_as_number(cell: str) -> bool:
    """Whether the cell holds a number or an attempt at one."""
    return bool(_FLAWED_NUMBER.fullmatch(cell))


def to_float(cell: str) -> float:
    """The value of a cell that `is_number`."""
    return float(cell.replace(",", "."))


def split_rows(text: str, source: object, separator: str | None = None) -> tuple[list[Row], str]:
    """The rows that are not empty, and what separates their cells."""
    text = re.sub(r"(?<=\d)[\xa0\u202f](?=\d{3}\b)", "", text)  # A no-break space only ever groups thousands.
    lines = _numbered_lines(text.translate(_PLAIN))
    separator = separator or _find_separator(list(lines.values()))
    rows = []
    for number, line in lines.items():
        place = f"{source}, line {number}" if len(lines) > 1 else str(source)
        is_comment = bool(_COMMENT.match(line))
        cells = _split(line.lstrip("#% ") if is_comment else line, separator, place)
        if any(cells):
            rows.append(Row(place, cells, is_comment))
    return rows, separator


def parse_numbers(rows: Sequence[Row], separator: str, *, comma_is_decimal: bool = False) -> np.ndarray:
    """Every cell as a finite number, (rows, cells). A mark that may group thousands is refused.

    A comma before three digits is always in doubt, unless the caller knows that `comma_is_decimal`.
    """
    for row in rows:
        for column, cell in enumerate(row.cells):
            if not is_number(cell):
                found = f"{cell[:40]!r} is not a number" if cell else "a value is missing"
                raise InputError(
                    f"{row.place}: {found}. Write plain numbers, such as 12.5, with any unit in the header."
                )
            if column and separator in (",", BLANKS) and re.match(r"0\d", cell):
                raise InputError(f"{row.place}: {cell!r} looks like the tail of the number before it. {_USE_POINTS}")
    _check_marks(rows, comma_is_decimal)
    return np.array([list(map(to_float, row.cells)) for row in rows])


def _check_marks(rows: Sequence[Row], comma_is_decimal: bool) -> None:
    """Refuse numbers whose commas or points could be decimal marks as well as thousands separators."""
    places = {cell: row.place for row in rows for cell in row.cells}
    commas = [cell for cell in places if "," in cell]
    points = [cell for cell in places if "." in cell]
    if commas and points:
        raise InputError(
            f"{places[commas[0]]}: {commas[0]!r} has a comma, but {points[0]!r} has a point. {_USE_POINTS}"
        )
    marked = commas or points
    if not marked or not all(map(_THOUSANDS.fullmatch, marked)):
        return
    bare = [abs(to_float(cell)) for cell in places.keys() - marked]
    # A format that writes 50 bare does not write 1.5 as 1.500; and beside 980, 1.204 is the next number up.
    padded = bool(bare) and any(cell.endswith("0") for cell in marked)
    next_up = bool(bare) and max(100, *map(to_float, marked)) <= max(bare) < 1000
    if padded or next_up or (commas and not comma_is_decimal):
        cell = marked[0]
        whole = re.sub("[.,]", "", cell)
        raise InputError(
            f"{places[cell]}: {cell!r} could be {whole} or {to_float(cell):g}. Write {whole} or {to_float(cell):.4f}."
        )


def _numbered_lines(text: str) -> dict[int, str]:
    """The lines by their numbers. A break within a quoted cell, as in a heading above its unit, becomes a space."""
    lines, number = {}, 1
    for line in _QUOTED_CELL.sub(lambda cell: cell[0].replace("\n", "\0"), text).split("\n"):
        lines[number] = line.replace("\0", " ")
        number += 1 + line.count("\0")
    return lines


def _find_separator(lines: Sequence[str]) -> str:
    """Judged on the lines of data alone, because a title may hold any punctuation."""
    with_digits = [line.strip() for line in lines if re.search(r"\d", line) and not _COMMENT.match(line)]
    data = [line for line in with_digits if re.match(r'[";,\s]*[-+.]?\d', line)] or with_digits[-1:]
    data = [re.sub(r'"[^"]*"', "0", line) for line in data]
    for separator in "\t;|":
        if sum(separator in line for line in data) > len(data) / 2:
            return separator
    for line in data:
        has_only_decimal_commas = " " in line and ", " not in line and all(map(is_number, line.split()))
        if "," in line and not has_only_decimal_commas:
            return ","
    return BLANKS


def _split(line: str, separator: str, place: str) -> tuple[str, ...]:
    if not line.strip(";, \t"):  # A spreadsheet's empty row.
        return ()
    if separator == BLANKS:
        return tuple((quoted or word).strip() for quoted, word in _WORD.findall(line))
    try:
        return tuple(cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True)))
    except csv.Error as error:
        raise InputError(f"{place} cannot be split into cells: {error}.") from error
