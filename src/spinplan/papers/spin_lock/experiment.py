"""The paper's synthetic experiment: its tissue, its noise and its two fitters."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

import spinplan as sp
from spinplan.base.text import schedule
from spinplan.papers.study import Column, Row, column, published
from spinplan.planning.evaluation import Error

Times = tuple[int, ...]

PUBLISHED = published(__package__)
PRIOR = {"T1rho": sp.Uniform(20, 70)}
BOUNDS = {"T1rho": (10.0, 100.0)}
ESTIMATORS = ("nls", "ann")
#: The lowest and the mean SNR that the authors measured in cartilage, as they define it.
LOW_SNR, HIGH_SNR = 30, 125
TRIALS = 262_144
#: A design searches and scores itself with the first few seeds, so none has seen this noise.
FRESH_SEED = 100_000
NETWORK_BIAS = (
    f"As in the paper, each network is trained at SNR {LOW_SNR}. It is biased on cleaner data, so at SNR {HIGH_SNR} "
    "it errs more than least squares."
)
SCHEDULE_COLUMNS = {"schedule": column("schedule", str), "times (ms)": column("tsl", schedule)}


def noise_at(snr: float) -> sp.noise.Complex:
    """The noise at the paper's `snr`, which divides by the deviation of the complex noise and not of one channel."""
    return sp.noise.Complex(snr=snr * 2**0.5)


def scan_at(times: Sequence[int]) -> sp.Scan:
    """The scan with these spin-lock times."""
    return sp.Scan("t1rho", tsl=times)


def paper_times(name: str, count: int) -> Times:
    """A schedule of Table 1."""
    return next(tuple(row["tsl"]) for row in PUBLISHED["table1"] if (row["schedule"], len(row["tsl"])) == (name, count))


@cache
def fitter(times: Times, estimator: str) -> str | sp.Network:
    """The estimator for a schedule. As in the paper, one network, trained at the lowest SNR, serves all data."""
    if estimator != "ann":
        return estimator
    scan, noise = scan_at(times), noise_at(LOW_SNR)
    data = sp.simulate(scan, {"S0": 1.0, "T1rho": np.linspace(*PRIOR["T1rho"].support, 256)}, noise=noise)
    level = sp.noise.Complex(sigma=noise.sigmas(1, 1.0)[0])
    network = sp.fit(scan, data, noise=level, bounds=BOUNDS, estimator=estimator).network
    assert network is not None
    return network


@cache
def error_of(times: Times, estimator: str, snr: float) -> Error:
    """The error in T1rho. Schedules of one length see the same tissue and noise."""
    options: dict[str, Any] = {"bounds": BOUNDS, "trials": TRIALS, "seed": FRESH_SEED}
    found = sp.evaluate(scan_at(times), prior=PRIOR, noise=noise_at(snr), estimator=fitter(times, estimator), **options)
    return found.error["T1rho"]


def with_published(figures: Row, paper: Row) -> dict[str, Any]:
    """A row in which each figure is followed by the `paper`'s, if it gives one. Its percentages become fractions."""
    row = {}
    for key, value in figures.items():
        theirs = paper.get(key)
        row[key] = value
        row[f"published_{key}"] = theirs if theirs is None or key.startswith("r2") else round(theirs / 100, 6)
    return row


def score_columns(*scores: str) -> dict[str, Column]:
    """A column for each score and estimator, with any published figure in brackets."""

    def beside(key: str) -> Column:
        def cell(row: Row) -> str:
            ours, theirs = row[key], row[f"published_{key}"]
            if key.startswith("r2"):
                return f"{ours:.4f} ({theirs:.3f})"
            if theirs is None:
                return "–" if ours is None else f"{ours:.2%}"
            return f"{ours:.2%} ({theirs:.1%})"

        return cell

    return {f"{score.upper()} {name}": beside(f"{score}_{name}") for score in scores for name in ESTIMATORS}
