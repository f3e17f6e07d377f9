"""Several schedules against a changing assumption."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

from spinplan.base.limits import SWEPT
from spinplan.base.progress import track
from spinplan.core.scan import Scan
from spinplan.planning.assumptions import Assumptions, assume
from spinplan.planning.evaluation import Evaluation, make_trials, score

_NOISE_LEVELS = ("sigma", "snr")


@dataclass(frozen=True)
class Sweep:
    """For each schedule, one evaluation at each of the `values` of `name`."""

    name: str
    values: tuple[float, ...]
    results: Mapping[str, Sequence[Evaluation]]

    def summary(self) -> dict[str, Any]:
        """The figures, ready for JSON."""
        return {
            "values": self.values,
            "results": {label: [e.figures() for e in each] for label, each in self.results.items()},
        }


def sweep(
    scans: Mapping[str, Scan],
    name: str,
    values: Sequence[float],
    *,
    assumptions: Assumptions | None = None,
    estimator: Any = None,
    bounds: Mapping[str, tuple[float, float]] | None = None,
    shared: Sequence[str] = (),
    trials: int | None = None,
    seed: int = 0,
) -> Sweep:
    """Evaluate `scans` with a parameter, "sigma" or "snr" at each of `values`, on the same random numbers.

    `assumptions` are those of a plan or an evaluation, by default the model's. The rest is as for `evaluate`.
    """
    SWEPT.check(len(values), "The sweep")
    base = assumptions or assume(next(iter(scans.values())).model)
    changed = [
        base.changed(noise=type(base.noise)(**{name: value})) if name in _NOISE_LEVELS else base.changed({name: value})
        for value in map(float, values)
    ]
    results: dict[str, list[Evaluation]] = {label: [] for label in scans}
    for assumed, label in track(product(changed, scans), f"Sweeping {name}", len(changed) * len(scans)):
        results[label].append(
            score(scans[label], assumed, make_trials(assumed, estimator, bounds, trials, seed, shared))
        )
    return Sweep(name, tuple(map(float, values)), results)
