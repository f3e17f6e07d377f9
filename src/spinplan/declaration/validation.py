"""Checks of a user's model, so that a mistake in it gets a message and not a wrong map."""

from collections.abc import Iterator
from functools import cache
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import ArrayLike

from spinplan.base.engine import compiled, in_float64, jax
from spinplan.base.errors import InputError
from spinplan.base.text import joined
from spinplan.declaration.model import Model
from spinplan.declaration.quantities import Parameter, Setting, Values, arguments_of
from spinplan.declaration.refinement import Refinement

#: For each model, the length of its signal by the shapes of the settings that it was tried with.
_tried: WeakKeyDictionary[Model, dict[object, int]] = WeakKeyDictionary()


@cache
def validated(model: Model) -> Model:
    """`model`, if its declarations are consistent. Its function is checked by `signal_length`, on a real scan."""
    if not isinstance(model, Model):
        raise InputError(f"{getattr(model, '__name__', model)} is not a model. Decorate the function with @sp.model.")
    if faults := list(_declaration_faults(model)):
        raise unusable(model, "; ".join(faults))
    return model


def signal_length(model: Model, settings: Values) -> int:
    """The number of measurements that the function gives for a scan's `arrays`, once it is seen to be sound."""
    lengths = _tried.setdefault(model, {})
    shapes = tuple((name, np.shape(values)) for name, values in settings.items())
    if shapes not in lengths:
        length = _checked_length(model, settings)
        if not lengths:
            _check_amplitudes(model, settings)
        lengths[shapes] = length
    return lengths[shapes]


def unusable(model: Model, fault: str) -> InputError:
    """The error for a fault in a model."""
    return InputError(f"The model {model.name} cannot be used: {fault}.")


def _declaration_faults(model: Model) -> Iterator[str]:
    if not model.parameters:
        yield "it has no Parameter"
    for name, parameter in model.parameters.items():
        if fault := _parameter_fault(parameter):
            yield f"{name} {fault}"
    for name, setting in model.settings.items():
        if fault := _setting_fault(setting):
            yield f"{name} {fault}"
    for name, derived in model.derived.items():
        if name in model.parameters or name in model.settings:
            yield f"{name} is both an argument and derived"
        if strangers := [argument for argument in derived.arguments if argument not in model.parameters]:
            yield f"{name} is derived from {strangers[0]}, which is not a parameter"
    for name, precomputed in model.precomputed.items():
        if varying := [
            argument for argument in arguments_of(precomputed.function) if _differs_by_voxel(model, argument)
        ]:
            yield f"{name} is worked out once for a scan, so it cannot take {varying[0]}, which differs between voxels"
    for refinement in model.refinements:
        if fault := _refinement_fault(model, refinement):
            yield f"a refinement {fault}"
    if model.tabulate and model.input:
        yield "a model with an input function cannot be tabulated"


def _refinement_fault(model: Model, refinement: Refinement) -> str | None:
    if not isinstance(refinement, Refinement) or not (refinement.model or refinement.frees):
        return "must be sp.Refinement(reason=..., model=...), or have frees=(NAME, ...)"
    richer = validated(refinement.model) if refinement.model else model
    held = [name for name, each in richer.parameters.items() if each.default is not None]
    if strangers := [name for name in refinement.frees if name not in held]:
        return f"frees {strangers[0]}, which is not a parameter with a default"
    plain = [name for name, each in model.parameters.items() if not (each.nuisance or each.amplitude)]
    targets = [name for name in plain if model.parameters[name].default is None]
    targets += [name for name, each in model.derived.items() if each.target]
    if lacking := [name for name in targets if richer.units.get(name) != model.units[name]]:
        return f"needs {lacking[0]} in the same unit, as a parameter or derived, which {richer.name} lacks"
    return None


def _differs_by_voxel(model: Model, name: str) -> bool:
    return name in model.parameters or (name in model.settings and model.settings[name].by_slice)


def _is_range(pair: ArrayLike) -> bool:
    return np.shape(pair) == (2,) and bool(np.diff(pair)[0] > 0)


def _parameter_fault(parameter: Parameter) -> str | None:
    expected, bounds = parameter.expected, parameter.bounds
    if not _is_range(bounds):
        return f"needs bounds=(low, high) with low below high, not {bounds}"
    if expected is None:
        return None if np.isfinite(bounds).all() else "needs finite bounds or a typical value, to start a fit"
    if np.ndim(expected) and not _is_range(expected):
        return f"needs typical=value or typical=(low, high), not {expected}"
    if np.min(expected) < bounds[0] or np.max(expected) > bounds[1]:
        return f"is typically {expected}, outside its bounds {bounds}"
    return None


def _setting_fault(setting: Setting) -> str | None:
    if setting.limits is not None and not (_is_range(setting.limits) and np.isfinite(setting.limits).all()):
        return f"needs limits=(low, high) with low below high, not {setting.limits}"
    if setting.size != 1 and (setting.size < 1 or setting.per != "measurement"):
        return 'can be a vector only with per="measurement" and a size of 2 or more'
    if setting.by_slice and (setting.per not in ("measurement", "scan") or setting.size > 1 or setting.prepare):
        return "can differ by slice only as plain numbers, one for each measurement or for the scan"
    if setting.candidates and (setting.per != "scan" or setting.default is None):
        return 'can have candidates only with per="scan" and a default'
    return None


def _typical_tissue(model: Model) -> dict[str, float]:
    return {name: parameter.centre for name, parameter in model.parameters.items()}


def _checked_length(model: Model, settings: Values) -> int:
    def everything(values: Values, settings: Values) -> object:
        return model(values, settings), {name: model.derive(name, values) for name in model.derived}

    try:
        signal, derived = in_float64(lambda: jax.eval_shape(everything, _typical_tissue(model), settings))
    except (jax.errors.TracerArrayConversionError, jax.errors.ConcretizationTypeError) as error:
        raise unusable(model, "it must use jax.numpy, not numpy or math, and jnp.where in place of if") from error
    except Exception as error:
        raise unusable(model, f"its function raises {type(error).__name__}: {error}") from error
    if signal.ndim != 2 or len(signal) != model.channel_count:
        returned = signal.shape if model.channels else signal.shape[1:]
        wanted = "(channels, frames)" if model.channels else "(measurements,)"
        raise unusable(model, f"its function returns shape {returned}, not {wanted}")
    if np.issubdtype(signal.dtype, np.complexfloating):
        raise unusable(model, "its function must return a real signal; complex noise supplies the phase")
    if arrays := [name for name, value in derived.items() if value.shape]:
        raise unusable(model, f"the derived quantity {arrays[0]} must be one number")
    return int(signal.shape[1])


def _check_amplitudes(model: Model, settings: Values) -> None:
    scaling = model.scaling_parameters
    if not scaling:
        return
    values = _typical_tissue(model)
    values |= {name: values[name] or 1.0 for name in scaling}  # An offset of zero would prove nothing.
    doubled = values | {name: 2 * values[name] for name in scaling}
    signal = compiled(lambda values, settings: model(values, settings))
    if not np.allclose(signal(doubled, settings), 2 * signal(values, settings), equal_nan=True):
        raise unusable(
            model,
            f"the signal is not proportional to {joined(scaling)}. Declare each further amplitude with "
            f"amplitude=True, and give an offset, and nothing else, the unit of {model.amplitude}",
        )
