"""What a design or an evaluation takes for granted: the tissue, the noise, and what is known."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import NamedTuple

import numpy as np

from spinplan.base.errors import InputError
from spinplan.base.text import joined, with_unit
from spinplan.core.priors import Distribution, Reciprocal, Samples, Uniform
from spinplan.core.roles import Roles, assign_roles, target_names
from spinplan.core.simulation import reference_amplitude, with_derived
from spinplan.declaration.model import INPUT, Model
from spinplan.noise import Noise, filled_noise, stated_noise
from spinplan.numerics.spread import spread
from spinplan.planning.options import Prior, TissueOptions

#: Nodes along each axis of a product rule, by the number of axes. More axes take scattered points.
_NODES = {1: 24, 2: 10, 3: 5}
_SCATTERED = 256
#: A prior of samples is thinned to so many, which is enough for any average and keeps a plan's file small.
_KEPT_SAMPLES = 4096
#: Every corner of a prior is tried, up to so many. Beyond that, this many are drawn.
_MOST_CORNERS = 1024


class Points(NamedTuple):
    """Tissue values, each with one entry a point, and weights that sum to 1."""

    values: dict[str, np.ndarray]
    weights: np.ndarray


@dataclass(frozen=True)
class Assumptions:
    """The tissue and the noise that a scan is designed or scored for.

    Attributes:
        model: The model, with the channels of the scan.
        prior: Of every parameter, as a number or a distribution.
        input_function: A measured one, in place of the model's form.
        known: The parameters that the fit will be told, whatever value they turn out to have.
        roles: What is estimated, and what of that matters.
        noise: The noise model and its level.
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
        axes = len(self._axes)
        sampled = [prior for prior in self.ranges.values() if isinstance(prior, Samples)]
        if sampled and axes == 1:
            count = min(len(sampled[0].values), _SCATTERED)
            return self._equally_weighted((np.arange(count)[:, None] + 0.5) / count)
        # A bolus that arrives between frames makes the cost ripple, which a few evenly placed nodes would alias.
        may_ripple = axes > 1 and self.model.input is not None
        if sampled or axes > max(_NODES) or may_ripple:
            return self._equally_weighted(spread(_SCATTERED, axes))
        rules = {name: prior.quadrature(_NODES[axes]) for name, prior in self.ranges.items()}
        weights = reduce(np.multiply.outer, [weights for _, weights in rules.values()], np.ones(1)).ravel()
        nodes = np.meshgrid(*(nodes for nodes, _ in rules.values()), indexing="ij")
        ranged = {name: values.ravel() for name, values in zip(rules, nodes, strict=True)}
        return Points(self.at(np.zeros((len(weights), axes))) | ranged, weights)

    @cached_property
    def corners(self) -> dict[str, np.ndarray]:
        """The extremes of the prior, where a worst case most often lies."""
        axes = len(self._axes)
        if 2**axes <= _MOST_CORNERS:
            return self.at(((np.arange(2**axes)[:, None] >> np.arange(axes)) & 1).astype(float))
        drawn = np.random.default_rng(0).integers(2, size=(_MOST_CORNERS, axes)).astype(float)
        drawn[0], drawn[-1] = 0, 1
        return self.at(drawn)

    @cached_property
    def points_and_corners(self) -> dict[str, np.ndarray]:
        """The tissue over which a worst case is taken."""
        return {name: np.concatenate([values, self.corners[name]]) for name, values in self.points.values.items()}

    @cached_property
    def typical(self) -> dict[str, float]:
        """The mean of each parameter."""
        return {name: float(self.points.weights @ self.points.values[name]) for name in self.prior}

    @cached_property
    def typical_targets(self) -> dict[str, float]:
        """The mean of each target, derived or not."""
        values = with_derived(self.model, self.points.values)
        return {name: float(self.points.weights @ values[name]) for name in self.roles.targets}

    @cached_property
    def sigma(self) -> np.ndarray:
        """One for each channel. `snr` refers to the mean amplitude."""
        return self.noise.sigmas(self.model.channel_count, reference_amplitude(self.model, self.typical))

    @property
    def relevant(self) -> list[str]:
        """The parameters that affect the signal. A measured input function stands in for those of its form."""
        replaced = () if self.input_function is None else self.model.input_parameters
        return [name for name in self.prior if name not in replaced]

    def draw(self, count: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
        """Random tissue that covers the prior evenly."""
        return self.at(spread(count, len(self._axes), rng.random(len(self._axes))))

    def at(self, fractions: np.ndarray) -> dict[str, np.ndarray]:
        """The tissue at quantiles (points, axes) of the prior."""
        values = {}
        for name, prior in self.prior.items():
            if isinstance(prior, Distribution):
                values[name] = prior.quantile(fractions[:, self._axes.index(_axis(name, prior))])
            else:
                values[name] = np.full(len(fractions), prior)
        return values | self.input_values(len(fractions))

    def input_values(self, points: int) -> dict[str, np.ndarray]:
        """The measured input function for so many points of tissue, if there is one."""
        return {} if self.input_function is None else {INPUT: np.tile(self.input_function, (points, 1))}

    def changed(self, given: TissueOptions) -> "Assumptions":
        """These assumptions, with whatever is given in place of their own."""
        own, told = self.options(), known_values(given)
        values = {name: value for name, value in {**told, **(given.prior or {})}.items() if value is not None}
        prior = {**(own.prior or {}), **values}
        known = {name: prior.get(name) for name in (*self.known, *told) if name not in target_names(given.target)}
        weights = {name: weight for name, weight in self._weights.items() if name not in known}
        same_known = known.keys() == set(self.known)
        options = TissueOptions(
            prior=prior,
            target=given.target or weights,
            known=known,
            input=given.input or (own.input if same_known else None),
            noise=_noise(given, self.noise),
        )
        return assume(self.model, options)

    def with_noise(self, noise: Noise) -> "Assumptions":
        """These assumptions under other noise."""
        return replace(self, noise=noise)

    def options(self) -> TissueOptions:
        """The options that give these assumptions."""
        prior: dict[str, Prior] = dict(self.prior)
        if self.input_function is not None:
            prior[INPUT] = self.input_function
        known = {name: prior.get(name) for name in self.known}
        return TissueOptions(prior=prior, target=self._weights, known=known, input=self.roles.input, noise=self.noise)

    def described(self) -> dict[str, str]:
        """The assumptions in words, by parameter, and then the noise."""
        return self.described_tissue() | {"noise": f"{self.noise.name}, {self.described_level()}"}

    def described_tissue(self) -> dict[str, str]:
        """The prior and the role of each parameter, in words."""
        described = {}
        for name in self.relevant:
            prior, unit = self.prior[name], self.model.parameters[name].unit
            value = prior.described(unit) if isinstance(prior, Distribution) else with_unit(f"{prior:.5g}", unit)
            described[name] = f"{value}, {self._role(name)}"
        return described | ({INPUT: self.roles.input} if self.roles.input else {})

    def described_level(self) -> str:
        """The level of the noise, in words."""
        level = f"sigma {', '.join(f'{sigma:.5g}' for sigma in self.sigma)}"
        if self.noise.snr:
            level = f"SNR {self.noise.snr:g}"
        return f"{level} in each of {self.noise.coils:.3g} coils" if (self.noise.coils or 1) > 1 else level

    def _role(self, name: str) -> str:
        if name in self.roles.targets:
            return "target"
        return "estimated" if name in self.roles.free else "fixed"

    @property
    def _weights(self) -> dict[str, float]:
        return dict(zip(self.roles.targets, self.roles.weights, strict=True))

    @cached_property
    def _axes(self) -> list[str]:
        return list(dict.fromkeys(_axis(name, prior) for name, prior in self.ranges.items()))

    def _equally_weighted(self, fractions: np.ndarray) -> Points:
        return Points(self.at(fractions), np.full(len(fractions), 1 / len(fractions)))


def assume(model: Model, options: TissueOptions | None = None) -> Assumptions:
    """Assumptions from a call's options, with the model's defaults for the rest."""
    options = options or TissueOptions()
    known = known_values(options)
    roles = assign_roles(model, options.target, known, options.input)
    given = {**known, **(options.prior or {})}
    measured = given.pop(INPUT, None) if model.input else None
    for name in given:
        model.parameter(name)
    priors = _paired(
        {name: _prior(model, name, given.get(name)) for name in model.parameters}, roles.free[: roles.leading]
    )
    for name, prior in priors.items():
        for limit in prior.support if isinstance(prior, Distribution) else (prior,):
            model.parameters[name].check(f"The prior of {name}", name, limit)
    curve = None if measured is None else np.ravel(np.asarray(measured, float))
    return Assumptions(model, priors, curve, tuple(known), roles, _noise(options, model.noise))


def known_values(options: TissueOptions) -> dict[str, Prior]:
    """The known parameters, each with its value or None."""
    known = options.known or {}
    if isinstance(known, Mapping):
        return dict(known)
    return dict.fromkeys([known] if isinstance(known, str) else known)


def _noise(options: TissueOptions, usual: Noise) -> Noise:
    return filled_noise(stated_noise(options.noise, options.sigma, options.snr, options.coils), usual)


def _axis(name: str, prior: Distribution) -> str:
    """All samples share one axis, which keeps them paired."""
    return Samples.name if isinstance(prior, Samples) else name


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
