"""The signal of a scan in which two settings change, as curves along each of them."""

from typing import NamedTuple

import numpy as np

from spinplan.core.independence import is_independent
from spinplan.core.scan import Scan
from spinplan.core.simulation import predict
from spinplan.declaration.quantities import Values
from spinplan.planning.curves import Curve

#: The points on a curve, and the most curves that one panel can tell apart.
_POINTS, _MOST_CURVES = 60, 4


class Cut(NamedTuple):
    """The signal along one setting while the other is `held`, and the `samples` that the scan takes on it."""

    held: float
    curve: Curve
    samples: Curve


def two_settings(scan: Scan) -> tuple[str, ...]:
    """The two settings that change, in the model's order. Empty unless they alone decide each measurement's signal."""
    model = scan.model
    changing = tuple(name for name in model.listed_settings if (scan.arrays[name] != scan.arrays[name][0]).any())
    is_plain = not model.channels and not scan.by_slice and set(changing) == set(scan.varying_settings)
    return changing if len(changing) == 2 and is_plain and is_independent(model) else ()


def cuts(scan: Scan, along: str, other: str, tissue: Values) -> list[Cut]:
    """For one tissue, a curve at each of the values of the `other` setting that the scan uses most."""
    x, y = scan.arrays[along], scan.arrays[other]
    values, counts = np.unique(y, return_counts=True)
    values = values[np.argsort(-counts, kind="stable")]
    steps = np.linspace(x.min(), x.max(), _POINTS)
    constant = {name: scan.arrays[name][0] for name in scan.model.listed_settings if name in scan.settings}
    voxel = {name: np.array([value], float) for name, value in tissue.items()}
    measured = predict(scan, voxel)[0, 0]
    found: list[Cut] = []
    for held in values:
        settings = {**scan.settings, **constant, along: steps, other: held}
        playable = steps[np.broadcast_to(scan.model.playable(settings), _POINTS)]
        if len(playable) < 2 or len(found) == _MOST_CURVES:
            continue
        # Every curve has as many points, so that one compilation serves them all.
        fine = np.linspace(playable[0], playable[-1], _POINTS)
        signal = predict(scan.replace(**{**settings, along: fine}), voxel)[0, 0]
        found.append(Cut(float(held), Curve(fine, signal), Curve(x[y == held], measured[y == held])))
    return sorted(found, key=lambda cut: cut.held)
