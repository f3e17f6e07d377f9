"""Table II and Figures 6 to 9: simulated experiments, fitted in two steps."""

from collections.abc import Mapping, Sequence
from itertools import product

import numpy as np

import spinplan as sp
from spinplan.base.progress import track
from spinplan.base.text import number
from spinplan.papers.charts import Chart, Curve, Plot
from spinplan.papers.flip_angles.experiment import FISHER, PUBLISHED, all_scans, paper_scans
from spinplan.papers.study import Findings, FindingsTable, Row, column
from spinplan.planning.assumptions import Assumptions, assume
from spinplan.planning.evaluation import confidence_interval, make_trials

TRIALS, SWEEP_TRIALS = 1500, 1000
VARIANCES = np.geomspace(1e3, 1e6, 5)
#: The ends of each sweep of Figure 9. The paper's text gives none for B1.
SWEEPS = {
    "kTRANS": (0.01, 0.09),
    "kPL": (0.03, 0.11),
    "R1P": (0.02, 0.08),
    "R1L": (0.02, 0.08),
    "t0": (0, 8),
    "B1": (0.8, 1.2),
}
_RESAMPLES = 1000
_PLOTTED = 200


def estimates() -> Findings:
    """Figure 6: the estimates of single trials at the noise of Table I."""
    scans, assumptions = all_scans(), _assumed()
    found = {name: _estimates(scan, assumptions) for name, scan in track(scans.items(), "Simulating", len(scans))}
    truth, rows = assumptions.typical, []
    for name, values in found.items():
        errors = values["kPL"] - truth["kPL"]
        low, high = np.sqrt(confidence_interval(errors**2))
        rows.append({"schedule": name, "rmse": _rms(errors), "low": low, "high": high, "bias": errors.mean()})
    columns = {
        "schedule": column("schedule", str),
        "RMSE (1/s)": column("rmse"),
        "95% interval": lambda row: f"{number(row['low'], 3)} to {number(row['high'], 3)}",
        "bias": column("bias", "{:+.5f}".format),
    }
    sheet = FindingsTable(f"The error of kPL at σ² = {assumptions.sigma[0] ** 2:.0f}, {TRIALS:,} trials", rows, columns)

    def cloud(x: str, y: str, names: Sequence[str], title: str) -> Plot:
        curves = []
        for name in names:
            points, colour = np.array([found[name][x], found[name][y]]), list(scans).index(name)
            (across, up), (around_x, around_y) = points[:, :_PLOTTED], _ellipse(points)
            curves.append(Curve(f"{name} trials", across, up, "cloud", colour=colour))
            curves.append(Curve(name, around_x, around_y, colour=colour))
        return Plot(title, _labelled(x), _labelled(y), [*curves, Curve("truth", [truth[x]], [truth[y]], "cross")])

    widest_first = sorted(paper_scans(), key=lambda name: -found[name]["kPL"].std())
    views = {"All five": widest_first, f"Without {widest_first[0]}": widest_first[1:]}
    panels = [
        cloud(x, y, names, title) for title, names in views.items() for x, y in (("kTRANS", "kPL"), ("R1P", "R1L"))
    ]
    chart = Chart(f"Figure 6: the estimates of {_PLOTTED} trials, and the 95% ellipses of all {TRIALS:,}", panels)
    return Findings({"kPL_error": sheet}, {"figure6": chart})


def table2() -> Findings:
    """Table II and Figures 7 and 8: the errors over five noise levels."""
    scans, truth = paper_scans(), _assumed().typical
    jobs = list(product(scans, VARIANCES))
    runs = {(name, v): _estimates(scans[name], _assumed(v)) for name, v in track(jobs, "Table II", len(jobs))}
    # For each parameter and schedule, (noise levels, trials).
    errors = {
        parameter: {name: np.array([runs[name, v][parameter] for v in VARIANCES]) - truth[parameter] for name in scans}
        for parameter in runs[jobs[0]]
    }
    rows = [_gain(name, errors["kPL"]) for name in PUBLISHED["table2"]]
    columns = {
        "against": column("schedule", str),
        "gain": column("gain", "{:.1%}".format),
        "95% interval": lambda row: f"{row['low']:.1%} to {row['high']:.1%}",
        "published": column("published", "{:.1%}".format),
        "by the bounds": column("bound", "{:.1%}".format),
        "gain at the lowest noise": column("lowest_noise_gain", "{:.1%}".format),
        "by the bounds there": column("lowest_noise_bound", "{:.1%}".format),
    }
    title = f"Table II: how much lower the RMSE of kPL is with the authors' schedule, {TRIALS:,} trials a noise level"
    plots = {
        parameter: Plot(
            parameter,
            "noise variance σ²",
            f"RMSE of {_labelled(parameter)}",
            [Curve(name, VARIANCES, _rms(values), "joined") for name, values in each.items()],
            log="xy",
        )
        for parameter, each in errors.items()
    }
    charts = {
        "figure7": Chart("Figure 7: the error of kPL against the noise", [plots.pop("kPL")]),
        "figure8": Chart("Figure 8: the errors of the other parameters", list(plots.values()), columns=3),
    }
    remark = (
        "The published gains come from 25 trials a noise level, so each is uncertain by several points. "
        "The bounds take the input function as known."
    )
    return Findings({"table2": FindingsTable(title, rows, columns)}, charts, [remark])


def robustness() -> Findings:
    """Figure 9: the fixed schedules in tissue that they were not made for. The fit is told B1."""
    panels, rows = [], []
    for parameter, ends in SWEEPS.items():
        values = np.linspace(*ends, 5).tolist()
        found = sp.sweep(paper_scans(), parameter, values, estimator="two-step", trials=SWEEP_TRIALS)
        errors = {name: [e.error["kPL"].rmse for e in each] for name, each in found.results.items()}
        curves = [Curve(name, values, each, "joined") for name, each in errors.items()]
        panels.append(Plot(parameter, _labelled(parameter), f"RMSE of {_labelled('kPL')}", curves, log="y"))
        gains = 1 - errors.pop(FISHER) / np.min(list(errors.values()), axis=0)
        rows.append({"parameter": parameter, "values": values, "gain": gains.tolist()})
    columns = {
        "parameter": column("parameter", _labelled),
        "values": column("values", lambda values: ", ".join(map(number, values))),
        "gain": column("gain", lambda gains: ", ".join(f"{gain:.0%}" for gain in gains)),
    }
    title = f"Figure 9: the gain of the authors' schedule over the best of the other four, {SWEEP_TRIALS:,} trials"
    chart = Chart("Figure 9: the error of kPL where the tissue is not that of Table I", panels, columns=3)
    return Findings({"robustness": FindingsTable(title, rows, columns)}, {"figure9": chart})


def _assumed(variance: float | None = None) -> Assumptions:
    noise = None if variance is None else sp.noise.Rician(sigma=variance**0.5)
    return assume(paper_scans()[FISHER].model, noise=noise)


def _estimates(scan: sp.Scan, assumptions: Assumptions) -> dict[str, np.ndarray]:
    trials = make_trials(assumptions, "two-step", None, TRIALS, seed=0)
    assert trials is not None
    return trials.estimates(scan)


def _gain(rival: str, errors: Mapping[str, np.ndarray]) -> Row:
    """The paper's measure: one minus the ratio of the RMS errors, averaged over the noise levels."""

    def gains(trials: np.ndarray | slice) -> np.ndarray:
        return np.asarray(1 - _rms(errors[FISHER][:, trials]) / _rms(errors[rival][:, trials]))

    def bound(name: str, variance: float) -> float:
        return sp.evaluate(paper_scans()[name], noise=_assumed(variance).noise, input="known").sd["kPL"]

    # A trial has the same draws for every schedule and noise level, so it is resampled as a whole.
    resampled = np.random.default_rng(0).integers(TRIALS, size=(_RESAMPLES, TRIALS))
    low, high = np.quantile([gains(trials).mean() for trials in resampled], [0.025, 0.975])
    found, predicted = gains(slice(None)), [1 - bound(FISHER, v) / bound(rival, v) for v in VARIANCES]
    return {
        "schedule": rival,
        "gain": found.mean(),
        "low": low,
        "high": high,
        "published": round(PUBLISHED["table2"][rival] / 100, 6),
        "bound": np.mean(predicted),
        "lowest_noise_gain": found[0],
        "lowest_noise_bound": predicted[0],
    }


def _ellipse(points: np.ndarray) -> np.ndarray:
    """The outline that would hold 95% of `points` (2, trials), were they normal."""
    angles, radius = np.linspace(0, 2 * np.pi, 73), np.sqrt(-2 * np.log(0.05))
    circle = radius * np.array([np.cos(angles), np.sin(angles)])
    return np.asarray(points.mean(axis=1, keepdims=True) + np.linalg.cholesky(np.cov(points)) @ circle)


def _rms(errors: np.ndarray) -> np.ndarray:
    return np.sqrt(np.mean(errors**2, axis=-1))


def _labelled(parameter: str) -> str:
    unit = paper_scans()[FISHER].model.parameters[parameter].unit
    return f"{parameter} ({unit})" if unit else parameter
