"""What a pattern of residuals means."""

from collections.abc import Callable

import numpy as np

from spinplan.base.text import with_unit
from spinplan.core.scan import Scan
from spinplan.declaration.quantities import Values

#: One measurement is to blame if leaving it out leaves no more than this share of the pattern's energy.
_MOST_LEFT = 0.1
#: It must also leave under this share of what leaving out the next best does, or either could be to blame.
_CLEARLY_BEST = 0.5
#: With one degree of freedom, leaving out any measurement removes every residual.
_LEAST_FREEDOM = 2
#: The relative step of a finite difference, far above the rounding of single-precision estimates.
_STEP = 1e-4
#: Residuals alternate if so large a share of their successive steps reverse. Fewer measurements do so by any misfit.
_ALTERNATING, _FEWEST_ALTERNATING = 0.8, 6
_NONE_TO_BLAME = "No one measurement is at fault."


def slopes_of(signals: Callable[[Values], np.ndarray], values: Values) -> np.ndarray:
    """The change (voxels, measurements, parameters) of `signals` (voxels, measurements) with each of some values."""
    values = {name: np.asarray(each, float) for name, each in values.items()}
    moved = [signals({**values, name: each * (1 + _STEP) + _STEP**3}) for name, each in values.items()]
    return np.nan_to_num(np.stack(moved, axis=-1) - signals(values)[..., None])


def lone_fault(residuals: np.ndarray, slopes: np.ndarray) -> int | None:
    """The one measurement without which the pattern goes, if there is just one.

    Args:
        residuals: (voxels, measurements).
        slopes: Those of the signal, (voxels, measurements, parameters), in any scale.
    """
    _, count, unknowns = slopes.shape
    if count - unknowns < _LEAST_FREEDOM:
        return None
    basis = np.linalg.qr(slopes)[0]
    left = []
    for index in range(count):
        # What an error in this measurement alone leaves in the residuals, once the fit has absorbed its part.
        trace = (np.arange(count) == index) - np.einsum("vmp,vp->vm", basis, basis[:, index])
        error = residuals[:, index] / np.maximum(trace[:, index], _STEP)
        left.append(np.sum(np.mean(residuals - trace * error[:, None], axis=0) ** 2))
    best, second = np.argsort(left)[:2]
    is_explained = left[best] < _MOST_LEFT * np.sum(residuals.mean(axis=0) ** 2)
    return int(best) if is_explained and left[best] < _CLEARLY_BEST * left[second] else None


def meaning(scan: Scan, pattern: np.ndarray, unknowns: int) -> str:
    """A sentence on the mean residual of each measurement, which is NaN where one was left out."""
    name = scan.main_setting
    order = np.argsort(scan.arrays[name], kind="stable") if name else np.arange(scan.count)
    pattern = pattern[order][np.isfinite(pattern[order])]
    if len(pattern) - unknowns < _LEAST_FREEDOM:
        return "So few measurements cannot show whether one of them or the model is at fault."
    if len(pattern) >= _FEWEST_ALTERNATING and _share_of_reversals(np.diff(pattern)) >= _ALTERNATING:
        return f"Odd and even ones alternate, as with stimulated echoes, bipolar readouts or fat. {_NONE_TO_BLAME}"
    # A fit of so many unknowns crosses even the smoothest other curve so many times.
    crossings = np.count_nonzero(np.diff(np.sign(pattern)))
    if crossings > unknowns + 1:
        return f"The data swings about the curves, as with fat, stimulated echoes or motion. {_NONE_TO_BLAME}"
    if pattern[0] > 0 and pattern[-1] > 0:
        return f"The data bends more than the curves, as with several pools or an offset. {_NONE_TO_BLAME}"
    return f"The data has another shape than the model allows. {_NONE_TO_BLAME}"


def measurement_name(scan: Scan, index: int) -> str:
    """A measurement by its number in the whole scan, and its main setting."""
    name = scan.main_setting
    if name is None:
        return f"measurement {index + 1}"
    return f"measurement {index + 1} ({with_unit(f'{name} = {scan.arrays[name][index]:g}', scan.model.units[name])})"


def _share_of_reversals(steps: np.ndarray) -> float:
    return float(np.mean(steps[1:] * steps[:-1] < 0))
