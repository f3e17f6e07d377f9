"""Figures of a plan or an evaluation. Each takes either, or the `DesignCurves` of several schedules."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from spinplan.base.text import labelled, number
from spinplan.core.abscissa import abscissa
from spinplan.planning.curves import Curve, DesignCurves
from spinplan.planning.evaluation import Evaluation, Sweep
from spinplan.planning.plan import Plan
from spinplan.planning.two_settings import two_settings
from spinplan.report.charts import TEXT, colour, error_lines, legend, name_axes, name_rows, panels
from spinplan.report.two_settings import schedule_in_plane

Design = Plan | Evaluation | DesignCurves

# Apart from the colours of the schedules, which share these figures.
TISSUE_SHADES = ("#b6bcc6", "#6b7280", "#111827")
#: A longer scan is drawn in minutes, and so many measurements get small dots.
_MOST_SECONDS, _CROWDED = 240, 16
CHANNEL_SHADES = ("#111827", "#9ca3af", "#7c2d12", "#4c1d95")


def schedule(design: Design) -> Figure:
    """The samples on the signal curves, and the settings of each schedule."""
    design_curves = _curves_of(design)
    scan = design_curves.scan
    if names := two_settings(scan):
        return schedule_in_plane(design_curves, names)
    rows = [(name, channel) for name in scan.model.sampled_settings for channel in range(scan.channels)]
    figure, (first, *rest) = panels(1 + (len(rows) or 1))
    handles = draw_signals(first, design_curves)
    if not rows:
        _draw_samples(rest[0], design_curves)
        legend(figure, handles)
        return figure
    first.legend(handles.values(), handles, frameon=False, fontsize=8, handlelength=1, borderaxespad=0)
    for axes, (name, channel) in zip(rest, rows, strict=True):
        lines = {}
        for index, (label, other) in enumerate(design_curves.scans.items()):
            values = other.with_defaults[name]
            values = values[channel].ravel() if values.ndim else np.full(other.count, values)
            steps = 1 + np.arange(values.size) * other.count / values.size
            style: dict[str, Any] = {"linewidth": 1.1 if index else 2.4, "zorder": 2 if index else 3}
            (lines[label],) = axes.plot(steps, values, color=colour(index), **style)
        title = f"{scan.model.channels[channel]} {name}" if scan.model.channels else name
        name_axes(axes, abscissa(scan).label, labelled(title, scan.model.settings[name].unit))
    legend(figure, lines)
    return figure


def error_across_tissue(design: Design) -> Figure:
    """Each target's bound against its true value, for every schedule. The range of the prior is shaded."""
    design_curves = _curves_of(design)
    figure, axes = panels(len(design_curves.assumptions.roles.targets))
    legend(figure, draw_errors(axes, design_curves))
    return figure


def precision_against_time(design: Design) -> Figure:
    """Each target's bound for longer or shorter scans."""
    timing = _curves_of(design).against_time
    figure, all_axes = panels(len(timing.curves))
    for axes, (target, curves) in zip(all_axes, timing.curves.items(), strict=True):
        minutes = timing.timed and np.nanmax(next(iter(curves.values())).x) > _MOST_SECONDS
        scaled = {label: Curve(x / (60 if minutes else 1), y) for label, (x, y) in curves.items()}
        lines = error_lines(axes, scaled, marker="" if timing.kind == "stopped" else "o")
        length = f"scan time ({'min' if minutes else 's'})" if timing.timed else "measurements"
        name_axes(axes, length, f"SD of {target} (%)")
    legend(figure, lines)
    return figure


def sensitivity(design: Design) -> Figure:
    """Each target's bound when one assumption at a time takes a lower or a higher value."""
    design_curves = _curves_of(design)
    typical, moved = design_curves.sensitivity
    figure, all_axes = panels(len(typical), height=0.9 + 0.26 * len(moved), left=2.3, columns=2)
    units = design_curves.scan.model.units | {"noise": "×"}
    for axes, (target, centre) in zip(all_axes, typical.items(), strict=True):
        curves = {name: by_target[target] for name, by_target in moved.items()}
        errors = 100 * np.array([[*y, centre] for _, y in curves.values()])
        errors[~np.isfinite(errors)] = np.nan
        rows, marks = np.arange(len(curves)), {}
        axes.hlines(rows, np.fmin.reduce(errors, axis=1), np.fmax.reduce(errors, axis=1), color="#d1d5db", linewidth=5)
        for side, label in enumerate(("lower value", "higher value")):
            (marks[label],) = axes.plot(errors[:, side], rows, "oD"[side], color=colour(side), markersize=6 - side)
        marks["typical tissue"] = axes.axvline(errors[0, 2], color="#374151", linewidth=0.9, linestyle="--")
        name_rows(axes, [f"{n} {number(x[0], 3)} to {number(x[1], 3)} {units[n]}" for n, (x, _) in curves.items()])
        for row in rows[np.isnan(errors).any(axis=1)]:
            axes.text(1, row, "not identifiable", transform=axes.get_yaxis_transform(), ha="right", **TEXT)
        name_axes(axes, f"SD of {target} (%)")
    legend(figure, marks)
    return figure


def sweep(result: Sweep) -> Figure:
    """Each target's error against the swept quantity: the fitter's RMSE where there was one, else the bound."""
    first = next(iter(result.results.values()))[0]
    targets, units = first.assumptions.roles.targets, first.scan.model.units
    figure, all_axes = panels(len(targets))
    for axes, target in zip(all_axes, targets, strict=True):
        curves = {
            label: Curve(np.array(result.values), np.array([_swept_error(e, target) for e in each]))
            for label, each in result.results.items()
        }
        lines = error_lines(axes, curves, scale=1, marker="o")
        swept = labelled(result.name, units.get(result.name, ""))
        name_axes(axes, swept, labelled(f"{'RMSE' if first.estimator else 'SD'} of {target}", units[target]))
    legend(figure, lines)
    return figure


def draw_signals(axes: Axes, design_curves: DesignCurves) -> dict[str, Any]:
    """Draw the chosen schedule's samples on its signal curves. Gives the lines by their labels."""
    scan, signals = design_curves.scan, design_curves.signals
    x = abscissa(scan).values
    handles = {}
    order = np.argsort(x, kind="stable")
    for index, (tissue, (samples, curve)) in enumerate(signals.items()):
        for channel, y in enumerate(samples):
            label = scan.model.channels[channel] if scan.model.channels else tissue
            shade = TISSUE_SHADES[index] if len(signals) > 1 else CHANNEL_SHADES[channel % len(CHANNEL_SHADES)]
            (handles[label],) = axes.plot(*(curve or (x[order], y[order])), color=shade, linewidth=1.3)
            dots = shade if scan.model.channels else colour(0)
            axes.plot(x, y, "o", color=dots, markersize=6 if scan.count < _CROWDED else 3, zorder=3)
    axes.set_ylim(bottom=axes.get_ylim()[0] if axes.dataLim.ymin < 0 else 0)
    name_axes(axes, abscissa(scan).label, "signal")
    return handles


def draw_errors(all_axes: list[Axes], design_curves: DesignCurves) -> dict[str, Any]:
    """Draw each target's error across tissue in its own panel. Gives the lines by their labels."""
    for axes, (target, curves) in zip(all_axes, design_curves.across_tissue.items(), strict=True):
        lines = error_lines(axes, curves)
        if prior := design_curves.assumptions.ranges.get(target):
            axes.axvspan(*prior.support, color="#eef3f9", zorder=0)
        name_axes(axes, labelled(target, design_curves.scan.model.units[target]), f"SD of {target} (%)")
    return lines


def _draw_samples(axes: Axes, design_curves: DesignCurves) -> None:
    """One row of dots a schedule. Repeats of a value are stacked."""
    name = abscissa(design_curves.scan).name
    for row, (label, scan) in enumerate(design_curves.scans.items()):
        values, counts = np.unique(scan.arrays[name] if name else np.arange(1, scan.count + 1), return_counts=True)
        offsets = np.concatenate([np.arange(n) for n in counts]) * min(
            0.04 * len(design_curves.scans), 0.4 / counts.max()
        )
        axes.plot(np.repeat(values, counts), row - offsets, "o", color=colour(row), markersize=5, zorder=3)
        axes.axhline(row, color="#e5e7eb", linewidth=1)
        axes.text(0, row + 0.1, label, transform=axes.get_yaxis_transform(), va="top", color=colour(row), **TEXT)
    name_rows(axes, [""] * len(design_curves.scans))
    name_axes(axes, abscissa(design_curves.scan).label)


def _swept_error(evaluation: Evaluation, target: str) -> float:
    if evaluation.estimator:
        return evaluation.error[target].rmse if target in evaluation.error else np.nan
    return evaluation.sd.get(target, np.nan)


def _curves_of(design: Design) -> DesignCurves:
    return design if isinstance(design, DesignCurves) else DesignCurves.of(design)
