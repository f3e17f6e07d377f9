"""The common look of figures. Margins are set in inches, since a layout engine would double the time to draw."""

import base64
import io
import math
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator

from spinplan.report.colours import LINES

#: The width of every figure, in inches.
WIDTH = 9.0
#: Matplotlib's options for text. Labels come from users, so a dollar sign must not start a formula.
TEXT: dict[str, Any] = {"parse_math": False, "fontsize": 9.5}

#: That of a figure on a telephone, at which its text has its true size.
_NARROW = 3.75

# Room around a panel, in inches. Below it lie the tick labels and the name of the axis.
_BELOW, _ABOVE, _RIGHT = 0.55, 0.1, 0.2
#: A lone panel is indented on both sides by this many inches, or it would be too flat.
_LONE_INDENT = 0.14 * WIDTH
#: The height of one line of a title, in inches.
_TITLE_LINE = 0.25
#: Errors that span more than this ratio get a logarithmic axis, since the small ones would lie flat on a linear one.
_LOGARITHMIC_RATIO = 12
#: An axis ends at this multiple of the least error. Greater errors rule a schedule out, whatever their size.
_WIDEST_RATIO = 100
#: The most characters of a row's label that fit in the margin.
_LONGEST_ROW_LABEL = 28


class Chart(Figure):
    """A figure that shows in a notebook even though pyplot is not loaded."""

    #: Where `panels` made it: its panels, and the inches to the left of each and that each is high with its labels.
    cells: tuple[list[Axes], float, float] | None = None
    #: The lines that its legend names.
    named: Mapping[str, Artist] | None = None

    def _repr_png_(self) -> bytes:
        picture = io.BytesIO()
        self.savefig(picture, format="png")
        return picture.getvalue()


def panels(
    count: int, *, height: float = 2.7, left: float = 0.8, columns: int = 3, titled: bool = False
) -> tuple[Figure, list[Axes]]:
    """A figure and its `count` empty panels, in reading order.

    Args:
        count: The number of panels. Four are always laid out two by two.
        height: The inches that each panel takes, with its labels.
        left: The inches to the left of each panel, for its labels.
        columns: The most panels in a row.
        titled: Whether to keep a line free above each panel.
    """
    columns = 2 if count == 4 else min(count, columns)
    rows = math.ceil(count / columns)
    figure_height = rows * height + 0.05
    figure = Chart(figsize=(WIDTH, figure_height))
    indent = _LONE_INDENT if count == 1 else 0
    cell_width = (WIDTH - 2 * indent) / columns
    panel_width = cell_width - left - _RIGHT
    panel_height = height - _BELOW - _ABOVE
    if titled:
        panel_height -= _TITLE_LINE

    all_axes = []
    for index in range(count):
        row, column = divmod(index, columns)
        x = indent + column * cell_width + left
        y = (rows - 1 - row) * height + _BELOW
        axes = figure.add_axes((x / WIDTH, y / figure_height, panel_width / WIDTH, panel_height / figure_height))
        axes.spines[["top", "right"]].set_visible(False)
        axes.tick_params(labelsize=9, length=3)
        axes.xaxis.set_major_locator(MaxNLocator(7 if columns < 3 else 4, steps=[1, 2, 5, 10]))
        axes.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
        all_axes.append(axes)
    figure.cells = all_axes, left, height
    return figure, all_axes


def stack_panels(figure: Figure) -> bool:
    """Put a figure's panels in one narrow column. It is left alone, and the answer is False, if it holds any more."""
    if not isinstance(figure, Chart) or figure.cells is None or figure.cells[0] != figure.axes or figure.texts:
        return False
    all_axes, left, height = figure.cells
    panel_heights = [axes.bbox.height / figure.dpi for axes in all_axes]
    total = len(all_axes) * height + 0.05
    figure.set_size_inches(_NARROW, total)
    for row, (axes, panel_height) in enumerate(zip(all_axes[::-1], panel_heights[::-1], strict=True)):
        bottom = row * height + _BELOW
        axes.set_position((left / _NARROW, bottom / total, 1 - (left + _RIGHT) / _NARROW, panel_height / total))
        if type(axes.xaxis.get_major_locator()) is MaxNLocator:
            axes.locator_params("x", nbins=3 if left > _NARROW / 2 else 5)
        name_axes(axes, axes.get_xlabel(), axes.get_ylabel())
    if figure.named:
        figure.legends.clear()
        legend(figure, figure.named)
    return True


def name_axes(axes: Axes, x: str, y: str = "") -> None:
    """Label a panel. Fixed positions spare Matplotlib from measuring every tick label."""
    axes.set_xlabel(x, **TEXT)
    axes.set_ylabel(y, **TEXT)
    width, height = np.divide(axes.bbox.size, axes.figure.dpi)
    axes.xaxis.set_label_coords(0.5, -0.29 / height)
    axes.yaxis.set_label_coords(-0.56 / width, 0.5)


def logarithmic_y(axes: Axes) -> None:
    """Make the vertical axis logarithmic, with plain numbers at 1, 2 and 5 that fit in the margin."""
    axes.set_yscale("log")
    axes.yaxis.set(major_locator=LogLocator(subs=(1, 2, 5)), minor_locator=NullLocator())
    axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))


def legend(figure: Figure, handles: Mapping[str, Artist]) -> None:
    """Name the lines of all panels, in room that is added above them. `handles` holds each line by its label."""
    if isinstance(figure, Chart):
        figure.named = handles
    longest_label = max(len(label) for label in handles)
    entry_width = 0.45 + 0.07 * longest_label  # inches: a piece of the line, then the characters
    columns = int(np.clip(figure.get_figwidth() / entry_width, 1, len(handles)))
    rows = math.ceil(len(handles) / columns)
    _add_room_above(figure, 0.12 + 0.16 * rows)
    # The true labels are set afterwards, since a legend reads formulas in those that it is given.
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


def headline(figure: Figure, title: str) -> None:
    """Give a figure a title, in room that is added above its panels and its legend."""
    share = _add_room_above(figure, 1.5 * _TITLE_LINE)
    for box in figure.legends:
        box.set_bbox_to_anchor((0, 0, 1, share))
    figure.suptitle(title, y=(1 + share) / 2, va="center", fontsize=11, parse_math=False)


def colour(index: int) -> str:
    """The colour of a figure's line number `index`, from 0. The colours repeat once all are used."""
    return LINES[index % len(LINES)]


def error_lines(
    axes: Axes, curves: Mapping[str, tuple[np.ndarray, np.ndarray]], scale: float = 100, marker: str = ""
) -> dict[str, Line2D]:
    """Draw curves of errors, the first in bold.

    Args:
        axes: The panel, whose vertical axis is fitted to the errors.
        curves: The pair (x, error) of each label. An error that is not finite leaves a gap.
        scale: Multiplies the errors. The default turns fractions into percentages.
        marker: Matplotlib's marker for each point.

    Returns:
        The lines by their labels, for `legend`. The label of a line that cannot be seen says why.
    """
    positive = [errors[np.isfinite(errors) & (errors > 0)] for _, errors in curves.values()]
    _fit_error_axis(axes, scale * np.concatenate(positive))
    axes.grid(axis="y", color="#e5e7eb", linewidth=0.6)
    _, top = axes.get_ylim()
    lines = {}
    for index, (label, (x, errors)) in enumerate(curves.items()):
        y = np.where(np.isfinite(errors), scale * errors, np.nan)
        (line,) = axes.plot(x, y, color=colour(index), marker=marker, markersize=4, linewidth=1.4, zorder=2)
        if index == 0:
            line.set(linewidth=2.4, zorder=3)
        if np.isnan(y).all():
            label += " (not identifiable)"
        elif np.nanmin(y) > top:
            label += " (off scale)"
        lines[label] = line
    return lines


def name_rows(axes: Axes, labels: Sequence[str]) -> None:
    """Label the rows at y = 0, 1, ... from the top down. A label that is too long for the margin is cut short."""
    axes.set_yticks(range(len(labels)), [_shortened(label) for label in labels], parse_math=False, fontsize=9)
    axes.set_ylim(len(labels) - 0.4, -0.6)
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)


def image_address(figure: Figure) -> str:
    """The figure as the data address of an SVG image. The same figure always gives the same text."""
    drawing = io.BytesIO()
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "spinplan"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser sets the text, in its own fonts
        figure.savefig(drawing, format="svg", metadata={"Date": None}, dpi=150)
    return "data:image/svg+xml;base64," + base64.b64encode(drawing.getvalue()).decode()


def image_addresses(figure: Figure) -> tuple[str, str | None]:
    """The `image_address` of a figure, and that of its narrow form if it has one. The figure is left in that form."""
    wide = image_address(figure)
    return wide, image_address(figure) if stack_panels(figure) else None


def _add_room_above(figure: Figure, inches: float) -> float:
    """Make a figure taller while its panels keep their size. Gives the share of the new height that the old takes."""
    width, height = figure.get_size_inches()
    figure.set_size_inches(width, height + inches)
    share = float(height / (height + inches))
    for axes in figure.axes:
        left, bottom, across, up = axes.get_position(original=True).bounds
        axes.set_position((left, bottom * share, across, up * share))
    return share


def _fit_error_axis(axes: Axes, errors: np.ndarray) -> None:
    """Set the vertical axis for these positive errors, with a little room beyond them."""
    if errors.size == 0:
        axes.set_ylim(0, 1)
        return
    least, greatest = errors.min(), errors.max()
    if greatest <= _LOGARITHMIC_RATIO * least:
        axes.set_ylim(0, 1.08 * greatest)
        return
    logarithmic_y(axes)
    axes.set_ylim(0.8 * least, min(1.2 * greatest, _WIDEST_RATIO * least))


def _shortened(label: str) -> str:
    if len(label) <= _LONGEST_ROW_LABEL:
        return label
    return label[: _LONGEST_ROW_LABEL - 1] + "…"
