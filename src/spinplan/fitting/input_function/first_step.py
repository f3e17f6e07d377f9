"""The first of two steps: the input function and the shared parameters, from the mean of a region."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache

import jax
import jax.numpy as jnp
import numpy as np
import scipy

from spinplan.base.engine import Array, compiled
from spinplan.base.errors import InputError
from spinplan.base.text import with_unit
from spinplan.base.threads import one_blas_thread
from spinplan.core.scan import Scan
from spinplan.declaration.model import INPUT, Model
from spinplan.declaration.quantities import Values
from spinplan.fitting.kernel.candidates import candidates
from spinplan.fitting.problem import FitProblem
from spinplan.fitting.voxels import Voxels
from spinplan.noise import Gaussian, Level, Noise, in_phase

_STARTS = 12
#: A start on a bound sticks there, so the input starts at least this share of its peak above zero.
_LIFT = 1e-3
#: An estimate is at a bound within this share of its own size.
_AT_BOUND = 1e-4

Unknowns = Mapping[str, np.ndarray]


@dataclass(frozen=True)
class InputRegion:
    """The voxels of one experiment that give its input function.

    Attributes:
        scan: The model and the settings.
        mean: Their mean data, (channels, frames); NaN where a sample is left out of all of them.
        voxels: How many they are.
        noise: That of one voxel's real data.
        known: The values that are held in the region.
    """

    scan: Scan
    mean: np.ndarray
    voxels: int
    noise: Noise
    known: Mapping[str, float]

    @classmethod
    def of(cls, problem: FitProblem, voxels: Voxels) -> InputRegion:
        """The region that `voxels` make up."""
        voxels = voxels.seen_by(problem.noise).usable()
        if not len(voxels):
            raise InputError("The region for the input function holds no voxel with data. Check `input_roi`.")
        mean = in_phase(voxels.parts()).mean(axis=-1)
        if voxels.kept is not None:
            share = voxels.kept.mean(axis=0)
            mean = mean / np.where(share > 0, share, np.nan)
        known = {**problem.known, **{name: values.mean() for name, values in voxels.known.items()}}
        noise = problem.noise.without_phase().at(Level(sigma=problem.sigma.tolist()))
        return cls(problem.scan, mean, len(voxels), noise, {name: float(value) for name, value in known.items()})

    @property
    def sigma(self) -> np.ndarray:
        """That of one voxel, for each channel."""
        return self.noise.sigmas(self.scan.channels)

    @property
    def data(self) -> np.ndarray:
        """The mean, flat, with zero for a sample that is left out."""
        return np.nan_to_num(self.mean).ravel()

    def weights(self, voxels: int) -> np.ndarray:
        """One over the noise of each sample of `data`, were it the mean of so many voxels."""
        return np.where(np.isnan(self.mean), 0, np.sqrt(voxels) / self.sigma[:, None]).ravel()


@dataclass(frozen=True)
class InputEstimate:
    """What the first step found for one experiment.

    Attributes:
        region: The voxels that it was found from.
        values: The input function (frames), and each parameter of the region.
        sd: The standard error of each value that was estimated.
        residual: The misfit of the region's curves, as a fraction of their size.
        roots: For each estimate, R such that the joint covariance is R Rᵀ. They are not saved.
        at_bound: The parameters that ended at a bound.
    """

    region: InputRegion
    values: Unknowns
    sd: Unknowns
    residual: float
    roots: Unknowns = field(default_factory=dict)
    at_bound: tuple[str, ...] = ()

    @property
    def failure(self) -> str | None:
        """Why no map can rest on this estimate, and what to do; None if it is sound."""
        model = self.region.scan.model
        assert model.input is not None
        stuck = [name for name in self.at_bound if name in model.input.shared]
        if not stuck:
            return None
        name, declared = stuck[0], model.parameters[stuck[0]]
        ended = with_unit(f"{float(self.values[name]):.3g}", declared.unit)
        other = f"Fit {model.input.alternative}, which needs no first step. " if model.input.alternative else ""
        return (
            f"The first step failed: {name} ended at its bound of {ended}, so the {self.region.voxels:,} voxel(s) that "
            f"give the input function do not follow the model. {other}If all voxels do share one input, choose one "
            f'kind of tissue with `input_roi`, or give `known={{"{name}": {declared.centre:g}}}`.'
        )


def estimate_inputs(problem: FitProblem, regions: Sequence[InputRegion], parametric: bool) -> list[InputEstimate]:
    """Fit the regions together, each with its own input function and with one value of every shared parameter.

    The input is free but not negative, or with `parametric` has the model's form. Parameters that it can
    mimic are held at their typical values unless they are known (Maidens and others, section V-D).
    """
    model = problem.model
    assert model.input is not None
    anchors = {name: model.parameters[name].centre for name in problem.free if name in model.input.anchors}
    names = [name for name in problem.free if name not in anchors]
    defaults = {name: each.default for name, each in model.parameters.items() if each.default is not None}
    held = {name: value for name, value in defaults.items() if name not in names} | anchors
    regions = [replace(region, known={**held, **region.known}) for region in regions]
    with one_blas_thread():
        starts = [_start(problem, region, names) for region in regions]
        if parametric:
            starts = [_in_form(region, start) for region, start in zip(regions, starts, strict=True)]
        return _JointFit(problem, regions, starts).solve()


def _start(problem: FitProblem, region: InputRegion, names: Sequence[str]) -> Unknowns:
    """The best of a few values across the bounds.

    The signal is linear in the input and in any levels at the first frame, which are solved for each.
    """
    scan, weights = region.scan, region.weights(1)
    assert scan.model.input is not None
    levels = [name for name in names if name in scan.model.input.initial]
    values = candidates(problem, names, _STARTS)
    attempts = []
    for index in range(_STARTS):
        unknown = {name: np.asarray(values[name][index]) for name in names} | {INPUT: np.ones(scan.count)}
        _, slopes = _curves(scan.model, Gaussian(), unknown, region.known, scan.arrays, np.ones(scan.channels))
        matrix = np.column_stack([slopes[name] for name in (*levels, INPUT)]) * weights[:, None]
        sizes, misfit = scipy.optimize.nnls(matrix, region.data * weights, maxiter=100 * scan.count)
        sizes += _LIFT * sizes.max()
        found = {name: np.asarray(size) for name, size in zip(levels, sizes, strict=False)}
        attempts.append((misfit, unknown | found | {INPUT: sizes[len(levels) :]}))
    _, best = min(attempts, key=lambda attempt: attempt[0])
    if not best[INPUT].any():
        raise InputError("The region for the input function has no positive signal. Check `input_roi` and the data.")
    return best


def _in_form(region: InputRegion, start: Unknowns) -> Unknowns:
    """A start with the typical parameters of the input's form in place of the input, scaled to the same area."""
    model = region.scan.model
    form = [name for name in model.input_parameters if name not in region.known]
    unknown = {name: value for name, value in start.items() if name != INPUT}
    unknown |= {name: np.asarray(model.parameters[name].centre) for name in form}
    curve, _ = _input(model, unknown, region.known, region.scan.arrays)
    amplitudes = [name for name in form if model.parameters[name].amplitude]
    return unknown | {name: unknown[name] * start[INPUT].sum() / curve.sum() for name in amplitudes}


class _JointFit:
    """The unknowns of several experiments as one vector. `places` says where those of each lie in it."""

    def __init__(self, problem: FitProblem, regions: Sequence[InputRegion], starts: Sequence[Unknowns]) -> None:
        assert problem.model.input is not None
        self.model, self.regions = problem.model, regions
        self.places: list[dict[str, np.ndarray]] = []
        start: list[float] = []
        bounds: list[tuple[float, float]] = []
        scales: list[float] = []
        for unknown in starts:
            place = {}
            for name, values in unknown.items():
                # Each experiment starts at its own time.
                if self.places and name in problem.model.input.shared and name not in problem.model.input.initial:
                    place[name] = self.places[0][name]
                    continue
                place[name] = len(start) + np.arange(values.size).reshape(values.shape)
                start += list(values.flat)
                bounds += [(0, np.inf) if name == INPUT else problem.limits(name)] * values.size
                scales += [np.abs(values).max() or 1] * values.size
            self.places.append(place)
        self.lower, self.upper = np.transpose(bounds)
        self.start, self.scale = np.clip(start, self.lower, self.upper), np.array(scales, float)

    def solve(self) -> list[InputEstimate]:
        system = lru_cache(maxsize=1)(lambda x: self._system(np.array(x)))  # SciPy asks for its two parts in turn.
        found = scipy.optimize.least_squares(
            lambda x: system(tuple(x))[0],
            self.start,
            lambda x: system(tuple(x))[1],
            bounds=(self.lower, self.upper),
            x_scale=self.scale,
            ftol=1e-7,
            max_nfev=300,
        )
        scaled = found.jac * self.scale
        scatter = max(1, 2 * found.cost / max(len(found.fun) - len(self.start), 1))
        strengths, axes = np.linalg.eigh(scaled.T @ scaled / scatter)
        # A weak prior, as wide as the values themselves, keeps the error finite where no pulse saw the input.
        root = self.scale[:, None] * axes / np.sqrt(np.maximum(strengths, 0) + 1)
        return [self._estimate(found.x, root, *each) for each in zip(self.regions, self.places, strict=True)]

    def _estimate(self, x: np.ndarray, root: np.ndarray, region: InputRegion, place: Unknowns) -> InputEstimate:
        unknown = {name: x[where] for name, where in place.items()}
        curve, slopes = _input(self.model, unknown, region.known, region.scan.arrays)
        roots = {name: root[where] for name, where in place.items()} | {INPUT: self._jacobian(slopes, place) @ root}
        misfit = (self._curves(x, region, place)[0] - region.data)[region.weights(1) > 0]
        is_at_bound = np.minimum(x - self.lower, self.upper - x) < _AT_BOUND * self.scale
        assert self.model.input is not None
        levels = {name: float(unknown[name]) for name in self.model.input.initial if name in unknown}
        return InputEstimate(
            region=replace(region, known={**region.known, **levels}),  # for a joint fit that holds them
            values={name: np.asarray(value) for name, value in region.known.items()} | unknown | {INPUT: curve},
            sd={name: np.linalg.norm(each, axis=-1) for name, each in roots.items()},
            residual=float(np.linalg.norm(misfit) / np.linalg.norm(region.data)),
            roots=roots,
            at_bound=tuple(name for name, where in place.items() if name != INPUT and is_at_bound[where]),
        )

    def _system(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The weighted residuals of all experiments, and their Jacobian."""
        residuals, rows = [], []
        for region, place in zip(self.regions, self.places, strict=True):
            mean, jacobian = self._curves(x, region, place)
            weights = region.weights(region.voxels)
            residuals.append((mean - region.data) * weights)
            rows.append(jacobian * weights[:, None])
        return np.concatenate(residuals), np.vstack(rows)

    def _curves(self, x: np.ndarray, region: InputRegion, place: Unknowns) -> tuple[np.ndarray, np.ndarray]:
        unknown = {name: x[where] for name, where in place.items()}
        mean, slopes = _curves(self.model, region.noise, unknown, region.known, region.scan.arrays, region.sigma)
        return mean, self._jacobian(slopes, place)

    def _jacobian(self, slopes: Unknowns, place: Unknowns) -> np.ndarray:
        """Derivatives by name, as the columns of the one vector."""
        matrix = np.zeros((len(next(iter(slopes.values()))), len(self.start)))
        for name, where in place.items():
            matrix[:, where] = slopes[name]
        return matrix


def _mean_curves(
    model: Model, noise: Noise, unknown: Values, known: Values, settings: Values, sigma: Array
) -> tuple[Array, Values]:
    """The expected mean of a region, flat, and its derivatives. Averaging magnitudes keeps their noise floor."""

    def mean(unknown: Values) -> Array:
        return jnp.ravel(noise.mean(model({**known, **unknown}, settings) / sigma[:, None]) * sigma[:, None])

    return mean(unknown), jax.jacfwd(mean)(unknown)


def _input_curve(model: Model, unknown: Values, known: Values, settings: Values) -> tuple[Array, Values]:
    def curve(unknown: Values) -> Array:
        return jnp.asarray(model.with_input({**known, **unknown}, settings)[INPUT])

    return curve(unknown), jax.jacfwd(curve)(unknown)


_curves = compiled(_mean_curves, 0)
_input = compiled(_input_curve, 0)
