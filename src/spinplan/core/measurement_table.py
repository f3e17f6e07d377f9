"""Long settings as a table with one row for each measurement."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from spinplan.base.text import LONGEST_LIST, TextTable, labelled, number


def measurement_tables(
    settings: Mapping[str, Any], units: Mapping[str, str], channels: Sequence[str]
) -> list[TextTable]:
    """The table of those `settings` that are too long for a sentence and that change; none if there are no such.

    Args:
        settings: Each is (measurements) or (measurements, size); or with `channels`, (channels, frames, ...).
        units: The unit of each.
        channels: Their names, if the scan has any.
    """
    columns = {}
    for name, values in settings.items():
        if np.size(values) <= LONGEST_LIST or not np.ptp(values):
            continue
        rows = zip(channels, values, strict=True) if channels and np.ndim(values) > 1 else [("", values)]
        for channel, row in rows:
            cells = [", ".join(map(number, np.ravel(each))) for each in row]
            columns[labelled(f"{channel} {name}".lstrip(), units[name])] = cells
    if not columns:
        return []
    step = "frame" if channels else "measurement"
    numbered = [[str(index), *row] for index, row in enumerate(zip(*columns.values(), strict=True), 1)]
    return [TextTable(f"The schedule by {step}", [step, *columns], numbered)]
