"""Figures of a fit or a comparison."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap, Normalize
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from matplotlib.ticker import MaxNLocator

from spinplan.analysis.backdrop import Backdrop
from spinplan.analysis.comparison import Comparison
from spinplan.base.errors import InputError, choose
from spinplan.base.text import labelled
from spinplan.core.abscissa import abscissa
from spinplan.core.status import Status
from spinplan.fitting.maps import Maps
from spinplan.report.anatomy import Anatomy, Unmatched
from spinplan.report.charts import TEXT, Chart, colour, legend, name_axes, panels
from spinplan.report.colours import NO_VALUE
from spinplan.report.layers import (
    Layer,
    compared,
    comparison_views,
    fit_views,
    in_regions,
    sample,
    targets_first,
    window,
)
from spinplan.report.layout import Layout, central
from spinplan.report.traces import Traces

#: More dots than this hide one another, and make a page large.
_MOST_DOTS = 4000


def maps(
    result: Maps | Comparison,
    name: str | None = None,
    *,
    slice: int | None = None,
    affine: np.ndarray | None = None,
    anatomy: np.ndarray | None = None,
    anatomy_affine: np.ndarray | None = None,
) -> Figure:
    """One slice of a map with its error and status, or of a compared map with the reference and its error.

    By default it is the central slice of the first target. The other arguments are those of `fit_page`.
    """
    result = with_geometry(result, affine, anatomy, anatomy_affine)
    views = fit_views(result) if isinstance(result, Maps) else comparison_views(result)
    layers = choose(views, name or next(iter(views)), "map")
    layout = Layout.of(layers[0].values.shape, result.affine)
    index = central(layout.occupancy(np.isfinite(layers[0].values))) if slice is None else slice
    if not 0 <= index < layout.shape[0]:
        raise InputError(f"There is no slice {index}; they run from 0 to {layout.shape[0] - 1}.")
    try:
        under = None if result.anatomy is None else Anatomy.under(layout, result.affine, *result.anatomy, [index])
    except Unmatched as reason:
        raise InputError(f"The anatomy cannot be shown: {reason}.") from reason
    figure = Chart(figsize=(3.8 * len(layers), 3.2), layout="constrained")
    for axes, layer in zip(figure.subplots(1, len(layers), squeeze=False)[0], layers, strict=True):
        draw_layer(axes, layer, layout, index, under)
    return figure


def histograms(result: Maps | Comparison) -> Figure:
    """The spread of each map's values over the good voxels of any regions, without the extreme 0.5% at each end."""
    if isinstance(result, Maps):
        groups = {labelled(name, result.unit(name)): {name: result[name]} for name in targets_first(result)}
    else:
        groups = {labelled(result.name, result.unit): compared(result)}
    figure, all_axes = panels(len(groups), height=2.3)
    for axes, (title, images) in zip(all_axes, groups.items(), strict=True):
        samples, outlines = {label: sample(in_regions(values, result.labels)) for label, values in images.items()}, {}
        pooled = np.concatenate(list(samples.values()))
        edges = np.linspace(*window(pooled, share=0.995), int(np.clip(np.sqrt(pooled.size), 10, 60)) + 1)
        for index, (label, values) in enumerate(samples.items()):
            shares = 100 * np.histogram(values, edges)[0] / max(values.size, 1)
            outlines[label] = axes.stairs(shares, edges, fill=len(images) == 1, color=colour(index), linewidth=1.4)
        name_axes(axes, title, "voxels (%)")
    if len(outlines) > 1:
        legend(figure, outlines)
    return figure


def residuals(result: Maps) -> Figure:
    """The mean residual of each measurement over bright voxels, in percent of the signal."""
    if result.residuals is None:
        raise InputError("No voxel gave an estimate, so there are no residuals.")
    scan, rows = result.scan, 100 * np.atleast_2d(result.residuals)
    name, settings, setting_label = abscissa(scan)
    figure, all_axes = panels(len(rows), height=2.3)
    for axes, channel, row in zip(all_axes, scan.model.channels or ("",), rows, strict=True):
        axes.bar(np.arange(1, len(row) + 1), row, color=colour(0), width=0.7)
        axes.axhline(0, color="#374151", linewidth=0.8)
        # A floor on the limits keeps a good fit looking like one.
        axes.set_ylim(np.array([-1.1, 1.1]) * np.max(abs(rows[np.isfinite(rows)]), initial=2))
        axes.xaxis.set_major_locator(MaxNLocator(10, integer=True, steps=[1, 2, 5, 10]))
        label = f"{channel} frame" if channel else "measurement"
        if name is not None:
            numbers = [int(tick) for tick in axes.get_xticks() if 1 <= tick <= scan.count]
            axes.set_xticks(numbers, [f"{each}\n{settings[each - 1]:.4g}" for each in numbers])
            label += f", and its {setting_label}"
        name_axes(axes, label, "data − fit (%)")
    return figure


def voxel(result: Maps, data: np.ndarray | None = None, index: Sequence[int] = ()) -> Figure:
    """The data of the voxel at `index`, and its fitted curve. `data` stands in for that which the maps hold."""
    grid, traces = result.status.shape, Traces.of(result, data)
    if len(index) != len(grid) or not all(0 <= i < length for i, length in zip(index, grid, strict=True)):
        raise InputError(f"{tuple(index)} is not a voxel of a grid of shape {grid}.")
    voxels = np.atleast_1d(np.ravel_multi_index(tuple(index), grid) if grid else 0)
    traces = traces.for_voxels(voxels)
    (measured,), (fitted,) = traces.at(voxels)
    x, drawn = traces.positions
    channels = result.scan.model.channels or ("signal",)
    figure, all_axes = panels(len(channels))
    for channel, (axes, label) in enumerate(zip(all_axes, channels, strict=True)):
        (dots,) = axes.plot(x, measured[channel], "o", color=colour(0), markersize=4)
        style = "-" if traces.is_curve else "x"
        (curve,) = axes.plot(np.sort(drawn), fitted[channel, np.argsort(drawn)], style, color=colour(0))
        name_axes(axes, abscissa(traces.maps.scan).label, label)
    legend(figure, {"data": dots, "fit": curve})
    return figure


def agreement(comparison: Comparison) -> Figure:
    """Each map against the reference, voxel by voxel; at most 4,000 voxels are drawn."""
    if comparison.reference is None:
        raise InputError("This comparison has no reference.")
    figure, all_axes = panels(len(comparison.maps), height=3)
    limits = window(np.concatenate([sample(values) for values in compared(comparison).values()]), share=0.998)
    for index, (axes, (label, values)) in enumerate(zip(all_axes, comparison.maps.items(), strict=True)):
        both = np.flatnonzero(np.isfinite(values) & np.isfinite(comparison.reference))
        both = np.random.default_rng(0).choice(both, min(both.size, _MOST_DOTS), replace=False)
        points = (comparison.reference.flat[both], values.flat[both])
        axes.plot(*points, ".", color=colour(index), markersize=3, alpha=0.35, markeredgewidth=0, rasterized=True)
        axes.plot(limits, limits, color="#111827", linewidth=0.8)
        axes.set(xlim=limits, ylim=limits)
        name_axes(axes, labelled("reference", comparison.unit), labelled(label, comparison.unit))
    return figure


def regression(comparison: Comparison) -> Figure:
    """Each region's rate against its concentration, with the fitted lines."""
    if not comparison.regression:
        raise InputError("This comparison has no concentrations.")
    figure, (axes,) = panels(1)
    x, handles = np.array(list(comparison.concentrations.values())), {}
    for index, (label, line) in enumerate(comparison.regression.items()):
        (handles[label],) = axes.plot(x, comparison.rates[label], "o", color=colour(index), markersize=5)
        axes.plot(x, line.slope * x + line.intercept, color=colour(index), linewidth=1)
    name_axes(axes, "concentration", labelled("rate", comparison.rate_unit))
    legend(figure, handles)
    return figure


def with_geometry[Mapped: Maps | Comparison](
    result: Mapped, affine: np.ndarray | None, anatomy: np.ndarray | None, anatomy_affine: np.ndarray | None
) -> Mapped:
    """A result with whatever is given in place of its own affine and anatomy."""
    if affine is not None:
        result = replace(result, affine=affine)
    return result if anatomy is None else replace(result, anatomy=Backdrop(anatomy, anatomy_affine))


def draw_layer(axes: Axes, layer: Layer, layout: Layout, index: int, anatomy: Anatomy | None = None) -> None:
    """Draw one slice of a layer, with its colour bar."""
    _, rows, columns = layout.shape
    place = {"extent": (0, columns, rows, 0), "aspect": layout.aspect, "interpolation": "nearest"}
    ground, stripes = NO_VALUE
    axes.set(xticks=[], yticks=[])
    axes.add_patch(Rectangle((0, 0), columns, rows, facecolor=ground, edgecolor=stripes, hatch="////", zorder=-1))
    if anatomy:
        low, high = anatomy.layer.limits
        axes.imshow(anatomy.picture(index, anatomy.zoom), cmap="gray", vmin=low, vmax=high, **place)  # type: ignore[arg-type]
    coded, fade = layer.is_status, layer.opacity
    limits = (-0.5, len(Status) - 0.5) if coded else layer.limits
    scale = ScalarMappable(Normalize(*limits), ListedColormap(layer.palette))
    picture = scale.to_rgba(layer.picture(layout, index))
    if fade:
        strength = np.nan_to_num(fade.fractions(fade.picture(layout, index)))[..., None]
        faded = np.s_[..., 3:] if anatomy else np.s_[..., :3]  # into the anatomy, or else into black
        picture[faded] *= strength
    axes.imshow(picture, **place)  # type: ignore[arg-type]
    axes.set_title(layer.title, **TEXT)
    bar = axes.figure.colorbar(scale, cax=axes.inset_axes((1.03, 0, 0.05, 1)))
    bar.ax.tick_params(labelsize=8)
    if coded:
        bar.set_ticks(list(Status), labels=[code.label for code in Status])
