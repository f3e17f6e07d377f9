"""The common look of figures. Margins are set in inches, since a layout engine would double the time to draw."""

import base64
import io
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator

from spinplan.planning.curves import Curve
from spinplan.report.colours import LINES

WIDTH = 9.0
#: Labels come from users, so a dollar sign must not start a formula.
TEXT: dict[str, Any] = {"parse_math": False, "fontsize": 9.5}


class Chart(Figure):
    """A figure that shows in a notebook even though pyplot is not loaded."""

    def _repr_png_(self) -> bytes:
        picture = io.BytesIO()
        self.savefig(picture, format="png")
        return picture.getvalue()


def labelled(name: str, unit: str) -> str:
    """A quantity with its unit."""
    return f"{name} ({unit})" if unit else name


def panels(count: int, *, height: float = 2.7, left: float = 0.8, columns: int = 3) -> tuple[Figure, list[Axes]]:
    """A figure of `count` panels, each `height` inches with its labels."""
    columns = min(count, 2 if count == 4 else columns)
    rows = -(-count // columns)
    total, margin = rows * height + 0.05, 0 if count > 1 else 0.14 * WIDTH
    figure, cell = Chart(figsize=(WIDTH, total)), (WIDTH - 2 * margin) / columns
    axes = []
    for row, column in (divmod(index, columns) for index in range(count)):
        x, y = margin + column * cell + left, (rows - 1 - row) * height + 0.55
        panel = figure.add_axes((x / WIDTH, y / total, (cell - left - 0.2) / WIDTH, (height - 0.65) / total))
        panel.spines[["top", "right"]].set_visible(False)
        panel.tick_params(labelsize=9, length=3)
        panel.xaxis.set_major_locator(MaxNLocator(7 if columns < 3 else 4, steps=[1, 2, 5, 10]))
        panel.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
        axes.append(panel)
    return figure, axes


def name_axes(axes: Axes, x: str, y: str = "") -> None:
    """Label a panel. Fixed positions spare Matplotlib from measuring every tick label."""
    axes.set_xlabel(x, **TEXT)
    axes.set_ylabel(y, **TEXT)
    width, height = np.divide(axes.bbox.size, axes.figure.dpi)
    axes.xaxis.set_label_coords(0.5, -0.29 / height)
    axes.yaxis.set_label_coords(-0.56 / width, 0.5)


def legend(figure: Figure, handles: Mapping[str, Any]) -> None:
    """Name the lines, in room that is added above the panels."""
    width, height = figure.get_size_inches()
    columns = int(np.clip(width / (0.45 + 0.07 * max(map(len, handles))), 1, len(handles)))
    taller = height + 0.12 + 0.16 * -(-len(handles) // columns)
    figure.set_size_inches(width, taller)
    for axes in figure.axes:
        axes.set_position(tuple(np.multiply(axes.get_position().bounds, [1, height / taller] * 2)))
    box = figure.legend(
        handles.values(),
        ["label"] * len(handles),
        loc="upper center",
        ncols=columns,
        frameon=False,
        fontsize=9,
        borderaxespad=0.1,
        columnspacing=1.2,
        handlelength=1.5,
        labelspacing=0.1,
    )
    for text, label in zip(box.get_texts(), handles, strict=True):
        text.set(text=label, parse_math=False)


def colour(index: int) -> str:
    """The colour of a line."""
    return LINES[index % len(LINES)]


def error_lines(axes: Axes, curves: Mapping[str, Curve], scale: float = 100, marker: str = "") -> dict[str, Any]:
    """Draw errors, the first in bold. Gives the lines by their labels for a legend."""
    shown = scale * np.concatenate([y[np.isfinite(y) & (y > 0)] for _, y in curves.values()])
    if shown.size and shown.max() > 12 * shown.min():
        axes.set(yscale="log", ylim=(0.8 * shown.min(), min(1.2 * shown.max(), 100 * shown.min())))
        axes.yaxis.set(major_locator=LogLocator(subs=(1, 2, 5)), minor_locator=NullLocator())
        axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    else:
        axes.set_ylim(0, 1.08 * shown.max() if shown.size else 1)
    axes.grid(axis="y", color="#e5e7eb", linewidth=0.6)
    lines = {}
    for index, (label, (x, y)) in enumerate(curves.items()):
        y = np.where(np.isfinite(y), scale * y, np.nan)
        (line,) = axes.plot(x, y, color=colour(index), marker=marker, markersize=4)
        line.set(linewidth=1.4 if index else 2.4, zorder=2 if index else 3)
        remark = " (not identifiable)" if np.isnan(y).all() else " (off scale)"
        lines[label if (y <= axes.get_ylim()[1]).any() else label + remark] = line
    return lines


def name_rows(axes: Axes, labels: Sequence[str]) -> None:
    """Label rows 0, 1, ... from the top down."""
    short = [label if len(label) < 29 else f"{label[:27]}…" for label in labels]
    axes.set_yticks(range(len(labels)), short, **{**TEXT, "fontsize": 9})
    axes.set_ylim(len(labels) - 0.4, -0.6)
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)


def image_address(figure: Figure) -> str:
    """The figure as the data address of an SVG image."""
    drawing = io.BytesIO()
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "spinplan"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser sets the text, in its own fonts
        figure.savefig(drawing, format="svg", metadata={"Date": None}, dpi=150)
    return "data:image/svg+xml;base64," + base64.b64encode(drawing.getvalue()).decode()
