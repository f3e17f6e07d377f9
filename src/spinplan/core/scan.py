"""A scan: a model, and what the scanner plays."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from spinplan.base.errors import InputError
from spinplan.base.formula import calculate
from spinplan.base.text import joined
from spinplan.core.independence import is_independent
from spinplan.core.settings import (
    differs_by_slice,
    implied_channels,
    in_model_unit,
    precomputed,
    prepared,
    shaped,
    stated_count,
)
from spinplan.declaration.model import IN_EVERY_SLICE, Model
from spinplan.declaration.quantities import Values, call_with
from spinplan.declaration.validation import signal_length, unusable
from spinplan.models import find_model, is_built_in


@dataclass(frozen=True, init=False, eq=False)
class Scan:
    """A model with its settings, such as `Scan("t1rho", tsl=[1, 47, 48])`.

    Args:
        model: A built-in name, or a decorated function.
        units: The unit of any setting that is not given in the model's own. Naming the model's own unit
            confirms values that would be refused as implausible.
        channels: The channels that were scanned, where they are not simply the model's first few.
        count: The number of measurements, where every setting is constant.
        settings: One value, or one for each measurement. Vectors are (measurements, size), and a setting that may
            differ by slice is (slices, measurements). Flip angles of several channels are (channels, frames),
            (channels, frames, pulses), (frames) or (channels).

    Attributes:
        sized: False where constant settings leave the number of measurements open, and `count` is the model's usual.
    """

    model: Model
    settings: Mapping[str, np.ndarray]
    count: int
    sized: bool

    def __init__(
        self,
        model: str | Model,
        *,
        units: Mapping[str, str] | None = None,
        channels: Sequence[str] | None = None,
        count: int | None = None,
        **settings: ArrayLike,
    ) -> None:
        model = find_model(model)
        values = _converted(model, settings, units or {})
        model = model.with_channels(channels or implied_channels(model, values))
        stated = stated_count(model, values, count)
        is_one_measurement = stated is None and bool(model.listed_settings) and not model.channels
        count = 1 if is_one_measurement else stated or model.count or 1
        values = {name: _stored(model, name, value, count) for name, value in values.items()}
        vars(self).update(model=model, settings=values, count=count, sized=stated is not None or is_one_measurement)
        self._check()

    def __repr__(self) -> str:
        plain = {name: self.model.settings[name].plain(np.round(value, 4)) for name, value in self.settings.items()}
        listed = ", ".join(f"{name}={value!r}" for name, value in plain.items())
        return f"Scan({self.model.name!r}, {listed})"

    @property
    def channels(self) -> int:
        """The number of channels."""
        return self.model.channel_count

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of one voxel's data."""
        return (self.channels, self.count) if self.model.channels else (self.count,)

    @cached_property
    def by_slice(self) -> dict[str, np.ndarray]:
        """The settings that differ between slices, with a row for each."""
        return {name: rows for name, rows in self.settings.items() if differs_by_slice(self.model, name, rows)}

    @property
    def with_defaults(self) -> dict[str, np.ndarray]:
        """Every setting of the model, as the first slice has it."""
        values = {name: setting.default for name, setting in self.model.settings.items()} | dict(self.settings)
        values |= {name: np.squeeze(rows[0]) for name, rows in self.by_slice.items()}
        return {name: np.asarray(value, float) for name, value in values.items()}

    @cached_property
    def arrays(self) -> dict[str, np.ndarray]:
        """The settings, and what is precomputed from them, as the model takes them."""
        model = self.model
        arrays = {name: prepared(model, name, value, self.count) for name, value in self.with_defaults.items()}
        for name, rows in self.by_slice.items():
            each = [prepared(model, name, np.squeeze(row), self.count) for row in rows]
            arrays[name + IN_EVERY_SLICE] = np.stack(each, axis=-1)
        return arrays | {name: np.asarray(value) for name, value in precomputed(model, arrays, self.count).items()}

    @cached_property
    def basin(self) -> dict[str, tuple[float, float]]:
        """For each parameter with a turning point, the bounds within which a fit of this scan has one minimum."""
        declared = self.model.parameters.items()
        return {
            name: (each.bounds[0], call_with(each.turning_point, self.arrays))
            for name, each in declared
            if each.turning_point
        }

    @cached_property
    def varying_settings(self) -> tuple[str, ...]:
        """The settings whose one number a measurement changes, those with the most different values first."""
        numbers = [name for name in self.model.listed_settings if self.arrays[name].shape == (self.count,)]
        variety = {name: len(set(self.arrays[name])) for name in numbers if np.isfinite(self.arrays[name]).all()}
        return tuple(sorted((name for name in variety if variety[name] > 1), key=lambda name: -variety[name]))

    @property
    def main_setting(self) -> str | None:
        """The setting that best tells the measurements apart, if any does."""
        return next(iter(self.varying_settings), None)

    @property
    def distinct_count(self) -> int:
        """The number of measurements that are not repeats. Where one affects the next, equal settings are none."""
        if not is_independent(self.model):
            return self.count
        rows = np.column_stack([self.arrays[name] for name in self.model.listed_settings])
        return len(np.unique(rows, axis=0))

    def listed(self) -> dict[str, object]:
        """The settings as numbers, lists or names. One that has its default throughout is left out."""
        declared = self.model.settings
        changed = {name: x for name, x in self.settings.items() if not np.all(x == declared[name].default)}
        return {name: declared[name].plain(values) for name, values in changed.items()}

    def seconds(self, formula: str | None = None) -> np.ndarray | None:
        """How long each measurement takes, from `formula` or the model's own. None if that is not known."""
        formula = formula or self.model.duration
        if not formula:
            return None
        seconds = np.broadcast_to(calculate(formula, self.with_defaults), self.count)
        return seconds if np.isfinite(seconds).all() else None

    def duration(self, formula: str | None = None) -> float | None:
        """The scan time in seconds, from `formula` for one measurement or the model's own. None if unknown."""
        seconds = self.seconds(formula)
        return None if seconds is None else float(seconds.sum())

    def replace(self, **settings: ArrayLike) -> Scan:
        """This scan with other values, in the model's units, for some settings."""
        values = {**self.settings, **settings}
        return trusted_scan(self.model, values, stated_count(self.model, values) or self.count)

    def select(self, measurements: Sequence[int] | np.ndarray) -> Scan:
        """The scan that plays only some of these measurements, by index. They must not affect one another."""
        if not is_independent(self.model):
            raise InputError(
                f"The measurements of {self.model.name} affect one another, so a scan of some of them gives other "
                "signals. Fit the whole scan, and leave the rest out with `exclude`."
            )
        chosen = list(measurements)
        listed = {name: self.arrays[name][chosen] for name in self.model.listed_settings if name in self.settings}
        listed = {name: values for name, values in listed.items() if self.settings[name].size > 1}
        listed |= {name: rows[:, chosen] for name, rows in self.by_slice.items() if name in listed}
        return trusted_scan(self.model, {**self.settings, **listed}, len(chosen))

    def in_frames(self, frames: int) -> Scan:
        """This scan for data of so many `frames`: constant settings repeated, or several pulses grouped into each."""
        sampled = {name: self.settings[name] for name in self.model.sampled_settings if name in self.settings}
        if not self.sized and frames != self.count:
            constant = {name: values[:, :1] for name, values in sampled.items()}
            return trusted_scan(self.model, {**self.settings, **constant}, frames)
        if not sampled or not 1 < frames < self.count or self.count % frames:
            return self
        return self.replace(**{name: values.reshape(self.channels, frames, -1) for name, values in sampled.items()})

    @staticmethod
    def slice_count(grid: tuple[int, ...]) -> int:
        """The slices of a grid of voxels, which lie along its third axis, or else its last."""
        return grid[:3][-1] if grid else 1

    def slice_numbers(self, grid: tuple[int, ...]) -> np.ndarray | None:
        """The slice of each voxel of a grid; None if the slices are all alike."""
        if not self.by_slice:
            return None
        name, rows = next(iter(self.by_slice.items()))
        if self.slice_count(grid) != len(rows):
            raise InputError(f"{name} has a row for each of {len(rows)} slices, but the voxels have shape {grid}.")
        return np.broadcast_to(np.indices(grid, sparse=True)[:3][-1], grid)

    def _check(self) -> None:
        model = self.model
        if len({len(rows) for rows in self.by_slice.values()}) > 1:
            raise InputError(f"{joined(self.by_slice)} have rows for different numbers of slices.")
        if not model.playable(self.settings).all():
            raise InputError(f"{model.name} needs {model.requires} in every measurement. Check the values and `units`.")
        arrays = self.arrays  # so that a setting which cannot be prepared is refused now
        length = self.count if is_built_in(model) else signal_length(model, arrays)
        if length == self.count:
            return
        if self.sized or model.scheduled_settings:
            raise unusable(model, f"for {self.count} measurement(s), its function returns shape ({length},)")
        vars(self).update(count=length, sized=True)  # The function alone says how many there are.


def trusted_scan(model: Model, settings: Values, count: int | None = None) -> Scan:
    """A scan from settings that are known to be in the model's units."""
    units = {name: model.setting(name).unit for name in settings}
    return Scan(model, units=units, channels=model.channels, count=count, **settings)


def _converted(model: Model, settings: Values, units: Mapping[str, str]) -> dict[str, np.ndarray]:
    if unused := set(units) - set(settings):
        raise InputError(f"A unit is given for {', '.join(sorted(unused))}, but no values are.")
    values = {name: in_model_unit(name, model.setting(name), each, units.get(name)) for name, each in settings.items()}
    if missing := [name for name in model.required_settings if name not in values]:
        raise InputError(f"{model.name} needs {joined(missing)}, as in Scan({model.name!r}, {missing[0]}=VALUES).")
    return values


def _stored(model: Model, name: str, values: np.ndarray, count: int) -> np.ndarray:
    values = shaped(model, name, values)
    if name in model.sampled_settings:
        values = np.broadcast_to(values, (model.channel_count, count, *values.shape[2:])).copy()
    if model.settings[name].multiples:
        values = np.array(prepared(model, name, values, count))
    values.setflags(write=False)
    return values
