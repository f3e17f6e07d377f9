"""Precision against scan time, and the shortest scan that is precise enough."""

from dataclasses import replace
from typing import Any

import numpy as np

from spinplan.base.errors import InputError
from spinplan.base.limits import DESIGNED
from spinplan.core.scan import Scan
from spinplan.planning.criteria import CRITERIA
from spinplan.planning.evaluation import Evaluation, score
from spinplan.planning.plan import Plan
from spinplan.planning.problem import DesignProblem
from spinplan.planning.schedules import usual_scan
from spinplan.planning.search.candidate_grid import CandidateGrid
from spinplan.planning.search.continuous_space import ContinuousSpace
from spinplan.planning.search.strategies import SEARCHES, Space, quick, space_of


def shortest(brief: DesignProblem, precision: float) -> DesignProblem:
    """The brief of the shortest scan whose targets all have a mean relative SD of `precision` or less."""
    if isinstance(precision, str) or not 0 < precision < 1:
        raise InputError(f"The precision is a fraction of the value, such as 0.03 for 3%; got {precision!r}.")
    if brief.constraints.budget or brief.criterion.loss:
        raise InputError(
            "--precision finds the scan time by the bound, so it takes no budget and no matched criterion."
        )
    space = space_of(replace(brief, count=brief.constraints.included + 1))

    def reached(count: int) -> float:
        return _precision(brief, _best(space, count=count))

    # Error falls about as one over the root of the count, which gives a good guess; bisection settles it.
    too_few = max(brief.constraints.included, len(brief.assumptions.roles.free) // (brief.model.channel_count) - 1)
    enough, most = too_few + 1, space.most if isinstance(space, CandidateGrid) else DESIGNED.most
    while (found := reached(enough)) > precision:
        if enough >= most:
            raise InputError(f"Even {enough} measurements give only {found:.2%}. Raise the SNR, or ask for less.")
        too_few, enough = enough, int(np.clip(enough * min(found / precision, 2) ** 2, enough + 1, most))
    while enough - too_few > 1:
        middle = (enough + too_few) // 2
        too_few, enough = (too_few, middle) if reached(middle) <= precision else (middle, enough)
    longest = _best(space, count=enough).duration(brief.duration)
    if not isinstance(space, CandidateGrid) or longest is None or np.ptp(seconds := space.seconds(space.items)) == 0:
        return replace(brief, count=enough)

    # Measurements differ in length, so a budget can trade shorter ones against more of them.
    too_short, found_brief = enough * seconds.min() * (1 - 1e-6), replace(brief, count=enough)
    while longest - too_short > 1e-4 * longest:
        budget = (longest + too_short) / 2
        limited = replace(brief, count=None, constraints=replace(brief.constraints, budget=budget))
        scan = _best(space, proved=True, count=None, constraints=limited.constraints)
        if _precision(brief, scan) <= precision:
            longest, found_brief = min(scan.duration(brief.duration) or budget, budget), limited
        else:
            too_short = budget
    return found_brief


def tradeoff(plan: Plan, counts: list[int] | None = None) -> dict[str, list[Evaluation]]:
    """The bound for other numbers of measurements: the best schedule of each ("designed"), and the usual ones.

    For a matched plan, the schedules are those of the bound that it started from.
    """
    criterion = plan.brief.criterion
    criterion = next(c for c in CRITERIA.values() if c.of_bound is criterion.of_bound)
    brief = replace(
        plan.brief, criterion=criterion, count=plan.scan.count, constraints=replace(plan.brief.constraints, budget=None)
    )
    if counts is None:
        fewest = max(len(brief.assumptions.roles.free), brief.constraints.included + 1, plan.scan.count // 3)
        counts = sorted(
            {*np.linspace(fewest, max(2 * plan.scan.count, fewest + 4), 5).astype(int).tolist(), plan.scan.count}
        )
    space = space_of(brief)
    curves: dict[str, list[Evaluation]] = {name: [] for name in ("designed", *plan.alternatives)}
    for count in counts:
        try:
            scan = plan.scan if count == plan.scan.count else _best(space, count=count)
        except InputError:  # the constraints leave no room for so many
            continue
        curves["designed"].append(score(scan, brief.assumptions))
        for name in plan.alternatives:
            curves[name].append(score(usual_scan(brief, name, count, plan.scan.settings), brief.assumptions))
    return curves


def _best(space: Space, proved: bool = False, **changes: Any) -> Scan:
    if isinstance(space, ContinuousSpace):
        return SEARCHES["default"](replace(space, brief=replace(space.brief, **changes))).scan
    menu = space.with_brief(**changes)
    return SEARCHES["default"](menu).scan if proved else menu.scan(quick(menu))


def _precision(brief: DesignProblem, scan: Scan) -> float:
    evaluation = score(scan, brief.assumptions)
    figures = evaluation.worst_relative_sd if brief.over == "worst" else evaluation.relative_sd
    return max(figures[name] for name in brief.assumptions.roles.targets)
