"""A pilot that is given as images: they are fitted as `fit` would, and their voxels become the tissue."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from spinplan.base.errors import InputError
from spinplan.base.text import counted, joined
from spinplan.core.independence import is_independent
from spinplan.core.status import Status
from spinplan.declaration.model import Model
from spinplan.fitting.maps import Maps
from spinplan.fitting.voxels import Voxels
from spinplan.noise import Gaussian, Noise, in_phase
from spinplan.planning.bias.pilot_curves import PilotCurves
from spinplan.workflows.acquisition import Acquisition
from spinplan.workflows.fitting import MappingOptions, acquired, fit_acquisition
from spinplan.workflows.reading import Data

#: So many voxels fix a mean error to a few percent of itself, and keep a plan's file under a megabyte.
_MOST_VOXELS = 768
#: One voxel in so many is kept from the choice, to score it. Fewer than three of each kind say nothing.
_UNSEEN_EVERY, _FEWEST_VOXELS = 3, 9
#: Where the data cannot show its noise, this share of the largest signal stands in for sigma.
_NOMINAL_NOISE = 1e-3


class FittedPilot(NamedTuple):
    """The maps of the named model, and the curves if the model's measurements can be picked one by one."""

    maps: Maps
    curves: PilotCurves | None
    files: tuple[Path, ...]
    reading_notes: tuple[str, ...]


def fit_pilot(model: Model, data: Data | Acquisition, options: Mapping[str, Any]) -> FittedPilot:
    """Fit a pilot with these arguments of `fit`. Any refinement that `fit` chooses gives the right answers."""
    mapping = MappingOptions(**options)
    try:
        source, acquisition = (
            acquired(data, None, mapping) if isinstance(data, Acquisition) else acquired(model, data, mapping)
        )
        if acquisition.scan.model.function is not model.function:
            raise InputError(f"It was read for {acquisition.scan.model.name}, not for {model.name}.")
        best = fit_acquisition(source, acquisition, mapping)
    except InputError as error:
        raise InputError(f"The pilot: {str(error).replace('`settings', '`pilot_settings')}") from error
    is_refined = best.scan.model.function is not model.function
    named = fit_acquisition(source, acquisition, replace(mapping, as_named=True)) if is_refined else best
    if named.failure:
        raise InputError(f"The pilot: {named.failure}")
    can_be_picked = is_independent(named.scan.model) and not named.scan.by_slice
    curves = _curves(acquisition, named, best) if can_be_picked else None
    return FittedPilot(named, curves, named.files, acquisition.notes)


def _curves(acquisition: Acquisition, named: Maps, best: Maps) -> PilotCurves:
    scan, model = named.scan, named.scan.model
    voxels = Voxels.of(scan, np.asarray(acquisition.data))
    is_usable = (named.status == Status.OK) & (best.status == Status.OK)
    if acquisition.saturated is not None:
        is_usable &= ~acquisition.saturated.reshape(*is_usable.shape, -1).any(axis=-1)
    for name in named.targets:
        is_usable &= best.estimates.get(name, named[name]) != 0
    chosen = voxels.sample(_MOST_VOXELS, voxels.flatten(is_usable, "The status"))
    if len(chosen) < _FEWEST_VOXELS:
        raise InputError(
            f"The pilot has {counted(len(chosen), 'good voxel')}, and needs {_FEWEST_VOXELS} to choose on some and "
            "score on others. Widen `mask`, or give `pilot` the maps."
        )

    def at_chosen(image: object) -> np.ndarray:
        return voxels.flatten(np.broadcast_to(np.asarray(image), named.status.shape), "A map")[chosen].astype(float)

    signals = np.moveaxis(in_phase(voxels.take(chosen).seen_by(named.noise).parts()), -1, 0)
    values = {name: at_chosen(named[name] if name in named else named.known[name]) for name in model.parameters}
    estimated = [name for name in (*model.parameters, *model.derived) if name in named]
    noise: Noise = Gaussian()
    sigma = at_chosen(_NOMINAL_NOISE * abs(signals).max())
    if named.noise_map is not None:
        noise, sigma = named.noise.without_phase(), at_chosen(named.noise_map)
    remarks: tuple[str, ...] = ()
    if best is not named:
        remarks = (
            f"The right {joined(named.targets)} is that of {best.scan.model.name}, which the pilot needs. The "
            f"errors are those of {model.name} against that. To hold it to its own full fit, give `as_named`.",
        )
    return PilotCurves(
        scan=scan,
        signals=signals,
        values=values,
        right={name: at_chosen(best[name] if name in best else named[name]) for name in estimated},
        sigma=sigma,
        noise=noise,
        is_unseen=np.arange(len(chosen)) % _UNSEEN_EVERY == 1,
        remarks=remarks,
    )
