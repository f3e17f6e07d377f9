"""The noise level, from the data itself."""

from contextlib import suppress
from dataclasses import replace

import numpy as np
from scipy.special import chdtri

from spinplan.base.errors import InputError, choose
from spinplan.fitting.problem import FitProblem
from spinplan.fitting.voxel_sample import SampleFit, VoxelSample
from spinplan.imaging.background import background_sigma, neighbour_sigma, sampled_voxels
from spinplan.imaging.mppca import mppca_sigma
from spinplan.noise import Noise


def estimate_sigma(survey: VoxelSample, kind: FitProblem, source: str | None = None) -> tuple[np.ndarray | None, str]:
    """Sigma for each channel and where it came from; None if the data cannot show it.

    Residuals come first, because scanners suppress and filter the background. With several channels they come
    last: those of the bright frames are mostly what the model leaves out.
    """
    if source is not None:
        sigma = choose(_SOURCES, source, "source of the noise level")(survey, kind)
        if sigma is None:
            raise InputError(f"This data cannot show its noise level by {source}. Give `sigma` or `noise_roi`.")
        return sigma, source
    several = survey.problem.scan.channels > 1
    for source in ("background", "mppca", "residuals") if several else ("residuals", "mppca", "background"):
        with suppress(*[InputError] * (source == "mppca")):
            if (sigma := _SOURCES[source](survey, kind)) is not None:
                break
        sigma = None
    if source == "background" and not several:
        # A background that is far quieter than the tissue's own grain has been suppressed.
        grain = _from_neighbours(survey, kind)
        if grain is not None and (sigma is None or sigma[0] < grain[0] / 2):
            return grain, "neighbours"
    return sigma, "unknown" if sigma is None else str(source)


def scatter(survey: VoxelSample, pilot: SampleFit, noise: Noise, sigma: np.ndarray) -> np.ndarray:
    """The likeliest sigma of each channel around fitted signals, leaving out voxels that the model does not fit."""
    problem, pilot = survey.problem, pilot.trusted()
    fitted = slice(int(problem.model.measures_input), None)
    signal, data, sigma = pilot.signal[fitted], pilot.data[:, fitted], sigma[fitted]
    for _ in range(4):
        squares, freedom = noise.scatter(signal / sigma[:, None, None], data / sigma[:, None, None])
        freedom = np.maximum(
            (
                freedom * (data != 0).any(axis=0)
                if survey.tissue.kept is not None
                else np.broadcast_to(freedom, squares.shape)
            ).sum(axis=1)
            - len(problem.free) / len(signal),
            0.5,
        )
        squares, degrees = squares.sum(axis=1), freedom.mean()
        kept = squares <= np.median(squares, axis=1, keepdims=True) * chdtri(degrees, 1e-5) / chdtri(degrees, 0.5)
        change = np.sqrt((squares * kept).sum(axis=1) / (freedom * kept).sum(axis=1))
        sigma = np.maximum(sigma * change, survey.negligible[0])
        if not noise.has_floor or (abs(change - 1) < 0.01).all():
            break
    # A channel that is read as the input has no residuals; it is taken to be as noisy as the next.
    return np.concatenate([sigma[: problem.model.measures_input], sigma])


def _from_residuals(survey: VoxelSample, kind: FitProblem) -> np.ndarray | None:
    problem = survey.problem
    if problem.freedom + kind.noise.keeps_phase * (problem.scan.count - 1) < 1:
        return None
    sigma = survey.negligible
    for _ in range(5):
        last, sigma = sigma, scatter(survey, survey.fit(replace(kind, sigma=sigma)), kind.noise, sigma)
        # Least squares on one channel does not depend on sigma.
        if (not kind.noise.has_floor and len(sigma) == 1) or (abs(sigma / last - 1) < 0.02).all():
            break
    return sigma


def _from_background(survey: VoxelSample, kind: FitProblem) -> np.ndarray | None:
    data = sampled_voxels(survey.everywhere.data)
    sigma = background_sigma(data, kind.draws) if len(data) else None
    return sigma if sigma is not None and sigma.min() < survey.level / 4 else None


def _from_mppca(survey: VoxelSample, kind: FitProblem) -> np.ndarray | None:
    if survey.problem.scan.count < 16:  # so few measurements need the image's structure
        return np.array([mppca_sigma(images) for images in _channel_images(survey, kind)])
    rows = survey.everywhere.take(survey.everywhere.sample(2048)).seen_by(kind.noise).data
    return np.array([mppca_sigma(channel) for channel in rows.swapaxes(0, 1)])


def _from_neighbours(survey: VoxelSample, kind: FitProblem) -> np.ndarray | None:
    found = [neighbour_sigma(images) for images in _channel_images(survey, kind)]
    return None if None in found else np.array(found)


def _channel_images(survey: VoxelSample, kind: FitProblem) -> np.ndarray:
    voxels = survey.voxels.seen_by(kind.noise)
    return np.moveaxis(voxels.data.reshape((*(voxels.grid or (1,)), *voxels.data.shape[1:]), order=voxels.order), -2, 0)


_SOURCES = {
    "residuals": _from_residuals,
    "background": _from_background,
    "mppca": _from_mppca,
    "neighbours": _from_neighbours,
}
