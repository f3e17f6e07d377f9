"""Table II and Figures 6 to 9: simulated experiments, fitted in two steps."""

from collections.abc import Mapping, Sequence
from itertools import product

import numpy as np

import spinplan as sp
from spinplan.base.progress import track
from spinplan.base.text import labelled, number
from spinplan.papers.figures import PaperFigure, Plot, PlottedCurve
from spinplan.papers.flip_angles.experiment import FISHER, PUBLISHED, all_scans, paper_scans
from spinplan.papers.study import Findings, FindingsTable, Row, as_fraction, column
from spinplan.planning.assumptions import Assumptions, assume
from spinplan.planning.evaluation import confidence_interval
from spinplan.planning.monte_carlo import Trials
from spinplan.planning.options import TissueOptions

#: Simulated experiments for each schedule: at each noise level, and at each point of a sweep. The paper has 25.
TRIALS, SWEEP_TRIALS = 1500, 1000
#: The noise levels σ² of Table II.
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
#: The bootstrap samples behind the 95% interval of a gain.
_RESAMPLES = 1000
#: Figure 6 shows only so many trials, since more would hide its ellipses.
_PLOTTED = 200

#: The estimates (trials,) of each parameter.
_Estimates = Mapping[str, np.ndarray]


def estimates() -> Findings:
    """Figure 6: the estimates of single trials at the noise of Table I."""
    scans = all_scans()
    assumptions = _assumed()
    found = {name: _estimates(scan, assumptions) for name, scan in track(scans.items(), "Simulating", len(scans))}
    rows = [_error_row(name, values["kPL"] - assumptions.typical["kPL"]) for name, values in found.items()]
    columns = {
        "schedule": column("schedule", str),
        "RMSE (1/s)": column("rmse"),
        "95% interval": lambda row: f"{number(row['low'], 3)} to {number(row['high'], 3)}",
        "bias": column("bias", "{:+.5f}".format),
    }
    table = FindingsTable(f"The error of kPL at σ² = {assumptions.sigma[0] ** 2:.0f}, {TRIALS:,} trials", rows, columns)
    return Findings({"kPL_error": table}, {"figure6": _figure6(found)})


def table2() -> Findings:
    """Table II and Figures 7 and 8: the errors over five noise levels."""
    errors = _errors_by_noise()
    rows = [_gain(rival, errors["kPL"]) for rival in PUBLISHED["table2"]]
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
    others = [_noise_plot(parameter, errors[parameter]) for parameter in errors if parameter != "kPL"]
    figures = {
        "figure7": PaperFigure("Figure 7: the error of kPL against the noise", [_noise_plot("kPL", errors["kPL"])]),
        "figure8": PaperFigure("Figure 8: the errors of the other parameters", others, columns=3),
    }
    remark = (
        "The published gains come from 25 trials a noise level, so each is uncertain by several points. "
        "The bounds take the input function as known."
    )
    return Findings({"table2": FindingsTable(title, rows, columns)}, figures, [remark])


def robustness() -> Findings:
    """Figure 9: the fixed schedules in tissue that they were not made for. The fit is told B1."""
    panels, rows = [], []
    for parameter, ends in SWEEPS.items():
        values = np.linspace(*ends, 5).tolist()
        sweep = sp.sweep(
            paper_scans(),
            parameter,
            values,
            assumptions=_assumed(),
            estimator="two-step",
            shared=(),
            trials=SWEEP_TRIALS,
        )
        errors = {}
        for name, evaluations in sweep.results.items():
            errors[name] = [evaluation.error["kPL"].rmse for evaluation in evaluations]
        curves = [PlottedCurve(name, values, rmse, "joined") for name, rmse in errors.items()]
        panels.append(Plot(parameter, _with_unit(parameter), f"RMSE of {_with_unit('kPL')}", curves, log="y"))
        best_rival = np.min([rmse for name, rmse in errors.items() if name != FISHER], axis=0)
        gains = 1 - errors[FISHER] / best_rival
        rows.append({"parameter": parameter, "values": values, "gain": gains.tolist()})
    columns = {
        "parameter": column("parameter", _with_unit),
        "values": column("values", lambda values: ", ".join(map(number, values))),
        "gain": column("gain", lambda gains: ", ".join(f"{gain:.0%}" for gain in gains)),
    }
    title = f"Figure 9: the gain of the authors' schedule over the best of the other four, {SWEEP_TRIALS:,} trials"
    figure = PaperFigure("Figure 9: the error of kPL where the tissue is not that of Table I", panels, columns=3)
    return Findings({"robustness": FindingsTable(title, rows, columns)}, {"figure9": figure})


def _assumed(variance: float | None = None) -> Assumptions:
    """The tissue of Table I, with its own noise or with that of another `variance`. The fit is told B1."""
    noise = None if variance is None else sp.noise.Rician(sigma=variance**0.5)
    return assume(paper_scans()[FISHER].model, TissueOptions(noise=noise, measured="B1"))


def _estimates(scan: sp.Scan, assumptions: Assumptions) -> _Estimates:
    trials = Trials.of(assumptions, "two-step", None, TRIALS, seed=0, shared=())
    return trials.estimates(scan)


def _error_row(name: str, errors: np.ndarray) -> Row:
    low, high = np.sqrt(confidence_interval(errors**2))
    return {"schedule": name, "rmse": _rms(errors), "low": low, "high": high, "bias": errors.mean()}


def _figure6(found: Mapping[str, _Estimates]) -> PaperFigure:
    # One schedule scatters so widely that the others need a second view without it.
    widest_first = sorted(paper_scans(), key=lambda name: found[name]["kPL"].std(), reverse=True)
    views = {"All five": widest_first, f"Without {widest_first[0]}": widest_first[1:]}
    panels = []
    for title, names in views.items():
        panels.append(_scatter(title, found, names, "kTRANS", "kPL"))
        panels.append(_scatter(title, found, names, "R1P", "R1L"))
    return PaperFigure(f"Figure 6: the estimates of {_PLOTTED} trials, and the 95% ellipses of all {TRIALS:,}", panels)


def _scatter(title: str, found: Mapping[str, _Estimates], names: Sequence[str], x: str, y: str) -> Plot:
    """The estimates of the parameter `y` against those of `x`, for the schedules in `names`."""
    curves = []
    for name in names:
        points = np.array([found[name][x], found[name][y]])
        outline = _ellipse(points)
        colour = list(found).index(name)
        shown = points[:, :_PLOTTED]
        curves.append(PlottedCurve(f"{name} trials", shown[0], shown[1], "cloud", colour=colour))
        curves.append(PlottedCurve(name, outline[0], outline[1], colour=colour))
    truth = _assumed().typical
    curves.append(PlottedCurve("truth", [truth[x]], [truth[y]], "cross"))
    return Plot(title, _with_unit(x), _with_unit(y), curves)


def _errors_by_noise() -> dict[str, dict[str, np.ndarray]]:
    """The errors (noise levels, trials), by parameter and then by schedule."""
    scans = paper_scans()
    jobs = list(product(scans, VARIANCES))
    runs: dict[str, list[_Estimates]] = {name: [] for name in scans}
    for name, variance in track(jobs, "Table II", len(jobs)):
        runs[name].append(_estimates(scans[name], _assumed(variance)))

    truth = _assumed().typical
    errors: dict[str, dict[str, np.ndarray]] = {}
    for name, levels in runs.items():
        for parameter in levels[0]:
            estimated = np.array([level[parameter] for level in levels])
            errors.setdefault(parameter, {})[name] = estimated - truth[parameter]
    return errors


def _noise_plot(parameter: str, errors: Mapping[str, np.ndarray]) -> Plot:
    curves = [PlottedCurve(name, VARIANCES, _rms(values), "joined") for name, values in errors.items()]
    return Plot(parameter, "noise variance σ²", f"RMSE of {_with_unit(parameter)}", curves, log="xy")


def _gain(rival: str, errors: Mapping[str, np.ndarray]) -> Row:
    """The paper's measure: one minus the ratio of the RMS errors, averaged over the noise levels."""

    def gains(trials: np.ndarray | slice) -> np.ndarray:
        return np.asarray(1 - _rms(errors[FISHER][:, trials]) / _rms(errors[rival][:, trials]))

    def bound(name: str, variance: float) -> float:
        return sp.evaluate(paper_scans()[name], noise=_assumed(variance).noise, input="known").sd["kPL"]

    # A trial has the same draws for every schedule and noise level, so it is resampled as a whole.
    resampled = np.random.default_rng(0).integers(TRIALS, size=(_RESAMPLES, TRIALS))
    low, high = np.quantile([gains(trials).mean() for trials in resampled], [0.025, 0.975])
    found = gains(slice(None))
    predicted = [1 - bound(FISHER, variance) / bound(rival, variance) for variance in VARIANCES]
    return {
        "schedule": rival,
        "gain": found.mean(),
        "low": low,
        "high": high,
        "published": as_fraction(PUBLISHED["table2"][rival]),
        "bound": np.mean(predicted),
        "lowest_noise_gain": found[0],
        "lowest_noise_bound": predicted[0],
    }


def _ellipse(points: np.ndarray) -> np.ndarray:
    """The outline that would hold 95% of `points` (2, trials), were they normal."""
    angles = np.linspace(0, 2 * np.pi, 73)
    radius = np.sqrt(-2 * np.log(0.05))  # a standard normal in the plane lies beyond r with probability exp(−r²/2)
    circle = radius * np.array([np.cos(angles), np.sin(angles)])
    return np.asarray(points.mean(axis=1, keepdims=True) + np.linalg.cholesky(np.cov(points)) @ circle)


def _rms(errors: np.ndarray) -> np.ndarray:
    return np.sqrt(np.mean(errors**2, axis=-1))


def _with_unit(parameter: str) -> str:
    return labelled(parameter, paper_scans()[FISHER].model.parameters[parameter].unit)
