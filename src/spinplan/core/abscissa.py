"""What the measurements of a scan are plotted against, and the scan that draws a smooth curve through them."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from spinplan.base.text import labelled
from spinplan.core.independence import is_independent
from spinplan.core.scan import Scan

#: Steps grow with this power, so that they are closer at the start, where a relaxation curve bends most.
_CROWDING = 1.5


class Abscissa(NamedTuple):
    """A setting and its values; or None, and the numbers of the measurements from 1."""

    name: str | None
    values: np.ndarray
    label: str


def abscissa(scan: Scan) -> Abscissa:
    """The main setting, where one tells the measurements of every slice apart."""
    name = scan.main_setting
    if name is None or scan.model.input or name in scan.by_slice:
        return Abscissa(None, np.arange(1.0, scan.count + 1), "frame" if scan.model.input else "measurement")
    return Abscissa(name, scan.arrays[name], labelled(name, scan.model.settings[name].unit))


def between(scan: Scan, count: int, span: tuple[float, float] | None = None) -> Scan | None:
    """A scan of up to `count` steps along the abscissa, over its values and any further `span`.

    None where the signal depends on more than that one setting.
    """
    name, values, _ = abscissa(scan)
    others = {other: scan.arrays[other] for other in scan.model.listed_settings if other != name}
    is_alone = all((each == each[0]).all() for each in others.values())
    if name is None or not is_alone or not is_independent(scan.model) or scan.by_slice:
        return None
    ends = [*(span or ()), *values]
    steps = _steps(ends, count)
    fixed = {other: each[0] for other, each in others.items() if other in scan.settings}
    playable = scan.model.playable({**scan.settings, **fixed, name: steps})
    return scan.replace(**fixed, **{name: steps[np.broadcast_to(playable, count)]})


def through(scan: Scan, count: int) -> Scan | None:
    """A scan of about `count` steps along the abscissa, whose signal is a curve through that of every measurement.

    Other settings that change with the abscissa, as TR may with TI, are interpolated between the measurements. None
    where one value of the abscissa has several of theirs, or where a measurement affects the next.
    """
    name, values, _ = abscissa(scan)
    if name is None or not is_independent(scan.model) or scan.by_slice:
        return None
    known, first, which = np.unique(values, return_index=True, return_inverse=True)
    others = {other: scan.arrays[other] for other in scan.model.listed_settings if other != name}
    following = {other: each for other, each in others.items() if (each != each[0]).any()}
    if not following:
        return between(scan, count)
    if any(each.ndim > 1 or (each != each[first][which]).any() for each in following.values()):
        return None
    steps = np.union1d(_steps(known, count), known)
    settings = {other: each[0] for other, each in others.items() if other in scan.settings}
    settings |= {other: np.interp(steps, known, each[first]) for other, each in following.items()}
    if not scan.model.playable({**scan.settings, **settings, name: steps}).all():
        return None
    return scan.replace(**settings, **{name: steps})


def _steps(ends: ArrayLike, count: int) -> np.ndarray:
    values = np.asarray(ends, float)
    return np.asarray(values.min() + np.linspace(0, 1, count) ** _CROWDING * np.ptp(values))
