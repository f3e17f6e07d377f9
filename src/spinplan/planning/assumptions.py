"""What a design or an evaluation takes for granted: the tissue, the noise, and what is known."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from spinplan.base.errors import InputError
from spinplan.core.priors import Distribution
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
from spinplan.planning.prior_points import (
    Points,
    Priors,
    averaging_points,
    axes_of,
    corner_fractions,
    quantiles,
    ranges_of,
)
from spinplan.planning.tissue_priors import checked_priors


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
        reading_notes: The choices that were made in reading a pilot or a mask.
    """

    model: Model
    truth: Truth
    prior: Priors
    input_function: np.ndarray | None
    known: Mapping[str, float | None]
    roles: Roles
    noise: Noise
    match: Scan | None = None
    dense: Scan | None = None
    pilot: PilotCurves | None = field(default=None, repr=False)
    saw_misfit: bool = False
    reading_notes: tuple[str, ...] = ()

    @property
    def reference(self) -> Scan | None:
        """The protocol that gives a right answer, if one does."""
        return self.match or self.dense

    @property
    def givable(self) -> list[str]:
        """The parameters that the fit could be given a value of. It does not see the form of a free input."""
        sees_form = self.model.shares_input and self.roles.input != "free" and self.input_function is None
        unseen = () if sees_form else self.model.input_parameters
        return [name for name in self.model.parameters if name not in (*self.roles.free, *unseen)]

    @cached_property
    def told(self) -> tuple[str, ...]:
        """The parameters whose true value the fit is given, as by a map."""
        return tuple(name for name in self.givable if name in self.known and self.known[name] is None)

    @cached_property
    def held(self) -> dict[str, float]:
        """The values that the fit holds, whatever the tissue's are: the known ones, and else the model's defaults."""
        values = {name: self.known.get(name, self.model.parameters[name].default) for name in self.givable}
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

    def serving(self, scans: Iterable[Scan]) -> Assumptions:
        """These assumptions, with any pilot bridged unless each of the `scans` is a part of it."""
        if self.pilot is None:
            return self
        return replace(self, pilot=self.pilot.bridging(any(self.pilot.places(scan) is None for scan in scans)))

    @cached_property
    def ranges(self) -> dict[str, Distribution]:
        """The priors that are not one value."""
        return ranges_of(self.prior)

    @cached_property
    def points(self) -> Points:
        """A rule for averages over the prior."""
        # A bolus that arrives between frames makes the cost ripple, which a few evenly placed nodes would alias.
        # So does a field that turns the spins, and a bias that changes sign gives the cost a corner.
        is_smooth = self.model.input is None and not self.has_other_truth
        values, weights = averaging_points(self.prior, is_smooth)
        return Points(values | self.input_values(len(weights)), weights)

    @cached_property
    def corners(self) -> dict[str, np.ndarray]:
        """The extremes of the prior, where a worst case most often lies."""
        return self.at(corner_fractions(self.prior))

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
        amplitude = None if self.noise.snr is None else reference_amplitude(self.truth.model, self.typical)
        return self.noise.sigmas(self.model.channel_count, amplitude)

    @property
    def relevant(self) -> list[str]:
        """The parameters that affect the signal. A measured input function stands in for those of its form."""
        replaced = () if self.input_function is None else self.truth.model.input_parameters
        return [name for name in self.prior if name not in replaced]

    def draw(self, count: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
        """Random tissue that covers the prior evenly."""
        axes = len(axes_of(self.prior))
        return self.at(spread(count, axes, rng.random(axes)))

    def at(self, fractions: np.ndarray) -> dict[str, np.ndarray]:
        """The tissue at quantiles (points, axes) of the prior."""
        return quantiles(self.prior, fractions) | self.input_values(len(fractions))

    def input_values(self, points: int) -> dict[str, np.ndarray]:
        """The measured input function for so many points of tissue, if there is one."""
        return {} if self.input_function is None else {INPUT: np.tile(self.input_function, (points, 1))}

    def changed(self, given: TissueOptions) -> Assumptions:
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
        notes = [*self.reading_notes, *(self.pilot.notes(scan) if self.pilot else ())]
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

    @property
    def _weights(self) -> dict[str, float]:
        return dict(zip(self.roles.targets, self.roles.weights, strict=True))


def assume(model: Model, options: TissueOptions | None = None) -> Assumptions:
    """Assumptions from a call's options, with the model's defaults for the rest."""
    options = options or TissueOptions()
    stated = known_values(options)
    truth = Truth(_truth(model, options.truth))
    roles = assign_roles(model, options.target, stated, options.input)
    tissue = truth.model
    if tissue is not model:
        truth.check(model)
    known = {name: _held_value(model, name, value) for name, value in stated.items()}
    given = {name: value for name, value in stated.items() if name in (*tissue.parameters, INPUT)}
    given |= options.prior or {}
    measured = given.pop(INPUT, None) if tissue.input else None
    priors = checked_priors(tissue, given, roles.free[: roles.leading])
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


def _noise(options: TissueOptions, usual: Noise) -> Noise:
    return filled_noise(stated_noise(options.noise, options.sigma, options.snr, options.coils), usual)
