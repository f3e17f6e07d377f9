"""The data of a page's slice viewer, thinned until it fits in a file that can be mailed. `viewer.js` reads it."""

import base64
import math
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np

from spinplan.core.abscissa import abscissa
from spinplan.core.status import Status
from spinplan.report.anatomy import Anatomy
from spinplan.report.layers import Layer, Views
from spinplan.report.layout import Layout, central
from spinplan.report.traces import Traces

#: The most characters that the pictures, and the numbers of single voxels, may take.
PICTURE_BUDGET, VOXEL_BUDGET = 4_800_000, 4_000_000
#: Traces are stored in this many steps of their peak, which is finer than a plot shows.
_STEPS = 1000
#: The step of a trace that is all zero: about the least that single precision holds.
_LEAST_SCALE = 1e-37
#: The size of a voxel's numbers is judged from about this many voxels.
_TRIAL_VOXELS = 2000
#: A small trial compresses worse than the whole, so its size counts for only this share.
_TRIAL_DISCOUNT = 0.9
#: Slices differ in size, so thinning aims at this share of the budget, and seldom has to be repeated.
_AIM = 0.95


@dataclass(frozen=True)
class Viewer:
    """What a viewer shows.

    Attributes:
        layout: Where each voxel lies on the screen.
        views: By name, the layers that are drawn over one another.
        readings: By label, a map and its standard error (or None), to list for a clicked voxel.
        present: The voxels that have something to list.
        traces: The data and the fitted curve of each voxel, to plot for a clicked one.
        anatomy: An image to draw under the maps.
    """

    layout: Layout
    views: Views
    readings: Mapping[str, tuple[np.ndarray, np.ndarray | None]]
    present: np.ndarray
    traces: Traces | None = None
    anatomy: Anatomy | None = None

    def packed(self) -> tuple[dict[str, Any], list[str]]:
        """The viewer's data, ready for JSON, and sentences on what was thinned."""
        layout = self.layout
        layers = list(dict.fromkeys(chain.from_iterable(self.views.values())))
        occupancy = layout.occupancy(self.present)
        slices, pictures = self._fitting_pictures(layers, occupancy)
        voxels, step = self._fitting_voxels(slices)
        views = []
        for name, view in self.views.items():
            views.append([name, [layers.index(layer) for layer in view]])
        data = {
            "grid": layout.grid,
            "shape": layout.index.shape,
            "aspect": layout.aspect,
            "sides": layout.sides,
            "strides": layout.strides(),
            "origins": layout.index[slices, 0, 0].tolist(),
            "slices": slices.tolist(),
            "start": central(occupancy[slices]),
            "views": views,
            "layers": [_described(layer, layers) for layer in layers],
            "zoom": self.anatomy.zoom if self.anatomy else 0,
            "readings": list(self.readings),
            "thinned": step > 1,
            **pictures,
            **voxels,
        }
        return data, self._notes(len(slices), step)

    def _notes(self, slices: int, step: int) -> list[str]:
        layout = self.layout
        notes = []
        if slices < len(layout.index):
            notes.append(f"To keep this file small, it shows {slices} of the {len(layout.index)} slices.")
        if layout.step > 1:
            notes.append(f"The pictures show one voxel in {layout.step} along each side.")
        if step > 1:
            notes.append(
                f"Values are kept for one voxel in {step * layout.step} along each side, so a click moves to the "
                "nearest of those."
            )
        return notes

    def _fitting_pictures(self, layers: list[Layer], occupancy: np.ndarray) -> tuple[np.ndarray, dict[str, str]]:
        """All slices if they fit the budget, or else evenly spaced ones that are not empty; and their pictures."""
        slices = np.arange(len(occupancy))
        useful = np.flatnonzero(occupancy) if occupancy.any() else slices
        # A low first guess, of half a character a pixel, spares compressing a stack that cannot fit.
        size = float(occupancy.sum() * (len(layers) - 1) / 2)
        if self.anatomy:
            size += self.layout.index.size * self.anatomy.zoom**2 / 2
        while True:
            if size > PICTURE_BUDGET:
                count = int(_AIM * min(len(slices), len(useful)) * PICTURE_BUDGET / size)
                slices = _evenly_spaced(useful, max(count, 1))
            pictures = self._pictures(layers, slices)
            size = _size(pictures)
            if size <= PICTURE_BUDGET or len(slices) == 1:
                return slices, pictures

    def _pictures(self, layers: list[Layer], slices: np.ndarray) -> dict[str, str]:
        levels = [_levels(layer, self.layout.pictures(layer.values, slices)) for layer in layers]
        pictures = {"pictures": _encoded(np.array(levels))}
        if anatomy := self.anatomy:
            under = np.array([anatomy.picture(index, anatomy.zoom) for index in slices.tolist()])
            pictures["anatomy"] = _encoded(_levels(anatomy.layer, under))
        return pictures

    def _fitting_voxels(self, slices: np.ndarray) -> tuple[dict[str, object], int]:
        """The numbers of as many voxels as fit the budget, and how many pixels apart those voxels are."""
        present = self.layout.pictures(self.present, slices, fill=False)
        voxel_at = self.layout.index[slices].ravel()
        pixels = np.flatnonzero(present)
        if not pixels.size:
            return {}, 1
        trial = pixels[:: math.ceil(pixels.size / _TRIAL_VOXELS)]
        size_of_one = _size(self._voxels(trial, voxel_at[trial])) / trial.size
        step = math.ceil(math.sqrt(_TRIAL_DISCOUNT * size_of_one * pixels.size / VOXEL_BUDGET))
        while True:
            kept = np.zeros_like(present)
            kept[:, ::step, ::step] = present[:, ::step, ::step]
            pixels = np.flatnonzero(kept) if kept.any() else pixels[:1]
            voxels = self._voxels(pixels, voxel_at[pixels])
            if _size(voxels) <= VOXEL_BUDGET or step > max(present.shape[1:]):
                return voxels, step
            step += 1

    def _voxels(self, pixels: np.ndarray, voxels: np.ndarray) -> dict[str, object]:
        """The numbers of some voxels, each array with voxels last. `pixels` are their places in the pictures."""
        absent = np.full(len(voxels), np.nan)
        rows = []
        for values, errors in self.readings.values():
            rows.append(np.asarray(values).flat[voxels])
            rows.append(absent if errors is None else np.asarray(errors).flat[voxels])
        packed: dict[str, object] = {
            "pixels": _encoded(np.diff(pixels, prepend=0).astype("<u4")),
            "values": _encoded(np.array(rows, "<f4")),
        }
        if self.traces is not None:
            packed |= _packed_traces(self.traces, voxels)
        return packed


def _packed_traces(traces: Traces, voxels: np.ndarray) -> dict[str, object]:
    """The data of some voxels, followed by their fitted curves, in whole steps of a scale that each has."""
    both = np.concatenate(traces.at(voxels), axis=-1)
    finite = np.isfinite(both)
    both = np.where(finite, both, 0)
    scales = np.maximum(abs(both).max(axis=-1) / _STEPS, _LEAST_SCALE)
    missing = 2 * _STEPS  # beyond the peak, where no value can be
    steps = np.where(finite, np.rint(both / scales[..., None]), missing)
    # Differences along a trace are small, so they compress well.
    differences = np.diff(steps, prepend=0)
    scan = traces.maps.scan
    measured, drawn = traces.positions
    return {
        "scales": _encoded(scales.T.astype("<f4")),
        "traces": _encoded(np.moveaxis(differences, 0, -1).astype("<i2")),
        "plot": {
            "label": abscissa(scan).label,
            "channels": scan.model.channels or ["data"],
            "measured": measured.tolist(),
            "drawn": drawn.tolist(),
            "steps": _STEPS,
        },
    }


def _evenly_spaced(slices: np.ndarray, count: int) -> np.ndarray:
    """The middle one of each of `count` equal runs of `slices`."""
    middles = (np.arange(count) + 0.5) * len(slices) / count
    return slices[middles.astype(int)]


def _levels(layer: Layer, values: np.ndarray) -> np.ndarray:
    """One byte a pixel: 0 for no value, else 1 more than its place in the palette."""
    places = np.rint(layer.fractions(values) * (len(layer.palette) - 1))
    return np.nan_to_num(1 + places).astype(np.uint8)


def _described(layer: Layer, layers: list[Layer]) -> dict[str, object]:
    described: dict[str, object] = {
        "title": layer.title,
        "limits": layer.limits,
        "palette": np.rint(255 * layer.palette).astype(int).tolist(),
        "opacity": layers.index(layer.opacity) if layer.opacity else None,
    }
    if layer.colours == "status":
        found = np.flatnonzero(np.bincount(np.ravel(layer.values, "K")))
        described["labels"] = {code: Status(code).label for code in found.tolist()}
    return described


def _encoded(array: np.ndarray) -> str:
    """The first byte of every element, then the second and so on, deflated, in base 64."""
    planes = np.ascontiguousarray(array).reshape(-1, 1).view(np.uint8).T
    deflater = zlib.compressobj(1, strategy=zlib.Z_RLE)
    return base64.b64encode(deflater.compress(planes.tobytes()) + deflater.flush()).decode()


def _size(packed: Mapping[str, object]) -> int:
    return sum(len(value) for value in packed.values() if isinstance(value, str))
