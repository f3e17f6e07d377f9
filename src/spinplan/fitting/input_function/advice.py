"""What to check where a model with channels does not fit."""

import numpy as np

from spinplan.core.scan import Scan
from spinplan.core.simulation import simulate


def channel_advice(scan: Scan, data: np.ndarray) -> str:
    """The likely cause of a misfit in `data`, which is (parts, channels, frames, voxels)."""
    model = scan.model
    if swapped := order_advice(scan, data):
        return swapped[0]
    advice = "Check the settings, and the values that were held."
    if model.input and model.input.alternative:
        advice += f" If the voxels do not share one input function, fit {model.input.alternative}."
    return advice


def order_advice(scan: Scan, data: np.ndarray) -> tuple[str, ...]:
    """A sentence if the first two channels of such `data` follow each other the wrong way round; else none."""
    model = scan.model
    if not (model.input and model.input.through_first_channel):
        return ()
    seen, usual = (data**2).sum(axis=(0, 3)), simulate(scan, {}).reshape(scan.channels, -1) ** 2
    if not _lag(seen) * _lag(usual) < 0:
        return ()
    order = ", ".join(model.channels)
    return (f"The first two channels seem to be swapped. Check that the data is in the order {order}.",)


def _lag(power: np.ndarray) -> float:
    """By how many frames the centre of the second channel's `power` (channels, frames) follows that of the first."""
    centres = power[:2] @ np.arange(power.shape[1]) / np.maximum(power[:2].sum(axis=1), np.finfo(float).tiny)
    return float(centres[-1] - centres[0])
