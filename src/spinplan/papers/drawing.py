"""Draws a paper's figures in the look of the reports."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from spinplan.base.text import labelled
from spinplan.papers.figures import PaperFigure, Picture, Plot, Style
from spinplan.report.charts import TEXT, colour, headline, legend, logarithmic_y, name_axes, panels
from spinplan.report.colours import colour_map, palette

#: Matplotlib's options for each style of curve.
_STYLES: dict[Style, dict[str, Any]] = {
    "line": {},
    "dashed": {"linestyle": "--"},
    "joined": {"marker": "o", "markersize": 3},
    "points": {"linestyle": "", "marker": "o", "markersize": 3},
    "cloud": {"linestyle": "", "marker": ".", "markersize": 3, "alpha": 0.3},
    "cross": {"linestyle": "", "marker": "x", "markersize": 9, "markeredgewidth": 2, "color": "black"},
}
#: The anatomy is white from this quantile up, so that a few bright voxels do not darken the rest.
_WHITE_QUANTILE = 0.995
#: A picture needs no labels on its left, so it moves over by this many inches to make room for its colour bar.
_PICTURE_SHIFT = 0.6


def draw(content: PaperFigure) -> Figure:
    """A Matplotlib figure that belongs to no window. Panels share one legend wherever that is unambiguous."""
    figure, all_axes = panels(len(content.panels), height=3.1, columns=content.columns, titled=True)
    legends = {}
    for axes, panel in zip(all_axes, content.panels, strict=True):
        axes.set_title(panel.title, **TEXT)
        if isinstance(panel, Picture):
            _draw_picture(axes, panel)
            continue
        lines = _draw_plot(axes, panel)
        if len(lines) > 1:
            legends[axes] = lines

    if shared := _shared_legend(list(legends.values())):
        legend(figure, shared)
    else:
        for axes, lines in legends.items():
            axes.legend(lines.values(), lines, fontsize=8, framealpha=0.7, handlelength=1.5)
    headline(figure, content.title)
    return figure


def _draw_plot(axes: Axes, plot: Plot) -> dict[str, Line2D]:
    """Draw the curves, and give the lines that belong in a legend by their labels."""
    lines = {}
    for index, curve in enumerate(plot.curves):
        shade = colour(index if curve.colour is None else curve.colour)
        options: dict[str, Any] = {"color": shade} | _STYLES[curve.style]
        (line,) = axes.plot(curve.x, curve.y, **options)
        if curve.band is not None:
            axes.fill_between(curve.x, *curve.band, color=shade, alpha=0.2, linewidth=0)
        if curve.style != "cloud":
            lines[curve.label] = line
    if "x" in plot.log:
        axes.set_xscale("log")
    if "y" in plot.log:
        logarithmic_y(axes)
    if plot.limits is not None:
        axes.set_ylim(*plot.limits)
    name_axes(axes, plot.x_label, plot.y_label)
    return lines


def _shared_legend(legends: Sequence[Mapping[str, Line2D]]) -> dict[str, Line2D]:
    """The entries of all `legends`, or none if a label has two looks or a look has two labels."""
    shared: dict[str, Line2D] = {}
    for lines in legends:
        for label, line in lines.items():
            if _look(shared.setdefault(label, line)) != _look(line):
                return {}
    looks = {_look(line) for line in shared.values()}
    return shared if len(looks) == len(shared) else {}


def _look(line: Line2D) -> tuple[object, ...]:
    return line.get_color(), line.get_linestyle(), line.get_marker()


def _draw_picture(axes: Axes, picture: Picture) -> None:
    whole_view = (0, 1, 0, 1)
    if picture.anatomy is not None:
        white = np.quantile(picture.anatomy, _WHITE_QUANTILE)
        axes.imshow(picture.anatomy, cmap="gray", extent=whole_view, vmax=white)
    low, high = picture.limits
    colours = "vik" if low == -high else colour_map(picture.quantity, picture.unit)
    image = axes.imshow(
        picture.values,
        cmap=ListedColormap(palette(colours)),
        vmin=low,
        vmax=high,
        alpha=picture.opacity,
        extent=whole_view,
        interpolation="nearest",
    )
    axes.set(xticks=[], yticks=[], facecolor="0.85")
    axes.spines[:].set_visible(False)

    shift = _PICTURE_SHIFT * axes.figure.dpi / axes.figure.bbox.width
    axes.set_position(axes.get_position(original=True).translated(-shift, 0))
    bar = axes.figure.colorbar(image, cax=axes.inset_axes((1.03, 0, 0.05, 1)))
    bar.set_label(labelled(picture.quantity, picture.unit), **TEXT)
    bar.ax.tick_params(labelsize=9, length=3)
