"""Whether each measurement of a model depends on its own settings alone, so that their information adds."""

from collections.abc import Callable
from functools import cache

import jax
import numpy as np

from spinplan.base.engine import Array, compiled
from spinplan.declaration.model import Model, Values


@cache
def is_additive(model: Model) -> bool:
    """Tested on the model's function: a schedule must give the same signals as its measurements do one by one."""
    if model.input or any(s.per == "sample" or (s.per == "measurement" and s.prepare) for s in model.settings.values()):
        return False
    rng, tissue = np.random.default_rng(0), {}
    for name, parameter in model.parameters.items():
        expected = np.ravel(parameter.bounds if parameter.expected is None else parameter.expected)
        # Off the defaults too, because a term that couples measurements may vanish there.
        low, high = (expected[0] - 0.1 * (abs(expected[0]) or 1), expected[-1] + 0.1 * (abs(expected[-1]) or 1))
        tissue[name] = np.clip(rng.uniform(low, high, 8), *parameter.bounds)
    try:
        together, alone = _both_ways(model, tissue, model.example_settings(24))
    except (TypeError, ValueError, IndexError):  # it cannot give one measurement alone
        return False
    return bool(np.isfinite(together).any() and np.allclose(together, alone, rtol=1e-10, atol=0, equal_nan=True))


def one_by_one(model: Model, signal: Callable[[Values], Array], settings: Values) -> Array:
    """`signal(settings)`, of shape (channels, measurements, ...), from one measurement at a time."""
    listed = {name: values[:, None] for name, values in settings.items() if model.settings[name].per == "measurement"}
    return jax.vmap(lambda one: signal({**settings, **one})[:, 0], 0, 1)(listed)


def _together_and_alone(model: Model, tissue: Values, settings: Values) -> tuple[Array, Array]:
    def signal(settings: Values) -> Array:
        return jax.vmap(model, (0, None), -1)(tissue, settings)

    return signal(settings), one_by_one(model, signal, settings)


_both_ways = compiled(_together_and_alone, 0)
