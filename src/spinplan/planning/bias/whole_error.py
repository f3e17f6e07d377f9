"""Bias and noise together: as the objective of a design, and as the figures of an evaluation."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from spinplan.base.engine import STATIC, Array, compiled
from spinplan.core.scan import Scan
from spinplan.declaration.quantities import Values
from spinplan.noise import Numbers
from spinplan.planning.assumptions import Assumptions
from spinplan.planning.bias.exact_fit import ExactFit, TissueCurves
from spinplan.planning.bias.samples import ModelledTissue, PilotTissue, TissueSample
from spinplan.planning.criteria import Criterion, mean_absolute_error
from spinplan.planning.objective import Scoring, searched_points

#: Real curves get no noise added. This relative variance stands in for none, and keeps a logarithm finite.
_NO_VARIANCE = 1e-16


class Errors(NamedTuple):
    """Of some quantities at each point: the bias (names, points), and the covariance (names, names, points)."""

    bias: Numbers
    covariance: Numbers


@dataclass(frozen=True)
class PredictedError:
    """The error of the fit over the tissue, from its noise-free result and its sensitivity.

    Attributes:
        mnae: The mean absolute error, as a fraction of the right value.
        rms: The root mean square of that fraction.
        relative_bias: Its mean.
        relative_sd: The mean standard deviation from noise, as such a fraction. A pilot's own curves give none.
        nrmse: `rmse` over the root mean square of the right values.
        rmse: The root-mean-square error, in the quantity's unit.
        bias: The mean error, in that unit.
        sd: The mean standard deviation from noise, in that unit.
        worst_relative_sd: The largest relative standard deviation at any point.
    """

    mnae: float
    rms: float
    relative_bias: float
    relative_sd: float
    nrmse: float
    rmse: float
    bias: float
    sd: float
    worst_relative_sd: float


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class CheckedFit:
    """A fit, and the `right` answers (names, points) that it is held to.

    With `caps_errors`, as for real voxels, no error counts for more than 100%. A voxel whose standard error is that
    large has failed, and counts for that much.
    """

    names: tuple[str, ...] = field(metadata=STATIC)
    caps_errors: bool = field(metadata=STATIC)
    fit: ExactFit
    right: np.ndarray

    @classmethod
    def of(cls, sample: TissueSample, scan: Scan, names: tuple[str, ...] | None = None) -> CheckedFit:
        """For scans like this one. By default it checks every estimated quantity that has a right answer."""
        fit, right = sample.fit(scan, sample.reference_values), sample.right
        if names is None:
            estimated = (*fit.equations.free, *scan.model.derived)
            names = tuple(name for name in estimated if name in right and np.all(right[name]))
        return cls(names, isinstance(sample, PilotTissue), fit, np.array([right[name] for name in names]))

    def errors(self, settings: Values, curves: TissueCurves) -> Errors:
        """The errors for a scan's `arrays`, and the curves that it records."""
        values, covariance = self.fit.fitted(settings, curves, self.names)
        bias, size = values - self.right, abs(self.right)
        if not self.caps_errors:
            return Errors(bias, covariance)
        variance = jnp.stack([covariance[i, i] for i in range(len(bias))])
        has_failed = ~(bias**2 + variance < size**2)
        least = jnp.eye(len(bias))[..., None] * _NO_VARIANCE * size**2
        is_exact = has_failed | has_failed[:, None] | (self.fit.noise is None)
        return Errors(
            jnp.where(has_failed, jnp.where(bias < 0, -size, size), bias), jnp.where(is_exact, least, covariance)
        )


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class WholeError(Scoring):
    """A criterion of the targets' bias and noise together, over points of tissue."""

    checked: CheckedFit

    @classmethod
    def of(cls, sample: TissueSample, shares: np.ndarray, criterion: Criterion, worst: bool, scan: Scan) -> WholeError:
        """The objective for scans like this one. `shares` weight the points in a mean."""
        roles = sample.assumptions.roles
        return cls(criterion, worst, shares, np.array(roles.weights), CheckedFit.of(sample, scan, roles.targets))

    def with_derivative(self) -> WholeError:
        """This objective, with a gradient in the settings and the curves."""
        return replace(self, checked=replace(self.checked, fit=replace(self.checked.fit, with_derivative=True)))

    def log_cost(self, settings: Values, curves: TissueCurves, sharpness: Array | None = None) -> Array:
        """The log of the cost."""
        return self.log_cost_of(self.checked.errors(settings, curves), sharpness)

    def log_cost_of(self, errors: Errors, sharpness: Array | None = None) -> Array:
        """The same from the errors."""
        costs = self.criterion.of_errors(*errors, jnp.asarray(self.checked.right), jnp.asarray(self.weights))
        return self.combined(jnp.log(costs), sharpness)


def searched_sample(assumptions: Assumptions, worst: bool, most: int | None = None) -> tuple[TissueSample, np.ndarray]:
    """The tissue that a search sees, and the weight of each point in a mean."""
    if assumptions.pilot is not None:
        return _of_voxels(assumptions, unseen=False)
    values, shares = searched_points(assumptions, worst, most)
    return ModelledTissue(assumptions, values), shares


def scored_sample(assumptions: Assumptions, scan: Scan, worst: bool = False) -> tuple[TissueSample, np.ndarray]:
    """The tissue that a scan is scored on: the whole prior, or the voxels of a pilot that no search sees."""
    if assumptions.pilot is None:
        return searched_sample(assumptions, worst)
    return _of_voxels(assumptions.serving([scan]), unseen=True)


def whole_cost(assumptions: Assumptions, criterion: Criterion, worst: bool, scan: Scan) -> float:
    """A criterion of the whole error of one scan."""
    sample, shares = scored_sample(assumptions, scan, worst)
    objective = WholeError.of(sample, shares, criterion, worst, scan)
    checked = CheckedFit.of(sample, scan)  # as for `predicted_errors`, whose compiled code this then reuses
    bias, covariance = _errors(checked, scan.arrays, sample.curves(scan))
    targets = [checked.names.index(name) for name in objective.checked.names]
    cost = np.exp(_log_cost(objective, Errors(bias[targets], covariance[np.ix_(targets, targets)])))
    return float(np.nan_to_num(cost, nan=np.inf, posinf=np.inf))


def predicted_errors(assumptions: Assumptions, scan: Scan) -> dict[str, PredictedError]:
    """The error of each quantity that has a right answer."""
    sample, shares = scored_sample(assumptions, scan)
    checked = CheckedFit.of(sample, scan)
    bias, covariance = _errors(checked, scan.arrays, sample.curves(scan))
    sd = np.sqrt(np.diagonal(covariance).T)
    rows = zip(checked.names, bias, sd, checked.right, strict=True)
    return {name: _predicted(shares, *parts) for name, *parts in rows}


def _predicted(shares: np.ndarray, bias: np.ndarray, sd: np.ndarray, right: np.ndarray) -> PredictedError:
    def mean(values: np.ndarray) -> float:
        return float(shares @ values)

    squares = bias**2 + sd**2
    return PredictedError(
        mnae=mean(_absolute(bias, sd) / abs(right)),
        rms=mean(squares / right**2) ** 0.5,
        relative_bias=mean(bias / right),
        relative_sd=mean(sd / abs(right)),
        nrmse=(mean(squares) / mean(right**2)) ** 0.5,
        rmse=mean(squares) ** 0.5,
        bias=mean(bias),
        sd=mean(sd),
        worst_relative_sd=float(np.max(sd / abs(right))),
    )


def _of_voxels(assumptions: Assumptions, unseen: bool) -> tuple[TissueSample, np.ndarray]:
    assert assumptions.pilot is not None
    part = assumptions.pilot.part(unseen)
    return PilotTissue(assumptions, part), np.full(len(part.sigma), 1 / len(part.sigma))


_errors = compiled(CheckedFit.errors, exclusive=True)
_log_cost = compiled(WholeError.log_cost_of, exclusive=True)
_absolute = compiled(mean_absolute_error)
