"""The spectrum that a fit's curves came from."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from spinplan.report.charts import name_axes, panels
from spinplan.report.colours import LINES

#: The second panel enlarges the spectrum so many times, to show the weak lines and the baseline.
_ENLARGED = 20


def spectrum(drawn: Mapping[str, Any]) -> Figure:
    """The spectrum with each channel's window, whole and enlarged, from the `spectrum` of a fit's summary."""
    figure, (whole, enlarged) = panels(2, titled=True)
    for axes in (whole, enlarged):
        axes.axhline(0, color="0.7", linewidth=0.6)
        axes.plot(drawn["ppm"], 100 * np.array(drawn["height"]), color="0.15", linewidth=1)
        for (name, ends), colour in zip(drawn["windows"].items(), LINES, strict=False):
            axes.axvspan(*ends, color=colour, alpha=0.2, linewidth=0)
            above = axes.get_xaxis_transform()
            axes.text(np.mean(ends), 1.02, name, transform=above, ha="center", fontsize=8, parse_math=False)
        axes.set_xlim(max(drawn["ppm"]), min(drawn["ppm"]))
        name_axes(axes, "chemical shift (ppm)", "% of the tallest peak")
    enlarged.set_ylim(-25 / _ENLARGED, 100 / _ENLARGED)
    return figure
