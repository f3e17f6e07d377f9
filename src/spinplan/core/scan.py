"""A scan: a model, and what the scanner plays."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from spinplan.base.errors import InputError
from spinplan.base.formula import calculate
from spinplan.base.limits import MEASUREMENTS
from spinplan.base.units import factor
from spinplan.declaration.model import Model, Setting
from spinplan.models import find_model

# Where a setting declares no plausible range for its largest value, its unit decides.
_PLAUSIBLE = {"ms": (1.0, np.inf), "deg": (1.6, 360.0)}


@dataclass(frozen=True, init=False, eq=False)
class Scan:
    """A model with its settings, such as `Scan("t1rho", tsl=[1, 47, 48])`.

    Args:
        model: A built-in name, or a decorated function.
        units: The unit of any setting that is not given in the model's own. Naming the model's own unit
            confirms values that would be refused as implausible.
        channels: The channels that were scanned, where they are not simply the model's first few.
        count: The number of measurements, where every setting is constant.
        settings: One value, or one for each measurement. Flip angles of several channels are
            (channels, frames), (channels, frames, pulses), (frames) or (channels).
    """

    model: Model
    settings: Mapping[str, np.ndarray]
    count: int
    #: False where constant settings leave the number of frames open, and `count` is the model's usual one.
    sized: bool

    def __init__(
        self,
        model: str | Model,
        *,
        units: Mapping[str, str] | None = None,
        channels: Sequence[str] | None = None,
        count: int | None = None,
        **settings: Any,
    ) -> None:
        model, units = find_model(model), units or {}
        if unused := set(units) - set(settings):
            raise InputError(f"A unit is given for {', '.join(sorted(unused))}, but no values are.")
        values = {name: in_model_unit(name, model.setting(name), v, units.get(name)) for name, v in settings.items()}
        if missing := [name for name, s in model.settings.items() if s.default is None and name not in values]:
            raise InputError(f"{model.name} needs {' and '.join(missing)}. Give --set {missing[0]}=VALUES.")
        model = model.with_channels(channels or _channels(model, values))
        values = {name: _shaped(name, model, value) for name, value in values.items()}
        stated = _count(model, values, count)
        count = stated or (model.channels and model.count) or 1
        for name, value in values.items():
            if model.settings[name].per == "sample":
                values[name] = np.broadcast_to(value, (model.channel_count, count, *value.shape[2:])).copy()
            values[name].setflags(write=False)
        vars(self).update(model=model, settings=values, count=count, sized=stated is not None or not model.channels)
        if not model.playable(values).all():
            raise InputError(f"{model.name} needs {model.requires} in every measurement. Check the values and --unit.")
        _ = self.arrays  # so that a setting which cannot be prepared is refused now

    def __repr__(self) -> str:
        listed = ", ".join(f"{name}={np.round(value, 4).tolist()}" for name, value in self.settings.items())
        return f"Scan({self.model.name!r}, {listed})"

    @property
    def channels(self) -> int:
        """The number of channels."""
        return self.model.channel_count

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of one voxel's data."""
        return (self.channels, self.count) if self.model.channels else (self.count,)

    @property
    def with_defaults(self) -> dict[str, np.ndarray]:
        """Every setting of the model."""
        return {name: np.asarray(self.settings.get(name, s.default), float) for name, s in self.model.settings.items()}

    @cached_property
    def arrays(self) -> dict[str, np.ndarray]:
        """The settings as the model's function takes them."""
        return {name: prepared(self.model, name, value, self.count) for name, value in self.with_defaults.items()}

    def listed(self) -> dict[str, Any]:
        """The settings as plain numbers and lists. One that has its default throughout is left out."""
        declared = self.model.settings
        return {name: v.tolist() for name, v in self.settings.items() if not np.all(v == declared[name].default)}

    def duration(self, formula: str | None = None) -> float | None:
        """The scan time in seconds, from `formula` for one measurement or the model's own. None if unknown."""
        formula = formula or self.model.duration
        seconds = np.broadcast_to(calculate(formula, self.with_defaults), self.count).sum() if formula else np.nan
        return float(seconds) if np.isfinite(seconds) else None

    def replace(self, **settings: Any) -> "Scan":
        """This scan with other values, in the model's units, for some settings."""
        return trusted_scan(self.model, {**self.settings, **settings})

    def select(self, measurements: Sequence[int] | np.ndarray) -> "Scan":
        """The scan of some of the measurements, by index."""
        if self.model.channels:
            raise InputError(f"Frames of {self.model.name} cannot be left out: each pulse changes those after it.")
        listed = [name for name, value in self.settings.items() if self.model.settings[name].per == "measurement"]
        chosen = {name: self.arrays[name][list(measurements)] for name in listed if self.settings[name].size > 1}
        return trusted_scan(self.model, {**self.settings, **chosen}, len(measurements))

    def in_frames(self, frames: int) -> "Scan":
        """This scan for data of so many `frames`: constant settings repeated, or several pulses grouped into each."""
        listed = [name for name in self.settings if self.model.settings[name].per == "sample"]
        if not self.sized:
            return trusted_scan(
                self.model, {**self.settings, **{name: self.settings[name][:, :1] for name in listed}}, frames
            )
        if not listed or not 1 < frames < self.count or self.count % frames:
            return self
        return self.replace(**{name: self.settings[name].reshape(self.channels, frames, -1) for name in listed})


def trusted_scan(model: Model, settings: Mapping[str, Any], count: int | None = None) -> Scan:
    """A scan from settings that are known to be in the model's units."""
    units = {name: model.setting(name).unit for name in settings}
    return Scan(model, units=units, channels=model.channels, count=count, **settings)


def in_model_unit(name: str, setting: Setting, values: Any, unit: str | None) -> np.ndarray:
    """`values` as floats in the setting's unit. With no `unit`, values that suggest a mistaken one are refused."""
    try:
        array = np.array(values, dtype=float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be numbers, in rows of equal length.") from error
    if not array.size or not (np.isfinite(array) | (array == setting.default)).all():
        raise InputError(f"{name} must be finite numbers; got {np.array2string(array, threshold=12)}.")
    if array.min() < 0 and setting.unit in ("ms", "s", "s/mm²") and setting.per != "channel":
        raise InputError(f"{name} cannot be negative; got {array.min():g}.")
    if unit is not None:
        return np.asarray(array * factor(unit, setting.unit))
    low, high = setting.plausible or _PLAUSIBLE.get(setting.unit, (0, np.inf))
    largest = np.abs(array).max()
    if largest and not low <= largest <= high:
        other = {"ms": "s", "s": "ms", "deg": "rad"}.get(setting.unit, "UNIT")
        raise InputError(
            f"The largest {name} is {largest:g}, which is implausible in {setting.unit}. Name the unit: "
            f"--unit {name}={other}, or --unit {name}={setting.unit} if it is right (in Python, units=)."
        )
    return array


def prepared(model: Model, name: str, value: Any, count: int) -> Any:
    """One setting as the model's function takes it. Takes NumPy or JAX arrays."""
    setting, xp = model.settings[name], value.__array_namespace__()
    channels = model.channel_count
    if setting.per == "sample":
        value = value if value.ndim == 3 else xp.broadcast_to(value, (channels, count))[..., None]
    elif setting.per in ("measurement", "channel"):
        value = xp.broadcast_to(value, (count if setting.per == "measurement" else channels,))
    return setting.prepare(value) if setting.prepare else value


def _channels(model: Model, values: Mapping[str, np.ndarray]) -> tuple[str, ...]:
    """As many of the model's channels as a table of samples has rows."""
    tables = [value for name, value in values.items() if model.settings[name].per == "sample" and value.ndim > 1]
    rows = [n for table in tables for n in table.shape[:2] if 1 < n <= len(model.channels)]
    return model.channels[: rows[0]] if rows else model.default_channels


def _shaped(name: str, model: Model, value: np.ndarray) -> np.ndarray:
    per, channels = model.settings[name].per, model.channel_count
    if per == "sample":
        if value.ndim < 2:
            return value.reshape(channels, 1) if value.size == channels else value.reshape(1, -1)
        value = value.T if value.ndim == 2 and len(value) != channels and value.shape[1] == channels else value
        if len(value) in (1, channels) and value.ndim <= 3:
            return value
    else:
        value = np.squeeze(value)
        sizes = {"scan": (1,), "channel": (1, channels)}.get(per, (value.size,))
        if per == "table" or (value.ndim <= 1 and value.size in sizes):
            return value
    raise InputError(f"{name} has shape {value.shape}, but needs one value for each {per} ({channels} channel(s)).")


def _count(model: Model, values: Mapping[str, np.ndarray], count: int | None) -> int | None:
    lengths = {
        name: value.shape[1] if model.settings[name].per == "sample" else value.size
        for name, value in values.items()
        if model.settings[name].per in ("measurement", "sample")
    }
    longer = {name: length for name, length in {**lengths, "count": count or 1}.items() if length != 1}
    if len(set(longer.values())) > 1:
        raise InputError(f"The lengths differ: {', '.join(f'{name} has {n}' for name, n in longer.items())}.")
    found = next(iter(longer.values()), count)
    if found is None:
        return None
    if found < 1:
        raise InputError(f"A scan needs at least one measurement; got {found}.")
    MEASUREMENTS.check(found, "The scan")
    return found
