"""What a design or an evaluation takes for granted: the tissue, the noise, and what is known."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any, NamedTuple

import numpy as np

from spinplan.base.errors import InputError
from spinplan.core.priors import Distribution, Reciprocal, Samples, Uniform
from spinplan.core.roles import Roles, Targets, assign_roles
from spinplan.core.simulation import reference_amplitude
from spinplan.declaration.model import INPUT, Model
from spinplan.noise import Noise, as_noise
from spinplan.numerics.spread import spread

#: Nodes along each axis of a product rule, by the number of axes.
_NODES = {1: 24, 2: 10, 3: 5}
_SCATTERED = 256
_KEPT_SAMPLES = 4096


class Points(NamedTuple):
    """Tissue values, each with one entry a point, and weights that sum to 1."""

    values: dict[str, np.ndarray]
    weights: np.ndarray


@dataclass(frozen=True)
class Assumptions:
    """The prior of every parameter, as a number or a distribution; a measured input function, if any; and the noise.

    `known` names the parameters that the fit will be told, whatever value they turn out to have.
    """

    model: Model
    prior: Mapping[str, float | Distribution]
    input_function: np.ndarray | None
    known: tuple[str, ...]
    roles: Roles
    noise: Noise

    @cached_property
    def ranges(self) -> dict[str, Distribution]:
        """The priors that are not one value."""
        return {name: prior for name, prior in self.prior.items() if isinstance(prior, Distribution)}

    @cached_property
    def points(self) -> Points:
        """A rule for averages over the prior: Gauss-Lobatto for a smooth cost on few axes, else scattered."""
        axes, sampled = len(self._axes), [p for p in self.ranges.values() if isinstance(p, Samples)]
        if axes == 1 and sampled:
            count = min(len(sampled[0].values), _SCATTERED)
            return Points(self.at((np.arange(count)[:, None] + 0.5) / count), np.full(count, 1 / count))
        # A bolus that arrives between frames makes the cost ripple, which a few evenly placed nodes would alias.
        if sampled or axes > 3 or (axes > 1 and self.model.input):
            return Points(self.at(spread(_SCATTERED, axes)), np.full(_SCATTERED, 1 / _SCATTERED))
        rules = {name: prior.quadrature(_NODES[axes]) for name, prior in self.ranges.items()}
        weights = reduce(np.multiply.outer, [weights for _, weights in rules.values()], np.ones(1)).ravel()
        nodes = np.meshgrid(*(nodes for nodes, _ in rules.values()), indexing="ij")
        values = self.at(np.zeros((len(weights), axes))) | {
            name: x.ravel() for name, x in zip(rules, nodes, strict=True)
        }
        return Points(values, weights)

    @cached_property
    def corners(self) -> dict[str, np.ndarray]:
        """The extremes of the prior, where a worst case most often lies."""
        axes = len(self._axes)
        return self.at(((np.arange(2 ** min(axes, 6))[:, None] >> np.arange(axes)) & 1).astype(float))

    @cached_property
    def typical(self) -> dict[str, float]:
        """The mean of each parameter."""
        return {name: float(self.points.weights @ self.points.values[name]) for name in self.prior}

    @cached_property
    def sigma(self) -> np.ndarray:
        """One for each channel. `snr` refers to the mean amplitude."""
        return self.noise.sigmas(self.model.channel_count, reference_amplitude(self.model, self.typical))

    def draw(self, count: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
        """Random tissue that covers the prior evenly."""
        return self.at(spread(count, len(self._axes), rng.random(len(self._axes))))

    def at(self, fractions: np.ndarray) -> dict[str, np.ndarray]:
        """The tissue at quantiles (points, axes) of the prior. All samples share one axis."""
        values = {}
        for name, prior in self.prior.items():
            if isinstance(prior, Distribution):
                axis = Samples.name if isinstance(prior, Samples) else name
                values[name] = prior.quantile(fractions[:, self._axes.index(axis)])
            else:
                values[name] = np.full(len(fractions), prior)
        if self.input_function is not None:
            values[INPUT] = np.tile(self.input_function, (len(fractions), 1))
        return values

    def changed(
        self,
        prior: Mapping[str, Any] | None = None,
        noise: Noise | None = None,
        target: Targets = None,
        known: Mapping[str, Any] | None = None,
        input: str | None = None,
    ) -> "Assumptions":
        """These assumptions, with whatever is given in place of its own."""
        own = self.options()
        given = {name: value for name, value in {**(known or {}), **(prior or {})}.items() if value is not None}
        prior, freed = own["prior"] | given, [target] if isinstance(target, str) else target or ()
        known = {name: prior.get(name) for name in (*self.known, *(known or ())) if name not in freed}
        weights = {name: weight for name, weight in own["target"].items() if name not in known}
        role = input or (own["input"] if known.keys() == own["known"].keys() else None)
        return assume(self.model, prior, _filled(noise, self.noise), target or weights, known, role)

    def options(self) -> dict[str, Any]:
        """The arguments of `assume` that give these assumptions."""
        prior = {**self.prior, **({} if self.input_function is None else {INPUT: self.input_function})}
        return {
            "prior": prior,
            "noise": self.noise,
            "target": dict(zip(self.roles.targets, self.roles.weights, strict=True)),
            "known": {name: prior.get(name) for name in self.known},
            "input": self.roles.input,
        }

    def described(self) -> dict[str, str]:
        """The assumptions in words, by parameter."""
        hidden = self.model.input_parameters if self.input_function is not None else ()
        described = {}
        for name, prior in self.prior.items():
            role = "target" if name in self.roles.targets else "estimated" if name in self.roles.free else "fixed"
            value = str(prior) if isinstance(prior, Distribution) else f"{prior:.5g}"
            head, bracket, tail = value.partition(" (")
            if name not in hidden:
                described[name] = f"{head} {self.model.parameters[name].unit}".rstrip() + f"{bracket}{tail}, {role}"
        level = f"SNR {self.noise.snr:g}" if self.noise.snr else f"sigma {', '.join(f'{s:.5g}' for s in self.sigma)}"
        return (
            described
            | ({INPUT: self.roles.input} if self.roles.input else {})
            | {"noise": f"{self.noise.name}, {level}"}
        )

    @cached_property
    def _axes(self) -> list[str]:
        return list(dict.fromkeys(Samples.name if isinstance(p, Samples) else name for name, p in self.ranges.items()))


def assume(
    model: Model,
    prior: Mapping[str, Any] | None = None,
    noise: Noise | None = None,
    target: Targets = None,
    known: Mapping[str, Any] | None = None,
    input: str | None = None,
) -> Assumptions:
    """Assumptions from a call's arguments, with the model's defaults for the rest.

    A prior is a number, a (low, high) pair, a distribution, or an array of samples.
    """
    known = known if isinstance(known, Mapping) else dict.fromkeys([known] if isinstance(known, str) else known or ())
    roles = assign_roles(model, target, known, input)
    given = {**known, **(prior or {})}
    measured = given.pop(INPUT, None) if model.input else None
    for name in given:
        model.parameter(name)
    priors = _paired({name: _prior(model, name, given.get(name)) for name in model.parameters}, roles.targets)
    for name, value in priors.items():
        for limit in value.support if isinstance(value, Distribution) else (value,):
            model.parameters[name].check(f"The prior of {name}", name, limit)
    curve = None if measured is None else np.ravel(np.asarray(measured, float))
    return Assumptions(model, priors, curve, tuple(known), roles, _filled(noise, model.noise))


def _filled(noise: Noise | str | None, usual: Noise) -> Noise:
    """The noise that is given, at the usual level if it has none."""
    noise = as_noise(noise or usual)
    return type(noise)(sigma=usual.sigma, snr=usual.snr) if noise.sigma is None and noise.snr is None else noise


def _prior(model: Model, name: str, value: Any) -> float | Distribution:
    parameter = model.parameters[name]
    if isinstance(value, Distribution):
        return value
    if value is None:
        if parameter.expected is None:
            raise InputError(f"{model.name} declares no typical {name}. Give --prior {name}=LO:HI.")
        value = tuple(np.ravel(parameter.expected).tolist()) if np.ndim(parameter.expected) else parameter.expected
        if parameter.reciprocal and isinstance(value, tuple):
            return Reciprocal(*value)
    if isinstance(value, list) and len(value) == 2:
        raise InputError(f"The prior {name} = {value} is ambiguous. Write sp.Uniform(low, high) or sp.Samples(values).")
    if isinstance(value, tuple) and len(value) == 2:
        return Uniform(*value)
    return float(np.ravel(value)[0]) if np.size(value) == 1 else Samples(value)


def _paired(priors: dict[str, float | Distribution], targets: tuple[str, ...]) -> dict[str, float | Distribution]:
    """Samples without the voxels that any of them lacks, ordered by a target so that even thinning keeps its spread."""
    sampled = {name: prior.values for name, prior in priors.items() if isinstance(prior, Samples)}
    if not sampled:
        return priors
    if len({len(values) for values in sampled.values()}) > 1:
        raise InputError(f"The samples of {' and '.join(sampled)} are paired voxel by voxel, but differ in number.")
    kept = np.flatnonzero(np.isfinite(sum(sampled.values())))
    kept = kept[np.argsort(sampled[min(sampled, key=lambda name: name not in targets)][kept], kind="stable")]
    if len(kept) > _KEPT_SAMPLES:
        kept = kept[((np.arange(_KEPT_SAMPLES) + 0.5) * len(kept) / _KEPT_SAMPLES).astype(int)]
    return priors | {name: Samples(values[kept]) for name, values in sampled.items()}
