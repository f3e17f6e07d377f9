"""The usual schedules that a design is set beside."""

from dataclasses import replace

import numpy as np

from spinplan.base.errors import InputError, choose
from spinplan.core.scan import Scan
from spinplan.declaration.model import Values
from spinplan.planning.problem import DesignProblem
from spinplan.planning.ranges import extent, is_discrete, listed, nearest
from spinplan.planning.search.continuous_space import ContinuousSpace


def schedule_names(brief: DesignProblem) -> list[str]:
    """The schedules that make sense for what a brief varies."""
    kinds = [brief.model.settings[name].per for name in brief.vary]
    own = list(brief.model.schedules) if "sample" in kinds or "measurement" in kinds else []
    return own + ["best-constant"] * ("sample" in kinds) + ["linear", "log"] * ("measurement" in kinds)


def usual_scan(brief: DesignProblem, name: str, count: int, others: Values | None = None) -> Scan:
    """A schedule by name, on the values that the brief allows. `others` has the settings that it leaves open."""
    choose(dict.fromkeys(schedule_names(brief)), name, "schedule")
    model = brief.model
    varied = {setting: (others or {}).get(setting, extent(allowed)[1]) for setting, allowed in brief.vary.items()}
    if name in model.schedules:
        shape = (len(model.channels), count) if model.channels else (count,)
        varied |= model.schedules[name](brief.assumptions.typical, {**brief.settings, **varied}, shape)
    elif name == "best-constant":
        varied |= _best_constant(brief, count, varied)
    else:
        main, *rest = (
            setting
            for setting in model.settings
            if setting in brief.vary and model.settings[setting].per == "measurement"
        )
        varied |= {setting: np.max(varied[setting]) for setting in rest}
        varied[main] = _spaced(brief, main, count, name == "log", varied)
    for setting, allowed in brief.vary.items():
        values = np.clip(varied[setting], *extent(allowed))
        varied[setting] = listed(allowed)[nearest(allowed, values)] if is_discrete(allowed) else values
    return brief.scan(varied, count)


def _spaced(brief: DesignProblem, name: str, count: int, logarithmic: bool, varied: Values) -> np.ndarray:
    """Evenly or geometrically spaced values over those that can be played."""
    options = listed(brief.vary[name])
    playable = brief.model.playable({**brief.settings, **varied, name: options[:, None]})
    options = options[np.broadcast_to(np.atleast_2d(playable).all(axis=1), options.shape)]
    if not (options > 0).any():
        raise InputError(f"No positive value of {name} can be played.")
    if not logarithmic:
        return np.linspace(options[0], options[-1], count)
    zero = options[:1][options[:1] <= 0]  # a geometric series cannot start there
    return np.concatenate([zero, np.geomspace(options[-1], options[options > 0][0], count - len(zero))[::-1]])


def _best_constant(brief: DesignProblem, count: int, varied: Values) -> Values:
    """The best single value for each channel, by the bound."""
    vary = {name: allowed for name, allowed in brief.vary.items() if brief.model.settings[name].per == "sample"}
    settings = {**brief.settings, **{name: np.asarray(x) for name, x in varied.items() if name not in vary}}
    box = ContinuousSpace(replace(brief, vary=vary, settings=settings, count=count))
    return box.scan_at(box.best_constant()).settings
