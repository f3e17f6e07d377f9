"""The paper's synthetic experiment: its tissue, its noise and its two fitters."""

from collections.abc import Mapping, Sequence
from functools import cache, partial

import numpy as np
from numpy.typing import ArrayLike

import spinplan as sp
from spinplan.base.text import DASH, schedule
from spinplan.papers.study import Column, Row, as_fraction, column, published
from spinplan.planning.evaluation import EstimatorError

#: Spin-lock times, in ms.
Times = tuple[int, ...]

PUBLISHED = published(__package__)
#: The paper's tissue, and the limits of its fits, in ms.
PRIOR = {"T1rho": sp.Uniform(20, 70)}
BOUNDS = {"T1rho": (10.0, 100.0)}
#: Least squares and the neural network.
ESTIMATORS = ("nls", "ann")
#: The lowest and the mean SNR that the authors measured in cartilage, as they define it.
LOW_SNR, HIGH_SNR = 30, 125
#: Enough simulated voxels to know an error within about 0.2% of itself, which is finer than the paper's last digit.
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


def known_noise_at(snr: float) -> sp.noise.Complex:
    """The same noise as a fit is told it: by its sigma, for an amplitude of 1."""
    (sigma,) = noise_at(snr).sigmas(1, 1.0)
    return sp.noise.Complex(sigma=sigma)


def scan_at(times: Sequence[int]) -> sp.Scan:
    """The scan with these spin-lock times, in ms."""
    return sp.Scan("t1rho", tsl=times)


def paper_times(name: str, count: int) -> Times:
    """The schedule of Table 1 that has this `name`, such as "crlb", and `count` times."""
    schedules = {(row["schedule"], len(row["tsl"])): row["tsl"] for row in PUBLISHED["table1"]}
    return tuple(schedules[name, count])


@cache
def fitter(times: Times, estimator: str) -> str | sp.Network:
    """The estimator for a schedule. As in the paper, one network, trained at the lowest SNR, serves all data."""
    if estimator != "ann":
        return estimator
    scan = scan_at(times)
    tissue: dict[str, ArrayLike] = {"S0": 1.0, "T1rho": np.linspace(*PRIOR["T1rho"].support, 256)}
    data = sp.simulate(scan, tissue, noise=noise_at(LOW_SNR))
    network = sp.fit(scan, data, noise=known_noise_at(LOW_SNR), bounds=BOUNDS, estimator=estimator).network
    assert network is not None
    return network


@cache
def error_of(times: Times, estimator: str, snr: float) -> EstimatorError:
    """The error in T1rho over the paper's tissue, at its `snr`. Schedules of one length see the same noise."""
    evaluation = sp.evaluate(
        scan_at(times),
        prior=PRIOR,
        noise=noise_at(snr),
        estimator=fitter(times, estimator),
        bounds=BOUNDS,
        trials=TRIALS,
        seed=FRESH_SEED,
    )
    return evaluation.error["T1rho"]


def with_published(scores: Mapping[str, float | None], paper: Row) -> dict[str, float | None]:
    """Each score followed by that of the `paper`'s row, or by None. The paper's percentages become fractions."""
    row = {}
    for key, value in scores.items():
        theirs = paper.get(key)
        if theirs is not None and not _is_r2(key):
            theirs = as_fraction(theirs)
        row[key] = value
        row[f"published_{key}"] = theirs
    return row


def score_columns(*scores: str) -> dict[str, Column]:
    """A column for each score, such as "mnae", and each estimator, with any published figure in brackets."""
    columns: dict[str, Column] = {}
    for score in scores:
        for estimator in ESTIMATORS:
            columns[f"{score.upper()} {estimator}"] = partial(_beside_published, f"{score}_{estimator}")
    return columns


def _beside_published(key: str, row: Row) -> str:
    ours, theirs = row[key], row[f"published_{key}"]
    if ours is None:
        return DASH
    if _is_r2(key):
        return f"{ours:.4f} ({theirs:.3f})"
    if theirs is None:
        return f"{ours:.2%}"
    return f"{ours:.2%} ({theirs:.1%})"


def _is_r2(key: str) -> bool:
    """R² is the one score that is not a percentage."""
    return key.startswith("r2")
