"""What to check where a model with channels does not fit."""

import numpy as np

from spinplan.core.scan import Scan
from spinplan.core.simulation import simulate


def channel_advice(scan: Scan, data: np.ndarray) -> str:
    """The likely cause of a misfit in `data`, which is (parts, channels, frames, voxels)."""
    model = scan.model
    seen, usual = (data**2).sum(axis=(0, 3)), simulate(scan, {}).reshape(scan.channels, -1) ** 2
    if model.input and model.input.through_first_channel and _lag(seen) * _lag(usual) < 0:
        first, second, *_ = model.channels
        return (
            f"The {first} and {second} signals come in each other's turn. Check that the data is in the order "
            f"{', '.join(model.channels)}."
        )
    advice = "Check the settings, and the values that were held."
    if model.input and model.input.alternative:
        advice += f" If the voxels do not share one input function, fit {model.input.alternative}."
    return advice


def _lag(power: np.ndarray) -> float:
    """By how many frames the centre of the second channel's `power` (channels, frames) follows that of the first."""
    centres = power[:2] @ np.arange(power.shape[1]) / np.maximum(power[:2].sum(axis=1), np.finfo(float).tiny)
    return float(centres[-1] - centres[0])
