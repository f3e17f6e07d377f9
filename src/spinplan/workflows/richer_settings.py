"""The settings that only a model's refinements take, from the caller and from the headers."""

from collections.abc import Mapping
from dataclasses import replace

from spinplan.base.units import factor
from spinplan.core.settings import in_model_unit
from spinplan.declaration.model import Model
from spinplan.declaration.quantities import Values
from spinplan.declaration.refinement import Played
from spinplan.io.scanner.series import Series
from spinplan.io.tables.settings import StatedValues
from spinplan.workflows.given_values import GivenValues
from spinplan.workflows.header_settings import stated_by_headers


def what_was_played(given: GivenValues, typed: Values, series: Series, stated: Mapping[str, StatedValues]) -> Played:
    """What is known of a scan beyond the caller's settings of the named model.

    Args:
        given: The reader of the call's values.
        typed: The caller's settings that only a refinement has.
        series: What was read.
        stated: The named model's settings as the files state them.
    """
    settings: dict[str, object] = {}
    for model in given.model.richer_models:
        by_headers = stated_by_headers(model, series, {})
        settings |= {name: _in_unit(model, name, each) for name, each in by_headers.items()}
        reader = replace(given, model=model)
        own: Values = reader.settings({name: x for name, x in typed.items() if name in model.settings})
        for name, values in own.items():
            settings[name] = in_model_unit(name, model.settings[name], values, reader.units.get(name))
    settings |= {name: _in_unit(given.model, name, each) for name, each in stated.items()}
    return Played(settings, tuple(series.description.get("sequence", ())))


def meant_otherwise(model: Model, played: Played) -> set[str]:
    """The optional settings whose header values mean something else in this sequence.

    They are those that a refinement lacks where the headers call for it: in MOLLI, RepetitionTime is the readout's.
    """
    needed = [each.model for each in model.refinements if each.model and each.is_needed(played)]
    return set(model.settings) - {*model.required_settings, *needed[0].settings} if needed else set()


def _in_unit(model: Model, name: str, stated: StatedValues) -> object:
    unit = model.settings[name].unit
    return stated.values * factor(stated.unit or unit, unit)
