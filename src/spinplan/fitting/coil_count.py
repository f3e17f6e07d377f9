"""The effective number of coils in magnitudes: the one that gives the right floor beside the tissue's own sigma."""

from dataclasses import replace
from functools import cache

import numpy as np
import scipy

from spinplan.base.threads import one_blas_thread
from spinplan.fitting.noise_level import MOST_COILS, air_of, measure_noise, pilot_of, surveyed
from spinplan.fitting.voxel_sample import SampleFit, VoxelSample
from spinplan.fitting.voxels import Voxels
from spinplan.imaging.noise_map.air import AS_GOOD_AS_ONE, Air
from spinplan.noise import Rician

#: A flat, dim tissue looks like the air of many coils, but of twice the variance. This is half way, in logarithms.
_TOO_NOISY_FOR_AIR = np.sqrt(2)
#: Air with over this share of the tissue's variance has the same, as far as a comparison across their edge can tell.
_AS_NOISY = 0.8
#: Air with under this share of the least that coils can explain was suppressed.
_SUPPRESSED = 0.5
#: Without air, each share of a noise map's tiles must show several coils by so many standard errors. One is quick.
_LOOKS = ((0.25, 1), (1, 3.5))
#: The scatter of real tissue gives the number to within this factor. The curves then give it to this share.
_ROUGHLY, _CLOSELY = 1.5, 0.005
#: Under so many sigma, the floor of eight coils is over a tenth of a measurement's power.
_NEAR_A_FLOOR = np.sqrt(2 * 8 / 0.1)
_HIDDEN = (
    "The data has no air and too few measurements to show its number of coils, so one was assumed. If it is a sum of "
    "squares, its weak images are too bright for that: give `coils`, or fit the whole image with a `mask`."
)


def count_coils(sample: VoxelSample) -> float:
    """The number that the air of an image shows, or else its tissue; 1 unless one of them shows more."""
    air = air_of(sample.everywhere)
    if air is not None and not 1 < air.coils <= MOST_COILS:
        return 1
    with one_blas_thread():
        coils = (air and _from_air(sample, air)) or _from_tissue(sample)
    return round(coils, 2) if coils > AS_GOOD_AS_ONE else 1


def hidden_coils_notes(sample: VoxelSample) -> list[str]:
    """A note where nothing could show the coils, though they would matter. The `sample` has its sigma."""
    problem, tissue = sample.problem, sample.tissue
    is_assumed = problem.noise.has_floor and problem.noise.coils is None and not np.iscomplexobj(tissue.data)
    # A contrast takes two residuals.
    if not is_assumed or problem.freedom > 1 or not len(tissue) or air_of(sample.everywhere):
        return []
    weakest = np.median(tissue.data / tissue.sigmas(problem.sigma)[..., None], axis=0).min()
    return [_HIDDEN] if weakest < _NEAR_A_FLOOR else []


def _from_air(sample: VoxelSample, air: Air) -> float | None:
    """None if that is no air."""
    kind = sample.under(Rician(coils=air.coils), magnitude=True)
    voxels, survey = surveyed(sample.voxels, kind)
    quietness = survey.air_over_tissue(pilot_of(sample, kind, voxels))
    if quietness > _TOO_NOISY_FOR_AIR:
        return None
    if not _SUPPRESSED * air.least_quietness < quietness < _AS_NOISY:
        return air.coils
    # The floor is the same in both, so a noisier tissue has fewer coils.
    return air.coils * max(quietness, air.least_quietness)


def _from_tissue(sample: VoxelSample) -> float:
    """A floor shows twice: weak measurements scatter less than strong ones, and curves level off.

    Motion can mimic the first and a slow pool the second, so the number is no higher than either allows.
    """
    kind = sample.under(Rician(), magnitude=True)
    for share, errors in _LOOKS:
        voxels, survey = surveyed(sample.voxels, kind, share)
        if not len(voxels):
            return 1
        contrast = survey.contrast(pilot_of(sample, kind, voxels))
        if contrast.coils(errors) <= AS_GOOD_AS_ONE:
            return 1
    whole = replace(sample, voxels=replace(sample.voxels, mask=None))
    excess = cache(lambda coils: _excess_over_curves(whole, coils))
    most = _ROUGHLY * contrast.coils()
    if not excess(AS_GOOD_AS_ONE) > 0 or np.isnan(excess(most)):
        return 1
    if excess(most) > 0:
        return contrast.coils()
    return float(scipy.optimize.brentq(excess, AS_GOOD_AS_ONE, most, rtol=_CLOSELY))


def _excess_over_curves(sample: VoxelSample, coils: float) -> float:
    """The mean share by which magnitudes exceed what their fits expect. It is zero for the right floor."""
    kind = sample.under(Rician(coils=coils), magnitude=True)
    found = measure_noise(sample, kind).found
    if found is None:
        return np.nan
    sample = sample.at(kind, found.sigma, found.relative_image(sample.voxels.order))
    if not len(sample.tissue):
        return np.nan
    fitter, tissue = sample.prepare(sample.problem), sample.tissue
    sigma = tissue.sigmas(found.sigma).T[:, None]

    def excess(voxels: Voxels) -> tuple[float, np.ndarray]:
        fitted = SampleFit.of(fitter, voxels, fitter(voxels))
        expected = sigma * kind.noise.mean(abs(fitted.signal) / sigma)
        return np.average(fitted.data[0] / expected - 1, weights=voxels.weights()), fitted.signal

    observed, curves = excess(tissue)
    # Fits at low SNR leave a small excess of their own, which a simulation of the same curves shows.
    draws = np.random.default_rng(0).standard_normal((kind.noise.draws, *curves.shape))
    twins = replace(tissue, data=np.moveaxis(kind.noise.corrupt(curves, draws, sigma), -1, 0))
    return float(observed - excess(twins.take(slice(None)))[0])
