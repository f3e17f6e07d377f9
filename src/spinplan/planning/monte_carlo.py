"""Simulated experiments, fitted by the real estimator."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from spinplan.base.errors import InputError
from spinplan.base.limits import SAMPLES, TRIALS
from spinplan.base.progress import track
from spinplan.core.input_function import with_whole_input
from spinplan.core.scan import Scan
from spinplan.core.simulation import predict
from spinplan.declaration.model import INPUT
from spinplan.fitting.estimators import Estimator, find_estimator
from spinplan.fitting.input_function.choice import is_told_input, simulated_source
from spinplan.fitting.problem import Bounds, checked_bounds, pose
from spinplan.fitting.solving import solve
from spinplan.fitting.voxels import Voxels
from spinplan.planning.assumptions import Assumptions
from spinplan.planning.bias.samples import ModelledTissue
from spinplan.planning.options import TissueOptions

#: Where the input function itself is uncertain, the trials are divided among this many experiments.
_EXPERIMENTS = 16
#: The usual number of trials, which fix an error to 0.3%; and for the long signals of several channels, to 1%.
_USUAL_TRIALS, _USUAL_WITH_CHANNELS = 65_536, 4096
#: A run holds about so many numbers for each sample: draws, signals, data and their copies.
_COPIES = 8


def check_suits_pilot(assumptions: Assumptions, estimator: Estimator) -> None:
    """A pilot's curves are always fitted by maximum likelihood, so refuse any other estimator."""
    if assumptions.pilot is not None and (estimator.learns or estimator.first_step):
        raise InputError(f"A pilot's curves are fitted by nls. To simulate {estimator.name}, give `pilot` the maps.")


@dataclass(frozen=True)
class Trials:
    """Tissue and noise drawn once, so that every scan is scored on the same numbers.

    Every estimate counts, also one that stops at a bound. The two-step estimator takes its first step on all
    trials of an experiment, and then estimates every parameter but the `shared` ones in each trial. By default those
    are the ones that `fit` shares.
    """

    assumptions: Assumptions
    estimator: Estimator
    bounds: Bounds
    count: int
    seed: int
    shared: Sequence[str] = ()
    _draws: dict[tuple[int, int], np.ndarray] = field(default_factory=dict, init=False, repr=False, compare=False)

    @classmethod
    def of(
        cls,
        assumptions: Assumptions,
        estimator: str | Estimator,
        bounds: Mapping[str, tuple[float, float]] | None = None,
        count: int | None = None,
        seed: int = 0,
        shared: Sequence[str] | None = None,
    ) -> Trials:
        """The run that a caller's arguments ask for."""
        model, chosen = assumptions.model, find_estimator(estimator)
        for name in shared or ():
            model.parameter(name)
        if count is None:
            count = _USUAL_WITH_CHANNELS if model.channels else _USUAL_TRIALS
        TRIALS.check(count, "The Monte Carlo run")
        if count < _EXPERIMENTS:
            raise InputError(f"A Monte Carlo run needs at least {_EXPERIMENTS} trials; got {count}.")
        if (chosen.first_step or shared) and not model.shares_input:
            raise InputError(f"two-step estimates an input function, but {model.name} needs none. Use nls.")
        if shared is None and model.input is not None and chosen.first_step is not False:
            roles = assumptions.roles
            shared = [name for name in model.input.shared if name in roles.free and name not in roles.targets]
        return cls(assumptions, chosen, checked_bounds(model, bounds), count, seed, tuple(shared or ()))

    @property
    def notes(self) -> tuple[str, ...]:
        """Where the run is kinder than a real fit."""
        role = self.assumptions.roles.input
        if self.assumptions.model.shares_input and role != "known" and is_told_input(self.estimator, role):
            return (f"{self.estimator.name} was given the true input function; two-step estimates it.",)
        return ()

    @cached_property
    def experiments(self) -> list[np.ndarray]:
        """The trials of each experiment."""
        varies = self.assumptions.model.shares_input and set(self.assumptions.ranges) & self._common
        return np.array_split(np.arange(self.count), _EXPERIMENTS if varies else 1)

    @cached_property
    def tissue(self) -> dict[str, np.ndarray]:
        """The parameters of each trial."""
        rng = np.random.default_rng([self.seed, 2])
        tissue = self.assumptions.draw(self.count, rng)
        if len(self.experiments) > 1:
            common = self.assumptions.draw(len(self.experiments), rng)
            sizes = [len(trials) for trials in self.experiments]
            tissue |= {name: np.repeat(common[name], sizes) for name in self._common}
        return tissue

    @cached_property
    def truth(self) -> dict[str, np.ndarray]:
        """The right answer in each trial, for each quantity that has one."""
        return dict(ModelledTissue(self.assumptions, self.tissue).right)

    def estimates(self, scan: Scan) -> dict[str, np.ndarray]:
        """What the estimator gives in each trial of `scan`."""
        SAMPLES.check(self.count * scan.channels * scan.count * _COPIES, "The Monte Carlo run")
        played = self.assumptions.truth.scan(scan)
        tissue = with_whole_input(played.model, scan.count, self.tissue)
        sigma = self.assumptions.sigma[:, None]
        data = self.assumptions.noise.corrupt(predict(played, tissue), self._unit_noise(scan), sigma)
        parts = [
            self._fitted(scan, data[trials], {name: values[trials] for name, values in tissue.items()})
            for trials in track(self.experiments, "Simulating", len(self.experiments))
        ]
        return {name: np.concatenate([part[name] for part in parts]).astype(float) for name in parts[0]}

    @property
    def _common(self) -> set[str]:
        """The parameters that all trials of an experiment share."""
        return {*self.assumptions.truth.model.input_parameters, *self.shared} & set(self.assumptions.prior)

    def _unit_noise(self, scan: Scan) -> np.ndarray:
        shape = (scan.channels, scan.count)
        if shape not in self._draws:
            rng = np.random.default_rng([self.seed, 3])
            self._draws[shape] = rng.standard_normal((self.assumptions.noise.draws, self.count, *shape))
        return self._draws[shape]

    def _fitted(self, scan: Scan, data: np.ndarray, tissue: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        assumed = self.assumptions
        truth = {name: np.full(len(data), each.centre) for name, each in scan.model.parameters.items()} | tissue
        truth |= {name: np.full(len(data), value) for name, value in assumed.held.items()}
        if scan.model.shares_input and assumed.has_other_truth and is_told_input(self.estimator, assumed.roles.input):
            first = {name: values[:1] for name, values in tissue.items()}
            truth[INPUT] = ModelledTissue(assumed.changed(TissueOptions(input="known")), first).curves(scan).inputs
        maps = {name: truth[name] for name in assumed.told if np.ptp(truth[name])}
        known = {name: truth[name].mean() for name in (*assumed.held, *assumed.told)}

        problem = pose(scan, assumed.fit_target, known, self.bounds, list(maps))
        spans = {**truth, **self.truth} if assumed.reference else truth
        expected = {name: (spans[name].min(), spans[name].max()) for name in problem.free}
        noise = assumed.noise
        problem = replace(problem, noise=noise, sigma=assumed.sigma, magnitude=noise.has_floor, expected=expected)
        voxels = Voxels(data, known=maps)
        source, problem = simulated_source(problem, voxels, truth, self.estimator, assumed.roles.input, self.shared)
        solved = solve(problem, voxels, source, self.estimator, self.seed, screen=False)
        return dict(zip(solved.fitter.problem.estimated, solved.estimates.values, strict=True))
