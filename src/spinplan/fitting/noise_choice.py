"""The noise model and level that a fit uses, from what the caller says and what the data shows."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri, stdtrit

from spinplan.base.errors import InputError
from spinplan.base.notes import WARNING
from spinplan.core.simulation import reference_amplitude
from spinplan.fitting.coil_count import count_coils, hidden_coils_notes
from spinplan.fitting.noise_level import measure_noise
from spinplan.fitting.options import FitOptions
from spinplan.fitting.problem import FitProblem
from spinplan.fitting.voxel_sample import VoxelSample
from spinplan.imaging.noise_map.air import region_sigma
from spinplan.noise import Complex, Gaussian, Level, Noise, Rician, stated_noise

#: Data is signed if this share of its samples lies this share of a bright one below zero; or if so many are negative.
_FAR_BELOW_ZERO, _SHARE_FAR_BELOW, _SHARE_NEGATIVE, _FEW = 0.1, 1e-3, 0.05, 5
#: Negative samples are signed noise if their number is within this factor of what that noise would give.
_AS_PREDICTED = 2
#: One phase may cost a sample this many times the variance of noise. Magnitudes near their floor account for most.
_PHASE_COST = 1.8
#: A voxel whose phase costs this much more turns by itself. A few may, and count as no more than the cap.
_TURNING, _SHARE_TURNING, _CAP = 20, 0.03, 50
#: Where sigma is unknown, the phase is judged against noise of this share of a bright sample.
_USUAL_NOISE = 0.03

#: The sources of a level that gives no standard errors, and what a reader is told.
UNKNOWN, DENOISED = "unknown", "denoised"
_WITHOUT_ERRORS = {
    UNKNOWN: "The data cannot show its noise level, so there are no standard errors, and voxels under a tenth of the "
    "tissue's signal count as having none. Give `sigma`.",
    DENOISED: "The data has been denoised, or was simulated without noise, so it cannot show its precision and there "
    "are no standard errors. For those, give the `sigma` that it had before.",
}


class NoiseLevel(NamedTuple):
    """How strong the noise is, and how that is known.

    Attributes:
        source: Where it came from, in a word.
        sigma: The typical value for each channel; None if nothing shows it.
        relative: Each voxel's sigma over the typical one, flat; None if all are alike.
        freedom: The degrees of freedom behind it.
    """

    source: str
    sigma: np.ndarray | None
    relative: np.ndarray | None = None
    freedom: float = np.inf

    @property
    def gives_errors(self) -> bool:
        """Whether it describes the data as it is, so that standard errors follow from it."""
        return self.source not in _WITHOUT_ERRORS

    @property
    def widening(self) -> float:
        """The factor on a standard error that keeps 1.96 of them a 95% interval, though sigma is an estimate."""
        return float(stdtrit(max(self.freedom, 1), 0.975) / ndtri(0.975)) if self.gives_errors else np.nan


class NoiseChoice(NamedTuple):
    """The sample, whose problem and voxels now hold the noise; its level; and what to report."""

    sample: VoxelSample
    level: NoiseLevel
    notes: list[str]

    @property
    def noise(self) -> Noise:
        """The noise model, with no sigma unless that gives errors."""
        problem = self.sample.problem
        return problem.noise.at(Level(sigma=problem.sigma.tolist() if self.level.gives_errors else None))


def choose_noise(sample: VoxelSample, options: FitOptions) -> NoiseChoice:
    """Settle the noise."""
    given = stated_noise(options.noise, options.sigma, options.snr, options.coils)
    ways = (given.sigma, given.snr, options.noise_map, options.noise_roi, options.noise_from)
    if sum(way is not None for way in ways) > 1:
        raise InputError("Give only one of `sigma`, `snr`, `noise_map`, `noise_roi` and `noise_from`.")
    kind = _kind(sample, given if isinstance(given, Noise) else None)
    level = _stated_level(sample, kind, given, options)
    if level is None:
        kind, level = _measured_level(sample, kind, options.noise_from, given)
    sample = sample.at(kind, level.sigma, level.relative)

    notes = []
    if kind.noise.keeps_phase and len(sample.tissue) and not _phase_is_consistent(sample):
        sample = replace(sample, problem=replace(sample.problem, noise=Rician(), magnitude=True))
        notes.append("The phase is not consistent across measurements, so the magnitudes were fitted.")
    if given.snr is not None and len(sample.tissue):
        values = {**kind.known, **sample.fit(sample.problem).trusted().values}
        level = NoiseLevel("snr", given.sigmas(kind.scan.channels, reference_amplitude(kind.model, values)))
        sample = sample.at(sample.problem, level.sigma, None)
    if level.gives_errors:
        notes += hidden_coils_notes(sample)
    else:
        notes.append(WARNING + _WITHOUT_ERRORS[level.source])
    return NoiseChoice(sample, level, notes)


def _stated_level(sample: VoxelSample, kind: FitProblem, given: Level, options: FitOptions) -> NoiseLevel | None:
    voxels, channels = sample.voxels, kind.scan.channels
    if given.sigma is not None:
        return NoiseLevel("given", given.sigmas(channels))
    if options.noise_map is not None:
        sigma = voxels.flatten(options.noise_map, "The noise map")
        sigma = np.where(sigma > 0, sigma, np.nan)
        if np.isnan(sigma).all():
            raise InputError("The noise map has no positive value.")
        typical = np.median(sigma[voxels.sample(2**16, sigma > 0)])
        return NoiseLevel("map", np.full(channels, typical, float), (sigma / typical).astype(np.float32))
    if options.noise_roi is not None:
        quiet = voxels.take(voxels.region(options.noise_roi, "The noise region")).usable()
        if not len(quiet):
            raise InputError("The noise region holds only zeros: the scanner has masked it. Leave out `noise_roi`.")
        return NoiseLevel(
            "region", region_sigma(quiet.data, kind.draws * (1 if quiet.kept is None else quiet.kept.mean()))
        )
    return None


def _measured_level(
    sample: VoxelSample, kind: FitProblem, source: str | None, given: Level
) -> tuple[FitProblem, NoiseLevel]:
    measured = measure_noise(sample, kind, source)
    if measured.is_denoised:
        # Denoising makes the air look like that of many coils, so only a stated number counts.
        kind = replace(kind, noise=replace(kind.noise, coils=given.coils if isinstance(given, Noise) else None))
        return kind, NoiseLevel(DENOISED, None if measured.floor is None else np.sqrt(measured.floor / kind.draws))
    if (found := measured.found) is None:
        return kind, NoiseLevel(UNKNOWN, None)
    relative = found.relative_image(sample.voxels.order)
    return kind, NoiseLevel(source or "measured", found.sigma, relative, found.freedom)


def _kind(sample: VoxelSample, given: Noise | None) -> FitProblem:
    """The problem under the noise model that suits the data."""
    if np.iscomplexobj(sample.voxels.data):
        return sample.under(given or Complex(), given is not None and not given.keeps_phase)
    if given and given.keeps_phase:
        raise InputError("The data is real, so its noise cannot be complex. Use rician for magnitudes, or gaussian.")
    signed = _is_signed(sample)
    if signed and given and given.has_floor:
        raise InputError("The data is signed, so its noise cannot be Rician. Use gaussian, or leave out `noise`.")
    noise = given or (Gaussian() if signed else Rician())
    if noise.has_floor and noise.coils is None and (coils := count_coils(sample)) > 1:
        noise = replace(noise, coils=coils)
    return sample.under(noise, not signed)


def _is_signed(sample: VoxelSample) -> bool:
    """Whether real data has a sign, and is not magnitudes with a few values that resampling made negative."""
    data = sample.inside.data
    negative = data[data < 0]
    if (negative < -_FAR_BELOW_ZERO * sample.level).sum() > _SHARE_FAR_BELOW * data.size:
        return True
    if len(negative) > max(_SHARE_NEGATIVE * data.size, _FEW):
        return True
    if (sample.tissue.data < 0).sum() < _FEW or sample.problem.freedom < 1:
        return False
    # Signed noise pushes a predictable number of the weakest samples below zero.
    kind = sample.under(Gaussian(), False)
    found = measure_noise(sample, kind).found
    if found is None:
        return False
    pilot = sample.fit(kind)
    expected = ndtr(-pilot.signal / found.sigma[:, None, None]).sum()
    return bool(1 / _AS_PREDICTED < (pilot.data < 0).sum() / max(expected, 1) < _AS_PREDICTED)


def _phase_is_consistent(sample: VoxelSample) -> bool:
    """Whether one phase for each voxel and channel costs the fit no more than noise would, beyond its magnitudes'."""
    problem = sample.problem
    unit = problem.sigma * (sample.negligible[0] / problem.sigma[0])
    whole = sample.fit(sample.under(Complex(), False, unit))
    extra = Complex.squares(whole.signal, whole.data)
    if problem.freedom > 0:
        sizes = sample.fit(sample.under(Rician(), True, unit))
        extra = extra - (sizes.data[0] - abs(sizes.signal)) ** 2
    sigma = sample.tissue.sigmas(problem.sigma).T if sample.has_sigma else _USUAL_NOISE * sample.level
    ratios = (extra.sum(axis=1) / sigma**2)[int(problem.model.measures_input) :].mean(axis=0)
    ratios /= max(problem.scan.count - 1, 1)
    allowed = _PHASE_COST + 10 / np.sqrt(max(problem.freedom, 1) * len(ratios))
    is_turning = ratios > _TURNING + allowed
    return bool(np.minimum(ratios, _CAP).mean() < allowed and is_turning.mean() < _SHARE_TURNING)
