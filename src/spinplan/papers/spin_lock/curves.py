"""Figures 2 and 3: each criterion against the second of two times, and the error against T1rho."""

from collections.abc import Mapping, Sequence

import numpy as np

import spinplan as sp
from spinplan.base.progress import track
from spinplan.base.text import schedule
from spinplan.papers.figures import PaperFigure, Plot, PlottedCurve
from spinplan.papers.spin_lock.experiment import BOUNDS, FRESH_SEED, LOW_SNR, PRIOR, noise_at, paper_times, scan_at
from spinplan.papers.spin_lock.schedules import COUNTS
from spinplan.papers.study import Findings, FindingsTable, column
from spinplan.planning.monte_carlo import Trials
from spinplan.planning.options import DesignOptions
from spinplan.planning.plan import Scored
from spinplan.planning.posing import pose_design
from spinplan.planning.search.matched import losses

#: The second spin-lock times that are tried, in ms. The first is always 1 ms.
_SECOND_TIMES = np.arange(15, 56)
#: A matched cost is found so many times over, each from so many simulated voxels, to show its own noise.
_REALISATIONS, _SAMPLES = 15, 5000
_AXIS = "second spin-lock time (ms)"


def curves() -> Findings:
    """The costs of two-point schedules whose first time is 1 ms, and where in the prior each schedule errs."""
    costs = {}
    for model in ("t1rho", "r1rho"):
        for criterion in ("crlb", "modified-crlb"):
            costs[f"{criterion}, {model}"] = _bound(model, criterion)
    bounds = dict(costs)
    matched = {criterion: _realisations(criterion) for criterion in ("msf-mse", "msf-mnae")}
    for criterion, realisations in matched.items():
        costs[f"{criterion}, t1rho"] = realisations.mean(axis=0)
    on_t1rho = {label: cost for label, cost in costs.items() if label.endswith("t1rho")}

    panels = [
        _renormalised("(a) The bounds on T1rho and on R1rho", bounds),
        _renormalised("(b) The bounds and the matched criteria", on_t1rho),
        *_noise_of_the_cost(100 * matched["msf-mnae"]),
    ]
    figure2 = PaperFigure(f"Figure 2: two times, the first at 1 ms, at the paper's SNR {LOW_SNR}", panels)
    return Findings({"figure2_minima": _minima(costs)}, {"figure2": figure2, "figure3": _figure3()})


def _bound(model: str, criterion: str) -> np.ndarray:
    """The cost at each second time. The default prior of both models is the paper's tissue."""
    problem = pose_design(model, DesignOptions(count=2, noise=noise_at(LOW_SNR), criterion=criterion))
    return np.array([Scored.of(problem, sp.Scan(model, tsl=[1, float(second)])).cost for second in _SECOND_TIMES])


def _realisations(criterion: str) -> np.ndarray:
    """The cost (realisations, times), with new noise at every point, as the paper's searches meet it."""
    problem = pose_design("t1rho", DesignOptions(count=2, prior=PRIOR, noise=noise_at(LOW_SNR), criterion=criterion))
    costs = []
    for second in track(_SECOND_TIMES.tolist(), f"Tracing {criterion}", len(_SECOND_TIMES)):
        trials = Trials.of(problem.assumptions, "nls", BOUNDS, _REALISATIONS * _SAMPLES, FRESH_SEED + second)
        estimates = trials.estimates(scan_at([1, second]))
        costs.append(losses(problem, trials.truth, estimates).reshape(_REALISATIONS, -1).mean(axis=1))
    return np.transpose(costs)


def _minima(costs: Mapping[str, np.ndarray]) -> FindingsTable:
    rows = [{"cost": label, "best_tsl": int(_SECOND_TIMES[cost.argmin()])} for label, cost in costs.items()]
    columns = {"cost": column("cost", str), _AXIS: column("best_tsl")}
    return FindingsTable("Figure 2: the minimum of each curve", rows, columns)


def _renormalised(title: str, costs: Mapping[str, np.ndarray]) -> Plot:
    lines = []
    for index, (label, cost) in enumerate(costs.items()):
        # The second pair is dashed, since some of it lies exactly on the first.
        lines.append(PlottedCurve(label, _SECOND_TIMES, cost / cost.min(), "line" if index < 2 else "dashed"))
    return Plot(title, _AXIS, "cost over its minimum", lines, limits=(0.98, 1.5))


def _noise_of_the_cost(mnae: np.ndarray) -> list[Plot]:
    """Panels (c) and (d), from the MNAE (realisations, times) in percent."""
    first_two = mnae[:2]
    single = [PlottedCurve(f"realisation {index}", _SECOND_TIMES, cost) for index, cost in enumerate(first_two, 1)]
    minima = PlottedCurve("their minima", _SECOND_TIMES[first_two.argmin(axis=1)], first_two.min(axis=1), "cross")

    mean = mnae.mean(axis=0)
    margin = 3 * mnae.std(axis=0, ddof=1)
    spread = PlottedCurve("mean", _SECOND_TIMES, mean, band=(mean - margin, mean + margin))

    near_minimum = (0.93 * mean.min(), 1.25 * mean.min())
    return [
        Plot(f"(c) msf-mnae on {_SAMPLES:,} samples", _AXIS, "MNAE (%)", [*single, minima], limits=near_minimum),
        Plot(f"(d) Mean of {_REALISATIONS} realisations ± 3 SD", _AXIS, "MNAE (%)", [spread], limits=near_minimum),
    ]


def _figure3() -> PaperFigure:
    longer = [("modified-crlb", count) for count in COUNTS]
    others = [(name, 2) for name in ("log", "linear", "crlb", "modified-crlb")]
    panels = [_across_prior("(a) More times", longer), _across_prior("(b) Other choices of two times", others)]
    return PaperFigure(f"Figure 3: the error of least squares at the paper's SNR {LOW_SNR}", panels)


def _across_prior(title: str, schedules: Sequence[tuple[str, int]]) -> Plot:
    """The MNAE against T1rho, for schedules of Table 1 that are given by their name and count."""
    scans = {}
    for name, count in schedules:
        times = paper_times(name, count)
        scans[f"{name}: {schedule(times)} ms"] = scan_at(times)
    any_scan = next(iter(scans.values()))
    assumptions = sp.evaluate(any_scan, noise=noise_at(LOW_SNR)).assumptions
    values = np.linspace(*PRIOR["T1rho"].support, 21).tolist()
    sweep = sp.sweep(scans, "T1rho", values, assumptions=assumptions, estimator="nls", bounds=BOUNDS, trials=16_384)
    lines = []
    for label, evaluations in sweep.results.items():
        mnae = [100 * evaluation.error["T1rho"].mnae for evaluation in evaluations]
        lines.append(PlottedCurve(label, values, mnae))
    return Plot(title, "T1rho (ms)", "MNAE (%)", lines)
