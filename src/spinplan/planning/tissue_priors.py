"""The prior of each parameter of a model: the caller's, checked, or else the model's own."""

from collections.abc import Mapping

import numpy as np

from spinplan.base.errors import InputError
from spinplan.base.text import joined, with_unit
from spinplan.core.priors import Distribution, Normal, Reciprocal, Samples, Uniform
from spinplan.declaration.model import Model
from spinplan.planning.options import Prior

#: A prior of samples is thinned to so many, which is enough for any average and keeps a plan's file small.
_KEPT_SAMPLES = 4096


def checked_priors(
    model: Model, given: Mapping[str, Prior], leading: tuple[str, ...]
) -> dict[str, float | Distribution]:
    """A number or a distribution for every parameter. Samples are ordered by one of the `leading` parameters."""
    for name in given:
        model.parameter(name)
    priors = _paired({name: _prior(model, name, given.get(name)) for name in model.parameters}, leading)
    for name, prior in priors.items():
        _check_within_bounds(model, name, prior)
    return priors


def _prior(model: Model, name: str, given: Prior) -> float | Distribution:
    if given is None:
        return _usual_prior(model, name)
    if isinstance(given, Distribution):
        return given
    if isinstance(given, list) and len(given) == 2:
        raise InputError(f"The prior {name} = {given} is ambiguous. Write sp.Uniform(low, high) or sp.Samples(values).")
    values = np.ravel(np.asarray(given, float))
    if isinstance(given, tuple) and len(given) == 2:
        return Uniform(*values.tolist())
    return float(values[0]) if values.size == 1 else Samples(values)


def _usual_prior(model: Model, name: str) -> float | Distribution:
    parameter = model.parameters[name]
    if parameter.expected is None:
        raise InputError(f'{model.name} declares no typical {name}. Give `prior={{"{name}": (LO, HI)}}`.')
    values = np.ravel(parameter.expected).tolist()
    if len(values) == 1:
        return float(values[0])
    return Reciprocal(*values) if parameter.reciprocal else Uniform(*values)


def _paired(priors: dict[str, float | Distribution], leading: tuple[str, ...]) -> dict[str, float | Distribution]:
    """Samples without the voxels that any of them lacks, ordered by a target so that even thinning keeps its spread."""
    sampled = {name: prior.values for name, prior in priors.items() if isinstance(prior, Samples)}
    if not sampled:
        return priors
    if len({len(values) for values in sampled.values()}) > 1:
        raise InputError(f"The samples of {joined(sampled)} are paired voxel by voxel, but differ in number.")
    kept = np.flatnonzero(np.isfinite(sum(sampled.values())))
    main = next((name for name in sampled if name in leading), next(iter(sampled)))
    kept = kept[np.argsort(sampled[main][kept], kind="stable")]
    if len(kept) > _KEPT_SAMPLES:
        kept = kept[((np.arange(_KEPT_SAMPLES) + 0.5) * len(kept) / _KEPT_SAMPLES).astype(int)]
    return priors | {name: Samples(values[kept]) for name, values in sampled.items()}


def _check_within_bounds(model: Model, name: str, prior: float | Distribution) -> None:
    parameter = model.parameters[name]
    low, high = parameter.bounds
    limits = prior.support if isinstance(prior, Distribution) else (prior, prior)
    if isinstance(prior, Normal) and low <= prior.mean <= high and not low <= limits[0] <= limits[1] <= high:
        raise InputError(
            f"The normal prior of {name} spans {limits[0]:g} to {limits[1]:g}, three deviations to each side, which "
            f"leaves its bounds of {with_unit(f'{low:g} to {high:g}', parameter.unit)}. Give a smaller deviation, or a "
            "uniform or log-uniform range."
        )
    for limit in limits:
        parameter.check(f"The prior of {name}", name, limit)
