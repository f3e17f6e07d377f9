"""Designs in which every value of the schedule is its own variable, within limits."""

from dataclasses import dataclass, field
from functools import cached_property
from itertools import product
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from spinplan.base.engine import STATIC, Array, compiled, in_batches, resident
from spinplan.base.errors import InputError
from spinplan.core.scan import Scan, prepared
from spinplan.declaration.model import Model, Values
from spinplan.numerics.search.choice import Choice
from spinplan.numerics.search.gradient import descend
from spinplan.planning.objective import Objective
from spinplan.planning.problem import DesignProblem
from spinplan.planning.ranges import extent, is_discrete, listed, nearest

#: A search uses this many scattered points of the prior; its result is scored on all of them.
_SEARCH_POINTS = 64


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class _Layout:
    """How a point of the unit cube becomes settings."""

    model: Model = field(metadata=STATIC)
    shapes: tuple[tuple[str, tuple[int, ...]], ...] = field(metadata=STATIC)
    count: int = field(metadata=STATIC)
    low: np.ndarray
    span: np.ndarray
    fixed: Values
    smoothing: float

    def varied(self, values: Any) -> dict[str, Any]:
        ends = np.cumsum([0, *(np.prod(shape, dtype=int) for _, shape in self.shapes)])
        return {
            name: values[a:b].reshape(shape) for (name, shape), a, b in zip(self.shapes, ends, ends[1:], strict=False)
        }

    def settings(self, point: Array) -> dict[str, Array]:
        varied = self.varied(self.low + self.span * point)
        return {**self.fixed, **{name: prepared(self.model, name, x, self.count) for name, x in varied.items()}}

    def penalty(self, point: Array) -> Array:
        """The weighted length of the steps between measurements: angles in radians, others as shares of their range."""
        squares, channels = jnp.asarray(1e-12), self.model.channel_count
        for (name, unit), span in zip(
            self.varied(point).items(), self.varied(jnp.asarray(self.span)).values(), strict=True
        ):
            setting = self.model.settings[name]
            if setting.per in ("measurement", "sample"):
                values = jnp.radians(unit * span) if setting.unit == "deg" else unit
                squares += (jnp.diff(values) ** 2).sum() * (channels / len(unit) if setting.per == "sample" else 1)
        return self.smoothing * jnp.sqrt(squares)


@dataclass(frozen=True)
class ContinuousSpace:
    """The schedules between the limits, as points of the unit cube or as selections of allowed values.

    The objective is the log of a variance plus the roughness penalty, as in Maidens and others, section III-D.
    """

    brief: DesignProblem
    sort: bool = False

    @cached_property
    def layout(self) -> _Layout:
        """The variables, in order."""
        brief, model, count = self.brief, self.brief.model, int(self.brief.count or 0)
        channels = model.channel_count
        sample = (1 if brief.tie else channels, count)
        by_kind = {"measurement": (count,), "sample": sample, "channel": (channels,), "scan": ()}
        shapes = tuple((name, by_kind[model.settings[name].per]) for name in brief.vary)
        limits = np.concatenate(
            [np.tile(extent(brief.vary[name]), (np.prod(shape, dtype=int), 1)) for name, shape in shapes]
        )
        for corner in product(*(extent(allowed) for allowed in brief.vary.values())):
            if not model.playable({**brief.settings, **dict(zip(brief.vary, corner, strict=True))}).all():
                raise InputError(f"Some values in the range break {model.requires}. Narrow it, or give it a step.")
        arrays = brief.scan({name: extent(allowed)[0] for name, allowed in brief.vary.items()}, count).arrays
        fixed = {name: array for name, array in arrays.items() if name not in brief.vary}
        return _Layout(model, shapes, count, limits[:, 0], np.ptp(limits, axis=1), fixed, brief.smoothing)

    def point(self, varied: Values) -> np.ndarray:
        """The point nearest to some values of the varied settings; the middle, for a setting that they lack."""
        parts = []
        for name, shape in self.layout.shapes:
            values = np.asarray(varied.get(name, np.mean(extent(self.brief.vary[name]))), float)
            if values.ndim == len(shape):  # a tied axis takes the mean
                values = values.mean(tuple(axis for axis, n in enumerate(shape) if n == 1), keepdims=True)
            if values.size not in (1, shape[-1:] and shape[-1], np.prod(shape)):
                raise InputError(
                    f"The start has {values.size} values of {name}, but the design needs {np.prod(shape, dtype=int)}."
                )
            parts.append(np.broadcast_to(values, shape).ravel())
        return np.asarray(
            np.clip((np.concatenate(parts) - self.layout.low) / np.maximum(self.layout.span, 1e-300), 0, 1)
        )

    def scan_at(self, point: np.ndarray) -> Scan:
        """The scan at a point, with discrete settings on their nearest allowed value."""
        varied = self._varied(point)
        for name, allowed in self.brief.vary.items():
            varied[name] = listed(allowed)[nearest(allowed, varied[name])] if is_discrete(allowed) else varied[name]
        if self.sort:
            order = np.lexsort(list(varied.values())[::-1])
            varied = {name: values[order] for name, values in varied.items()}
        return self.brief.scan(varied, self.layout.count)

    def descend(self, point: np.ndarray) -> tuple[np.ndarray, float]:
        """The local optimum below a point, and its objective."""
        return self._descend(point, np.eye(len(point)))

    def best_constant(self) -> np.ndarray:
        """The best point at which each channel keeps one value throughout."""
        rows = len(self.layout.low) // self.layout.count
        return self._descend(np.full(rows, 0.2), np.repeat(np.eye(rows), self.layout.count, axis=0))[0]

    def _descend(self, start: np.ndarray, basis: np.ndarray) -> tuple[np.ndarray, float]:
        """A worst case is approached through ever sharper smooth versions of it."""
        (objective, layout), worst = self._search, self.brief.over == "worst"
        tolerance = 1e-9 if len(objective.shares) <= 24 else 1e-6
        # A heavy penalty makes the problem nearly convex, which leads a rough start into the right basin.
        stages = [(30.0, 10.0, 1e-3)] * bool(self.brief.smoothing) + [(1.0, 10.0, tolerance)] * worst
        for weight, sharpness, enough in [*stages, (1.0, 200.0, tolerance)]:

            def function(x: np.ndarray, weight: float = weight, sharpness: float = sharpness) -> tuple[Any, Any]:
                value, gradient = _slope(objective, layout, basis @ x, weight, sharpness)
                return value, gradient @ basis

            start, value = descend(function, start, enough)
        return basis @ start, value

    def penalty(self, scan: Scan) -> float:
        """The roughness penalty of a scan."""
        return float(_penalty(self.layout, self.point(scan.settings))) if self.brief.smoothing else 0.0

    def choice(self, optional: bool = False) -> Choice:
        """The selections of allowed values."""
        if optional:
            raise InputError(
                f"POSS needs independent measurements on a grid, which this design of {self.brief.model.name} lacks."
            )
        return Choice(np.array([len(options) for options in self._options]))

    def selection(self, point: np.ndarray) -> np.ndarray:
        """The selection nearest to a point."""
        return np.concatenate([np.ravel(nearest(self.brief.vary[name], x)) for name, x in self._varied(point).items()])

    def scan(self, selection: np.ndarray) -> Scan:
        """The scan of a selection."""
        return self.scan_at(self._points(selection[None])[0])

    def cost(self, selections: np.ndarray) -> np.ndarray:
        """A positive cost of each selection that rises with the objective."""
        values = in_batches(lambda batch: _values(*self._search, batch), self._points(selections), 2)
        return np.asarray(np.exp(np.where(np.isnan(values), np.inf, values)))

    def _varied(self, point: np.ndarray) -> dict[str, np.ndarray]:
        return self.layout.varied(self.layout.low + self.layout.span * point)

    def _points(self, selections: np.ndarray) -> np.ndarray:
        values = np.transpose([options[column] for options, column in zip(self._options, selections.T, strict=True)])
        return np.asarray((values - self.layout.low) / np.maximum(self.layout.span, 1e-300))

    @cached_property
    def _options(self) -> list[np.ndarray]:
        return [
            x for name, shape in self.layout.shapes for x in [listed(self.brief.vary[name])] * np.prod(shape, dtype=int)
        ]

    @cached_property
    def _search(self) -> tuple[Objective, _Layout]:
        brief = self.brief
        most = _SEARCH_POINTS if brief.model.input else None
        objective = Objective.of(brief.assumptions, brief.criterion, brief.over == "worst", self.layout.count, most)
        return resident((objective, self.layout))


def _value(
    objective: Objective, layout: _Layout, point: Array, weight: Any = 1, sharpness: Array | None = None
) -> Array:
    log_cost = objective.log_cost(objective.tissue.information(layout.settings(point)), sharpness)
    return log_cost * 2 / objective.criterion.power + weight * layout.penalty(point)


_slope = compiled(jax.value_and_grad(_value, 2))
_values = compiled(jax.vmap(_value, (None, None, 0)))
_penalty = compiled(_Layout.penalty)
