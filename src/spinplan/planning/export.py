"""A plan as the scanner will play it."""

from collections.abc import Mapping

import numpy as np

from spinplan.base.errors import InputError
from spinplan.base.units import factor
from spinplan.planning.plan import Plan
from spinplan.planning.ranges import ROUNDING, extent, highest


def rounded(plan: Plan, steps: Mapping[str, float], units: Mapping[str, str] | None = None) -> Plan:
    """The plan with settings rounded to multiples of `steps`, given in `units` or the model's, and scored again.

    A value is never rounded out of the range that the design was allowed.
    """
    settings = {}
    for name, step in steps.items():
        unit = plan.scan.model.setting(name).unit
        if not 0 < step < np.inf:
            raise InputError(f"The rounding step of {name} must be a positive number; got {step}.")
        step *= factor((units or {}).get(name, unit), unit)
        low, high = extent(plan.problem.vary[name]) if name in plan.problem.vary else (-np.inf, np.inf)
        values = plan.scan.with_defaults[name]
        low, high = min(low, values.min()), max(high, values.max())  # an included or edited value may lie beyond it
        first, last = np.ceil(low / step - ROUNDING), np.floor(high / step + ROUNDING)
        if first > last:
            raise InputError(f"No multiple of {step:g} {unit} lies within the range of {name}, {low:g} to {high:g}.")
        if name in plan.problem.vary:  # Each channel may have a limit of its own.
            last = np.floor(np.maximum(highest(plan.problem.vary[name]), values) / step + ROUNDING).clip(first, last)
        settings[name] = np.round(np.clip(np.round(values / step), first, last) * step, 12)
    result = plan.rescored(plan.scan.replace(**settings))
    if lost := result.scored.evaluation.unidentified:
        raise InputError(f"So rounded, the scan cannot identify {lost[0]}. The step is in the exported unit.")
    return result
