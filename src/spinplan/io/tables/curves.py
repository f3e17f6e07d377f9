"""Tables of measured curves, such as those of NMR tubes or the means of regions."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from spinplan.base import limits
from spinplan.base.errors import InputError
from spinplan.base.text import counted
from spinplan.io.tables.cells import BLANKS, Row, is_number, split_rows
from spinplan.io.tables.curve_headings import Vocabulary, heads_names
from spinplan.io.tables.curve_layouts import CurveReader, Curves, is_list
from spinplan.io.tables.sheets import Sheet, has_decimal_commas
from spinplan.io.tables.statistics import without_statistics
from spinplan.io.tables.totals import without_total_curve, without_total_row
from spinplan.io.text import read_text

__all__ = ["Curves", "is_curve_table", "read_curves"]

_SUFFIXES = (".csv", ".tsv", ".txt")
#: A schedule in a table and the same one as typed may be rounded differently, by this share.
_ROUNDING = 5e-3


def is_curve_table(path: str | Path) -> bool:
    """Whether the name is that of a text table."""
    return Path(path).suffix.lower() in _SUFFIXES


def read_curves(
    path: str | Path, settings: Mapping[str, Sequence[str]], count: int | None = None, schedule: ArrayLike | None = None
) -> Curves:
    """Read curves that share one schedule.

    `settings` maps each setting of the model to the headings that may name it. Its first is the one that changes
    along a curve, which values without a name belong to. `count` is the length of a schedule that the user gave, and
    `schedule` its values of the setting that changes.
    """
    words = Vocabulary(settings)
    sheet = without_total_row(without_statistics(_read_sheet(Path(path), words)))
    curves = without_total_curve(CurveReader(str(path), words, count).read(sheet))
    length = curves.data.shape[1]
    limits.MEASUREMENTS.check(length, path)
    if count is not None and length != count:
        raise InputError(f"The curves of {path} have {counted(length, 'value')}, but the schedule has {count}.")
    if schedule is not None and _starts_with_schedule(curves, np.ravel(schedule)):
        curves = replace(curves, data=curves.data[1:], names=curves.names[1:])
    return replace(curves, names=_distinct(curves.names))


def _starts_with_schedule(curves: Curves, schedule: np.ndarray) -> bool:
    """Whether the first of several curves has no name, and holds the schedule in some unit."""
    first = curves.data[0]
    if len(curves.names) < 2 or curves.names[0] or first.shape != schedule.shape or first.max() <= 0:
        return False
    return np.allclose(first / first.max(), schedule / schedule.max(), rtol=_ROUNDING, atol=0)


def _read_sheet(path: Path, words: Vocabulary) -> Sheet:
    text = read_text(path)
    head, body, separator = _split(text, path)
    if separator == "," and has_decimal_commas(head, body):
        head, body, separator = _split(text, path, BLANKS)
    if not _starts_with_header(head, body, words):
        return Sheet.of(head, body, separator)
    sheet = Sheet.of([], body, separator)
    return replace(sheet, header=sheet.rows[0].cells, rows=sheet.rows[1:])


def _starts_with_header(head: Sequence[Row], body: Sequence[Row], words: Vocabulary) -> bool:
    """Whether the first row with numbers is a header, as "te,1,2" and "name,10,20" are."""
    first = body[0]
    if len(body) < 2 or len(first.filled) < 2 or any(map(is_list, first.cells)):
        return False
    # Spreadsheets may leave empty columns on the left.
    margin = min(row.cells.index(row.filled[0]) for row in body)
    corner = first.cells[margin]
    has_header = bool(head) and len(head[-1].filled) > 1 and len(head[-1].cells) == len(first.cells)
    return words.is_axis(corner) or (not has_header and (not corner or heads_names(corner)))


def _split(text: str, path: Path, separator: str | None = None) -> tuple[list[Row], list[Row], str]:
    """The rows above the first that holds a number, the rows from it on, and their separator."""
    rows, separator = split_rows(text, path, separator)
    for start, row in enumerate(rows):
        if not row.is_comment and any(is_number(cell) or is_list(cell) for cell in row.cells):
            head = [row for row in rows[:start] if not row.is_comment] or rows[:start]
            return head, [row for row in rows[start:] if not row.is_comment], separator
    raise InputError(f"{path} holds no numbers.")


def _distinct(names: Sequence[str]) -> tuple[str, ...]:
    """Names with the curve's number, from 1, in place of a missing one and after one that recurs."""
    uses = Counter(names)
    distinct = []
    for number, name in enumerate(names, 1):
        if not name:
            distinct.append(f"curve {number}")
        elif uses[name] > 1:
            distinct.append(f"{name} ({number})")
        else:
            distinct.append(name)
    return tuple(distinct)
