"""Checks of a user's model, so that a mistake in it gets a message and not a wrong map."""

from functools import cache
from typing import Any

import jax
import numpy as np

from spinplan.base.engine import compiled
from spinplan.base.errors import InputError
from spinplan.declaration.model import Model, Parameter, Setting


@cache
def validated(model: Model) -> Model:
    """`model`, if its declaration is consistent and its function gives a real signal of the right shape."""
    if not isinstance(model, Model):
        raise InputError(f"{getattr(model, '__name__', model)} is not a model. Decorate the function with @sp.model.")
    faults = [
        *(f"{name} {fault}" for name, p in model.parameters.items() if (fault := _parameter_fault(p))),
        *(f"{name} {fault}" for name, s in model.settings.items() if (fault := _setting_fault(s))),
    ]
    if not model.parameters:
        faults.append("it has no Parameter")
    if not any(setting.per in ("measurement", "sample") for setting in model.settings.values()):
        faults.append("it has no Setting with a value for each measurement")
    if sum(p.amplitude for name, p in model.parameters.items() if name not in model.input_parameters) > 1:
        faults.append("only one parameter can be the amplitude")
    if fault := "; ".join(faults) or _function_fault(model):
        raise InputError(f"The model {model.name} cannot be used: {fault}.")
    return model


def _is_range(pair: Any) -> bool:
    return np.shape(pair) == (2,) and bool(pair[0] < pair[1])


def _parameter_fault(parameter: Parameter) -> str | None:
    if not _is_range(parameter.bounds):
        return f"needs bounds=(low, high) with low below high, not {parameter.bounds}"
    if parameter.expected is None:
        return None if np.isfinite(parameter.bounds).all() else "needs finite bounds or a typical value, to start a fit"
    if np.ndim(parameter.expected) and not _is_range(parameter.expected):
        return f"needs typical=value or typical=(low, high), not {parameter.expected}"
    if np.min(parameter.expected) < parameter.bounds[0] or np.max(parameter.expected) > parameter.bounds[1]:
        return f"is typically {parameter.expected}, outside its bounds {parameter.bounds}"
    return None


def _setting_fault(setting: Setting) -> str | None:
    if setting.limits is not None and not (_is_range(setting.limits) and np.isfinite(setting.limits).all()):
        return f"needs limits=(low, high) with low below high, not {setting.limits}"
    return None


def _function_fault(model: Model) -> str | None:
    count, channels = 7, model.channel_count
    settings = model.example_settings(count)
    values = {name: parameter.centre for name, parameter in model.parameters.items()}
    call = compiled(lambda values, settings: model(values, settings))
    try:
        signal = call(values, settings)
    except (jax.errors.TracerArrayConversionError, jax.errors.ConcretizationTypeError):
        return "its function must use jax.numpy, not numpy or math, and jnp.where in place of if"
    except Exception as error:
        return f"its function raises {type(error).__name__}: {error}"
    if signal.shape != (channels, count):
        return f"for {count} measurements its function returns shape {signal.shape[not model.channels :]}"
    if np.iscomplexobj(signal):
        return "its function must return a real signal; complex noise supplies the phase"
    if name := model.amplitude or "":
        doubled = call({**values, name: 2 * values[name]}, settings)
        if not np.allclose(doubled, 2 * signal, equal_nan=True):
            return f"{name} is declared the amplitude, but the signal is not proportional to it"
    return None
