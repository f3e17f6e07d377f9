"""The best multiset of candidates, with a proof, where the logarithm of the cost is convex in their counts.

A node confines each of the sorted slots to an interval of candidates. Within a node, counts are relaxed to real
numbers and improved by Frank-Wolfe steps. Every tangent plane lies below a convex function, so its minimum over
the node is a valid bound however far those steps got.
"""

import heapq
from collections.abc import Callable
from itertools import count
from typing import NamedTuple

import numpy as np

from spinplan.base.progress import track
from spinplan.numerics.search.choice import Choice, Cost
from spinplan.numerics.search.local import exchange

#: For counts (BATCH, candidates): a convex function at most the log of the cost, and its gradient.
Tangent = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]

BATCH = 16
#: Differences in log cost below this are rounding error.
EXACT = 1e-9


class Goal(NamedTuple):
    """Spend up to `batches` to prove a relative gap of `gap`, and up to `polish` to close it altogether.

    Each node gets `steps` of relaxation.
    """

    gap: float
    batches: int
    polish: int
    steps: int


class _Node(NamedTuple):
    bound: float
    order: int
    low: np.ndarray
    high: np.ndarray
    counts: np.ndarray


def branch_and_bound(
    cost: Cost, tangent: Tangent, choice: Choice, best: np.ndarray, goal: Goal
) -> tuple[np.ndarray, float]:
    """The best selection found, starting from `best`, and a lower bound on the cost of every allowed selection."""
    slots, size, order = len(choice.sizes), int(choice.sizes[0]), count()
    lowest = float(np.log(cost(best[None])[0]))
    counts = 0.8 * np.bincount(best, minlength=size) + 0.2 * slots / size
    root = _tightened(choice, np.zeros(slots, int), np.full(slots, size - 1))
    heap = [_Node(-np.inf, next(order), *root, counts)] if root else []
    for batch in track(range(goal.batches), "Proving"):
        if not heap or heap[0].bound >= lowest - (goal.gap if batch >= goal.polish else EXACT):
            break
        nodes: list[_Node] = []
        while heap and len(nodes) < BATCH and heap[0].bound < lowest - EXACT:
            nodes.append(heapq.heappop(heap))
        while len(nodes) < BATCH and (halves := _halves(choice, nodes[0])) is not None:  # spare lanes cost nothing
            nodes = [*nodes[1:], *(nodes[0]._replace(low=low, high=high) for low, high in halves)]
            if not nodes:
                break
        if not nodes:
            continue
        nodes = _relaxed(tangent, choice, nodes, lowest, goal.steps)

        rounded = np.array([_rounded(node) for node in nodes])
        rounded = rounded[choice.allows(rounded)]
        if len(rounded) and np.log((costs := cost(rounded)).min()) < lowest - EXACT / 10:
            best = exchange(cost, choice, rounded[costs.argmin()])
            lowest = float(np.log(cost(best[None])[0]))
        for node in (node for node in nodes if node.bound < lowest - EXACT):
            for low, high in _halves(choice, node) or ():  # a single selection has just been tried
                heapq.heappush(heap, _Node(node.bound, next(order), low, high, node.counts))
    proved = heap[0].bound if heap and heap[0].bound < lowest - EXACT else lowest
    return best, float(np.exp(proved))


def _relaxed(tangent: Tangent, choice: Choice, nodes: list[_Node], cutoff: float, steps: int) -> list[_Node]:
    """The nodes with better bounds, and with counts near their relaxed optimum."""
    lanes = [*nodes, *[nodes[0]] * (BATCH - len(nodes))]
    bound, _, low, high, counts = (np.array(field) for field in zip(*lanes, strict=True))
    candidates = np.arange(counts.shape[1])
    outside = np.where((candidates < low[..., None]) | (candidates > high[..., None]), np.inf, 0)
    mean_offset, mean_slope = np.zeros(BATCH), np.zeros_like(counts)
    for step in range(steps):
        value, slope = tangent(counts)
        offset = value - (slope * counts).sum(axis=1)
        # The mean of tangents is a tangent too, and settles much sooner than any one of them.
        mean_offset += (offset - mean_offset) * 3 / (step + 3)
        mean_slope += (slope - mean_slope) * 3 / (step + 3)
        least, vertex = _lowest(slope, outside, choice.lengths)
        bound = np.fmax(bound, offset + least)
        if step % 4 == 3:
            bound = np.fmax(bound, mean_offset + _lowest(mean_slope, outside, choice.lengths)[0])
            if (bound >= cutoff - EXACT).all():
                break
        counts += (vertex - counts) * 3 / (step + 5)
    return [node._replace(bound=bound[i], counts=counts[i]) for i, node in enumerate(nodes)]


def _lowest(slope: np.ndarray, outside: np.ndarray, lengths: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """A floor on slope · counts within each node, and counts that about reach it."""

    def vertex(prices: np.ndarray) -> np.ndarray:
        places = (prices[:, None] + outside).argmin(axis=2) + slope.shape[1] * np.arange(BATCH)[:, None]
        return np.bincount(places.ravel(), minlength=slope.size).reshape(slope.shape)

    over = vertex(slope)
    if lengths is None:
        return (slope * over).sum(axis=1), over
    # Any price on the budget gives a floor. The best is where the vertex just stops overspending.
    least, within, price = (slope * over).sum(axis=1), over, np.ones(BATCH)
    for halving in range(9):
        found = vertex(slope + price[:, None] * lengths)
        excess = found @ lengths - 1
        least = np.maximum(least, (slope * found).sum(axis=1) + price * excess)
        over, within = np.where(excess[:, None] > 0, found, over), np.where(excess[:, None] > 0, within, found)
        price *= 30.0 ** (np.where(excess > 0, 1, -1) / 2**halving)
    share = np.clip((1 - within @ lengths) / np.maximum((over - within) @ lengths, 1e-12), 0, 1)
    return least, within + share[:, None] * (over - within)


def _chances(node: _Node) -> np.ndarray:
    """The relaxed chance, (slots, candidates), that each sorted slot is at or below each candidate."""
    return np.asarray(np.clip(np.cumsum(node.counts) - np.arange(len(node.low))[:, None], 0, 1))


def _rounded(node: _Node) -> np.ndarray:
    return np.asarray(np.clip((_chances(node) < 0.5).sum(axis=1), node.low, node.high))


def _halves(choice: Choice, node: _Node) -> list[tuple[np.ndarray, np.ndarray]] | None:
    """The node split where the relaxation is least like a whole selection; None if it holds only one."""
    if (node.low == node.high).all():
        return None
    chances, cuts = _chances(node), np.arange(len(node.counts))
    doubt = (chances * (1 - chances) + 1e-6) * ((cuts >= node.low[:, None]) & (cuts < node.high[:, None]))
    slot = int(doubt.sum(axis=1).argmax())
    cut = int(np.searchsorted(np.cumsum(doubt[slot]), doubt[slot].sum() / 2))
    high, low = node.high.copy(), node.low.copy()
    high[slot], low[slot] = cut, cut + 1
    return [half for half in (_tightened(choice, node.low, high), _tightened(choice, low, node.high)) if half]


def _tightened(choice: Choice, low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """The intervals without what order, spacing and the budget rule out; None if nothing is left."""
    follow, low, high = np.asarray(choice.follow), low.copy(), high.copy()
    for slot in range(1, len(low)):
        low[slot] = max(low[slot], follow[min(low[slot - 1], len(follow) - 1)])
        high[-slot - 1] = min(high[-slot - 1], follow.searchsorted(high[-slot], "right") - 1)
    if (low > high).any():
        return None
    lengths = choice.lengths
    if lengths is not None and sum(lengths[a : b + 1].min() for a, b in zip(low, high, strict=True)) > 1 + 1e-9:
        return None
    return low, high
