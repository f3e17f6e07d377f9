"""Designs that pick measurements from a grid, where each one adds its own information."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from spinplan.base.engine import Array, compiled, in_batches, resident
from spinplan.base.errors import InputError
from spinplan.base.formula import calculate
from spinplan.base.limits import DESIGNED, GRID, SAMPLES
from spinplan.base.text import joined
from spinplan.core.independence import is_independent
from spinplan.core.scan import Scan
from spinplan.core.settings import precomputed, prepared
from spinplan.declaration.quantities import Values
from spinplan.noise import Numbers
from spinplan.numerics.search.choice import Choice
from spinplan.planning.objective import Objective, TissuePoints
from spinplan.planning.problem import DesignProblem
from spinplan.planning.ranges import ROUNDING, listed

#: Selections are padded to a multiple of so many slots, and scored so many at a time: one shape serves many counts.
_SLOT_MULTIPLE, _BATCH = 8, 64
#: The table is held in about so many copies while a proof runs.
_COPIES = 8
#: No gain in the cost makes up for this factor, so it acts as a constraint that a search can still climb towards.
_PENALTY = 1e6


class _InformationTable(NamedTuple):
    """The information of each candidate and of the included measurements, with the objective that scores it."""

    objective: Objective
    candidates: Numbers
    included: Numbers


def is_exchangeable(problem: DesignProblem) -> bool:
    """Whether a schedule is just a set of measurements, each of which adds its own information."""
    listed_settings = set(problem.model.listed_settings)
    fixed = [values for name, values in problem.settings.items() if name in listed_settings]
    is_constant = all(len(np.unique(values)) == 1 for values in fixed)
    return is_constant and set(problem.vary) <= listed_settings and is_independent(problem.model)


@dataclass(frozen=True)
class CandidateGrid:
    """The measurements to pick from. After the last comes one more candidate, which stands for no measurement."""

    problem: DesignProblem

    @cached_property
    def items(self) -> dict[str, np.ndarray]:
        """The varied settings of each candidate."""
        model, constraints = self.problem.model, self.problem.constraints
        if constraints.spacing and len(self.problem.vary) > 1:
            raise InputError(f"A spacing needs one varied setting, not {joined(self.problem.vary)}.")
        items = self._all_candidates()
        kept = np.ones(_length(items), bool) & model.playable(self._arrays(items))
        if constraints.include and self._gap:
            apart = [abs(values[:, None] - constraints.include[name]) for name, values in items.items()]
            kept &= (np.max(apart, axis=0) >= self._gap * (1 - ROUNDING)).all(axis=1)
        if not kept.any():
            raise InputError(f"No value on the grid meets the constraints ({model.requires or 'the spacing'}).")
        return {name: values[kept] for name, values in items.items()}

    @property
    def empty(self) -> int:
        """The candidate that stands for no measurement."""
        return _length(self.items)

    @property
    def most(self) -> int:
        """The most measurements that the constraints leave room for, up to the limit of a design."""
        count, candidate = self.problem.constraints.included, 0
        while candidate < self.empty and count < DESIGNED.most:
            count += 1
            candidate = self._follow[candidate]
        return count

    @property
    def is_provable(self) -> bool:
        """Whether the cost has a convex floor that branch and bound can close on."""
        return not self.problem.reveal_misfit

    @property
    def work(self) -> int:
        """Roughly the number of operations in one tangent."""
        return int(self._table.candidates.size)

    def choice(self, optional: bool = False) -> Choice:
        """The selections that are allowed. Slots may stay empty if `optional`, or if a budget decides the count."""
        count, constraints = self.problem.count, self.problem.constraints
        follow, lengths = self._follow, None
        slots = (count or 0) - constraints.included
        if constraints.budget:
            lengths = self.seconds(self.items) / max(constraints.budget - self._included_seconds, 1e-300)
            slots = slots if count else int(1 / lengths.min() + ROUNDING)
            DESIGNED.check(slots, "The budget")
        if optional or not count:
            follow = np.append(follow, self.empty)
            lengths = None if lengths is None else np.append(lengths, 0)
        choice = Choice(np.full(max(slots, 0), len(follow)), follow, lengths)
        fewest = 1 if count else max(self.problem.fewest_measurements - constraints.included, 1)
        if slots < fewest or choice.simplest() is None:
            raise self._infeasible(max(slots, fewest))
        return choice

    def seconds(self, varied: Values) -> np.ndarray:
        """How long each of these measurements takes."""
        formula = self.problem.duration
        seconds = calculate(formula, self._arrays(varied)) if formula else np.nan
        if not np.all((seconds > 0) & (seconds < np.inf)):
            raise InputError(
                f"The scan time of {self.problem.model.name} is not known. Give the seconds that one measurement "
                'takes, as in `duration="128 * tr / 1000"`, and every setting in that formula.'
            )
        return np.broadcast_to(seconds, _length(varied))

    def scan(self, selection: np.ndarray) -> Scan:
        """The scan of a selection and the included measurements, in rising order."""
        include, chosen = self.problem.constraints.include, selection[selection < self.empty]
        varied = {name: np.append(include.get(name, []), values[chosen]) for name, values in self.items.items()}
        order = np.lexsort(list(varied.values())[::-1])
        return self.problem.scan({name: values[order] for name, values in varied.items()})

    def cost(self, selections: np.ndarray) -> np.ndarray:
        """The cost of each selection, times its `penalty`."""
        return np.asarray(self._plain_cost(selections) * self.penalty(selections))

    def penalty(self, selections: np.ndarray) -> np.ndarray:
        """1, or for a selection that should reveal a misfit, a huge factor for each separate setting that it lacks."""
        if not self.problem.reveal_misfit:
            return np.ones(len(selections))
        # Empty slots repeat the first measurement. The included ones come last in the table.
        played = np.where(selections < self.empty, selections, selections[:, :1] % self.empty)
        included = np.tile(self.empty + np.arange(self.problem.constraints.included), (len(selections), 1))
        columns = np.column_stack([played, included])
        return np.asarray(_PENALTY ** self._lacking({name: x[columns] for name, x in self._with_included.items()}))

    def reveals_misfit(self, scan: Scan) -> bool:
        """Whether a scan has enough separate settings for that."""
        return not self._lacking({name: scan.arrays[name][None] for name in self.items})[0]

    def tangent(self, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A convex floor of the log of the cost, and its gradient, for real `counts` of each candidate."""
        return _tangents(self._table, counts)

    def for_problem(self, problem: DesignProblem) -> CandidateGrid:
        """This grid for a problem with another count or budget, without computing its information again."""
        grid = CandidateGrid(problem)
        vars(grid).update(items=self.items, _table=self._table)
        return grid

    def _all_candidates(self) -> dict[str, np.ndarray]:
        lists = {name: listed(allowed) for name, allowed in self.problem.vary.items()}
        GRID.check(np.prod([len(values) for values in lists.values()], dtype=float), "The grid")
        return {
            name: grid.ravel() for name, grid in zip(lists, np.meshgrid(*lists.values(), indexing="ij"), strict=True)
        }

    def _lacking(self, varied: Values) -> np.ndarray:
        """How many separate settings each schedule (schedules, measurements) lacks to reveal a misfit."""
        wanted = self.problem.settings_to_reveal
        shares = np.stack([varied[name] / (np.ptp(x) or 1) for name, x in self._with_included.items()], axis=-1)
        places = np.take_along_axis(shares, np.argsort(shares[..., :1], axis=1, kind="stable"), axis=1)
        is_separate = np.zeros(places.shape[:2], bool)
        for slot in range(places.shape[1]):
            is_near = abs(places - places[:, slot, None]).max(axis=-1) < separation(wanted) * (1 - ROUNDING)
            is_separate[:, slot] = ~(is_near & is_separate).any(axis=1)
        return np.asarray(np.maximum(wanted - is_separate.sum(axis=1), 0))

    def _plain_cost(self, selections: np.ndarray) -> np.ndarray:
        filled = in_slots(selections, _SLOT_MULTIPLE, self.empty)
        return in_batches(lambda batch: _costs(self._table, batch), filled, _BATCH)

    @cached_property
    def _with_included(self) -> dict[str, np.ndarray]:
        """The varied settings of each candidate, and then of each included measurement."""
        include = self.problem.constraints.include
        return {name: np.append(values, include.get(name, [])) for name, values in self.items.items()}

    def _infeasible(self, slots: int) -> InputError:
        constraints = self.problem.constraints
        shortest = self.seconds(self.items).min() if constraints.budget else 0
        if constraints.budget and (least := self._included_seconds + slots * shortest) > constraints.budget:
            return InputError(
                f"No schedule meets the budget of {constraints.budget:g} s. One measurement takes at least "
                f"{shortest:.4g} s ({self.problem.duration}), and the {slots + constraints.included} that are needed "
                f"take {least:.4g} s. Raise `budget`, or give your sequence's `duration`."
            )
        return InputError(
            "No schedule meets the constraints. The count must exceed the number of included measurements, "
            "and fit the grid, the spacing and the budget."
        )

    @property
    def _included_seconds(self) -> float:
        include = self.problem.constraints.include
        return float(self.seconds(include).sum()) if include else 0.0

    @cached_property
    def _follow(self) -> np.ndarray:
        """The lowest candidate that may come after each."""
        constraints = self.problem.constraints
        if not constraints.spacing:
            return np.arange(self.empty) + (0 if constraints.repeats else 1)
        (values,) = self.items.values()
        return np.asarray(np.searchsorted(values, values + constraints.spacing * (1 - ROUNDING)))

    @property
    def _gap(self) -> float:
        """The least distance between two measurements."""
        constraints = self.problem.constraints
        return constraints.spacing or (0 if constraints.repeats else ROUNDING)

    @cached_property
    def _table(self) -> _InformationTable:
        objective = self.problem.objective
        size = self.empty * len(objective.tissue.free) ** 2 * len(objective.shares)
        SAMPLES.check(_COPIES * size, "The grid over this prior")
        table = _contributions(objective.tissue, self._arrays(self._with_included))
        if not np.isfinite(table).all():
            raise InputError(
                f"{self.problem.model.name} has no finite signal or slope for some of this prior and grid."
            )
        candidates = np.concatenate([table[: self.empty], np.zeros_like(table[:1])])
        return resident(_InformationTable(objective, candidates, table[self.empty :].sum(axis=0)))

    def _arrays(self, varied: Values) -> dict[str, np.ndarray]:
        """Settings for any list of measurements, whether or not a scanner could play them all."""
        model, settings = self.problem.model, dict(varied)
        for name in model.settings.keys() - varied.keys():
            values = np.asarray(self.problem.settings.get(name, model.settings[name].default), float)
            settings[name] = np.asarray(values.flat[0]) if name in model.listed_settings else values
        arrays = {name: prepared(model, name, values, _length(varied)) for name, values in settings.items()}
        return {**arrays, **precomputed(model, arrays, _length(varied))}


def separation(settings: int) -> float:
    """The share of its range by which so many settings must differ to count as separate: half of even spacing."""
    return 1 / (2 * (settings - 1))


def in_slots(selections: np.ndarray, multiple: int, empty: int) -> np.ndarray:
    """`selections` with `empty` slots added, up to a `multiple` of so many."""
    slots = selections.shape[1]
    filled = np.full((len(selections), math.ceil(slots / multiple) * multiple), empty)
    filled[:, :slots] = selections
    return filled


def _length(varied: Values) -> int:
    return len(next(iter(varied.values())))


def _selection_costs(table: _InformationTable, selections: Array) -> Array:
    information = table.included + table.candidates[selections].sum(axis=1)
    return jnp.nan_to_num(jnp.exp(jax.vmap(table.objective.log_cost)(information)), nan=jnp.inf)


def _floor_and_gradient(table: _InformationTable, counts: Array) -> tuple[Array, Array]:
    rows = table.candidates[: counts.shape[1]].reshape(counts.shape[1], -1)
    information = table.included + (counts @ rows).reshape(-1, *table.included.shape)
    value, slope = jax.vmap(jax.value_and_grad(table.objective.log_floor))(information)
    return value, slope.reshape(len(counts), -1) @ rows.T


_contributions = compiled(TissuePoints.information_by_measurement, exclusive=True)
_costs = compiled(_selection_costs, exclusive=True)
_tangents = compiled(_floor_and_gradient, exclusive=True)
