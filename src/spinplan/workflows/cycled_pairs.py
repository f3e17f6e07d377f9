"""Phase-cycled pairs that arrive as separate images."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from spinplan.base.errors import InputError
from spinplan.declaration.model import Model
from spinplan.io.scanner.series import Series
from spinplan.io.tables.settings import StatedValues

#: The two images of the brightest pair are alike but for their sign. Below this correlation they are not a pair.
_LEAST_CORRELATION = 0.5


def combined_pairs(
    model: Model, series: Series, stated: Mapping[str, StatedValues]
) -> tuple[Series, dict[str, StatedValues]]:
    """One measurement for each two in a row. It is their difference over √2, so that the noise level is unchanged."""
    data = series.data
    if model.channels or not data.ndim or data.shape[-1] % 2:
        raise InputError("`cycled` takes one channel with an even number of measurements: each pair's two in a row.")
    if not np.iscomplexobj(data) and not (data < 0).any():
        raise InputError(
            "`cycled` needs complex or signed images: magnitudes have lost the sign that tells a pair apart."
        )
    first, second = (data[..., start::2].astype(np.result_type(data, np.float32)) for start in (0, 1))
    sign = _relative_sign(first, second)
    halved = {name: _one_a_pair(name, each, data.shape[-1]) for name, each in stated.items()}
    halved |= {
        name: StatedValues(np.array(1.0), None) for name, part in model.played_by.items() if part == "phase cycle"
    }
    saturated = series.saturated
    if saturated is not None:
        saturated = saturated[..., ::2] | saturated[..., 1::2]
    how = "subtracted" if sign < 0 else "added, since the receiver was reversed with the pulse"
    notes = (*series.notes, f"The two images of each phase-cycled pair were {how}.")
    return replace(series, data=(first + sign * second) / 2**0.5, saturated=saturated, notes=notes), halved


def _relative_sign(first: np.ndarray, second: np.ndarray) -> int:
    """Whether what was prepared has the same sign in both, judged by the pair in which it is strongest."""
    a, b = (np.nan_to_num(each.reshape(-1, each.shape[-1]), posinf=0, neginf=0) for each in (first, second))
    energy = np.sum(abs(a) ** 2 + abs(b) ** 2, axis=0) / 2
    brightest = energy.argmax()
    agreement = np.vdot(a[:, brightest], b[:, brightest]).real
    if not abs(agreement) > _LEAST_CORRELATION * energy[brightest]:
        raise InputError("The brightest two images in a row do not match, even in sign, so they are no `cycled` pair.")
    return 1 if agreement > 0 else -1


def _one_a_pair(name: str, stated: StatedValues, count: int) -> StatedValues:
    values = np.asarray(stated.values)
    if values.shape != (count,):
        return stated
    if not np.array_equal(values[::2], values[1::2]):
        raise InputError(
            f"With `cycled`, each two measurements in a row are a pair, but the files give them another {name}."
        )
    return stated._replace(values=values[::2])
