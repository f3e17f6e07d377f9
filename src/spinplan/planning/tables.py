"""Plans and evaluations as sentences and tables. Each function reads a result's `summary()`."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from spinplan.base.text import DASH, LONGEST_LIST, Block, TextTable, duration, labelled, number, percent, schedule

Summary = Mapping[str, Any]


def plan_blocks(summary: Summary) -> list[Block]:
    """A plan's headline, its figures beside the usual schedules, and its assumptions."""
    return [summary["headline"], *plan_details(summary), assumptions_table(summary)]


def plan_details(summary: Summary) -> list[Block]:
    """A plan beside the usual schedules, and whatever that table has no room for."""
    blocks: list[Block] = [_schedules_table({"designed": summary, **summary["alternatives"]}, summary)]
    for name in summary["varied"]:
        blocks += _long_setting(name, summary)
    if summary["cost_interval"]:
        low, high = map(number, summary["cost_interval"])
        cost = number(summary["cost"])
        blocks.append(f"{summary['criterion']} on fresh noise: {cost} (95% interval {low} to {high}).")
    if summary["objective"] is not None:
        blocks.append(f"Objective (log variance + roughness penalty): {summary['objective']:.4f}")
    return blocks


def evaluation_blocks(summary: Summary) -> list[Block]:
    """An evaluation's figures, its sweeps and its assumptions."""
    sweeps = [table for name in summary["sweeps"] for table in sweep_tables(summary, name)]
    return [*evaluation_details(summary), *sweeps, assumptions_table(summary)]


def evaluation_details(summary: Summary) -> list[Block]:
    """The precision of each parameter, and any other schedules beside this one."""
    blocks: list[Block] = [_precision_table(summary)]
    if summary["alternatives"]:
        blocks.append(_schedules_table({summary["label"]: summary, **summary["alternatives"]}, summary))
    return blocks


def sweep_tables(summary: Summary, swept: str) -> list[TextTable]:
    """For each target, its error against the `swept` quantity: the estimator's if one ran, else the bound."""
    sweep = summary["sweeps"][swept]
    simulated = "error" in summary

    def error(figures: Summary, target: str) -> str:
        return number(figures["error"][target]["rmse"] if simulated else figures["sd"][target], 3)

    tables = []
    for target in summary["targets"]:
        rows = [[label, *(error(figures, target) for figures in each)] for label, each in sweep["results"].items()]
        title = f"{'RMSE' if simulated else 'SD bound'} of {_labelled(target, summary)} against {swept}"
        tables.append(TextTable(title, ["schedule", *map(number, sweep["values"])], rows))
    return tables


def tradeoff_table(summary: Summary) -> TextTable:
    """One row for each point of the summary's "tradeoff": a schedule, its scan time and its precision."""
    varied, targets = summary["varied"], summary["targets"]
    rows = [
        [
            *(schedule(point["settings"][name]) for name in varied),
            duration(point["duration"]),
            *(percent(point["relative_sd"][name]) for name in targets),
        ]
        for point in summary["tradeoff"]
    ]
    return TextTable("Precision against scan time", [*varied, "scan time", *(f"{name} SD" for name in targets)], rows)


def assumptions_table(summary: Summary) -> TextTable:
    """What was taken for granted."""
    return TextTable("Assumptions", ["quantity", "assumed"], list(summary["assumptions"].items()))


def _long_setting(name: str, summary: Summary) -> Iterator[str]:
    """Every value of a setting that the table gives only the range of."""
    values = summary["settings"][name]
    if np.size(values) <= LONGEST_LIST:
        return
    channels = summary["channels"] if np.ndim(values) > 1 else [""]
    for channel, row in zip(channels, np.atleast_2d(values), strict=True):
        listed = ", ".join(number(value, 3) for value in row)
        yield f"{channel} {name} ({summary['units'][name]}): {listed}".lstrip()


def _precision_table(summary: Summary) -> TextTable:
    errors = summary.get("error")
    title, header = "Precision", ["parameter", "SD bound", "relative", "at worst"]
    if errors:
        title += f" ({summary['estimator']}, {summary['trials']:,} trials)"
        header += ["MNAE", "NRMSE", "RMSE", "bias"]
    rows = []
    for name, sd in summary["sd"].items():
        row = [_labelled(name, summary), number(sd)]
        row += [percent(summary[key].get(name)) for key in ("relative_sd", "worst_relative_sd")]
        if errors:
            error = errors.get(name, {})
            row += [percent(error.get("mnae")), percent(error.get("nrmse"))]
            row += [number(error.get("rmse")), number(error.get("bias"), 2)]
        rows.append(row)
    return TextTable(title, header, rows)


def _schedules_table(schedules: Mapping[str, Summary], summary: Summary) -> TextTable:
    """One row a schedule: the settings in which they differ, the scan time and the precision of each target."""
    each = list(schedules.values())
    first = each[0]
    columns = {}
    for name, values in first["settings"].items():
        if any(other["settings"].get(name) != values for other in each):
            columns[_labelled(name, summary)] = [schedule(other["settings"].get(name, math.nan)) for other in each]
    if first["duration"]:
        columns["scan time"] = [duration(other["duration"]) for other in each]
    for name in summary["targets"]:
        columns[f"{name} SD"] = [percent(other["relative_sd"].get(name)) for other in each]
        if "error" in first:
            errors = [other.get("error", {}).get(name, {}) for other in each]
            columns[f"{name} MNAE"] = [percent(error.get("mnae")) for error in errors]
    title = "Mean relative error"
    if any(DASH in column for column in columns.values()):
        title += f" ({DASH}: not identifiable)"
    return TextTable(title, ["schedule", *columns], list(zip(schedules, *columns.values(), strict=True)))


def _labelled(name: str, summary: Summary) -> str:
    return labelled(name, summary["units"].get(name, ""))
