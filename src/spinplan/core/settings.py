"""From the values that a caller gives for settings to the arrays that a model's function takes."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from spinplan.base.engine import in_float64, jnp
from spinplan.base.errors import InputError
from spinplan.base.limits import MEASUREMENTS
from spinplan.base.units import factor
from spinplan.declaration.decorator import COUNT
from spinplan.declaration.model import Model
from spinplan.declaration.quantities import Setting, Values, arguments_of, call_with
from spinplan.noise import Numbers

#: Headers round, so a measurement has a wanted value within this share of it.
HEADER_ROUNDING = 2e-3
#: Where a setting declares no plausible range for its largest value, its unit decides. Times under 1 ms were most
#: likely given in seconds, and angles under π / 2 in radians.
_PLAUSIBLE = {"ms": (1.0, np.inf), "deg": (1.6, 360.0)}
_LIKELY_MEANT = {"ms": "s", "s": "ms", "deg": "rad"}
_NEVER_NEGATIVE = ("ms", "s", "s/mm²")


def in_model_unit(name: str, setting: Setting, values: ArrayLike, unit: str | None) -> np.ndarray:
    """`values` as floats in the setting's unit. With no `unit`, values that suggest a mistaken one are refused."""
    if setting.choices:
        return _index_of_choice(name, setting.choices, values)
    try:
        array = np.array(values, dtype=float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be numbers, in rows of equal length.") from error
    if not array.size or not (np.isfinite(array) | (array == setting.default)).all():
        raise InputError(f"{name} must be finite numbers; got {np.array2string(array, threshold=12)}.")
    # One channel may be read before another, and a vector may point any way.
    is_relative = setting.per == "channel" or setting.size > 1
    if array.min() < 0 and setting.unit in _NEVER_NEGATIVE and not is_relative:
        raise InputError(f"{name} cannot be negative; got {array.min():g}.")
    if unit is not None:
        return np.asarray(array * factor(unit, setting.unit))
    low, high = setting.plausible or _PLAUSIBLE.get(setting.unit, (0, np.inf))
    largest = np.abs(array).max()
    if largest and not low <= largest <= high:
        other = _LIKELY_MEANT.get(setting.unit, "UNIT")
        raise InputError(
            f"The largest {name} is {largest:g}, which is implausible in {setting.unit}. Name the unit: "
            f'`units={{"{name}": "{other}"}}`, or `units={{"{name}": "{setting.unit}"}}` if it is right.'
        )
    return array


def implied_channels(model: Model, settings: Values) -> tuple[str, ...]:
    """As many of the model's channels as a table of samples has rows; else its default ones."""
    tables = [settings[name] for name in model.sampled_settings if np.ndim(settings.get(name, 0)) > 1]
    rows = [length for table in tables for length in np.shape(table)[:2] if 1 < length <= len(model.channels)]
    return model.channels[: rows[0]] if rows else model.default_channels


def shaped(model: Model, name: str, values: ArrayLike) -> np.ndarray:
    """A setting's values with their axes in order, or an error if they cannot be what it declares."""
    setting, array = model.settings[name], np.asarray(values)
    channels = model.channel_count
    if setting.per == "sample":
        result = _as_samples(array, channels)
    elif setting.size > 1:
        result = _as_vectors(array, setting.size)
    elif setting.by_slice and (array.ndim == 2 or (setting.per == "scan" and array.size > 1)):
        result = _as_slices(array, setting)
    else:
        result = _as_list(array, setting, channels)
    if result is None:
        each = f"a vector of {setting.size}" if setting.size > 1 else "one value"
        raise InputError(
            f"{name} has shape {array.shape}, but needs {each} for each {setting.per} ({channels} channel(s))."
        )
    return result


def differs_by_slice(model: Model, name: str, values: np.ndarray) -> bool:
    """Whether `shaped` values have a row for each slice."""
    return model.settings[name].by_slice and values.ndim == 2


def stated_count(model: Model, settings: Values, count: int | None = None) -> int | None:
    """The number of measurements that `settings` and `count` agree on; None if every setting is constant."""
    lengths = {
        name: _length(model, name, shaped(model, name, settings[name]))
        for name in model.scheduled_settings
        if name in settings
    }
    longer = {name: length for name, length in {**lengths, "count": count or 1}.items() if length != 1}
    if len(set(longer.values())) > 1:
        raise InputError(f"The lengths differ: {', '.join(f'{name} has {n}' for name, n in longer.items())}.")
    # These only fill in, since a table of samples may list several pulses for each of their values.
    uneven = [np.size(values) for name, values in settings.items() if _is_uneven(model.settings.get(name), values)]
    found = next(iter([*longer.values(), *uneven]), count)
    if found is None:
        return None
    if found < 1:
        raise InputError(f"A scan needs at least one measurement; got {found}.")
    MEASUREMENTS.check(found, "The scan")
    return found


def prepared(model: Model, name: str, values: Numbers, count: int) -> Numbers:
    """One setting of one slice as the model's function takes it. Takes NumPy or JAX arrays."""
    setting, xp = model.settings[name], values.__array_namespace__()
    if setting.multiples and values.size == 1:
        values = values.reshape(()) * xp.arange(1, count + 1)
    has_pulses = setting.per == "sample" and values.ndim == 3
    if setting.per != "table" and not has_pulses and not _is_uneven(setting, values):
        values = xp.broadcast_to(values, setting.shape(model.channel_count, count))
    if setting.per == "sample" and not has_pulses:
        values = values[..., None]
    return setting.prepare(values) if setting.prepare else values


def precomputed(model: Model, arrays: Values, count: int, changed: Mapping[str, object] | None = None) -> Values:
    """The model's precomputed arguments for `prepared` settings: all, or those that take a `changed` one."""
    functions = {
        name: declared.function
        for name, declared in model.precomputed.items()
        if changed is None or set(arguments_of(declared.function)) & set(changed)
    }
    values = {**arrays, COUNT: count}
    return in_float64(lambda: {name: jnp.asarray(call_with(function, values)) for name, function in functions.items()})


def _index_of_choice(name: str, choices: tuple[str, ...], given: ArrayLike) -> np.ndarray:
    """The index of a choice that is given by its name, or by that index."""
    for index, choice in enumerate(choices):
        if np.ravel(given).tolist() in ([choice], [index]):
            return np.array(float(index))
    raise InputError(f"{name} must be one of {', '.join(choices)}; got {given!r}.")


def _is_uneven(setting: Setting | None, values: Numbers) -> bool:
    return setting is not None and setting.uneven and np.size(values) > 1


def _as_samples(array: np.ndarray, channels: int) -> np.ndarray | None:
    if array.ndim < 2:
        return array.reshape(channels, 1) if array.size == channels else array.reshape(1, -1)
    if array.ndim == 2 and len(array) != channels and array.shape[1] == channels:
        array = array.T
    return array if len(array) in (1, channels) and array.ndim <= 3 else None


def _as_vectors(array: np.ndarray, size: int) -> np.ndarray | None:
    """One row a measurement. A table with one column a measurement, as in a .bvec file, is turned."""
    rows = np.full((1, size), array) if array.ndim == 0 else np.atleast_2d(array)
    if rows.ndim == 2 and rows.shape[1] != size:
        rows = rows.T
    return rows if rows.shape[1:] == (size,) else None


def _as_slices(array: np.ndarray, setting: Setting) -> np.ndarray | None:
    """One row a slice. A lone row or column is the same in every slice."""
    if setting.per == "scan":
        return array.reshape(-1, 1) if np.squeeze(array).ndim == 1 else None
    return np.squeeze(array)


def _as_list(array: np.ndarray, setting: Setting, channels: int) -> np.ndarray | None:
    array = np.squeeze(array)
    sizes = {"scan": (1,), "channel": (1, channels)}.get(setting.per, (array.size,))
    if setting.uneven:
        sizes = (array.size,)
    return array if setting.per == "table" or (array.ndim <= 1 and array.size in sizes) else None


def _length(model: Model, name: str, values: np.ndarray) -> int:
    if name in model.sampled_settings or differs_by_slice(model, name, values):
        return values.shape[1]
    return len(np.atleast_1d(values))
