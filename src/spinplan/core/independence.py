"""Whether each measurement of a model depends on its own settings alone.

If so, their information adds, equal settings are repeats, and some can be played without the others.
"""

from collections.abc import Callable
from functools import cache

import jax
import numpy as np

from spinplan.base.engine import Array, compiled
from spinplan.core.settings import precomputed, prepared
from spinplan.declaration.model import IN_EVERY_SLICE, Model
from spinplan.declaration.quantities import Parameter, Setting, Values

#: The size of the test: enough measurements and tissues that a coupling cannot vanish in all of them by chance.
_MEASUREMENTS, _TISSUES = 24, 8
#: Tissue is drawn this far beyond its typical values, as a share of them: a coupling may vanish at a default.
_BEYOND_TYPICAL = 0.1
_ROUNDING = 1e-10


@cache
def is_independent(model: Model) -> bool:
    """Tested on the model's function: a schedule must give the same signals as its measurements do one by one."""
    if model.input or model.sampled_settings or model.is_prepared_whole or not model.listed_settings:
        return False
    rng = np.random.default_rng(0)
    tissue = {name: _example_values(parameter, rng) for name, parameter in model.parameters.items()}
    try:
        together, alone = _both_ways(model, tissue, _example_settings(model))
        agree = np.allclose(together, alone, rtol=_ROUNDING, atol=0, equal_nan=True)
    except Exception:  # Whatever a user's function raises, it cannot give any one measurement alone.
        return False
    return bool(agree and np.isfinite(together).any())


def one_by_one(model: Model, signal: Callable[[Values], Array], settings: Values) -> Array:
    """`signal(settings)`, of shape (channels, measurements, ...), from one measurement at a time."""
    keys = [key for key in settings if key.removesuffix(IN_EVERY_SLICE) in model.listed_settings]
    listed = {key: settings[key][:, None] for key in keys}
    return jax.vmap(lambda one: signal({**settings, **one})[:, 0], 0, 1)(listed)


def _example_values(parameter: Parameter, rng: np.random.Generator) -> np.ndarray:
    expected = np.ravel(parameter.bounds if parameter.expected is None else parameter.expected)
    low = expected[0] - _BEYOND_TYPICAL * (abs(expected[0]) or 1)
    high = expected[-1] + _BEYOND_TYPICAL * (abs(expected[-1]) or 1)
    return np.clip(rng.uniform(low, high, _TISSUES), *parameter.bounds)


def _example_settings(model: Model) -> dict[str, np.ndarray]:
    """Plausible settings that differ in every measurement."""
    rng = np.random.default_rng(0)
    settings = {}
    for name, setting in model.settings.items():
        usual = _usual_value(setting)
        spread = (usual, 2 * (usual or 1)) if name in model.listed_settings else (usual, usual)
        values = rng.uniform(*(setting.limits or spread), setting.shape(model.channel_count, _MEASUREMENTS))
        settings[name] = prepared(model, name, np.asarray(values), _MEASUREMENTS)
    return {**settings, **precomputed(model, settings, _MEASUREMENTS)}


def _usual_value(setting: Setting) -> float:
    stated = [value for value in (setting.default, setting.typical) if not (value is None or callable(value))]
    return next((value for value in stated if np.isfinite(value)), 1.0)


def _together_and_alone(model: Model, tissue: Values, settings: Values) -> tuple[Array, Array]:
    def signal(settings: Values) -> Array:
        return jax.vmap(model, (0, None), -1)(tissue, settings)

    return signal(settings), one_by_one(model, signal, settings)


_both_ways = compiled(_together_and_alone, 0)
