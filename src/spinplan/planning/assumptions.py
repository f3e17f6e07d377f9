"""What a design or an evaluation takes for granted: the tissue, the noise, and what is known."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from pathlib import Path
from typing import NamedTuple

import numpy as np

from spinplan.base.errors import InputError
from spinplan.base.text import counted, joined, schedule, with_unit
from spinplan.core.input_function import INPUT_ROLES
from spinplan.core.priors import Distribution, Normal, Reciprocal, Samples, Uniform
from spinplan.core.roles import Roles, assign_roles, target_names
from spinplan.core.scan import Scan
from spinplan.core.simulation import reference_amplitude, with_derived
from spinplan.declaration.model import INPUT, Model
from spinplan.models import find_model
from spinplan.noise import Noise, filled_noise, stated_noise
from spinplan.numerics.spread import spread
from spinplan.planning.bias.pilot_curves import PilotCurves
from spinplan.planning.bias.truth import Truth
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
        model: The model that is fitted, with the channels of the scan.
        truth: The model that the tissue follows, which may be the same.
        prior: Of every parameter of the truth, as a number or a distribution.
        input_function: A measured one, in place of the model's form.
        known: The parameters that the fit will be given: each with the value to hold, or with None for whatever
            value it turns out to have.
        roles: What is estimated, and what of that matters.
        noise: The noise model and its level.
        match: The protocol whose result without noise is the right answer.
        dense: The schedule that stands in for that, for a target that the truth lacks.
        pilot: Real curves, which stand in for the truth.
        saw_misfit: The prior comes from maps whose data the model did not describe.
    """

    model: Model
    truth: Truth
    prior: Mapping[str, float | Distribution]
    input_function: np.ndarray | None
    known: Mapping[str, float | None]
    roles: Roles
    noise: Noise
    match: Scan | None = None
    dense: Scan | None = None
    pilot: PilotCurves | None = field(default=None, repr=False)
    saw_misfit: bool = False

    @property
    def reference(self) -> Scan | None:
        """The protocol that gives a right answer, if one does."""
        return self.match or self.dense

    @cached_property
    def told(self) -> tuple[str, ...]:
        """The parameters whose true value the fit is given, as by a map."""
        return tuple(name for name in self._given if name in self.known and self.known[name] is None)

    @cached_property
    def held(self) -> dict[str, float]:
        """The values that the fit holds, whatever the tissue's are: the known ones, and else the model's defaults."""
        values = {name: self.known.get(name, self.model.parameters[name].default) for name in self._given}
        return {name: value for name, value in values.items() if value is not None}

    @cached_property
    def wrongly_held(self) -> dict[str, float]:
        """Those that some of the tissue does not have."""
        return {name: value for name, value in self.held.items() if self.prior.get(name, value) != value}

    @property
    def fit_target(self) -> dict[str, float]:
        """The `target` of the fit. A weight of zero frees a parameter that it would hold."""
        freed = [name for name in self.roles.free if self.model.parameters[name].default is not None]
        return self._weights | {name: 0.0 for name in freed if name not in self._weights}

    @property
    def common(self) -> set[str]:
        """The parameters of the tissue that all voxels of an experiment share."""
        truth = self.truth.model
        return {*truth.input_parameters, *(truth.input.shared if truth.input else ())}

    @property
    def has_other_truth(self) -> bool:
        """Whether the tissue follows a model other than the fitted one."""
        return self.truth.model is not self.model

    @property
    def is_biased(self) -> bool:
        """Whether the fit would miss the right answer even without noise."""
        return self.has_other_truth or self.pilot is not None or bool(self.wrongly_held)

    @property
    def has_first_step(self) -> bool:
        """Whether `fit` would estimate a shared input function."""
        return self.model.shares_input and self.roles.input != "known"

    def serving(self, scans: Iterable[Scan]) -> "Assumptions":
        """These assumptions, with any pilot bridged unless each of the `scans` is a part of it."""
        if self.pilot is None:
            return self
        return replace(self, pilot=self.pilot.bridging(any(self.pilot.places(scan) is None for scan in scans)))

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
        # So does a field that turns the spins, and a bias that changes sign gives the cost a corner.
        may_ripple = axes > 1 and (self.model.input is not None or self.has_other_truth)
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
        return self.noise.sigmas(self.model.channel_count, reference_amplitude(self.truth.model, self.typical))

    @property
    def relevant(self) -> list[str]:
        """The parameters that affect the signal. A measured input function stands in for those of its form."""
        replaced = () if self.input_function is None else self.truth.model.input_parameters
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
        """These assumptions, with whatever is given in place of their own. New tissue takes the place of a pilot."""
        own, stated = self.options(), known_values(given)
        truth = _truth(self.model, given.truth or own.truth)
        kept = {name: each for name, each in (own.prior or {}).items() if name in (*truth.parameters, INPUT)}
        # A value to hold says nothing against a range that the tissue has.
        values = {name: each for name, each in stated.items() if not (_is_number(each) and name in self.ranges)}
        values = {name: each for name, each in values.items() if name in kept or name == INPUT}
        prior = kept | {name: each for name, each in {**values, **(given.prior or {})}.items() if each is not None}
        known = {
            name: each for name, each in {**self.known, **stated}.items() if name not in target_names(given.target)
        }
        weights = {name: weight for name, weight in self._weights.items() if name not in known}
        options = TissueOptions(
            prior=prior,
            truth=truth,
            target=given.target or weights,
            known=known,
            input=given.input or (own.input if known.keys() == self.known.keys() else None),
            noise=_noise(given, self.noise),
        )
        assumed = replace(assume(self.model, options), match=self.match)
        if truth is not self.truth.model:
            return assumed
        assumed = replace(assumed, truth=self.truth, dense=self.dense)
        if given.prior or stated or given.target:
            return assumed
        pilot = self.pilot and self.pilot.bridging(assumed.noise != self.noise)
        return replace(assumed, pilot=pilot, saw_misfit=self.saw_misfit)

    def with_noise(self, noise: Noise) -> "Assumptions":
        """These assumptions under other noise."""
        return replace(self, noise=noise)

    def options(self) -> TissueOptions:
        """The options that give these assumptions."""
        prior: dict[str, Prior] = dict(self.prior)
        if self.input_function is not None:
            prior[INPUT] = self.input_function
        return TissueOptions(
            prior=prior,
            truth=self.truth.model,
            target=self._weights,
            known=dict(self.known),
            input=self.roles.input,
            noise=self.noise,
        )

    def notes(self, scan: Scan) -> list[str]:
        """What a reader of the figures of a scan should know."""
        notes = list(self.pilot.notes(scan)) if self.pilot else []
        if self.saw_misfit:
            notes.append(
                "The pilot's maps showed a misfit, so the value will depend on the schedule, and these figures are of "
                "noise alone. Give `pilot` the images, to use their real curves."
            )
        if self.match is not None and not self.is_biased:
            notes.append(
                f"This tissue follows {self.model.name} exactly, so every scan agrees with the protocol. Say how it "
                "departs from that, with `truth` or `pilot`."
            )
        return notes

    def described(self) -> dict[str, str]:
        """The assumptions in words, by parameter, and then the noise."""
        return self.described_tissue() | {"noise": f"{self.noise.description}, with {self.described_level()}"}

    def described_tissue(self) -> dict[str, str]:
        """The tissue, the prior and the role of each parameter, and the right answer, in words."""
        described = self._described_truth()
        for name in self.relevant:
            prior, unit = self.prior[name], self.truth.model.parameters[name].unit
            value = prior.described(unit) if isinstance(prior, Distribution) else with_unit(f"{prior:.5g}", unit)
            described[name] = f"{value}, {self._role(name)}"
        if self.roles.input:
            described[INPUT] = INPUT_ROLES[self.roles.input]
        if self.reference is not None:
            played = self.reference.settings
            listed = [f"{name} = {schedule(played[name])}" for name in self.model.scheduled_settings if name in played]
            described["right answer"] = f"what {joined(listed or ['the protocol'])} gives without noise"
        return described

    def _described_truth(self) -> dict[str, str]:
        if self.pilot is not None:
            unseen = int(self.pilot.is_unseen.sum())
            voxels = (
                f"{counted(len(self.pilot.sigma) - unseen, 'voxel')} to choose on, and {unseen:,} others to score on"
            )
            return {"tissue": f"the pilot's {'smoothed' if self.pilot.bridged else 'own'} curves, of {voxels}"}
        if not self.has_other_truth:
            return {}
        truth = self.truth.model
        played = [
            with_unit(f"{name} = {truth.settings[name].plain(values)}", truth.units[name])
            for name, values in self.truth.settings.items()
        ]
        return {"tissue": ", ".join([f"follows {truth.name}", *played])}

    def described_level(self) -> str:
        """The level of the noise, in words."""
        level = f"sigma {', '.join(f'{sigma:.5g}' for sigma in self.sigma)}"
        if self.noise.snr:
            level = f"SNR {self.noise.snr:g}"
        return f"{level} in each of {self.noise.coils:.3g} coils" if (self.noise.coils or 1) > 1 else level

    def _role(self, name: str) -> str:
        if name in self.roles.targets:
            return "the target"
        if name not in self.model.parameters:
            return "unknown to the fit"
        if name in self.wrongly_held:
            return f"but the fit holds it at {self.held[name]:.5g}"
        if name in self.told and name in self.ranges:
            return "measured"
        if name in self.roles.free:
            return "estimated too"
        return "known to the fit" if name in self._given else "shapes the simulated input"

    @property
    def _given(self) -> list[str]:
        """The parameters that the fit could be given a value of. It does not see the form of a free input."""
        sees_form = self.model.shares_input and self.roles.input != "free" and self.input_function is None
        unseen = () if sees_form else self.model.input_parameters
        return [name for name in self.model.parameters if name not in (*self.roles.free, *unseen)]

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
    stated, truth = known_values(options), Truth(_truth(model, options.truth))
    roles = assign_roles(model, options.target, stated, options.input)
    tissue = truth.model
    if tissue is not model:
        truth.check(model)
    known = {name: _held_value(model, name, value) for name, value in stated.items()}
    given = {name: value for name, value in stated.items() if name in (*tissue.parameters, INPUT)}
    given |= options.prior or {}
    measured = given.pop(INPUT, None) if tissue.input else None
    for name in given:
        tissue.parameter(name)
    priors = _paired(
        {name: _prior(tissue, name, given.get(name)) for name in tissue.parameters}, roles.free[: roles.leading]
    )
    for name, prior in priors.items():
        _check_within_bounds(tissue, name, prior)
    levels = [name for name in (model.input.initial if model.input else ()) if name in model.parameters]
    if late := [name for name in levels if name not in stated and priors.get(name, 0) != 0]:
        # `fit` estimates a level that the first frame shows. A weight of zero frees it without making it a target.
        weights = dict.fromkeys(late, 0.0) | dict(zip(roles.targets, roles.weights, strict=True))
        roles = assign_roles(model, weights, stated, roles.input)
    curve = None if measured is None else np.ravel(np.asarray(measured, float))
    return Assumptions(model, truth, priors, curve, known, roles, _noise(options, model.noise))


def known_values(options: TissueOptions) -> dict[str, Prior]:
    """The known and the measured parameters, each with its value or None."""
    known = dict(options.known) if isinstance(options.known, Mapping) else dict.fromkeys(_names(options.known))
    measured = _names(options.measured)
    if both := [name for name in measured if _is_number(known.get(name))]:
        raise InputError(f"{both[0]} cannot be both held at a `known` value and `measured`. Give its value as `prior`.")
    return dict.fromkeys(measured) | known


def _names(given: str | Iterable[str] | None) -> list[str]:
    return [given] if isinstance(given, str) else list(given or ())


def _is_number(value: Prior) -> bool:
    return value is not None and not isinstance(value, Distribution) and np.size(value) == 1  # type: ignore[arg-type]


def _held_value(model: Model, name: str, value: Prior) -> float | None:
    """One number is held. A range, a map or no value at all says that the fit is given the true one."""
    if name == INPUT or not _is_number(value):
        return None
    held = float(np.asarray(value, float).item())
    model.parameters[name].check(f"The known value of {name}", name, held)
    return held


def _truth(model: Model, given: str | Model | Path | None) -> Model:
    """The model of the tissue, with the channels of the scan."""
    truth = model if given is None else find_model(str(given) if isinstance(given, Path) else given)
    if truth.function is model.function:
        return model
    if not set(model.channels) <= set(truth.channels) or bool(model.channels) != bool(truth.channels):
        raise InputError(f"{truth.name} and {model.name} have different channels. Choose another `truth`.")
    return truth.with_channels(model.channels)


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
