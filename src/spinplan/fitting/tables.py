"""Maps as sentences and tables."""

from collections.abc import Mapping, Sequence
from typing import Any

from spinplan.analysis.tables import regions_table
from spinplan.base.text import Block, TextTable, labelled, number

#: The fits of more curves than this are left to their file.
_MOST_CURVES = 100


def curve_tables(fits: Sequence[Mapping[str, Any]]) -> list[TextTable]:
    """The table of `Maps.curve_fits`, if there are some and not too many."""
    if not 0 < len(fits) <= _MOST_CURVES:
        return []
    rows = [[cell if isinstance(cell, str) else number(cell) for cell in row.values()] for row in fits]
    return [TextTable("Each curve", list(fits[0]), rows)]


def maps_blocks(summary: Mapping[str, Any]) -> list[Block]:
    """The spread of each map, the noise, the fate of the voxels and any regions, from `Maps.summary()`."""
    rows = [
        [
            labelled(name, spread["unit"]),
            number(spread["median"]),
            " to ".join(map(number, spread["quartiles"] or ())),
            number(spread["median_sd"], 3),
        ]
        for name, spread in summary["maps"].items()
    ]
    level = "unknown"
    if summary["sigma"] is not None:
        level = f"{', '.join(map(number, summary['sigma']))} ({summary['noise_source']})"
    fates = ", ".join(f"{count:,} {label}" for label, count in summary["voxels"].items())
    title = f"{summary['model']} by {summary['estimator']}"
    return [
        TextTable(title, ["map", "median", "quartiles", "median error"], rows),
        f"Noise: {summary['noise']}, sigma {level}.",
        f"Voxels: {fates}.",
        *(regions_table(name, regions) for name, regions in summary.get("regions", {}).items()),
    ]
