"""What the slice viewer shows of a fit or a comparison, one slice at a time. `viewer.js` draws it.

The app asks for slices and voxels as they are looked at. A report holds as many as fit: see `embedding.py`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from spinplan.analysis.comparison import Comparison
from spinplan.analysis.scores import RegionStatistics
from spinplan.base.text import labelled
from spinplan.core.status import Status
from spinplan.fitting.maps import Maps
from spinplan.report.anatomy import Anatomy, Unmatched
from spinplan.report.colours import RELAXATION_MAPS, palette
from spinplan.report.layers import Layer, Views, compared, comparison_views, fit_checks, fit_views, targets_first
from spinplan.report.layout import Layout, central
from spinplan.report.packing import TRACE_STEPS, encoded, packed_picture, packed_traces, picture_scale
from spinplan.report.traces import Traces

#: The bits kept of a map that is read closely, and of one that is only glanced at: steps of 0.4% and 6% at most.
_FINE_BITS, _ROUGH_BITS = 8, 4
#: The most regions that a picture can number.
_MOST_REGIONS = 2**16 - 1


@dataclass(frozen=True)
class Viewer:
    """What a viewer shows.

    Attributes:
        layout: Where each voxel lies on the screen.
        views: By name, the layers that are shown together.
        readings: By label, a map and its standard error (or None), to list for a clicked voxel.
        present: The voxels that have something to list.
        traces: The data and the fitted curve of each voxel, to plot for a clicked one.
        anatomy: An image to draw under the maps.
        labels: The numbered regions, to outline.
        names: The name of each of those, by its number, in rising order.
        side_by_side: At first the layers are equally large, and not the first larger than the rest.
        notes: What could not be shown, and why.
    """

    layout: Layout
    views: Views
    readings: Mapping[str, tuple[np.ndarray, np.ndarray | None]]
    present: np.ndarray
    traces: Traces | None = None
    anatomy: Anatomy | None = None
    labels: np.ndarray | None = None
    names: Mapping[int, str] = field(default_factory=dict)
    side_by_side: bool = False
    notes: tuple[str, ...] = ()

    @classmethod
    def of_fit(cls, maps: Maps, layout: Layout, data: ArrayLike | None = None) -> Viewer:
        """Each map beside its error, its status, and what there is to check them by. `data` stands in for its own."""
        traces = None if data is None and maps.data is None else Traces.of(maps, data)
        checks = fit_checks(maps, None if traces is None else traces.data)
        views = {name: [*layers, *checks.values()] for name, layers in fit_views(maps).items()}
        readings: dict[str, tuple[np.ndarray, np.ndarray | None]] = {
            labelled(name, maps.unit(name)): (maps[name], maps.sd[name]) for name in targets_first(maps)
        }
        readings |= {layer.title: (layer.values, None) for name, layer in checks.items() if name != "image"}
        present = (maps.status != Status.OUTSIDE_MASK) & (maps.status != Status.NO_SIGNAL)
        anatomy, notes = _anatomy(maps, layout, present)
        names = _names(maps.region_statistics)
        return cls(layout, views, readings, present, traces, anatomy, maps.labels, names, notes=notes)

    @classmethod
    def of_comparison(cls, comparison: Comparison, layout: Layout) -> Viewer:
        """Each map beside the reference and its error, or beside the others."""
        images = compared(comparison)
        present = np.any([np.isfinite(values) for values in images.values()], axis=0)
        readings = {labelled(label, comparison.unit): (values, None) for label, values in images.items()}
        anatomy, notes = _anatomy(comparison, layout, present)
        views, names = comparison_views(comparison), _names(comparison.regions)
        return cls(layout, views, readings, present, None, anatomy, comparison.labels, names, True, notes)

    @cached_property
    def layers(self) -> list[Layer]:
        """Those of all views, each once."""
        return list(dict.fromkeys(chain.from_iterable(self.views.values())))

    @cached_property
    def occupancy(self) -> np.ndarray:
        """How many voxels of each slice have something to list."""
        return self.layout.occupancy(self.present)

    def description(self, slices: Sequence[int]) -> dict[str, Any]:
        """All that is common to the `slices` on offer, ready for JSON."""
        layout, layers = self.layout, self.layers
        return {
            "grid": layout.grid,
            "shape": layout.shape,
            "aspect": layout.aspect,
            "sides": layout.sides,
            "slices": list(slices),
            "start": central(self.occupancy[list(slices)]),
            "views": [[name, [layers.index(layer) for layer in view]] for name, view in self.views.items()],
            "layers": [_described(layer, layers) for layer in layers],
            "zoom": self.anatomy.zoom if self.anatomy else 0,
            "readings": list(self.readings),
            "regions": list(self.names.values())[:_MOST_REGIONS] if self.labels is not None else [],
            "sideBySide": self.side_by_side,
        }

    def pictures(self, index: int, rough_step: int = 1) -> dict[str, Any]:
        """The pictures of one slice, ready for JSON. Layers that are only glanced at keep one pixel in `rough_step`."""
        voxels = self.layout.voxels(index)
        down, along = (np.diff(edge[:2]).sum() for edge in (voxels[:, 0], voxels[0]))
        packed: dict[str, Any] = {
            "origin": int(voxels[0, 0]),
            "strides": [int(down), int(along)],
            "layers": [self._picture(layer, index, 1 if layer.fine else rough_step) for layer in self.layers],
        }
        if anatomy := self.anatomy:
            under = anatomy.layer.fractions(anatomy.picture(index, anatomy.zoom))
            packed["anatomy"] = encoded(np.nan_to_num(1 + 254 * under).astype(np.uint8))
        if self.labels is not None and self.names:
            labels, numbers = self.layout.picture(self.labels, index, fill=0), list(self.names)[:_MOST_REGIONS]
            places = np.where(np.isin(labels, numbers), 1 + np.searchsorted(numbers, labels), 0)
            packed["regions"] = encoded(places.astype("<u2"))
        return packed

    def numbers(self, index: int, pixels: np.ndarray) -> dict[str, Any]:
        """The values and traces at some `pixels` of a slice, which count along its rows in rising order.

        They are ready for JSON, and each array has the voxels last.
        """
        voxels = self.layout.voxels(index).ravel()[pixels]
        rows = []
        for values, errors in self.readings.values():
            rows.append(np.asarray(values).flat[voxels])
            rows.append(np.full(len(voxels), np.nan) if errors is None else np.asarray(errors).flat[voxels])
        packed: dict[str, Any] = {
            "pixels": encoded(np.diff(pixels, prepend=0).astype("<u4")),
            "values": encoded(np.array(rows, "<f4")),
        }
        if self.traces is not None and len(voxels):
            traces = self.traces.for_voxels(voxels)
            packed |= packed_traces(np.concatenate(traces.at(voxels), axis=-1))
            packed["plot"] = {**traces.description(), "steps": TRACE_STEPS}
        return packed

    def _picture(self, layer: Layer, index: int, step: int) -> dict[str, object]:
        if layer.is_status:
            codes = self.layout.picture(layer.values, index, fill=len(Status))
            return {"step": 1, "values": encoded(codes.astype("<u2"))}
        values = layer.picture(self.layout, index)[::step, ::step]
        return {"step": step, "values": packed_picture(values, layer.limits, _FINE_BITS if layer.fine else _ROUGH_BITS)}


def _anatomy(result: Maps | Comparison, layout: Layout, present: np.ndarray) -> tuple[Anatomy | None, tuple[str, ...]]:
    """A result's anatomy under its slices; or a note on why it cannot be placed."""
    if result.anatomy is None:
        return None, ()
    occupied = np.flatnonzero(layout.occupancy(present)).tolist()
    try:
        return Anatomy.under(layout, result.affine, *result.anatomy, shown=occupied), ()
    except Unmatched as reason:
        return None, (f"The anatomy is left out: {reason}.",)


def _names(tables: Mapping[str, Sequence[RegionStatistics]]) -> dict[int, str]:
    return {region.label: region.name for region in next(iter(tables.values()), ())}


def _described(layer: Layer, layers: list[Layer]) -> dict[str, object]:
    described: dict[str, object] = {
        "title": layer.title,
        "limits": layer.limits,
        # Maps that are compared were given one pair of limits, and go on sharing it.
        "limitsOf": next(index for index, other in enumerate(layers) if other.limits is layer.limits),
        "scale": picture_scale(layer.limits),
        "palette": np.rint(255 * palette(layer.colours)).astype(int).tolist(),
        "logarithmic": layer.colours in RELAXATION_MAPS,
        "grey": layer.colours == "gray",
        "opacity": layers.index(layer.opacity) if layer.opacity else None,
    }
    if layer.is_status:
        described["codes"] = [{"label": code.label, "meaning": code.meaning} for code in Status]
        described["outside"] = int(Status.OUTSIDE_MASK)
        described["empty"] = [int(Status.OUTSIDE_MASK), int(Status.NO_SIGNAL)]
    return described
