"""The page of an exported sequence: its diagram, and what B0 and B1 do to each preparation."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure

from spinplan.base.text import Block, duration, percent
from spinplan.planning import preparation_errors
from spinplan.planning.plan import Plan
from spinplan.planning.preparation_errors import PreparationError
from spinplan.report import methods
from spinplan.report.charts import TEXT, WIDTH, Chart, colour, name_axes, panels
from spinplan.report.document import Section, render

#: Each channel's (ms, values) through one shot, by its label. The last is the receiver.
Waveforms = Mapping[str, tuple[np.ndarray, np.ndarray]]

#: The share of the close view's span that is left free on both sides.
_MARGIN = 0.03
#: The colours run to this error in percent. Beyond it, a map is of no use.
_LARGEST_ERROR = 20
#: The shares of the figure's width that the panels and the colour bar take.
_PANEL_SHARE, _BAR_WIDTH = 0.91, 0.015


def sequence_page(
    plan: Plan,
    blocks: Sequence[Block],
    waveforms: Waveforms,
    close_view: tuple[float, float],
    errors: Sequence[PreparationError],
    notes: Sequence[str] = (),
    *,
    command: str | None = None,
) -> str:
    """The page for the `plan` that a sequence plays, with the sequence's tables in `blocks`."""
    shot = (
        "One shot of the measurement with the most RF: reset, recovery, preparation and readout. The close view on "
        "the right runs from the preparation to the first lines."
    )
    sections = [Section("Sequence", shot, sequence_diagram(waveforms, close_view), blocks)]
    if errors:
        caption = (
            "The error of one exponential fitted to the played times, from the Bloch equations without noise, for a "
            f"decay time of {preparation_errors.DECAY_TIME:g} ms and T1 of {preparation_errors.T1:g} ms."
        )
        sections.append(Section("Error over B0 and B1", caption, error_maps(errors)))
    title = f"Sequence for {plan.scan.model.name}"
    headline = f"{plan.scan.count} measurements in {duration(plan.scored.duration)}."
    return render(title, headline, notes, sections, methods.design_methods(plan), command)


def sequence_diagram(waveforms: Waveforms, close_view: tuple[float, float]) -> Figure:
    """One row a channel: the whole shot on the left, and the ms of the `close_view` on the right."""
    figure = Chart(figsize=(WIDTH, 0.6 + 0.75 * len(waveforms)))
    spacing = {"left": 0.1, "right": 0.98, "top": 0.98, "bottom": 0.1, "hspace": 0.25, "wspace": 0.05}
    grid = figure.subplots(len(waveforms), 2, sharex="col", sharey="row", width_ratios=(2, 3), gridspec_kw=spacing)
    first, last = close_view + _MARGIN * np.ptp(close_view) * np.array([-1, 1])
    for index, (row, (label, (times, values))) in enumerate(zip(grid, waveforms.items(), strict=True)):
        for axes, width in zip(row, (0.4, 1.0), strict=True):
            axes.plot(times, values, color=colour(index), linewidth=width)
            axes.spines[["top", "right"]].set_visible(False)
            axes.tick_params(labelsize=8, length=3)
        row[0].axvspan(first, last, color="#eef3f9", zorder=0)
        row[0].set_ylabel(label, fontsize=8)
    grid[-1, 0].set_yticks([])
    grid[-1, 1].set_xlim(first, last)
    for axes in grid[-1]:
        axes.set_xlabel("time (ms)", **TEXT)
    return figure


def error_maps(errors: Sequence[PreparationError]) -> Figure:
    """A panel for each preparation, on one scale of colours."""
    figure, all_axes = panels(len(errors), titled=True)
    b0, b1 = preparation_errors.B0, preparation_errors.B1
    extent = (b0[0], b0[-1], b1[0], b1[-1])
    for axes, each in zip(all_axes, errors, strict=True):
        scale = {"cmap": "RdBu_r", "vmin": -_LARGEST_ERROR, "vmax": _LARGEST_ERROR}
        image = axes.imshow(100 * each.error, origin="lower", extent=extent, aspect="auto", **scale)  # type: ignore[arg-type]
        axes.set_title(f"{each.label}: {percent(each.rms)} RMS", fontsize=8.5)
        left, bottom, width, height = axes.get_position().bounds
        axes.set_position((_PANEL_SHARE * left, bottom, _PANEL_SHARE * width, height))
        name_axes(axes, "B0 (Hz)", "B1")
    bar = figure.add_axes((_PANEL_SHARE, bottom, _BAR_WIDTH, height))
    figure.colorbar(image, cax=bar, extend="both").set_label("error (%)", **TEXT)
    return figure
