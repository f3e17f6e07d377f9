"""Descent to a selection that no single move improves."""

import numpy as np

from spinplan.base.progress import track
from spinplan.numerics.search.choice import Choice, Cost


def exchange(cost: Cost, choice: Choice, selection: np.ndarray) -> np.ndarray:
    """Give each slot in turn its best candidate, until none changes. For costs that are cheap in batches."""
    lowest, improved = cost(selection[None])[0], True
    while improved:
        improved = False
        for slot, size in enumerate(choice.sizes):
            if choice.follow is not None and slot and selection[slot] == selection[slot - 1]:
                continue  # the same moves as for the slot before
            moves = choice.moves(selection, slot, np.arange(size))
            costs = cost(moves)
            if costs.min() < lowest * (1 - 1e-12):
                selection, lowest, improved = moves[costs.argmin()], costs.min(), True
    return selection


def pattern_search(cost: Cost, choice: Choice, selection: np.ndarray, most_moves: int) -> np.ndarray:
    """Try steps that halve in length, and joining a slot to another. For slow costs, from a good start."""
    lowest, tried = cost(selection[None])[0], 0
    halvings = max(int(np.log2(choice.sizes.max() / 6)), 0) + 1
    for step in track(2 ** np.arange(halvings)[::-1], "Searching", halvings):
        improved = True
        while improved and tried < most_moves:
            improved = False
            for slot, size in enumerate(choice.sizes):
                near = np.clip(selection[slot] + np.array([-step, step]), 0, size - 1)
                others = selection[:0] if choice.follow is None else selection
                moves = choice.moves(selection, slot, np.unique([*near, *others]))[: max(most_moves - tried, 0)]
                tried += len(moves)
                if len(moves) and (costs := cost(moves)).min() < lowest:
                    selection, lowest, improved = moves[costs.argmin()], costs.min(), True
    return selection
