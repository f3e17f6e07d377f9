"""What kind of noise the data has, and how much of it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import chdtri, ndtr

from spinplan.errors import InputError, choose
from spinplan.fitting.problem import Problem
from spinplan.fitting.voxels import NOISE_MAP, Voxels
from spinplan.imaging.background import background_sigma
from spinplan.imaging.mppca import mppca_sigma
from spinplan.noise import Complex, Gaussian, Noise, Rician

#: A pilot fit takes enough voxels for this many degrees of freedom, which fix sigma to 0.5%.
_FREEDOM = 20_000
_SURVEYED = 32_768


class Kind(NamedTuple):
    """A noise model, and whether the data that it sees are magnitudes."""

    noise: type[Noise]
    magnitude: bool

    @property
    def draws(self) -> int:
        """The number of Gaussian values behind one sample."""
        return 2 if self.magnitude else self.noise.draws


class Pilot(NamedTuple):
    """A fit of a few voxels: their data and signals with voxels last, and their parameter values."""

    data: np.ndarray
    signal: np.ndarray
    values: dict[str, np.ndarray]


@dataclass(frozen=True)
class Survey:
    """A look at the data before the fit. `pilot` fits some voxels and leaves out those that end at a bound."""

    problem: Problem
    voxels: Voxels
    pilot: Callable[[Problem, Voxels], Pilot]

    @cached_property
    def everywhere(self) -> Voxels:
        """Voxels from the whole image."""
        return self.voxels.take(self.voxels.sample(_SURVEYED)).usable()

    @cached_property
    def tissue(self) -> Voxels:
        """Bright voxels within the mask."""
        mask = self.voxels.mask
        inside = self.everywhere if mask is None else self.voxels.take(self.voxels.sample(_SURVEYED, mask)).usable()
        if not len(inside):
            return inside
        energy = inside.energy().sum(axis=1)
        bright = energy >= 0.15**2 * np.quantile(energy, 0.995, method="lower")
        return inside.take(inside.sample(min(_FREEDOM // max(self.problem.freedom, 1), 8192), bright))

    @cached_property
    def level(self) -> float:
        """The size of a bright sample."""
        return float(np.quantile(np.abs(self.tissue.data).max(axis=(1, 2)), 0.9)) if len(self.tissue) else 1.0

    @property
    def negligible(self) -> np.ndarray:
        """A sigma so small that any likelihood turns into least squares."""
        return np.full(self.problem.scan.channels, 1e-6 * self.level)

    def fit(self, kind: Kind, sigma: np.ndarray) -> Pilot:
        """A pilot fit of the tissue."""
        tissue = replace(self.tissue, maps={name: flat for name, flat in self.tissue.maps.items() if name != NOISE_MAP})
        return self.pilot(replace(self.problem, noise=kind.noise, sigma=sigma, magnitude=kind.magnitude), tissue)


def is_signed(survey: Survey) -> bool:
    """Whether real data has a sign, and is not magnitudes with a few values that resampling made negative."""
    data = survey.everywhere.data
    if not (data < 0).any():
        return False
    if np.mean(data < -0.1 * survey.level) > 1e-3 or np.mean(data < 0) > 0.15 * np.mean(data != 0):
        return True
    if (survey.tissue.data < 0).sum() < 5 or survey.problem.freedom < 1:
        return False
    # Signed noise pushes a predictable number of the weakest samples below zero.
    pilot = survey.fit(Kind(Gaussian, False), survey.negligible)
    sigma = _scatter(survey, pilot, Gaussian, survey.negligible)[:, None, None]
    return bool(0.5 < (pilot.data < 0).sum() / max(ndtr(-pilot.signal / sigma).sum(), 1) < 2)


def phase_is_consistent(survey: Survey, sigma: np.ndarray | None) -> bool:
    """Whether one phase for each voxel and channel explains complex data about as well as its magnitudes are."""
    problem, scan = survey.problem, survey.problem.scan
    unit = survey.negligible if sigma is None else sigma * (survey.negligible[0] / sigma[0])
    whole = survey.fit(Kind(Complex, False), unit)
    if problem.freedom > 0:
        variance = _scatter(survey, survey.fit(Kind(Gaussian, True), unit), Gaussian, unit) ** 2
    else:
        found = sigma if sigma is not None else _first(survey, Kind(Rician, True), ("background", "mppca"))[0]
        variance = (0.03 * survey.level if found is None else found) ** 2
    squares, freedom = Complex.scatter(whole.signal, whole.data)
    fitted = slice(int(problem.measures_input), None)
    ratios = (squares.sum(axis=1) / np.reshape(variance, (-1, 1)))[fitted]
    degrees = len(ratios) * freedom * scan.count - len(problem.free)
    # Magnitudes near the noise floor scatter less than sigma does, hence the margin. The cap tames stray voxels.
    allowed = 1.6 + 8 / np.sqrt(max(problem.freedom, 1) * ratios.shape[1])
    return bool(np.minimum(ratios.sum(axis=0) / max(degrees, 1), max(50, 2 * allowed)).mean() < allowed)


def estimate_sigma(survey: Survey, kind: Kind, source: str | None) -> tuple[np.ndarray | None, str]:
    """Sigma for each channel and where it came from; None if the data cannot show it.

    Residuals come first, because scanners suppress and filter the background. With several channels the
    background does: their bright frames are dominated by what the model leaves out.
    """
    if source is None:
        order = (
            ("residuals", "mppca", "background") if survey.problem.scan.channels == 1 else ("background", "residuals")
        )
        return _first(survey, kind, order)
    sigma = choose(_SOURCES, source, "source of the noise level")(survey, kind)
    if sigma is None:
        raise InputError(f"This data cannot show its noise level by {source}. Give --sigma or --noise-roi.")
    return sigma, source


def _first(survey: Survey, kind: Kind, order: tuple[str, ...]) -> tuple[np.ndarray | None, str]:
    for source in order:
        try:
            if (sigma := _SOURCES[source](survey, kind)) is not None:
                return sigma, source
        except InputError:
            if source != "mppca":
                raise
    return None, "unknown"


def _from_residuals(survey: Survey, kind: Kind) -> np.ndarray | None:
    problem = survey.problem
    if problem.freedom + (kind.noise is Complex) * (problem.scan.count - 1) < 1:
        return None
    sigma = survey.negligible
    for _ in range(5):
        last, sigma = sigma, _scatter(survey, survey.fit(kind, sigma), kind.noise, sigma)
        # Least squares on one channel does not depend on sigma.
        if (kind.noise is not Rician and len(sigma) == 1) or np.allclose(sigma, last, rtol=0.02, atol=0):
            break
    return sigma


def _from_background(survey: Survey, kind: Kind) -> np.ndarray | None:
    data = survey.everywhere.data
    sigma = background_sigma(data, kind.draws) if len(data) else None
    return sigma if sigma is not None and sigma.min() < survey.level / 4 else None


def _from_mppca(survey: Survey, kind: Kind) -> np.ndarray | None:
    voxels = survey.voxels
    images = voxels.data.reshape((*(voxels.grid or (1,)), *voxels.data.shape[1:]), order=voxels.order)
    images = images if kind.noise is Complex or not np.iscomplexobj(images) else np.abs(images)
    return np.array([mppca_sigma(images[..., channel, :]) for channel in range(images.shape[-2])])


_SOURCES = {"residuals": _from_residuals, "background": _from_background, "mppca": _from_mppca}


def _scatter(survey: Survey, pilot: Pilot, kind: type[Noise], sigma: np.ndarray) -> np.ndarray:
    """The likeliest sigma of each channel around fitted signals, leaving out voxels that the model does not fit."""
    problem = survey.problem
    fitted = slice(int(problem.measures_input), None)
    signal, data, sigma = pilot.signal[fitted], pilot.data[:, fitted], sigma[fitted]
    for _ in range(3 if kind is Rician else 1):
        squares, freedom = kind.scatter(signal / sigma[:, None, None], data / sigma[:, None, None])
        freedom = np.maximum(np.broadcast_to(freedom, squares.shape).sum(axis=1) - len(problem.free) / len(signal), 0.5)
        squares = squares.sum(axis=1)
        degrees = np.median(freedom)
        kept = squares <= np.median(squares, axis=1, keepdims=True) * chdtri(degrees, 1e-5) / chdtri(degrees, 0.5)
        sigma = sigma * np.sqrt((squares * kept).sum(axis=1) / (freedom * kept).sum(axis=1))
        sigma = np.maximum(sigma, survey.negligible[0])
    # A channel that is read as the input has no residuals; it is taken to be as noisy as the next.
    return np.concatenate([sigma[: problem.measures_input], sigma])


def residual_profile(pilot: Pilot, kind: type[Noise], sigma: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean residual of each sample over voxels, and its standard error, as fractions of the RMS signal."""
    signal = pilot.signal / sigma[:, None, None]
    size = np.sqrt(np.mean(pilot.signal**2)) + 1e-300
    relative = kind.compare(signal, pilot.data / sigma[:, None, None]).residual * sigma[:, None, None] / size
    return relative.mean(axis=-1), relative.std(axis=-1) / np.sqrt(relative.shape[-1])
