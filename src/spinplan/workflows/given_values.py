"""The values that a caller gives for a model's quantities, as numbers or as the files that hold them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeGuard

from spinplan.base.errors import InputError, choose
from spinplan.base.text import joined
from spinplan.base.units import convertible, factor
from spinplan.core.scan import Scan
from spinplan.core.settings import stated_count
from spinplan.declaration.model import Model
from spinplan.declaration.quantities import Values
from spinplan.io.tables.numbers import read_numbers, source_files
from spinplan.io.tables.settings import read_setting
from spinplan.workflows.model_source import ModelSource


def is_file(value: object) -> TypeGuard[str | Path]:
    """Whether a value is text to be read, and not numbers."""
    return isinstance(value, str | Path)


@dataclass
class GivenValues:
    """Reads a call's values for one model, and keeps the units that they state and the files that they came from."""

    model: Model
    units: dict[str, str] = field(default_factory=dict)
    files: list[Path] = field(default_factory=list)

    @classmethod
    def of(cls, source: ModelSource, units: Mapping[str, str] | None) -> GivenValues:
        """A reader for a call's model and `units`."""
        model = source.model
        for name in units or {}:
            choose({**model.settings, **model.parameters, **model.richer_settings}, name, f"quantity of {model.name}")
        return cls(model, dict(units or {}), source.files)

    def settings(self, given: Values | None) -> dict[str, object]:
        """Settings, with any text or file read."""
        return {name: self._setting(name, value) for name, value in (given or {}).items()}

    def units_of(self, settings: Values) -> dict[str, str]:
        """The units that are named for these settings."""
        return {name: unit for name, unit in self.units.items() if name in settings}

    def scale(self, name: str, stated: object = None) -> float:
        """What turns a parameter's values into its own unit: from the caller's, else from the one a file `stated`."""
        unit = self.model.parameter(name).unit
        return factor(self.units.get(name) or (stated if convertible(stated, unit) else unit), unit)

    def sigma(self, given: float | Sequence[float] | str | Path | None) -> float | Sequence[float] | None:
        """One sigma or several, with any text or file read."""
        if not isinstance(given, str | Path):
            return given
        self.files += source_files(given)
        sigma: float | list[float] = read_numbers(str(given)).squeeze().tolist()
        return sigma

    def _setting(self, name: str, value: object) -> object:
        if self.model.setting(name).choices or not is_file(value):
            return value
        self.files += source_files(value)
        values, unit = read_setting(self.model, name, str(value))
        if unit and self.units.setdefault(name, unit) != unit:
            raise InputError(f"{value} and `units` do not agree on the unit of {name}: {unit}, {self.units[name]}.")
        return values


def over_plan(
    source: ModelSource, settings: Values, units: Mapping[str, str]
) -> tuple[dict[str, object], dict[str, str]]:
    """Settings and their units, with the plan's for those that are not given."""
    planned = {name: x for name, x in source.scan.settings.items() if name not in settings} if source.scan else {}
    return {**planned, **settings}, {**units, **{name: source.model.settings[name].unit for name in planned}}


def planned_scan(
    source: ModelSource, given: GivenValues, settings: Values, channels: Sequence[str] | None, count: int | None
) -> Scan:
    """The scan to evaluate or simulate: the caller's settings, then the plan's, then the model's typical ones."""
    if source.scan and not (settings or channels or count):
        return source.scan
    model = source.model
    merged, units = over_plan(source, settings, given.units_of(settings))
    length = stated_count(model.with_channels(source.channels(channels)), merged, count) or model.count or 1
    typical = {name: each.assumed(length) for name, each in model.settings.items() if each.typical is not None}
    values: Values = typical | merged
    if missing := [name for name in model.required_settings if name not in values]:
        raise InputError(f'{model.name} needs {joined(missing)}. Give `settings={{"{missing[0]}": VALUES}}`.')
    return Scan(model, units=units, channels=source.channels(channels), count=count, **values)
