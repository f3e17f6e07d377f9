"""The searches by name: each finds the best scan for a design problem."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import count
from typing import NamedTuple

import numpy as np

from spinplan.base.errors import InputError
from spinplan.base.progress import track
from spinplan.core.independence import is_independent
from spinplan.core.scan import Scan
from spinplan.fitting.estimators import find_estimator
from spinplan.numerics.search.branch_and_bound import Goal, branch_and_bound, downhill
from spinplan.numerics.search.choice import Cost, remembered
from spinplan.numerics.search.local import exchange, exchange_with_pairs, pattern_search
from spinplan.numerics.search.pareto import ponss, poss
from spinplan.planning.problem import DesignProblem
from spinplan.planning.ranges import is_discrete
from spinplan.planning.search.candidate_grid import CandidateGrid, is_exchangeable
from spinplan.planning.search.continuous_space import ContinuousSpace
from spinplan.planning.search.curve_grid import CurveGrid
from spinplan.planning.search.matched import losses, matched_trials

Space = CandidateGrid | ContinuousSpace

#: A proof aims at this relative gap, which is below what any scan could show.
_GAP = 8e-4
#: The operations that a proof may spend on that gap, and on closing it altogether. Each unit is about a microsecond;
#: counting them, and not seconds, makes the same call always give the same plan.
_PROOF_EFFORT, _POLISH_EFFORT = 4e6, 2.5e5
#: Relaxation steps for each node. A worst case has corners, where tangents settle slowly.
_STEPS_FOR_MEAN, _STEPS_FOR_WORST = 24, 512
#: With more slots than this, rounding the relaxation gives a better start than any random one, and much sooner.
#: Then too, most slots of a node share their intervals.
_FEW_SLOTS = 32
#: Descents without a penalty have many optima. With one they need fewer starts, and over a range each costs more.
_ROUGH_STARTS, _SMOOTHED_STARTS, _SMOOTHED_RANGED_STARTS = 12, 4, 2
#: Two descents agree if their log variances are this close, which is 0.1% of the error.
_AGREEMENT = 2e-3
#: The schedules that a search may score by the bound: after a descent, by PONSS, and at most by POSS.
_PATTERN_MOVES, _PONSS_MOVES, _POSS_MOVES = 20_000, 6000, 500_000
#: The schedules that it may score by Monte Carlo, for a quick estimator and a slow one.
_MATCHED_MOVES, _SLOW_MATCHED_MOVES = 800, 200
#: The trials of each such score, on common random numbers and in the evolutionary searches.
_COMMON_TRIALS, _EVOLUTIONARY_TRIALS = 65_536, 8192
#: A schedule whose bound is this many times the best is not worth simulating.
_HOPELESS = 1e4
_ONE_START = (1, 1)


class SearchResult(NamedTuple):
    """A scan, with a bound on the cost of any other, or else how many of how many starts reached it."""

    scan: Scan
    lower_bound: float | None = None
    agreement: tuple[int, int] | None = None


def space_of(problem: DesignProblem) -> Space:
    """A grid of candidates where measurements are independent and discrete, else a continuous space."""
    assumed = problem.assumptions
    is_truth_independent = not assumed.has_other_truth or is_independent(assumed.truth.model)
    exchangeable = is_exchangeable(problem) and is_truth_independent
    if exchangeable and (_is_discrete(problem) or assumed.pilot is not None) and not problem.smoothing:
        return CurveGrid(problem) if assumed.is_biased else CandidateGrid(problem)
    if assumed.pilot is not None:
        raise InputError("A design on a pilot's curves picks single measurements: it takes no lists and no smoothing.")
    if problem.is_constrained or not problem.count:
        coupled = problem.model if is_truth_independent else assumed.truth.model
        need = f"independent measurements, which {coupled.name} lacks"
        if exchangeable:
            need = "a step in `vary`, and no smoothing"
        raise InputError(f"Included measurements, no repeats, a spacing, `reveal_misfit` and a budget need {need}.")
    return ContinuousSpace(problem, sort=exchangeable and not problem.smoothing)


def quick(grid: CandidateGrid, starts: int = 3) -> np.ndarray:
    """A good selection, without a proof."""
    choice = grid.choice()
    if len(choice.sizes) <= _FEW_SLOTS or not grid.is_provable:
        return _best_exchange(grid, starts)[0]
    start = choice.random(np.random.default_rng(grid.problem.seed))
    one_batch = Goal(gap=_GAP, batches=1, polish=0, steps=_STEPS_FOR_MEAN)
    rounded, _ = branch_and_bound(grid.cost, grid.tangent, choice, start, one_batch)
    return exchange(grid.cost, choice, rounded, downhill(grid.tangent, choice), _GAP)


def _best_exchange(grid: CandidateGrid, starts: int) -> tuple[np.ndarray, tuple[int, int]]:
    """The best of several exchanges, how many of them agreed with it, and how many there were."""
    choice, rng = grid.choice(), np.random.default_rng(grid.problem.seed)
    descend = partial(exchange, shortlist=downhill(grid.tangent, choice)) if grid.is_provable else exchange_with_pairs
    tracked = track(range(starts), "Designing", starts)
    found = np.array([descend(grid.cost, choice, choice.random(rng)) for _ in tracked])
    costs = grid.cost(found)
    agreed = costs <= costs.min() * np.exp(_AGREEMENT * grid.problem.criterion.power / 2)
    return found[costs.argmin()], (int(agreed.sum()), starts)


def _default(space: Space) -> SearchResult:
    """Branch and bound or exchanges on a grid, gradients otherwise. A matched design goes on from that result."""
    if isinstance(space, CandidateGrid) and not space.is_provable:
        selection, agreement = _best_exchange(space, space.problem.starts or _ROUGH_STARTS)
        found = SearchResult(space.scan(selection), None, agreement)
    elif isinstance(space, CandidateGrid):
        selection, bound = _proved(space, quick(space, space.problem.starts or 2))
        found = SearchResult(space.scan(selection), bound)
    else:
        point, agreement = _best_descent(space)
        selection, scan = space.selection(point), space.scan_at(point)
        if _is_discrete(space.problem):
            selection = pattern_search(space.cost, space.choice(), selection, _PATTERN_MOVES)
            scan = space.scan(selection)
        found = SearchResult(scan, None, agreement)
    if not space.problem.is_matched:
        return found
    matched = _MatchedCost(space, _COMMON_TRIALS)
    selection = pattern_search(matched.cost(), space.choice(), selection, matched.affordable // 2)
    return SearchResult(space.scan(selection), None, _ONE_START)


def _poss(space: Space) -> SearchResult:
    choice, rng = space.choice(optional=True), np.random.default_rng(space.problem.seed)
    slots = len(choice.sizes)
    if space.problem.is_matched:
        matched = _MatchedCost(space, _EVOLUTIONARY_TRIALS)
        archive = poss(matched.cost(), choice, 4 * matched.affordable, rng)
    else:  # Qian, Yu and Zhou expect a good result within a multiple of slots² × candidates.
        archive = poss(space.cost, choice, min(60 * slots**2 * int(choice.sizes[0]), _POSS_MOVES), rng)
    if space.problem.count and max(archive) < slots:
        raise InputError("POSS found no schedule of this size within the constraints. Use the default search.")
    return _certified(space, archive[max(archive)])


def _ponss(space: Space) -> SearchResult:
    choice, rng = space.choice(), np.random.default_rng(space.problem.seed)
    matched = _MatchedCost(space, _EVOLUTIONARY_TRIALS)
    seeds = count(space.problem.seed + 2)  # The next seed after the problem's scores the result.

    def noisy_cost(selection: np.ndarray) -> float:
        cost = matched.cost(next(seeds)) if space.problem.is_matched else space.cost
        return float(cost(selection[None])[0])

    moves = matched.affordable if space.problem.is_matched else _PONSS_MOVES
    return _certified(space, ponss(noisy_cost, choice, moves, rng))


SEARCHES: dict[str, Callable[[Space], SearchResult]] = {"default": _default, "poss": _poss, "ponss": _ponss}


def _is_discrete(problem: DesignProblem) -> bool:
    return all(map(is_discrete, problem.vary.values()))


def _proved(grid: CandidateGrid, selection: np.ndarray) -> tuple[np.ndarray, float]:
    """The best selection that branch and bound finds from this one, and a lower bound on any."""
    choice = grid.choice()
    steps = _STEPS_FOR_WORST if grid.problem.for_worst_case else _STEPS_FOR_MEAN
    # The effort of one batch of nodes: a fixed part, the tangents, and the vertices, which a budget makes dearer.
    vertices = (100 + min(len(choice.sizes), _FEW_SLOTS) * choice.sizes[0]) * (1 if choice.lengths is None else 10)
    batch = (4000 + grid.work / 16 + vertices) * steps / _STEPS_FOR_MEAN
    polish = int(_POLISH_EFFORT / batch * (steps / _STEPS_FOR_MEAN) ** 0.5)
    goal = Goal(gap=_GAP, batches=max(int(_PROOF_EFFORT / batch), 2), polish=polish, steps=steps)
    return branch_and_bound(grid.cost, grid.tangent, choice, selection, goal)


def _certified(space: Space, selection: np.ndarray) -> SearchResult:
    """Another search's result, with the bound that shows how good it is."""
    if isinstance(space, CandidateGrid) and space.is_provable and not space.problem.is_matched:
        return SearchResult(space.scan(selection), _proved(space, selection)[1])
    return SearchResult(space.scan(selection), None, _ONE_START)


def _best_descent(space: ContinuousSpace) -> tuple[np.ndarray, tuple[int, int]]:
    """The best of several descents, how many of them agreed with it, and how many there were."""
    problem, first = space.problem, space.first_point()
    starts = problem.starts or _usual_starts(problem)
    points = [first, *np.random.default_rng(problem.seed).random((starts - 1, len(first)))]
    found = [space.descend(point) for point in track(points, "Designing", starts)]
    best, lowest = min(found, key=lambda result: result[1])
    return best, (sum(value <= lowest + _AGREEMENT for _, value in found), starts)


def _usual_starts(problem: DesignProblem) -> int:
    if not problem.smoothing:
        return _ROUGH_STARTS
    return _SMOOTHED_RANGED_STARTS if problem.assumptions.ranges else _SMOOTHED_STARTS


@dataclass(frozen=True)
class _MatchedCost:
    """The error of the real estimator as the cost of a selection."""

    space: Space
    usual_trials: int

    @property
    def affordable(self) -> int:
        """How many schedules a search may try."""
        problem = self.space.problem
        is_slow = find_estimator(problem.estimator).learns or problem.model.channels
        return _SLOW_MATCHED_MOVES if is_slow else _MATCHED_MOVES

    def cost(self, seed: int | None = None) -> Cost:
        space, problem = self.space, self.space.problem
        size = problem.trials or (None if problem.model.channels else self.usual_trials)
        trials = matched_trials(problem, size, problem.seed if seed is None else seed)

        def one(selection: np.ndarray) -> float:
            if isinstance(space, CandidateGrid) and not space.cost(selection[None])[0] < _HOPELESS * self._reachable:
                return np.inf
            scan = space.scan(selection)
            penalty = space.penalty(scan) if isinstance(space, ContinuousSpace) else 0
            error = losses(problem, trials.truth, trials.estimates(scan)).mean()
            return float(error * np.exp(penalty * problem.criterion.power / 2))

        return remembered(one)

    @cached_property
    def _reachable(self) -> float:
        assert isinstance(self.space, CandidateGrid)
        return float(self.space.cost(quick(self.space, 1)[None])[0])
