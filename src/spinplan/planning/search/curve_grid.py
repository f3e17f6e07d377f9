"""Designs that pick measurements from a grid by the whole error, where each one has its own column of curves."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from spinplan.base.engine import Array, compiled, in_batches, resident
from spinplan.declaration.quantities import Values
from spinplan.noise import Numbers
from spinplan.planning.bias.exact_fit import TissueCurves
from spinplan.planning.bias.whole_error import WholeError, searched_sample
from spinplan.planning.problem import DesignProblem
from spinplan.planning.search.candidate_grid import CandidateGrid, in_slots

#: Selections are padded to a multiple of so many slots, and scored so many at a time. Each slot costs a fit's time.
_SLOT_MULTIPLE, _BATCH = 4, 8


class _CurveTable(NamedTuple):
    """The curves (points, channels, columns) and the listed settings (columns) of every candidate and included one."""

    objective: WholeError
    signals: Numbers
    listed: Values
    others: Values


@dataclass(frozen=True)
class CurveGrid(CandidateGrid):
    """The cost is neither additive nor convex in the measurements, so no result here is proved."""

    _costs: dict[bytes, float] = field(default_factory=dict, init=False, repr=False, compare=False)

    @property
    def is_provable(self) -> bool:
        return False

    def for_problem(self, problem: DesignProblem) -> CurveGrid:
        grid = CurveGrid(problem)
        vars(grid).update(items=self.items, _curves=self._curves)
        return grid

    def _all_candidates(self) -> dict[str, np.ndarray]:
        """A pilot's own curves offer only its own measurements."""
        pilot = self.problem.assumptions.pilot
        if pilot is None or pilot.bridged:
            return super()._all_candidates()
        is_allowed = pilot.offers(self.problem.vary)
        items = {name: pilot.scan.arrays[name][is_allowed] for name in self.problem.vary}
        order = np.lexsort(list(items.values())[::-1])
        return {name: values[order] for name, values in items.items()}

    def _plain_cost(self, selections: np.ndarray) -> np.ndarray:
        keys = [selection.tobytes() for selection in selections]
        if new := {key: row for key, row in zip(keys, selections, strict=True) if key not in self._costs}:
            included = self.empty + np.arange(self.problem.constraints.included)
            chosen = np.array(list(new.values()))
            columns = np.column_stack([np.where(chosen < self.empty, chosen, -1), np.tile(included, (len(new), 1))])
            filled = in_slots(columns, _SLOT_MULTIPLE, -1)
            costs = in_batches(lambda batch: _costs(self._curves, batch), filled, _BATCH)
            self._costs.update(zip(new, costs.tolist(), strict=True))
        return np.array([self._costs[key] for key in keys])

    @cached_property
    def _curves(self) -> _CurveTable:
        problem = self.problem
        every = problem.scan(self._with_included)
        sample, shares = searched_sample(problem.assumptions, problem.for_worst_case)
        objective = WholeError.of(sample, shares, problem.criterion, problem.for_worst_case, every)
        listed = {name: every.arrays[name] for name in problem.model.listed_settings}
        return resident(_CurveTable(objective, sample.curves(every).signals, listed, every.arrays))


def _selection_costs(table: _CurveTable, selections: Array) -> Array:
    """A selection holds columns of the table, and −1 for an empty slot."""

    def cost(columns: Array) -> Array:
        settings = {**table.others, **{name: values[columns] for name, values in table.listed.items()}}
        curves = TissueCurves(table.signals[..., columns], kept=columns >= 0)
        return jnp.nan_to_num(jnp.exp(table.objective.log_cost(settings, curves)), nan=jnp.inf)

    return jax.lax.map(cost, selections)


_costs = compiled(_selection_costs)
