"""The neural fitter of Zibetti and others (section 2.3), built from any model's declaration."""

from dataclasses import dataclass, replace
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np

from spinplan.base.engine import Array, compiled
from spinplan.base.errors import InputError
from spinplan.core.scan import Scan
from spinplan.core.simulation import add_noise, predict
from spinplan.core.status import Status
from spinplan.declaration.model import Model
from spinplan.declaration.quantities import Values
from spinplan.fitting.kernel.batching import Fitter
from spinplan.fitting.kernel.block import Effort, Outcome
from spinplan.fitting.kernel.candidates import relative_range
from spinplan.fitting.kernel.equations import Chunk, Equations
from spinplan.fitting.problem import Bounds, FitProblem
from spinplan.fitting.voxels import Voxels
from spinplan.noise import in_phase, over_samples
from spinplan.numerics.cholesky import solve
from spinplan.numerics.perceptron import Weights, respond, train
from spinplan.numerics.trust_region import RIDGE, Solution

#: Settings and known values that agree this closely are those that a network was trained for. Files round them.
_SAME = 1e-5


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Perceptron:
    """Weights, with the mean and spread (2, rows, 1) that scale the inputs and the outputs."""

    weights: Weights
    inputs: np.ndarray
    outputs: np.ndarray
    edge: ClassVar[Status] = Status.OUTSIDE_TRAINING
    restarts: ClassVar[bool] = False

    def solve(self, equations: Equations, chunk: Chunk, effort: Effort) -> Outcome:
        model, free = equations.model, equations.free
        features, size = _features(chunk.data / chunk.scale, model.amplitude in free)
        answers = respond(self.weights, (features - self.inputs[0]) / self.inputs[1])
        rows = answers * self.outputs[1] + self.outputs[0]
        point = equations.point([_decoded(model, name, row, size) for name, row in zip(free, rows, strict=True)])
        # A network answers from within its range whatever it is shown. One Newton step tells where the data points.
        quadratic = equations.expand(point, chunk)
        ahead = [x + step for x, step in zip(point, solve(quadratic.matrix, quadratic.descent, RIDGE), strict=True)]
        outside = equations.limits.reached(point) | equations.limits.reached(ahead) | (chunk.lost > 0)
        return Outcome(Solution(point, quadratic, jnp.ones(size.shape, bool)), outside, outside)


class _Learner:
    """What a trained network and its training have in common as estimators."""

    name: ClassVar[str] = "ann"
    description: ClassVar[str] = "a neural network trained on simulated signals"
    learns: ClassVar[bool] = True
    first_step: ClassVar[None] = None


@dataclass(frozen=True)
class Network(_Learner):
    """A trained estimator. It serves only the scan, kind of data and known values that it was trained for.

    Attributes:
        scan: The model and the settings.
        noise: The name of the noise model.
        free: The parameters that it estimates.
        ranges: The range that each was trained on.
        known: The values of the others.
        folded: It was trained on the size of a signal that changes sign.
        perceptron: The weights.
    """

    scan: Scan
    noise: str
    free: tuple[str, ...]
    ranges: Bounds
    known: Values
    folded: bool
    perceptron: Perceptron

    def prepare(self, problem: FitProblem, seed: int) -> Fitter:
        """A fitter for `problem`, or an error if the network was trained for another."""
        scan = problem.scan
        if scan.model.name != self.scan.model.name or not _same_values(scan.arrays, self.scan.arrays):
            raise InputError(
                f'The network was trained for {self.scan!r}, not {scan!r}. Train one with `estimator="ann"`.'
            )
        if problem.noise.name != self.noise:
            raise InputError(f"The network was trained for {self.noise} data, but this is {problem.noise.name}.")
        if set(problem.free) != set(self.free) or not _same_values(problem.known, self.known):
            raise InputError(f"The network estimates {', '.join(self.free)}, and was trained with other known values.")
        return Fitter(replace(problem, free=self.free, bounds=self.ranges), self.perceptron, self.folded, self)


@dataclass(frozen=True)
class NetworkTraining(_Learner):
    """The estimator "ann": trains a `Network` on simulated voxels for the problem in hand.

    It trains on the caller's bounds, or else on a range half as wide again as the tissue's on each side.

    Attributes:
        units: The size of the hidden layer.
        samples: The number of simulated voxels.
        iterations: The most steps of training.
    """

    units: int = 12
    samples: int = 20_000
    iterations: int = 400

    def prepare(self, problem: FitProblem, seed: int) -> Fitter:
        """Train a network, and give its fitter."""
        if problem.varying:
            raise InputError(f"A network cannot use {problem.varying[0]}, which differs between voxels. Use nls.")
        model, rng = problem.model, np.random.default_rng([seed, 1])
        scaling = model.scaling_parameters if model.amplitude in problem.free else ()
        ranges = {name: _training_range(problem, name) for name in problem.free if name not in scaling}
        tissue = {name: rng.uniform(*limits, self.samples) for name, limits in ranges.items()}
        tissue |= self._amplitudes(problem, [name for name in scaling if name in problem.free], rng)

        signal = predict(problem.scan, {**problem.known, **tissue})
        defined = np.isfinite(signal).all(axis=(1, 2))
        data = Voxels(add_noise(signal[defined], problem.noise, problem.sigma, rng)).parts()
        features, size = _training_features(abs(data) if problem.magnitude else data, bool(scaling))
        rows = np.array([_encoded(model, name, tissue[name][defined], size) for name in problem.free])
        inputs, outputs = _mean_and_spread(features), _mean_and_spread(rows)
        scaled = (features - inputs[0]) / inputs[1], (rows - outputs[0]) / outputs[1]
        perceptron = Perceptron(train(*scaled, self.units, self.iterations, rng), inputs, outputs)

        folded = problem.magnitude and bool((signal < 0).any())
        network = Network(problem.scan, problem.noise.name, problem.free, ranges, problem.known, folded, perceptron)
        return network.prepare(problem, seed)

    def _amplitudes(self, problem: FitProblem, names: list[str], rng: np.random.Generator) -> dict[str, np.ndarray]:
        if not names:
            return {}
        first, *others = names
        usual = problem.model.parameters[first].centre
        amplitude = rng.uniform(*problem.expected.get(first, (usual, usual)), self.samples)
        relative = {name: rng.uniform(*relative_range(problem, name), self.samples) for name in others}
        return {first: amplitude} | {name: amplitude * ratio for name, ratio in relative.items()}


def _training_range(problem: FitProblem, name: str) -> tuple[float, float]:
    floor, ceiling = problem.limits(name)
    expected = problem.expected.get(name, problem.model.parameters[name].expected)
    if expected is None or (name in problem.bounds and np.isfinite([floor, ceiling]).all()):
        return floor, ceiling
    low, high = float(np.min(expected)), float(np.max(expected))
    return max(low - abs(low) / 2, floor), min(high + abs(high) / 2, ceiling)


def _encoded(model: Model, name: str, values: np.ndarray, size: np.ndarray) -> np.ndarray:
    """A parameter as the network gives it: one that grows with the signal, relative to the signal's size."""
    if name == model.amplitude:
        return np.log(values / size)
    return values / size if name in model.scaling_parameters else values


def _decoded(model: Model, name: str, row: Array, size: Array) -> Array:
    if name == model.amplitude:
        return jnp.exp(row) * size
    return row * size if name in model.scaling_parameters else row


def _mean_and_spread(rows: np.ndarray) -> np.ndarray:
    return np.array([rows.mean(axis=1), rows.std(axis=1) + 1e-12])[..., None]


def _same_values(first: Values, second: Values) -> bool:
    return first.keys() == second.keys() and all(
        np.shape(first[name]) == np.shape(second[name]) and np.allclose(first[name], second[name], rtol=_SAME, atol=0)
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
