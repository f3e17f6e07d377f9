"""`evaluate`: how precise a scan is, by the bound and by the real fitter."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from spinplan.analysis.scores import error_scores
from spinplan.base.errors import InputError
from spinplan.base.text import to_html
from spinplan.core.roles import Targets
from spinplan.core.scan import Scan
from spinplan.declaration.model import Values
from spinplan.fitting.estimators import NLS, Estimator, find_estimator
from spinplan.fitting.problem import checked_bounds
from spinplan.noise import Noise
from spinplan.planning.assumptions import Assumptions, assume
from spinplan.planning.monte_carlo import Trials
from spinplan.planning.objective import TissuePoints, deviations
from spinplan.planning.tables import evaluation_blocks


@dataclass(frozen=True)
class Error:
    """An estimator's error: `mnae` and `nrmse` as fractions, the others in the parameter's unit.

    The intervals are 95% confidence intervals from the finite number of trials.
    """

    mnae: float
    nrmse: float
    rmse: float
    bias: float
    mnae_interval: tuple[float, float]
    rmse_interval: tuple[float, float]


@dataclass(frozen=True)
class Evaluation:
    """The precision of a scan, by parameter.

    Attributes:
        sd: The Cramér-Rao bound on the standard deviation, averaged over the prior.
        relative_sd: The same as a fraction of the value.
        worst_relative_sd: Its largest value within the prior.
        error: The Monte Carlo error of `estimator` over `trials`; empty without one.
    """

    scan: Scan
    assumptions: Assumptions
    sd: Mapping[str, float]
    relative_sd: Mapping[str, float]
    worst_relative_sd: Mapping[str, float]
    error: Mapping[str, Error]
    estimator: str | None = None
    trials: int = 0
    notes: tuple[str, ...] = ()

    def __repr__(self) -> str:
        bounds = ", ".join(f"{name} ± {self.sd[name]:.3g}" for name in self.assumptions.roles.targets)
        return f"<Evaluation of {self.scan.model.name}: {bounds}>"

    @property
    def unidentified(self) -> list[str]:
        """The targets that the scan says nothing about."""
        return [name for name in self.assumptions.roles.targets if not np.isfinite(self.sd[name])]

    @property
    def precision(self) -> float:
        """The largest mean relative standard deviation among the targets."""
        return max(self.relative_sd.get(name, np.nan) for name in self.assumptions.roles.targets)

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
            errors = {name: asdict(error) for name, error in self.error.items()}
            figures |= {"estimator": self.estimator, "trials": self.trials, "error": errors}
        return figures

    def summary(self) -> dict[str, Any]:
        """The figures with their units and assumptions."""
        model = self.scan.model
        return {
            "model": model.name,
            "channels": list(model.channels),
            "targets": list(self.assumptions.roles.targets),
            **self.figures(),
            "units": {name: x.unit for declared in (model.settings, model.parameters) for name, x in declared.items()},
            "assumptions": self.assumptions.described(),
            "notes": list(self.notes),
        }

    def _repr_html_(self) -> str:
        return to_html(evaluation_blocks(self.summary() | {"alternatives": {}, "sweeps": {}}))


def evaluate(
    scan: Any,
    *,
    prior: Mapping[str, Any] | None = None,
    noise: Noise | None = None,
    target: Targets = None,
    known: Mapping[str, Any] | None = None,
    input: str | None = None,
    estimator: str | Estimator | None = None,
    bounds: Mapping[str, tuple[float, float]] | None = None,
    shared: Sequence[str] = (),
    trials: int | None = None,
    seed: int = 0,
) -> Evaluation:
    """The bound on each parameter over the prior and, with an `estimator`, its error on simulated data.

    Args:
        scan: A `Scan`; or a `Plan` or an `Evaluation`, whose assumptions are reused unless they are given here.
        prior, noise, target, known, input: The assumptions, as for `design`.
        estimator: "nls", "two-step", "ann" or a trained `Network`.
        bounds: The limits of the fit.
        shared: Parameters that the two-step fit takes from its first step.
        trials: The number of simulated voxels.
        seed: Seeds the tissue and the noise.
    """
    if isinstance(scan, Scan):
        assumptions = assume(scan.model, prior, noise, target, known, input)
    elif not hasattr(scan, "assumptions"):
        raise InputError('evaluate needs a Scan, such as sp.Scan("t1rho", tsl=[1, 47, 48]), or a Plan.')
    else:
        scan, assumptions = scan.scan, scan.assumptions.changed(prior, noise, target, known, input)
    check_identified(score(scan, assumptions))
    return score(scan, assumptions, make_trials(assumptions, estimator, bounds, trials, seed, shared))


def make_trials(
    assumptions: Assumptions,
    estimator: str | Estimator | None,
    bounds: Any,
    count: int | None,
    seed: int,
    shared: Sequence[str] = (),
) -> Trials | None:
    """The Monte Carlo run that these arguments ask for, if any."""
    limits = checked_bounds(assumptions.model, bounds)
    if estimator is None:
        return None
    for name in shared:
        assumptions.model.parameter(name)
    count = count if count is not None else 4096 if assumptions.model.channels else 65_536
    return Trials(assumptions, find_estimator(estimator), limits, count, seed, tuple(shared))


def score(scan: Scan, assumptions: Assumptions, trials: Trials | None = None) -> Evaluation:
    """An evaluation in which a parameter that cannot be identified has an infinite bound."""
    points, shares = assumptions.points
    values = {name: np.concatenate([x, assumptions.corners[name]]) for name, x in points.items()}
    sd = bound_at(scan, assumptions, values)
    with np.errstate(divide="ignore", invalid="ignore"):
        relative = {name: sd[name] / abs(values[name]) for name in sd if values[name].any()}
    mean_sd, mean_relative = (
        {name: float(x[: len(shares)] @ shares) for name, x in each.items()} for each in (sd, relative)
    )
    bound = Evaluation(
        scan, assumptions, mean_sd, mean_relative, {name: float(x.max()) for name, x in relative.items()}, {}
    )
    return bound if trials is None else with_errors(bound, trials, trials.estimates(scan))


def with_errors(bound: Evaluation, trials: Trials, estimates: Values) -> Evaluation:
    """An evaluation by the bound, with the errors of the `estimates` that `trials` gave for its scan."""
    scan, assumptions, truth = bound.scan, bound.assumptions, trials.truth
    errors = {name: _error(estimates[name], truth[name]) for name in estimates if truth[name].all()}
    told = trials.estimator is NLS and scan.model.shares_input and assumptions.roles.input != "known"
    notes = ("nls was given the true input function; two-step estimates it.",) * told
    return replace(bound, error=errors, estimator=trials.estimator.name, trials=trials.count, notes=notes)


def bound_at(scan: Scan, assumptions: Assumptions, values: Values) -> dict[str, np.ndarray]:
    """The bound on the standard deviation of each estimated parameter, for tissue `values` with one entry a point."""
    sd = deviations(TissuePoints.of(assumptions, values, scan.count), scan.arrays)
    return dict(zip(assumptions.roles.free, sd, strict=True))


def check_identified(evaluation: Evaluation) -> None:
    """Refuse a scan that says nothing about one of its targets."""
    roles = evaluation.assumptions.roles
    if lost := evaluation.unidentified:
        raise InputError(
            f"{' and '.join(lost)} cannot be identified from {evaluation.scan.count} measurement(s) like these, "
            f"for some or all of the prior, while {', '.join(roles.free)} are unknown. Use more measurements with "
            "different settings, narrow the prior, or give some parameters with --known."
        )


def confidence_interval(values: np.ndarray) -> tuple[float, float]:
    """The 95% confidence interval of a mean."""
    margin = 1.96 * values.std(ddof=1) / np.sqrt(len(values))
    return float(max(values.mean() - margin, 0)), float(values.mean() + margin)


def _error(estimate: np.ndarray, truth: np.ndarray) -> Error:
    scores, (low, high) = error_scores(estimate, truth), confidence_interval((estimate - truth) ** 2)
    relative = confidence_interval(abs(estimate / truth - 1))
    return Error(scores.mnae, scores.nrmse, scores.rmse, scores.bias, relative, (low**0.5, high**0.5))
