"""How far each of a model's usual departures would shift the result of a scan."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from spinplan.base.errors import InputError
from spinplan.core.scan import Scan
from spinplan.core.simulation import with_derived
from spinplan.declaration.departure import Departure
from spinplan.declaration.quantities import call_with
from spinplan.numerics.spread import spread
from spinplan.planning.assumptions import Assumptions, assume
from spinplan.planning.bias.as_fitted import as_fitted
from spinplan.planning.bias.samples import ModelledTissue
from spinplan.planning.options import Prior

#: By the name of each departure: its "description", and its "shift" by schedule and then by target. A shift is a
#: fraction of the value in typical tissue, and None where the schedule cannot give one.
Exposure = dict[str, dict[str, Any]]

#: Each departure is tried at so many values, so that one compiled fit serves all. A range has its ends among them.
_POINTS = 17


def exposure_of(assumptions: Assumptions, scans: Mapping[str, Scan]) -> Exposure:
    """The shift, without noise, when each departure alone is added to typical tissue."""
    departures = assumptions.model.departures
    fitted = as_fitted(assumptions) if departures else assumptions
    exposure = {}
    for name, departure in departures.items():
        tissue, right = _departed(fitted, departure)
        shifts = {label: _shifts(tissue, right, scan) for label, scan in scans.items()}
        if any(shift is not None for each in shifts.values() for shift in each.values()):
            exposure[name] = {"description": departure.description, "shift": shifts}
    return exposure


def _departed(assumed: Assumptions, departure: Departure) -> tuple[ModelledTissue, dict[str, np.ndarray]]:
    """Typical tissue with the departure, and the values of the fitted model's quantities without it."""
    typical = {**assumed.typical, **assumed.held}

    options = replace(assumed.options(), truth=departure.truth, prior=None)
    departed = assume(assumed.model, options)
    truth = departed.truth.model
    prior: dict[str, Prior] = {name: typical.get(name, each.centre) for name, each in truth.parameters.items()}
    values = {name: np.full(_POINTS, value, float) for name, value in prior.items()}
    ranged = [name for name, value in departure.values.items() if isinstance(value, tuple)]
    fractions = np.linspace(0, 1, _POINTS)[:, None] if len(ranged) == 1 else spread(_POINTS, len(ranged))
    for name, value in departure.values.items():
        truth.parameter(name)
        if isinstance(value, tuple):
            values[name] = np.interp(fractions[:, ranged.index(name)], (0, 1), value)
        else:
            values[name] = np.full(_POINTS, call_with(value, typical) if callable(value) else value, float)
    if truth.input is not None:
        values |= assumed.input_values(_POINTS)
    departed = replace(departed, noise=assumed.noise.at(replace(assumed.noise, snr=None, sigma=assumed.sigma.tolist())))
    right = with_derived(assumed.model, {name: np.full(_POINTS, value) for name, value in typical.items()})
    return ModelledTissue(departed, values, alone=True), right


def _shifts(tissue: ModelledTissue, right: Mapping[str, np.ndarray], scan: Scan) -> dict[str, float | None]:
    targets = tissue.assumptions.roles.targets
    try:
        found = tissue.estimates(scan, {name: right[name] for name in tissue.assumptions.roles.free})
    except InputError:  # The scan has too few settings to fit, or the truth cannot play it.
        return dict.fromkeys(targets)
    shifts: dict[str, float | None] = {}
    for name in targets:
        each = found[name] / right[name] - 1 if right[name].all() else np.array([np.nan])
        shifts[name] = float(each[abs(each).argmax()]) if np.isfinite(each).all() else None
    return shifts
