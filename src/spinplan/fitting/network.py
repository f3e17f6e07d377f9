"""The neural fitter of Zibetti and others (section 2.3), built from any model's declaration."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np

from spinplan.base.engine import Array, compiled
from spinplan.base.errors import InputError
from spinplan.core.scan import Scan
from spinplan.core.simulation import add_noise, predict
from spinplan.core.status import Status
from spinplan.fitting.kernel.batching import Fitter
from spinplan.fitting.kernel.block import Effort
from spinplan.fitting.kernel.equations import Chunk, Equations
from spinplan.fitting.problem import Bounds, FitProblem
from spinplan.fitting.voxels import Voxels
from spinplan.noise import in_phase, over_samples
from spinplan.numerics.cholesky import solve
from spinplan.numerics.perceptron import Weights, respond, train
from spinplan.numerics.trust_region import RIDGE, Solution


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Perceptron:
    """Weights, with the mean and spread (2, rows, 1) that scale the inputs and the outputs."""

    weights: Weights
    inputs: np.ndarray
    outputs: np.ndarray
    edge: ClassVar[Status] = Status.OUTSIDE_TRAINING
    restarts: ClassVar[bool] = False

    def solve(self, equations: Equations, chunk: Chunk, effort: Effort) -> tuple[Solution, Array]:
        features, size = _features(chunk.data / chunk.scale, equations.model.amplitude in equations.free)
        rows = respond(self.weights, (features - self.inputs[0]) / self.inputs[1]) * self.outputs[1] + self.outputs[0]
        named = zip(equations.free, rows, strict=True)
        point = equations.point(
            [jnp.exp(row) * size if name == equations.model.amplitude else row for name, row in named]
        )
        # A network answers from within its range whatever it is shown. One Newton step tells where the data points.
        quadratic = equations.expand(point, chunk)
        ahead = [x + step for x, step in zip(point, solve(quadratic.matrix, quadratic.descent, RIDGE), strict=True)]
        outside = equations.limits.reached(point) | equations.limits.reached(ahead)
        return Solution(point, quadratic, jnp.ones(size.shape, bool)), outside


@dataclass(frozen=True)
class Network:
    """A trained estimator. It serves only the scan, kind of data and known values that it was trained for."""

    scan: Scan
    noise: str
    free: tuple[str, ...]
    ranges: Bounds
    known: Mapping[str, Any]
    folded: bool
    perceptron: Perceptron
    name: ClassVar[str] = "ann"
    learns: ClassVar[bool] = True

    def prepare(self, problem: FitProblem, seed: int) -> Fitter:
        scan, same = problem.scan, _same_values
        if scan.model.name != self.scan.model.name or not same(scan.arrays, self.scan.arrays):
            raise InputError(
                f"The network was trained for {self.scan!r}, not {scan!r}. Train one with --estimator ann."
            )
        if problem.noise.name != self.noise:
            raise InputError(f"The network was trained for {self.noise} data, but this is {problem.noise.name}.")
        if set(problem.free) != set(self.free) or not same(problem.known, self.known):
            raise InputError(f"The network estimates {', '.join(self.free)}, and was trained with other known values.")
        return Fitter(replace(problem, free=self.free, bounds=self.ranges), self.perceptron, self.folded, self)


@dataclass(frozen=True)
class NetworkTraining:
    """The estimator "ann": trains a `Network` on simulated voxels for the problem in hand.

    It trains on the caller's bounds, or else on a range half as wide again as the tissue's on each side.
    """

    units: int = 12
    samples: int = 20_000
    iterations: int = 400
    name: ClassVar[str] = "ann"
    learns: ClassVar[bool] = True

    def prepare(self, problem: FitProblem, seed: int) -> Fitter:
        if problem.varying:
            raise InputError(f"A network cannot use {problem.varying[0]}, which differs between voxels. Use nls.")
        rng, amplitude = np.random.default_rng([seed, 1]), problem.model.amplitude
        ranges = {name: _training_range(problem, name) for name in problem.free if name != amplitude}
        values = {name: rng.uniform(*limits, self.samples) for name, limits in ranges.items()}
        if amplitude is not None and amplitude in problem.free:
            expected = problem.expected.get(amplitude, (problem.model.parameters[amplitude].centre,) * 2)
            values[amplitude] = rng.uniform(*expected, self.samples)
        signal = predict(problem.scan, {**problem.known, **values})
        defined = np.isfinite(signal).all(axis=(1, 2))
        data = Voxels(add_noise(signal[defined], problem.noise, problem.sigma, rng))
        features, size = _training_features(
            abs(data.parts()) if problem.magnitude else data.parts(), amplitude in values
        )
        rows = [np.log(values[n][defined] / size) if n == amplitude else values[n][defined] for n in problem.free]
        inputs, outputs = (
            np.array([np.mean(x, axis=1), np.std(x, axis=1) + 1e-12])[..., None] for x in (features, rows)
        )
        scaled = (features - inputs[0]) / inputs[1], (np.array(rows) - outputs[0]) / outputs[1]
        perceptron = Perceptron(train(*scaled, self.units, self.iterations, rng), inputs, outputs)
        folded = problem.magnitude and bool((signal < 0).any())
        network = Network(problem.scan, problem.noise.name, problem.free, ranges, problem.known, folded, perceptron)
        return network.prepare(problem, seed)


def _training_range(problem: FitProblem, name: str) -> tuple[float, float]:
    parameter, (floor, ceiling) = problem.model.parameters[name], problem.limits(name)
    expected: Any = problem.expected.get(name, parameter.expected)
    if (name in problem.bounds or expected is None) and np.isfinite([floor, ceiling]).all():
        return floor, ceiling
    low, high = float(np.min(expected)), float(np.max(expected))
    return max(low - abs(low) / 2, floor), min(high + abs(high) / 2, ceiling)


def _same_values(first: Mapping[str, Any], second: Mapping[str, Any]) -> bool:
    return first.keys() == second.keys() and all(
        np.shape(first[name]) == np.shape(second[name]) and np.allclose(first[name], second[name], rtol=1e-5, atol=0)
        for name in first
    )


def _features(data: Array, normalise: bool) -> tuple[Array, Array]:
    """The network's inputs (features, voxels), and the size that the signal was divided by.

    Complex data gives magnitudes and phases. A phase is the unsigned angle to the voxel's main axis, so it never wraps.
    """
    size = jnp.sqrt(over_samples(data**2)) if normalise else jnp.ones(data.shape[-1])
    if len(data) == 1:
        return (data / size).reshape(-1, len(size)), size
    magnitude = jnp.hypot(data[0], data[1])
    phase = jnp.arccos(jnp.clip(in_phase(data) / (magnitude + 1e-300), -1, 1))
    return jnp.stack([magnitude / size, phase]).reshape(-1, len(size)), size


_training_features = compiled(_features, 1)
