"""Figures 2 and 3: each criterion against the second of two times, and the error against T1rho."""

from collections.abc import Mapping

import numpy as np

import spinplan as sp
from spinplan.base.progress import track
from spinplan.base.text import schedule
from spinplan.papers.charts import Chart, Curve, Plot
from spinplan.papers.spin_lock.experiment import BOUNDS, FRESH_SEED, LOW_SNR, PRIOR, noise_at, paper_times, scan_at
from spinplan.papers.spin_lock.schedules import COUNTS
from spinplan.papers.study import Findings, FindingsTable, column
from spinplan.planning.design import make_brief
from spinplan.planning.evaluation import make_trials
from spinplan.planning.plan import Scored
from spinplan.planning.search.strategies import losses

_SECOND = np.arange(15, 56)
_REALISATIONS, _SAMPLES = 15, 5000
_AXIS = "second spin-lock time (ms)"


def curves() -> Findings:
    """The costs of two-point schedules whose first time is 1 ms, and where in the prior each schedule errs."""
    bounds = {
        f"{criterion}, {model}": _bound(model, criterion)
        for model in ("t1rho", "r1rho")
        for criterion in ("crlb", "modified-crlb")
    }
    noisy = {criterion: _realisations(criterion) for criterion in ("msf-mse", "msf-mnae")}
    means = {f"{criterion}, t1rho": costs.mean(axis=0) for criterion, costs in noisy.items()}
    of_time = {label: costs for label, costs in (bounds | means).items() if label.endswith("t1rho")}

    mnae = 100 * noisy["msf-mnae"]
    mean, margin, two = mnae.mean(axis=0), 3 * mnae.std(axis=0, ddof=1), mnae[:2]
    single = [Curve(f"realisation {index}", _SECOND, costs) for index, costs in enumerate(two, 1)]
    single.append(Curve("their minima", _SECOND[two.argmin(axis=1)], two.min(axis=1), "cross"))
    spread = [Curve("mean", _SECOND, mean, band=(mean - margin, mean + margin))]
    limits = (0.93 * mean.min(), 1.25 * mean.min())
    panels = [
        _renormalised("(a) The bounds on T1rho and on R1rho", bounds),
        _renormalised("(b) The bounds and the matched criteria", of_time),
        Plot(f"(c) msf-mnae on {_SAMPLES:,} samples", _AXIS, "MNAE (%)", single, limits=limits),
        Plot(f"(d) Mean of {_REALISATIONS} realisations ± 3 SD", _AXIS, "MNAE (%)", spread, limits=limits),
    ]
    rows = [{"cost": label, "best_tsl": int(_SECOND[costs.argmin()])} for label, costs in (bounds | means).items()]
    minima = FindingsTable(
        "Figure 2: the minimum of each curve", rows, {"cost": column("cost", str), _AXIS: column("best_tsl")}
    )
    usual = ("log", "linear", "crlb", "modified-crlb")
    across = [
        _across_prior("(a) More times", [("modified-crlb", count) for count in COUNTS]),
        _across_prior("(b) Other choices of two times", [(name, 2) for name in usual]),
    ]
    charts = {
        "figure2": Chart(f"Figure 2: two times, the first at 1 ms, at the paper's SNR {LOW_SNR}", panels),
        "figure3": Chart(f"Figure 3: the error of least squares at the paper's SNR {LOW_SNR}", across),
    }
    return Findings({"figure2_minima": minima}, charts)


def _bound(model: str, criterion: str) -> np.ndarray:
    """The default prior of both models is the paper's tissue."""
    brief = make_brief(model, count=2, noise=noise_at(LOW_SNR), criterion=criterion)
    return np.array([Scored.of(brief, sp.Scan(model, tsl=[1, second])).cost for second in _SECOND])


def _realisations(criterion: str) -> np.ndarray:
    """The cost (realisations, times), with new noise at every point, as the paper's searches meet it."""
    brief = make_brief("t1rho", count=2, prior=PRIOR, noise=noise_at(LOW_SNR), criterion=criterion)
    costs = []
    for second in track(_SECOND.tolist(), f"Tracing {criterion}", len(_SECOND)):
        trials = make_trials(brief.assumptions, "nls", BOUNDS, _REALISATIONS * _SAMPLES, FRESH_SEED + second)
        assert trials is not None
        estimates = trials.estimates(scan_at([1, second]))
        costs.append(losses(brief, trials.truth, estimates).reshape(_REALISATIONS, -1).mean(axis=1))
    return np.transpose(costs)


def _renormalised(title: str, costs: Mapping[str, np.ndarray]) -> Plot:
    # The later curves are dashed, since some lie exactly on an earlier one.
    lines = [
        Curve(label, _SECOND, cost / cost.min(), "line" if index < 2 else "dashed")
        for index, (label, cost) in enumerate(costs.items())
    ]
    return Plot(title, _AXIS, "cost over its minimum", lines, limits=(0.98, 1.5))


def _across_prior(title: str, schedules: list[tuple[str, int]]) -> Plot:
    scans = {
        f"{name}: {schedule(paper_times(name, count))} ms": scan_at(paper_times(name, count))
        for name, count in schedules
    }
    assumptions = sp.evaluate(next(iter(scans.values())), noise=noise_at(LOW_SNR)).assumptions
    values = np.linspace(*PRIOR["T1rho"].support, 21).tolist()
    found = sp.sweep(scans, "T1rho", values, assumptions=assumptions, estimator="nls", bounds=BOUNDS, trials=16_384)
    lines = [Curve(label, values, [100 * e.error["T1rho"].mnae for e in each]) for label, each in found.results.items()]
    return Plot(title, "T1rho (ms)", "MNAE (%)", lines)
