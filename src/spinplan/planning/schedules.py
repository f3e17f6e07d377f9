"""The usual schedules that a design is set beside."""

from dataclasses import replace

import numpy as np

from spinplan.base.errors import InputError, choose
from spinplan.core.scan import Scan
from spinplan.declaration.quantities import Values
from spinplan.planning.problem import DesignProblem
from spinplan.planning.ranges import extent, is_discrete, listed, nearest
from spinplan.planning.search.continuous_space import ContinuousSpace

#: In search of a playable combination, each further setting tries at most so many of its values.
_TRIED_VALUES = 32


def schedule_names(problem: DesignProblem) -> list[str]:
    """The schedules that make sense for what a problem varies."""
    model, varied = problem.model, set(problem.vary)
    names = list(model.schedules) if varied & set(model.scheduled_settings) else []
    if varied & set(model.sampled_settings):
        names.append("best-constant")
    if varied & set(model.listed_settings):
        names += ["linear", "log"]
    return names


def usual_scan(problem: DesignProblem, name: str, count: int, others: Values | None = None) -> Scan:
    """A schedule by name, on the values that the problem allows. `others` has the settings that it leaves open."""
    choose(dict.fromkeys(schedule_names(problem)), name, "schedule")
    model = problem.model
    varied = {setting: (others or {}).get(setting, extent(allowed)[1]) for setting, allowed in problem.vary.items()}
    if name in model.schedules:
        shape = (len(model.channels), count) if model.channels else (count,)
        varied |= model.schedules[name](problem.assumptions.typical, {**problem.settings, **varied}, shape)
    elif name == "best-constant":
        varied |= _best_constant(problem, count, varied)
    else:
        varied |= _spaced(problem, count, name == "log", varied)
    return problem.scan({setting: _allowed(problem, setting, varied[setting]) for setting in problem.vary}, count)


def _allowed(problem: DesignProblem, name: str, values: np.ndarray) -> np.ndarray:
    """The nearest values that the problem allows."""
    allowed = problem.vary[name]
    values = np.clip(values, *extent(allowed))
    return listed(allowed)[nearest(allowed, values)] if is_discrete(allowed) else values


def _spaced(problem: DesignProblem, count: int, logarithmic: bool, varied: Values) -> Values:
    """Even or geometric steps of the first varied setting.

    Each further one keeps its largest value in `varied`. Where that cannot be played, it takes the nearest that can.
    """
    main, *rest = (name for name in problem.model.listed_settings if name in problem.vary)
    combinations = _combinations(problem, {name: float(np.max(varied[name])) for name in rest})

    def playable(values: np.ndarray) -> np.ndarray:
        """(values, combinations)"""
        further = {name: column[:, None] for name, column in combinations.items()}
        settings = {**problem.settings, **varied, **further, main: values[:, None, None]}
        each = problem.model.playable(settings) & np.ones((len(values), 1, 1), bool)
        return np.asarray(each.all(axis=-1))

    options = listed(problem.vary[main])
    options = options[playable(options).any(axis=1)]
    if not (options > 0).any():
        raise InputError(f"No positive value of {main} can be played.")
    steps = _allowed(problem, main, _steps(options, count, logarithmic))
    first_playable = playable(steps).argmax(axis=1)
    further = {name: column[first_playable] for name, column in combinations.items()}
    return {main: steps} | {name: values if np.ptp(values) else values[0] for name, values in further.items()}


def _combinations(problem: DesignProblem, preferred: dict[str, float]) -> dict[str, np.ndarray]:
    """Combinations of the allowed values of some settings, those nearest to the `preferred` ones first."""
    columns, distances = [], []
    for name, value in preferred.items():
        options = listed(problem.vary[name])
        tried = np.append(value, options[np.linspace(0, len(options) - 1, _TRIED_VALUES).astype(int)])
        columns.append(tried)
        distances.append(abs(tried - value) / (np.ptp(options) or 1))
    order = np.argsort(np.ravel(sum(np.meshgrid(*distances))), kind="stable")
    return {name: grid.ravel()[order] for name, grid in zip(preferred, np.meshgrid(*columns), strict=True)}


def _steps(options: np.ndarray, count: int, logarithmic: bool) -> np.ndarray:
    if not logarithmic:
        return np.linspace(options[0], options[-1], count)
    zero = options[:1][options[:1] <= 0]  # a geometric series cannot start there
    return np.concatenate([zero, np.geomspace(options[-1], options[options > 0][0], count - len(zero))[::-1]])


def _best_constant(problem: DesignProblem, count: int, varied: Values) -> Values:
    """The best single value for each channel, by the bound."""
    vary = {name: allowed for name, allowed in problem.vary.items() if name in problem.model.sampled_settings}
    others = {name: np.asarray(values) for name, values in varied.items() if name not in vary}
    space = ContinuousSpace(replace(problem, vary=vary, settings={**problem.settings, **others}, count=count))
    return space.scan_at(space.best_constant()).settings
