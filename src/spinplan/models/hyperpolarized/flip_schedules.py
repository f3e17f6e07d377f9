"""The standard flip-angle schedules of hyperpolarized imaging.

Each takes the typical tissue, the other settings and the shape (channels, frames), and gives `flip` in degrees.
The substrate is channel 0. Rates are in 1/s, and `tr` is in s.
"""

import numpy as np

from spinplan.declaration.model import Values

#: The small angle of the constant schedule in Maidens and others (2016), in degrees.
_SMALL_FLIP = 15.0
#: The letters of lactate, bicarbonate and alanine in the names of their rates, in the order of their channels.
_PRODUCTS = "LBA"


def constant(tissue: Values, settings: Values, shape: tuple[int, ...]) -> Values:
    """15° throughout."""
    return {"flip": np.full(shape, _SMALL_FLIP)}


def rf_compensated(tissue: Values, settings: Values, shape: tuple[int, ...]) -> Values:
    """An even signal, were the pulses the only loss."""
    channels, frames = shape
    return {"flip": _even_signal(np.ones(channels), frames)}


def t1_effective(tissue: Values, settings: Values, shape: tuple[int, ...]) -> Values:
    """An even signal, given each metabolite's net rate of loss."""
    _, frames = shape
    products = [letter for letter in _PRODUCTS if f"kP{letter}" in tissue]
    substrate_loss = tissue["R1P"] + sum(tissue[f"kP{letter}"] for letter in products)
    product_losses = [tissue[f"R1{letter}"] - tissue[f"kP{letter}"] for letter in products]
    survival = np.exp(-np.array([substrate_loss, *product_losses]) * np.mean(settings["tr"]))
    return {"flip": _even_signal(survival, frames)}


def max_snr(tissue: Values, settings: Values, shape: tuple[int, ...]) -> Values:
    """The largest summed signal of a pool that only relaxes.

    With n frames to go and a share E that survives each, sin² of the angle is (1 − E²) / (1 − E²ⁿ).
    """
    _, frames = shape
    rates = np.array([tissue[f"R1{letter}"] for letter in "P" + _PRODUCTS if f"R1{letter}" in tissue])
    survival_squared = np.exp(-2 * rates * np.mean(settings["tr"]))[:, None]
    frames_to_go = np.arange(frames, 0, -1)
    sine_squared = (1 - survival_squared) / (1 - survival_squared**frames_to_go)
    return {"flip": np.degrees(np.arcsin(np.sqrt(sine_squared)))}


def saturation_recovery(tissue: Values, settings: Values, shape: tuple[int, ...]) -> Values:
    """The products are used up in every frame, and the substrate is read with 15°."""
    flip = np.full(shape, 90.0)
    flip[0] = _SMALL_FLIP
    return {"flip": flip}


def _even_signal(survival: np.ndarray, frames: int) -> np.ndarray:
    """Work back from a last pulse of 90°. `survival` is the share of each channel that outlasts a frame."""
    angles = [np.full(len(survival), np.pi / 2)]
    for _ in range(frames - 1):
        angles.append(np.arctan(survival * np.sin(angles[-1])))
    return np.degrees(np.stack(angles[::-1], axis=1))


#: The schedules by the names that users give.
SCHEDULES = {
    "constant": constant,
    "rf-compensated": rf_compensated,
    "t1-effective": t1_effective,
    "max-snr": max_snr,
    "saturation-recovery": saturation_recovery,
}
