"""Data from a scan and known tissue."""

from collections.abc import Mapping
from typing import Any

import jax
import numpy as np

from spinplan.base.engine import Array, compiled, in_batches
from spinplan.base.errors import InputError
from spinplan.base.limits import SAMPLES
from spinplan.core.scan import Scan
from spinplan.declaration.model import INPUT, Model, Values
from spinplan.noise import Noise, as_noise

_BATCH = 2056


def simulate(scan: Scan, tissue: Mapping[str, Any], *, noise: Noise | None = None, seed: int = 0) -> np.ndarray:
    """Data of shape (..., K), or (..., channels, frames), from parameter values that broadcast to (...).

    A parameter that is left out has its typical value. A complex amplitude gives the voxel a phase.
    `snr` refers to the mean |S0| of the voxels that have signal. Without `noise`, the data is exact.
    """
    model = scan.model
    for name in set(tissue) - {INPUT}:
        model.parameter(name)
    values = {name: np.asarray(tissue.get(name, p.centre)) for name, p in model.parameters.items()}
    if wrong := [name for name, value in values.items() if value.dtype.kind not in "buifc"]:
        raise InputError(f"{wrong[0]} must be a number or an array. To draw tissue from a prior, use simulate_phantom.")
    try:
        grid = np.broadcast_shapes(*(value.shape for value in values.values()), np.shape(tissue.get(INPUT, ()))[:-1])
    except ValueError as error:
        shapes = ", ".join(f"{name} {value.shape}" for name, value in values.items() if value.ndim)
        raise InputError(f"The parameter maps have different shapes: {shapes}.") from error
    SAMPLES.check(np.prod([*grid, *scan.shape], dtype=float), "The simulation")
    flat: dict[str, np.ndarray] = {name: np.broadcast_to(value, grid).ravel() for name, value in values.items()}
    if INPUT in tissue:
        flat[INPUT] = np.broadcast_to(input_curve(model, scan.count, tissue[INPUT]), (*grid, scan.count)).reshape(
            -1, scan.count
        )

    amplitude = flat[model.amplitude] if model.amplitude else np.ones(1)
    phase = np.exp(1j * np.angle(amplitude))[:, None, None] if np.iscomplexobj(amplitude) else None
    signal = predict(scan, flat if phase is None else {**flat, str(model.amplitude): np.abs(amplitude)})
    signal[np.broadcast_to(amplitude == 0, len(signal))] = 0  # whatever the other parameters are there
    given = np.all([np.isfinite(value).reshape(len(signal), -1).all(axis=1) for value in flat.values()], axis=0)
    if not np.isfinite(signal[given]).all():
        raise InputError(f"{model.name} has no finite signal for some of these values. Check them against its bounds.")
    data = signal if phase is None else signal * phase
    if noise is not None:
        noise = as_noise(noise)
        sigma = noise.sigmas(scan.channels, reference_amplitude(model, {str(model.amplitude): amplitude}))
        data = add_noise(data, type(noise), sigma, np.random.default_rng(seed))
    return data.reshape(*grid, *scan.shape)


def add_noise(signal: np.ndarray, kind: type[Noise], sigma: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Noisy data from signals (voxels, channels, measurements)."""
    return kind.corrupt(signal, rng.standard_normal((kind.draws, *signal.shape)) * sigma[:, None])


def reference_amplitude(model: Model, values: Values) -> float | None:
    """The |S0| that `snr` refers to. None where the amplitude is not in the units of the signal."""
    if model.amplitude is None or model.input is not None:
        return None
    size = np.abs(np.ravel(values[model.amplitude]))
    return float(size[size > 0].mean()) if (size > 0).any() else None


def input_curve(model: Model, count: int, values: Any) -> np.ndarray:
    """A user's input function, with one value a frame. The last has no effect, so it may be left out."""
    curve = np.atleast_1d(np.asarray(values, float))
    if model.input is None:
        raise InputError(f"{model.name} has no input function.")
    if curve.shape[-1] not in (count - 1, count) or not np.isfinite(curve).all():
        raise InputError(f"The input function needs {count} finite values, one a frame; got {curve.shape[-1]}.")
    return curve if curve.shape[-1] == count else np.concatenate([curve, curve[..., -1:]], axis=-1)


def predict(scan: Scan, values: Values) -> np.ndarray:
    """Noise-free signals (voxels, channels, measurements). Each value is shared, or has voxels first."""
    voxels = max((len(v) for name, v in values.items() if np.ndim(v) > (name == INPUT)), default=1)
    rows = {
        name: np.broadcast_to(np.asarray(value, float), (voxels, scan.count) if name == INPUT else voxels)
        for name, value in values.items()
    }
    return in_batches(lambda batch: _predict(scan.model, batch, scan.arrays), rows, _BATCH)


def _signals(model: Model, values: Values, settings: Values) -> Array:
    return jax.vmap(model, (0, None))(values, settings)


_predict = compiled(_signals, 0)
