"""The evolutionary searches of the spin-lock paper (Zibetti and others, sections 2.5 and 2.6)."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from spinplan.base.progress import track
from spinplan.numerics.search.choice import Choice, Cost

#: POSS makes its children in about this many broods: enough for gains to build on each other, in few calls of the cost.
_BROODS = 300
#: The chance that a mutation empties its slot. Without it, selections could only grow.
_EMPTYING = 0.2
#: PONSS asks the cost of its first selection this often, to learn how noisy the cost is.
_FIRST_DRAWS = 8
#: A child within so many deviations of that noise from the best may truly be better, and is kept.
_DEVIATIONS = 2
#: The last members are evaluated this many times more, so that the winner is not merely a lucky newcomer.
_FINAL_ROUNDS = 4


class _Archived(NamedTuple):
    cost: float
    selection: np.ndarray


@dataclass
class _Member:
    """A selection, with the `mean` of the `draws` of its noisy cost so far."""

    selection: np.ndarray
    mean: float
    draws: int = 1


def poss(cost: Cost, choice: Choice, children: int, rng: np.random.Generator) -> dict[int, np.ndarray]:
    """Pareto optimisation for subset selection (Qian, Yu and Zhou, 2015).

    An archive holds the selections that no other beats on both cost and size, and so many `children` are made by
    mutating its members. The last candidate of `choice` must stand for an empty slot.

    Returns:
        The best selection (slots,) that was found for each number of filled slots, in rising order of that number.
    """
    slots = len(choice.sizes)
    empty = int(choice.sizes[0]) - 1
    archive = {0: _Archived(np.inf, np.full(slots, empty))}
    brood_size = max(children // _BROODS, 1)
    broods = children // brood_size
    for _ in track(range(broods), "POSS", broods):
        members = np.array([entry.selection for entry in archive.values()])
        parents = members[rng.integers(len(members), size=brood_size)]
        mutants = choice.tidy(_mutated(parents, empty, rng))
        mutants = mutants[choice.allows(mutants)]
        if len(mutants) == 0:
            continue
        for child, value in zip(mutants, cost(mutants), strict=True):
            size = int((child != empty).sum())
            archive = _admitted(archive, size, _Archived(value, child))
    return {size: archive[size].selection for size in sorted(archive)}


def ponss(
    noisy_cost: Callable[[np.ndarray], float], choice: Choice, iterations: int, rng: np.random.Generator, cap: int = 8
) -> np.ndarray:
    """The best selection (slots,) by the paper's Modified PONSS, for a cost that is different each time it is asked.

    Each of the `iterations` changes one slot of a member. The child joins if its cost is under the best mean plus
    twice the spread of the cost. When the set outgrows `cap`, every member is evaluated again, the value is folded
    into its mean, and the worse half goes.
    """
    first = choice.random(rng)
    values = [noisy_cost(first) for _ in range(_FIRST_DRAWS)]
    relative_spread = np.std(values, ddof=1) / np.mean(values)
    members = [_Member(first, float(np.mean(values)), len(values))]

    for _ in track(range(iterations), "PONSS", iterations):
        slot = int(rng.integers(len(choice.sizes)))
        parent = members[rng.integers(len(members))]
        candidate = rng.integers(choice.sizes[slot], size=1)
        for child in choice.moves(parent.selection, slot, candidate):  # one, or none if it is not allowed
            if any(np.array_equal(child, member.selection) for member in members):
                continue
            value = noisy_cost(child)
            best = min(member.mean for member in members)
            if value < best * (1 + _DEVIATIONS * relative_spread):
                members.append(_Member(child, value))
        if len(members) > cap:
            members = _ranked_afresh(members, noisy_cost)[: cap // 2]
    for _ in range(_FINAL_ROUNDS):
        members = _ranked_afresh(members, noisy_cost)
    return members[0].selection


def _mutated(parents: np.ndarray, empty: int, rng: np.random.Generator) -> np.ndarray:
    """`parents` (selections, slots), each with one slot changed on average."""
    emptied = rng.random(parents.shape) < _EMPTYING
    fresh = np.where(emptied, empty, rng.integers(empty, size=parents.shape))
    changed = rng.random(parents.shape) < 1 / parents.shape[1]
    return np.where(changed, fresh, parents)


def _admitted(archive: dict[int, _Archived], size: int, child: _Archived) -> dict[int, _Archived]:
    """The archive, by size, with the `child` in place of all that it beats; or unchanged, if a member is as good."""
    for other_size, other in archive.items():
        # An infinite cost beats nothing, so that selections can grow until they have a finite one.
        if other_size <= size and other.cost <= child.cost and other.cost < np.inf:
            return archive
    unbeaten = {
        other_size: other for other_size, other in archive.items() if other_size < size or other.cost < child.cost
    }
    return unbeaten | {size: child}


def _ranked_afresh(members: list[_Member], noisy_cost: Callable[[np.ndarray], float]) -> list[_Member]:
    """The members from best to worst, after one more draw of each has been folded into its mean."""
    for member in members:
        member.draws += 1
        member.mean += (noisy_cost(member.selection) - member.mean) / member.draws
    return sorted(members, key=lambda member: member.mean)
