"""The scans that a model's refinements make of its own, and those that differ in a setting that nobody gave."""

from dataclasses import replace
from functools import cache
from itertools import product

import numpy as np

from spinplan.base.errors import InputError
from spinplan.core.roles import target_names
from spinplan.core.scan import Scan, trusted_scan
from spinplan.declaration.model import Model
from spinplan.declaration.refinement import Played, Refinement
from spinplan.fitting.options import FitOptions

#: For each open setting of a scan, the place of a value among its candidates.
Candidate = tuple[int, ...]


def richer_scan(scan: Scan, refinement: Refinement, played: Played, options: FitOptions) -> Scan | None:
    """The scan under a refinement; None if that cannot take its settings, or would override the caller."""
    model = refinement.model or scan.model
    mentioned = {*(options.known or ()), *(options.bounds or ()), *(options.threshold or ())}
    mentioned |= set(target_names(options.target))
    frees = tuple(name for name in refinement.frees if name in model.parameters and name not in mentioned)
    has_all = mentioned & {*scan.model.parameters, *scan.model.derived} <= {*model.parameters, *model.derived}
    if not (refinement.model or frees) or not has_all or not set(model.required_settings) <= set(played.settings):
        return None
    settings = {name: values for name, values in played.settings.items() if name in model.settings}
    try:
        return trusted_scan(_freeing(model, frees), settings, scan.count)
    except InputError:  # As when echoes are not evenly spaced.
        return None


def open_settings(scan: Scan) -> list[str]:
    """The settings that were not given, and that a fit chooses among their candidates."""
    return [name for name, each in scan.model.settings.items() if each.candidates and name not in scan.settings]


def first_candidate(scan: Scan) -> Candidate:
    """The candidate nearest to the default of each open setting."""
    declared = [scan.model.settings[name] for name in open_settings(scan)]
    return tuple(int(abs(np.subtract(each.candidates, each.default or 0)).argmin()) for each in declared)


def neighbours(scan: Scan, candidate: Candidate) -> list[Candidate]:
    """The candidates within one step of this one in every open setting, itself included."""
    counts = [len(scan.model.settings[name].candidates) for name in open_settings(scan)]
    steps = [range(max(place - 1, 0), min(place + 2, count)) for place, count in zip(candidate, counts, strict=True)]
    return list(product(*steps))


def candidate_scan(scan: Scan, candidate: Candidate) -> Scan:
    """The scan with its open settings filled in."""
    places = zip(open_settings(scan), candidate, strict=True)
    return scan.replace(**{name: scan.model.settings[name].candidates[place] for name, place in places})


@cache  # the same object for the same parameters, so that it compiles once
def _freeing(model: Model, names: tuple[str, ...]) -> Model:
    if not names:
        return model
    parameters = dict(model.parameters)
    for name in names:
        held = parameters[name]
        typical = held.default if held.typical is None else held.typical
        parameters[name] = replace(held, default=None, typical=typical, nuisance=True)
    return replace(model, parameters=parameters, refinements=())
