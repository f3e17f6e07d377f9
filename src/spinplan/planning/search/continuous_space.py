"""Designs in which every value of the schedule is its own variable, within limits."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import accumulate, product
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from spinplan.base.engine import STATIC, Array, compiled, in_batches, resident
from spinplan.base.errors import InputError
from spinplan.core.scan import Scan
from spinplan.core.settings import precomputed, prepared
from spinplan.declaration.model import Model
from spinplan.declaration.quantities import Values
from spinplan.noise import Numbers
from spinplan.numerics.search.choice import Choice
from spinplan.numerics.search.gradient import descend
from spinplan.planning.bias.samples import ModelledTissue
from spinplan.planning.bias.truth import TrueTissue
from spinplan.planning.bias.whole_error import WholeError
from spinplan.planning.objective import Objective, searched_points
from spinplan.planning.problem import DesignProblem
from spinplan.planning.ranges import extent, highest, is_discrete, listed, nearest

#: For a model with an input function, a search uses so many points of the prior; its result is scored on all.
_SEARCH_POINTS = 64
#: A descent stops at this relative gain: tightly on up to so many points, where steps are cheap, else loosely.
_TIGHT, _LOOSE, _FEW_POINTS = 1e-9, 1e-6, 24
#: The search for the best constant starts at this share of the range: low, where a train of pulses spares the signal.
_CONSTANT_START = 0.2


class _Stage(NamedTuple):
    """One descent: the factor on the penalty, the sharpness of a smooth worst case, and where to stop."""

    weight: float
    sharpness: float
    tolerance: float


#: A heavy penalty makes the problem nearly convex, which leads a rough start into the right basin.
_LEADING_STAGE = _Stage(30.0, 10.0, 1e-3)
#: A worst case is approached through a blunt version of it, and then a sharp one.
_BLUNT, _SHARP = 10.0, 200.0


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class _Variables:
    """How a point of the unit cube becomes settings: `low` + `span` × point, cut into the varied `shapes`."""

    model: Model = field(metadata=STATIC)
    shapes: tuple[tuple[str, tuple[int, ...]], ...] = field(metadata=STATIC)
    count: int = field(metadata=STATIC)
    low: np.ndarray
    span: np.ndarray
    fixed: Values
    smoothing: float
    #: For each setting of the model that is varied, its name among the `shapes`.
    names: tuple[tuple[str, str], ...] = field(metadata=STATIC)

    def split(self, vector: Numbers) -> dict[str, Numbers]:
        ends = accumulate(math.prod(shape) for _, shape in self.shapes)
        parts = zip(self.shapes, ends, strict=True)
        return {name: vector[end - math.prod(shape) : end].reshape(shape) for (name, shape), end in parts}

    def varied(self, point: Numbers) -> dict[str, Numbers]:
        return self.split(self.low + self.span * point)

    def point(self, vector: np.ndarray) -> np.ndarray:
        return np.asarray((vector - self.low) / np.maximum(self.span, 1e-300))

    def settings(self, point: Array) -> Values:
        values = self.varied(point)
        varied = {name: prepared(self.model, name, values[other], self.count) for name, other in self.names}
        arrays = {**self.fixed, **varied}
        try:
            return {**arrays, **precomputed(self.model, arrays, self.count, changed=varied)}
        except (jax.errors.TracerArrayConversionError, jax.errors.ConcretizationTypeError) as error:
            raise InputError(
                f"A design can choose {', '.join(varied)} only if what {self.model.name} precomputes uses jax.numpy."
            ) from error

    def penalty(self, point: Array) -> Array:
        """The weighted length of the steps between measurements: angles in radians, others as shares of their range."""
        model, spans = self.model, self.split(jnp.asarray(self.span))
        squares = jnp.asarray(1e-12)  # keeps the slope finite for a constant schedule
        for name, shares in self.split(point).items():
            if name not in model.scheduled_settings:
                continue
            values = jnp.radians(shares * spans[name]) if model.settings[name].unit == "deg" else shares
            copies = model.channel_count / len(shares) if name in model.sampled_settings else 1  # for tied channels
            squares += (jnp.diff(values) ** 2).sum() * copies
        return self.smoothing * jnp.sqrt(squares)


class _NoiseCost(NamedTuple):
    objective: Objective

    def log_cost(self, settings: Values, point: Array, sharpness: Array | None) -> Array:
        return self.objective.log_cost(self.objective.tissue.information_to_descend(settings), sharpness)


class _WholeCost(NamedTuple):
    """With the tissue, and how a point becomes the settings of its model."""

    objective: WholeError
    tissue: TrueTissue
    variables: _Variables

    def log_cost(self, settings: Values, point: Array, sharpness: Array | None) -> Array:
        return self.objective.log_cost(settings, self.tissue.curves(self.variables.settings(point)), sharpness)


@dataclass(frozen=True)
class ContinuousSpace:
    """The schedules between the limits, as points of the unit cube or as selections of allowed values.

    The objective is the log of a variance plus the roughness penalty, as in Maidens and others, section III-D.
    With `sort`, the order of the measurements does not matter, and a scan has them rising.
    """

    problem: DesignProblem
    sort: bool = False

    def first_point(self) -> np.ndarray:
        """The caller's start; else the one that a setting declares, moved with its range; else an even spread."""
        model = self.problem.model
        start: dict[str, Numbers] = {}
        for name, allowed in self.problem.vary.items():
            setting = model.settings[name]
            if setting.start is not None and setting.limits:
                start[name] = np.interp(setting.start, setting.limits, extent(allowed))
            elif name in model.listed_settings:
                start[name] = np.linspace(*extent(allowed), self._variables.count)
        return self.point({**start, **self.problem.start})

    def point(self, varied: Values) -> np.ndarray:
        """The point nearest to some values of the varied settings; the middle, for a setting that they lack."""
        parts = []
        for name, shape in self._variables.shapes:
            values = np.asarray(varied.get(name, np.mean(extent(self.problem.vary[name]))), float)
            if self.problem.model.settings[name].multiples:
                values = np.ravel(values)[:1]
            if values.ndim == len(shape):
                tied = tuple(axis for axis, length in enumerate(shape) if length == 1)
                values = values.mean(tied, keepdims=True)
            if values.size not in (1, *shape[-1:], math.prod(shape)):
                raise InputError(
                    f"The start has {values.size} values of {name}, but the design needs {math.prod(shape)}."
                )
            parts.append(np.broadcast_to(values, shape).ravel())
        return np.asarray(np.clip(self._variables.point(np.concatenate(parts)), 0, 1))

    def scan_at(self, point: np.ndarray) -> Scan:
        """The scan at a point, with discrete settings on their nearest allowed value."""
        varied = self._variables.varied(point)
        for name, allowed in self.problem.vary.items():
            if is_discrete(allowed):
                varied[name] = listed(allowed)[nearest(allowed, varied[name])]
        if self.sort:
            order = np.lexsort(list(varied.values())[::-1])
            varied = {name: values[order] for name, values in varied.items()}
        return self.problem.scan(varied, self._variables.count)

    def descend(self, point: np.ndarray) -> tuple[np.ndarray, float]:
        """The local optimum below a point, and its objective."""
        return self._descend(point, np.eye(len(point)))

    def best_constant(self) -> np.ndarray:
        """The best point at which each channel keeps one value throughout."""
        count = self._variables.count
        rows = len(self._variables.low) // count
        return self._descend(np.full(rows, _CONSTANT_START), np.repeat(np.eye(rows), count, axis=0))[0]

    def penalty(self, scan: Scan) -> float:
        """The roughness penalty of a scan."""
        return float(_penalty(self._variables, self.point(scan.settings))) if self.problem.smoothing else 0.0

    def choice(self, optional: bool = False) -> Choice:
        """The selections of allowed values. Every slot is filled, so `optional` is refused."""
        if optional:
            name = self.problem.model.name
            raise InputError(f"POSS needs independent measurements on a grid, which this design of {name} lacks.")
        return Choice(np.array([len(options) for options in self._options]))

    def selection(self, point: np.ndarray) -> np.ndarray:
        """The selection nearest to a point."""
        varied = self._variables.varied(point)
        return np.concatenate([np.ravel(nearest(self.problem.vary[name], values)) for name, values in varied.items()])

    def scan(self, selection: np.ndarray) -> Scan:
        """The scan of a selection."""
        return self.scan_at(self._points(selection[None])[0])

    def cost(self, selections: np.ndarray) -> np.ndarray:
        """A positive cost of each selection that rises with the objective."""
        values = in_batches(lambda batch: _values(*self._search, batch), self._points(selections), 2)
        return np.asarray(np.exp(np.where(np.isnan(values), np.inf, values)))

    def _descend(self, start: np.ndarray, basis: np.ndarray) -> tuple[np.ndarray, float]:
        """Descend over the points `basis` @ x, from x = `start`."""
        cost, variables = self._search
        is_cheap = isinstance(cost, _NoiseCost) and len(cost.objective.shares) <= _FEW_POINTS
        tolerance = _TIGHT if is_cheap else _LOOSE
        stages = [_LEADING_STAGE] if self.problem.smoothing else []
        if self.problem.for_worst_case:
            stages.append(_Stage(1.0, _BLUNT, tolerance))
        stages.append(_Stage(1.0, _SHARP, tolerance))

        def function(stage: _Stage, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            value, gradient = _slope(cost, variables, basis @ x, stage.weight, stage.sharpness)
            return value, gradient @ basis

        for stage in stages:
            start, value = descend(partial(function, stage), start, stage.tolerance)
        return basis @ start, value

    def _points(self, selections: np.ndarray) -> np.ndarray:
        columns = [options[column] for options, column in zip(self._options, selections.T, strict=True)]
        return self._variables.point(np.transpose(columns))

    @cached_property
    def _variables(self) -> _Variables:
        problem, model = self.problem, self.problem.model
        count = int(problem.count or 0)
        ranges = {name: extent(allowed) for name, allowed in problem.vary.items()}
        for corner in product(*ranges.values()):
            if not model.playable({**problem.settings, **dict(zip(ranges, corner, strict=True))}).all():
                raise InputError(f"Some values in the range break {model.requires}. Narrow it, or give it a step.")
        shapes = {}
        for name in ranges:
            is_tied = problem.tie and name in model.sampled_settings
            setting = model.settings[name]
            shapes[name] = setting.shape(1 if is_tied else model.channel_count, 1 if setting.multiples else count)
        low = np.concatenate([np.full(math.prod(shapes[name]), ranges[name][0]) for name in ranges])
        tops = {name: highest(allowed) for name, allowed in problem.vary.items()}
        tops = {name: top.min() if problem.tie else top for name, top in tops.items()}
        high = np.concatenate([np.broadcast_to(tops[name], shapes[name]).ravel() for name in ranges])
        arrays = problem.scan({name: lowest for name, (lowest, _) in ranges.items()}, count).arrays
        fixed = {name: array for name, array in arrays.items() if name not in ranges}
        names = tuple((name, name) for name in ranges)
        return _Variables(model, tuple(shapes.items()), count, low, high - low, fixed, problem.smoothing, names)

    @cached_property
    def _options(self) -> list[np.ndarray]:
        """The allowed values of each variable."""
        options = []
        for name, shape in self._variables.shapes:
            options += [listed(self.problem.vary[name])] * math.prod(shape)
        return options

    @cached_property
    def _search(self) -> tuple[_NoiseCost | _WholeCost, _Variables]:
        problem, variables = self.problem, self._variables
        assumed, criterion, worst = problem.assumptions, problem.criterion, problem.for_worst_case
        most = _SEARCH_POINTS if problem.model.input else None
        if not assumed.is_biased:
            return resident((_NoiseCost(Objective.of(assumed, criterion, worst, variables.count, most)), variables))
        values, shares = searched_points(assumed, worst, most)
        sample, scan = ModelledTissue(assumed, values), self.scan_at(self.first_point())
        objective = WholeError.of(sample, shares, criterion, worst, scan).with_derivative()
        played = assumed.truth.shared_settings(problem.model)
        names = tuple((name, other) for name, other in played.items() if other in problem.vary)
        of_truth = replace(variables, model=assumed.truth.model, fixed=assumed.truth.scan(scan).arrays, names=names)
        return resident((_WholeCost(objective, sample.tissue(variables.count), of_truth), variables))


def _value(
    cost: _NoiseCost | _WholeCost,
    variables: _Variables,
    point: Array,
    weight: Array | float = 1,
    sharpness: Array | None = None,
) -> Array:
    log_cost = cost.log_cost(variables.settings(point), point, sharpness)
    return log_cost * 2 / cost.objective.criterion.power + weight * variables.penalty(point)


_slope = compiled(jax.value_and_grad(_value, 2), exclusive=True)
_values = compiled(jax.vmap(_value, (None, None, 0)), exclusive=True)
_penalty = compiled(_Variables.penalty)
