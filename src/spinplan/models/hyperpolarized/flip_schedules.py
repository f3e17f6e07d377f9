"""The standard flip-angle schedules of hyperpolarized imaging, in degrees, as (channels, frames)."""

import numpy as np

from spinplan.declaration.model import Values


def constant(tissue: Values, settings: Values, shape: tuple[int, ...]) -> Values:
    """15° throughout."""
    return {"flip": np.full(shape, 15.0)}


def rf_compensated(tissue: Values, settings: Values, shape: tuple[int, ...]) -> Values:
    """An even signal, were the pulses the only loss."""
    return {"flip": _even_signal(np.ones(shape[0]), shape[1])}


def t1_effective(tissue: Values, settings: Values, shape: tuple[int, ...]) -> Values:
    """An even signal, given each metabolite's net rate of loss."""
    products = [(tissue[f"kP{x}"], tissue[f"R1{x}"]) for x in "LBA" if f"kP{x}" in tissue]
    rates = [tissue["R1P"] + sum(k for k, _ in products), *(relaxation - k for k, relaxation in products)]
    return {"flip": _even_signal(np.exp(-np.array(rates) * settings["tr"]), shape[1])}


def max_snr(tissue: Values, settings: Values, shape: tuple[int, ...]) -> Values:
    """The largest summed signal of a pool that only relaxes."""
    rates = np.array([tissue[f"R1{x}"] for x in "PLBA" if f"R1{x}" in tissue])
    squared = np.exp(-2 * rates * settings["tr"])[:, None]
    return {"flip": np.degrees(np.arcsin(np.sqrt((1 - squared) / (1 - squared ** np.arange(shape[1], 0, -1)))))}


def saturation_recovery(tissue: Values, settings: Values, shape: tuple[int, ...]) -> Values:
    """The products are used up in every frame, and the substrate is read with 15°."""
    flip = np.full(shape, 90.0)
    flip[0] = 15
    return {"flip": flip}


def _even_signal(survival: np.ndarray, frames: int) -> np.ndarray:
    angles = [np.full(len(survival), np.pi / 2)]
    for _ in range(frames - 1):
        angles.append(np.arctan(survival * np.sin(angles[-1])))
    return np.degrees(np.stack(angles[::-1], axis=1))


SCHEDULES = {
    schedule.__name__.replace("_", "-"): schedule
    for schedule in (constant, rf_compensated, t1_effective, max_snr, saturation_recovery)
}
