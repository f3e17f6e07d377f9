"""The numbers behind the figures of a design: what the schedule samples, and how its precision holds up.

Errors are Cramér-Rao bounds on the standard deviation, as fractions of the value, and are infinite where a target
cannot be identified. Parameters that a curve does not vary have their mean under the prior.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

import jax.numpy as jnp
import numpy as np

from spinplan.base.engine import Array, compiled, in_batches
from spinplan.base.formula import calculate
from spinplan.core.information import covariance, is_identified
from spinplan.core.scan import Scan
from spinplan.core.simulation import input_curve, predict
from spinplan.declaration.model import INPUT, Values
from spinplan.planning.assumptions import Assumptions
from spinplan.planning.evaluation import Evaluation, bound_at
from spinplan.planning.objective import TissuePoints
from spinplan.planning.plan import Plan
from spinplan.planning.ranges import extent
from spinplan.planning.scan_time import tradeoff
from spinplan.planning.search.candidate_grid import CandidateGrid
from spinplan.planning.search.strategies import space_of

#: How far a quantity that is assumed to have one value is moved, as a fraction of it.
NUDGE = 0.2
#: Points of the prior × candidates × measurements², up to which designing for other counts takes under a second.
_QUICK_SEARCH = 150_000


class Curve(NamedTuple):
    """Values against a quantity."""

    x: np.ndarray
    y: np.ndarray


#: For each target, the curve of each schedule.
Curves = dict[str, dict[str, Curve]]


class Timing(NamedTuple):
    """Errors against seconds or, where those are not `timed`, measurements. `kind` says what changes the length."""

    kind: Literal["redesigned", "repeated", "stopped"]
    timed: bool
    curves: Curves


def abscissa(scan: Scan) -> tuple[str | None, np.ndarray]:
    """The setting that best tells the measurements apart and its values; or None and their numbers, from 1."""
    listed = [name for name, setting in scan.model.settings.items() if setting.per == "measurement"]
    varied = [name for name in listed if len(set(scan.arrays[name])) > 1 and np.isfinite(scan.arrays[name]).all()]
    if scan.model.input or not varied:
        return None, np.arange(1.0, scan.count + 1)
    name = max(varied, key=lambda name: len(set(scan.arrays[name])))
    return name, scan.arrays[name]


def is_independent(scan: Scan, tissue: Values) -> bool:
    """Whether the measurements give the same signals in another order."""
    if scan.model.input or scan.model.channels or any(s.per == "sample" for s in scan.model.settings.values()):
        return False
    order = np.roll(np.arange(scan.count), 1)
    return np.allclose(predict(scan, tissue)[..., order], predict(scan.select(order), tissue), equal_nan=True)


def between(scan: Scan, tissue: Values, count: int, span: tuple[float, float] | None = None) -> Scan | None:
    """A scan of up to `count` steps along the abscissa. None where the signal depends on more than that setting."""
    name, values = abscissa(scan)
    others = {n: x for n, x in scan.arrays.items() if n != name and scan.model.settings[n].per == "measurement"}
    if name is None or any((x != x[0]).any() for x in others.values()) or not is_independent(scan, tissue):
        return None
    low, high = span or (values.min(), values.max())
    # Closer steps at the start, where a relaxation curve bends most.
    steps = min(low, values.min()) + np.linspace(0, 1, count) ** 1.5 * np.ptp([low, high, *values])
    fixed = {n: others[n][0] for n in others if n in scan.settings}
    playable = scan.model.playable({**scan.settings, **fixed, name: steps})
    return scan.replace(**fixed, **{name: steps[np.broadcast_to(playable, count)]})


@dataclass(frozen=True)
class DesignCurves:
    """Schedules by label, the chosen one first, under one set of assumptions."""

    scans: Mapping[str, Scan]
    assumptions: Assumptions
    plan: Plan | None = None
    spans: Mapping[str, tuple[float, float]] = field(default_factory=dict)

    @classmethod
    def of(
        cls, result: Plan | Evaluation, label: str = "given", others: Mapping[str, Evaluation] | None = None
    ) -> "DesignCurves":
        """For a plan beside its alternatives, or an evaluation beside `others`."""
        if isinstance(result, Evaluation):
            return cls({label: result.scan} | {n: e.scan for n, e in (others or {}).items()}, result.assumptions)
        scans = {"designed": result.scan} | {name: other.scan for name, other in result.alternatives.items()}
        return cls(scans, result.assumptions, result, {name: extent(x) for name, x in result.brief.vary.items()})

    @property
    def scan(self) -> Scan:
        """The chosen schedule."""
        return next(iter(self.scans.values()))

    def signals(self) -> dict[float, tuple[np.ndarray, Curve | None]]:
        """For a few values of the first target: the samples (channels, measurements) and the curve through them."""
        target, name = self.assumptions.roles.targets[0], abscissa(self.scan)[0]
        levels = [self.assumptions.typical[target]]
        if target in self.assumptions.ranges and not self.scan.model.channels:
            levels = sorted({*levels, *self._ends(target)})
        tissue = self._tissue([{target: level} for level in levels])
        if INPUT in tissue:
            tissue[INPUT] = input_curve(self.scan.model, self.scan.count, tissue[INPUT])
        fine = between(self.scan, tissue, 80, self.spans.get(str(name)))
        curves = [Curve(fine.arrays[str(name)], y[0]) for y in predict(fine, tissue)] if fine else [None] * len(levels)
        return dict(zip(levels, zip(predict(self.scan, tissue), curves, strict=True), strict=True))

    def across_tissue(self) -> Curves:
        """Each target's error against its own value, over its prior and a little beyond."""
        curves = {}
        for target in self.assumptions.roles.targets:
            low, high = self._ends(target, 0.5)
            margin, bounds = (high - low) / 5, self.scan.model.parameters[target].bounds
            x = np.linspace(max(low - min(margin, abs(low) / 3), bounds[0]), min(high + margin, bounds[1]), 48)
            tissue = self._tissue([{target: value} for value in x])
            curves[target] = {label: Curve(x, self._errors(scan, tissue)[target]) for label, scan in self.scans.items()}
        return curves

    def sensitivity(self) -> tuple[dict[str, float], dict[str, Mapping[str, Curve]]]:
        """Each target's error in typical tissue; and for each assumption, two other values and the errors there.

        "noise" is a factor on sigma. The fit is taken to know a fixed quantity's true value, so this shows no bias.
        """
        assumed, model = self.assumptions, self.scan.model
        # Without an input function, a change of amplitude is a change of noise.
        hidden = {*(model.input_parameters if assumed.input_function is not None else ())}
        hidden |= {model.amplitude} if model.amplitude and not model.input else set()
        ends = {name: self._ends(name) for name in assumed.prior if name not in hidden}
        ends = {name: pair for name, pair in ends.items() if pair[0] != pair[1]}
        errors = self._errors(self.scan, self._tissue([{}, *({n: x} for n, pair in ends.items() for x in pair)]))
        moved: dict[str, Mapping[str, Curve]] = {
            name: {target: Curve(np.array(pair), y[2 * i + 1 : 2 * i + 3]) for target, y in errors.items()}
            for i, (name, pair) in enumerate(ends.items())
        }
        factors = np.array([1 - NUDGE, 1 + NUDGE])
        noisy = [self._noisier(factor)._errors(self.scan, self._tissue([{}])) for factor in factors]
        moved["noise"] = {target: Curve(factors, np.array([e[target][0] for e in noisy])) for target in errors}
        return {target: float(y[0]) for target, y in errors.items()}, moved

    def against_time(self) -> Timing:
        """The error of longer and shorter scans: designed afresh where that is quick, else repeated or cut short."""
        formula, targets = self.plan.brief.duration if self.plan else None, self.assumptions.roles.targets
        timed = self.scan.duration(formula) is not None

        def length(scan: Scan) -> float:
            return (scan.duration(formula) or np.nan) if timed else scan.count

        curves: Curves = {target: {} for target in targets}
        if self.plan and self._is_quick(self.plan):
            count, fewest = self.scan.count, max(len(self.assumptions.roles.free), 1)
            fewest = max(fewest, self.plan.brief.constraints.included + 1, count // 2)
            for label, each in tradeoff(self.plan, sorted({min(fewest, count), count, count + 1, 2 * count})).items():
                for target in targets:
                    points = [(length(e.scan), e.relative_sd.get(target, np.inf)) for e in each]
                    curves[target][label] = Curve(*np.transpose(points))
            return Timing("redesigned", timed, curves)
        typical = self._tissue([{}])
        independent, repeats = is_independent(self.scan, typical), np.arange(1.0, 5)
        for label, scan in self.scans.items():
            if independent:
                x, errors = length(scan) * repeats, self._errors(scan, typical)
                y = [errors[target] / np.sqrt(repeats) for target in targets]
            else:
                seconds = calculate(str(formula or scan.model.duration), scan.with_defaults) if timed else 1.0
                x = np.cumsum(np.broadcast_to(seconds, scan.count))
                sd = _stopped(TissuePoints.of(self.assumptions, typical, scan.count), scan.arrays, len(targets))
                y = [_relative(row, typical[target]) for target, row in zip(targets, sd, strict=True)]
            for target, row in zip(targets, y, strict=True):
                curves[target][label] = Curve(x, row)
        return Timing("repeated" if independent else "stopped", timed, curves)

    def _is_quick(self, plan: Plan) -> bool:
        work = len(self.assumptions.points.weights) * plan.scan.count**2
        if self.scan.model.input or work > _QUICK_SEARCH:
            return False
        # A fixed setting with one value a measurement fits no other count.
        if any(x.size > 1 and plan.scan.model.settings[n].per == "measurement" for n, x in plan.brief.settings.items()):
            return False
        space = space_of(plan.brief)
        return isinstance(space, CandidateGrid) and work * space.empty <= _QUICK_SEARCH

    def _ends(self, name: str, nudge: float = NUDGE) -> tuple[float, float]:
        if name in self.assumptions.ranges:
            return self.assumptions.ranges[name].support
        moved = self.assumptions.typical[name] * np.array([1 - nudge, 1 + nudge])
        low, high = np.clip(np.sort(moved), *self.scan.model.parameters[name].bounds)
        return float(low), float(high)

    def _noisier(self, factor: float) -> "DesignCurves":
        noise = type(self.assumptions.noise)(sigma=(factor * self.assumptions.sigma).tolist())
        return replace(self, assumptions=replace(self.assumptions, noise=noise))

    def _tissue(self, changes: Sequence[Mapping[str, float]]) -> dict[str, np.ndarray]:
        """Typical tissue, with one point for each set of changes."""
        values = {n: np.array([c.get(n, x) for c in changes], float) for n, x in self.assumptions.typical.items()}
        measured = self.assumptions.input_function
        return values if measured is None else values | {INPUT: np.tile(measured, (len(changes), 1))}

    def _errors(self, scan: Scan, tissue: Values) -> dict[str, np.ndarray]:
        assumed = self.assumptions

        def bounds(batch: Values) -> np.ndarray:
            return np.column_stack(list(bound_at(scan, assumed, batch).values()))

        # Batches as long as those of `score` reuse its compiled code.
        size = len(assumed.points.weights) + len(next(iter(assumed.corners.values())))
        sd = in_batches(bounds, tissue, size)
        return {target: _relative(sd[:, i], tissue[target]) for i, target in enumerate(assumed.roles.targets)}


def _relative(sd: np.ndarray, values: np.ndarray) -> np.ndarray:
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.asarray(sd / abs(values))


def _cumulative_deviations(tissue: TissuePoints, settings: Values, targets: int) -> Array:
    """The bound (targets, measurements) in one tissue, were the scan stopped after each measurement."""
    each = tissue.information(settings, each_sample=True)[..., 0]
    frames = each.reshape(tissue.model.channel_count, -1, *each.shape[1:]).sum(axis=0)
    information = jnp.moveaxis(jnp.cumsum(frames, axis=0), 0, -1)
    variance, own = (jnp.diagonal(x).T[:targets] for x in (covariance(information, targets), information))
    return jnp.where(is_identified(variance, own), jnp.sqrt(variance), jnp.inf)


_stopped = compiled(_cumulative_deviations, 2)
