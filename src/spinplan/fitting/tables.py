"""Maps as sentences and tables."""

from collections.abc import Mapping
from typing import Any

from spinplan.analysis.tables import regions_table
from spinplan.base.text import Block, TextTable, labelled, number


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
