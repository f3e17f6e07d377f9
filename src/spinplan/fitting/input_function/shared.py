"""An input function that all voxels share, which the first of two steps estimates from a region."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import ClassVar

import numpy as np

from spinplan.base.text import joined
from spinplan.core.simulation import predict
from spinplan.declaration.model import INPUT
from spinplan.fitting.estimators import NLS
from spinplan.fitting.input_function.first_step import InputEstimate, InputRegion, estimate_inputs
from spinplan.fitting.input_function.source import InputSource, ResolvedInput
from spinplan.fitting.problem import FitProblem
from spinplan.fitting.voxels import Voxels

#: The correction for an uneven region is repeated at most so often, on so many of its voxels.
_CORRECTIONS, _UNEVEN_VOXELS = 3, 2048
#: It has settled once it changes by under this share of the mean's noise, or of the mean's peak.
_SETTLED_NOISE, _SETTLED_PEAK = 0.3, 1e-4
#: Well-perfused voxels have this share of the signal of nearly the strongest, among so many.
_WELL_PERFUSED, _STRONGEST, _CONSIDERED = 1 / 3, 0.99, 65_536
#: An estimate whose error is over this share of itself is worth less than the parameter's typical value.
_UNSEEN = 0.3


@dataclass(frozen=True)
class SharedInput(InputSource):
    """The first step.

    Attributes:
        voxels: The region that gives the input function.
        description: The word for those voxels in a note, with its space.
        parametric: The input has the model's form, and not one free value a frame.
        joint: The regions of other experiments, which share the shared parameters.
        held: Values to hold in the region, in place of the typical ones.
        handed_on: The parameters that the second step takes as known. By default, the shared ones that are no targets.
    """

    voxels: Voxels
    description: str
    parametric: bool
    joint: Sequence[InputRegion] = ()
    held: Mapping[str, float] = field(default_factory=dict)
    handed_on: tuple[str, ...] | None = None
    has_first_step: ClassVar[bool] = True

    def resolve(self, problem: FitProblem) -> ResolvedInput:
        region = InputRegion.of(problem, self.voxels)
        region = replace(region, known={**region.known, **self.held})
        found = estimate_inputs(problem, [region, *self.joint], self.parametric)[0]
        if unseen := _unseen(problem, found):
            problem = problem.knowing(unseen)
            region = replace(region, known={**region.known, **unseen})
            found = estimate_inputs(problem, [region, *self.joint], self.parametric)[0]
        found = self._evened(problem, region, found)
        handed_on = self.handed_on
        if handed_on is None:
            handed_on = tuple(name for name in _shared(problem) if name not in problem.targets)
        second_step = _second_step(problem, found, handed_on)
        uncertainty = {name: root for name, root in found.roots.items() if name in second_step.known}
        return ResolvedInput(second_step, found, uncertainty, self._notes(found, unseen))

    def _evened(self, problem: FitProblem, region: InputRegion, found: InputEstimate) -> InputEstimate:
        """Fit the region's mean again, less what the differences between its voxels add to it.

        The mean of voxels with different rates is not the curve of any one rate. Fitted as if it were, a region whose
        rate varies by half biases every voxel by 5%.
        """
        noise = problem.sigma[:, None] / np.sqrt(region.voxels)
        settled = np.maximum(_SETTLED_NOISE * noise, _SETTLED_PEAK * np.nanmax(abs(region.mean)))
        taken = np.zeros_like(region.mean)
        for _ in range(_CORRECTIONS):
            excess = _unevenness(_second_step(problem, found, _shared(problem)), self.voxels, region)
            if (abs(excess - taken) < settled).all():
                break
            taken = excess
            even = replace(region, mean=region.mean - excess)
            found = estimate_inputs(problem, [even, *self.joint], self.parametric)[0]
        return found

    def _notes(self, found: InputEstimate, unseen: Mapping[str, float]) -> tuple[str, ...]:
        region, model = found.region, found.region.scan.model
        assert model.input is not None
        source = f"The input function comes from {region.voxels:,} {self.description}voxels"
        anchored = {name: value for name, value in region.known.items() if name in model.input.anchors}
        if held := [f"{name} = {value:g}" for name, value in anchored.items() if value]:
            relative = f"{model.amplitude} is relative to theirs" if model.amplitude else "the rates depend on that"
            source += f", taken to have {joined(held)}; {relative}"
        notes = [f"{source}."]
        notes += [f"Those voxels do not show {name}, so it was held at {value:.3g}." for name, value in unseen.items()]
        stuck = [name for name in found.at_bound if name not in model.input.rates]
        return (*notes, *(f"In the first step, {name} ended at a bound. Give it with `known`." for name in stuck))


def well_perfused(voxels: Voxels) -> np.ndarray:
    """The indices of voxels whose first channel is strong."""
    chosen = voxels.sample(_CONSIDERED, voxels.mask)
    energy = np.nan_to_num(voxels.take(chosen).energy()[:, 0], posinf=0)
    return chosen[energy >= np.quantile(energy, _STRONGEST, method="lower") * _WELL_PERFUSED**2]


def _shared(problem: FitProblem) -> tuple[str, ...]:
    assert problem.model.input is not None
    return tuple(name for name in problem.free if name in problem.model.input.shared)


def _unseen(problem: FitProblem, found: InputEstimate) -> dict[str, float]:
    """Usual values for the shared parameters that the region cannot show.

    That may be so in a further channel, which is weak, and in any channel of a scan that missed its rise. Elsewhere
    an estimate on a bound means that the model is wrong.
    """
    model = problem.model
    assert model.input is not None
    missed_rise = any(name in problem.free for name, row in model.input.initial.items() if row != model.channels[0])
    declared = {name: model.parameters[name] for name in _shared(problem) if name not in problem.targets}
    return {
        name: model.input.usual.get(name, parameter.centre)
        for name, parameter in declared.items()
        if name not in model.input.initial and name in found.sd and (parameter.channel or missed_rise)
        if name in found.at_bound or found.sd[name] > _UNSEEN * found.values[name]
    }


def _second_step(problem: FitProblem, found: InputEstimate, shared: Sequence[str]) -> FitProblem:
    return problem.knowing({name: found.values[name] for name in (INPUT, *shared)})


def _unevenness(problem: FitProblem, voxels: Voxels, region: InputRegion) -> np.ndarray:
    """The mean of the voxels' own fitted curves, less the curve of their mean parameters."""
    voxels = voxels.usable()
    voxels = voxels.take(voxels.sample(_UNEVEN_VOXELS))
    estimates = NLS.prepare(problem)(voxels)
    kept = ~estimates.at_edge & ~estimates.unfinished & np.isfinite(estimates.sd).all(axis=0)
    if kept.sum() < 2:  # One voxel is even.
        return np.zeros_like(region.mean)
    values = dict(zip(problem.free, estimates.values[:, kept].astype(float), strict=False))
    errors = dict(zip(problem.free, estimates.sd[:, kept].astype(float), strict=False))
    amplitude = problem.model.amplitude
    weights = values.get(str(amplitude), np.ones(kept.sum()))

    centre, each = {}, {name: flat[kept] for name, flat in voxels.known.items()}
    for name, estimate in values.items():
        centre[name] = np.average(estimate, weights=None if name == amplitude else weights)
        spread = np.average((estimate - centre[name]) ** 2, weights=weights)
        noise = np.average(errors[name] ** 2, weights=weights)
        # Noise spreads the estimates further than the tissue is spread.
        shrinkage = np.sqrt(max(1 - noise / spread, 0)) if spread else 0
        each[name] = centre[name] + (estimate - centre[name]) * shrinkage

    sigma = problem.sigma[:, None]
    known = {name: region.known.get(name, value) for name, value in problem.known.items()}

    def expected_data(tissue: Mapping[str, np.ndarray]) -> np.ndarray:
        return np.asarray(region.noise.mean(predict(problem.scan, {**known, **tissue}) / sigma) * sigma)

    return np.asarray(expected_data(each).mean(axis=0) - expected_data(centre)[0])
