"""Tissue of another model in the terms of the fitted one, for whatever rests on the bound."""

from dataclasses import replace

import numpy as np

from spinplan.core.priors import Uniform
from spinplan.declaration.model import INPUT
from spinplan.noise import Level
from spinplan.planning.assumptions import Assumptions, assume
from spinplan.planning.bias.samples import ModelledTissue
from spinplan.planning.options import Prior

#: Values that differ by less than this share are one value, but for the fit's own rounding.
_SAME = 1e-6


def as_fitted(assumptions: Assumptions) -> Assumptions:
    """Assumptions whose tissue follows the fitted model.

    A parameter spans what the reference protocol gives. Without one, it has the prior of its namesake.
    """
    if not assumptions.has_other_truth:
        return assumptions
    model, options = assumptions.model, assumptions.options()
    names = {*model.parameters, *([INPUT] if model.shares_input else [])}
    prior: dict[str, Prior] = {name: each for name, each in (options.prior or {}).items() if name in names}
    for name, values in ModelledTissue(assumptions, assumptions.points.values).reference_values.items():
        if name in model.parameters:
            low, high = np.clip([np.nanmin(values), np.nanmax(values)], *model.parameters[name].bounds).tolist()
            prior[name] = Uniform(low, high) if high - low > _SAME * abs(high) else low
    noise = assumptions.noise.at(Level(sigma=assumptions.sigma.tolist()))
    return assume(model, replace(options, prior=prior, truth=None, noise=noise))
