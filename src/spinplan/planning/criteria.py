"""What a design minimises."""

from collections.abc import Callable
from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np
from jax.lax import erf

from spinplan.base.engine import Array
from spinplan.numerics.cholesky import invert


@dataclass(frozen=True)
class Criterion:
    """A cost for one tissue. Without bias its logarithm is convex in the information, which proofs rely on.

    Attributes:
        of_bound: The cost from the targets' covariance (targets, targets, ...), values (targets, ...) and weights.
        power: 1 for a cost that scales as a standard deviation, 2 as a variance.
        relative: Errors are divided by the true values.
        geometric: The mean over the prior is a geometric one.
        loss: For a matched criterion, the cost of one estimate against the truth. `of_bound` then gives the start.
        with_bias: The cost from the targets' bias (targets, ...) and the rest. By default it is `of_bound` of the
            matrix of mean squared errors.
    """

    name: str
    description: str
    of_bound: Callable[[Array, Array, Array], Array]
    power: int
    relative: bool = True
    geometric: bool = False
    loss: Callable[[np.ndarray, np.ndarray], np.ndarray] | None = None
    with_bias: Callable[[Array, Array, Array, Array], Array] | None = None

    def of_errors(self, bias: Array, covariance: Array, values: Array, weights: Array) -> Array:
        """The cost of bias and noise together."""
        if self.with_bias is not None:
            return self.with_bias(bias, covariance, values, weights)
        return self.of_bound(covariance + bias * bias[:, None], values, weights)


def mean_absolute_error(bias: Array, sd: Array) -> Array:
    """The mean size of a normal error."""
    ratio = bias / (np.sqrt(2) * sd)
    return sd * np.sqrt(2 / np.pi) * jnp.exp(-(ratio**2)) + bias * erf(ratio)


def _variance(covariance: Array, values: Array, weights: Array) -> Array:
    return jnp.asarray(sum(weight * covariance[i, i] for i, weight in enumerate(weights)))


def _relative_sd(covariance: Array, values: Array, weights: Array) -> Array:
    return jnp.asarray(sum(weight * jnp.sqrt(covariance[i, i]) / abs(values[i]) for i, weight in enumerate(weights)))


def _relative_size(bias: Array, covariance: Array, values: Array, weights: Array) -> Array:
    sizes = (mean_absolute_error(bias[i], jnp.sqrt(covariance[i, i])) / abs(values[i]) for i in range(len(bias)))
    return jnp.asarray(sum(weight * size for weight, size in zip(weights, sizes, strict=True)))


def _unbiased_relative_size(covariance: Array, values: Array, weights: Array) -> Array:
    return jnp.asarray(np.sqrt(2 / np.pi) * _relative_sd(covariance, values, weights))


def _relative_variance(covariance: Array, values: Array, weights: Array) -> Array:
    return jnp.trace(_relative(covariance, values, weights))


def _relative(covariance: Array, values: Array, weights: Array) -> Array:
    scale = jnp.sqrt(weights)[:, None] / abs(values)
    return covariance * scale * scale[:, None]


def _determinant(covariance: Array, values: Array, weights: Array) -> Array:
    """The determinant's n-th root, as the product of each target's variance given those before it."""
    matrix = _relative(covariance, values, weights)
    precisions = [invert(matrix[i::-1, i::-1], 1, 0.0)[0][0] for i in range(len(matrix))]
    return jnp.exp(-jnp.log(jnp.stack(precisions)).mean(axis=0))


def _largest_eigenvalue(covariance: Array, values: Array, weights: Array) -> Array:
    return jnp.asarray(jnp.linalg.eigvalsh(jnp.moveaxis(_relative(covariance, values, weights), -1, 0))[:, -1])


def _squared_error(estimate: np.ndarray, truth: np.ndarray) -> np.ndarray:
    return np.asarray((estimate - truth) ** 2)


def _relative_error(estimate: np.ndarray, truth: np.ndarray) -> np.ndarray:
    return np.asarray(abs(estimate / truth - 1))


CRITERIA = {
    criterion.name: criterion
    for criterion in (
        Criterion("crlb", "the Cramér-Rao bound on the variance", _variance, 2, relative=False),
        Criterion("modified-crlb", "the Cramér-Rao bound on the relative standard deviation", _relative_sd, 1),
        Criterion("d-optimal", "the determinant of the relative covariance bound", _determinant, 2, geometric=True),
        Criterion("e-optimal", "the largest eigenvalue of the relative covariance bound", _largest_eigenvalue, 2),
        Criterion(
            "mnae", "the predicted relative absolute error", _unbiased_relative_size, 1, with_bias=_relative_size
        ),
        Criterion("rms", "the predicted relative squared error", _relative_variance, 2),
        Criterion("msf-mse", "the estimator's squared error", _variance, 2, relative=False, loss=_squared_error),
        Criterion(
            "msf-mnae",
            "the estimator's relative absolute error",
            _relative_sd,
            1,
            loss=_relative_error,
            with_bias=_relative_size,
        ),
    )
}
