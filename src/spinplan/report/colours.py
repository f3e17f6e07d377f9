"""Which colours a quantity is shown in."""

import re
from functools import cache
from importlib.metadata import distribution

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import to_rgba_array

from spinplan.core.status import Status

#: Colours of lines: the chosen schedule's, then others that readers with colour blindness can tell apart.
LINES = ("#0b5cad", "#d9822b", "#2a9d78", "#b5588f", "#6b7280", "#56b4e9", "#8c6d31", "#111827")
#: One colour for each `Status`, in the order of its codes.
STATUS = (
    *("#cfe3d4", "#000000", "#2b2f36", "#d55e00", "#f0c000", "#b5588f"),
    *("#e11d48", "#56b4e9", "#0b5cad", "#8c6d31", "#2a9d78", "#7c3aed"),
)
#: The ground and the stripes of the hatching that stands for no value. No colour map has a pattern.
NO_VALUE = ("#2f343d", "#5b6370")

_RELAXATION_UNITS = ("ms", "s", "1/s", "1/ms")
#: The first pattern that the name of a relaxation time or rate starts with decides.
_RELAXATION = {r"[TR](2|1_?(rho|ρ))": "navia", r"[TR]1": "lipari"}
#: The colour maps of relaxation times and rates.
RELAXATION_MAPS = tuple(_RELAXATION.values())
#: The levels of a colour map.
_LEVELS = 255


def colour_map(name: str, unit: str) -> str:
    """The name of the colour map for a parameter, for `palette`.

    T1 and R1 get lipari; T2, T1rho and their rates get navia. Amplitudes are grey, and all else is in viridis.
    """
    if unit in _RELAXATION_UNITS:
        for pattern, colours in _RELAXATION.items():
            if re.match(pattern, name, re.IGNORECASE):
                return colours
    return "gray" if unit == "a.u." else "viridis"


@cache
def palette(name: str) -> np.ndarray:
    """The red, green and blue (levels, 3) of one of Matplotlib's or Crameri's colour maps, from 0 to 1.

    There are 255 levels. The name "status" gives one colour for each `Status` instead.
    """
    if name == "status":
        return to_rgba_array(STATUS)[: len(Status), :3]
    if name in colormaps:
        return colormaps[name](np.linspace(0, 1, _LEVELS))[:, :3]
    # Importing cmcrameri would load pyplot and register its maps for the whole process.
    table = distribution("cmcrameri").locate_file(f"cmcrameri/cmaps/{name}.txt")
    return np.loadtxt(str(table))[-_LEVELS:]
