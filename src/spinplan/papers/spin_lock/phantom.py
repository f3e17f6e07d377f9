"""Table 2 and Figures 4 and 5, on simulated agar tubes in place of the authors' scans."""

from collections.abc import Sequence
from functools import cache

import numpy as np

import spinplan as sp
from spinplan.base.progress import track
from spinplan.base.text import schedule
from spinplan.papers.charts import Chart, Curve, Picture, Plot
from spinplan.papers.spin_lock.experiment import (
    BOUNDS,
    ESTIMATORS,
    HIGH_SNR,
    NETWORK_BIAS,
    PRIOR,
    PUBLISHED,
    SCHEDULE_COLUMNS,
    Times,
    fitter,
    noise_at,
    scan_at,
    score_columns,
    with_published,
)
from spinplan.papers.study import Findings, FindingsTable, Row
from spinplan.planning.phantom import SimulatedPhantom
from spinplan.workflows.subsets import subset_of

_ALL: Times = tuple(PUBLISHED["table2"][-1]["tsl"])
#: The schedules that Figure 5 shows: an optimised pair, and the logarithmic one.
_SHOWN: Sequence[Times] = ((1, 32), (1, 20))
_SCORES = ("mnae", "nrmse", "cv", "r2")


def phantom() -> Findings:
    """Two scans of 16 times. Each schedule takes its images from them, and is scored against the fit of all 16."""
    papers = PUBLISHED["table2"]
    sheet = FindingsTable(
        "Table 2 on simulated tubes; in brackets, the published values from real ones",
        [_scores(paper) for paper in track(papers, "Fitting simulated tubes", len(papers))],
        SCHEDULE_COLUMNS | score_columns(*_SCORES),
    )
    remark = (
        f"The tubes are simulated, at the paper's SNR {HIGH_SNR}. Their rates are exactly linear in the concentration "
        "and their only flaw is noise, so the published values are for orientation, not for agreement."
    )
    charts = {"figure4_simulated": _regression(), "figure5_simulated": _pictures()}
    return Findings({"table2_simulated": sheet}, charts, [remark, NETWORK_BIAS])


@cache
def _repeats() -> list[SimulatedPhantom]:
    scan = scan_at(_ALL)
    assumptions = sp.evaluate(scan, prior=PRIOR, noise=noise_at(HIGH_SNR)).assumptions
    return [sp.simulate_phantom(scan, "tubes", assumptions=assumptions, seed=seed) for seed in (1, 2)]


@cache
def _compared(times: Times, estimator: str) -> sp.Comparison:
    """The maps of both scans. The first is scored against the least-squares fit of all its images."""
    indices, tubes = subset_of(scan_at(_ALL), {"tsl": times}), _repeats()[0].phantom
    noise = sp.noise.Complex(sigma=noise_at(HIGH_SNR).sigmas(1, 1.0)[0])
    maps = {
        name: sp.fit(
            scan_at(times),
            repeat.data[..., indices],
            noise=noise,
            mask=tubes.labels > 0,
            bounds=BOUNDS,
            estimator=fitter(times, estimator),
        )["T1rho"]
        for name, repeat in zip(("first", "second"), _repeats(), strict=True)
    }
    reference = None if times == _ALL else _compared(_ALL, "nls").maps["first"]
    return sp.compare(maps, reference=reference, labels=tubes.labels, concentrations=tubes.concentrations, unit="ms")


def _scores(paper: Row) -> Row:
    figures: dict[str, float | None] = {}
    for name in ESTIMATORS:
        compared = _compared(tuple(paper["tsl"]), name)
        assert compared.repeatability is not None
        error = compared.error.get("first")
        scores = (None, None) if error is None else (error.mnae, error.nrmse)
        values = (*scores, compared.repeatability.voxelwise, compared.regression["first"].r2)
        figures |= {f"{score}_{name}": value for score, value in zip(_SCORES, values, strict=True)}
    return {"schedule": paper["schedule"], "tsl": paper["tsl"], "simulated": True, **with_published(figures, paper)}


def _regression() -> Chart:
    compared = _compared(_ALL, "nls")
    line, agar = compared.regression["first"], np.array(list(compared.concentrations.values()))
    curves = [
        Curve("median of a simulated tube", agar, compared.rates["first"], "points"),
        Curve(f"regression, R² = {line.r2:.5f}", agar, line.slope * agar + line.intercept),
    ]
    return Chart("Figure 4 on simulated tubes", [Plot("All 16 times", "agar (%)", "R1rho (1/s)", curves)])


def _pictures() -> Chart:
    def picture(title: str, times: Times) -> Picture:
        return Picture(title, "T1rho (ms)", _compared(times, "nls").maps["first"][..., 0].T, PRIOR["T1rho"].support)

    edges = np.arange(20, 72, 0.25)
    histograms = [
        Curve(f"{name} scan", edges[1:] - 0.125, np.histogram(values[np.isfinite(values)], edges)[0])
        for name, values in _compared(_ALL, "nls").maps.items()
    ]
    panels: list[Picture | Plot] = [
        picture("Reference, all 16 times", _ALL),
        Plot("Reference maps", "T1rho (ms)", "voxels", histograms),
    ]
    for times in _SHOWN:
        errors, title = 100 * _compared(times, "nls").error_maps["first"][..., 0].T, f"{schedule(times, 2)} ms"
        panels += [picture(title, times), Picture(f"{title} against the reference", "error (%)", errors, (-8, 8))]
    return Chart("Figure 5 on simulated tubes", panels)
