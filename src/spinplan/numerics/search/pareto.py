"""The evolutionary searches of the spin-lock paper (Zibetti and others, sections 2.5 and 2.6)."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from spinplan.base.progress import track
from spinplan.numerics.search.choice import Choice, Cost


def poss(cost: Cost, choice: Choice, children: int, rng: np.random.Generator) -> dict[int, np.ndarray]:
    """Pareto optimisation for subset selection (Qian, Yu and Zhou, 2015): the best selection found of each size.

    The last candidate must stand for an empty slot. The archive holds the selections that no other beats on both
    cost and size. Children are made in broods, so that a cheap cost is called in batches.
    """
    slots, empty = len(choice.sizes), int(choice.sizes[0]) - 1
    archive = {0: (np.inf, np.full(slots, empty))}
    brood = max(children // 300, 1)
    for _ in track(range(children // brood), "POSS", children // brood):
        members = np.array([selection for _, selection in archive.values()])
        parents = members[rng.integers(len(members), size=brood)]
        fresh = np.where(rng.random(parents.shape) < 0.2, empty, rng.integers(empty, size=parents.shape))
        mutants = choice.tidy(np.where(rng.random(parents.shape) < 1 / slots, fresh, parents))
        mutants = mutants[choice.allows(mutants)]
        for child, value in zip(mutants, cost(mutants) if len(mutants) else (), strict=True):
            size = int((child != empty).sum())
            if not any(other <= size and best <= value and best < np.inf for other, (best, _) in archive.items()):
                archive = {other: entry for other, entry in archive.items() if other < size or entry[0] < value}
                archive[size] = (value, child)
    return {size: selection for size, (_, selection) in sorted(archive.items())}


@dataclass
class _Candidate:
    selection: np.ndarray
    mean: float
    draws: int = 1


def ponss(
    noisy_cost: Callable[[np.ndarray], float], choice: Choice, iterations: int, rng: np.random.Generator, cap: int = 8
) -> np.ndarray:
    """The paper's Modified PONSS, for a cost that is different each time it is asked.

    A child joins if its cost is under the best mean plus twice the spread of the cost. When the set outgrows `cap`,
    every member is evaluated again, the value is folded into its mean, and the worse half goes.
    """
    first = choice.random(rng)
    values = [noisy_cost(first) for _ in range(8)]
    relative_spread = np.std(values, ddof=1) / np.mean(values)
    members = [_Candidate(first, float(np.mean(values)), len(values))]

    def break_ties(keep: int) -> list[_Candidate]:
        for member in members:
            member.draws += 1
            member.mean += (noisy_cost(member.selection) - member.mean) / member.draws
        return sorted(members, key=lambda member: member.mean)[:keep]

    for _ in track(range(iterations), "PONSS", iterations):
        slot, parent = int(rng.integers(len(choice.sizes))), members[rng.integers(len(members))]
        for child in choice.moves(parent.selection, slot, rng.integers(choice.sizes[slot], size=1)):
            if not any(np.array_equal(child, member.selection) for member in members):
                value = noisy_cost(child)
                if value < min(member.mean for member in members) * (1 + 2 * relative_spread):
                    members.append(_Candidate(child, value))
        if len(members) > cap:
            members = break_ties(cap // 2)
    for _ in range(4):  # so that the winner is not merely a lucky newcomer
        members = break_ties(cap)
    return members[0].selection
