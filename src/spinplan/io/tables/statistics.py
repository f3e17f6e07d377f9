"""The statistics that image viewers export beside a region's mean. They are no curves."""

import re
from dataclasses import replace

from spinplan.io.tables.sheets import Sheet

# A word ends at a digit or an underscore too, as in ImageJ's Mean1 and StdDev1.
_MEAN = re.compile(r"(?<![a-z])(mean|average|signal)(?![a-z])")
_OTHER = re.compile(r"(?<![a-z])(sd|st(d|andard)?[ ._]*dev(iation)?|std|sem|min|max|area|count|voxels)(?![a-z])")


def without_statistics(sheet: Sheet) -> Sheet:
    """The table without a column such as "SD" beside "Mean", or "Tube 1 SD" beside "Tube 1" or "Tube 1 mean"."""
    headings = [cell.lower() for cell in sheet.header]
    regions = {_region(heading, _MEAN) for heading in headings if heading.strip() and not _OTHER.search(heading)}
    kept = [
        column
        for column, heading in enumerate(headings)
        if not (_OTHER.search(heading) and _region(heading, _OTHER) in regions)
    ]
    if len(kept) == len(headings):
        return sheet
    header = tuple(sheet.header[column] for column in kept)
    return replace(sheet, header=header, rows=tuple(row.only(kept) for row in sheet.rows))


def _region(heading: str, statistic: re.Pattern[str]) -> str:
    """What a heading names apart from the statistic."""
    return " ".join(re.sub(r"[\s_()\[\]]", " ", statistic.sub(" ", heading)).split())
