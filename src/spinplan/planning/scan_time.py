"""Precision against scan time, and the shortest scan that is precise enough."""

from dataclasses import replace

import numpy as np

from spinplan.base.errors import InputError
from spinplan.base.limits import DESIGNED
from spinplan.core.scan import Scan
from spinplan.planning.criteria import CRITERIA
from spinplan.planning.evaluation import Evaluation, score
from spinplan.planning.plan import Plan
from spinplan.planning.problem import DesignProblem
from spinplan.planning.schedules import schedule_names, usual_scans
from spinplan.planning.search.candidate_grid import CandidateGrid
from spinplan.planning.search.strategies import SEARCHES, Space, quick, space_of

#: The shortest budget is found to within this share of itself.
_BUDGET_TOLERANCE = 1e-4
#: A budget of this share of a scan's time is too short for it, whatever the rounding.
_JUST_UNDER = 1 - 1e-6
#: The error may fall by at most this factor from one guess of the count to the next.
_BOLDEST_GUESS = 2
#: A scan of more measurements than this is long.
_MANY = 32
#: A trade-off shows so many counts.
_COUNTS = 5
#: More measurements do not average a bias away, so the search for a whole error gives up at so many.
_MOST_WITH_BIAS = 32


def shortest(problem: DesignProblem, precision: float) -> DesignProblem:
    """The problem of the shortest scan whose targets all have a mean relative SD of `precision` or less.

    Where the fit is biased, that is the fewest measurements with that relative RMS error.
    """
    if isinstance(precision, str) or not 0 < precision < 1:
        raise InputError(f"The precision is a fraction of the value, such as 0.03 for 3%; got {precision!r}.")
    if problem.constraints.budget or problem.is_matched:
        raise InputError(
            "`precision` finds the scan time by the bound, so it takes no budget and no matched criterion."
        )
    space = space_of(replace(problem, count=problem.constraints.included + 1))
    fewest = replace(problem, count=_fewest_measurements(space, precision))
    if problem.assumptions.is_biased:  # A search of budgets would take long, and trade the bias for seconds.
        return fewest
    longest = _best(space, fewest).duration(problem.duration)
    if not isinstance(space, CandidateGrid) or longest is None or np.ptp(space.seconds(space.items)) == 0:
        return fewest
    return _least_budget(space, fewest, longest, precision)


def tradeoff(plan: Plan, counts: list[int] | None = None) -> dict[str, list[Evaluation]]:
    """The bound for other numbers of measurements: the best schedule of each ("designed"), and the usual ones.

    For a matched plan, the schedules are those of the bound that it started from. By default the `counts` run from
    a third of the plan's to twice as many.
    """
    own = plan.scan.count
    bound = plan.problem.criterion
    if plan.problem.is_matched:
        bound = next(each for each in CRITERIA.values() if each.of_bound is bound.of_bound)
    problem = replace(
        plan.problem, criterion=bound, count=own, constraints=replace(plan.problem.constraints, budget=None)
    )
    if counts is None:
        fewest = max(least_count(problem), own // 3)
        spread = np.linspace(fewest, max(2 * own, fewest + _COUNTS - 1), _COUNTS).astype(int)
        counts = sorted({*spread.tolist(), own})
    space = space_of(problem)
    usual = [name for name in plan.alternatives if name in schedule_names(problem)]
    curves: dict[str, list[Evaluation]] = {name: [] for name in ("designed", *usual)}
    for count in counts:
        try:
            scan = plan.scan if count == own else _best(space, replace(problem, count=count))
        except InputError:  # the constraints leave no room for so many
            continue
        curves["designed"].append(score(scan, problem.assumptions))
        for name, other in usual_scans(problem, count, plan.scan.settings).items():
            if name in curves:
                curves[name].append(score(other, problem.assumptions))
    return curves


def least_count(problem: DesignProblem) -> int:
    """The fewest measurements that leave something to design and can identify every unknown."""
    return max(len(problem.assumptions.roles.free), problem.fewest_measurements, problem.constraints.included + 1)


def _fewest_measurements(space: Space, precision: float) -> int:
    """Error falls about as one over the root of the count, which gives a good guess; bisection settles it."""
    problem = space.problem

    def reached(count: int) -> float:
        return _precision(problem, _best(space, replace(problem, count=count)))

    too_few = max(problem.constraints.included, problem.fewest_measurements - 1)
    enough = too_few + 1
    most = space.most if isinstance(space, CandidateGrid) else DESIGNED.most
    if problem.assumptions.is_biased:
        most = min(most, _MOST_WITH_BIAS)
    while (found := reached(enough)) > precision:
        if enough >= most:
            raise InputError(f"Even {enough} measurements give only {found:.2%}. Raise the SNR, or ask for less.")
        guess = enough * min(found / precision, _BOLDEST_GUESS) ** 2
        too_few, enough = enough, int(np.clip(guess, enough + 1, most))
    while enough - too_few > 1:
        middle = (enough + too_few) // 2
        if reached(middle) <= precision:
            enough = middle
        else:
            too_few = middle
    return enough


def _least_budget(grid: CandidateGrid, fewest: DesignProblem, longest: float, precision: float) -> DesignProblem:
    """Measurements differ in length, so a budget can trade shorter ones against more of them."""
    best = fewest
    is_long = (fewest.count or 0) > _MANY  # Then a proof changes the time by next to nothing.
    too_short = (fewest.count or 0) * grid.seconds(grid.items).min() * _JUST_UNDER
    while longest - too_short > _BUDGET_TOLERANCE * longest:
        budget = (longest + too_short) / 2
        limited = replace(fewest, count=None, constraints=replace(fewest.constraints, budget=budget))
        scan = _best(grid, limited) if is_long else SEARCHES["default"](grid.for_problem(limited)).scan
        if _precision(fewest, scan) <= precision:
            best, longest = limited, min(scan.duration(fewest.duration) or budget, budget)
        else:
            too_short = budget
    return best


def _best(space: Space, problem: DesignProblem) -> Scan:
    """A good scan for a problem that differs from the space's only in its length. It comes without a proof."""
    if isinstance(space, CandidateGrid):
        grid = space.for_problem(problem)
        return grid.scan(quick(grid))
    return SEARCHES["default"](replace(space, problem=problem)).scan


def _precision(problem: DesignProblem, scan: Scan) -> float:
    evaluation = score(scan, problem.assumptions)
    if evaluation.predicted:
        return max(evaluation.predicted[name].rms for name in problem.assumptions.roles.targets)
    figures = evaluation.worst_relative_sd if problem.for_worst_case else evaluation.relative_sd
    return max(figures[name] for name in problem.assumptions.roles.targets)
