"""Regions and comparisons as sentences and tables. Each function reads a result's `summary()`."""

from collections.abc import Mapping, Sequence
from typing import Any

from spinplan.base.text import Block, TextTable, number, percent

Summary = Mapping[str, Any]


def regions_table(title: str, regions: Sequence[Summary]) -> TextTable:
    """One row a labelled region."""
    rows = [
        [
            region["name"],
            f"{region['valid']:,} of {region['voxels']:,}",
            *(number(region[key]) for key in ("median", "mean", "sd")),
        ]
        for region in regions
    ]
    return TextTable(f"{title} by region", ["region", "good voxels", "median", "mean", "SD"], rows)


def comparison_blocks(summary: Summary) -> list[Block]:
    """Errors against a reference, repeatability, regions and regression."""
    blocks: list[Block] = []
    if summary["error"]:
        blocks.append(_errors_table(summary["error"]))
    if variation := summary["repeatability"]:
        blocks.append(
            f"RMS coefficient of variation: {percent(variation['voxelwise'])} over {variation['count']:,} voxels, "
            f"{percent(variation['regionwise'])} for region means."
        )
    blocks += [regions_table(label, regions) for label, regions in summary["regions"].items()]
    if summary["regression"]:
        blocks.append(_regression_table(summary["regression"], summary["rate_unit"]))
    return blocks


def _errors_table(errors: Mapping[str, Summary]) -> TextTable:
    rows = [
        [
            label,
            percent(scores["mnae"]),
            percent(scores["nrmse"]),
            number(scores["bias"], 3),
            f"{scores['count']:,}",
            f"{scores['failed']:,}",
        ]
        for label, scores in errors.items()
    ]
    return TextTable("Against the reference", ["map", "MNAE", "NRMSE", "bias", "voxels", "failed"], rows)


def _regression_table(lines: Mapping[str, Summary], unit: str) -> TextTable:
    rows = [
        [label, number(line["slope"]), number(line["intercept"]), number(line["r2"], 5)]
        for label, line in lines.items()
    ]
    return TextTable(f"Rate ({unit}) against concentration", ["map", "slope", "intercept", "R²"], rows)
