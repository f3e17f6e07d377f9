"""Data from a scan and known tissue."""

from collections.abc import Mapping

import jax
import numpy as np
from numpy.typing import ArrayLike

from spinplan.base.engine import Array, compiled, in_batches
from spinplan.base.errors import InputError
from spinplan.base.limits import SAMPLES
from spinplan.core.input_function import with_whole_input
from spinplan.core.scan import Scan, trusted_scan
from spinplan.declaration.model import INPUT, SLICE, Model
from spinplan.declaration.quantities import Values
from spinplan.noise import Noise, stated_noise

#: Voxels in one compiled call. Not a power of two, whose rows would collide in the cache.
_BATCH = 2056


def simulate(scan: Scan, tissue: Mapping[str, ArrayLike], *, noise: Noise | None = None, seed: int = 0) -> np.ndarray:
    """Data of shape (..., measurements), or (..., channels, frames), from known tissue.

    Args:
        scan: The model and its settings.
        tissue: Parameter values that broadcast to (...). One that is left out has its typical value. A complex
            amplitude gives the voxel a phase. Under "input", an input function of shape (..., frames).
        noise: The noise model and its level; `snr` refers to the mean |S0| of the voxels that have signal.
            Without it, the data is exact.
        seed: The same seed gives the same noise.
    """
    model = scan.model
    grid, voxels = _flattened(scan, tissue)
    data = _exact_data(scan, voxels)
    if noise is not None:
        stated = stated_noise(noise)
        if not isinstance(stated, Noise):
            raise InputError("Give the noise as sp.noise.Complex(snr=...), Gaussian or Rician.")
        sigma = stated.sigmas(scan.channels, reference_amplitude(model, voxels))
        data = add_noise(data, stated, sigma, np.random.default_rng(seed))
    return data.reshape(*grid, *scan.shape)


def add_noise(signal: np.ndarray, noise: Noise, sigma: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Noisy data from signals (voxels, channels, measurements), with one sigma for each channel."""
    return noise.corrupt(signal, rng.standard_normal((noise.draws, *signal.shape)), sigma[:, None])


def reference_amplitude(model: Model, values: Values) -> float | None:
    """The signal that `snr` refers to: the mean |S0|, or a peak that an input function gives. None without either."""
    if model.input is not None:
        return _reference_peak(model, values)
    if model.amplitude is None:
        return None
    size = np.abs(np.ravel(values[model.amplitude]))
    return float(size[size > 0].mean()) if (size > 0).any() else None


def _reference_peak(model: Model, values: Values) -> float | None:
    """The peak of the first channel under the input's reference scan, in the mean of the tissue that has signal."""
    assert model.input is not None
    if not model.input.reference or INPUT in values or not set(model.parameters) <= set(values):
        return None
    columns = np.broadcast_arrays(*(np.ravel(values[name]) for name in model.parameters))
    tissue = dict(zip(model.parameters, columns, strict=True))
    tissue |= {name: abs(tissue[name]) for name, each in model.parameters.items() if each.amplitude}
    is_lit = np.all([tissue[name] > 0 for name, each in model.parameters.items() if each.amplitude], axis=0)
    if not np.any(is_lit):
        return None
    mean = {name: np.mean(column, where=is_lit) for name, column in tissue.items()}
    return float(predict(trusted_scan(model, model.input.reference), mean)[0, 0].max())


def predict(scan: Scan, values: Values) -> np.ndarray:
    """Noise-free signals (voxels, channels, measurements). Each value is shared, or has voxels first."""
    own_shapes = {name: (scan.count,) if name == INPUT else () for name in values}
    lengths = [len(value) for name, value in values.items() if np.ndim(value) > len(own_shapes[name])]
    voxels = max(lengths, default=1)
    rows = {
        name: np.broadcast_to(np.asarray(value, float), (voxels, *own_shapes[name])) for name, value in values.items()
    }
    return in_batches(lambda batch: _predict(scan.model, batch, scan.arrays), rows, _BATCH)


def with_derived(model: Model, values: Values) -> dict[str, np.ndarray]:
    """Tissue `values`, each with one entry a voxel, and the quantities that are derived from them."""
    if not model.derived:
        return dict(values)
    rows = {name: np.asarray(values[name], float) for name in model.parameters}
    table = in_batches(lambda batch: _derive(model, batch), rows, _BATCH)
    return {**values, **dict(zip(model.derived, table.T, strict=True))}


def _flattened(scan: Scan, tissue: Mapping[str, ArrayLike]) -> tuple[tuple[int, ...], dict[str, np.ndarray]]:
    """The shape that the tissue's maps share, and each as a list of voxels."""
    model = scan.model
    for name in set(tissue) - {INPUT}:
        model.parameter(name)
    maps = {name: np.asarray(tissue.get(name, parameter.centre)) for name, parameter in model.parameters.items()}
    if wrong := [name for name, values in maps.items() if values.dtype.kind not in "buifc"]:
        raise InputError(f"{wrong[0]} must be a number or an array. To draw tissue from a prior, use simulate_phantom.")
    curves = with_whole_input(model, scan.count, tissue).get(INPUT)
    try:
        grid = np.broadcast_shapes(
            *(values.shape for values in maps.values()), () if curves is None else curves.shape[:-1]
        )
    except ValueError as error:
        shapes = ", ".join(f"{name} {values.shape}" for name, values in maps.items() if values.ndim)
        raise InputError(f"The parameter maps have different shapes: {shapes}.") from error
    SAMPLES.check(np.prod([*grid, *scan.shape], dtype=float), "The simulation")
    voxels: dict[str, np.ndarray] = {name: np.broadcast_to(values, grid).ravel() for name, values in maps.items()}
    if curves is not None:
        voxels[INPUT] = np.broadcast_to(curves, (*grid, scan.count)).reshape(-1, scan.count)
    if (slices := scan.slice_numbers(grid)) is not None:
        voxels[SLICE] = slices.ravel()
    return grid, voxels


def _exact_data(scan: Scan, voxels: dict[str, np.ndarray]) -> np.ndarray:
    model, phase = scan.model, None
    if model.amplitude and np.iscomplexobj(amplitude := voxels[model.amplitude]):
        phase = np.exp(1j * np.angle(amplitude))[:, None, None]
        voxels = {**voxels, model.amplitude: np.abs(amplitude)}
    signal = predict(scan, voxels)
    if model.amplitude:
        is_empty = np.all([voxels[name] == 0 for name in model.scaling_parameters], axis=0)
        signal[is_empty] = 0  # whatever the other parameters are there
    is_given = np.all([np.isfinite(values).reshape(len(signal), -1).all(axis=1) for values in voxels.values()], axis=0)
    if not np.isfinite(signal[is_given]).all():
        raise InputError(f"{model.name} has no finite signal for some of these values. Check them against its bounds.")
    return signal if phase is None else signal * phase


def _signals(model: Model, values: Values, settings: Values) -> Array:
    return jax.vmap(model, (0, None))(values, settings)


def _derived_table(model: Model, values: Values) -> Array:
    return jax.vmap(lambda voxel: jax.numpy.stack([model.derive(name, voxel) for name in model.derived]))(values)


_predict = compiled(_signals, 0)
_derive = compiled(_derived_table, 0)
