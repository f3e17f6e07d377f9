"""The best multiset of candidates, with a proof, where the logarithm of the cost is convex in their counts.

A node confines each of the sorted slots to an interval of candidates. Within a node, counts are relaxed to real
numbers and improved by Frank-Wolfe steps. Every tangent plane lies below a convex function, so its minimum over
the node is a valid bound however far those steps got.
"""

import heapq
from collections import Counter
from collections.abc import Callable
from functools import lru_cache
from itertools import count
from typing import NamedTuple

import numpy as np

from spinplan.base.progress import track
from spinplan.numerics.search.choice import BUDGET, Choice, Cost
from spinplan.numerics.search.local import Shortlist, exchange

#: For counts (BATCH, candidates): a convex function at most the log of the cost, and its gradient.
Tangent = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]

#: The nodes that are relaxed together. The number is fixed, so that a compiled `Tangent` has one shape.
BATCH = 16
#: Differences in log cost below this are rounding error.
EXACT = 1e-9

#: The first counts are a mix of the best selection and of all candidates alike, so that none starts at zero.
_BEST_SHARE, _EVEN_SHARE = 0.8, 0.2
#: The bound from the mean tangent doubles the work of a step, so it is taken only once in so many.
_STEPS_A_CHECK = 4
#: The price on the budget is bisected so many times on a logarithmic scale, by factors that start with this one.
#: That finds any price from about 1/900 to 900 within 2%.
_PRICE_HALVINGS, _FIRST_PRICE_FACTOR = 9, 30.0
#: Keeps a division defined where two vertices spend the same.
_LEAST_DIFFERENCE = 1e-12
#: Every possible cut gets this much doubt, so that a node with whole counts can still be split.
_LEAST_DOUBT = 1e-6
#: With more candidates than this, an exchange tries only so many of those that the tangent leaves a chance.
_FEW_CANDIDATES, _SHORTLISTED = 256, 63


class Goal(NamedTuple):
    """How hard to work on a proof.

    Attributes:
        gap: The proof may stop once the bound is this near the best cost, in logarithms.
        batches: The most batches of nodes to relax.
        polish: Until so many batches are spent, try to close the gap altogether.
        steps: The Frank-Wolfe steps for each node.
    """

    gap: float
    batches: int
    polish: int
    steps: int


class _Intervals(NamedTuple):
    """The lowest and the highest candidate (slots,) that each sorted slot may hold."""

    low: np.ndarray
    high: np.ndarray


class _Node(NamedTuple):
    bound: float  # on the log cost; first, so that the heap gives the most promising node
    order: int  # breaks ties, so that the heap never compares arrays
    low: np.ndarray
    high: np.ndarray
    counts: np.ndarray  # (candidates,), real numbers


class _Ranges(NamedTuple):
    """The different intervals of each node in a batch. Most slots share theirs with others.

    Attributes:
        penalty: (BATCH, intervals, candidates), 0 within an interval and infinite outside it.
        slots: (BATCH, intervals), how many slots have it.
    """

    penalty: np.ndarray
    slots: np.ndarray

    @classmethod
    def of(cls, nodes: list[_Node]) -> _Ranges:
        size = len(nodes[0].counts)
        found = [np.unique(node.low * size + node.high, return_counts=True) for node in nodes]
        keys, slots = np.zeros((2, len(nodes), max(len(own) for own, _ in found)), int)
        for lane, (own, repeats) in enumerate(found):
            keys[lane, : len(own)], slots[lane, : len(own)] = own, repeats
        low, high = np.divmod(keys[..., None], size)
        return cls(np.where((np.arange(size) < low) | (np.arange(size) > high), np.inf, 0), slots)

    def cheapest(self, prices: np.ndarray) -> np.ndarray:
        """The counts (BATCH, candidates) that result when each slot takes its cheapest candidate."""
        chosen = (prices[:, None] + self.penalty).argmin(axis=2)
        flat_places = chosen + prices.shape[1] * np.arange(BATCH)[:, None]
        return np.bincount(flat_places.ravel(), self.slots.ravel(), prices.size).reshape(prices.shape)


def branch_and_bound(
    cost: Cost, tangent: Tangent, choice: Choice, best: np.ndarray, goal: Goal
) -> tuple[np.ndarray, float]:
    """Search for the best selection, and prove how far from the optimum it can be.

    Args:
        cost: The true cost, which must be positive.
        tangent: Its convex relaxation.
        choice: The allowed selections. Order must not matter.
        best: The best allowed selection (slots,) that is known so far.
        goal: When to stop.

    Returns:
        The best selection found, and a lower bound on the cost of every allowed selection.
    """
    slots = len(choice.sizes)
    size = int(choice.sizes[0])
    order = count()
    lowest = _log_cost(cost, best)
    heap = []
    if root := _tightened(choice, np.zeros(slots, int), np.full(slots, size - 1)):
        counts = _BEST_SHARE * np.bincount(best, minlength=size) + _EVEN_SHARE * slots / size
        heap.append(_Node(-np.inf, next(order), root.low, root.high, counts))

    for batch in track(range(goal.batches), "Proving"):
        gap = EXACT if batch < goal.polish else goal.gap
        if not heap or heap[0].bound >= lowest - gap:
            break
        nodes = _next_batch(heap, choice, lowest)
        if not nodes:
            continue
        nodes = _relaxed(tangent, choice, nodes, lowest, goal.steps)

        better = _better_rounding(cost, choice, nodes, lowest)
        if better is not None:
            best = exchange(cost, choice, better, downhill(tangent, choice), gap)
            lowest = _log_cost(cost, best)
        for node in nodes:
            # A node that holds a single selection is done with, since its rounding has just tried that one.
            if node.bound < lowest - EXACT and not _is_single(node):
                for half in _halves(choice, node):
                    heapq.heappush(heap, _Node(node.bound, next(order), half.low, half.high, node.counts))

    proved = lowest
    if heap and heap[0].bound < lowest - EXACT:
        proved = heap[0].bound
    return best, float(np.exp(proved))


def downhill(tangent: Tangent, choice: Choice) -> Shortlist | None:
    """For many candidates, a shortlist. By convexity, a move can gain only if the new candidate has the lower slope."""
    size = int(choice.sizes[0])
    if size <= _FEW_CANDIDATES:
        return None

    @lru_cache(maxsize=1)
    def slopes(selection: tuple[int, ...]) -> np.ndarray:
        return np.asarray(tangent(np.tile(np.bincount(selection, minlength=size).astype(float), (BATCH, 1)))[1][0])

    def shortlist(selection: np.ndarray, slot: int) -> np.ndarray:
        slope = slopes(tuple(selection))
        has_chance = ~(slope >= slope[selection[slot]])  # All have, where the cost is infinite.
        if choice.lengths is not None:
            has_chance &= choice.lengths <= BUDGET - choice.lengths[np.delete(selection, slot)].sum()
        by_slope = np.flatnonzero(has_chance)[np.argsort(slope[has_chance], kind="stable")]
        return np.append(by_slope[:: len(by_slope) // _SHORTLISTED + 1], selection[slot])

    return shortlist


def _log_cost(cost: Cost, selection: np.ndarray) -> float:
    return float(np.log(cost(selection[None])[0]))


def _next_batch(heap: list[_Node], choice: Choice, cutoff: float) -> list[_Node]:
    """Take the most promising nodes off the heap. Spare lanes cost nothing, so a short batch is split until full."""
    nodes: list[_Node] = []
    while heap and len(nodes) < BATCH and heap[0].bound < cutoff - EXACT:
        nodes.append(heapq.heappop(heap))
    while 0 < len(nodes) < BATCH and not _is_single(nodes[0]):
        parent = nodes.pop(0)
        nodes += [parent._replace(low=half.low, high=half.high) for half in _halves(choice, parent)]
    return nodes


def _relaxed(tangent: Tangent, choice: Choice, nodes: list[_Node], cutoff: float, steps: int) -> list[_Node]:
    """The nodes with better bounds, and with counts near their relaxed optimum."""
    lanes = nodes + [nodes[0]] * (BATCH - len(nodes))
    bound = np.array([lane.bound for lane in lanes])
    counts = np.array([lane.counts for lane in lanes])
    ranges = _Ranges.of(lanes)

    mean_offset = np.zeros(BATCH)
    mean_slope = np.zeros_like(counts)
    for step in range(steps):
        value, slope = tangent(counts)
        offset = value - (slope * counts).sum(axis=1)
        # The mean of tangents is a tangent too, and settles much sooner than any one. Later ones weigh more in it.
        mean_offset += (offset - mean_offset) * 3 / (step + 3)
        mean_slope += (slope - mean_slope) * 3 / (step + 3)
        least, vertex = _lowest(slope, ranges, choice.lengths)
        bound = np.fmax(bound, offset + least)
        if (step + 1) % _STEPS_A_CHECK == 0:
            mean_least, _ = _lowest(mean_slope, ranges, choice.lengths)
            bound = np.fmax(bound, mean_offset + mean_least)
            if (bound >= cutoff - EXACT).all():
                break
        # The steps shrink as 1 / step, and none goes all the way to a vertex, where the cost may be infinite.
        counts += (vertex - counts) * 3 / (step + 5)
    return [node._replace(bound=bound[lane], counts=counts[lane]) for lane, node in enumerate(nodes)]


def _lowest(slope: np.ndarray, ranges: _Ranges, lengths: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """A floor (BATCH,) on slope · counts within each node, and counts (BATCH, candidates) that about reach it."""
    unbudgeted = ranges.cheapest(slope)
    least = (slope * unbudgeted).sum(axis=1)
    if lengths is None:
        return least, unbudgeted

    # Any price on the budget gives a floor. The best is where the vertex just stops overspending.
    over = within = unbudgeted  # the latest vertices on either side of the budget
    price = np.ones(BATCH)
    for halving in range(_PRICE_HALVINGS):
        found = ranges.cheapest(slope + price[:, None] * lengths)
        excess = found @ lengths - 1
        least = np.maximum(least, (slope * found).sum(axis=1) + price * excess)
        overspends = excess > 0
        over = np.where(overspends[:, None], found, over)
        within = np.where(overspends[:, None], within, found)
        price *= _FIRST_PRICE_FACTOR ** (np.where(overspends, 1, -1) / 2**halving)
    # The counts lie between those two vertices, where they spend the budget exactly.
    unspent = 1 - within @ lengths
    difference = np.maximum((over - within) @ lengths, _LEAST_DIFFERENCE)
    share = np.clip(unspent / difference, 0, 1)
    return least, within + share[:, None] * (over - within)


def _better_rounding(cost: Cost, choice: Choice, nodes: list[_Node], lowest: float) -> np.ndarray | None:
    """The best whole selection that the nodes round to, if its log cost is under `lowest`."""
    rounded = np.array([_rounded(node) for node in nodes])
    rounded = rounded[choice.allows(rounded)]
    if len(rounded) == 0:
        return None
    costs = cost(rounded)
    # The margin is well inside that of pruning, so that no node is dropped for a selection which was not kept.
    if np.log(costs.min()) < lowest - EXACT / 10:
        return np.asarray(rounded[costs.argmin()])
    return None


def _rounded(node: _Node) -> np.ndarray:
    """The selection that gives each slot its median candidate."""
    medians = np.searchsorted(np.cumsum(node.counts), np.arange(len(node.low)) + 0.5)
    return np.asarray(np.clip(medians, node.low, node.high))


def _is_single(node: _Node) -> bool:
    return bool((node.low == node.high).all())


def _halves(choice: Choice, node: _Node) -> list[_Intervals]:
    """A node of several selections, split where the relaxation is least like a whole one. Empty halves are dropped."""
    # A cut after any candidate leaves one sorted slot in doubt, which lies at or below it with this chance.
    in_doubt, chance = np.divmod(np.cumsum(node.counts), 1)
    in_doubt = np.minimum(in_doubt.astype(int), len(node.low) - 1)
    cuts = np.arange(len(node.counts))
    doubt = np.where((cuts >= node.low[in_doubt]) & (cuts < node.high[in_doubt]), chance * (1 - chance), 0)
    slot = int((np.bincount(in_doubt, doubt, len(node.low)) + _LEAST_DOUBT * (node.high - node.low)).argmax())
    is_possible = (cuts >= node.low[slot]) & (cuts < node.high[slot])
    own = np.cumsum(np.where(in_doubt == slot, doubt, 0) + _LEAST_DOUBT * is_possible)
    cut = int(np.searchsorted(own, own[-1] / 2))

    up_to_cut = node.high.copy()
    up_to_cut[slot] = cut
    past_cut = node.low.copy()
    past_cut[slot] = cut + 1
    halves = [_tightened(choice, node.low, up_to_cut), _tightened(choice, past_cut, node.high)]
    return [half for half in halves if half is not None]


def _tightened(choice: Choice, low: np.ndarray, high: np.ndarray) -> _Intervals | None:
    """The intervals without what order, spacing and the budget rule out; None if nothing is left."""
    follow = np.asarray(choice.follow)
    low, high = low.copy(), high.copy()
    for slot in range(1, len(low)):
        before = min(low[slot - 1], len(follow) - 1)
        low[slot] = max(low[slot], follow[before])
    for slot in reversed(range(len(high) - 1)):
        last_with_room = follow.searchsorted(high[slot + 1], "right") - 1
        high[slot] = min(high[slot], last_with_room)
    if (low > high).any():
        return None
    if choice.lengths is not None:
        intervals = Counter(zip(low.tolist(), high.tolist(), strict=True))
        shortest = sum(slots * choice.lengths[first : last + 1].min() for (first, last), slots in intervals.items())
        if shortest > BUDGET:
            return None
    return _Intervals(low, high)
