"""Designs that pick measurements from a grid, where each one adds its own information."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from spinplan.base.engine import Array, compiled, in_batches, resident
from spinplan.base.errors import InputError
from spinplan.base.formula import calculate
from spinplan.base.limits import DESIGNED, GRID, SAMPLES
from spinplan.core.independence import is_additive
from spinplan.core.scan import Scan, prepared
from spinplan.declaration.model import Values
from spinplan.numerics.search.choice import Choice
from spinplan.planning.objective import Objective, TissuePoints
from spinplan.planning.problem import DesignProblem
from spinplan.planning.ranges import listed


def is_exchangeable(brief: DesignProblem) -> bool:
    """Whether a schedule is just a set of measurements, each of which adds its own information."""
    kinds = {name: setting.per for name, setting in brief.model.settings.items()}
    constant = all(len(np.unique(x)) == 1 for name, x in brief.settings.items() if kinds[name] == "measurement")
    return constant and all(kinds[name] == "measurement" for name in brief.vary) and is_additive(brief.model)


@dataclass(frozen=True)
class CandidateGrid:
    """The measurements to pick from. After the last comes one more candidate, which stands for no measurement."""

    brief: DesignProblem

    @cached_property
    def items(self) -> dict[str, np.ndarray]:
        """The varied settings of each candidate."""
        brief, constraints = self.brief, self.brief.constraints
        lists = {name: listed(allowed) for name, allowed in brief.vary.items()}
        GRID.check(np.prod([len(values) for values in lists.values()], dtype=float), "The grid")
        items = dict(zip(lists, (x.ravel() for x in np.meshgrid(*lists.values(), indexing="ij")), strict=True))
        if constraints.spacing and len(items) > 1:
            raise InputError(f"A spacing needs one varied setting, not {' and '.join(items)}.")
        kept = np.ones(len(next(iter(items.values()))), bool)
        kept &= brief.model.playable(_arrays(brief, items))
        if constraints.include and self._gap:
            apart = [abs(values[:, None] - constraints.include[name]) for name, values in items.items()]
            kept &= (np.max(apart, axis=0) >= self._gap * (1 - 1e-9)).all(axis=1)
        if not kept.any():
            raise InputError(f"No value on the grid meets the constraints ({brief.model.requires or 'the spacing'}).")
        return {name: values[kept] for name, values in items.items()}

    @property
    def empty(self) -> int:
        """The candidate that stands for no measurement."""
        return len(next(iter(self.items.values())))

    @property
    def most(self) -> int:
        """The most measurements that the constraints leave room for, up to the limit of a design."""
        count, candidate = self.brief.constraints.included, 0
        while candidate < self.empty and count < DESIGNED.most:
            count, candidate = count + 1, self._follow[candidate]
        return count

    def choice(self, optional: bool = False) -> Choice:
        """The selections that are allowed. Slots may stay empty if `optional`, or if a budget decides the count."""
        brief, constraints = self.brief, self.brief.constraints
        follow = self._follow
        lengths, slots = None, (brief.count or 0) - constraints.included
        if constraints.budget:
            left = constraints.budget - (self.seconds(constraints.include).sum() if constraints.include else 0)
            lengths = self.seconds(self.items) / max(left, 1e-300)
            slots = slots if brief.count else int(1 / lengths.min() + 1e-9)
            DESIGNED.check(slots, "The budget")
        if optional or not brief.count:
            follow, lengths = np.append(follow, self.empty), None if lengths is None else np.append(lengths, 0)
        choice = Choice(np.full(max(slots, 0), len(follow)), follow, lengths)
        if slots < 1 or choice.simplest() is None:
            if constraints.budget and (least := max(slots, 1) * self.seconds(self.items).min()) > left:
                raise self._over_budget(constraints.budget - left + least)
            raise InputError(
                "No schedule meets the constraints. The count must exceed the number of included measurements, "
                "and fit the grid, the spacing and the budget."
            )
        return choice

    def _over_budget(self, least: float) -> InputError:
        return InputError(
            f"No schedule meets the budget of {self.brief.constraints.budget:g} s: it would take at least "
            f"{least:.4g} s, with {self.brief.duration} s for each measurement. "
            "Raise --budget, or give your sequence's --duration."
        )

    def seconds(self, varied: Values) -> np.ndarray:
        """How long each of these measurements takes."""
        seconds = calculate(self.brief.duration, _arrays(self.brief, varied)) if self.brief.duration else np.nan
        if not np.all((seconds > 0) & (seconds < np.inf)):
            raise InputError(
                f"The scan time of {self.brief.model.name} is not known. Give the seconds that one measurement takes, "
                'as in --duration "128 * tr / 1000", and every setting in that formula.'
            )
        return np.broadcast_to(seconds, len(next(iter(varied.values()))))

    def scan(self, selection: np.ndarray) -> Scan:
        """The scan of a selection and the included measurements, in rising order."""
        include, chosen = self.brief.constraints.include, selection[selection < self.empty]
        varied = {name: np.append(include.get(name, []), values[chosen]) for name, values in self.items.items()}
        order = np.lexsort(list(varied.values())[::-1])
        return self.brief.scan({name: values[order] for name, values in varied.items()})

    def cost(self, selections: np.ndarray) -> np.ndarray:
        """The cost of each selection, by the bound."""
        filled = np.full((len(selections), -(-selections.shape[1] // 8) * 8), self.empty)  # one shape for many counts
        filled[:, : selections.shape[1]] = selections
        return in_batches(lambda batch: _costs(*self._table, batch), filled, 64)

    def tangent(self, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A convex floor of the log of the cost, and its gradient, for real `counts` of each candidate."""
        return _tangents(*self._table, counts)

    @property
    def work(self) -> int:
        """Roughly the number of operations in one tangent."""
        return int(self._table[1].size)

    def with_brief(self, **changes: Any) -> "CandidateGrid":
        """This menu for another count or budget, without computing its information again."""
        menu = CandidateGrid(replace(self.brief, **changes))
        vars(menu).update(items=self.items, _table=self._table)
        return menu

    @cached_property
    def _follow(self) -> np.ndarray:
        """The lowest candidate that may come after each."""
        constraints = self.brief.constraints
        if not constraints.spacing:
            return np.arange(self.empty) + (not constraints.repeats)
        (values,) = self.items.values()
        return np.asarray(np.searchsorted(values, values + constraints.spacing * (1 - 1e-9)))

    @property
    def _gap(self) -> float:
        return self.brief.constraints.spacing or (0 if self.brief.constraints.repeats else 1e-9)

    @cached_property
    def _table(self) -> tuple[Objective, Any, Any]:
        """The objective, the information of each candidate, and that of the included measurements."""
        objective, include = self.brief.objective, self.brief.constraints.include
        varied = {name: np.append(values, include.get(name, [])) for name, values in self.items.items()}
        SAMPLES.check(
            8 * self.empty * len(objective.tissue.free) ** 2 * len(objective.shares), "The grid over this prior"
        )
        table = _contributions(objective.tissue, _arrays(self.brief, varied))
        if not np.isfinite(table).all():
            raise InputError(f"{self.brief.model.name} has no finite signal or slope for some of this prior and grid.")
        return resident(
            (objective, np.concatenate([table[: self.empty], 0 * table[:1]]), table[self.empty :].sum(axis=0))
        )


def _arrays(brief: DesignProblem, varied: Values) -> dict[str, np.ndarray]:
    """Settings for any list of measurements, whether or not a scanner could play them all."""
    model, count = brief.model, len(next(iter(varied.values())))
    fixed = {
        name: np.asarray(brief.settings.get(name, s.default), float)
        for name, s in model.settings.items()
        if name not in varied
    }
    fixed = {
        name: np.asarray(x.flat[0]) if model.settings[name].per == "measurement" else x for name, x in fixed.items()
    }
    return {name: prepared(model, name, value, count) for name, value in {**fixed, **varied}.items()}


def _each_measurement(tissue: TissuePoints, settings: Values) -> Array:
    each = tissue.information(settings, each_sample=True)
    return each.reshape(len(tissue.sigma), -1, *each.shape[1:]).sum(axis=0)


def _selection_costs(objective: Objective, table: Array, included: Array, selections: Array) -> Array:
    return jnp.nan_to_num(jnp.exp(jax.vmap(objective.log_cost)(included + table[selections].sum(axis=1))), nan=jnp.inf)


def _floor_and_gradient(objective: Objective, table: Array, included: Array, counts: Array) -> tuple[Array, Array]:
    rows = table[: counts.shape[1]].reshape(counts.shape[1], -1)
    information = included + (counts @ rows).reshape(-1, *included.shape)
    value, slope = jax.vmap(jax.value_and_grad(objective.log_floor))(information)
    return value, slope.reshape(len(counts), -1) @ rows.T


_contributions = compiled(_each_measurement)
_costs = compiled(_selection_costs)
_tangents = compiled(_floor_and_gradient)
