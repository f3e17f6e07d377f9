"""The searches by name: each finds the best scan for a brief."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import count
from typing import NamedTuple

import numpy as np

from spinplan.base.errors import InputError
from spinplan.base.progress import track
from spinplan.core.scan import Scan
from spinplan.declaration.model import Values
from spinplan.numerics.search.branch_and_bound import Goal, branch_and_bound
from spinplan.numerics.search.choice import Cost, remembered
from spinplan.numerics.search.local import exchange, pattern_search
from spinplan.numerics.search.pareto import ponss, poss
from spinplan.planning.evaluation import make_trials
from spinplan.planning.problem import DesignProblem
from spinplan.planning.ranges import extent, is_discrete
from spinplan.planning.search.candidate_grid import CandidateGrid, is_exchangeable
from spinplan.planning.search.continuous_space import ContinuousSpace

Space = CandidateGrid | ContinuousSpace


class SearchResult(NamedTuple):
    """A scan, with a bound on the cost of any other, or else how many of how many starts reached it."""

    scan: Scan
    lower_bound: float | None = None
    agreement: tuple[int, int] | None = None


def space_of(brief: DesignProblem) -> Space:
    """A menu where measurements are independent and on a grid, else a box."""
    additive = is_exchangeable(brief)
    if additive and all(map(is_discrete, brief.vary.values())) and not brief.smoothing:
        return CandidateGrid(brief)
    if brief.constraints or not brief.count:
        need = (
            "a step in --vary, and no smoothing"
            if additive
            else f"independent measurements, which {brief.model.name} lacks"
        )
        raise InputError(f"Included measurements, no repeats, a spacing and a time budget need {need}.")
    return ContinuousSpace(brief, sort=additive and not brief.smoothing)


def losses(brief: DesignProblem, truth: Values, estimates: Values) -> np.ndarray:
    """A matched criterion's cost in each trial."""
    roles, loss = brief.assumptions.roles, brief.criterion.loss
    assert loss is not None
    return np.asarray(
        sum(w * loss(estimates[name], truth[name]) for name, w in zip(roles.targets, roles.weights, strict=True))
    )


def quick(menu: CandidateGrid, starts: int = 3) -> np.ndarray:
    """A good selection, without a proof."""
    choice, rng = menu.choice(), np.random.default_rng(menu.brief.seed)
    found = np.array([exchange(menu.cost, choice, choice.random(rng)) for _ in range(starts)])
    return np.asarray(found[menu.cost(found).argmin()])


def _default(space: Space) -> SearchResult:
    """By the bound: branch and bound on a menu, gradients in a box. A matched design goes on from that result."""
    if isinstance(space, CandidateGrid):
        selection, bound = _proved(space, quick(space, space.brief.starts or 2))
        found = SearchResult(space.scan(selection), bound)
    else:
        point, agreement = _smooth(space)
        selection, found = space.selection(point), SearchResult(space.scan_at(point), None, agreement)
        if all(map(is_discrete, space.brief.vary.values())):
            selection = pattern_search(space.cost, space.choice(), selection, 20_000)
            found = found._replace(scan=space.scan(selection))
    if space.brief.criterion.loss is None:
        return found
    matched = _Matched(space, 65_536)
    return SearchResult(
        space.scan(pattern_search(matched.cost(), space.choice(), selection, matched.affordable // 2)), None, (1, 1)
    )


def _poss(space: Space) -> SearchResult:
    choice, rng = space.choice(optional=True), np.random.default_rng(space.brief.seed)
    if space.brief.criterion.loss is None:
        archive = poss(space.cost, choice, min(60 * len(choice.sizes) ** 2 * int(choice.sizes[0]), 500_000), rng)
    else:
        matched = _Matched(space, 8192)
        archive = poss(matched.cost(), choice, 4 * matched.affordable, rng)
    if space.brief.count and max(archive) < len(choice.sizes):
        raise InputError("POSS found no schedule of this size within the constraints. Use the default search.")
    return _certified(space, archive[max(archive)])


def _ponss(space: Space) -> SearchResult:
    choice, rng, seeds = space.choice(), np.random.default_rng(space.brief.seed), count(space.brief.seed + 2)
    if space.brief.criterion.loss is None:
        return _certified(space, ponss(lambda selection: float(space.cost(selection[None])[0]), choice, 6000, rng))
    matched = _Matched(space, 8192)
    return _certified(
        space, ponss(lambda x: float(matched.cost(next(seeds))(x[None])[0]), choice, matched.affordable, rng)
    )


SEARCHES: dict[str, Callable[[Space], SearchResult]] = {"default": _default, "poss": _poss, "ponss": _ponss}


def _proved(menu: CandidateGrid, selection: np.ndarray) -> tuple[np.ndarray, float]:
    choice = menu.choice()
    # The effort is counted in operations, not seconds, so that the same call always gives the same plan.
    steps = 24 if menu.brief.over == "mean" else 512  # a worst case has corners, where tangents settle slowly
    vertex = (100 + len(choice.sizes) * choice.sizes[0]) * (1 if choice.lengths is None else 10)
    batch = (4000 + menu.work / 16 + vertex) * steps / 24
    goal = Goal(
        gap=8e-4, batches=max(int(4e6 / batch), 2), polish=int(2.5e5 / batch * (steps / 24) ** 0.5), steps=steps
    )
    return branch_and_bound(menu.cost, menu.tangent, choice, selection, goal)


def _certified(space: Space, selection: np.ndarray) -> SearchResult:
    """Another search's result, with the bound that shows how good it is."""
    if isinstance(space, CandidateGrid) and space.brief.criterion.loss is None:
        return SearchResult(space.scan(selection), _proved(space, selection)[1])
    return SearchResult(space.scan(selection), None, (1, 1))


def _smooth(box: ContinuousSpace) -> tuple[np.ndarray, tuple[int, int]]:
    """The best of several descents, and how many of them came within 0.1% of it."""
    brief, rng = box.brief, np.random.default_rng(box.brief.seed)
    # A schedule of channels and frames starts, as in the flip-angle paper, from 5° in 90°. Others start evenly spread.
    first = {
        name: np.linspace(*extent(allowed), box.layout.count)
        if brief.model.settings[name].per == "measurement"
        else np.interp(5, [0, 90], extent(allowed))
        for name, allowed in brief.vary.items()
        if brief.model.settings[name].per in ("measurement", "sample")
    }
    points = [box.point({**first, **brief.start})]
    smoothed_starts = 2 if brief.assumptions.ranges else 4  # a descent over a range of tissue costs more
    starts = brief.starts or (smoothed_starts if brief.smoothing else 12)
    points += list(rng.random((starts - 1, len(points[0]))))
    # One at a time: a batched Cholesky waits on XLA's thread pool from inside it, so two at once can deadlock.
    found = [box.descend(point) for point in track(points, "Designing", len(points))]
    best, lowest = min(found, key=lambda result: result[1])
    return best, (sum(value <= lowest + 2e-3 for _, value in found), len(points))


@dataclass(frozen=True)
class _Matched:
    """The error of the real estimator as a cost. With one seed, all schedules see the same tissue and noise."""

    space: Space
    usual_trials: int

    @property
    def affordable(self) -> int:
        """How many schedules a search may try."""
        return 200 if self.space.brief.estimator == "ann" or self.space.brief.model.channels else 800

    def cost(self, seed: int | None = None) -> Cost:
        space, brief = self.space, self.space.brief
        size = brief.trials or (None if brief.model.channels else self.usual_trials)
        trials = make_trials(
            brief.assumptions, brief.estimator, brief.bounds, size, brief.seed if seed is None else seed
        )
        assert trials is not None

        def one(selection: np.ndarray) -> float:
            if isinstance(space, CandidateGrid) and not space.cost(selection[None])[0] < 1e4 * self._reachable:
                return np.inf  # the bound already rules it out
            scan = space.scan(selection)
            penalty = space.penalty(scan) if isinstance(space, ContinuousSpace) else 0
            error = losses(brief, trials.truth, trials.estimates(scan)).mean()
            return float(error * np.exp(penalty * brief.criterion.power / 2))

        return remembered(one)

    @cached_property
    def _reachable(self) -> float:
        assert isinstance(self.space, CandidateGrid)
        return float(self.space.cost(quick(self.space, 1)[None])[0])
