"""Table 2 and Figures 4 and 5, on simulated agar tubes in place of the authors' scans."""

from collections.abc import Sequence
from functools import cache

import numpy as np

import spinplan as sp
from spinplan.base.progress import track
from spinplan.base.text import schedule
from spinplan.papers.figures import PaperFigure, Picture, Plot, PlottedCurve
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
    known_noise_at,
    noise_at,
    scan_at,
    score_columns,
    with_published,
)
from spinplan.papers.study import Findings, FindingsTable, Row
from spinplan.planning.phantom import SimulatedPhantom
from spinplan.workflows.subsets import subset_of

#: All 16 times, whose fit is the reference.
_ALL: Times = tuple(PUBLISHED["table2"][-1]["tsl"])
#: The schedules that Figure 5 shows: an optimised pair, and the logarithmic one.
_SHOWN: Sequence[Times] = ((1, 32), (1, 20))
_SCORES = ("mnae", "nrmse", "cv", "r2")


def phantom() -> Findings:
    """Two scans of 16 times. Each schedule takes its images from them, and is scored against the fit of all 16."""
    published_rows = PUBLISHED["table2"]
    table = FindingsTable(
        "Table 2 on simulated tubes; in brackets, the published values from real ones",
        [_scores(paper) for paper in track(published_rows, "Fitting simulated tubes", len(published_rows))],
        SCHEDULE_COLUMNS | score_columns(*_SCORES),
    )
    remark = (
        f"The tubes are simulated, at the paper's SNR {HIGH_SNR}. Their rates are exactly linear in the concentration "
        "and their only flaw is noise, so the published values are for orientation, not for agreement."
    )
    figures = {"figure4_simulated": _regression(), "figure5_simulated": _pictures()}
    return Findings({"table2_simulated": table}, figures, [remark, NETWORK_BIAS])


@cache
def _repeats() -> list[SimulatedPhantom]:
    """Two scans of the same tubes, with different noise."""
    scan = scan_at(_ALL)
    return [sp.simulate_phantom(scan, "tubes", prior=PRIOR, noise=noise_at(HIGH_SNR), seed=seed) for seed in (1, 2)]


@cache
def _compared(times: Times, estimator: str) -> sp.Comparison:
    """The maps of both scans. The first is scored against the least-squares fit of all its images."""
    indices = subset_of(scan_at(_ALL), {"tsl": times})
    tubes = _repeats()[0].phantom
    maps = {}
    for name, repeat in zip(("first", "second"), _repeats(), strict=True):
        fitted = sp.fit(
            scan_at(times),
            repeat.data[..., indices],
            noise=known_noise_at(HIGH_SNR),
            mask=tubes.labels > 0,
            bounds=BOUNDS,
            estimator=fitter(times, estimator),
        )
        maps[name] = fitted["T1rho"]
    reference = None if times == _ALL else _compared(_ALL, "nls").maps["first"]
    return sp.compare(maps, reference=reference, labels=tubes.labels, concentrations=tubes.concentrations, unit="ms")


def _scores(paper: Row) -> Row:
    """Our scores beside those in one row of the `paper`'s Table 2."""
    scores: dict[str, float | None] = {}
    for estimator in ESTIMATORS:
        compared = _compared(tuple(paper["tsl"]), estimator)
        assert compared.repeatability is not None
        error = compared.error.get("first")  # all 16 times have no reference, and so no error
        scores[f"mnae_{estimator}"] = None if error is None else error.mnae
        scores[f"nrmse_{estimator}"] = None if error is None else error.nrmse
        scores[f"cv_{estimator}"] = compared.repeatability.voxelwise
        scores[f"r2_{estimator}"] = compared.regression["first"].r2
    return {"schedule": paper["schedule"], "tsl": paper["tsl"], "simulated": True, **with_published(scores, paper)}


def _regression() -> PaperFigure:
    compared = _compared(_ALL, "nls")
    line = compared.regression["first"]
    agar = np.array(list(compared.concentrations.values()))
    curves = [
        PlottedCurve("median of a simulated tube", agar, compared.rates["first"], "points"),
        PlottedCurve(f"regression, R² = {line.r2:.5f}", agar, line.slope * agar + line.intercept),
    ]
    return PaperFigure("Figure 4 on simulated tubes", [Plot("All 16 times", "agar (%)", "R1rho (1/s)", curves)])


def _pictures() -> PaperFigure:
    panels: list[Picture | Plot] = [_map_picture("Reference, all 16 times", _ALL), _histograms()]
    for times in _SHOWN:
        title = f"{schedule(times, 2)} ms"
        errors = 100 * _as_shown(_compared(times, "nls").error_maps["first"])
        panels.append(_map_picture(title, times))
        panels.append(Picture(f"{title} against the reference", "error", "%", errors, limits=(-8, 8)))
    return PaperFigure("Figure 5 on simulated tubes", panels)


def _map_picture(title: str, times: Times) -> Picture:
    values = _as_shown(_compared(times, "nls").maps["first"])
    return Picture(title, "T1rho", "ms", values, PRIOR["T1rho"].support)


def _as_shown(volume: np.ndarray) -> np.ndarray:
    """The one slice of a map (x, y, 1), as rows and columns."""
    return volume[..., 0].T


def _histograms() -> Plot:
    edges = np.arange(20, 72, 0.25)
    centres = (edges[:-1] + edges[1:]) / 2
    curves = []
    for name, values in _compared(_ALL, "nls").maps.items():
        counts, _ = np.histogram(values[np.isfinite(values)], edges)
        curves.append(PlottedCurve(f"{name} scan", centres, counts))
    return Plot("Reference maps", "T1rho (ms)", "voxels", curves)
