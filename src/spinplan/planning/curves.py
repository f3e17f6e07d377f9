"""The numbers behind the figures of a design: what the schedule samples, and how its precision holds up.

Errors are Cramér-Rao bounds on the standard deviation, as fractions of the value, and are infinite where a target
cannot be identified. Parameters that a curve does not vary have their mean under the prior.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, NamedTuple

import jax.numpy as jnp
import numpy as np

from spinplan.base.engine import Array, compiled, in_batches
from spinplan.base.text import number, with_unit
from spinplan.core.abscissa import abscissa, between
from spinplan.core.independence import is_independent
from spinplan.core.input_function import with_whole_input
from spinplan.core.scan import Scan
from spinplan.core.simulation import predict, with_derived
from spinplan.declaration.quantities import Values
from spinplan.noise import Level
from spinplan.planning.assumptions import Assumptions
from spinplan.planning.bias.as_fitted import as_fitted
from spinplan.planning.evaluation import Evaluation, bound_at
from spinplan.planning.objective import TissuePoints
from spinplan.planning.plan import Plan
from spinplan.planning.ranges import extent
from spinplan.planning.scan_time import least_count, tradeoff
from spinplan.planning.search.candidate_grid import CandidateGrid
from spinplan.planning.search.strategies import space_of

#: How far a quantity that is assumed to have one value is moved, as a fraction of it: to show the sensitivity to it,
#: and to draw a target's error against it.
NUDGE, _WIDE_NUDGE = 0.2, 0.5
#: Points of the prior × candidates × measurements², up to which designing for other counts takes under a second.
_QUICK_SEARCH = 150_000
#: The points on a curve of the signal, and on one of the error.
_SIGNAL_POINTS, _ERROR_POINTS = 80, 48
_REPEATS = np.arange(1.0, 5)


class Curve(NamedTuple):
    """Values against a quantity."""

    x: np.ndarray
    y: np.ndarray


#: For each target, the curve of each schedule.
Curves = dict[str, dict[str, Curve]]


class SampledSignal(NamedTuple):
    """The samples (channels, measurements) of one tissue, and the smooth curve through them if there is one."""

    samples: np.ndarray
    curve: Curve | None


class Sensitivity(NamedTuple):
    """Each target's error in `typical` tissue; and by assumption and target, two other values and the errors there."""

    typical: dict[str, float]
    moved: dict[str, Mapping[str, Curve]]


class Timing(NamedTuple):
    """Errors against seconds or, where those are not `timed`, measurements. `kind` says what changes the length."""

    kind: Literal["redesigned", "repeated", "stopped"]
    timed: bool
    curves: Curves


@dataclass(frozen=True)
class DesignCurves:
    """Schedules by label, the chosen one first, under one set of assumptions. Each curve is computed once."""

    scans: Mapping[str, Scan]
    assumptions: Assumptions
    plan: Plan | None = None

    @classmethod
    def of(cls, result: Plan | Evaluation) -> DesignCurves:
        """For a plan or an evaluation, beside its alternatives."""
        others = {name: other.scan for name, other in result.alternatives.items()}
        assumptions = as_fitted(result.assumptions)
        if isinstance(result, Evaluation):
            return cls({result.label: result.scan, **others}, assumptions)
        return cls({"designed": result.scan, **others}, assumptions, result)

    @property
    def scan(self) -> Scan:
        """The chosen schedule."""
        return next(iter(self.scans.values()))

    @cached_property
    def signals(self) -> dict[str, SampledSignal]:
        """The signal of a few tissues that differ in the first target, by their description."""
        model, name = self.scan.model, self._driver(self._targets[0])
        levels = [self.assumptions.typical[name]]
        if name in self.assumptions.ranges and not model.channels:
            levels = sorted({*levels, *self._ends(name)})
        tissue = with_whole_input(model, self.scan.count, self._tissue([{name: level} for level in levels]))
        varied = abscissa(self.scan).name
        allowed = self.plan.problem.vary.get(str(varied)) if self.plan else None
        curves: list[Curve | None] = [None] * len(levels)
        if fine := between(self.scan, _SIGNAL_POINTS, None if allowed is None else extent(allowed)):
            curves = [Curve(abscissa(fine).values, signal[0]) for signal in predict(fine, tissue)]
        labels = [with_unit(f"{name} {number(level, 3)}", model.units[name]) for level in levels]
        return dict(zip(labels, map(SampledSignal, predict(self.scan, tissue), curves, strict=True), strict=True))

    @cached_property
    def across_tissue(self) -> Curves:
        """Each target's error against its own value, over its prior and a little beyond."""
        curves = {}
        for target in self._targets:
            name = self._driver(target)
            low, high = self._ends(name, _WIDE_NUDGE)
            floor, ceiling = self.scan.model.parameters[name].bounds
            margin = (high - low) / 5
            first = max(low - min(margin, abs(low) / 3), floor)  # Relative errors soar towards zero.
            values = np.linspace(first, min(high + margin, ceiling), _ERROR_POINTS)
            tissue = self._tissue([{name: value} for value in values])
            x = with_derived(self.scan.model, tissue)[target]
            curves[target] = {label: Curve(x, self._errors(scan, tissue)[target]) for label, scan in self.scans.items()}
        return curves

    @cached_property
    def sensitivity(self) -> Sensitivity:
        """The errors as each assumption moves. "noise" is a factor on sigma.

        The fit is taken to know a fixed quantity's true value, so this shows no bias.
        """
        model = self.scan.model
        same_as_noise = None if model.input else model.amplitude
        ends = {name: self._ends(name) for name in self.assumptions.relevant if name != same_as_noise}
        ends = {name: (low, high) for name, (low, high) in ends.items() if low != high}
        changes = [{name: value} for name, pair in ends.items() for value in pair]
        errors = self._errors(self.scan, self._tissue([{}, *changes]))
        moved: dict[str, Mapping[str, Curve]] = {}
        for index, (name, pair) in enumerate(ends.items()):
            moved[name] = {target: Curve(np.array(pair), y[1:].reshape(-1, 2)[index]) for target, y in errors.items()}
        factors = np.array([1 - NUDGE, 1 + NUDGE])
        noisy = [self._noisier(factor)._errors(self.scan, self._tissue([{}])) for factor in factors]
        moved["noise"] = {target: Curve(factors, np.array([each[target][0] for each in noisy])) for target in errors}
        return Sensitivity({target: float(y[0]) for target, y in errors.items()}, moved)

    @cached_property
    def against_time(self) -> Timing:
        """The error of longer and shorter scans: designed afresh where that is quick, else repeated or cut short."""
        timed = self.scan.duration(self._formula) is not None
        if self.plan and self._is_quick(self.plan):
            kind, by_schedule = "redesigned", self._redesigned(self.plan)
        elif is_independent(self.scan.model):
            kind, by_schedule = "repeated", {label: self._repeated(scan) for label, scan in self.scans.items()}
        else:
            kind, by_schedule = "stopped", {label: self._stopped(scan) for label, scan in self.scans.items()}
        curves = {target: {label: each[target] for label, each in by_schedule.items()} for target in self._targets}
        return Timing(kind, timed, curves)  # type: ignore[arg-type]

    def _redesigned(self, plan: Plan) -> dict[str, dict[str, Curve]]:
        count = self.scan.count
        fewer = min(max(least_count(plan.problem), count // 2), count)
        by_schedule = {}
        for label, evaluations in tradeoff(plan, sorted({fewer, count, count + 1, 2 * count})).items():
            if not evaluations:
                continue
            x = np.array([self._lengths(each.scan).sum() for each in evaluations])
            by_schedule[label] = {
                target: Curve(x, np.array([each.relative_sd.get(target, np.inf) for each in evaluations]))
                for target in self._targets
            }
        return by_schedule

    def _repeated(self, scan: Scan) -> dict[str, Curve]:
        x = self._lengths(scan).sum() * _REPEATS
        errors = self._errors(scan, self._tissue([{}]))
        return {target: Curve(x, error / np.sqrt(_REPEATS)) for target, error in errors.items()}

    def _stopped(self, scan: Scan) -> dict[str, Curve]:
        typical = self._tissue([{}])
        sd = _stopped_early(TissuePoints.of(self.assumptions, typical, scan.count), scan.arrays)
        x, values = np.cumsum(self._lengths(scan)), with_derived(scan.model, typical)
        return {target: Curve(x, _relative(row, values[target])) for target, row in zip(self._targets, sd, strict=True)}

    def _lengths(self, scan: Scan) -> np.ndarray:
        """The seconds that each measurement takes, or ones where the chosen scan's are not known."""
        if self.scan.seconds(self._formula) is None:
            return np.ones(scan.count)
        seconds = scan.seconds(self._formula)
        return np.full(scan.count, np.nan) if seconds is None else seconds

    def _is_quick(self, plan: Plan) -> bool:
        model = self.scan.model
        work = len(self.assumptions.points.weights) * plan.scan.count**2
        # A fixed setting with one value a measurement fits no other count.
        fixes_count = any(
            values.size > 1 for name, values in plan.problem.settings.items() if name in model.listed_settings
        )
        if model.input or work > _QUICK_SEARCH or fixes_count or plan.assumptions.is_biased:
            return False
        space = space_of(plan.problem)
        return isinstance(space, CandidateGrid) and work * space.empty <= _QUICK_SEARCH

    @property
    def _targets(self) -> tuple[str, ...]:
        return self.assumptions.roles.targets

    @property
    def _formula(self) -> str | None:
        return self.plan.problem.duration if self.plan else None

    def _driver(self, target: str) -> str:
        """The parameter to vary in order to vary a target: itself, or one that it is derived from."""
        if target not in self.scan.model.derived:
            return target
        sources = self.scan.model.derived[target].arguments
        return next((name for name in sources if name in self.assumptions.ranges), sources[0])

    def _ends(self, name: str, nudge: float = NUDGE) -> tuple[float, float]:
        if name in self.assumptions.ranges:
            return self.assumptions.ranges[name].support
        moved = self.assumptions.typical[name] * np.array([1 - nudge, 1 + nudge])
        low, high = np.clip(np.sort(moved), *self.scan.model.parameters[name].bounds)
        return float(low), float(high)

    def _noisier(self, factor: float) -> DesignCurves:
        noise = self.assumptions.noise.at(Level(sigma=(factor * self.assumptions.sigma).tolist()))
        return replace(self, assumptions=replace(self.assumptions, noise=noise))

    def _tissue(self, changes: Sequence[Mapping[str, float]]) -> dict[str, np.ndarray]:
        """Typical tissue, with one point for each set of changes."""
        typical = self.assumptions.typical
        values = {name: np.array([change.get(name, typical[name]) for change in changes], float) for name in typical}
        return values | self.assumptions.input_values(len(changes))

    def _errors(self, scan: Scan, tissue: Values) -> dict[str, np.ndarray]:
        def bounds(batch: Values) -> np.ndarray:
            sd = bound_at(scan, self.assumptions, batch)
            return np.column_stack([sd[target] for target in self._targets])

        # Batches as long as those of `score` reuse its compiled code.
        size = len(next(iter(self.assumptions.points_and_corners.values())))
        sd, values = in_batches(bounds, tissue, size), with_derived(scan.model, tissue)
        return {target: _relative(column, values[target]) for target, column in zip(self._targets, sd.T, strict=True)}


def _relative(sd: np.ndarray, values: np.ndarray) -> np.ndarray:
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.asarray(sd / abs(values))


def _cumulative_deviations(tissue: TissuePoints, settings: Values) -> Array:
    """The bound (targets, measurements) in one tissue, were the scan stopped after each measurement."""
    so_far = jnp.cumsum(tissue.information_by_measurement(settings)[..., 0], axis=0)
    return tissue.deviations(jnp.moveaxis(so_far, 0, -1), tissue.targets)


_stopped_early = compiled(_cumulative_deviations, exclusive=True)
