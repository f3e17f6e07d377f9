"""The effective number of coils in magnitudes: the one that gives the right floor beside the tissue's own sigma."""

from dataclasses import replace
from functools import cache

import numpy as np
import scipy

from spinplan.base.threads import one_blas_thread
from spinplan.fitting.noise_level import MOST_COILS, air_of, measure_noise, pilot_of, surveyed
from spinplan.fitting.voxel_sample import VoxelSample
from spinplan.imaging.noise_map.air import AS_GOOD_AS_ONE, Air
from spinplan.noise import Rician

#: A flat, dim tissue looks like the air of many coils, but of twice the variance. This is half way, in logarithms.
_TOO_NOISY_FOR_AIR = np.sqrt(2)
#: Air with over this share of the tissue's variance has the same, as far as a comparison across their edge can tell.
_AS_NOISY = 0.8
#: Without air, this share of a noise map's tiles must show several coils by so many standard errors.
_SHARE_OF_TILES, _BEYOND_CHANCE = 0.25, 3.5
#: The scatter of real tissue gives the number to within this factor. The curves then give it to this share.
_ROUGHLY, _CLOSELY = 1.5, 0.005


def count_coils(sample: VoxelSample) -> float:
    """The number that the air of an image shows, or else its tissue; 1 unless one of them shows more."""
    air = air_of(sample.everywhere)
    if air is not None and not 1 < air.coils <= MOST_COILS:
        return 1
    with one_blas_thread():
        coils = (air and _from_air(sample, air)) or _from_tissue(sample)
    return round(coils, 2) if coils > AS_GOOD_AS_ONE else 1


def _from_air(sample: VoxelSample, air: Air) -> float | None:
    """None if that is no air."""
    kind = sample.under(Rician(coils=air.coils), magnitude=True)
    voxels, survey = surveyed(sample.voxels, kind)
    quietness = survey.air_over_tissue(pilot_of(sample, kind, voxels))
    if quietness > _TOO_NOISY_FOR_AIR:
        return None
    # The floor is the same in both, so a noisier tissue has fewer coils. Air that is quieter still was suppressed.
    return air.coils * quietness if air.least_quietness < quietness < _AS_NOISY else air.coils


def _from_tissue(sample: VoxelSample) -> float:
    """A floor shows twice: weak measurements scatter less than strong ones, and curves level off.

    Motion can mimic the first and a slow pool the second, so the number is no higher than either allows.
    """
    kind = sample.under(Rician(), magnitude=True)
    voxels, survey = surveyed(sample.voxels, kind, _SHARE_OF_TILES)
    if not len(voxels):
        return 1
    contrast = survey.contrast(pilot_of(sample, kind, voxels))
    if contrast.coils(_BEYOND_CHANCE) <= AS_GOOD_AS_ONE:
        return 1
    whole = replace(sample, voxels=replace(sample.voxels, mask=None))
    excess = cache(lambda coils: _excess_over_curves(whole, coils))
    most = _ROUGHLY * contrast.coils()
    if not excess(AS_GOOD_AS_ONE) > 0:
        return 1
    if not excess(most) < 0:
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
    fitted = sample.fit(sample.problem)
    sigma = sample.tissue.sigmas(found.sigma).T[:, None]
    expected = sigma * kind.noise.mean(abs(fitted.signal) / sigma)
    return float(np.average(fitted.data[0] / expected - 1, weights=sample.tissue.weights()))
