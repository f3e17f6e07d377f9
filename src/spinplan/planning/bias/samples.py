"""The tissue that an error is averaged over: points of a prior, or voxels of a pilot. Each gives curves and a fit."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from spinplan.base.engine import compiled
from spinplan.base.errors import InputError
from spinplan.base.limits import SAMPLES
from spinplan.core.input_function import with_whole_input
from spinplan.core.scan import Scan
from spinplan.core.simulation import predict, with_derived
from spinplan.declaration.model import INPUT
from spinplan.declaration.quantities import Values
from spinplan.fitting.kernel.equations import Equations
from spinplan.fitting.problem import FitProblem, pose
from spinplan.planning.assumptions import Assumptions
from spinplan.planning.bias.exact_fit import ExactFit, TissueCurves
from spinplan.planning.bias.first_step import ExactFirstStep
from spinplan.planning.bias.pilot_curves import PilotCurves
from spinplan.planning.bias.truth import TrueTissue, true_curves

#: A fit holds about so many numbers for each sample of its curves.
_COPIES = 16


class TissueSample(ABC):
    """Points of tissue under some `assumptions`. Every array has one entry a point."""

    assumptions: Assumptions

    @property
    @abstractmethod
    def own_answers(self) -> Values:
        """The right value of each quantity where no protocol defines it."""

    @abstractmethod
    def curves(self, scan: Scan) -> TissueCurves:
        """What a scan of the fitted model records."""

    @abstractmethod
    def fit(self, scan: Scan, start: Values) -> ExactFit:
        """The fit for scans like this one. Parameters that `start` lacks start from the tissue's or typical values."""

    @cached_property
    def reference_values(self) -> Values:
        """What the reference protocol gives, if there is one."""
        reference = self.assumptions.reference
        return {} if reference is None else self.estimates(reference, {})

    @cached_property
    def right(self) -> Values:
        """The right answer for each quantity that has one."""
        if self.assumptions.match is not None:
            return {**self.own_answers, **self.reference_values}
        return {**self.reference_values, **self.own_answers}

    def estimates(self, scan: Scan, start: Values) -> dict[str, np.ndarray]:
        """What the fit gives for a scan without added noise."""
        fit = self.fit(scan, start)
        names = (*fit.equations.free, *scan.model.derived)
        return dict(zip(names, _values(fit, scan.arrays, self.curves(scan), names), strict=True))


@dataclass(frozen=True, eq=False)
class ModelledTissue(TissueSample):
    """Tissue with these `values` of the true model's parameters.

    With `alone`, each point is a whole region of its own. Otherwise a region has typical values, but for those
    that all voxels of an experiment share.
    """

    assumptions: Assumptions
    values: Values
    alone: bool = False

    @cached_property
    def own_answers(self) -> Values:
        return with_derived(self.assumptions.truth.model, self.values)

    def tissue(self, count: int) -> TrueTissue:
        """This tissue for scans of `count` measurements."""
        assumed, truth = self.assumptions, self.assumptions.truth.model
        SAMPLES.check(_COPIES * self._size * truth.channel_count * count, "The tissue of this prior")
        regions = with_whole_input(truth, count, self._regions) if assumed.has_first_step else None
        if assumed.model.shares_input and regions is None and not truth.shares_input:
            raise InputError(f"{truth.name} has no input function that the fit could be told. Leave out `input`.")
        values = with_whole_input(truth, count, self.values)
        form = {name: value for name, value in assumed.held.items() if name in assumed.model.input_parameters}
        return TrueTissue(truth, assumed.model.shares_input, values, regions, form)

    def curves(self, scan: Scan) -> TissueCurves:
        return TissueCurves(*true_curves(self.tissue(scan.count), self.assumptions.truth.scan(scan).arrays))

    def fit(self, scan: Scan, start: Values) -> ExactFit:
        assumed = self.assumptions
        values = {**self._as_fitted(self.values), **start}
        problem = fit_problem(assumed, scan, values)
        first_step = None
        if assumed.has_first_step:
            regions, parametric = self._as_fitted(self._regions), assumed.roles.input == "parametric"
            first_step = ExactFirstStep.of(problem, regions, parametric, follows_model=not assumed.has_other_truth)
            problem = problem.knowing({name: values[name].mean() for name in first_step.handed_on})
        return ExactFit(
            equations=Equations.of(problem, folded=False),
            noise=assumed.noise,
            start={name: values[name] for name in problem.free},
            told={name: values[name] for name in problem.varying},
            relative_sigma=np.ones(self._size),
            first_step=first_step,
        )

    @property
    def _size(self) -> int:
        return len(next(iter(self.values.values())))

    @cached_property
    def _regions(self) -> Values:
        if self.alone:
            return self.values
        assumed = self.assumptions
        common = {INPUT, *assumed.common}
        size = self._size if common & set(assumed.ranges) else 1
        return {
            name: values[:size] if name in common else np.full(size, assumed.typical[name])
            for name, values in self.values.items()
        }

    def _as_fitted(self, values: Values) -> dict[str, np.ndarray]:
        """A value of every parameter of the fitted model: the tissue's of that name, or a typical one."""
        size, model = len(next(iter(values.values()))), self.assumptions.model
        own = {name: values.get(name, np.full(size, each.centre)) for name, each in model.parameters.items()}
        true_amplitude = self.assumptions.truth.model.amplitude
        if model.amplitude and true_amplitude and model.input is None:
            own[model.amplitude] = values[true_amplitude]
        return own


@dataclass(frozen=True, eq=False)
class PilotTissue(TissueSample):
    """The voxels of a `pilot`, with their own noise or, where it is bridged, with that of the assumptions."""

    assumptions: Assumptions
    pilot: PilotCurves

    @property
    def own_answers(self) -> Values:
        return self.pilot.right

    @cached_property
    def reference_values(self) -> Values:
        match = self.assumptions.match
        if match is None:
            return {}
        return PilotTissue(self.assumptions, self.pilot.bridging(self.pilot.places(match) is None)).estimates(match, {})

    def curves(self, scan: Scan) -> TissueCurves:
        if self.pilot.bridged:
            return TissueCurves(self.pilot.smooth(scan))
        return TissueCurves(self.pilot.signals[..., self.pilot.places(scan)])

    def fit(self, scan: Scan, start: Values) -> ExactFit:
        assumed, pilot = self.assumptions, self.pilot
        values = {**pilot.values, **start}
        problem = fit_problem(assumed, scan, values)
        told = {name: values[name] for name in problem.varying}
        start = {name: values[name] for name in problem.free}
        if pilot.bridged:  # The voxels keep their differences in noise, about the level that is assumed.
            relative = pilot.sigma / np.median((assumed.pilot or pilot).sigma)
            return ExactFit(Equations.of(problem, folded=False), assumed.noise, start, told, relative)
        folded = not pilot.noise.keeps_sign and bool((predict(pilot.scan, pilot.values) < 0).any())
        equations = Equations.of(replace(problem, noise=pilot.noise), folded)
        return ExactFit(equations, None, start, told, pilot.sigma / problem.sigma[0])


def fit_problem(assumptions: Assumptions, scan: Scan, tissue: Mapping[str, np.ndarray]) -> FitProblem:
    """The problem that `fit` would pose for a scan of this `tissue`, under Gaussian noise."""
    told = {name: tissue[name].mean() for name in assumptions.told}
    problem = pose(scan, assumptions.fit_target, {**assumptions.held, **told}, {}, list(told))
    return replace(problem, sigma=assumptions.sigma)


_values = compiled(ExactFit.values, 3, exclusive=True)
