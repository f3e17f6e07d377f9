"""A paper's figures as data, so that each can be written both as a picture and as a table of its points."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

#: How a curve is drawn. "joined" is a line with a dot at each point, and a "cloud" is many faint dots.
Style = Literal["line", "dashed", "joined", "points", "cloud", "cross"]


@dataclass(frozen=True)
class PlottedCurve:
    """Points (x, y), with the way to draw them.

    Attributes:
        label: The curve's name in the legend. A cloud is left out there, since its dots are too small to tell apart.
        band: The lower and upper edge of a shaded band, at each x.
        colour: The number of a line colour, for curves that belong together. Without it, the curve's place in its plot.
    """

    label: str
    x: ArrayLike
    y: ArrayLike
    style: Style = "line"
    band: tuple[ArrayLike, ArrayLike] | None = None
    colour: int | None = None


@dataclass(frozen=True)
class Plot:
    """Curves on one pair of axes.

    Attributes:
        x_label, y_label: What the axes show, with their units.
        log: The axes that are logarithmic.
        limits: The ends of the vertical axis. Without them, it holds every point.
    """

    title: str
    x_label: str
    y_label: str
    curves: Sequence[PlottedCurve]
    log: Literal["", "x", "y", "xy"] = ""
    limits: tuple[float, float] | None = None


@dataclass(frozen=True)
class Picture:
    """One slice of a map, in the colours that a report gives its `quantity`.

    Attributes:
        values: The map (rows, columns) in `unit`, NaN where it is blank.
        limits: The ends of the colour scale. If they lie evenly about zero, the colours show the sign.
        anatomy: An image of the same field of view, at any resolution, to draw under the map.
        opacity: How much of the anatomy each voxel (rows, columns) hides, from 0 to 1.
    """

    title: str
    quantity: str
    unit: str
    values: np.ndarray
    limits: tuple[float, float]
    anatomy: np.ndarray | None = None
    opacity: np.ndarray | None = None


@dataclass(frozen=True)
class PaperFigure:
    """One numbered figure of a paper: panels in rows of `columns`."""

    title: str
    panels: Sequence[Plot | Picture]
    columns: int = 2

    @property
    def plots(self) -> list[Plot]:
        """The panels that hold curves."""
        return [panel for panel in self.panels if isinstance(panel, Plot)]

    def points(self) -> list[tuple[str, str, float, float]]:
        """The panel's title, the curve's label, x and y for every point that is plotted."""
        points = []
        for plot in self.plots:
            for curve in plot.curves:
                pairs = zip(np.ravel(curve.x), np.ravel(curve.y), strict=True)
                points += [(plot.title, curve.label, x, y) for x, y in pairs]
        return points
