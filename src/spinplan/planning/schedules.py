"""The usual schedules that a design is set beside. They keep its constraints and its budget."""

from contextlib import suppress
from dataclasses import replace

import numpy as np
import scipy

from spinplan.base.errors import InputError, choose
from spinplan.core.scan import Scan
from spinplan.declaration.quantities import Values
from spinplan.numerics.search.choice import Choice
from spinplan.numerics.search.local import exchange
from spinplan.planning.problem import DesignProblem
from spinplan.planning.ranges import extent, highest, is_discrete, listed, nearest
from spinplan.planning.search.candidate_grid import CandidateGrid
from spinplan.planning.search.continuous_space import ContinuousSpace
from spinplan.planning.search.strategies import space_of

#: The measurements of a dense schedule, as in the spin-lock paper's reference.
_DENSE = 16
#: To meet a budget, a spaced schedule gives up the top of its ranges, in so many steps.
_REACHES = 128
#: Where no allowed measurement has both, a step of the first setting counts so many times as much as one of another.
_MAIN_WEIGHT = 100
#: Steps of this share of a turn scatter any number of points evenly.
_GOLDEN_TURN = (np.sqrt(5) - 1) / 2


def schedule_names(problem: DesignProblem) -> list[str]:
    """The schedules that make sense for what a problem varies."""
    model, varied = problem.model, set(problem.vary)
    names = list(model.schedules) if varied & set(model.scheduled_settings) else []
    if varied & set(model.sampled_settings):
        names.append("best-constant")
    if any(name in varied and not model.settings[name].multiples for name in model.listed_settings):
        names += ["linear", "log"]
    return names


def usual_scans(problem: DesignProblem, count: int, others: Values | None = None) -> dict[str, Scan]:
    """Each usual schedule that can keep the constraints."""
    scans = {}
    for name in schedule_names(problem):
        with suppress(_NoRoomError):
            scans[name] = usual_scan(problem, name, count, others)
    return scans


def usual_scan(problem: DesignProblem, name: str, count: int, others: Values | None = None) -> Scan:
    """A schedule by name, on the values that the problem allows. `others` has the settings that it leaves open."""
    choose(dict.fromkeys(schedule_names(problem)), name, "schedule")
    model, problem = problem.model, replace(problem, count=count)
    varied = {setting: (others or {}).get(setting, extent(allowed)[1]) for setting, allowed in problem.vary.items()}
    if name in model.schedules:
        varied |= _declared(problem, name, problem.as_fitted.typical, varied)
    elif name == "best-constant":
        varied |= _best_constant(problem, varied)
    elif _needs_grid(problem) and isinstance(grid := space_of(problem), CandidateGrid):
        return _spaced_on(grid, name)
    else:
        varied |= _spaced(_playable_values(problem, varied), count, name == "log")
    return problem.scan({setting: _allowed(problem, setting, varied[setting]) for setting in problem.vary}, count)


def dense_scan(problem: DesignProblem) -> Scan:
    """Many even steps over the whole range; or for settings that take no steps, the model's first usual schedule."""
    model, names = problem.model, schedule_names(problem)
    tops = {name: extent(allowed)[1] for name, allowed in problem.vary.items()}
    if "linear" not in names:
        if not set(names) & set(model.schedules):
            raise InputError(f"{model.name} has no dense schedule to give a right answer. Give `match`.")
        typical = {name: each.centre for name, each in model.parameters.items()}
        return problem.scan({**tops, **_declared(problem, names[0], typical, tops)}, problem.count)
    steps = tops | _spaced(_playable_values(problem, tops), _DENSE, logarithmic=False)
    if not problem.model.playable({**problem.settings, **steps}).all():  # Then only the first setting takes steps.
        main = _stepped(problem)[0]
        steps = tops | {main: steps[main]}
    return problem.scan(steps, _DENSE)


class _NoRoomError(InputError):
    """The constraints leave no room for a usual schedule."""


def _declared(problem: DesignProblem, name: str, tissue: Values, varied: Values) -> Values:
    model, count = problem.model, int(problem.count or 0)
    shape = (len(model.channels), count) if model.channels else (count,)
    return model.schedules[name](tissue, {**problem.settings, **varied}, shape)


def _stepped(problem: DesignProblem) -> list[str]:
    return [name for name in problem.model.listed_settings if name in problem.vary]


def _needs_grid(problem: DesignProblem) -> bool:
    """Whether the nearest allowed value of each setting may not make an allowed schedule."""
    return problem.is_constrained or (len(_stepped(problem)) > 1 and problem.model.requires is not None)


def _allowed(problem: DesignProblem, name: str, values: np.ndarray) -> np.ndarray:
    """The nearest values that the problem allows."""
    allowed = problem.vary[name]
    values = np.clip(values, extent(allowed)[0], highest(allowed))
    return listed(allowed)[nearest(allowed, values)] if is_discrete(allowed) else values


def _playable_values(problem: DesignProblem, varied: Values) -> dict[str, np.ndarray]:
    """The allowed values of each setting that takes steps. The first keeps those that the others' highest can play."""
    options = {name: listed(problem.vary[name]) for name in _stepped(problem)}
    main, *rest = options
    settings = {**problem.settings, **varied, **{name: options[name][-1] for name in rest}}
    candidates = options[main][:, None]
    playable, _ = np.broadcast_arrays(problem.model.playable({**settings, main: candidates}), candidates)
    options[main] = options[main][playable.all(axis=-1)]
    if not (options[main] > 0).any():
        raise InputError(f"No positive value of {main} can be played.")
    return options


def _spaced(options: Values, count: int, logarithmic: bool, reach: float = 1) -> dict[str, np.ndarray]:
    """Even or geometric steps of each setting, over the lower share `reach` of its values.

    The first setting rises. Each further one takes its steps in a scattered order, since two that rose together could
    not be told apart.
    """
    spaced = {}
    for place, (name, values) in enumerate(options.items()):
        turns = np.arange(count) * _GOLDEN_TURN * place % 1
        ranks = np.argsort(np.argsort(turns, kind="stable"))
        spaced[name] = _steps(values, count, logarithmic, reach)[ranks]
    return spaced


def _steps(options: np.ndarray, count: int, logarithmic: bool, reach: float) -> np.ndarray:
    low, high = options[0], options[0] + reach * (options[-1] - options[0])
    positive = options[options > 0]
    if not logarithmic or not len(positive):
        return np.linspace(low, high, count)
    zero = options[:1][options[:1] <= 0]  # a geometric series cannot start there
    return np.concatenate([zero, np.geomspace(max(high, positive[0]), positive[0], count - len(zero))[::-1]])


def _spaced_on(grid: CandidateGrid, name: str) -> Scan:
    """The allowed selection nearest to a spaced schedule, which reaches as far up the ranges as the budget lets it."""
    problem, include = grid.problem, grid.problem.constraints.include
    options = {setting: np.unique(np.append(grid.items[setting], include.get(setting, []))) for setting in grid.items}
    no_room = _NoRoomError(f"No {name} schedule of {problem.count} measurements keeps the constraints.")
    try:
        choice = grid.choice()
    except InputError as error:
        raise no_room from error
    for reach in np.linspace(1, 0, _REACHES + 1) if problem.constraints.budget else [1]:
        steps = _spaced(options, int(problem.count or 0), name == "log", reach)
        distances = _distances(options, steps, grid.items)
        if include:  # Each included measurement takes the place of a step.
            _, taken = scipy.optimize.linear_sum_assignment(_distances(options, include, steps))
            distances = np.delete(distances, taken, axis=0)
        selection = _nearest_in_order(distances, choice)
        if selection is not None and choice.allows(selection):
            break
    else:
        raise no_room

    def departure(selections: np.ndarray) -> np.ndarray:
        return (1 + ((selections - selection) ** 2).sum(axis=1)) * grid.penalty(selections)

    revealing = exchange(departure, choice, selection) if problem.reveal_misfit else selection
    if grid.penalty(revealing[None])[0] > 1:
        raise no_room
    return grid.scan(revealing)


def _distances(options: Values, first: Values, second: Values) -> np.ndarray:
    """The squared distances (first, second) between measurements, in shares of each setting's range."""
    squares = [((first[name][:, None] - second[name]) / (np.ptp(options[name]) or 1)) ** 2 for name in options]
    return np.asarray(_MAIN_WEIGHT * squares[0] + sum(squares[1:]))


def _nearest_in_order(distances: np.ndarray, choice: Choice) -> np.ndarray | None:
    """A candidate for each step, each of which may follow the one before, with the least summed distance."""
    assert choice.follow is not None
    candidates = np.arange(distances.shape[1])
    # The candidates that may come before each are the first so many.
    earlier = np.searchsorted(choice.follow, candidates, side="right")
    totals = [distances[0]]
    for row in distances[1:]:
        totals.append(row + np.append(np.inf, np.minimum.accumulate(totals[-1]))[earlier])
    if not np.isfinite(totals[-1]).any():
        return None
    selection = [int(totals[-1].argmin())]
    for total in totals[-2::-1]:
        selection.append(int(total[: earlier[selection[-1]]].argmin()))
    return np.array(selection[::-1])


def _best_constant(problem: DesignProblem, varied: Values) -> Values:
    """The best single value for each channel, by the problem's own cost."""
    vary = {name: allowed for name, allowed in problem.vary.items() if name in problem.model.sampled_settings}
    others = {name: np.asarray(values) for name, values in varied.items() if name not in vary}
    space = ContinuousSpace(replace(problem, vary=vary, settings={**problem.settings, **others}))
    return space.scan_at(space.best_constant()).settings
