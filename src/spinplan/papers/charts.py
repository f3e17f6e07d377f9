"""Charts as data, and the one function that draws them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import ArrayLike

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# The palette of Okabe and Ito, which colour-blind readers can tell apart.
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#777777")
_STYLES: dict[str, dict[str, Any]] = {
    "line": {},
    "dashed": {"linestyle": "--"},
    "joined": {"marker": "o", "markersize": 4},
    "points": {"linestyle": "", "marker": "o", "markersize": 4},
    "cloud": {"linestyle": "", "marker": ".", "markersize": 3, "alpha": 0.3, "label": None},
    "cross": {"linestyle": "", "marker": "x", "markersize": 9, "markeredgewidth": 2, "color": "black"},
}


@dataclass(frozen=True)
class Curve:
    """Points with a `band` of lower and upper values. Curves that share a `colour` belong together.

    A "cloud" gets no entry in the legend, where its dots would be too small to tell apart.
    """

    label: str
    x: ArrayLike
    y: ArrayLike
    style: str = "line"
    band: tuple[ArrayLike, ArrayLike] | None = None
    colour: int | None = None


@dataclass(frozen=True)
class Plot:
    """Curves on one pair of axes. `log` names the logarithmic ones, and `limits` cut the vertical one."""

    title: str
    x: str
    y: str
    curves: Sequence[Curve]
    log: Literal["", "x", "y", "xy"] = ""
    limits: tuple[float, float] | None = None


@dataclass(frozen=True)
class Picture:
    """A map (rows, columns), NaN where it is blank. Over `anatomy` of the same field of view, it has an `opacity`."""

    title: str
    label: str
    values: np.ndarray
    limits: tuple[float, float]
    anatomy: np.ndarray | None = None
    opacity: np.ndarray | None = None


@dataclass(frozen=True)
class Chart:
    """Panels in rows of `columns`."""

    title: str
    panels: Sequence[Plot | Picture]
    columns: int = 2

    def points(self) -> list[tuple[str, str, float, float]]:
        """The panel, curve, x and y of every point that is plotted."""
        return [
            (panel.title, curve.label, x, y)
            for panel in self.panels
            if isinstance(panel, Plot)
            for curve in panel.curves
            for x, y in zip(np.ravel(curve.x), np.ravel(curve.y), strict=True)
        ]


def draw(chart: Chart) -> "Figure":
    """The chart as a figure that belongs to no window."""
    from matplotlib.figure import Figure

    columns = min(chart.columns, len(chart.panels))
    rows = -(-len(chart.panels) // columns)
    figure = Figure(figsize=(max(4.8 * columns, 7), 3.7 * rows + 0.4), layout="constrained")
    figure.suptitle(chart.title)
    for place, panel in enumerate(chart.panels, 1):
        axes = figure.add_subplot(rows, columns, place)
        axes.set_title(panel.title, fontsize="medium")
        if isinstance(panel, Plot):
            _plot(axes, panel)
        else:
            _picture(axes, panel)
    return figure


def _plot(axes: "Axes", plot: Plot) -> None:
    for index, curve in enumerate(plot.curves):
        colour = _COLOURS[(index if curve.colour is None else curve.colour) % len(_COLOURS)]
        style: dict[str, Any] = {"color": colour, "label": curve.label, **_STYLES[curve.style]}
        axes.plot(curve.x, curve.y, **style)
        if curve.band is not None:
            axes.fill_between(curve.x, *curve.band, color=colour, alpha=0.2, linewidth=0)
    axes.set(xlabel=plot.x, ylabel=plot.y, **{f"{axis}scale": "log" for axis in plot.log})
    if plot.limits is not None:
        axes.set_ylim(*plot.limits)
    axes.spines[["top", "right"]].set_visible(False)
    if len(plot.curves) > 1:
        axes.legend(fontsize="small", framealpha=0.7)


def _picture(axes: "Axes", picture: Picture) -> None:
    from cmcrameri import cm

    extent, (low, high) = (0, 1, 0, 1), picture.limits
    if picture.anatomy is not None:
        axes.imshow(picture.anatomy, cmap="gray", extent=extent, vmax=np.quantile(picture.anatomy, 0.995))
    shown = axes.imshow(
        picture.values,
        cmap=cm.vik if low == -high else cm.batlow,
        vmin=low,
        vmax=high,
        alpha=picture.opacity,
        extent=extent,
        interpolation="nearest",
    )
    axes.set(xticks=[], yticks=[], facecolor="0.85")
    axes.figure.colorbar(shown, ax=axes, label=picture.label)
