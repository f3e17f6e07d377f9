"""`fit`: from data to maps."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from spinplan.errors import InputError, choose
from spinplan.fitting.batching import Fitter
from spinplan.fitting.estimators import NLS, TWO_STEP, Estimator, find_estimator
from spinplan.fitting.first_step import InputEstimate, Region, estimate_inputs, well_perfused
from spinplan.fitting.kernel import Estimates
from spinplan.fitting.known import split_known
from spinplan.fitting.maps import Maps
from spinplan.fitting.network import Network
from spinplan.fitting.noise_choice import choose_noise
from spinplan.fitting.noise_level import Pilot, Survey, residual_profile
from spinplan.fitting.problem import Problem, checked_bounds, pose
from spinplan.fitting.propagation import inherited_variance
from spinplan.fitting.voxels import NOISE_MAP, Voxels
from spinplan.noise import Complex, Level, in_phase
from spinplan.roles import Targets, assign_roles
from spinplan.scan import Scan
from spinplan.signal import INPUT
from spinplan.simulation import predict
from spinplan.status import Status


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
    joint: Sequence[Region] = (),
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
        noise_from: "residuals", "background" or "mppca", to choose how sigma is estimated.
        noise_map: The sigma of each voxel, such as `recon` gives.
        input: "parametric" fits the model's form of the input function in the first step, not one value a frame.
        input_roi: The voxels of the first step. By default, the well-perfused ones.
        joint: The `maps.input.region` of other experiments, whose shared parameters are the same as this one's.
        threshold: Voxels where a parameter is below its threshold are left out, as by a perfusion mask.
        seed: Seeds the training of a network.
    """
    if not isinstance(scan, Scan):
        raise InputError('fit needs a Scan, such as sp.Scan("t1rho", tsl=[1, 47, 48]) or plan.scan.')
    scan = scan.in_frames(np.shape(data)[-1]) if np.ndim(data) else scan
    voxels = Voxels.of(scan, data)
    if mask is not None:
        voxels = replace(voxels, mask=voxels.region(mask, "The mask"))
    shared, maps = split_known(scan, voxels, known or {})
    if noise_map is not None:
        maps[NOISE_MAP] = voxels.flatten(np.where(np.asarray(noise_map) > 0, noise_map, np.nan), "The noise map")
    voxels = replace(voxels, maps=maps)
    problem = pose(scan, target, shared, checked_bounds(scan.model, bounds), tuple(maps.keys() - {NOISE_MAP}))
    first_step = _FirstStep.needed(problem, voxels, input, input_roi, joint)
    estimator = _estimator(estimator, problem, first_step)

    def pilot(problem: Problem, sample: Voxels) -> Pilot:
        fitter = NLS.prepare(first_step(problem)[0] if first_step else problem, seed)
        return _pilot(fitter, sample, fitter(sample))

    survey = Survey(problem, voxels, pilot)
    quiet = None if noise_roi is None else voxels.region(noise_roi, "The noise region")
    problem, used, noise_source, notes = choose_noise(survey, noise, quiet, noise_from)
    tissue = survey.tissue
    if estimator.name == "ann" and problem.model.amplitude in problem.free and len(tissue):
        amplitudes = np.abs(pilot(problem, tissue).values[str(problem.model.amplitude)])
        problem = replace(
            problem, expected={str(problem.model.amplitude): tuple(np.quantile(amplitudes, [0.05, 0.95]))}
        )
    problem, found = first_step(problem) if first_step else (problem, None)

    fitter = estimator.prepare(problem, seed)
    estimates = fitter(voxels, screen=True)
    free = fitter.problem.free
    for name, least in (threshold or {}).items():
        low = choose(dict(zip(free, estimates.values, strict=True)), name, "map to threshold") < least
        estimates.status[low & (estimates.status == Status.OK)] = Status.BELOW_THRESHOLD
    values, sd = _finished(fitter, voxels, estimates, found)
    if used.sigma is None:
        sd = {name: np.full_like(errors, np.nan) for name, errors in sd.items()}
    residuals, misfit = _misfit(fitter, voxels, estimates)
    known_maps = {name: voxels.unflatten(values) for name, values in maps.items() if name != NOISE_MAP}
    snr = None
    if used.sigma is not None and scan.model.amplitude in values and scan.model.input is None:
        snr = abs(values[str(scan.model.amplitude)]) / np.float32(maps.get(NOISE_MAP, problem.sigma[0]))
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
        known={**problem.known, **known_maps},
        bounds={name: fitter.problem.limits(name) for name in free},
        residuals=residuals,
        input=found,
        network=fitter.source if isinstance(fitter.source, Network) else None,
        notes=(*notes, *(first_step.notes(found) if first_step and found else ()), *misfit),
    )


@dataclass(frozen=True)
class _FirstStep:
    """The estimate of an input function that all voxels share."""

    voxels: Voxels
    chosen: bool
    parametric: bool
    joint: Sequence[Region]

    @classmethod
    def needed(
        cls, problem: Problem, voxels: Voxels, input: str | None, roi: Any, joint: Sequence[Region]
    ) -> "_FirstStep | None":
        model = problem.model
        role = assign_roles(model, None, problem.known, input).input if model.input or input else None
        if role == "known" and INPUT not in problem.known and not set(model.input_parameters) <= set(problem.known):
            raise InputError(
                f"Give the known input as --known input=FILE, or each of {', '.join(model.input_parameters)}."
            )
        if role in (None, "known"):
            if roi is not None or joint:
                raise InputError(f"This fit of {model.name} has no first step, so --input-roi and --joint have no use.")
            return None
        if any(region.scan.model is not model for region in joint):
            raise InputError("Experiments that are fitted jointly need the same model and channels.")
        region = well_perfused(voxels) if roi is None else voxels.region(roi, "The input region")
        return cls(voxels.take(region), roi is None, role == "parametric", joint)

    def __call__(self, problem: Problem) -> tuple[Problem, InputEstimate]:
        found = estimate_inputs(problem, [Region.of(problem, self.voxels), *self.joint], self.parametric)[0]
        shared = [n for n in problem.free if problem.model.parameters[n].shared and n not in problem.targets]
        return found.second_step(problem, shared), found

    def notes(self, found: InputEstimate) -> list[str]:
        held = [f"{n} = {v:g}" for n, v in found.region.known.items() if found.region.scan.model.parameters[n].anchor]
        notes = [
            f"The input function comes from {found.region.voxels:,} {'well-perfused ' * self.chosen}voxels, taken to "
            f"have {' and '.join(held)}; {found.region.scan.model.amplitude} is relative to theirs."
        ]
        return notes + [f"In the first step, {name} ended at a bound. Give it with --known." for name in found.at_bound]


def _estimator(estimator: str | Estimator | None, problem: Problem, first_step: _FirstStep | None) -> Estimator:
    chosen = find_estimator(estimator or (TWO_STEP if first_step else NLS))
    if chosen is NLS and first_step:
        raise InputError("nls needs the input function (--known input=FILE). Without it, use two-step, the default.")
    if chosen is TWO_STEP and not first_step:
        raise InputError(
            f"two-step estimates an input function, but this fit of {problem.model.name} needs none. Use nls."
        )
    return chosen


def _pilot(fitter: Fitter, sample: Voxels, estimates: Estimates) -> Pilot:
    problem, interior = fitter.problem, ~estimates.at_edge & ~estimates.unfinished
    kept = interior if interior.any() else np.ones(len(sample), bool)
    sample, values = (
        sample.take(kept).seen_by(problem.noise),
        dict(zip(problem.free, estimates.values[:, kept], strict=True)),
    )
    data = sample.parts()
    own = {name: flat for name, flat in sample.maps.items() if name != NOISE_MAP}
    if problem.measures_input:
        own[INPUT] = in_phase(data[:, :1])[0].T
    signal = np.nan_to_num(np.moveaxis(predict(problem.scan, {**problem.known, **own, **values}), 0, -1))
    return Pilot(data, abs(signal) if fitter.folded else signal, values)


def _finished(
    fitter: Fitter, voxels: Voxels, estimates: Estimates, found: InputEstimate | None
) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
    """Flat maps and their whole standard errors, with NaN in every voxel that failed."""
    problem, failed = fitter.problem, estimates.status != Status.OK
    values, sd = (dict(zip(problem.free, rows, strict=True)) for rows in (estimates.values, estimates.sd))
    roots = {name: root for name, root in found.roots.items() if name in problem.known} if found else {}
    if problem.measures_input:
        roots = {INPUT: problem.sigma[0] * np.eye(problem.scan.count)}
    for name in problem.model.statistics:
        values[name], sd[name] = np.empty((2, len(voxels)), np.float32)
    good = np.flatnonzero(~failed) if roots or problem.model.statistics else np.zeros(0, int)
    for which in (good[first : first + 16_384] for first in range(0, len(good), 16_384)):
        block = voxels.take(which).seen_by(problem.noise)
        if roots:
            inherited = inherited_variance(fitter, block, estimates.values[:, which], roots)
            estimates.sd[:, which] = np.sqrt(estimates.sd[:, which].astype(float) ** 2 + inherited)
        real = np.moveaxis(in_phase(block.parts()), -1, 0) if problem.noise is Complex else block.data
        for name, statistic in problem.model.statistics.items():
            values[name][which], sd[name][which] = statistic(real, problem.sigma)
    if failed.any():
        for flat in (*values.values(), *sd.values()):
            np.copyto(flat, np.nan, where=failed)
    return values, sd


def _misfit(fitter: Fitter, voxels: Voxels, estimates: Estimates) -> tuple[np.ndarray | None, list[str]]:
    """The mean residual of each sample, and a note if one stands out."""
    problem, chosen = fitter.problem, voxels.sample(2048, estimates.status == Status.OK)
    if not len(chosen):
        return None, ["No voxel gave an estimate. The status map says why."]
    sample = voxels.take(chosen)
    pilot = _pilot(fitter, sample, Estimates(*(part[..., chosen] for part in estimates)))
    mean, error = residual_profile(pilot, problem.noise, problem.sigma)
    worst = np.unravel_index(np.argmax(abs(mean) - 4 * error), mean.shape)
    if abs(mean[worst]) - 4 * error[worst] < 0.02:
        return mean.reshape(problem.scan.shape), []
    where = f"{problem.model.channels[worst[0]]} frame" if problem.model.channels else "measurement"
    note = (
        f"Misfit: {where} {worst[1] + 1} lies {abs(mean[worst]):.0%} of the signal {'above' if mean[worst] > 0 else 'below'} "
        "the fitted curves on average, so the model does not fully describe the data."
    )
    return mean.reshape(problem.scan.shape), [
        note + " Leave a faulty measurement out with --exclude." * (mean.shape[0] == 1)
    ]
