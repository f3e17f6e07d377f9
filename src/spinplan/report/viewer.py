"""The data of a page's slice viewer, thinned until it fits in a file that can be mailed. `viewer.js` reads it."""

import base64
import math
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from spinplan.core.status import Status
from spinplan.report.anatomy import Anatomy
from spinplan.report.design_figures import abscissa_label
from spinplan.report.layers import Layer, Views
from spinplan.report.layout import Layout, central
from spinplan.report.traces import Traces

#: The most characters that the pictures, and the numbers of single voxels, may take.
PICTURE_BUDGET, VOXEL_BUDGET = 4_800_000, 4_000_000
#: Traces are stored in this many steps of their peak, which is finer than a plot shows.
_STEPS = 1000


@dataclass(frozen=True)
class Viewer:
    """What a viewer shows.

    Attributes:
        readings: By label, a map and its standard error (or None), to list for a clicked voxel.
        present: The voxels that have something to list.
    """

    layout: Layout
    views: Views
    readings: Mapping[str, tuple[np.ndarray, np.ndarray | None]]
    present: np.ndarray
    traces: Traces | None = None
    anatomy: Anatomy | None = None

    def packed(self) -> tuple[dict[str, Any], list[str]]:
        """The viewer's data, ready for JSON, and sentences on what was thinned."""
        layout, notes = self.layout, []
        layers = list(dict.fromkeys(layer for view in self.views.values() for layer in view))
        occupancy = layout.occupancy(self.present)
        slices, pictures = self._fitting_pictures(layers, occupancy)
        voxels, step = self._fitting_voxels(slices)
        if len(slices) < len(layout.index):
            notes.append(f"To keep this file small, it shows {len(slices)} of the {len(layout.index)} slices.")
        if layout.step > 1:
            notes.append(f"The pictures show one voxel in {layout.step} along each side.")
        if step > 1:
            notes.append(
                f"Values are kept for one voxel in {step * layout.step} along each side, so a click moves to the "
                "nearest of those."
            )
        return {
            "grid": layout.grid,
            "shape": layout.index.shape,
            "aspect": layout.aspect,
            "sides": layout.sides,
            "strides": layout.strides(),
            "origins": layout.index[slices, 0, 0].tolist(),
            "slices": slices.tolist(),
            "start": central(occupancy[slices]),
            "views": [[name, [layers.index(layer) for layer in view]] for name, view in self.views.items()],
            "layers": [_described(layer, layers) for layer in layers],
            "zoom": self.anatomy.zoom if self.anatomy else 0,
            "readings": list(self.readings),
            "thinned": step > 1,
            **pictures,
            **voxels,
        }, notes

    def _fitting_pictures(self, layers: list[Layer], occupancy: np.ndarray) -> tuple[np.ndarray, dict[str, str]]:
        slices = np.arange(len(occupancy))
        useful = np.flatnonzero(occupancy) if occupancy.any() else slices
        # A low first guess spares compressing a stack that cannot fit.
        size = float(occupancy.sum() * (len(layers) - 1) / 2)
        size += self.layout.index.size * self.anatomy.zoom**2 / 2 if self.anatomy else 0
        while True:
            if size > PICTURE_BUDGET:
                count = max(int(0.95 * min(len(slices), len(useful)) * PICTURE_BUDGET / size), 1)
                slices = useful[((np.arange(count) + 0.5) * len(useful) / count).astype(int)]
            levels = [_levels(layer, self.layout.pictures(layer.values, slices)) for layer in layers]
            pictures = {"pictures": _encoded(np.array(levels))}
            if anatomy := self.anatomy:
                under = np.array([anatomy.picture(index, anatomy.zoom) for index in slices.tolist()])
                pictures["anatomy"] = _encoded(_levels(anatomy.layer, under))
            size = sum(map(len, pictures.values()))
            if size <= PICTURE_BUDGET or len(slices) == 1:
                return slices, pictures

    def _fitting_voxels(self, slices: np.ndarray) -> tuple[dict[str, Any], int]:
        present, index = self.layout.pictures(self.present, slices, False), self.layout.index[slices]
        pixels = np.flatnonzero(present)
        if not pixels.size:
            return {}, 1
        trial = pixels[:: -(-pixels.size // 2000)]
        each = _size(self._voxels(trial, index.ravel()[trial])) / trial.size
        step = math.ceil(math.sqrt(0.9 * each * pixels.size / VOXEL_BUDGET))
        while True:
            kept = np.zeros_like(present)
            kept[:, ::step, ::step] = present[:, ::step, ::step]
            pixels = np.flatnonzero(kept) if kept.any() else pixels[:1]
            voxels = self._voxels(pixels, index.ravel()[pixels])
            if _size(voxels) <= VOXEL_BUDGET or step > max(present.shape[1:]):
                return voxels, step
            step += 1

    def _voxels(self, pixels: np.ndarray, voxels: np.ndarray) -> dict[str, Any]:
        """The numbers of some voxels, each array with voxels last. `pixels` are their places in the pictures."""
        absent = np.full(len(voxels), np.nan)
        values = [absent if x is None else np.asarray(x).flat[voxels] for pair in self.readings.values() for x in pair]
        packed: dict[str, Any] = {
            "pixels": _encoded(np.diff(pixels, prepend=0).astype("<u4")),
            "values": _encoded(np.array(values, "<f4")),
        }
        if self.traces is None:
            return packed
        both = np.concatenate(self.traces.at(voxels), axis=-1)
        finite = np.isfinite(both)
        both = np.where(finite, both, 0)
        scales = np.maximum(abs(both).max(axis=-1) / _STEPS, 1e-37)
        # Differences along a trace are small, so they compress well. A value beyond the peak marks a missing one.
        steps = np.where(finite, np.rint(both / scales[..., None]), 2 * _STEPS)
        scan, (measured, drawn) = self.traces.maps.scan, self.traces.positions
        return packed | {
            "scales": _encoded(scales.T.astype("<f4")),
            "traces": _encoded(np.moveaxis(np.diff(steps, prepend=0), 0, -1).astype("<i2")),
            "plot": {
                "label": abscissa_label(scan),
                "channels": scan.model.channels or ["data"],
                "measured": measured.tolist(),
                "drawn": drawn.tolist(),
                "steps": _STEPS,
            },
        }


def _levels(layer: Layer, values: np.ndarray) -> np.ndarray:
    """One byte a pixel: 0 for no value, else 1 more than its place in the palette."""
    return np.nan_to_num(1 + np.rint(layer.fractions(values) * (len(layer.palette) - 1))).astype(np.uint8)


def _described(layer: Layer, layers: list[Layer]) -> dict[str, Any]:
    described = {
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


def _size(packed: Mapping[str, Any]) -> int:
    return sum(len(value) for value in packed.values() if isinstance(value, str))
