"""Values that a fit is told: one for all voxels, or a map."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from spinplan.base.errors import InputError
from spinplan.core.scan import Scan
from spinplan.core.simulation import input_curve
from spinplan.declaration.model import INPUT
from spinplan.fitting.voxels import Voxels


def split_known(scan: Scan, voxels: Voxels, known: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """A shared or typical value of each, and the flat maps. A map is NaN where it leaves the parameter's bounds."""
    shared: dict[str, Any] = {}
    maps = {}
    for name, value in known.items():
        if name == INPUT:
            if np.squeeze(value).ndim > 1:
                raise InputError(f"All voxels share one input function, but it has shape {np.shape(value)}.")
            shared[name] = input_curve(scan.model, scan.count, np.squeeze(value))
            continue
        parameter = scan.model.parameter(name)
        flat = np.asarray(voxels.flatten(value, f"The map of {name}") if np.size(value) > 1 else np.ravel(value), float)
        inside = flat if voxels.mask is None or flat.size == 1 else flat[voxels.mask]
        inside = inside[np.isfinite(inside) & ((inside != 0) | (flat.size == 1))]  # maps are often zero outside tissue
        typical = float(np.median(inside)) if inside.size else np.nan
        parameter.check(f"The known {name}", name, typical)
        shared[name] = typical
        if flat.size > 1:
            maps[name] = np.where((flat >= parameter.bounds[0]) & (flat <= parameter.bounds[1]), flat, np.nan)
    return shared, maps
