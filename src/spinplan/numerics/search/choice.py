"""A discrete problem: fill some slots, each with the index of a candidate. One such filling is a "selection"."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

#: The cost of each row of (selections, slots).
Cost = Callable[[np.ndarray], np.ndarray]

#: The whole budget, with room for the rounding of lengths that fill it exactly.
BUDGET = 1 + 1e-9
#: A random walk makes so many moves for each slot, after which 95% of the slots have had a turn.
_MOVES_A_SLOT = 3
#: Each move draws so many candidates and takes the first that is allowed, since constraints may rule most out.
_TRIES_A_MOVE = 8


@dataclass(frozen=True)
class Choice:
    """Which selections are allowed.

    Attributes:
        sizes: The number of candidates for each slot.
        follow: Where order does not matter, selections are kept sorted, and `follow[i]` is the lowest
            candidate that may come after candidate i. None where order matters.
        lengths: What each candidate takes from a budget of 1. None where there is no budget.
    """

    sizes: np.ndarray
    follow: np.ndarray | None = None
    lengths: np.ndarray | None = None

    def tidy(self, selections: np.ndarray) -> np.ndarray:
        """`selections` (..., slots) in one spelling for those that are the same: sorted, if order does not matter."""
        return selections if self.follow is None else np.sort(selections, axis=-1)

    def allows(self, selections: np.ndarray) -> np.ndarray:
        """Whether each of the tidy `selections` (..., slots) meets the constraints."""
        allowed = ((selections >= 0) & (selections < self.sizes)).all(axis=-1)
        selections = np.clip(selections, 0, self.sizes - 1)
        if self.follow is not None:
            earliest = self.follow[selections[..., :-1]]
            allowed &= (selections[..., 1:] >= earliest).all(axis=-1)
        if self.lengths is not None:
            allowed &= self.lengths[selections].sum(axis=-1) <= BUDGET
        return np.asarray(allowed)

    def moves(self, selection: np.ndarray, slots: np.ndarray | int, candidates: np.ndarray) -> np.ndarray:
        """The tidy, allowed selections (moves, slots) that put one of the `candidates` into a slot of `selection`.

        `slots` is one slot for all the candidates, or one for each.
        """
        moved = np.tile(selection, (len(candidates), 1))
        moved[np.arange(len(candidates)), slots] = candidates
        moved = self.tidy(moved)
        return moved[self.allows(moved)]

    def simplest(self) -> np.ndarray | None:
        """An allowed selection, or None if there seems to be none."""
        if self.follow is None:
            return np.zeros_like(self.sizes)
        firsts = {0}
        if self.lengths is not None:
            firsts.add(int(self.lengths.argmin()))
        for first in firsts:
            # Each slot takes the lowest candidate that may follow the one before.
            selection = [first]
            while len(selection) < len(self.sizes) and selection[-1] < len(self.follow):
                selection.append(self.follow[selection[-1]])
            if len(selection) == len(self.sizes) and self.allows(np.array(selection)):
                return np.array(selection)
        return None

    def random(self, rng: np.random.Generator) -> np.ndarray:
        """A random allowed selection, of which there must be one. Under tight constraints it is not uniform."""
        selection = self.tidy(rng.integers(self.sizes))
        if self.allows(selection):
            return selection
        selection = np.asarray(self.simplest())
        slots = len(self.sizes)
        for slot in rng.integers(slots, size=_MOVES_A_SLOT * slots):
            candidates = rng.integers(self.sizes[slot], size=_TRIES_A_MOVE)
            moves = self.moves(selection, int(slot), candidates)
            if len(moves) > 0:
                selection = moves[0]
        return selection


def remembered(cost: Callable[[np.ndarray], float]) -> Cost:
    """A `Cost` from a slow function of one selection, which is called once for each."""
    seen: dict[bytes, float] = {}

    def each(selection: np.ndarray) -> float:
        key = selection.tobytes()
        if key not in seen:
            seen[key] = cost(selection)
        return seen[key]

    return lambda selections: np.array([each(selection) for selection in selections])
