"""The maps of a result, each with its colours and limits, grouped into views that are shown side by side."""

from dataclasses import dataclass, replace

import numpy as np

from spinplan.analysis.comparison import REFERENCE, Comparison
from spinplan.base.text import labelled
from spinplan.core.status import Status
from spinplan.fitting.maps import Maps
from spinplan.report.colours import RELAXATION_MAPS, colour_map, palette
from spinplan.report.layout import Layout

#: Limits closer than this share of their size are equal but for rounding.
_FLAT = 1e-5
#: Where a map fades another, voxels fainter than this are mostly noise, which must not set the limits.
_FAINT = 0.25
#: The colours of the misfit reach at least this many sigma, so that a good fit looks dark.
_CLEAR_MISFIT = 3.0
#: The colours of the noise reach this multiple of its level, so that even noise does not look off the scale.
_NOISE_ROOM = 1.5
#: So many values settle the limits and the histogram of a map, and a tenth of them still do.
_SAMPLED = 200_000
#: The share of an image's values that its grey scale spans. The few brightest would darken the rest.
SHOWN_SHARE = 0.995


@dataclass(frozen=True, eq=False)
class Layer:
    """A map, and how to colour it.

    Attributes:
        title: The quantity, with its unit.
        values: NaN where there is none. Of complex ones, the magnitude is shown.
        colours: The name of the colour map.
        limits: The values at its ends.
        opacity: Fades this map where that one is low.
        fine: It is read closely, and not only glanced at.
    """

    title: str
    values: np.ndarray
    colours: str
    limits: tuple[float, float]
    opacity: Layer | None = None
    fine: bool = False

    @property
    def is_status(self) -> bool:
        """Whether the values are `Status` codes."""
        return self.colours == "status"

    def picture(self, layout: Layout, index: int) -> np.ndarray:
        """One slice, (rows, columns)."""
        return _real(layout.picture(self.values, index))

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


def sample(values: np.ndarray) -> np.ndarray:
    """The finite values of a map, or their magnitudes if they are complex; of a large one, some at random."""
    values = np.asarray(values)
    rng = np.random.default_rng(0)
    if values.size > _SAMPLED:
        drawn = values[np.unravel_index(rng.integers(values.size, size=_SAMPLED), values.shape)]
        if np.isfinite(drawn).sum() > _SAMPLED / 10:
            return _real(drawn[np.isfinite(drawn)])
    flat = np.ravel(values, "K")
    flat = _real(flat[np.isfinite(flat)])
    return flat if flat.size <= _SAMPLED else flat[rng.integers(flat.size, size=_SAMPLED)]


def in_regions(values: np.ndarray, labels: np.ndarray | None) -> np.ndarray:
    """The values under any label, since those are the ones of interest; all, if no labelled voxel has a value."""
    if labels is None:
        return values
    labelled_values = np.asarray(values).T[np.asarray(labels).T != 0]  # Transposed, a NIfTI is read in memory order.
    return labelled_values if np.isfinite(labelled_values).any() else values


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


def estimate_layer(maps: Maps, name: str) -> Layer:
    """One map, with limits that suit its regions if it has any."""
    unit, limits = maps.unit(name), window(in_regions(maps[name], maps.labels))
    return Layer(labelled(name, unit), maps[name], colour_map(name, unit), limits, fine=name in maps.targets)


def fit_views(maps: Maps) -> Views:
    """Each map with its standard error and the status, targets first."""
    status = Layer("status", maps.status, "status", (0, len(Status) - 1))
    views: Views = {}
    for name in targets_first(maps):
        unit, errors = maps.unit(name), maps.sd[name]
        estimate = estimate_layer(maps, name)
        limits = window(in_regions(errors, maps.labels), 0, 0.95)
        error = Layer(labelled(f"standard error of {name}", unit), errors, "magma", limits)
        views[name] = [estimate, *([error] if sample(errors).size else []), status]
    target, amplitude = maps.targets[0], maps.scan.model.amplitude
    if maps.scan.model.input and amplitude and amplitude in maps and amplitude != target:
        estimate, weight = views[target][0], views[amplitude][0]
        opacity = replace(weight, colours="inferno", limits=window(weight.values, 0))
        limits = window(np.where(opacity.fractions(opacity.values) > _FAINT, estimate.values, np.nan))
        faded = replace(estimate, title=f"{estimate.title}, opacity {amplitude}", limits=limits, opacity=opacity)
        return {f"{target} with {amplitude}": [faded, opacity, status], **views}
    return views


def fit_checks(maps: Maps, data: np.ndarray | None) -> dict[str, Layer]:
    """What a fit can be checked by, where it has them: the "image", which no mask has cut, "misfit" and "sigma"."""
    checks = {} if data is None else {"image": _brightest(maps, data)}
    if maps.misfit is not None:
        high = max(window(in_regions(maps.misfit, maps.labels), 0)[1], _CLEAR_MISFIT)
        checks["misfit"] = Layer("misfit (× sigma)", maps.misfit, "inferno", (0, high))
    if maps.noise_map is not None:
        limits = window(_NOISE_ROOM * sample(maps.noise_map), 0)
        checks["sigma"] = Layer("noise (sigma)", maps.noise_map, "cividis", limits)
    return checks


def comparison_views(comparison: Comparison) -> Views:
    """Each map beside the reference and its error; without a reference, all side by side. They share their limits."""
    images = compared(comparison)
    limits = window(np.concatenate([sample(in_regions(x, comparison.labels)) for x in images.values()]))
    colours = colour_map(comparison.name, comparison.unit)
    unit = comparison.unit
    layers = {label: Layer(labelled(label, unit), x, colours, limits, fine=True) for label, x in images.items()}
    if comparison.reference is None:
        return {comparison.name: list(layers.values())}
    errors = {label: 100 * values for label, values in comparison.error_maps.items()}
    most = window(abs(np.concatenate([sample(values) for values in errors.values()])), 0)[1]
    return {
        label: [layers[label], layers[REFERENCE], Layer("error (%)", values, "vik", (-most, most), fine=True)]
        for label, values in errors.items()
    }


def compared(comparison: Comparison) -> dict[str, np.ndarray]:
    """The maps of a comparison by label, the reference last."""
    return {**comparison.maps, **({} if comparison.reference is None else {REFERENCE: comparison.reference})}


def _brightest(maps: Maps, data: np.ndarray) -> Layer:
    """The measurement of the first channel with the most signal."""
    first = data[..., 0, :] if maps.scan.model.channels else data
    size = maps.status.size
    voxels = np.unravel_index(np.random.default_rng(0).integers(size, size=_SAMPLED // 100), first.shape[:-1] or (1,))
    brightest = int(np.nansum(abs(np.atleast_2d(first)[voxels].astype(complex)), axis=0).argmax())
    image = first[..., brightest]
    title = f"image {brightest + 1} of {maps.scan.count}"
    return Layer(title, image, "gray", window(image, share=SHOWN_SHARE))


def _real(values: np.ndarray) -> np.ndarray:
    return abs(values) if np.iscomplexobj(values) else values
