"""Points of tissue that stand for a prior: for an average over it, and for its worst case."""

from collections.abc import Mapping
from functools import reduce
from typing import NamedTuple

import numpy as np

from spinplan.core.priors import Distribution, Samples
from spinplan.numerics.spread import spread

#: Nodes along each axis of a product rule, by the number of axes. More axes take scattered points.
_NODES = {1: 24, 2: 10, 3: 5}
_SCATTERED = 256
#: Every corner of a prior is tried, up to so many. Beyond that, this many are drawn.
_MOST_CORNERS = 1024

#: A number or a distribution for each parameter.
Priors = Mapping[str, float | Distribution]


class Points(NamedTuple):
    """Tissue values, each with one entry a point, and weights that sum to 1."""

    values: dict[str, np.ndarray]
    weights: np.ndarray


def ranges_of(priors: Priors) -> dict[str, Distribution]:
    """The priors that are not one value."""
    return {name: prior for name, prior in priors.items() if isinstance(prior, Distribution)}


def axes_of(priors: Priors) -> list[str]:
    """The ways in which the tissue varies independently."""
    return list(dict.fromkeys(_axis(name, prior) for name, prior in ranges_of(priors).items()))


def quantiles(priors: Priors, fractions: np.ndarray) -> dict[str, np.ndarray]:
    """Each parameter at these quantiles (points, axes)."""
    axes = axes_of(priors)
    values = {}
    for name, prior in priors.items():
        if isinstance(prior, Distribution):
            values[name] = prior.quantile(fractions[:, axes.index(_axis(name, prior))])
        else:
            values[name] = np.full(len(fractions), prior)
    return values


def averaging_points(priors: Priors, is_smooth: bool) -> Points:
    """Gauss-Lobatto nodes on one axis, or on a few where the cost `is_smooth`; else evenly scattered points."""
    axes = len(axes_of(priors))
    sampled = [prior for prior in priors.values() if isinstance(prior, Samples)]
    if sampled and axes == 1:
        count = min(len(sampled[0].values), _SCATTERED)
        return _equally_weighted(priors, (np.arange(count)[:, None] + 0.5) / count)
    if sampled or axes > max(_NODES) or (axes > 1 and not is_smooth):
        return _equally_weighted(priors, spread(_SCATTERED, axes))
    rules = {name: prior.quadrature(_NODES[axes]) for name, prior in ranges_of(priors).items()}
    weights = reduce(np.multiply.outer, [weights for _, weights in rules.values()], np.ones(1)).ravel()
    nodes = np.meshgrid(*(nodes for nodes, _ in rules.values()), indexing="ij")
    ranged = {name: values.ravel() for name, values in zip(rules, nodes, strict=True)}
    return Points(quantiles(priors, np.zeros((len(weights), axes))) | ranged, weights)


def corner_fractions(priors: Priors) -> np.ndarray:
    """The quantiles (corners, axes) of the extremes, each 0 or 1."""
    axes = len(axes_of(priors))
    if 2**axes <= _MOST_CORNERS:
        binary_digits = (np.arange(2**axes)[:, None] >> np.arange(axes)) & 1
        return binary_digits.astype(float)
    drawn = np.random.default_rng(0).integers(2, size=(_MOST_CORNERS, axes)).astype(float)
    drawn[0], drawn[-1] = 0, 1
    return drawn


def _axis(name: str, prior: Distribution) -> str:
    """All samples share one axis, which keeps them paired."""
    return Samples.name if isinstance(prior, Samples) else name


def _equally_weighted(priors: Priors, fractions: np.ndarray) -> Points:
    return Points(quantiles(priors, fractions), np.full(len(fractions), 1 / len(fractions)))
