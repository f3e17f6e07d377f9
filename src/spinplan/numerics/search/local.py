"""Descent to a selection that no single move improves."""

from collections.abc import Callable
from itertools import combinations, product

import numpy as np

from spinplan.base.progress import track
from spinplan.numerics.search.choice import Choice, Cost

#: The candidates to try in a slot of a selection. They include the slot's own.
Shortlist = Callable[[np.ndarray, int], np.ndarray]

#: A move must lower the cost by this share, or rounding could keep the search going round equal selections.
_LEAST_GAIN = 1e-12
#: The first step of a pattern search spans at most a sixth of the candidates, since its start is already good.
_STEPS_ACROSS = 6
#: Two slots move together by these steps. Eight slots have so many pairs, and more slots each matter little.
_PAIRED_STEPS, _MOST_PAIRS = (-2, -1, 1, 2), 28


def exchange(
    cost: Cost, choice: Choice, selection: np.ndarray, shortlist: Shortlist | None = None, gap: float = 0
) -> np.ndarray:
    """Give each slot in turn its best candidate, until none changes. For costs that are cheap in batches.

    `selection` (slots,) is the start, which must be tidy and allowed. The cost must be positive. A `shortlist`
    gives the candidates that are worth trying in a slot, in place of all. A move is not made if its slot is
    within the relative `gap` of its best.
    """
    lowest, least_gain = cost(selection[None])[0], max(gap / len(selection), _LEAST_GAIN)
    improved = True
    while improved:
        improved = False
        for slot, size in enumerate(choice.sizes):
            if choice.follow is not None and slot > 0 and selection[slot] == selection[slot - 1]:
                continue  # the same moves as for the slot before
            moves = choice.moves(selection, slot, shortlist(selection, slot) if shortlist else np.arange(size))
            costs = cost(moves)
            if costs.min() < lowest * (1 - least_gain):
                selection = moves[costs.argmin()]
                lowest = costs.min()
                improved = True
    return selection


def exchange_with_pairs(cost: Cost, choice: Choice, selection: np.ndarray) -> np.ndarray:
    """As `exchange`, but also follow the narrow valleys along which two slots must move together."""
    slots = np.eye(len(choice.sizes), dtype=int)
    pairs = list(combinations(slots, 2))[:_MOST_PAIRS]
    steps = [a * first + b * second for first, second in pairs for a, b in product(_PAIRED_STEPS, repeat=2)]
    while True:
        selection = exchange(cost, choice, selection)
        moves = choice.tidy(selection + np.array([0 * selection, *steps]))
        moves = moves[choice.allows(moves)]
        costs = cost(moves)
        if not costs.min() < costs[0] * (1 - _LEAST_GAIN):
            return selection
        selection = moves[costs.argmin()]


def pattern_search(cost: Cost, choice: Choice, selection: np.ndarray, most_moves: int) -> np.ndarray:
    """Try steps that halve in length, and joining a slot to another. For slow costs, from a good start.

    `selection` (slots,) is the start. The cost is asked about no more than `most_moves` others.
    """
    lowest = cost(selection[None])[0]
    moves_left = most_moves
    longest_power = max(int(np.log2(choice.sizes.max() / _STEPS_ACROSS)), 0)
    steps = [2**power for power in range(longest_power, -1, -1)]
    for step in track(steps, "Searching", len(steps)):
        improved = True
        while improved and moves_left > 0:
            improved = False
            for slot in range(len(choice.sizes)):
                moves = _nearby(choice, selection, slot, step)[:moves_left]
                if len(moves) == 0:
                    continue
                moves_left -= len(moves)
                costs = cost(moves)
                if costs.min() < lowest:
                    selection = moves[costs.argmin()]
                    lowest = costs.min()
                    improved = True
    return selection


def _nearby(choice: Choice, selection: np.ndarray, slot: int, step: int) -> np.ndarray:
    """The selections with one slot a `step` down or up or, where order does not matter, on another slot's candidate."""
    candidates = np.clip(selection[slot] + np.array([-step, step]), 0, choice.sizes[slot] - 1)
    if choice.follow is not None:
        candidates = np.concatenate([candidates, selection])
    return choice.moves(selection, slot, np.unique(candidates))
