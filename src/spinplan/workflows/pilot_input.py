"""The input function and the size of the signal that a pilot's maps show. Its noise means nothing without them."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import scipy

from spinplan.base.errors import InputError
from spinplan.core.scan import trusted_scan
from spinplan.core.simulation import predict
from spinplan.core.status import Status
from spinplan.declaration.model import Model
from spinplan.fitting.maps import Maps
from spinplan.fitting.voxels import Voxels
from spinplan.numerics.spread import spread

#: The key of a fit's `facts` that holds the mean curve of its first channel.
FIRST_CHANNEL = "first_channel"
#: That curve is of at most so many voxels. Its form is fitted from the best few of so many starts.
_VOXELS, _STARTS, _BEST_STARTS = 4096, 2048, 3
#: A design needs only the rough shape of the bolus, so each start takes at most so many steps.
_MOST_STEPS = 40
#: A rate counts as measured at so many standard errors. A relative error of less would be mostly that of its noise.
_MEASURED = 2


class PilotBolus(NamedTuple):
    """`maps` of the parameters that differ between voxels, NaN where one is not to be used; and `values` for all."""

    maps: dict[str, np.ndarray]
    values: dict[str, float]


def first_channel(maps: Maps) -> dict[str, object]:
    """As a fact, the first channel's mean size in good voxels, weighted by their own so that no floor shows."""
    if maps.scan.model.input is None or maps.data is None or maps.failure:
        return {}
    voxels = Voxels.of(maps.scan, maps.data)
    good = voxels.flatten(maps.status, "The status") == Status.OK
    sizes = np.nan_to_num(abs(voxels.data[voxels.sample(_VOXELS, good), 0])).astype(float)
    sizes[:, maps.is_excluded] = 0
    weights = np.linalg.norm(sizes, axis=1)
    return {FIRST_CHANNEL: (weights @ sizes / max(weights.sum(), np.finfo(float).tiny)).tolist()}


def pilot_tissue(model: Model, pilot: Maps) -> PilotBolus:
    """Tissue of a `model` whose first channel, under the pilot's scan, has the pilot's shape and each voxel's size."""
    assert model.input is not None
    strength = model.input.strength
    if FIRST_CHANNEL not in pilot.facts or strength not in pilot or pilot.sigma is None:
        raise InputError(
            "The pilot's maps do not say how strong its signal was against its noise. Fit it again, with `sigma` if "
            "it cannot show that, or give its map of a parameter as `prior`."
        )
    maps, values = _rates(model, pilot)
    tissue = {name: each.centre for name, each in model.parameters.items()} | values
    tissue |= {name: float(np.nanmedian(image)) for name, image in maps.items()}
    form, peak = _fitted_form(model, pilot, tissue)

    # The first amplitude differs between voxels, and keeps its typical size if another can carry the scanner's unit.
    scale = pilot[strength].astype(float) * pilot.sigma[0] / peak
    first, *others = [name for name, each in model.parameters.items() if each.amplitude]
    if others:
        values[others[0]] = tissue[others[0]] * float(np.nanmedian(scale))
        scale /= np.nanmedian(scale)
    return PilotBolus(maps | {first: tissue[first] * scale}, values | form)


def _rates(model: Model, pilot: Maps) -> PilotBolus:
    """Each main rate where it was measured. That of a further channel may be absent, so it is one value."""
    assert model.input is not None
    maps, values = {}, {}
    for name in (name for name in model.input.rates if name in model.parameters and name in pilot):
        rate, error = pilot[name], pilot.sd[name]
        if model.parameters[name].channel:
            values[name] = float(max(np.nanmedian(rate), np.nanmedian(error)))
        elif (rate > _MEASURED * error).any():
            maps[name] = np.where(rate > _MEASURED * error, rate, np.nan)
        else:
            raise InputError(f"No voxel of the pilot shows {name} clearly. Give its range as `prior`.")
    return PilotBolus(maps, values)


def _fitted_form(model: Model, pilot: Maps, tissue: Mapping[str, float]) -> tuple[dict[str, float], float]:
    """The parameters of the input's form that give the pilot's curve its shape, and the peak that they give."""
    settings = {name: values for name, values in pilot.scan.settings.items() if name in model.settings}
    scan = trusted_scan(model.with_channels(pilot.scan.model.channels), settings, pilot.scan.count)
    names = [name for name in model.input_parameters if not model.parameters[name].amplitude]
    low, high = np.transpose([model.parameters[name].bounds for name in names])
    wanted = np.array(pilot.facts[FIRST_CHANNEL], float)
    is_kept = wanted > 0

    def form(fractions: np.ndarray) -> dict[str, np.ndarray]:
        values = low + (high - low) * fractions
        positive = low > 0  # These are spread in the logarithm.
        values[:, positive] = low[positive] * (high[positive] / low[positive]) ** fractions[:, positive]
        return dict(zip(names, values.T, strict=True))

    def curves(fractions: np.ndarray) -> np.ndarray:
        typical = {name: each.centre for name, each in scan.model.parameters.items()}
        return predict(scan, {name: tissue.get(name, x) for name, x in typical.items()} | form(fractions))[:, 0]

    def misfits(fractions: np.ndarray) -> np.ndarray:
        shapes = curves(np.atleast_2d(fractions))[:, is_kept]
        lengths = np.maximum(np.linalg.norm(shapes, axis=1, keepdims=True), np.finfo(float).tiny)
        return np.asarray(shapes / lengths - wanted[is_kept] / np.linalg.norm(wanted))

    starts = spread(_STARTS, len(names))
    starts = starts[np.argsort((misfits(starts) ** 2).sum(axis=1))[:_BEST_STARTS]]
    fits = [
        scipy.optimize.least_squares(lambda x: misfits(x)[0], x, bounds=(0, 1), max_nfev=_MOST_STEPS) for x in starts
    ]
    best = min(fits, key=lambda fit: fit.cost).x[None]
    return {name: float(value[0]) for name, value in form(best).items()}, float(curves(best).max())
