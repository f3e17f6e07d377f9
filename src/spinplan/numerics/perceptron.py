"""A network with one layer of tanh units and linear outputs, trained by Levenberg-Marquardt."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np

from spinplan.base.engine import Array, compiled, resident
from spinplan.base.progress import track

#: The sizes of the first weights. They leave each unit short of saturation, and the outputs near zero.
_HIDDEN_SPREAD, _OUTPUT_SPREAD = 0.7, 0.1
#: The first weights are random, so the first step is cautious.
_FIRST_DAMPING = 1e-2
#: The least damping keeps the equations solvable. Under the most, a step no longer changes the weights.
_LEAST_DAMPING, _MOST_DAMPING = 1e-9, 1e6
#: The damping is divided by the first after a step that succeeds, and multiplied by the second after one that fails.
_EASE, _STIFFEN = 5, 4
#: The error has levelled off once so many steps together lower it by less than this share.
_LEVEL_STEPS, _LEVEL_GAIN = 10, 1e-3


class Weights(NamedTuple):
    """`hidden` is (units, inputs + 1) and `output` is (outputs, units + 1). The last column of each is the bias."""

    hidden: np.ndarray
    output: np.ndarray


def respond(weights: Weights, inputs: Array) -> Array:
    """The outputs (outputs, samples) for `inputs` (inputs, samples)."""
    return jnp.asarray(weights.output @ _with_bias(_activity(weights, inputs)))


def train(inputs: np.ndarray, outputs: np.ndarray, units: int, iterations: int, rng: np.random.Generator) -> Weights:
    """The weights with the least squared error that a local search finds.

    Args:
        inputs: (inputs, samples), scaled to about unit size.
        outputs: The right answers (outputs, samples), scaled likewise.
        units: The size of the hidden layer.
        iterations: The most steps. Training stops sooner once the error levels off.
        rng: Draws the first weights.
    """
    hidden = rng.normal(size=(units, len(inputs) + 1)) * _HIDDEN_SPREAD / np.sqrt(len(inputs) + 1)
    output = rng.normal(size=(len(outputs), units + 1)) * _OUTPUT_SPREAD
    weights = Weights(hidden, output)
    data = resident((inputs.astype(np.float32), outputs.astype(np.float32)))
    damping = _FIRST_DAMPING
    costs = [float(_cost(weights, *data))]
    for _ in track(range(iterations), "Training", iterations):
        matrix, descent = _normal(weights, *data)
        while damping < _MOST_DAMPING:
            step = np.linalg.solve(matrix + damping * np.eye(len(matrix)), descent)
            trial = _stepped(weights, step)
            cost = float(_cost(trial, *data))
            if cost < costs[-1]:
                weights = trial
                costs.append(cost)
                damping = max(damping / _EASE, _LEAST_DAMPING)
                break
            damping *= _STIFFEN
        if damping >= _MOST_DAMPING or _has_levelled_off(costs):
            break
    return weights


def _stepped(weights: Weights, step: np.ndarray) -> Weights:
    """`step` is flat: the changes of the hidden weights, then those of the output weights."""
    hidden, output = np.split(step, [weights.hidden.size])
    return Weights(
        weights.hidden + hidden.reshape(weights.hidden.shape), weights.output + output.reshape(weights.output.shape)
    )


def _has_levelled_off(costs: list[float]) -> bool:
    if len(costs) <= _LEVEL_STEPS:
        return False
    return costs[-1] > costs[-1 - _LEVEL_STEPS] * (1 - _LEVEL_GAIN)


def _with_bias(rows: Array) -> Array:
    return jnp.concatenate([rows, jnp.ones_like(rows[:1])])


def _activity(weights: Weights, inputs: Array) -> Array:
    return jnp.tanh(weights.hidden @ _with_bias(inputs))


def _single_precision(weights: Weights) -> Weights:
    return Weights(weights.hidden.astype(np.float32), weights.output.astype(np.float32))


def _mean_square(weights: Weights, inputs: Array, outputs: Array) -> Array:
    residual = outputs - respond(_single_precision(weights), inputs)
    return jnp.sum(residual**2, dtype=float) / inputs.shape[1]


def _normal_equations(weights: Weights, inputs: Array, outputs: Array) -> tuple[Array, Array]:
    """JᵀJ and Jᵀr for each sample on average, with the weights in the order of `_stepped`.

    Every output's Jacobian is the same set of columns times constants, so the large product is taken once.
    """
    samples = inputs.shape[1]
    weights = _single_precision(weights)
    activity = _activity(weights, inputs)
    residual = outputs - respond(weights, inputs)
    slopes = 1 - activity**2
    through_hidden = (slopes[:, None] * _with_bias(inputs)).reshape(-1, samples)
    columns = jnp.concatenate([through_hidden, _with_bias(activity)])
    gram = (columns @ columns.T).astype(float)
    pulls = (residual @ columns.T).astype(float)

    # Each weight has one of those columns as its `source`, and for each output a constant factor.
    output_count, output_width = weights.output.shape
    hidden_count = len(through_hidden)
    output_sources = np.tile(hidden_count + np.arange(output_width), output_count)
    source = np.concatenate([np.arange(hidden_count), output_sources])
    hidden_factors = jnp.repeat(weights.output[:, :-1], len(inputs) + 1, axis=1)
    output_factors = np.repeat(np.eye(output_count), output_width, axis=1)
    factors = jnp.concatenate([hidden_factors, output_factors], axis=1) / np.sqrt(samples)

    descent = (factors * pulls[:, source]).sum(axis=0) / np.sqrt(samples)
    return gram[source][:, source] * (factors.T @ factors), descent


_cost = compiled(_mean_square)
_normal = compiled(_normal_equations)
