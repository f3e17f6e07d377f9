"""A simulated scan of a digital phantom, whose tissue spans a prior."""

from dataclasses import dataclass

import numpy as np

from spinplan.base.errors import choose
from spinplan.core.scan import Scan
from spinplan.core.simulation import add_noise, simulate
from spinplan.declaration.model import INPUT
from spinplan.imaging.phantoms import PHANTOMS, Phantom
from spinplan.noise import Complex
from spinplan.planning.assumptions import Assumptions, assume


@dataclass(frozen=True)
class SimulatedPhantom:
    """The geometry, the true maps (NaN outside tissue), and data of shape (x, y, z, ...)."""

    phantom: Phantom
    truth: dict[str, np.ndarray]
    data: np.ndarray


def simulate_phantom(
    scan: Scan, name: str = "tubes", *, assumptions: Assumptions | None = None, seed: int = 0
) -> SimulatedPhantom:
    """Scan the phantom "tubes" or "knee". Estimated parameters vary across their prior; the others are typical."""
    assumptions, model = assumptions or assume(scan.model), scan.model
    phantom = choose(PHANTOMS, name, "phantom")()
    inside = phantom.labels > 0
    tissue: dict[str, np.ndarray] = {name: np.asarray(value) for name, value in assumptions.typical.items()}
    for parameter in assumptions.roles.free:
        if (
            parameter in assumptions.ranges
            and parameter not in model.input_parameters
            and not model.parameters[parameter].shared
        ):
            tissue[parameter] = assumptions.ranges[parameter].quantile(np.where(inside, phantom.level, 0.5))
    scaled = [name for name, p in model.parameters.items() if p.amplitude][:1]
    tissue |= {name: tissue[name] * phantom.brightness for name in scaled}
    truth = {name: np.where(inside, tissue[name], np.nan) for name in dict.fromkeys([*scaled, *assumptions.roles.free])}
    if assumptions.input_function is not None:
        tissue[INPUT] = assumptions.input_function

    signal = simulate(
        scan, {name: x if name == INPUT else np.broadcast_to(x, inside.shape) for name, x in tissue.items()}
    )
    signal[~inside] = 0
    if isinstance(assumptions.noise, Complex):  # a phase that turns across the image, as a coil gives it
        signal = signal * np.exp(1j * np.linspace(-2, 2, len(signal))).reshape(-1, *[1] * (signal.ndim - 1))
    flat = signal.reshape(-1, scan.channels, scan.count)
    data = add_noise(flat, type(assumptions.noise), assumptions.sigma, np.random.default_rng(seed))
    return SimulatedPhantom(phantom, truth, data.reshape(signal.shape))
