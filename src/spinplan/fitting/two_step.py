"""When a fit needs a first step, and which voxels it takes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from spinplan.errors import InputError
from spinplan.fitting.first_step import InputEstimate, Region, estimate_inputs
from spinplan.fitting.problem import Problem
from spinplan.fitting.voxels import Voxels
from spinplan.roles import assign_roles
from spinplan.signal import INPUT


@dataclass(frozen=True)
class FirstStep:
    """The voxels that give the input function, and the regions of other experiments to fit with them."""

    voxels: Voxels
    well_perfused: bool
    parametric: bool
    joint: Sequence[Region]

    def __call__(self, problem: Problem) -> tuple[Problem, InputEstimate]:
        """The problem of the second step, and what the first found."""
        found = estimate_inputs(problem, [Region.of(problem, self.voxels), *self.joint], self.parametric)[0]
        shared = [
            name for name in problem.free if problem.model.parameters[name].shared and name not in problem.targets
        ]
        return found.second_step(problem, shared), found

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
    problem: Problem, voxels: Voxels, input: str | None, roi: Any, joint: Sequence[Region]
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


def _well_perfused(voxels: Voxels) -> np.ndarray:
    """The indices of voxels whose first channel is at least a third as strong as the strongest few."""
    chosen = voxels.sample(65_536, voxels.mask)
    energy = np.nan_to_num(voxels.take(chosen).energy()[:, 0], posinf=0)
    return chosen[energy >= np.quantile(energy, 0.99, method="lower") / 9]
