"""When a fit needs a first step, and which voxels it takes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from spinplan.base.errors import InputError
from spinplan.core.roles import assign_roles
from spinplan.core.simulation import predict
from spinplan.declaration.model import INPUT
from spinplan.fitting.estimators import NLS
from spinplan.fitting.input_function.first_step import InputEstimate, InputRegion, estimate_inputs
from spinplan.fitting.problem import FitProblem
from spinplan.fitting.voxels import NOISE_MAP, Voxels


@dataclass(frozen=True)
class FirstStep:
    """The voxels that give the input function, and the regions of other experiments to fit with them."""

    voxels: Voxels
    well_perfused: bool
    parametric: bool
    joint: Sequence[InputRegion]

    def __call__(self, problem: FitProblem) -> tuple[FitProblem, InputEstimate]:
        """The problem of the second step, and what the first found."""
        found = self.estimate(problem, InputRegion.of(problem, self.voxels))
        shared = [name for name in _shared(problem) if name not in problem.targets]
        return found.second_step(problem, shared), found

    def estimate(self, problem: FitProblem, region: InputRegion) -> InputEstimate:
        """Fit the region's mean, less what the differences between its voxels add to it.

        The mean of voxels with different rates is not the curve of any one rate. Fitted as if it were, a region whose
        kPL varies by half biases every voxel by 5%.
        """
        found = estimate_inputs(problem, [region, *self.joint], self.parametric)[0]
        taken, noise = np.zeros_like(region.mean), problem.sigma[:, None] / np.sqrt(region.voxels)
        for _ in range(3):
            excess = _unevenness(found.second_step(problem, _shared(problem)), self.voxels, region)
            if (abs(excess - taken) < np.maximum(0.3 * noise, 1e-4 * abs(region.mean).max())).all():
                break
            taken, even = excess, replace(region, mean=region.mean - excess)
            found = estimate_inputs(problem, [even, *self.joint], self.parametric)[0]
        return found

    def notes(self, found: InputEstimate) -> list[str]:
        """What a reader of the maps should know about this step."""
        region, model = found.region, found.region.scan.model
        held = [f"{name} = {value:g}" for name, value in region.known.items() if model.parameters[name].anchor]
        source = f"The input function comes from {region.voxels:,} {'well-perfused ' * self.well_perfused}voxels"
        notes = [
            source + f", taken to have {' and '.join(held)}; {model.amplitude} is relative to theirs" * bool(held) + "."
        ]
        return notes + [f"In the first step, {name} ended at a bound. Give it with --known." for name in found.at_bound]


def first_step_of(
    problem: FitProblem, voxels: Voxels, input: str | None, roi: Any, joint: Sequence[InputRegion]
) -> FirstStep | None:
    """The first step, or None where the model has no unknown input function that voxels share."""
    model = problem.model
    role = assign_roles(model, None, problem.known, input).input if model.input or input else None
    if role == "known" and INPUT not in problem.known and not set(model.input_parameters) <= set(problem.known):
        raise InputError(f"Give the known input as --known input=FILE, or each of {', '.join(model.input_parameters)}.")
    if role in (None, "known"):
        if roi is not None or joint:
            raise InputError(f"This fit of {model.name} has no first step, so --input-roi and --joint have no use.")
        return None
    if any(region.scan.model is not model for region in joint):
        raise InputError("Experiments that are fitted jointly need the same model and channels.")
    region = _well_perfused(voxels) if roi is None else voxels.region(roi, "The input region")
    return FirstStep(voxels.take(region), roi is None, role == "parametric", joint)


def _shared(problem: FitProblem) -> list[str]:
    return [name for name in problem.free if problem.model.parameters[name].shared]


def _unevenness(problem: FitProblem, voxels: Voxels, region: InputRegion) -> np.ndarray:
    """The mean of the voxels' own fitted curves, less the curve of their mean parameters."""
    voxels = voxels.usable()
    voxels = voxels.take(voxels.sample(2048))
    estimates, amplitude = NLS.prepare(problem, 0)(voxels), problem.model.amplitude
    kept = ~estimates.at_edge & ~estimates.unfinished & np.isfinite(estimates.sd).all(axis=0)
    if kept.sum() < 2:
        return np.zeros_like(region.mean)
    values, sd = (dict(zip(problem.free, rows[:, kept].astype(float), strict=True)) for rows in estimates[:2])
    weights = values.get(str(amplitude), np.ones(kept.sum()))
    centre = {name: np.average(x, weights=None if name == amplitude else weights) for name, x in values.items()}
    own = {name: flat[kept] for name, flat in voxels.maps.items() if name != NOISE_MAP}
    for name, x in values.items():  # noise spreads the estimates further than the tissue is spread
        variance, noise = (np.average(y**2, weights=weights) for y in (x - centre[name], sd[name]))
        own[name] = centre[name] + (x - centre[name]) * np.sqrt(max(1 - noise / variance, 0) if variance else 0)
    sigma, known = problem.sigma[:, None], {name: region.known.get(name, x) for name, x in problem.known.items()}
    each, whole = (region.noise.mean(predict(problem.scan, known | x) / sigma) * sigma for x in (own, centre))
    return np.asarray(each.mean(axis=0) - whole[0])


def _well_perfused(voxels: Voxels) -> np.ndarray:
    """The indices of voxels whose first channel is at least a third as strong as the strongest few."""
    chosen = voxels.sample(65_536, voxels.mask)
    energy = np.nan_to_num(voxels.take(chosen).energy()[:, 0], posinf=0)
    return chosen[energy >= np.quantile(energy, 0.99, method="lower") / 9]
