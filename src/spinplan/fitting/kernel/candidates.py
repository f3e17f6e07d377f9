"""Values across the bounds of a problem's parameters, from which fits start."""

from collections.abc import Sequence

import numpy as np

from spinplan.fitting.problem import FitProblem
from spinplan.numerics.spread import spread

#: The ends of a typical range that is half as wide again, as fractions of that range.
_WIDER = np.array([-0.25, 1.25])
#: A start on a bound sticks there, so likely values keep this share of the range away from it.
_MARGIN = 0.1


def candidates(problem: FitProblem, names: Sequence[str], count: int) -> dict[str, np.ndarray]:
    """`count` sets of values of these parameters, spread evenly across their bounds."""
    fractions = spread(count, len(names)).T
    return {name: _across(problem, name, fraction) for name, fraction in zip(names, fractions, strict=True)}


def typical_value(problem: FitProblem, name: str) -> float:
    """A parameter's known value, or else its typical one within the bounds."""
    if name not in problem.free:
        return float(problem.known[name])
    return float(np.clip(problem.model.parameters[name].centre, *problem.limits(name)))


def relative_range(problem: FitProblem, name: str) -> tuple[float, float]:
    """The range of a further amplitude or an offset, over the first amplitude. Its own size depends on the scanner."""
    low, high = problem.limits(name)
    if problem.model.parameters[name].amplitude:
        return (0.0, 3.0) if high > 0 else (-3.0, 0.0)
    return -0.5 if low < 0 else 0.0, 0.5 if high > 0 else 0.0


def likely_range(problem: FitProblem, name: str) -> tuple[float, float]:
    """A parameter's typical range, half as wide again, within its bounds."""
    floor, ceiling = problem.limits(name)
    expected = problem.model.parameters[name].expected
    if expected is None or not np.ndim(expected):
        return floor, ceiling
    low, high = np.ravel(expected)
    low, high = _between(low, high, _WIDER, logarithmic=floor > 0)
    margin = _MARGIN * (ceiling - floor) if floor <= 0 and np.isfinite(ceiling - floor) else 0
    low, high = max(low, floor + margin), min(high, ceiling - margin)
    return (low, high) if low < high else (floor, ceiling)


def _across(problem: FitProblem, name: str, fraction: np.ndarray) -> np.ndarray:
    """Values across a parameter's bounds, or across its typical range on a side that has no bound."""
    amplitude, *others = problem.model.scaling_parameters or (None,)
    if amplitude and name in others:
        return typical_value(problem, amplitude) * _between(*relative_range(problem, name), fraction, logarithmic=False)
    parameter, limits = problem.model.parameters[name], problem.limits(name)
    expected = np.clip(parameter.centre if parameter.expected is None else parameter.expected, *limits)
    low, high = np.where(np.isfinite(limits), limits, [expected.min(), expected.max()])
    return _between(low, high, fraction, logarithmic=low > 0)


def _between(low: float, high: float, fraction: np.ndarray, logarithmic: bool) -> np.ndarray:
    return np.asarray(low * (high / low) ** fraction if logarithmic else low + (high - low) * fraction)
