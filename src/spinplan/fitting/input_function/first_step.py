"""The first of two steps: the input function and the shared parameters, from the mean of a region."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import scipy

from spinplan.base.engine import Array, compiled
from spinplan.base.errors import InputError
from spinplan.base.threads import one_blas_thread
from spinplan.core.scan import Scan
from spinplan.declaration.model import INPUT, Model, Values
from spinplan.fitting.kernel.dictionary import candidates
from spinplan.fitting.problem import FitProblem
from spinplan.fitting.voxels import NOISE_MAP, Voxels
from spinplan.noise import Complex, Gaussian, Noise, in_phase

_STARTS = 12


@dataclass(frozen=True)
class InputRegion:
    """The mean data of some voxels of one experiment, (channels, frames), and what is known about them."""

    scan: Scan
    mean: np.ndarray
    voxels: int
    noise: Noise
    known: Mapping[str, float]

    @classmethod
    def of(cls, problem: FitProblem, voxels: Voxels) -> "InputRegion":
        """The region that `voxels` make up."""
        voxels = voxels.seen_by(problem.noise).usable()
        if not len(voxels):
            raise InputError("The region for the input function holds no voxel with data. Check --input-roi.")
        own = {name: values.mean() for name, values in voxels.maps.items() if name != NOISE_MAP}
        known = {name: float(value) for name, value in {**problem.known, **own}.items()}
        noise = (Gaussian if problem.noise is Complex else problem.noise)(sigma=problem.sigma.tolist())
        return cls(problem.scan, in_phase(voxels.parts()).mean(axis=-1), len(voxels), noise, known)


@dataclass(frozen=True)
class InputEstimate:
    """What the first step found for one experiment.

    Attributes:
        values: The input function (frames), and each parameter of the region.
        roots: For each estimate, R such that the joint covariance is R Rᵀ.
        fitted: The model's curves for the region, (channels, frames).
        at_bound: The parameters that ended at a bound.
    """

    region: InputRegion
    values: Mapping[str, np.ndarray]
    roots: Mapping[str, np.ndarray]
    fitted: np.ndarray
    at_bound: tuple[str, ...]

    @property
    def sd(self) -> dict[str, np.ndarray]:
        """The standard error of each estimate."""
        return {name: np.linalg.norm(root, axis=-1) for name, root in self.roots.items()}

    @property
    def residual(self) -> float:
        """The misfit of the region's curves, as a fraction of their size."""
        return float(np.linalg.norm(self.fitted - self.region.mean) / np.linalg.norm(self.region.mean))

    def second_step(self, problem: FitProblem, shared: Sequence[str]) -> FitProblem:
        """`problem` with the input function and the `shared` parameters known."""
        known = {**problem.known, **{name: self.values[name] for name in (INPUT, *shared)}}
        return replace(problem, known=known, free=tuple(name for name in problem.free if name not in shared))


def estimate_inputs(
    problem: FitProblem, regions: Sequence[InputRegion], parametric: bool = False
) -> list[InputEstimate]:
    """Fit the regions together, each with its own input function and with one value of every shared parameter.

    The input is free but not negative, or with `parametric` has the model's form. Parameters that it can
    mimic are held at their typical values unless they are known (Maidens and others, section V-D).
    """
    model = problem.model
    anchors = {name: model.parameters[name].centre for name in problem.free if model.parameters[name].anchor}
    names = [name for name in problem.free if name not in anchors]
    regions = [replace(region, known={**anchors, **region.known}) for region in regions]
    with one_blas_thread():
        starts = [_start(problem, region, names) for region in regions]
        if parametric:
            starts = [_in_form(region, start) for region, start in zip(regions, starts, strict=True)]
        return _refine(problem, regions, starts)


def _start(problem: FitProblem, region: InputRegion, names: Sequence[str]) -> dict[str, Any]:
    """The best of a few values across the bounds. The signal is linear in the input, which is solved for each."""
    scan, values = region.scan, candidates(problem, names, _STARTS)
    weight = np.repeat(1 / region.noise.sigmas(scan.channels), scan.count)
    results = []
    for index in range(_STARTS):
        unknown = {**{name: np.asarray(values[name][index]) for name in names}, INPUT: np.ones(scan.count)}
        slopes = _curves(scan.model, Gaussian, unknown, region.known, scan.arrays, np.ones(scan.channels))[1]
        curve, misfit = scipy.optimize.nnls(
            slopes[INPUT] * weight[:, None], region.mean.ravel() * weight, maxiter=100 * scan.count
        )
        results.append((misfit, index, {**unknown, INPUT: curve + 1e-3 * curve.max()}))
    best = min(results)[2]
    if not best[INPUT].any():
        raise InputError("The region for the input function has no positive signal. Check --input-roi and the data.")
    return best


def _in_form(region: InputRegion, start: Mapping[str, Any]) -> dict[str, Any]:
    """A start with the typical parameters of the input's form in place of the input, scaled to the same area."""
    model = region.scan.model
    form = {
        name: np.asarray(model.parameters[name].centre) for name in model.input_parameters if name not in region.known
    }
    unknown = {**{name: value for name, value in start.items() if name != INPUT}, **form}
    area = _input(model, unknown, region.known, region.scan.arrays)[0].sum()
    return {
        n: v * start[INPUT].sum() / area if n in form and model.parameters[n].amplitude else v
        for n, v in unknown.items()
    }


def _refine(
    problem: FitProblem, regions: Sequence[InputRegion], starts: Sequence[Mapping[str, Any]]
) -> list[InputEstimate]:
    model = problem.model
    start: list[float] = []
    bounds: list[tuple[float, float]] = []
    places: list[dict[str, np.ndarray]] = []  # where each unknown of each experiment lies in the one vector
    for values in starts:
        place = {name: places[0][name] for name in values if places and name != INPUT and model.parameters[name].shared}
        for name in (name for name in values if name not in place):
            place[name] = len(start) + np.arange(values[name].size).reshape(values[name].shape)
            start += list(values[name].flat)
            bounds += [(0, np.inf) if name == INPUT else problem.limits(name)] * values[name].size
        places.append(place)

    def spread(slopes: Mapping[str, np.ndarray], place: Mapping[str, np.ndarray]) -> np.ndarray:
        matrix = np.zeros((len(next(iter(slopes.values()))), len(start)))
        for name, where in place.items():
            matrix[:, where] = slopes[name]
        return matrix

    def curves(
        x: np.ndarray, region: InputRegion, place: Mapping[str, np.ndarray]
    ) -> tuple[np.ndarray, np.ndarray, Any]:
        scan, sigma = region.scan, region.noise.sigmas(region.scan.channels)
        unknown = {name: x[where] for name, where in place.items()}
        mean, slopes = _curves(model, type(region.noise), unknown, region.known, scan.arrays, sigma)
        return mean, spread(slopes, place), np.repeat(np.sqrt(region.voxels) / sigma, scan.count)

    def system(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        parts = [(curves(x, region, place), region.mean.ravel()) for region, place in zip(regions, places, strict=True)]
        residual = np.concatenate([(mean - data) * weight for (mean, _, weight), data in parts])
        return residual, np.vstack([slopes * weight[:, None] for (_, slopes, weight), _ in parts])

    lower, upper = np.transpose(bounds)
    scale = np.ones(len(start))
    for where in (where for place in places for where in place.values()):
        scale[where] = np.abs(np.array(start)[where]).max() or 1
    options = {"bounds": (lower, upper), "x_scale": scale, "ftol": 1e-7, "max_nfev": 300}
    found = scipy.optimize.least_squares(
        lambda x: system(x)[0], np.clip(start, lower, upper), lambda x: system(x)[1], **options
    )

    # A weak prior, as wide as the values themselves, keeps the error finite where no pulse saw the input.
    information = (
        (found.jac * scale).T @ (found.jac * scale) / max(1, 2 * found.cost / max(len(found.fun) - len(start), 1))
    )
    strengths, axes = np.linalg.eigh(information)
    root = scale[:, None] * axes / np.sqrt(np.maximum(strengths, 0) + 1)
    edge = np.minimum(found.x - lower, upper - found.x) < 1e-4 * scale
    estimates = []
    for region, place in zip(regions, places, strict=True):
        unknown = {name: found.x[where] for name, where in place.items()}
        curve, slopes = _input(model, unknown, region.known, region.scan.arrays)
        values = {**{name: np.asarray(value) for name, value in region.known.items()}, **unknown, INPUT: curve}
        roots = {**{name: root[where] for name, where in place.items()}, INPUT: spread(slopes, place) @ root}
        fitted = curves(found.x, region, place)[0].reshape(region.mean.shape)
        at_bound = tuple(name for name, where in place.items() if name != INPUT and edge[where])
        estimates.append(InputEstimate(region, values, roots, fitted, at_bound))
    return estimates


def _mean_curves(
    model: Model, noise: type[Noise], unknown: Values, known: Values, settings: Values, sigma: Array
) -> Any:
    """The expected mean of a region, flat, and its derivatives. Averaging magnitudes keeps their noise floor."""

    def mean(unknown: Values) -> Array:
        return jnp.ravel(noise.mean(model({**known, **unknown}, settings) / sigma[:, None]) * sigma[:, None])

    return mean(unknown), jax.jacfwd(mean)(unknown)


def _input_curve(model: Model, unknown: Values, known: Values, settings: Values) -> Any:
    def curve(unknown: Values) -> Array:
        return jnp.asarray(model.with_input({**known, **unknown}, settings)[INPUT])

    return curve(unknown), jax.jacfwd(curve)(unknown)


_curves = compiled(_mean_curves, 0, 1)
_input = compiled(_input_curve, 0)
