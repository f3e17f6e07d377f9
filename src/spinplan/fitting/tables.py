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
    kind = f"{summary['noise']} of {summary['coils']:.3g} coils" if (summary["coils"] or 1) > 1 else summary["noise"]
    misfit = f" The median misfit is {summary['median_misfit']:.2g} sigma." if summary["median_misfit"] else ""
    regions = summary.get("regions", {})
    fates = ", ".join(f"{count:,} {label}" for label, count in summary["voxels"].items())
    held = [f"{name} from a map" if x == "map" else f"{name} = {number(x)}" for name, x in summary["known"].items()]
    title = f"{summary['model']} by {summary['estimator']}"
    return [
        TextTable(title, ["map", "median", "quartiles", "median error"], rows),
        f"Noise: {kind}, sigma {level}.{misfit}",
        " ".join([f"Voxels: {fates}.", *map(_on_bound, summary["on_bounds"])]),
        *([f"Held: {', '.join(held)}."] if held else []),
        *(regions_table(name, regions[name]) for name in summary["targets"] if name in regions),
    ]


def _on_bound(row: Mapping[str, Any]) -> str:
    fates = [f"{row[fate]:,} {fate}" for fate in ("lost", "kept") if row[fate]]
    return f"On the {row['side']} bound of {row['parameter']}, {number(row['value'])}: {', '.join(fates)}."
