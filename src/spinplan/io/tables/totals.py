"""The totals that spreadsheets add under and beside a table. They were not measured.

A total is known by its name and by its numbers together, since a region may be called "Total" too.
"""

import re
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from spinplan.io.tables.cells import is_number, to_float
from spinplan.io.tables.curve_layouts import Curves
from spinplan.io.tables.sheets import Sheet

_TOTAL = re.compile(r"((grand )?totals?|sum):?", re.IGNORECASE)
#: Cells are exported as they are shown, so a sum of rounded numbers is off by up to this share.
_ROUNDING = 0.01


def without_total_row(sheet: Sheet) -> Sheet:
    """The table without a last row that is called a total, and whose numbers are all the sums of those above."""
    *rows, last = sheet.rows
    if not rows or not _TOTAL.fullmatch(last.filled[0]):
        return sheet
    rest = replace(sheet, rows=tuple(rows))
    for column, cell in enumerate(last.cells):
        if not cell or cell == last.filled[0]:
            continue
        parts = [to_float(part) for part in rest.cells(column) if is_number(part)]
        if not is_number(cell) or not _is_sum(to_float(cell), parts):
            return sheet
    return rest


def without_total_curve(curves: Curves) -> Curves:
    """The curves without a last one that is called a total, and is the sum of the others."""
    if _TOTAL.fullmatch(curves.names[-1]) and _is_sum(curves.data[-1], curves.data[:-1]):
        return replace(curves, data=curves.data[:-1], names=curves.names[:-1])
    return curves


def _is_sum(total: ArrayLike, parts: ArrayLike) -> bool:
    return np.allclose(total, np.asarray(parts).sum(axis=0), rtol=_ROUNDING, atol=0)
