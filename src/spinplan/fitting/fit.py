"""`fit`: from data to maps."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from spinplan.base.errors import InputError, choose
from spinplan.core.roles import Targets
from spinplan.core.scan import Scan
from spinplan.core.status import Status
from spinplan.fitting.estimators import NLS, TWO_STEP, Estimator, find_estimator
from spinplan.fitting.finishing import drop_dim, finished, misfit, refit_turning
from spinplan.fitting.input_function.first_step import InputRegion
from spinplan.fitting.input_function.late_start import already_present
from spinplan.fitting.input_function.two_step import FirstStep, first_step_of
from spinplan.fitting.known import split_known
from spinplan.fitting.maps import Maps
from spinplan.fitting.network import Network
from spinplan.fitting.noise_choice import choose_noise
from spinplan.fitting.problem import FitProblem, checked_bounds, pose
from spinplan.fitting.voxel_sample import Kind, VoxelSample
from spinplan.fitting.voxels import NOISE_MAP, Voxels
from spinplan.noise import Level


def fit(
    scan: Scan,
    data: Any,
    *,
    noise: Level | str | None = None,
    mask: Any = None,
    known: Mapping[str, Any] | None = None,
    bounds: Mapping[str, tuple[float, float]] | None = None,
    estimator: str | Estimator | None = None,
    target: Targets = None,
    noise_roi: Any = None,
    noise_from: str | None = None,
    noise_map: Any = None,
    input: str | None = None,
    input_roi: Any = None,
    joint: Sequence[InputRegion] = (),
    threshold: Mapping[str, float] | None = None,
    seed: int = 0,
) -> Maps:
    """Estimate the model's parameters in every voxel, with standard errors and a status.

    Args:
        scan: The model and the settings that the data was acquired with.
        data: (..., measurements), or (..., channels, frames). Real or complex.
        noise: The noise model or its name. By default it follows the data, and its level is estimated.
        mask: The voxels to fit.
        known: Values or maps of parameters that are not to be estimated; under "input", the input function.
        bounds: Limits in place of the model's.
        estimator: "nls", "two-step", "ann" or a trained `Network`. The default is "two-step" where the input
            function is unknown, else "nls".
        target: The parameters that must be identifiable. Naming one that is known or shared by default frees it.
        noise_roi: Voxels without signal, to take sigma from.
        noise_from: "residuals", "background", "mppca" or "neighbours", to choose how sigma is estimated.
        noise_map: The sigma of each voxel, such as `recon` gives.
        input: "parametric" fits the model's form of the input function in the first step, not one value a frame.
        input_roi: The voxels of the first step. By default, the well-perfused ones.
        joint: The `maps.input.region` of other experiments, whose shared parameters are the same as this one's.
        threshold: Voxels where a parameter is below its threshold are left out, as by a perfusion mask.
        seed: Seeds the training of a network.
    """
    if not isinstance(scan, Scan):
        raise InputError('fit needs a Scan, such as sp.Scan("t1rho", tsl=[1, 47, 48]) or plan.scan.')
    given, scan = scan, scan.in_frames(np.shape(data)[-1]) if np.ndim(data) else scan
    voxels = Voxels.of(scan, data)
    voxels = replace(voxels, mask=None if mask is None else voxels.region(mask, "The mask"))
    shared, known_maps = split_known(scan, voxels, known or {})
    levels = {} if noise_map is None else {NOISE_MAP: voxels.flatten(noise_map, "The noise map")}
    voxels = replace(voxels, maps=known_maps | {key: np.where(x > 0, x, np.nan) for key, x in levels.items()})
    quiet = None if noise_roi is None else voxels.region(noise_roi, "The noise region")
    posed = pose(scan, target, shared, checked_bounds(scan.model, bounds), tuple(known_maps))
    first_step = first_step_of(posed, voxels, input, input_roi, joint)
    estimator = _estimator(estimator, posed, first_step)

    survey = VoxelSample(
        posed, voxels, lambda problem: NLS.prepare(first_step(problem)[0] if first_step else problem, seed)
    )
    problem, used, noise_source, notes = choose_noise(survey, noise, quiet, noise_from)
    if late := already_present(survey, problem, set(shared)):
        survey = replace(survey, problem=posed.freeing(late))
        problem, used, noise_source, notes = choose_noise(survey, noise, quiet, noise_from)
        notes.append(f"The first frame already shows product, so {' and '.join(late)} was estimated, not taken as 0.")
    if given.sized and scan.count != given.count:
        notes.append(f"The scan lists {given.count} pulses for {scan.count} frames, so each frame has several.")
    if estimator.learns:
        problem = _with_amplitude(problem, survey)
    found = None
    if first_step:
        problem, found = first_step(problem)
        notes += first_step.notes(found)

    fitter = estimator.prepare(problem, seed)
    estimates, free = fitter(voxels, screen=True), fitter.problem.free
    if not estimator.learns:
        notes += refit_turning(fitter, voxels, estimates)
    if used.sigma is None:
        drop_dim(voxels, survey.tissue, estimates)
    for name, least in (threshold or {}).items():
        low = choose(dict(zip(free, estimates.values, strict=True)), name, "map to threshold") < least
        estimates.status[low & (estimates.status == Status.OK)] = Status.BELOW_THRESHOLD
    residuals, misfit_notes = misfit(fitter, voxels, estimates)
    values, sd = finished(fitter, voxels, estimates, found)
    snr, amplitude = None, scan.model.amplitude
    if used.sigma is None:
        sd = {name: errors * np.nan for name, errors in sd.items()}
    elif amplitude in values and scan.model.input is None:
        snr = abs(values[amplitude]) / np.float32(voxels.maps.get(NOISE_MAP, problem.sigma[0]))
    return Maps(
        estimates={name: voxels.unflatten(flat) for name, flat in values.items()},
        sd={name: voxels.unflatten(flat) for name, flat in sd.items()},
        status=voxels.unflatten(estimates.status),
        scan=scan,
        targets=problem.targets,
        estimator=estimator.name,
        noise=used,
        noise_source=noise_source,
        snr=None if snr is None else voxels.unflatten(snr),
        known={**problem.known, **{name: voxels.unflatten(flat) for name, flat in known_maps.items()}},
        bounds={name: fitter.problem.limits(name) for name in free},
        residuals=residuals,
        input=found,
        network=fitter.source if isinstance(fitter.source, Network) else None,
        notes=(*notes, *misfit_notes),
    )


def _estimator(estimator: str | Estimator | None, problem: FitProblem, first_step: FirstStep | None) -> Estimator:
    chosen = find_estimator(estimator, first_step is not None)
    if chosen is NLS and first_step:
        raise InputError("nls needs the input function (--known input=FILE). Without it, use two-step, the default.")
    if chosen is TWO_STEP and not first_step:
        raise InputError(f"two-step estimates an input function; this fit of {problem.model.name} needs none. Use nls.")
    return chosen


def _with_amplitude(problem: FitProblem, survey: VoxelSample) -> FitProblem:
    """The problem with the tissue's range of amplitudes, which sets the SNR that an estimator trains for."""
    name = problem.model.amplitude
    if name is None or name not in problem.free or not len(survey.tissue):
        return problem
    pilot = survey.fit(Kind(problem.noise, problem.magnitude), problem.sigma).trusted()
    low, high = np.quantile(np.abs(pilot.values[name]), [0.05, 0.95])
    return replace(problem, expected={name: (low, high)})
