"""Text split into cells, and cells read as numbers, however a spreadsheet or a person wrote them."""

import csv
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

from spinplan.base.errors import InputError

_NUMBER = re.compile(r"[-+]?([0-9]+[.,]?[0-9]*|[.,][0-9]+)([eE][-+]?[0-9]+)?")
# Also a mistyped or missing number, which must be reported and not be taken for a heading.
_MEANT_AS_NUMBER = re.compile(
    r"[-+<>~'(]?[.,]?\d\S*(\s+\S{1,3})?|[-+]?(nan|inf|n/?a|null|none)|#[A-Z/0]+[!?]?|[-?]", re.IGNORECASE
)
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_WORD = re.compile(r'"([^"]*)"|([^ \t]+(?: +[(\[][^)\]]{0,20}[)\]]| in [a-z]+)?)')
# Typographic and full-width forms of the characters that give a table its meaning.
_PLAIN = {0x2212: "-", 0xA0: " ", 0x202F: " "} | {code: chr(code - 0xFEE0) for code in range(0xFF01, 0xFF5F)}
_QUOTED = re.compile(r'"[^"]*"')


@dataclass(frozen=True)
class Row:
    """The cells of one line. `place` names the line in messages."""

    place: str
    cells: tuple[str, ...]

    @property
    def filled(self) -> tuple[str, ...]:
        """The cells that are not empty."""
        return tuple(cell for cell in self.cells if cell)


@dataclass(frozen=True)
class Sheet:
    """A table's title and header rows, its data rows, and what separates its cells (a space for any blanks)."""

    head: tuple[Row, ...]
    body: tuple[Row, ...]
    separator: str


def is_number(cell: str) -> bool:
    """Whether the cell holds a number, with a decimal point or comma."""
    return len(cell) < 100 and bool(_NUMBER.fullmatch(cell))


def meant_as_number(cell: str) -> bool:
    """Whether the cell holds a number or an attempt at one."""
    return bool(_MEANT_AS_NUMBER.fullmatch(cell))


def split_sheet(text: str, source: object, separator: str | None = None) -> Sheet:
    """Split a table. Empty rows go; comments, and rows of words above the first numbers, form the head."""
    text = re.sub(r"(?<=\d)[\xa0\u202f](?=\d{3}\b)", "", text)  # A no-break space only ever groups thousands.
    lines = text.translate(_PLAIN).split("\n")
    separator = separator or _separator(lines)
    rows, comments = [], set()
    for number, line in enumerate(lines, 1):
        place = f"{source}, line {number}" if len(lines) > 1 else str(source)
        if _is_comment(line):
            comments.add(place)
            line = line.lstrip("#% ")
        if (row := Row(place, _split(line, separator, place))).filled:
            rows.append(row)
    data = [row for row in rows if row.place not in comments]
    first = next((row for row in data if meant_as_number(row.filled[0])), None)
    # Otherwise every row starts with its name.
    first = first or next((row for row in data if any(map(is_number, row.filled))), None)
    if first is None:
        raise InputError(f"{source} holds no numbers.")
    head, body = rows[: rows.index(first)], data[data.index(first) :]
    _check_head([row for row in head if row.place not in comments], first)
    return Sheet(tuple(head), tuple(body), separator)


def parse_numbers(rows: Sequence[Row], separator: str) -> list[list[float]]:
    """Every cell as a finite number, under one decimal mark. A mark that may group thousands is refused."""
    cells = [(row.place, column, cell) for row in rows for column, cell in enumerate(row.cells)]
    for place, column, cell in cells:
        if not is_number(cell) or not math.isfinite(float(cell.replace(",", "."))):
            found = f"{cell[:40]!r} is not a number" if cell else "a value is missing"
            raise InputError(f"{place}: {found}. Write plain numbers, such as 12.5, with any unit in the header.")
        if column and separator in ", " and re.match(r"0\d", cell):
            raise InputError(
                f"{place}: {cell!r} looks like the tail of the number before it. "
                "Write decimal points and no thousands separators."
            )
    commas, points = ([(place, cell) for place, _, cell in cells if mark in cell] for mark in ",.")
    if commas and points:
        raise InputError(
            f"{commas[0][0]}: {commas[0][1]!r} has a comma, but {points[0][1]!r} has a point. "
            "Write decimal points and no thousands separators."
        )
    marked = commas or points
    # A format that writes 50 bare does not write 1.5 as 1.500, so beside bare numbers such a point groups thousands.
    doubtful = commas or (len(points) < len(cells) and any(cell.endswith("0") for _, cell in points))
    if doubtful and all(_GROUPED.fullmatch(cell) for _, cell in marked):
        place, cell = marked[0]
        whole, decimal = re.sub("[.,]", "", cell), cell.replace(",", ".")
        raise InputError(f"{place}: {cell!r} could be {whole} or {float(decimal):g}. Write {whole} or {decimal}0.")
    return [[float(cell.replace(",", ".")) for cell in row.cells] for row in rows]


def _check_head(head: Sequence[Row], first: Row) -> None:
    """A first row of data with a flaw in it must not pass for a heading."""
    for index, row in enumerate(head):
        flawed = len(row.filled) == len(first.filled) and any(map(is_number, row.filled))
        if index and row is head[-1] and len(head[index - 1].filled) == len(first.filled):
            numbered = sum(is_number(cell.split()[-1]) for cell in row.filled)
            flawed = flawed or numbered == 1 or (bool(first.cells[0]) and not row.cells[0])
        if flawed:
            raise InputError(
                f"{row.place}: {' '.join(row.filled)[:40]!r} is neither a header nor a full row of data. "
                "Mend it, or start a title line with #."
            )


def _is_comment(line: str) -> bool:
    return line.lstrip().startswith(("#", "%")) and not re.match(r"\s*#(N/A|[A-Z/0]+[!?])", line)


def _separator(lines: Sequence[str]) -> str:
    """Judged on the lines of data alone, because a title may hold any punctuation."""
    filled = [line.strip() for line in lines if re.search(r"\d", line) and not _is_comment(line)]
    data = [line for line in filled if re.match(r'[";,\s]*[-+.]?\d', line)] or filled[-1:]
    bare = [_QUOTED.sub("0", line) for line in data]
    for separator in "\t;|":
        if 2 * sum(separator in line for line in bare) > len(bare):
            return separator
    commas = [line for line in bare if "," in line]
    spaced = all(" " in line and ", " not in line and all(map(is_number, line.split())) for line in commas)
    return " " if spaced else ","


def _split(line: str, separator: str, place: str) -> tuple[str, ...]:
    if separator == " ":
        blank = not line.strip(";, \t")  # A spreadsheet's empty row.
        return () if blank else tuple((quoted or word).strip() for quoted, word in _WORD.findall(line))
    try:
        return tuple(cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True), ()))
    except csv.Error as error:
        raise InputError(f"{place} cannot be split into cells: {error}.") from error
