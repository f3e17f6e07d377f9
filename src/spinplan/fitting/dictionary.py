"""Starting values for any model: the nearest of a few signals that cover the bounds."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from spinplan.engine import Array, static
from spinplan.errors import InputError
from spinplan.fitting.problem import Problem
from spinplan.search.spread import spread
from spinplan.simulation import predict
from spinplan.solvers.cholesky import total

_CANDIDATES = 2048
#: The entries for one, two, and more parameters besides the amplitude.
_ENTRIES = (16, 64, 256)
#: A model that the usual number of entries covers worse than this, such as one that oscillates, gets the most.
_COARSE = 0.2


class Match(NamedTuple):
    """For each voxel: parameter values, the entry's group, and the distance from the data to the entry."""

    values: list[Array]
    group: Array
    distance: Array


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Dictionary:
    """Unit signals (entries, samples), with their lengths and parameter values (parameters, entries).

    Entries in different groups may lie in different basins of the cost. Every signal within the bounds
    is within `radius` of an entry of its own group, as a fraction of its length.
    """

    amplitude: int | None = static()  # its place among the free parameters
    scalable: bool = static()
    grouped: bool = static()
    folded: bool = static()
    atoms: np.ndarray
    lengths: np.ndarray
    values: np.ndarray
    groups: np.ndarray
    radius: float

    def scores(self, data: Array) -> Array:
        """A key (entries, voxels) that is largest for the entry nearest to real `data` (samples, voxels).

        The low bits of a float carry the entry and the sign, so that a plain maximum finds both. That is
        much faster than `argmax`.
        """
        data = data.astype(jnp.float32)
        overlap = self.atoms @ data
        lengths = self.lengths[:, None].astype(jnp.float32)
        nearness = abs(overlap) if self.scalable else 1 / abs(total(data**2) + lengths * (lengths - 2 * overlap))
        entries = jnp.arange(len(self.atoms), dtype=jnp.int32)[:, None]
        return nearness.view(jnp.int32) & ~511 | (overlap < 0).astype(jnp.int32) << 8 | entries

    def best(self, scores: Array, energy: Array) -> Match:
        """The entry with the largest score, with the amplitude in closed form. `energy` is the data's sum of squares."""
        key = total(scores, jnp.maximum)
        entry, nearness = key & 255, (key | 511).view(jnp.float32).astype(float)
        values = [row[entry] for row in self.values]
        if self.amplitude is not None:
            values[self.amplitude] *= jnp.where(key & 256, -nearness, nearness) / self.lengths[entry]
        distance = jnp.sqrt(jnp.maximum(energy - nearness**2, 0) if self.scalable else 1 / nearness)
        return Match(values, self.groups[entry], jnp.where(key > 0, distance, jnp.inf))


def build_dictionary(problem: Problem) -> Dictionary:
    """Choose entries from many candidates, each as far as possible from those before it."""
    model, free = problem.model, problem.free
    shaping = [name for name in free if name != model.amplitude]
    # A measured input differs in every voxel, so no shared signal says anything about one.
    count = 1 if problem.measures_input or not shaping else _CANDIDATES
    values = {name: np.full(count, model.parameters[name].centre) for name in free}
    if count > 1:
        values |= candidates(problem, shaping, count)
    signals = (predict(problem.scan, {**problem.known, **values}) / problem.sigma[:, None]).reshape(count, -1)
    lengths = np.nan_to_num(np.sqrt(np.einsum("es,es->e", signals, signals)), posinf=0)
    if not lengths.max() > 0:
        raise InputError(
            f"This scan gives no {model.name} signal within the bounds. Check its settings and their units."
        )
    kept = np.flatnonzero(lengths > 1e-4 * lengths.max())
    atoms = signals[kept] / lengths[kept, None]

    folded = problem.magnitude and bool((atoms < -1e-9).any())
    if folded:  # each pattern of signs is its own basin
        groups = np.unique((atoms < 0) @ np.random.default_rng(0).random(atoms.shape[1]), return_inverse=True)[1]
    else:
        groups = (spread(count, len(shaping))[kept] > 0.5) @ 2 ** np.arange(len(shaping)) * (len(shaping) > 2)
    atoms = abs(atoms) if folded else atoms
    scalable = model.amplitude is not None
    points = atoms if scalable else atoms * (lengths[kept] / lengths.max())[:, None]
    chosen, radius = _cover(points, groups, 1 if count == 1 else _ENTRIES[min(len(shaping) + folded, 3) - 1])
    if radius > _COARSE and count > 1:
        chosen, radius = _cover(points, groups, _ENTRIES[-1])
    return Dictionary(
        free.index(model.amplitude) if model.amplitude in free else None,
        scalable,
        folded or len(shaping) > 2,
        folded,
        atoms[chosen].astype(np.float32),
        lengths[kept[chosen]],
        np.array([values[name][kept[chosen]] for name in free]),
        groups[chosen].astype(np.int32),
        radius,
    )


def candidates(problem: Problem, names: Sequence[str], count: int) -> dict[str, np.ndarray]:
    """`count` sets of parameter values, spread across the bounds."""
    return {name: _scaled(problem, name, unit) for name, unit in zip(names, spread(count, len(names)).T, strict=True)}


def _scaled(problem: Problem, name: str, unit: np.ndarray) -> np.ndarray:
    """Values across a parameter's bounds, or across its typical range on a side that has no bound."""
    parameter, limits = problem.model.parameters[name], problem.limits(name)
    expected = np.clip(parameter.centre if parameter.expected is None else parameter.expected, *limits)
    low, high = np.where(np.isfinite(limits), limits, [expected.min(), expected.max()])
    return np.asarray(low * (high / low) ** unit if low > 0 else low + (high - low) * unit)


def _cover(points: np.ndarray, groups: np.ndarray, count: int) -> tuple[np.ndarray, float]:
    """Farthest-point sampling, and the largest distance from any point to a chosen one in its group."""
    squares = np.einsum("es,es->e", points, points)
    chosen, gap = [0], np.full(len(points), 4.0)
    for _ in range(count):
        last = chosen[-1]
        np.minimum(gap, squares + squares[last] - 2 * (points @ points[last]), out=gap, where=groups == groups[last])
        chosen.append(int(gap.argmax()))
    return np.array(chosen[:-1]), float(np.sqrt(max(gap.max(), 0)))
