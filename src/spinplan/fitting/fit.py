"""From an array of data to maps, step by step. `workflows.fit` brings files to here."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from spinplan.core.scan import Scan
from spinplan.declaration.model import SLICE
from spinplan.fitting.estimators import NLS
from spinplan.fitting.finishing import dim_voxels, final_status, flat_maps
from spinplan.fitting.gathering import gather
from spinplan.fitting.input_function.choice import estimator_for, input_source
from spinplan.fitting.input_function.source import InputSource
from spinplan.fitting.maps import Maps
from spinplan.fitting.network import Network
from spinplan.fitting.noise_choice import NoiseChoice, choose_noise
from spinplan.fitting.options import FitOptions
from spinplan.fitting.problem import FitProblem
from spinplan.fitting.residuals import mean_residuals
from spinplan.fitting.solving import solve
from spinplan.fitting.voxel_sample import VoxelSample
from spinplan.fitting.voxels import Voxels


def fit_array(given: Scan, data: ArrayLike, options: FitOptions) -> Maps:
    """Estimate the model's parameters in every voxel of `data`, (..., measurements) or (..., channels, frames)."""
    scan = given.in_frames(np.shape(data)[-1]) if np.ndim(data) else given
    problem, voxels, measurements, excluded = gather(scan, data, options)
    source, problem = input_source(problem, voxels, options)
    estimator = estimator_for(source, problem, options)
    sample, noise = _look_at_tissue(problem, voxels, source, options)
    problem = sample.with_amplitudes(noise.problem) if estimator.learns else noise.problem

    solved = solve(problem, voxels, source, estimator, options.seed, screen=True)
    has_sigma = noise.noise.sigma is not None
    status = final_status(solved, None if has_sigma else dim_voxels(voxels, sample.tissue), options.threshold or {})
    residuals = mean_residuals(solved, voxels, status, scan, measurements)
    values, sd = flat_maps(solved, voxels, status)

    problem, trained = solved.fitter.problem, solved.fitter.source
    known = {**problem.known, **{name: voxels.unflatten(flat) for name, flat in voxels.known.items()}}
    return Maps(
        estimates={name: voxels.unflatten(flat) for name, flat in values.items()},
        sd={name: voxels.unflatten(flat if has_sigma else flat * np.nan) for name, flat in sd.items()},
        status=voxels.unflatten(status),
        scan=scan,
        targets=problem.targets,
        estimator=estimator.name,
        noise=noise.noise,
        noise_source=noise.source,
        snr=_snr(problem, voxels, values) if has_sigma else None,
        known={name: value for name, value in known.items() if name != SLICE},
        bounds={name: problem.reach(name) for name in problem.free},
        excluded=excluded,
        residuals=residuals.mean,
        input=solved.input.estimate,
        network=trained if isinstance(trained, Network) else None,
        notes=(*_scan_notes(given, scan, excluded), *noise.notes, *solved.notes, *residuals.notes),
        data=np.asarray(data),
    )


def _look_at_tissue(
    problem: FitProblem, voxels: Voxels, source: InputSource, options: FitOptions
) -> tuple[VoxelSample, NoiseChoice]:
    """Settle the noise on a sample of the voxels; and again if that sample shows a need for other unknowns."""
    sample = VoxelSample(problem, voxels, lambda problem: NLS.prepare(source.resolve(problem).problem))
    noise = choose_noise(sample, options)
    if revision := source.revision(sample, noise.problem):
        sample = replace(sample, problem=revision.problem)
        noise = choose_noise(sample, options)
        noise = noise._replace(notes=[*noise.notes, revision.note])
    return sample, noise


def _snr(problem: FitProblem, voxels: Voxels, values: dict[str, np.ndarray]) -> np.ndarray | None:
    amplitude = problem.model.amplitude
    if amplitude is None or amplitude not in values or problem.model.input is not None:
        return None
    sigma = problem.sigma[0] if voxels.sigma is None else voxels.sigma
    return voxels.unflatten(abs(values[amplitude]) / np.float32(sigma))


def _scan_notes(given: Scan, scan: Scan, excluded: tuple[int, ...]) -> list[str]:
    notes = []
    if given.sized and scan.count != given.count:
        notes.append(f"The scan lists {given.count} pulses for {scan.count} frames, so each frame has several.")
    if excluded:
        notes.append(f"Left out on request: measurement {', '.join(map(str, excluded))}.")
    return notes
