"""Simulated experiments, fitted by the real estimator."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from spinplan.base.errors import InputError
from spinplan.base.limits import SAMPLES, TRIALS
from spinplan.base.progress import track
from spinplan.core.scan import Scan
from spinplan.core.simulation import input_curve, predict
from spinplan.declaration.model import INPUT
from spinplan.fitting.estimators import NLS, TWO_STEP, Estimator
from spinplan.fitting.input_function.first_step import InputRegion
from spinplan.fitting.input_function.two_step import FirstStep
from spinplan.fitting.problem import Bounds, FitProblem, pose
from spinplan.fitting.voxels import Voxels
from spinplan.noise import Rician
from spinplan.planning.assumptions import Assumptions

#: Where the input function itself is uncertain, the trials are divided among this many experiments.
_EXPERIMENTS = 16


@dataclass(frozen=True)
class Trials:
    """Tissue and noise drawn once, so that every scan is scored on the same numbers.

    Every estimate counts, also one that stops at a bound. The two-step estimator takes its first step on all
    trials of an experiment, and then estimates every parameter but the `shared` ones in each trial.
    """

    assumptions: Assumptions
    estimator: Estimator
    bounds: Bounds
    count: int
    seed: int
    shared: Sequence[str] = ()

    def __post_init__(self) -> None:
        TRIALS.check(self.count, "The Monte Carlo run")
        model = self.assumptions.model
        if self.count < _EXPERIMENTS:
            raise InputError(f"A Monte Carlo run needs at least {_EXPERIMENTS} trials; got {self.count}.")
        if (self.estimator is TWO_STEP or self.shared) and not model.shares_input:
            raise InputError(f"two-step estimates an input function, but {model.name} needs none. Use nls.")

    @cached_property
    def experiments(self) -> list[np.ndarray]:
        """The trials of each experiment."""
        model = self.assumptions.model
        varies = model.shares_input and set(self.assumptions.ranges) & self._common
        return np.array_split(np.arange(self.count), _EXPERIMENTS if varies else 1)

    @cached_property
    def truth(self) -> dict[str, np.ndarray]:
        """The tissue of each trial."""
        rng = np.random.default_rng([self.seed, 2])
        truth, common = self.assumptions.draw(self.count, rng), self.assumptions.draw(len(self.experiments), rng)
        if len(self.experiments) > 1:
            for name in self._common:
                truth[name] = np.repeat(common[name], [len(trials) for trials in self.experiments])
        return truth

    def estimates(self, scan: Scan) -> dict[str, np.ndarray]:
        """What the estimator gives in each trial of `scan`."""
        SAMPLES.check(self.count * scan.channels * scan.count * 8, "The Monte Carlo run")
        truth = dict(self.truth)
        if INPUT in truth:
            truth[INPUT] = input_curve(scan.model, scan.count, truth[INPUT])
        draws = self._draws(scan.channels, scan.count) * self.assumptions.sigma[:, None]
        data = self.assumptions.noise.corrupt(predict(scan, truth), draws)
        parts = [
            self._fitted(scan, data[trials], {name: values[trials] for name, values in truth.items()})
            for trials in track(self.experiments, "Simulating", len(self.experiments))
        ]
        return {name: np.concatenate([part[name] for part in parts]).astype(float) for name in parts[0]}

    @property
    def _common(self) -> set[str]:
        return {*self.assumptions.model.input_parameters, *self.shared}

    @cached_property
    def _drawn(self) -> dict[tuple[int, int], np.ndarray]:
        return {}

    def _draws(self, channels: int, count: int) -> np.ndarray:
        if (channels, count) not in self._drawn:
            shape = (self.assumptions.noise.draws, self.count, channels, count)
            self._drawn[channels, count] = np.random.default_rng([self.seed, 3]).standard_normal(shape)
        return self._drawn[channels, count]

    def _fitted(self, scan: Scan, data: np.ndarray, truth: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        assumptions, model = self.assumptions, scan.model
        told = [
            name for name, p in model.parameters.items() if name not in assumptions.roles.free and p.default is not None
        ]
        told = [name for name in (*assumptions.known, *told) if name not in (INPUT, *model.input_parameters)]
        maps = {name: truth[name] for name in told if name in assumptions.ranges and np.ptp(truth[name])}
        known = {name: truth[name].mean() for name in told}
        problem = pose(scan, assumptions.roles.targets, known, self.bounds, tuple(maps))
        expected = {name: (truth[name].min(), truth[name].max()) for name in problem.free}
        noise = type(assumptions.noise)
        problem = replace(problem, noise=noise, sigma=assumptions.sigma, magnitude=noise is Rician, expected=expected)
        voxels = Voxels(data, maps=maps)
        if model.shares_input:
            problem = self._with_input(problem, voxels, truth)
        fitter = self.estimator.prepare(problem, self.seed)
        return dict(zip(fitter.problem.free, fitter(voxels).values, strict=True))

    def _with_input(self, problem: FitProblem, voxels: Voxels, truth: dict[str, np.ndarray]) -> FitProblem:
        model, role = problem.model, self.assumptions.roles.input
        if self.estimator is NLS or (self.estimator.learns and role == "known"):
            names = [INPUT] if INPUT in truth else model.input_parameters
            return replace(problem, known={**problem.known, **{name: truth[name][0] for name in names}})
        region = InputRegion.of(problem, voxels)
        # The amplitude of the region only fixes the unit of the input, so the true one gives nothing away.
        unit = {name: float(truth[name].mean()) for name in problem.free if name == model.amplitude}
        region = replace(region, known={**region.known, **unit})
        return (
            FirstStep(voxels, False, role == "parametric", ())
            .estimate(problem, region)
            .second_step(problem, self.shared)
        )
