"""Starting values for any model: the nearest of a few signals that cover the bounds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from spinplan.base.engine import STATIC, Array
from spinplan.base.errors import InputError
from spinplan.core.simulation import predict
from spinplan.fitting.problem import FitProblem
from spinplan.numerics.cholesky import total
from spinplan.numerics.spread import spread

_CANDIDATES = 2048
#: The groups on a page. Each is one bit, so that those of both pages fit in an integer.
_GROUPS = 15
#: The entries on a page for one, two, and more parameters besides the amplitude. Signals that are long or
#: folded get more, since a better start saves them more than the matching costs.
_ENTRIES = (16, 64, 256)
#: A model that so many entries cover worse than this, such as one that oscillates, gets the most that fit in a key.
_COARSE, _MOST = 0.2, 256
_WIDER = np.array([-0.25, 1.25])


class Match(NamedTuple):
    """For each voxel: parameter values, the entry's group, and whether any entry was left to find."""

    values: list[Array]
    group: Array
    found: Array


class Page(NamedTuple):
    """Unit signals (entries, samples), with their lengths, parameter values (parameters, entries) and groups.

    Different groups may lie in different basins of the cost.
    """

    atoms: Any
    lengths: Any
    values: Any
    groups: Any


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Dictionary:
    """Two pages, stacked: one of likely tissue, with typical nuisance parameters, and one across all bounds.

    Attributes:
        amplitude: Its place among the free parameters.
        scalable: The model has an amplitude, so only a signal's shape has to match.
        grouped: The cost may have several minima.
        folded: The data is the size of a signal that changes sign. Each pattern of signs is then a group.
    """

    pages: Page
    amplitude: int | None = field(metadata=STATIC)
    scalable: bool = field(metadata=STATIC)
    grouped: bool = field(metadata=STATIC)
    folded: bool = field(metadata=STATIC)

    def page(self, index: Array | int) -> Page:
        """One page."""
        return Page(*(part[index] for part in self.pages))

    def scores(self, page: Page, data: Array) -> Array:
        """A key (entries, voxels) that is largest for the entry nearest to real `data` (samples, voxels).

        The low bits of a float carry the entry and the sign, so that a plain maximum finds both. That is
        much faster than `argmax`.
        """
        data = data.astype(jnp.float32)
        overlap = page.atoms @ data
        lengths = page.lengths[:, None].astype(jnp.float32)
        nearness = abs(overlap) if self.scalable else 1 / abs(total(data**2) + lengths * (lengths - 2 * overlap))
        entries = jnp.arange(len(page.atoms), dtype=jnp.int32)[:, None]
        return jnp.asarray(nearness.view(jnp.int32) & ~511 | (overlap < 0).astype(jnp.int32) << 8 | entries)

    def best(self, page: Page, scores: Array) -> Match:
        """The top entry, with the amplitude in closed form."""
        key = total(scores, jnp.maximum)
        entry, nearness = key & 255, (key | 511).view(jnp.float32).astype(float)
        values = [row[entry] for row in page.values]
        if self.amplitude is not None:
            values[self.amplitude] *= jnp.where(key & 256, -nearness, nearness) / page.lengths[entry]
        return Match(values, page.groups[entry], key > 0)


def build_dictionary(problem: FitProblem) -> Dictionary:
    """Choose entries from many candidates, each as far as possible from those before it."""
    model, free = problem.model, problem.free
    # A measured input differs in every voxel, so no shared signal says anything about one.
    shaping = [] if problem.model.measures_input else [name for name in free if name != model.amplitude]
    main = [name for name in shaping if not model.parameters[name].nuisance] or shaping
    likely = problem if len(main) < 2 else replace(problem, bounds={name: _likely(problem, name) for name in main})
    sets = [_Candidates.of(likely, main), *([_Candidates.of(problem, shaping)] if len(shaping) > 1 else [])]
    folded = problem.magnitude and any(bool((found.atoms < -1e-9).any()) for found in sets)
    size = max(_ENTRIES[min(len(main), 3) - 1], 32 * folded, 64 * (problem.freedom > 24)) if shaping else 1
    pages, radii = zip(*(found.page(problem, folded, size) for found in sets), strict=True)
    if coarse := radii[0] > _COARSE:
        pages = tuple(found.page(problem, folded, _MOST)[0] for found in sets)
    wide = pages[-1]._replace(groups=pages[-1].groups << _GROUPS * (len(pages) - 1))
    return Dictionary(
        Page(*map(np.stack, zip(pages[0], wide, strict=True))),
        amplitude=free.index(model.amplitude) if model.amplitude in free else None,
        scalable=model.amplitude is not None,
        grouped=folded or len(shaping) > 1 or bool(coarse),
        folded=folded,
    )


def candidates(problem: FitProblem, names: Sequence[str], count: int) -> dict[str, np.ndarray]:
    """`count` sets of parameter values, spread across the bounds."""
    return {name: _scaled(problem, name, unit) for name, unit in zip(names, spread(count, len(names)).T, strict=True)}


@dataclass(frozen=True)
class _Candidates:
    """Signals for many values of some parameters. `cells` numbers the halves of their ranges that each lies in."""

    atoms: np.ndarray
    lengths: np.ndarray
    values: Mapping[str, np.ndarray]
    cells: np.ndarray

    @classmethod
    def of(cls, problem: FitProblem, names: Sequence[str]) -> "_Candidates":
        count = _CANDIDATES if names else 1
        typical = {name: np.clip(problem.model.parameters[name].centre, *problem.limits(name)) for name in problem.free}
        values = {name: np.full(count, value) for name, value in typical.items()} | candidates(problem, names, count)
        signals = (predict(problem.scan, {**problem.known, **values}) / problem.sigma[:, None]).reshape(count, -1)
        lengths = np.nan_to_num(np.sqrt(np.einsum("es,es->e", signals, signals)), posinf=0)
        if not lengths.max() > 0:
            raise InputError(f"This scan gives no {problem.model.name} signal. Check its settings and the bounds.")
        kept = lengths > 1e-4 * lengths.max()
        parts = 2 if len(names) > 1 else 4
        cells = (spread(count, len(names)) * parts).astype(int) @ parts ** np.arange(len(names))
        values = {name: column[kept] for name, column in values.items()}
        return cls(signals[kept] / lengths[kept, None], lengths[kept], values, cells[kept])

    def page(self, problem: FitProblem, folded: bool, size: int) -> tuple[Page, float]:
        """A page of these candidates, and the largest distance from any of them to it, as a fraction."""
        atoms, groups = self.atoms, self.cells
        if folded:
            patterns = (atoms < 0) @ np.random.default_rng(0).random(atoms.shape[1])
            atoms, groups = abs(atoms), np.unique(patterns, return_inverse=True)[1]
        groups = np.int32(1) << (groups % _GROUPS).astype(np.int32)
        points = atoms if problem.model.amplitude else atoms * (self.lengths / self.lengths.max())[:, None]
        chosen, radius = _cover(points, groups, size)
        values = np.array([column[chosen] for column in self.values.values()])
        page = Page(atoms[chosen].astype("float32"), self.lengths[chosen], values, groups[chosen])
        return page, radius


def _likely(problem: FitProblem, name: str) -> tuple[float, float]:
    """A parameter's typical range, half as wide again, within its bounds."""
    (floor, ceiling), expected = problem.limits(name), problem.model.parameters[name].expected
    if expected is None or not np.ndim(expected):
        return floor, ceiling
    low, high = np.ravel(expected)
    low, high = low * (high / low) ** _WIDER if floor > 0 else low + (high - low) * _WIDER
    margin = 0.1 * (ceiling - floor) if floor <= 0 and np.isfinite(ceiling - floor) else 0  # a start on a bound sticks
    low, high = max(low, floor + margin), min(high, ceiling - margin)
    return (low, high) if low < high else (floor, ceiling)


def _scaled(problem: FitProblem, name: str, unit: np.ndarray) -> np.ndarray:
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
