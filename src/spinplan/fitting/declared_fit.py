"""A fit as its model's declaration asks for it: from a table, and with its assumptions stated."""

from dataclasses import replace

import numpy as np

from spinplan.core.roles import assign_roles
from spinplan.core.scan import Scan
from spinplan.core.tabulation import tabulated_scan
from spinplan.fitting.estimators import NLS, find_estimator
from spinplan.fitting.fit import fit_array
from spinplan.fitting.maps import Maps
from spinplan.fitting.options import FitOptions
from spinplan.fitting.problem import checked_bounds


def fit_scan(scan: Scan, data: np.ndarray, options: FitOptions) -> Maps:
    """As `fit_array`, from a table if the model asks for one, and with a note on what the model assumed."""
    model = scan.model
    options = replace(options, bounds={**scan.basin, **(options.bounds or {})})
    if model.tabulate and find_estimator(options.estimator) is NLS:
        scan = scan.in_frames(np.shape(data)[-1]) if np.ndim(data) else scan
        maps = replace(fit_array(_tabulated(scan, options), data, options), scan=scan)
    else:
        maps = fit_array(scan, data, options)
    held = [name for name in model.parameters if name in maps.known and name not in (options.known or ())]
    caveats = [*(model.parameters[name].caveat for name in held), model.caveat]
    return replace(maps, notes=(*maps.notes, *filter(None, caveats)))


def _tabulated(scan: Scan, options: FitOptions) -> Scan:
    """The scan from a table over the parameters that differ between voxels, with all others built in."""
    model = scan.model
    known = {name: np.asarray(values, float) for name, values in (options.known or {}).items()}
    free = assign_roles(model, options.target, known).free
    bounds = checked_bounds(model, options.bounds)
    ranges = {}
    held = {}
    for name, parameter in model.parameters.items():
        if name == model.amplitude:
            continue
        if name in free:
            ranges[name] = bounds.get(name, parameter.bounds)
        elif name in known and known[name].size > 1:
            ranges[name] = parameter.bounds
        elif name in known:
            held[name] = known[name].item()
            parameter.check(f"The known {name}", name, held[name])
        else:
            held[name] = parameter.default
    return tabulated_scan(scan, ranges, held)
