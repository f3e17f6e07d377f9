"""Regions and comparisons as sentences and tables. Each function reads a result's `summary()`."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from spinplan.base.text import Block, TextTable, labelled, number, percent

Summary = Mapping[str, Any]


def regions_table(title: str, regions: Sequence[Summary]) -> TextTable:
    """One row a labelled region."""
    header = ["region", "good voxels", "median", "mean", "SD"]
    has_fits = any(math.isfinite(region["mean_signal"]) for region in regions)
    if has_fits:
        header += ["mean signal's fit", "its error"]
    rows = []
    for region in regions:
        good = f"{region['valid']:,} of {region['voxels']:,}"
        median = number(region["median"]) + (" (biased by lost voxels)" if region["biased"] else "")
        row = [region["name"], good, median, number(region["mean"]), number(region["sd"])]
        if has_fits:
            row += [number(region["mean_signal"]), number(region["mean_signal_sd"], 2)]
        rows.append(row)
    return TextTable(f"{title} by region", header, rows)


def comparison_blocks(summary: Summary) -> list[Block]:
    """Errors against a reference, repeatability, regions and regression."""
    blocks: list[Block] = []
    unit = summary["unit"]
    if summary["error"]:
        rows = [[label, *_error_cells(scores)] for label, scores in summary["error"].items()]
        blocks.append(TextTable("Against the reference", ["map", *_error_header(unit)], rows))
    for label, regions in summary["region_errors"].items():
        rows = [[region["name"], *_error_cells(region)] for region in regions]
        blocks.append(TextTable(f"Error of {label} by region", ["region", *_error_header(unit)], rows))
    if variation := summary["repeatability"]:
        blocks.append(
            f"RMS coefficient of variation: {percent(variation['voxelwise'])} over {variation['count']:,} voxels, "
            f"{percent(variation['regionwise'])} for region means."
        )
    blocks += [regions_table(labelled(label, unit), regions) for label, regions in summary["regions"].items()]
    if summary["regression"]:
        blocks.append(_regression_table(summary["regression"], summary["rate_unit"]))
    return blocks


def _error_header(unit: str) -> list[str]:
    return ["MNAE", "NRMSE", labelled("RMSE", unit), labelled("bias", unit), "voxels", "failed"]


def _error_cells(scores: Summary) -> list[str]:
    return [
        percent(scores["mnae"]),
        percent(scores["nrmse"]),
        number(scores["rmse"], 3),
        number(scores["bias"], 3),
        f"{scores['count']:,}",
        f"{scores['failed']:,}",
    ]


def _regression_table(lines: Mapping[str, Summary], unit: str) -> TextTable:
    rows = [
        [label, number(line["slope"]), number(line["intercept"]), number(line["r2"], 5)]
        for label, line in lines.items()
    ]
    return TextTable(f"Rate ({unit}) against concentration", ["map", "slope", "intercept", "R²"], rows)
