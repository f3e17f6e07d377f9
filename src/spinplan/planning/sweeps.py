"""Several schedules against a changing assumption."""

from collections.abc import Mapping, Sequence
from itertools import product

from spinplan.base.errors import InputError
from spinplan.base.limits import SWEPT
from spinplan.base.progress import track
from spinplan.core.scan import Scan
from spinplan.fitting.estimators import Estimator
from spinplan.planning.assumptions import Assumptions, assume
from spinplan.planning.evaluation import Evaluation, Sweep, score
from spinplan.planning.monte_carlo import Trials
from spinplan.planning.options import TissueOptions


def sweep(
    scans: Mapping[str, Scan],
    name: str,
    values: Sequence[float],
    *,
    assumptions: Assumptions | None = None,
    estimator: str | Estimator | None = None,
    bounds: Mapping[str, tuple[float, float]] | None = None,
    shared: Sequence[str] | None = None,
    trials: int | None = None,
    seed: int = 0,
) -> Sweep:
    """Evaluate `scans`, by label, with a parameter, "sigma" or "snr" at each of `values`, on the same random numbers.

    `assumptions` are those of a plan or an evaluation, by default the model's. The rest is as for `evaluate`.
    """
    SWEPT.check(len(values), "The sweep")
    steps = tuple(map(float, values))
    base = assumptions or assume(next(iter(scans.values())).model)
    if base.pilot is not None and name not in ("sigma", "snr"):
        raise InputError(f"A pilot's curves have their own {name}, so only sigma or snr can be swept.")
    base = base.serving(scans.values())
    changed = [base.changed(_change(name, value)) for value in steps]
    results: dict[str, list[Evaluation]] = {label: [] for label in scans}
    for assumed, label in track(product(changed, scans), f"Sweeping {name}", len(changed) * len(scans)):
        run = None
        if estimator is not None and assumed.pilot is None:
            run = Trials.of(assumed, estimator, bounds, trials, seed, shared)
        results[label].append(score(scans[label], assumed, run))
    return Sweep(name, steps, results)


def _change(name: str, value: float) -> TissueOptions:
    if name == "sigma":
        return TissueOptions(sigma=value)
    if name == "snr":
        return TissueOptions(snr=value)
    return TissueOptions(prior={name: value})
