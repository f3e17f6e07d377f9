"""A discrete problem: fill some slots, each with the index of a candidate."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

#: The cost of each row of (selections, slots).
Cost = Callable[[np.ndarray], np.ndarray]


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
        """One spelling for selections that are the same."""
        return selections if self.follow is None else np.sort(selections, axis=-1)

    def allows(self, selections: np.ndarray) -> np.ndarray:
        """Whether each tidy selection meets the constraints."""
        allowed = ((selections >= 0) & (selections < self.sizes)).all(axis=-1)
        selections = np.clip(selections, 0, self.sizes - 1)
        if self.follow is not None:
            allowed &= (selections[..., 1:] >= self.follow[selections[..., :-1]]).all(axis=-1)
        if self.lengths is not None:
            allowed &= self.lengths[selections].sum(axis=-1) <= 1 + 1e-9
        return np.asarray(allowed)

    def moves(self, selection: np.ndarray, slots: np.ndarray | int, candidates: np.ndarray) -> np.ndarray:
        """The allowed selections that put each of `candidates` in the matching slot."""
        moved = np.tile(selection, (len(candidates), 1))
        moved[np.arange(len(candidates)), slots] = candidates
        moved = self.tidy(moved)
        return moved[self.allows(moved)]

    def simplest(self) -> np.ndarray | None:
        """An allowed selection, or None if there seems to be none."""
        if self.follow is None:
            return np.zeros_like(self.sizes)
        for first in {0, 0 if self.lengths is None else int(self.lengths.argmin())}:
            selection = [first]
            while len(selection) < len(self.sizes) and selection[-1] < len(self.follow):
                selection.append(self.follow[selection[-1]])
            if len(selection) == len(self.sizes) and self.allows(np.array(selection)):
                return np.array(selection)
        return None

    def random(self, rng: np.random.Generator) -> np.ndarray:
        """An allowed selection, reached by random moves from the simplest."""
        selection = self.tidy(rng.integers(self.sizes))
        if self.allows(selection):
            return selection
        selection = np.asarray(self.simplest())
        for slot in rng.integers(len(self.sizes), size=3 * len(self.sizes)):
            selection = next(iter(self.moves(selection, slot, rng.integers(self.sizes[slot], size=8))), selection)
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
