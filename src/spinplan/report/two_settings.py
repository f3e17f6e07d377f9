"""The schedule of a design that chooses two settings, such as a lock's time and its frequency."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from spinplan.base.text import labelled, number, with_unit
from spinplan.planning.curves import DesignCurves
from spinplan.planning.two_settings import cuts
from spinplan.report.charts import colour, legend, name_axes, panels

# Apart from the colours of the schedules, which share the figure.
_SHADES = ("#111827", "#6b7280", "#a16207", "#b6bcc6")
_RIVAL_MARKERS = "x+123"


def schedule_in_plane(design_curves: DesignCurves, names: tuple[str, ...]) -> Figure:
    """The samples on the typical tissue's signal along each setting, and every schedule in the plane of the two."""
    scan = design_curves.scan
    units = scan.model.units
    figure, (*sides, plane) = panels(3, height=3)
    for axes, (along, other) in zip(sides, (names, names[::-1]), strict=True):
        for shade, cut in zip(_SHADES, cuts(scan, along, other, design_curves.assumptions.typical), strict=False):
            label = with_unit(f"{other} {number(cut.held)}", units[other])
            axes.plot(*cut.curve, color=shade, linewidth=1.3, label=label)
            axes.plot(*cut.samples, "o", color=colour(0), markersize=5, zorder=3)
        if axes.lines:
            axes.legend(frameon=False, fontsize=8, handlelength=1, borderaxespad=0)
        axes.set_ylim(bottom=min(axes.dataLim.ymin, 0))
        name_axes(axes, labelled(along, units[along]), "signal")
    legend(figure, _draw_plane(plane, design_curves, names))
    return figure


def _draw_plane(axes: Axes, design_curves: DesignCurves, names: tuple[str, ...]) -> dict[str, Line2D]:
    """One mark for each pair of values. Where the chosen schedule repeats one, the count stands beside it."""
    marks = {}
    for index, (label, scan) in enumerate(design_curves.scans.items()):
        pairs, counts = np.unique(np.column_stack([scan.arrays[name] for name in names]), axis=0, return_counts=True)
        marker = _RIVAL_MARKERS[(index - 1) % len(_RIVAL_MARKERS)] if index else "o"
        (marks[label],) = axes.plot(*pairs.T, marker, color=colour(index), markersize=5, zorder=2 if index else 3)
        for pair, count in zip(pairs, counts, strict=True):
            if count > 1 and not index:
                axes.annotate(f"×{count}", pair, (0, 5), textcoords="offset points", ha="center", fontsize=8)
    axes.margins(0.1)
    name_axes(axes, *(labelled(name, design_curves.scan.model.units[name]) for name in names))
    return marks
