"""Starting values for any model: the nearest of a few signals that cover the bounds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from spinplan.base.engine import STATIC, Array
from spinplan.base.errors import InputError
from spinplan.core.simulation import predict
from spinplan.fitting.kernel.candidates import candidates, likely_range, typical_value
from spinplan.fitting.problem import FitProblem
from spinplan.noise import Numbers
from spinplan.numerics.cholesky import total
from spinplan.numerics.spread import spread

_CANDIDATES = 2048
#: The groups on a page. Each is one bit, so that those of both pages fit in an integer.
_GROUPS = 15
#: The entries on a page for one, two, and more parameters besides the amplitude.
_ENTRIES = (32, 64, 256)
#: Likewise, the parts that each one's range is cut into, to make the groups.
_PARTS = (4, 3, 2)
#: Signals that are folded, or have more degrees of freedom than this, get at least so many entries: a better start
#: saves them more than the matching costs.
_FOLDED_ENTRIES, _LONG_ENTRIES, _LONG_SIGNAL = 32, 64, 24
#: A page that is further than this from some signal, as for a model that oscillates, gets the most entries.
_COARSE = 0.2
#: A signal this much weaker than the strongest is no use as a start.
_TOO_WEAK = 1e-4
#: A unit signal is negative once it lies this far below zero, and not by rounding.
_NEGATIVE = -1e-9

#: The low bits of a key hold an entry, and the next the sign of its overlap with the data.
_ENTRY_BITS = 8
_MOST_ENTRIES = _SIGN_BIT = 1 << _ENTRY_BITS
_ENTRY_MASK, _LOW_BITS = _SIGN_BIT - 1, 2 * _SIGN_BIT - 1


class Match(NamedTuple):
    """For each voxel: parameter values, the entry's group, and whether any entry was left to find."""

    values: list[Array]
    group: Array
    found: Array


class Page(NamedTuple):
    """Unit signals (entries, samples), with their lengths, parameter values (parameters, entries) and groups.

    Different groups may lie in different basins of the cost.
    """

    atoms: Numbers
    lengths: Numbers
    values: Numbers
    groups: Numbers


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Dictionary:
    """Two pages, stacked: one of likely tissue, with typical nuisance parameters, and one across all bounds.

    Attributes:
        scaling: The places, among the free parameters, of the amplitude and of those that grow with it.
        scalable: The model has an amplitude, so only a signal's shape has to match.
        grouped: The cost may have several minima.
        folded: The data is the size of a signal that changes sign. Each pattern of signs is then a group.
    """

    pages: Page
    scaling: tuple[int, ...] = field(metadata=STATIC)
    scalable: bool = field(metadata=STATIC)
    grouped: bool = field(metadata=STATIC)
    folded: bool = field(metadata=STATIC)

    def page(self, index: Array | int) -> Page:
        """One page."""
        return Page(*(part[index] for part in self.pages))

    def nearest(self, page: Page, data: Array, kept: Array | None, tried: Array | int) -> Match:
        """The entry nearest to real `data` (samples, voxels) among the groups not `tried`, scaled to the data.

        The low bits of each entry's nearness are overwritten with its number and sign, so that a plain maximum finds
        all three. That is much faster than `argmax`.
        """
        data = data.astype(jnp.float32)
        overlap = page.atoms @ data
        # The squared length of each atom within the samples that a voxel keeps.
        share = 1 if kept is None else page.atoms**2 @ kept.astype(jnp.float32) + jnp.float32(_TOO_WEAK) ** 2
        lengths = page.lengths[:, None].astype(jnp.float32)
        if not self.scalable:
            nearness = 1 / abs(total(data**2) + lengths * (lengths * share - 2 * overlap))
        else:
            nearness = abs(overlap) if kept is None else abs(overlap) / jnp.sqrt(share)
        entries = jnp.arange(len(page.atoms), dtype=jnp.int32)[:, None]
        keys = nearness.view(jnp.int32) & ~_LOW_BITS | (overlap < 0).astype(jnp.int32) << _ENTRY_BITS | entries
        key = total(jnp.where(page.groups[:, None] & tried, 0, keys), jnp.maximum)

        entry, size = key & _ENTRY_MASK, (key | _LOW_BITS).view(jnp.float32).astype(float)
        if kept is not None:
            size /= jnp.sqrt(jnp.take_along_axis(jnp.asarray(share), entry[None], axis=0)[0])
        values = [row[entry] for row in page.values]
        for place in self.scaling:
            values[place] *= jnp.where(key & _SIGN_BIT, -size, size) / page.lengths[entry]
        return Match(values, page.groups[entry], key > 0)


def build_dictionary(problem: FitProblem) -> Dictionary:
    """Choose entries from many candidates, each as far as possible from those before it."""
    model, free = problem.model, problem.free
    # A measured input differs in every voxel, so no shared signal says anything about one.
    shaping = [] if model.measures_input else [name for name in free if name != model.amplitude]
    main = [name for name in shaping if not model.parameters[name].nuisance] or shaping
    likely = problem
    if len(main) > 1:
        likely = replace(problem, bounds={name: likely_range(problem, name) for name in main})
    sets = [_Candidates.of(likely, main)]
    if len(shaping) > 1:
        sets.append(_Candidates.of(problem, shaping))

    folded = problem.magnitude and any(bool((each.atoms < _NEGATIVE).any()) for each in sets)
    size = _page_size(problem, len(main), folded)
    pages, radii = zip(*(each.page(problem, folded, size) for each in sets), strict=True)
    is_coarse = radii[0] > _COARSE
    if is_coarse:
        pages = tuple(each.page(problem, folded, _MOST_ENTRIES)[0] for each in sets)
    wide = pages[-1]._replace(groups=pages[-1].groups << _GROUPS * (len(pages) - 1))
    scaling = [free.index(name) for name in model.scaling_parameters if name in free]
    is_in_basin = bool(basin := problem.scan.basin) and all(problem.limits(name) == basin[name] for name in basin)
    return Dictionary(
        Page(*map(np.stack, zip(pages[0], wide, strict=True))),
        scaling=tuple(scaling) if model.amplitude in free else (),
        scalable=model.amplitude is not None,
        grouped=not is_in_basin and (folded or len(shaping) > 1 or is_coarse),
        folded=folded,
    )


def _page_size(problem: FitProblem, parameters: int, folded: bool) -> int:
    if not parameters:
        return 1
    size = _ENTRIES[min(parameters, len(_ENTRIES)) - 1]
    if folded:
        size = max(size, _FOLDED_ENTRIES)
    if problem.freedom > _LONG_SIGNAL:
        size = max(size, _LONG_ENTRIES)
    return size


@dataclass(frozen=True)
class _Candidates:
    """Signals for many values of some parameters. `cells` numbers the parts of their ranges that each lies in."""

    atoms: np.ndarray
    lengths: np.ndarray
    values: Mapping[str, np.ndarray]
    cells: np.ndarray

    @classmethod
    def of(cls, problem: FitProblem, names: Sequence[str]) -> _Candidates:
        count = _CANDIDATES if names else 1
        values = {name: np.full(count, typical_value(problem, name)) for name in problem.free}
        values |= candidates(problem, names, count)
        signals = (predict(problem.scan, {**problem.known, **values}) / problem.sigma[:, None]).reshape(count, -1)
        lengths = np.nan_to_num(np.sqrt(np.einsum("es,es->e", signals, signals)), posinf=0)
        if not lengths.max() > 0:
            raise InputError(f"This scan gives no {problem.model.name} signal. Check its settings and the bounds.")
        kept = lengths > _TOO_WEAK * lengths.max()
        parts = _PARTS[min(len(names), len(_PARTS)) - 1]
        cells = (spread(count, len(names)) * parts).astype(int) @ parts ** np.arange(len(names))
        values = {name: column[kept] for name, column in values.items()}
        return cls(signals[kept] / lengths[kept, None], lengths[kept], values, cells[kept])

    def page(self, problem: FitProblem, folded: bool, size: int) -> tuple[Page, float]:
        """A page of these candidates, and the largest distance from any of them to it, as a fraction."""
        atoms, groups = self.atoms, self.cells
        if folded:
            patterns = (atoms < 0) @ np.random.default_rng(0).random(atoms.shape[1:])  # a number for each pattern
            patterns = np.where(patterns > 0, patterns, -self.cells)  # Signals that never change sign keep their cells.
            atoms, groups = abs(atoms), np.unique(patterns, return_inverse=True)[1]
        groups = np.int32(1) << (groups % _GROUPS).astype(np.int32)
        points = atoms if problem.model.amplitude else atoms * (self.lengths / self.lengths.max())[:, None]
        chosen, radius = _cover(points, groups, size)
        values = np.array([column[chosen] for column in self.values.values()])
        return Page(atoms[chosen].astype("float32"), self.lengths[chosen], values, groups[chosen]), radius


def _cover(points: np.ndarray, groups: np.ndarray, count: int) -> tuple[np.ndarray, float]:
    """Farthest-point sampling, and the largest distance from any point to a chosen one in its group."""
    squares = np.einsum("es,es->e", points, points)
    chosen = [0]
    gap = np.full(len(points), 4.0)  # the squared distance between opposite unit vectors
    for _ in range(count):
        last = chosen[-1]
        np.minimum(gap, squares + squares[last] - 2 * (points @ points[last]), out=gap, where=groups == groups[last])
        chosen.append(int(gap.argmax()))
    return np.array(chosen[:-1]), float(np.sqrt(max(gap.max(), 0)))
