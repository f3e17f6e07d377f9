"""The maps of a result, each with its colours and limits, grouped into views that are shown side by side."""

from dataclasses import dataclass, replace

import numpy as np

from spinplan.analysis.comparison import REFERENCE, Comparison
from spinplan.base.text import labelled
from spinplan.core.status import Status
from spinplan.fitting.maps import Maps
from spinplan.report.colours import RELAXATION_MAPS, colour_map, palette

#: Limits closer than this share of their size are equal but for rounding.
_FLAT = 1e-5
#: Where a map fades another, voxels fainter than this are mostly noise, which must not set the limits.
_FAINT = 0.25


@dataclass(frozen=True, eq=False)
class Layer:
    """A map, NaN where it has no value, and how to colour it. `opacity` fades it where another map is low."""

    title: str
    values: np.ndarray
    colours: str
    limits: tuple[float, float]
    opacity: "Layer | None" = None

    @property
    def palette(self) -> np.ndarray:
        """The colours (levels, 3) of evenly spaced values from one limit to the other.

        As the relaxometry consensus asks, equal steps of colour are equal ratios of a relaxation time or rate, down to
        1/e of the upper limit; below that they are equal differences.
        """
        colours = palette(self.colours)
        if self.colours not in RELAXATION_MAPS or self.limits[1] <= 0:
            return colours
        ratios = np.linspace(*self.limits, len(colours)) * np.exp(1) / self.limits[1]
        places = np.minimum(ratios, 1) + np.log(np.maximum(ratios, 1))
        return colours[np.rint((places - places[0]) / np.ptp(places) * (len(colours) - 1)).astype(int)]

    def fractions(self, values: np.ndarray) -> np.ndarray:
        """Where `values` lie between the limits, from 0 to 1."""
        return np.clip((values - self.limits[0]) / (self.limits[1] - self.limits[0]), 0, 1)


Views = dict[str, list[Layer]]


def sample(values: np.ndarray, most: int = 200_000) -> np.ndarray:
    """The finite values of a map; of a large one, `most` of them at random."""
    flat = np.ravel(values, "K")
    flat = flat[np.isfinite(flat)]
    return flat if flat.size <= most else flat[np.random.default_rng(0).integers(flat.size, size=most)]


def window(values: np.ndarray, low: float | None = None, share: float = 0.98) -> tuple[float, float]:
    """Round limits that leave out the extremes of a map. They are never equal."""
    finite = sample(values).astype(float)
    start, end = np.quantile(finite, [1 - share, share]) if finite.size else (0.0, 1.0)
    start = start if low is None else low
    if end - start <= _FLAT * abs(end):
        margin = abs(end) / 10 or 1
        end = max(start, end) + margin
        start = start - margin if low is None else start
    step = 10 ** np.floor(np.log10((end - start) / 4))
    return float(np.floor(start / step) * step), float(np.ceil(end / step) * step)


def targets_first(maps: Maps) -> list[str]:
    """The names of the maps, in the order in which they are shown."""
    return list(dict.fromkeys([*maps.targets, *maps]))


def fit_views(maps: Maps) -> Views:
    """Each map with its standard error and the status, targets first."""
    status = Layer("status", maps.status, "status", (0, len(Status) - 1))
    views: Views = {}
    for name in targets_first(maps):
        unit, errors = maps.unit(name), maps.sd[name]
        estimate = Layer(labelled(name, unit), maps[name], colour_map(name, unit), window(maps[name]))
        error = Layer(labelled(f"standard error of {name}", unit), errors, "magma", window(errors, 0, 0.95))
        views[name] = [estimate, *([error] if np.isfinite(errors).any() else []), status]
    target, amplitude = maps.targets[0], maps.scan.model.amplitude
    if maps.scan.model.input and amplitude and amplitude in maps and amplitude != target:
        estimate, weight = views[target][0], views[amplitude][0]
        opacity = replace(weight, colours="inferno", limits=window(weight.values, 0))
        limits = window(np.where(opacity.fractions(opacity.values) > _FAINT, estimate.values, np.nan))
        faded = replace(estimate, title=f"{estimate.title}, opacity {amplitude}", limits=limits, opacity=opacity)
        return {f"{target} with {amplitude}": [faded, opacity, status], **views}
    return views


def comparison_views(comparison: Comparison) -> Views:
    """Each map beside the reference and its error; without a reference, all side by side. They share their limits."""
    images = compared(comparison)
    limits = window(np.concatenate([sample(values) for values in images.values()]))
    colours = colour_map(comparison.name, comparison.unit)
    layers = {label: Layer(labelled(label, comparison.unit), x, colours, limits) for label, x in images.items()}
    if comparison.reference is None:
        return {comparison.name: list(layers.values())}
    errors = {label: 100 * values for label, values in comparison.error_maps.items()}
    most = window(abs(np.concatenate([sample(values) for values in errors.values()])), 0)[1]
    return {
        label: [layers[label], layers[REFERENCE], Layer("error (%)", values, "vik", (-most, most))]
        for label, values in errors.items()
    }


def compared(comparison: Comparison) -> dict[str, np.ndarray]:
    """The maps of a comparison by label, the reference last."""
    return {**comparison.maps, **({} if comparison.reference is None else {REFERENCE: comparison.reference})}
