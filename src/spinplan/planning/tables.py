"""Plans and evaluations as sentences and tables. Each function reads a result's `summary()`."""

import math
from collections.abc import Mapping
from typing import Any

from spinplan.base.text import DASH, Block, TextTable, duration, labelled, number, percent, schedule
from spinplan.core.measurement_table import measurement_tables

Summary = Mapping[str, Any]


def plan_blocks(summary: Summary) -> list[Block]:
    """A plan's headline, its figures beside the usual schedules, and its assumptions."""
    return [summary["headline"], *plan_details(summary), assumptions_table(summary)]


def plan_details(summary: Summary) -> list[Block]:
    """A plan beside the usual schedules, and whatever that table has no room for."""
    blocks: list[Block] = [_schedules_table({"designed": summary, **summary["alternatives"]}, summary)]
    varied = {name: summary["settings"][name] for name in summary["varied"]}
    blocks += measurement_tables(varied, summary["units"], summary["channels"])
    if (extra := summary["cost_of_revealing"]) is not None:
        blocks.append(
            f"Keeping enough separate settings to reveal a misfit adds {percent(max(extra, 0))} to the error."
        )
    if summary["cost_interval"]:
        low, high = map(number, summary["cost_interval"])
        cost = number(summary["cost"])
        blocks.append(f"{summary['criterion']} on fresh noise: {cost} (95% interval {low} to {high}).")
    if summary["objective"] is not None:
        blocks.append(
            f"The search minimised the log of the variance plus a penalty on roughness: {summary['objective']:.4f}."
        )
    return [*blocks, *exposure_tables(summary)]


def evaluation_blocks(summary: Summary) -> list[Block]:
    """An evaluation's figures, its sweeps and its assumptions."""
    sweeps = [table for name in summary["sweeps"] for table in sweep_tables(summary, name)]
    return [*evaluation_details(summary), *sweeps, assumptions_table(summary)]


def evaluation_details(summary: Summary) -> list[Block]:
    """The precision of each parameter, and any other schedules beside this one."""
    blocks: list[Block] = [_precision_table(summary)]
    if summary["alternatives"]:
        blocks.append(_schedules_table({summary["label"]: summary, **summary["alternatives"]}, summary))
    return [*blocks, *exposure_tables(summary), *study_blocks(summary)]


def exposure_tables(summary: Summary) -> list[TextTable]:
    """For each target, its shift under each departure from the model, with a column for each schedule."""
    departures = list(summary["exposure"].values())
    tables = []
    for target in summary["targets"] if departures else ():
        rows = [
            [each["description"], *(_signed(shifts[target]) for shifts in each["shift"].values())]
            for each in departures
        ]
        title = f"Exposure: the shift of {target} if typical tissue departs from the model"
        tables.append(TextTable(title, ["departure", *departures[0]["shift"]], rows))
    return tables


def study_blocks(summary: Summary) -> list[Block]:
    """What a study with this scan could detect, if that was asked."""
    if not summary["study"]:
        return []
    asked = next(iter(summary["study"].values()))["options"]
    columns = {"noise": "SD from noise", "within_subject": "SD within a subject"}
    columns |= {"least_detectable_change": "least detectable change"}
    counts = {"paired_subjects": "subjects, each scanned twice"} if asked["change"] else {}
    if asked["change"] and asked["between_subjects"] is not None:
        counts |= {"subjects_per_group": "subjects in each of two groups"}
    rows = [
        [name, *(percent(size[key]) for key in columns), *(f"{size[key]:,}" for key in counts)]
        for name, size in summary["study"].items()
    ]
    voxels = asked["region_voxels"]
    title = "A study of one voxel" if voxels == 1 else f"A study of the mean of {number(voxels)} voxels"
    title += f", at {percent(asked['significance'])} significance"
    if asked["change"]:
        title += f", to detect {percent(asked['change'])} with {percent(asked['power'])} power"
    return [TextTable(title, ["quantity", *columns.values(), *counts.values()], rows)]


def sweep_tables(summary: Summary, swept: str) -> list[TextTable]:
    """For each target, its error against the `swept` quantity: the whole error where there is one, else the bound."""
    sweep = summary["sweeps"][swept]
    is_whole = any("error" in figures for each in sweep["results"].values() for figures in each)

    def error(figures: Summary, target: str) -> str:
        return number(figures["error"][target]["rmse"] if "error" in figures else figures["sd"][target], 3)

    tables = []
    for target in summary["targets"]:
        rows = [[label, *(error(figures, target) for figures in each)] for label, each in sweep["results"].items()]
        title = f"{'RMSE' if is_whole else 'SD bound'} of {_labelled(target, summary)} against {swept}"
        tables.append(TextTable(title, ["schedule", *map(number, sweep["values"])], rows))
    return tables


def tradeoff_table(summary: Summary) -> TextTable:
    """One row for each point of the summary's "tradeoff": a schedule, its scan time and its precision."""
    varied, targets = summary["varied"], summary["targets"]
    is_whole = all("predicted" in point for point in summary["tradeoff"])
    rows = [
        [
            *(schedule(point["settings"][name]) for name in varied),
            duration(point["duration"]),
            *(percent(point["predicted"][name]["rms"] if is_whole else point["relative_sd"][name]) for name in targets),
        ]
        for point in summary["tradeoff"]
    ]
    errors = [f"{name} {'RMS' if is_whole else 'SD'}" for name in targets]
    return TextTable("Precision against scan time", [*varied, "scan time", *errors], rows)


def assumptions_table(summary: Summary) -> TextTable:
    """What was taken for granted."""
    return TextTable("Assumptions", ["quantity", "assumed"], list(summary["assumptions"].items()))


def _precision_table(summary: Summary) -> TextTable:
    errors = summary.get("error")
    title, header = "Precision", ["parameter", "SD bound", "relative", "at worst"]
    if errors:
        source = f"{summary['estimator']}, {summary['trials']:,} trials" if "estimator" in summary else "predicted"
        title += f" and whole error ({source})"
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
        if "predicted" in first:
            predicted = [other.get("predicted", {}).get(name, {}) for other in each]
            columns[f"{name} bias"] = [_signed(error.get("relative_bias")) for error in predicted]
            columns[f"{name} RMS"] = [percent(error.get("rms")) for error in predicted]
        if "error" in first:
            errors = [other.get("error", {}).get(name, {}) for other in each]
            columns[f"{name} MNAE"] = [percent(error.get("mnae")) for error in errors]
    title = "Mean relative error"
    if any(DASH in column for column in columns.values()):
        title += f" ({DASH}: not identifiable)"
    return TextTable(title, ["schedule", *columns], list(zip(schedules, *columns.values(), strict=True)))


def _signed(fraction: float | None) -> str:
    if fraction is None or not math.isfinite(fraction):
        return DASH
    return f"{round(100 * fraction, 1) + 0:+.1f}%"


def _labelled(name: str, summary: Summary) -> str:
    return labelled(name, summary["units"].get(name, ""))
