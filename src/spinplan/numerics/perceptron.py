"""A network with one layer of tanh units, trained by Levenberg-Marquardt."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from spinplan.base.engine import Array, compiled, resident
from spinplan.base.progress import track


class Weights(NamedTuple):
    """(units, inputs + 1) and (outputs, units + 1). The last column of each is the bias."""

    hidden: np.ndarray
    output: np.ndarray


def respond(weights: Weights, inputs: Array) -> Array:
    """The outputs (outputs, samples) for `inputs` (inputs, samples)."""
    return jnp.asarray(weights.output @ _with_bias(_activity(weights, inputs)))


def train(inputs: np.ndarray, outputs: np.ndarray, units: int, iterations: int, rng: np.random.Generator) -> Weights:
    """Least-squares weights for data that is scaled to about unit size. Stops early once the error levels off."""
    hidden = rng.normal(size=(units, len(inputs) + 1)) * 0.7 / np.sqrt(len(inputs) + 1)
    weights = Weights(hidden, rng.normal(size=(len(outputs), units + 1)) * 0.1)
    data = resident((inputs.astype(np.float32), outputs.astype(np.float32)))
    damping, history = 1e-2, [float(_cost(weights, *data))]
    for _ in track(range(iterations), "Training", iterations):
        matrix, descent = _normal(weights, *data)
        while damping < 1e6:
            step = np.linalg.solve(matrix + damping * np.eye(len(matrix)), descent)
            steps = np.split(step, [weights.hidden.size])
            trial = Weights(*(old + new.reshape(old.shape) for old, new in zip(weights, steps, strict=True)))
            if (cost := float(_cost(trial, *data))) < history[-1]:
                weights, damping = trial, max(damping / 5, 1e-9)
                history.append(cost)
                break
            damping *= 4
        if damping >= 1e6 or (len(history) > 10 and history[-1] > history[-11] * (1 - 1e-3)):
            break
    return weights


def _with_bias(rows: Array) -> Array:
    return jnp.concatenate([rows, jnp.ones_like(rows[:1])])


def _activity(weights: Weights, inputs: Array) -> Array:
    return jnp.tanh(weights.hidden @ _with_bias(inputs))


def _single(weights: Weights) -> Weights:
    return Weights(*jax.tree.map(lambda part: part.astype(jnp.float32), weights))


def _mean_square(weights: Weights, inputs: Array, outputs: Array) -> Array:
    return jnp.sum((outputs - respond(_single(weights), inputs)) ** 2, dtype=float) / inputs.shape[1]


def _normal_equations(weights: Weights, inputs: Array, outputs: Array) -> tuple[Array, Array]:
    """JᵀJ and Jᵀr for each sample on average.

    Every output's Jacobian is the same set of columns times constants, so the large product is taken once.
    """
    weights = _single(weights)
    activity, residual = _activity(weights, inputs), outputs - respond(weights, inputs)
    through_hidden = ((1 - activity**2)[:, None] * _with_bias(inputs)).reshape(-1, inputs.shape[1])
    columns = jnp.concatenate([through_hidden, _with_bias(activity)])
    gram, pulls = (columns @ columns.T).astype(float), (residual @ columns.T).astype(float)
    count, wide = len(outputs), weights.output.shape[1]
    source = np.concatenate([np.arange(len(through_hidden)), np.tile(len(through_hidden) + np.arange(wide), count)])
    gains = jnp.repeat(weights.output[:, :-1], len(inputs) + 1, axis=1)
    factors = jnp.concatenate([gains, np.repeat(np.eye(count), wide, axis=1)], axis=1) / np.sqrt(inputs.shape[1])
    descent = (factors * pulls[:, source]).sum(axis=0) / np.sqrt(inputs.shape[1])
    return gram[source][:, source] * (factors.T @ factors), descent


_cost = compiled(_mean_square)
_normal = compiled(_normal_equations)
