"""The result of a design."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from spinplan.base.text import LONGEST_LIST, joined, to_html
from spinplan.core.scan import Scan
from spinplan.numerics.search.branch_and_bound import EXACT
from spinplan.planning.assumptions import Assumptions
from spinplan.planning.bias.exposure import Exposure, exposure_of
from spinplan.planning.bias.whole_error import whole_cost
from spinplan.planning.evaluation import Evaluation, confidence_interval, score, with_errors
from spinplan.planning.objective import cost_of
from spinplan.planning.problem import DesignProblem
from spinplan.planning.search.continuous_space import ContinuousSpace
from spinplan.planning.search.matched import losses, matched_trials
from spinplan.planning.tables import plan_blocks

#: The labels of two alternatives that are no usual schedules: the protocol to match, and the best scan that need not
#: reveal a misfit.
MATCHED, UNREVEALING = "matched protocol", "least error"


@dataclass(frozen=True)
class Scored:
    """A scan under a design problem's criterion.

    Attributes:
        evaluation: The precision of each quantity.
        cost: The criterion's value. For a pilot's curves, it is that of voxels which the search never saw.
        cost_interval: For a matched criterion, its 95% confidence interval on noise that the search never saw.
        duration: The scan time in seconds, where it is known.
    """

    evaluation: Evaluation
    cost: float
    cost_interval: tuple[float, float] | None
    duration: float | None

    @classmethod
    def of(cls, problem: DesignProblem, scan: Scan) -> Scored:
        """Score any scan as the problem asks."""
        evaluation = score(scan, problem.assumptions)
        duration = scan.duration(problem.duration)
        if evaluation.unidentified:
            return cls(evaluation, np.inf, None, duration)
        if problem.assumptions.is_biased and not problem.is_matched:
            cost = whole_cost(problem.assumptions, problem.criterion, problem.for_worst_case, scan)
            return cls(evaluation, cost, None, duration)
        if not problem.is_matched:
            return cls(evaluation, float(cost_of(problem.objective, scan.arrays)), None, duration)
        fresh = matched_trials(problem, problem.trials, problem.seed + 1)
        estimates = fresh.estimates(scan)
        each = losses(problem, fresh.truth, estimates)
        return cls(with_errors(evaluation, fresh, estimates), float(each.mean()), confidence_interval(each), duration)

    @property
    def scan(self) -> Scan:
        """The scan that was scored."""
        return self.evaluation.scan

    def summary(self) -> dict[str, Any]:
        """The figures, ready for JSON."""
        own = {"duration": self.duration, "cost": self.cost, "cost_interval": self.cost_interval}
        return self.evaluation.figures() | own


@dataclass(frozen=True, repr=False)
class Plan:
    """A designed scan, what was asked of it, and how it compares.

    Attributes:
        problem: What was asked.
        scored: The scan and its figures.
        lower_bound: No allowed schedule has a lower cost than this. None where that cannot be proved.
        agreement: Without a bound: how many starts reached this cost, and how many there were.
        objective: For a smoothed design, the log of the variance plus the roughness penalty.
        alternatives: The usual schedules with as many measurements, within the same constraints; any protocol that
            is matched; and for a plan that reveals a misfit, the best scan that need not.
    """

    problem: DesignProblem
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
        return self.problem.assumptions

    @property
    def verdict(self) -> str:
        """How close to the best this is for its `aim`, in words."""
        if self.assumptions.saw_misfit:
            return "not shown to have the least error, since the pilot misfits"
        if self.assumptions.pilot is not None:
            return "scored on voxels that the choice never saw"
        if self.lower_bound is not None:
            gap = self.cost / self.lower_bound - 1
            rounded_up = np.ceil(gap * 1e4) / 100  # in percent, to two decimals
            return "optimal" if gap < 10 * EXACT else f"within {rounded_up:g}% of optimal"
        if self.agreement is None:
            return "not proved optimal"
        agreed, starts = self.agreement
        evidence = f"{agreed} of {starts} starts agreed" if starts > 1 else "from one start"
        return f"not proved optimal, {evidence}"

    @property
    def aim(self) -> str:
        """The part of the error that the design minimises."""
        return "bias and noise together" if self.assumptions.is_biased else "noise alone"

    @cached_property
    def exposure(self) -> Exposure:
        """How far each of the model's usual departures would shift the targets, for this scan and its alternatives."""
        others = {name: other.scan for name, other in self.alternatives.items()}
        return exposure_of(self.assumptions, {"designed": self.scan, **others})

    def gain(self, name: str) -> float:
        """The fraction by which this plan's error, on the scale of a standard deviation, is below an alternative's."""
        return float(1 - (self.cost / self.alternatives[name].cost) ** (1 / self.problem.criterion.power))

    @property
    def cost_of_revealing(self) -> float | None:
        """For a plan that must reveal a misfit, the fraction by which that raises its error."""
        return -self.gain(UNREVEALING) if UNREVEALING in self.alternatives else None

    @property
    def headline(self) -> str:
        """The answer in one sentence."""
        first = self.scan.settings[next(iter(self.problem.vary))]
        schedule = ", with ".join(self._described(name) for name in self.problem.vary)
        is_proved = self.lower_bound is not None and not self.assumptions.saw_misfit
        claim = f"{self.verdict} for {self.aim}" if is_proved else f"designed for {self.aim}, {self.verdict}"
        return f"Scan {'with' if first.size > LONGEST_LIST else 'at'} {schedule}: {self._against_rival()}{claim}."

    def rescored(self, scan: Scan) -> Plan:
        """This plan with another scan, such as a rounded one. The bound holds only for the plan's own grid."""
        if all(np.array_equal(values, scan.arrays[name]) for name, values in self.scan.arrays.items()):
            return self
        return plan_of(self.problem, Scored.of(self.problem, scan), None, None, self.alternatives)

    def summary(self) -> dict[str, Any]:
        """The plan and its figures, ready for JSON."""
        context = self.scored.evaluation.context()
        if self.scored.duration:
            context["assumptions"]["duration"] = self._described_duration()
        chosen = {name: self.scan.model.settings[name].plain(self.scan.settings[name]) for name in self.problem.vary}
        return {
            **context,
            "varied": list(self.problem.vary),
            "headline": self.headline,
            "criterion": self.problem.criterion.name,
            "over": self.problem.over,
            "verdict": self.verdict,
            "aim": self.aim,
            "cost_of_revealing": self.cost_of_revealing,
            **self.figures(),
            "settings": self.scan.listed() | chosen,  # Those are listed even at their default.
        }

    def figures(self) -> dict[str, Any]:
        """The figures of the scan, of its proof and of the alternatives, as `plan.json` holds them."""
        return {
            **self.scored.summary(),
            "lower_bound": self.lower_bound,
            "agreement": self.agreement,
            "objective": self.objective,
            "alternatives": {name: other.summary() for name, other in self.alternatives.items()},
            "exposure": self.exposure,
        }

    def _described_duration(self) -> str:
        """What one measurement takes, and the formula for that."""
        formula, model = str(self.problem.duration), self.scan.model
        seconds = np.asarray(self.scan.seconds(formula))
        span = " to ".join(dict.fromkeys(f"{each:.4g}" for each in (seconds.min(), seconds.max())))
        used = [name for name in model.settings if re.search(rf"\b{name}\b", formula) and model.units[name]]
        units = f", with {joined(f'{name} in {model.units[name]}' for name in used)}" if used else ""
        written = formula.replace("**", "^").replace("*", "×")
        return f"each {'frame' if model.input else 'measurement'} takes {span} s, which is {written}{units}"

    def _described(self, name: str) -> str:
        values, unit = self.scan.settings[name], self.scan.model.settings[name].unit
        unit = "°" if unit == "deg" else f" {unit}".rstrip()
        if values.size > LONGEST_LIST:
            return f"{self.scan.count} steps of {name} from {values.min():.3g} to {values.max():.3g}{unit}"
        listed = joined(f"{value:.4g}" for value in np.ravel(values)) + unit
        return f"{name} {listed}" if len(self.problem.vary) > 1 else listed

    def _against_rival(self) -> str:
        rivals = [name for name, other in self.alternatives.items() if np.isfinite(other.cost)]
        rivals = [name for name in rivals if name not in (MATCHED, UNREVEALING)]
        if not rivals:
            return ""
        rival = min(rivals, key=self.gain)
        gain = self.gain(rival)
        label = f"{rival} spacing" if rival in ("linear", "log") else f"the {rival} schedule"
        if not round(gain, 2):
            return f"the same error as {label}; "
        return f"{abs(gain):.0%} {'less' if gain >= 0 else 'more'} error than {label}; "


def plan_of(
    problem: DesignProblem,
    scored: Scored,
    lower_bound: float | None,
    agreement: tuple[int, int] | None,
    alternatives: Mapping[str, Scored],
) -> Plan:
    """A plan from a scored scan."""
    objective = _smoothed_objective(problem, scored) if problem.smoothing else None
    bound = None if lower_bound is None else min(lower_bound, scored.cost)
    return Plan(problem, scored, bound, agreement, objective, alternatives)


def _smoothed_objective(problem: DesignProblem, scored: Scored) -> float:
    log_deviation = np.log(scored.cost) / problem.criterion.power
    if problem.criterion.relative:  # Then the typical value turns it into a plain deviation.
        log_deviation += np.log(np.abs(list(problem.as_fitted.typical_targets.values()))).mean()
    return float(2 * log_deviation + ContinuousSpace(problem).penalty(scored.scan))
