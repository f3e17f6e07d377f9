"""The noise level, from the data itself."""

import math
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from spinplan.base.errors import InputError, choose
from spinplan.base.threads import one_blas_thread
from spinplan.fitting.problem import FitProblem
from spinplan.fitting.voxel_sample import SampleFit, VoxelSample
from spinplan.fitting.voxels import Voxels
from spinplan.imaging.noise_map.air import WITH_GHOSTS, Air, Likeness, find_air
from spinplan.imaging.noise_map.survey import NoiseMap, Pilot, PilotFits, Survey
from spinplan.imaging.noise_map.tiles import Tiles
from spinplan.noise import Gaussian, Rician

#: No array has more coils that count. Air that is smoother still has been denoised.
MOST_COILS = 64
#: A projection on a few components bends the flat curve of air. Smoothing leaves it flat and dark, unlike any fluid.
_PROJECTED, _SMOOTHED = Likeness(unevenness=0.75, dim=0.25), Likeness(unevenness=0.03, dim=0.03)
#: A measurement shows the noise if it is kept in this share of the signal. The voxels that lack it are then left out.
_MOSTLY_KEPT = 0.8
#: So many samples find the number of coils to 2%, even if only a tenth of them are air.
_SAMPLES_FOR_AIR = 2**18
#: Curves that the model follows this closely were simulated without noise.
_EXACT = 1e-3


class _Sources(NamedTuple):
    """What an estimate may draw on."""

    model: bool
    tissue: bool
    air: bool


_EVERYTHING = _Sources(model=True, tissue=True, air=True)
_SOURCES = {
    "residuals": _Sources(model=True, tissue=True, air=False),
    "background": _Sources(model=False, tissue=False, air=True),
    "mppca": _Sources(model=False, tissue=True, air=False),
    "neighbours": _Sources(model=False, tissue=True, air=False),
}


class Measured(NamedTuple):
    """The noise that the data shows.

    Attributes:
        found: The noise map; None if the data cannot show it, or holds no noise.
        floor: Where the noise has been taken out, the mean square that each channel still has in air.
        is_denoised: The data holds no noise to measure.
    """

    found: NoiseMap | None = None
    floor: np.ndarray | None = None
    is_denoised: bool = False


def measure_noise(sample: VoxelSample, kind: FitProblem, source: str | None = None) -> Measured:
    """The noise of data of this `kind`, from all that shows it or from one named `source`. No mask affects it."""
    sources = _EVERYTHING if source is None else choose(_SOURCES, source, "source of the noise level")
    coils = kind.noise.coils or 1
    if kind.noise.keeps_phase or kind.magnitude:  # Magnitudes do not depend on a phase that may be inconsistent.
        kind = sample.under(Rician(coils=coils), magnitude=True)
    else:
        kind = sample.under(Gaussian(), magnitude=False)
    voxels, survey = surveyed(sample.voxels, kind)
    pilot = pilot_of(sample, kind, voxels) if sources.model else None
    with one_blas_thread():
        found = survey.measure(pilot, tissue=sources.tissue, air=sources.air)
    if found is None and source is not None:
        raise InputError(f"This data cannot show its noise level by {source}. Give `sigma` or `noise_roi`.")

    if found is not None and found.is_rounding:
        return _denoised(sample, kind, air_of(sample.everywhere, _PROJECTED))
    if kind.magnitude and (air := air_of(sample.everywhere, _SMOOTHED)) and air.coils > max(MOST_COILS, 2 * coils):
        return _denoised(sample, kind, air)
    return Measured(found)


def noise_sharing(voxels: Voxels, kind: FitProblem) -> float:
    """The number of neighbouring voxels that share one draw of noise in real data of this `kind`."""
    found = surveyed(voxels, kind)[1].measure(None)
    return 1 if found is None or found.is_rounding else found.sharing


def _denoised(sample: VoxelSample, kind: FitProblem, air: Air | None) -> Measured:
    """Denoising leaves the floor of magnitudes, which tells air from tissue. Dim tissue that is exact is no air."""
    if air is None or not kind.magnitude:
        return Measured(is_denoised=True)
    dim = sample.everywhere.take(air.members)
    dim = dim.take(dim.sample(256))
    fitter = sample.prepare(kind)
    fitted = SampleFit.of(fitter, dim, fitter(dim))
    is_exact = np.linalg.norm(fitted.data[0] - fitted.signal) < _EXACT * np.linalg.norm(fitted.signal)
    return Measured(floor=None if is_exact else air.power, is_denoised=True)


def surveyed(voxels: Voxels, kind: FitProblem, share: float = 1) -> tuple[Voxels, Survey]:
    """Tiles of the image: as many as a noise map needs, or this `share` of that."""
    tiles = Tiles.of(voxels.unflatten(voxels.data) if voxels.grid else voxels.data, share)
    chosen = voxels.take(tiles.flat(voxels.order)).seen_by(kind.noise)
    used = _used(chosen)
    data = chosen.data if chosen.kept is None else np.where(chosen.kept, chosen.data, np.nan)
    survey = Survey.of(data[..., used], tiles, kind.noise)
    if chosen.kept is not None:
        chosen = replace(chosen, kept=chosen.kept & used)
    return chosen.take(survey.usable), survey


def _used(voxels: Voxels) -> np.ndarray:
    """Which measurements are kept in most of the signal of these voxels."""
    if voxels.kept is None:
        return np.ones(voxels.data.shape[2], bool)
    size = np.nan_to_num(np.sqrt(voxels.energy().sum(axis=1)), posinf=0)
    return np.asarray(size @ voxels.kept.all(axis=1) >= _MOSTLY_KEPT * size.sum())


def air_of(voxels: Voxels, likeness: Likeness = WITH_GHOSTS) -> Air | None:
    """The air among some voxels, in the measurements that most of them keep."""
    voxels = voxels.take(voxels.sample(_SAMPLES_FOR_AIR // math.prod(voxels.data.shape[1:]) + 1))
    sizes = np.abs(voxels.data[..., _used(voxels)])
    return find_air(sizes, likeness) if sizes.size else None


def pilot_of(sample: VoxelSample, kind: FitProblem, voxels: Voxels) -> Pilot | None:
    """Least squares, if that leaves any residuals."""
    left_out = np.sum(~_used(voxels)) * len(kind.model.fitted_channels)
    return partial(_least_squares, sample, kind, voxels) if kind.freedom > left_out else None


def _least_squares(sample: VoxelSample, kind: FitProblem, voxels: Voxels, which: np.ndarray) -> PilotFits:
    chosen, fitter = voxels.take(which), sample.prepare(kind)
    estimates = fitter.roughly(chosen)
    curves = np.moveaxis(SampleFit.of(fitter, chosen, estimates).signal, -1, 0)[..., _used(voxels)].copy()
    curves[~chosen.is_finite(estimates.values.sum(axis=0))] = np.nan
    curves[:, : int(kind.model.measures_input)] = np.nan
    # A parameter on a bound takes no degree of freedom.
    unknowns = (len(fitter.problem.free) - estimates.at_edge) / len(kind.model.fitted_channels)
    return PilotFits(curves, unknowns)
