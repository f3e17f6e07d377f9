"""The result of a design."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from spinplan.base.text import to_html
from spinplan.core.scan import Scan
from spinplan.numerics.search.branch_and_bound import EXACT
from spinplan.planning.assumptions import Assumptions
from spinplan.planning.evaluation import Evaluation, confidence_interval, make_trials, score, with_errors
from spinplan.planning.objective import cost_of
from spinplan.planning.problem import DesignProblem
from spinplan.planning.search.continuous_space import ContinuousSpace
from spinplan.planning.search.strategies import losses
from spinplan.planning.tables import plan_blocks


@dataclass(frozen=True)
class Scored:
    """A scan under a brief's criterion.

    Attributes:
        cost: The criterion's value.
        cost_interval: For a matched criterion, its 95% confidence interval on noise that the search never saw.
        duration: The scan time in seconds, where it is known.
    """

    evaluation: Evaluation
    cost: float
    cost_interval: tuple[float, float] | None
    duration: float | None

    @classmethod
    def of(cls, brief: DesignProblem, scan: Scan) -> "Scored":
        """Score any scan as the brief asks."""
        evaluation, duration = score(scan, brief.assumptions), scan.duration(brief.duration)
        if evaluation.unidentified:
            return cls(evaluation, np.inf, None, duration)
        if brief.criterion.loss is None:
            return cls(evaluation, float(cost_of(brief.objective, scan.arrays)), None, duration)
        trials = make_trials(brief.assumptions, brief.estimator, brief.bounds, brief.trials, brief.seed + 1)
        assert trials is not None
        estimates = trials.estimates(scan)
        each = losses(brief, trials.truth, estimates)
        return cls(with_errors(evaluation, trials, estimates), float(each.mean()), confidence_interval(each), duration)

    @property
    def scan(self) -> Scan:
        """The scan that was scored."""
        return self.evaluation.scan

    def summary(self) -> dict[str, Any]:
        """The figures, ready for JSON."""
        return {
            **self.evaluation.figures(),
            "duration": self.duration,
            "cost": self.cost,
            "cost_interval": self.cost_interval,
        }


@dataclass(frozen=True, repr=False)
class Plan:
    """A designed scan, what was asked of it, and how it compares.

    Attributes:
        lower_bound: No allowed schedule has a lower cost than this. None where that cannot be proved.
        agreement: Without a bound: how many starts reached this cost, and how many there were.
        objective: For a smoothed design, the log of the variance plus the roughness penalty.
        alternatives: The usual schedules with as many measurements.
    """

    brief: DesignProblem
    scored: Scored
    lower_bound: float | None
    agreement: tuple[int, int] | None
    objective: float | None
    alternatives: Mapping[str, Scored]

    def __repr__(self) -> str:
        return f"<Plan: {self.headline}>"

    def _repr_html_(self) -> str:
        return to_html(plan_blocks(self.summary()))

    @property
    def scan(self) -> Scan:
        """The model and the designed settings."""
        return self.scored.scan

    @property
    def cost(self) -> float:
        """The criterion's value."""
        return self.scored.cost

    @property
    def assumptions(self) -> Assumptions:
        """The prior and noise that the design is for."""
        return self.brief.assumptions

    @property
    def verdict(self) -> str:
        """How close to the best this is, in words."""
        if self.lower_bound is not None:
            gap = self.cost / self.lower_bound - 1
            return "optimal" if gap < 10 * EXACT else f"within {np.ceil(gap * 1e4) / 100:g}% of optimal"
        if self.agreement is None:
            return "not proved optimal"
        agreed, starts = self.agreement
        return f"not proved optimal, {f'{agreed} of {starts} starts agreed' if starts > 1 else 'from one start'}"

    def gain(self, name: str) -> float:
        """The fraction by which this plan's error, on the scale of a standard deviation, is below an alternative's."""
        return float(1 - (self.cost / self.alternatives[name].cost) ** (1 / self.brief.criterion.power))

    @property
    def headline(self) -> str:
        """The answer in one sentence."""
        parts, is_long = [], [self.scan.settings[name].size > 12 for name in self.brief.vary]
        for name, summarised in zip(self.brief.vary, is_long, strict=True):
            values, unit = self.scan.settings[name], self.scan.model.settings[name].unit
            unit = "°" if unit == "deg" else f" {unit}".rstrip()
            *first, last = (f"{value:.4g}" for value in np.ravel(values))
            listed = f"{', '.join(first)} and {last}" if first else last
            label = f"{name} " * (len(self.brief.vary) > 1)
            long = f"{self.scan.count} steps of {name} from {values.min():.3g} to {values.max():.3g}"
            parts.append((long if summarised else label + listed) + unit)
        sentence = f"Scan {'with' if is_long[0] else 'at'} {', with '.join(parts)}: "
        if rivals := [name for name, other in self.alternatives.items() if np.isfinite(other.cost)]:
            rival = min(rivals, key=self.gain)
            gain, label = (
                self.gain(rival),
                f"{rival} spacing" if rival in ("linear", "log") else f"the {rival} schedule",
            )
            sentence += f"{abs(gain):.0%} {'less' if gain >= 0 else 'more'} error than {label}; "
        return f"{sentence}{self.verdict}."

    def rescored(self, scan: Scan) -> "Plan":
        """This plan with another scan, such as a rounded one. The bound holds only for the plan's own grid."""
        unchanged = all(np.array_equal(value, scan.arrays[name]) for name, value in self.scan.arrays.items())
        return self if unchanged else plan_of(self.brief, Scored.of(self.brief, scan), None, None, self.alternatives)

    def summary(self) -> dict[str, Any]:
        """The plan and its figures, ready for JSON."""
        timing = {"duration": f"{self.brief.duration} s a measurement"} if self.scored.duration else {}
        return {
            **self.scored.evaluation.summary(),
            "assumptions": self.assumptions.described() | timing,
            "varied": list(self.brief.vary),
            "headline": self.headline,
            "criterion": self.brief.criterion.name,
            "over": self.brief.over,
            **self.scored.summary(),
            "lower_bound": self.lower_bound,
            "agreement": self.agreement,
            "verdict": self.verdict,
            "objective": self.objective,
            "alternatives": {name: other.summary() for name, other in self.alternatives.items()},
        }


def plan_of(
    brief: DesignProblem,
    scored: Scored,
    lower_bound: float | None,
    agreement: tuple[int, int] | None,
    alternatives: Mapping[str, Scored],
) -> Plan:
    """A plan from a scored scan."""
    objective = None
    if brief.smoothing:
        typical = [abs(brief.assumptions.typical[name]) for name in brief.assumptions.roles.targets]
        scale = np.log(typical).mean() if brief.criterion.relative else 0  # so that a relative cost becomes a variance
        objective = float(
            2 * (np.log(scored.cost) / brief.criterion.power + scale) + ContinuousSpace(brief).penalty(scored.scan)
        )
    bound = None if lower_bound is None else min(lower_bound, scored.cost)
    return Plan(brief, scored, bound, agreement, objective, alternatives)
