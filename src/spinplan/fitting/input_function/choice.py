"""Which source of the input function a fit, or a simulated experiment, uses."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from spinplan.base.errors import InputError
from spinplan.core.roles import assign_roles
from spinplan.declaration.model import INPUT, SLICE
from spinplan.declaration.quantities import Values
from spinplan.fitting.estimators import Estimator, find_estimator
from spinplan.fitting.input_function.first_step import InputRegion
from spinplan.fitting.input_function.measured import MeasuredInput
from spinplan.fitting.input_function.shared import SharedInput, well_perfused
from spinplan.fitting.input_function.source import InputSource
from spinplan.fitting.options import FitOptions
from spinplan.fitting.problem import FitProblem
from spinplan.fitting.voxels import Voxels


def input_source(problem: FitProblem, voxels: Voxels, options: FitOptions) -> tuple[InputSource, FitProblem]:
    """The source that the model and the options call for, and the problem as that source poses it."""
    model = problem.model
    if model.input is not None:
        problem = replace(problem, needs_first_channel=model.input.through_first_channel)
    source = _source(problem, voxels, options)
    if not source.has_first_step and (options.input_roi is not None or options.joint):
        raise InputError(f"This fit of {model.name} has no first step, so `input_roi` and `joint` have no use.")
    return source, source.posed(problem)


def estimator_for(source: InputSource, problem: FitProblem, options: FitOptions) -> Estimator:
    """The estimator that the options name, if it suits the source; by default, maximum likelihood."""
    estimator = find_estimator(options.estimator, source.has_first_step)
    if estimator.first_step in (None, source.has_first_step):
        return estimator
    if source.has_first_step:
        raise InputError(
            f'{estimator.name} needs the input function (`known={{"input": FILE}}`). '
            "Without it, use two-step, the default."
        )
    raise InputError(
        f"{estimator.name} estimates an input function; this fit of {problem.model.name} needs none. Use nls."
    )


def simulated_source(
    problem: FitProblem, voxels: Voxels, truth: Values, estimator: Estimator, role: str | None, shared: Collection[str]
) -> tuple[InputSource, FitProblem]:
    """As `input_source`, for one simulated experiment whose tissue is `truth`.

    An estimator that takes no first step is told the true input function. A first step takes all the voxels, and
    hands on only the `shared` parameters.
    """
    model = problem.model
    if not model.shares_input:
        source = MeasuredInput() if model.measures_input else InputSource()
        return source, source.posed(problem)
    if is_told_input(estimator, role):
        names = [INPUT] if INPUT in truth else model.input_parameters
        return InputSource(), problem.knowing({name: truth[name][0] for name in names})
    # The amplitude of the region only fixes the unit of the input, so the true one gives nothing away.
    unit = {name: float(truth[name].mean()) for name in problem.free if name == model.amplitude}
    return SharedInput(voxels, "", role == "parametric", held=unit, handed_on=tuple(shared)), problem


def is_told_input(estimator: Estimator, role: str | None) -> bool:
    """Whether a simulated fit by this estimator is given the true input function."""
    return role == "known" if estimator.first_step is None else not estimator.first_step


def _source(problem: FitProblem, voxels: Voxels, options: FitOptions) -> InputSource:
    model = problem.model
    known = problem.known.keys() - {SLICE}
    if model.measures_input:
        return MeasuredInput()
    role = assign_roles(model, None, known, options.input).input
    if role is None:
        return InputSource()
    if role == "known":
        if INPUT not in known and not set(model.input_parameters) <= known:
            names = ", ".join(model.input_parameters)
            raise InputError(f'Give the known input as `known={{"input": FILE}}`, or each of {names}.')
        return InputSource()
    if options.input_roi is None:
        region, description = well_perfused(voxels), "well-perfused "
    else:
        region, description = np.flatnonzero(voxels.region(options.input_roi, "The input region")), ""
    return SharedInput(voxels.take(region), description, role == "parametric", _joint(problem, options.joint))


def _joint(problem: FitProblem, others: Sequence[object]) -> tuple[InputRegion, ...]:
    regions = tuple(each for each in others if isinstance(each, InputRegion))
    kinds = {(each.model.function, each.model.channels) for each in (problem.scan, *(each.scan for each in regions))}
    if len(regions) < len(others) or len(kinds) > 1:
        raise InputError("Experiments that are fitted jointly need the same model and channels.")
    return regions
