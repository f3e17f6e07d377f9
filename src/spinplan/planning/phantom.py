"""A simulated scan of a digital phantom, whose tissue spans a prior."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from spinplan.base.errors import choose
from spinplan.core.scan import Scan
from spinplan.core.simulation import add_noise, simulate, with_derived
from spinplan.declaration.model import INPUT
from spinplan.imaging.phantoms import PHANTOMS, Phantom
from spinplan.planning.assumptions import Assumptions
from spinplan.planning.descriptions import described

#: A coil turns the phase across the image. Complex data gets so many radians to each side.
_PHASE_TURN = 2


@dataclass(frozen=True)
class SimulatedPhantom:
    """A scanned phantom.

    Attributes:
        name: That of the phantom.
        phantom: Its geometry and labels.
        truth: The true map of each estimated quantity, NaN outside tissue.
        data: (x, y, z, measurements), or (x, y, z, channels, frames).
        scan: What was played.
        assumptions: The prior and the noise that it was made from.
    """

    name: str
    phantom: Phantom
    truth: dict[str, np.ndarray]
    data: np.ndarray
    scan: Scan
    assumptions: Assumptions

    def summary(self) -> dict[str, Any]:
        """The facts, as `summary.json` holds them."""
        return {
            "model": self.scan.model.name,
            "simulated": True,
            "phantom": self.name,
            "data": "data.nii.gz",
            "shape": list(self.phantom.labels.shape),
            "settings": self.scan.listed(),
            "noise": self.assumptions.noise.name,
            "sigma": self.assumptions.sigma,
            "assumptions": described(self.assumptions),
        }


def scan_phantom(scan: Scan, name: str, assumptions: Assumptions, seed: int) -> SimulatedPhantom:
    """Scan a phantom by name. Estimated parameters vary across their prior from region to region.

    One that the fit holds at a wrong value, or lacks, varies across the image. The others are typical.
    """
    phantom = choose(PHANTOMS, name, "phantom")()
    inside = phantom.labels > 0
    played = assumptions.truth.scan(scan)
    model, noise = played.model, assumptions.noise
    scaled = model.scaling_parameters or [name for name, each in model.parameters.items() if each.amplitude][:1]
    tissue = _tissue(phantom, assumptions)
    tissue |= {name: tissue[name] * phantom.brightness for name in scaled}
    flat = with_derived(model, {name: values.ravel() for name, values in tissue.items()})
    estimated = [name for name in assumptions.roles.free if name in model.parameters]
    shown = dict.fromkeys([*scaled, *estimated, *_unfitted(assumptions), *model.derived])
    truth = {name: np.where(inside, flat[name].reshape(inside.shape), np.nan) for name in shown}
    if assumptions.input_function is not None:
        tissue[INPUT] = assumptions.input_function

    signal = simulate(played, tissue)
    signal[~inside] = 0
    if noise.keeps_phase:
        phase = np.linspace(-_PHASE_TURN, _PHASE_TURN, len(signal))
        signal = signal * np.exp(1j * phase).reshape(-1, *[1] * (signal.ndim - 1))
    voxels = signal.reshape(-1, scan.channels, scan.count)
    data = add_noise(voxels, noise, assumptions.sigma, np.random.default_rng(seed))
    return SimulatedPhantom(name, phantom, truth, data.reshape(signal.shape), scan, assumptions)


def _tissue(phantom: Phantom, assumptions: Assumptions) -> dict[str, np.ndarray]:
    inside = phantom.labels > 0
    tissue = {name: np.full(inside.shape, value) for name, value in assumptions.typical.items()}
    for name, prior in assumptions.ranges.items():
        if name in assumptions.roles.free and name not in assumptions.common:
            tissue[name] = prior.quantile(np.where(inside, phantom.level, 0.5))
    for number, name in enumerate(_unfitted(assumptions)):
        # Each rises in its own direction across the slices, and has its whole prior within the tissue.
        x, y = np.nonzero(inside)[:2]
        along = x * np.cos(number + 1) + y * np.sin(number + 1)
        tissue[name][inside] = assumptions.ranges[name].quantile((np.argsort(np.argsort(along)) + 0.5) / len(along))
    return tissue


def _unfitted(assumptions: Assumptions) -> list[str]:
    """The parameters that vary between voxels, and that the fit neither estimates nor is told."""
    skipped = {*assumptions.roles.free, *assumptions.told, *assumptions.common}
    is_seen = {*assumptions.model.parameters} - {*assumptions.held}
    return [name for name in assumptions.ranges if name not in skipped | is_seen]
