"""Results as tables of text, for the terminal, notebooks and reports alike. It reads only their `summary()`."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from html import escape
from typing import Any

import numpy as np

Summary = Mapping[str, Any]


@dataclass(frozen=True)
class Table:
    """Rows of text under a header."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]


def to_html(blocks: Sequence[str | Table]) -> str:
    """Sentences and tables as HTML, with all text escaped."""

    def row(cells: Sequence[str], tag: str) -> str:
        return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"

    return "".join(
        f"<p>{escape(block)}</p>"
        if isinstance(block, str)
        else f"<table><caption>{escape(block.title)}</caption>{row(block.header, 'th')}"
        + "".join(row(cells, "td") for cells in block.rows)
        + "</table>"
        for block in blocks
    )


def number(value: float | None, digits: int = 4) -> str:
    """A figure, or a dash where there is none."""
    if value is None or not math.isfinite(value):
        return "–"
    return f"{value:,.0f}" if 10**digits <= abs(value) < 1e9 else f"{value:.{digits}g}"


def percent(fraction: float | None) -> str:
    """A fraction in percent."""
    return "–" if fraction is None or not math.isfinite(fraction) else f"{number(100 * fraction, 3)}%"


def duration(seconds: float | None) -> str:
    """A scan time."""
    if seconds is None or seconds < 120:
        return "–" if seconds is None else f"{seconds:.4g} s"
    return "{} min {:02d} s".format(*divmod(round(seconds), 60))


def schedule(values: Any, most: int = 12) -> str:
    """A setting's values; for a long one, their range in each channel."""
    rows = np.atleast_2d(values)
    if rows.size <= most:
        return "; ".join(", ".join(map(number, row.flat)) for row in rows)
    return "; ".join(" to ".join(dict.fromkeys(number(x, 3) for x in (row.min(), row.max()))) for row in rows)


def plan_blocks(summary: Summary) -> list[str | Table]:
    """A plan beside the usual schedules."""
    blocks: list[str | Table] = [
        summary["headline"],
        comparison_table({"designed": summary, **summary["alternatives"]}, summary),
    ]
    for name in summary["varied"]:
        if np.size(values := summary["settings"][name]) > 12:
            labels = summary["channels"] if np.ndim(values) > 1 else [""]
            for label, row in zip(labels, np.atleast_2d(values), strict=True):
                blocks.append(
                    f"{label} {name} ({summary['units'][name]}): ".lstrip() + ", ".join(number(x, 3) for x in row)
                )
    if summary["cost_interval"]:
        low, high = map(number, summary["cost_interval"])
        blocks.append(
            f"{summary['criterion']} on fresh noise: {number(summary['cost'])} (95% interval {low} to {high})."
        )
    if summary["objective"] is not None:
        blocks.append(f"Objective (log variance + roughness penalty): {summary['objective']:.4f}")
    return [*blocks, assumptions_table(summary)]


def evaluation_blocks(summary: Summary) -> list[str | Table]:
    """The precision of each parameter, then any other schedules and sweeps."""
    errors = summary.get("error", {})
    header = ["parameter", "SD bound", "relative", "at worst", *(["MNAE", "NRMSE", "RMSE", "bias"] if errors else [])]
    rows = []
    for name, sd in summary["sd"].items():
        relative = [percent(summary[key].get(name)) for key in ("relative_sd", "worst_relative_sd")]
        error = errors.get(name, {})
        found = [
            percent(error.get("mnae")),
            percent(error.get("nrmse")),
            number(error.get("rmse")),
            number(error.get("bias"), 2),
        ]
        rows.append([_labelled(name, summary), number(sd), *relative, *found][: len(header)])
    title = "Precision" + (f" ({summary['estimator']}, {summary['trials']:,} trials)" if errors else "")
    blocks: list[str | Table] = [Table(title, header, rows)]
    if summary.get("alternatives"):
        blocks.append(comparison_table({summary["label"]: summary, **summary["alternatives"]}, summary))
    for swept, sweep in summary.get("sweeps", {}).items():
        for target in summary["targets"]:
            figures = [
                [label, *(number(e["error"][target]["rmse"] if errors else e["sd"][target], 3) for e in results)]
                for label, results in sweep["results"].items()
            ]
            title = f"{'RMSE' if errors else 'SD bound'} of {_labelled(target, summary)} against {swept}"
            blocks.append(Table(title, ["schedule", *map(number, sweep["values"])], figures))
    return [*blocks, assumptions_table(summary)]


def comparison_table(schedules: Mapping[str, Summary], summary: Summary) -> Table:
    """One row a schedule: its settings, scan time and the precision of each target."""
    targets, first = summary["targets"], next(iter(schedules.values()))
    shown = [n for n, x in first["settings"].items() if any(s["settings"].get(n) != x for s in schedules.values())]
    columns = {
        _labelled(n, summary): [schedule(s["settings"].get(n, math.nan)) for s in schedules.values()] for n in shown
    }
    if first["duration"]:
        columns["scan time"] = [duration(s["duration"]) for s in schedules.values()]
    for name in targets:
        columns[f"{name} SD"] = [percent(s["relative_sd"].get(name)) for s in schedules.values()]
        if "error" in first:
            columns[f"{name} MNAE"] = [
                percent(s.get("error", {}).get(name, {}).get("mnae")) for s in schedules.values()
            ]
    title = "Mean relative error" + " (–: not identifiable)" * any("–" in column for column in columns.values())
    return Table(title, ["schedule", *columns], list(zip(schedules, *columns.values(), strict=True)))


def assumptions_table(summary: Summary) -> Table:
    """What was taken for granted."""
    return Table("Assumptions", ["quantity", "assumed"], list(summary["assumptions"].items()))


def maps_blocks(summary: Summary) -> list[str | Table]:
    """The spread of each map, the noise, and the fate of the voxels."""
    rows = [
        [
            f"{name} ({m['unit']})" if m["unit"] else name,
            number(m["median"]),
            " to ".join(map(number, m["quartiles"] or ())),
            number(m["median_sd"], 3),
        ]
        for name, m in summary["maps"].items()
    ]
    level = (
        "unknown"
        if summary["sigma"] is None
        else f"{', '.join(map(number, summary['sigma']))} ({summary['noise_source']})"
    )
    return [
        Table(f"{summary['model']} by {summary['estimator']}", ["map", "median", "quartiles", "median error"], rows),
        f"Noise: {summary['noise']}, sigma {level}.",
        "Voxels: " + ", ".join(f"{count:,} {label}" for label, count in summary["voxels"].items()) + ".",
        *(regions_table(name, regions) for name, regions in summary.get("regions", {}).items()),
    ]


def regions_table(title: str, regions: Sequence[Summary]) -> Table:
    """One row a labelled region."""
    rows = [
        [r["name"], f"{r['valid']:,} of {r['voxels']:,}", *(number(r[key]) for key in ("median", "mean", "sd"))]
        for r in regions
    ]
    return Table(f"{title} by region", ["region", "good voxels", "median", "mean", "SD"], rows)


def comparison_blocks(summary: Summary) -> list[str | Table]:
    """Errors against a reference, repeatability, regions and regression."""
    blocks: list[str | Table] = []
    if summary["error"]:
        rows = [
            [
                label,
                percent(e["mnae"]),
                percent(e["nrmse"]),
                number(e["bias"], 3),
                f"{e['count']:,}",
                f"{e['failed']:,}",
            ]
            for label, e in summary["error"].items()
        ]
        blocks.append(Table("Against the reference", ["map", "MNAE", "NRMSE", "bias", "voxels", "failed"], rows))
    if cv := summary["repeatability"]:
        blocks.append(
            f"RMS coefficient of variation: {percent(cv['voxelwise'])} over {cv['count']:,} voxels, "
            f"{percent(cv['regionwise'])} for region means."
        )
    blocks += [regions_table(label, regions) for label, regions in summary["regions"].items()]
    if summary["regression"]:
        rows = [
            [label, number(r["slope"]), number(r["intercept"]), number(r["r2"], 5)]
            for label, r in summary["regression"].items()
        ]
        blocks.append(
            Table(f"Rate ({summary['rate_unit']}) against concentration", ["map", "slope", "intercept", "R²"], rows)
        )
    return blocks


def _labelled(name: str, summary: Summary) -> str:
    return f"{name} ({unit})" if (unit := summary["units"].get(name)) else name
