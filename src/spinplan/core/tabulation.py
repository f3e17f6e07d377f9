"""A costly model as a table, which is built once for a scan and interpolated in every voxel."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import cache

import jax.numpy as jnp
import numpy as np

from spinplan.base.engine import Array
from spinplan.core.scan import Scan, trusted_scan
from spinplan.core.simulation import predict
from spinplan.declaration.model import Model
from spinplan.declaration.quantities import Setting, Values
from spinplan.numerics.splines import coefficients_along, halfway_along, interpolate

#: Along each axis, the table is this close to the model halfway between its nodes, as a share of the largest signal.
TOLERANCE = 2e-5
#: The rows of a table of one, two and three axes. Each table is padded to that, so that all compile only once.
_ROWS = {1: 2**10, 2: 2**15, 3: 2**18}
_FIRST_CELLS = 16
#: The further settings of a tabulated scan. No argument can have these names.
_TABLE, _AXES = "table rows", "table axes"


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class _TabulatedModel(Model):
    """A model whose signal is read from its scan's table. `axes` are parameters, each with whether it is in logs."""

    axes: tuple[tuple[str, bool], ...]

    @property
    def is_prepared_whole(self) -> bool:
        return True

    def __call__(self, values: Values, settings: Values) -> Array:
        low, high, cells = jnp.reshape(settings[_AXES], (3, -1))
        places = [jnp.log(values[name]) if in_logs else values[name] for name, in_logs in self.axes]
        shares = (jnp.stack(places) - low) / (high - low)
        signal = interpolate(jnp.asarray(settings[_TABLE]), cells.astype(int), shares).reshape(self.channel_count, -1)
        return signal * values[self.amplitude] if self.amplitude else signal


def tabulated_scan(scan: Scan, ranges: Mapping[str, tuple[float, float]], held: Values) -> Scan:
    """The same scan with its model interpolated, or `scan` itself where no table is both small and accurate.

    Args:
        scan: Its model has no input function.
        ranges: Those of the parameters that differ between voxels, apart from the amplitude.
        held: The values of all others, which the table then has built in.
    """
    limits = np.array(list(ranges.values()), float)
    if len(ranges) not in _ROWS or not np.isfinite(limits).all() or scan.by_slice:
        return scan
    in_logs = limits[:, 0] > 0
    limits[in_logs] = np.log(limits[in_logs])
    axes = tuple(zip(ranges, in_logs.tolist(), strict=True))
    signals = _accurate_grid(scan, axes, limits, held)
    if signals is None:
        return scan

    cells = np.array(signals.shape[:-1]) - 1
    for axis in range(len(axes)):
        signals = coefficients_along(signals, axis)
    rows = signals.reshape(-1, signals.shape[-1])
    padded = np.pad(rows, ((0, _ROWS[len(axes)] - len(rows)), (0, 0)))
    settings = {**scan.settings, _TABLE: padded, _AXES: np.ravel([*limits.T, cells])}
    return trusted_scan(_tabulated_model(scan.model, axes), settings, scan.count)


def _accurate_grid(
    scan: Scan, axes: tuple[tuple[str, bool], ...], limits: np.ndarray, held: Values
) -> np.ndarray | None:
    """Unit signals (nodes of each axis, samples), with the cells of each axis halved until the spline is accurate."""
    amplitude = {scan.model.amplitude: 1.0} if scan.model.amplitude else {}

    def signals_at(nodes: list[np.ndarray]) -> np.ndarray:
        grids = np.meshgrid(*nodes, indexing="ij")
        values = {name: np.exp(x) if in_logs else x for (name, in_logs), x in zip(axes, grids, strict=True)}
        flat = {name: x.ravel() for name, x in values.items()}
        return predict(scan, {**held, **amplitude, **flat}).reshape(*grids[0].shape, -1)

    nodes = [np.linspace(low, high, _FIRST_CELLS + 1) for low, high in limits]
    signals = signals_at(nodes)
    for axis in range(len(axes)):
        while True:
            middles = (nodes[axis][1:] + nodes[axis][:-1]) / 2
            between = signals_at([*nodes[:axis], middles, *nodes[axis + 1 :]])
            if abs(halfway_along(signals, axis) - between).max() <= TOLERANCE * abs(signals).max():
                break
            places = np.arange(1, len(nodes[axis]))
            nodes[axis] = np.insert(nodes[axis], places, middles)
            signals = np.insert(signals, places, between, axis)
            if np.prod([len(each) + 2 for each in nodes]) > _ROWS[len(axes)]:
                return None
    return signals


@cache  # the same object for the same axes, so that it compiles once
def _tabulated_model(model: Model, axes: tuple[tuple[str, bool], ...]) -> Model:
    declared = {each.name: getattr(model, each.name) for each in fields(Model)}
    declared["settings"] = {**model.settings, **dict.fromkeys((_TABLE, _AXES), Setting("", per="table"))}
    return _TabulatedModel(**declared, axes=axes)
