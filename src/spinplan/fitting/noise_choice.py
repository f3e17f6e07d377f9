"""The noise model and level that a fit uses, from what the caller says and what the data shows."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from spinplan.errors import InputError, choose
from spinplan.fitting.noise_level import Kind, Survey, estimate_sigma, is_signed, phase_is_consistent
from spinplan.fitting.problem import Problem
from spinplan.fitting.voxels import NOISE_MAP
from spinplan.imaging.background import region_sigma
from spinplan.noise import NOISES, Complex, Gaussian, Level, Noise, Rician
from spinplan.simulation import reference_amplitude


class NoiseChoice(NamedTuple):
    """The problem with its noise filled in; that noise, with no sigma if unknown; its source; and what to report."""

    problem: Problem
    noise: Noise
    source: str
    notes: list[str]


def choose_noise(
    survey: Survey, given: Level | str | None, region: np.ndarray | None, source: str | None
) -> NoiseChoice:
    """Settle the noise. `region` marks voxels without signal, and `source` names another way to find sigma."""
    given = choose(NOISES, given, "noise model")() if isinstance(given, str) else given
    channels, notes = survey.problem.scan.channels, []
    stated = given.sigmas(channels) if given and given.sigma is not None else None
    mapped = survey.voxels.maps.get(NOISE_MAP)
    if sum(way is not None for way in (stated, given and given.snr, mapped, region, source)) > 1:
        raise InputError("Give only one of --sigma, --snr, --noise-map, --noise-roi and --noise-from.")
    if mapped is not None:
        if np.isnan(mapped).all():
            raise InputError("The noise map has no positive value.")
        stated = np.full(channels, np.nanmedian(mapped), float)

    kind, magnitude = _kind(survey, type(given) if isinstance(given, Noise) else None)
    if kind is Complex and len(survey.tissue) and not phase_is_consistent(survey, stated):
        kind, magnitude = Rician, True
        notes.append("The phase is not consistent across measurements, so the magnitudes were fitted.")

    sigma: np.ndarray | None
    if stated is not None:
        sigma, source = stated, "given" if mapped is None else "map"
    elif region is not None:
        quiet = survey.voxels.take(region).usable()
        if not len(quiet):
            raise InputError("The noise region holds only zeros: the scanner has masked it. Leave out --noise-roi.")
        sigma, source = region_sigma(quiet.data, Kind(kind, magnitude).draws), "region"
    elif not len(survey.tissue):
        sigma, source = None, "unknown"
    elif given and given.snr is not None:
        values = {**survey.problem.known, **survey.fit(Kind(kind, magnitude), survey.negligible).values}
        sigma, source = given.sigmas(channels, reference_amplitude(survey.problem.model, values)), "snr"
    else:
        sigma, source = estimate_sigma(survey, Kind(kind, magnitude), source)
    if sigma is None:
        notes.append(
            "The data cannot show its noise level, so there are no standard errors. Give --sigma or --noise-roi."
        )
    problem = replace(
        survey.problem,
        noise=kind,
        magnitude=magnitude,
        sigma=survey.negligible if sigma is None else np.maximum(sigma, survey.negligible / 10),
    )
    return NoiseChoice(problem, kind(sigma=None if sigma is None else problem.sigma.tolist()), source, notes)


def _kind(survey: Survey, given: type[Noise] | None) -> tuple[type[Noise], bool]:
    """The noise model, and whether it sees magnitudes."""
    if np.iscomplexobj(survey.voxels.data):
        return given or Complex, given not in (None, Complex)
    if given is Complex:
        raise InputError("The data is real, so its noise cannot be complex. Use rician for magnitudes, or gaussian.")
    if given is Gaussian:
        return Gaussian, not (survey.everywhere.data < -0.02 * survey.level).any()
    signed = is_signed(survey)
    if signed and given:
        raise InputError("The data is signed, so its noise cannot be Rician. Use gaussian, or leave out --noise.")
    return (Gaussian, False) if signed else (Rician, True)
