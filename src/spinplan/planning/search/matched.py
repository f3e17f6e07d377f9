"""The error of the real estimator as the cost of a design (Zibetti and others, section 2.4)."""

import numpy as np

from spinplan.declaration.quantities import Values
from spinplan.planning.monte_carlo import Trials
from spinplan.planning.problem import DesignProblem


def matched_trials(problem: DesignProblem, count: int | None, seed: int) -> Trials:
    """The Monte Carlo run of a matched criterion. With one seed, all schedules see the same tissue and noise."""
    assert problem.estimator is not None
    return Trials.of(problem.assumptions, problem.estimator, problem.bounds, count, seed)


def losses(problem: DesignProblem, truth: Values, estimates: Values) -> np.ndarray:
    """A matched criterion's cost in each trial."""
    roles, loss = problem.assumptions.roles, problem.criterion.loss
    assert loss is not None
    weighted = zip(roles.targets, roles.weights, strict=True)
    return np.asarray(sum(weight * loss(estimates[name], truth[name]) for name, weight in weighted))
