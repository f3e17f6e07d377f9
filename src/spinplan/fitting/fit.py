"""From an array of data to maps, step by step. `workflows.fit` brings files to here."""

from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from spinplan.core.scan import Scan
from spinplan.core.status import Status
from spinplan.declaration.model import SLICE
from spinplan.fitting.estimators import NLS
from spinplan.fitting.finishing import FlatMaps, dim_voxels, finished
from spinplan.fitting.gathering import gather
from spinplan.fitting.input_function.choice import estimator_for, input_source
from spinplan.fitting.input_function.source import InputSource
from spinplan.fitting.kernel.batching import Fitter
from spinplan.fitting.maps import Maps, OnBound
from spinplan.fitting.means import MeanFitter
from spinplan.fitting.network import Network
from spinplan.fitting.noise_choice import UNKNOWN, choose_noise
from spinplan.fitting.options import FitOptions
from spinplan.fitting.pooled import pool
from spinplan.fitting.problem import FitProblem
from spinplan.fitting.residuals import mean_residuals
from spinplan.fitting.solving import solve
from spinplan.fitting.voxel_sample import VoxelSample


def fit_array(given: Scan, data: ArrayLike, options: FitOptions) -> Maps:
    """Estimate the model's parameters in every voxel of `data`, (..., measurements) or (..., channels, frames)."""
    scan = given.in_frames(np.shape(data)[-1]) if np.ndim(data) else given
    problem, voxels, measurements, excluded = gather(scan, data, options)
    source, problem = input_source(problem, voxels, options)
    estimator = estimator_for(source, problem, options)
    noise = choose_noise(VoxelSample(problem, voxels, partial(_sample_fitter, source)), options)
    problem, voxels = noise.sample.problem, noise.sample.voxels
    if estimator.learns:
        problem = noise.sample.with_amplitudes(problem)

    solved = solve(problem, voxels, source, estimator, options.seed, screen=True)
    voxels = voxels.without_zeros(solved.filled_in)
    dim = dim_voxels(voxels, noise.sample.tissue) if noise.level.source == UNKNOWN else None
    threshold, widening = options.threshold or {}, noise.level.widening
    residuals = mean_residuals(solved, voxels, solved.estimates.status, scan, measurements)
    flat = finished(solved, voxels, widening, threshold, dim)
    means = MeanFitter(solved.input, voxels, widening)
    notes = [*_scan_notes(given, scan, excluded), *noise.notes, *solved.notes, *residuals.notes]
    if options.pool:
        notes.append(pool(flat, means, threshold))

    problem, trained = solved.fitter.problem, solved.fitter.source
    known = {**problem.known, **{name: voxels.unflatten(values) for name, values in voxels.known.items()}}
    noise_map = None if np.isnan(widening) else voxels.sigma_map(problem.sigma[0])
    estimates = {name: voxels.unflatten(values) for name, values in flat.values.items()}
    return Maps(
        estimates=estimates,
        sd={name: voxels.unflatten(values) for name, values in flat.sd.items()},
        status=voxels.unflatten(flat.status),
        scan=scan,
        targets=problem.targets,
        estimator=estimator.name,
        noise=noise.noise,
        noise_source=noise.level.source,
        noise_map=noise_map,
        misfit=voxels.unflatten(flat.misfit),
        snr=_snr(problem, estimates, noise_map),
        known={name: value for name, value in known.items() if name != SLICE},
        bounds={name: problem.reach(name) for name in problem.free},
        on_bounds=_on_bounds(problem, flat),
        pooled=options.pool,
        excluded=excluded,
        residuals=residuals.mean,
        input=solved.input.estimate,
        network=trained if isinstance(trained, Network) else None,
        notes=tuple(notes),
        data=np.asarray(data),
        means=means,
    )


def _sample_fitter(source: InputSource, problem: FitProblem) -> Fitter:
    return NLS.prepare(source.resolve(problem).problem)


def _snr(problem: FitProblem, estimates: dict[str, np.ndarray], noise_map: np.ndarray | None) -> np.ndarray | None:
    amplitude = problem.model.amplitude
    if noise_map is None or amplitude is None or amplitude not in estimates or problem.model.input is not None:
        return None
    return np.asarray(abs(estimates[amplitude]) / noise_map)


def _on_bounds(problem: FitProblem, flat: FlatMaps) -> tuple[OnBound, ...]:
    which = np.flatnonzero(flat.limit)
    rows = []
    for number, end in enumerate(problem.ends, 1):
        status = flat.status[which[flat.limit[which] == number]]
        lost, kept = (int(np.sum(status == code)) for code in (Status.AT_BOUND, Status.OK))
        if lost or kept:
            rows.append(OnBound(end.parameter, end.side, float(end.value), lost, kept))
    return tuple(rows)


def _scan_notes(given: Scan, scan: Scan, excluded: tuple[int, ...]) -> list[str]:
    notes = []
    if given.sized and scan.count != given.count:
        notes.append(f"The scan lists {given.count} pulses for {scan.count} frames, so each frame has several.")
    if excluded:
        notes.append(f"Left out on request: measurement {', '.join(map(str, excluded))}.")
    return notes
