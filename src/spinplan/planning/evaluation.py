"""How precise a scan is, by the bound and by the real fitter."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import ndtri

from spinplan.analysis.scores import error_scores
from spinplan.base.errors import InputError
from spinplan.base.text import joined, to_html
from spinplan.core.scan import Scan
from spinplan.core.simulation import with_derived
from spinplan.declaration.quantities import Values
from spinplan.planning.assumptions import Assumptions
from spinplan.planning.bias.as_fitted import as_fitted
from spinplan.planning.bias.exposure import Exposure, exposure_of
from spinplan.planning.bias.whole_error import PredictedError, predicted_errors
from spinplan.planning.descriptions import described
from spinplan.planning.monte_carlo import Trials
from spinplan.planning.objective import TissuePoints, deviations, reported_quantities
from spinplan.planning.study_size import StudySize
from spinplan.planning.tables import evaluation_blocks

#: A 95% interval reaches so many standard errors to each side.
_INTERVAL = float(ndtri(0.975))


@dataclass(frozen=True)
class EstimatorError:
    """An estimator's error: `mnae` and `nrmse` as fractions, the others in the quantity's unit.

    The intervals are 95% confidence intervals from the finite number of trials. A prediction has no width.
    """

    mnae: float
    nrmse: float
    rmse: float
    bias: float
    mnae_interval: tuple[float, float]
    rmse_interval: tuple[float, float]


@dataclass(frozen=True)
class Sweep:
    """For each schedule in `results`, one evaluation at each of the `values` of the quantity `name`."""

    name: str
    values: tuple[float, ...]
    results: Mapping[str, Sequence[Evaluation]]

    def summary(self) -> dict[str, Any]:
        """The figures, ready for JSON."""
        results = {label: [evaluation.figures() for evaluation in each] for label, each in self.results.items()}
        return {"values": self.values, "results": results}


@dataclass(frozen=True, repr=False)
class Evaluation:
    """The precision of a scan, for each estimated parameter and derived quantity.

    Attributes:
        scan: What was scored.
        assumptions: The tissue and the noise that it was scored for.
        sd: The Cramér-Rao bound on the standard deviation, averaged over the prior. For tissue of another model, it is
            the deviation that is predicted. For a pilot's curves, it is the median of the voxels.
        relative_sd: The same as a fraction of the value.
        worst_relative_sd: Its largest value within the prior.
        error: The Monte Carlo error of `estimator` over `trials`. Without one it is the predicted error, if any.
        estimator: The name of the estimator, if one ran.
        trials: The number of simulated voxels.
        notes: What a reader should know.
        label: What tables call this scan.
        alternatives: Other schedules that were scored beside it, by label.
        sweeps: All of them against a changing assumption.
        predicted: Where the fit is biased, its whole error from the noise-free fit and its sensitivity.
        study: What a study with this scan could detect, if that was asked.
    """

    scan: Scan
    assumptions: Assumptions
    sd: Mapping[str, float]
    relative_sd: Mapping[str, float]
    worst_relative_sd: Mapping[str, float]
    error: Mapping[str, EstimatorError] = field(default_factory=dict)
    estimator: str | None = None
    trials: int = 0
    notes: tuple[str, ...] = ()
    label: str = "given"
    alternatives: Mapping[str, Evaluation] = field(default_factory=dict)
    sweeps: Sequence[Sweep] = ()
    predicted: Mapping[str, PredictedError] = field(default_factory=dict)
    study: Mapping[str, StudySize] = field(default_factory=dict)

    def __repr__(self) -> str:
        bounds = ", ".join(f"{name} ± {self.sd[name]:.3g}" for name in self.assumptions.roles.targets)
        return f"<Evaluation of {self.scan.model.name}: {bounds}>"

    def _repr_html_(self) -> str:
        return to_html(evaluation_blocks(self.summary()))

    @property
    def unidentified(self) -> list[str]:
        """The targets that the scan says nothing about."""
        return [name for name in self.assumptions.roles.targets if not np.isfinite(self.sd[name])]

    @property
    def precision(self) -> float:
        """The largest mean relative standard deviation among the targets."""
        return max(self.relative_sd.get(name, np.nan) for name in self.assumptions.roles.targets)

    def voxel_sd(self, name: str) -> float:
        """The relative standard deviation of one voxel's estimate from noise, as `fit` would leave it."""
        is_predicted = name in self.predicted and self.assumptions.pilot is None
        return self.predicted[name].relative_sd if is_predicted else self.relative_sd.get(name, np.inf)

    @cached_property
    def exposure(self) -> Exposure:
        """How far each of the model's usual departures would shift the targets, for this scan and its alternatives."""
        others = {label: other.scan for label, other in self.alternatives.items()}
        return exposure_of(self.assumptions, {self.label: self.scan, **others})

    def figures(self) -> dict[str, Any]:
        """The settings and the results, ready for JSON."""
        figures: dict[str, Any] = {
            "settings": self.scan.listed(),
            "duration": self.scan.duration(),
            "sd": dict(self.sd),
            "relative_sd": dict(self.relative_sd),
            "worst_relative_sd": dict(self.worst_relative_sd),
        }
        if self.estimator:
            figures |= {"estimator": self.estimator, "trials": self.trials}
        for key, errors in (("error", self.error), ("predicted", self.predicted)):
            if errors:
                figures[key] = {name: asdict(error) for name, error in errors.items()}
        return figures

    def context(self) -> dict[str, Any]:
        """What the figures are of: the model, the units and the assumptions."""
        model = self.scan.model
        return {
            "model": model.name,
            "channels": list(model.channels),
            "targets": list(self.assumptions.roles.targets),
            "units": model.units,
            "assumptions": described(self.assumptions),
            "notes": [*self.assumptions.notes(self.scan), *self.notes],
        }

    def summary(self) -> dict[str, Any]:
        """Everything, as `summary.json` holds it."""
        return {
            **self.context(),
            **self.figures(),
            "label": self.label,
            "alternatives": {label: other.figures() for label, other in self.alternatives.items()},
            "sweeps": {sweep.name: sweep.summary() for sweep in self.sweeps},
            "exposure": self.exposure,
            "study": {name: asdict(size) for name, size in self.study.items()},
        }


def score(scan: Scan, assumptions: Assumptions, trials: Trials | None = None) -> Evaluation:
    """An evaluation in which a quantity that cannot be identified has an infinite bound."""
    bound = replace(_bound(scan, as_fitted(assumptions)), assumptions=assumptions)
    if assumptions.is_biased and not bound.unidentified:
        bound = _with_prediction(bound)
    return bound if trials is None else with_errors(bound, trials, trials.estimates(scan))


def _bound(scan: Scan, assumptions: Assumptions) -> Evaluation:
    shares = assumptions.points.weights
    sd = bound_at(scan, assumptions, assumptions.points_and_corners)
    values = with_derived(assumptions.model, assumptions.points_and_corners)
    with np.errstate(divide="ignore", invalid="ignore"):
        relative = {name: sd[name] / abs(values[name]) for name in sd if values[name].any()}

    def average(each: np.ndarray) -> float:
        # A few real voxels, such as those of fluid, are beyond any short scan. They would be all of a mean.
        return float(each[: len(shares)] @ shares if assumptions.pilot is None else np.median(each[: len(shares)]))

    means = [{name: average(each) for name, each in figures.items()} for figures in (sd, relative)]
    worst = {name: float(each.max()) for name, each in relative.items()}
    return Evaluation(scan, assumptions, means[0], means[1], worst)


def _with_prediction(bound: Evaluation) -> Evaluation:
    predicted = predicted_errors(bound.assumptions, bound.scan)
    errors = {
        name: EstimatorError(each.mnae, each.nrmse, each.rmse, each.bias, (each.mnae,) * 2, (each.rmse,) * 2)
        for name, each in predicted.items()
    }
    evaluation = replace(bound, predicted=predicted, error=errors)
    if not bound.assumptions.has_other_truth:
        return evaluation
    return replace(
        evaluation,
        sd={**bound.sd, **{name: each.sd for name, each in predicted.items()}},
        relative_sd={**bound.relative_sd, **{name: each.relative_sd for name, each in predicted.items()}},
        worst_relative_sd={
            **bound.worst_relative_sd,
            **{name: each.worst_relative_sd for name, each in predicted.items()},
        },
    )


def with_errors(bound: Evaluation, trials: Trials, estimates: Values) -> Evaluation:
    """An evaluation by the bound, with the errors of the `estimates` that `trials` gave for its scan."""
    errors = {
        name: _error(estimates[name], trials.truth[name]) for name in estimates if np.all(trials.truth.get(name, 0))
    }
    return replace(bound, error=errors, estimator=trials.estimator.name, trials=trials.count, notes=trials.notes)


def bound_at(scan: Scan, assumptions: Assumptions, values: Values) -> dict[str, np.ndarray]:
    """The bound on the standard deviation of each estimated quantity, for tissue `values` with one entry a point."""
    names = reported_quantities(assumptions.model, assumptions.roles)
    sd = deviations(TissuePoints.of(assumptions, values, scan.count), scan.arrays, names)
    return dict(zip(names, sd, strict=True))


def check_identified(evaluation: Evaluation) -> None:
    """Refuse a scan that says nothing about one of its targets."""
    if lost := evaluation.unidentified:
        free = ", ".join(evaluation.assumptions.roles.free)
        raise InputError(
            f"{joined(lost)} cannot be identified from {evaluation.scan.count} measurement(s) like these, "
            f"for some or all of the prior, while {free} are unknown. Use more measurements with "
            "different settings, narrow the prior, or give some parameters with `known`."
        )


def confidence_interval(values: np.ndarray) -> tuple[float, float]:
    """The 95% confidence interval of the mean of `values`, which are never negative."""
    margin = _INTERVAL * values.std(ddof=1) / np.sqrt(len(values))
    return float(max(values.mean() - margin, 0)), float(values.mean() + margin)


def _error(estimate: np.ndarray, truth: np.ndarray) -> EstimatorError:
    scores = error_scores(estimate, truth)
    low, high = confidence_interval((estimate - truth) ** 2)
    relative = confidence_interval(abs(estimate / truth - 1))
    return EstimatorError(scores.mnae, scores.nrmse, scores.rmse, scores.bias, relative, (low**0.5, high**0.5))
