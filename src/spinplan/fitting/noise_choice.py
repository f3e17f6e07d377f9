"""The noise model and level that a fit uses, from what the caller says and what the data shows."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from spinplan.base.errors import InputError
from spinplan.core.simulation import reference_amplitude
from spinplan.fitting.noise_level import estimate_sigma, scatter
from spinplan.fitting.options import FitOptions
from spinplan.fitting.problem import FitProblem
from spinplan.fitting.voxel_sample import VoxelSample
from spinplan.imaging.background import region_sigma
from spinplan.noise import Complex, Gaussian, Level, Noise, Rician, stated_noise


class NoiseChoice(NamedTuple):
    """The problem with its noise filled in; that noise, with no sigma if unknown; its source; and what to report."""

    problem: FitProblem
    noise: Noise
    source: str
    notes: list[str]


def choose_noise(survey: VoxelSample, options: FitOptions) -> NoiseChoice:
    """Settle the noise."""
    given = stated_noise(options.noise, options.sigma, options.snr, options.coils)
    region = None if options.noise_roi is None else survey.voxels.region(options.noise_roi, "The noise region")
    source = options.noise_from
    channels, mapped, notes = survey.problem.scan.channels, survey.voxels.sigma, []
    if sum(way is not None for way in (given.sigma, given.snr, mapped, region, source)) > 1:
        raise InputError("Give only one of `sigma`, `snr`, `noise_map`, `noise_roi` and `noise_from`.")
    sigma = None if given.sigma is None else given.sigmas(channels)
    if mapped is not None:
        if np.isnan(mapped).all():
            raise InputError("The noise map has no positive value.")
        sigma = np.full(channels, np.nanmedian(mapped[:: len(mapped) // 65_536 + 1]), float)

    kind = _kind(survey, given if isinstance(given, Noise) else None)
    if kind.noise.keeps_phase and len(survey.tissue) and not _phase_is_consistent(survey, sigma):
        kind = survey.under(Rician(), True)
        notes.append("The phase is not consistent across measurements, so the magnitudes were fitted.")

    if sigma is not None:
        source = "given" if mapped is None else "map"
    elif region is not None:
        quiet = survey.voxels.take(region).usable()
        if not len(quiet):
            raise InputError("The noise region holds only zeros: the scanner has masked it. Leave out `noise_roi`.")
        sigma, source = (
            region_sigma(quiet.data, kind.draws * (1 if quiet.kept is None else quiet.kept.mean())),
            "region",
        )
    elif not len(survey.tissue):
        source = "unknown"
    elif given.snr is not None:
        values = {**survey.problem.known, **survey.fit(kind).trusted().values}
        sigma, source = given.sigmas(channels, reference_amplitude(survey.problem.model, values)), "snr"
    else:
        sigma, source = estimate_sigma(survey, kind, source)
    if sigma is None:
        notes.append(
            "The data cannot show its noise level, so there are no standard errors, and voxels under a tenth of the "
            "tissue's signal count as having none. Give `sigma`."
        )
    used = survey.negligible if sigma is None else np.maximum(sigma, survey.negligible / 10)
    problem = replace(survey.problem, noise=kind.noise, magnitude=kind.magnitude, sigma=used)
    return NoiseChoice(problem, kind.noise.at(Level(sigma=None if sigma is None else used.tolist())), source, notes)


def _kind(survey: VoxelSample, given: Noise | None) -> FitProblem:
    if np.iscomplexobj(survey.voxels.data):
        return survey.under(given or Complex(), given is not None and not given.keeps_phase)
    if given and given.keeps_phase:
        raise InputError("The data is real, so its noise cannot be complex. Use rician for magnitudes, or gaussian.")
    signed = _is_signed(survey)
    if signed and given and given.has_floor:
        raise InputError("The data is signed, so its noise cannot be Rician. Use gaussian, or leave out `noise`.")
    return survey.under(given or (Gaussian() if signed else Rician()), not signed)


def _is_signed(survey: VoxelSample) -> bool:
    """Whether real data has a sign, and is not magnitudes with a few values that resampling made negative."""
    data = survey.inside.data
    negative = data[data < 0]
    if (negative < -0.1 * survey.level).sum() > 1e-3 * data.size or len(negative) > max(0.05 * data.size, 5):
        return True
    if (survey.tissue.data < 0).sum() < 5 or survey.problem.freedom < 1:
        return False
    # Signed noise pushes a predictable number of the weakest samples below zero.
    pilot = survey.fit(survey.under(Gaussian(), False))
    sigma = scatter(survey, pilot, Gaussian(), survey.negligible)[:, None, None]
    return bool(0.5 < (pilot.data < 0).sum() / max(ndtr(-pilot.signal / sigma).sum(), 1) < 2)


def _phase_is_consistent(survey: VoxelSample, sigma: np.ndarray | None) -> bool:
    """Whether one phase for each voxel and channel costs the fit no more than noise would, beyond its magnitudes'."""
    problem = survey.problem
    unit = survey.negligible if sigma is None else sigma * (survey.negligible[0] / sigma[0])
    whole = survey.fit(survey.under(Complex(), False, unit))
    extra = Complex().scatter(whole.signal, whole.data)[0]
    if problem.freedom > 0:
        sizes = survey.fit(survey.under(Gaussian(), True, unit))
        extra, sigma = extra - (sizes.data[0] - sizes.signal) ** 2, scatter(survey, sizes, Gaussian(), unit)
    elif sigma is None:
        sigma = estimate_sigma(survey, survey.under(Rician(), True))[0]
    variance = (0.03 * survey.level if sigma is None else sigma[:, None]) ** 2
    ratios = (extra.sum(axis=1) / variance)[int(problem.model.measures_input) :].mean(axis=0) / max(
        problem.scan.count - 1, 1
    )
    # Magnitudes near the noise floor scatter less than sigma does, hence the margin. The cap tames stray voxels.
    allowed = 1.8 + 10 / np.sqrt(max(problem.freedom, 1) * len(ratios))
    return bool(np.minimum(ratios, 50).mean() < allowed and np.mean(ratios > 20 + allowed) < 0.03)
